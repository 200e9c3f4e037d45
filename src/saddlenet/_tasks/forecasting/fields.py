"""What is kept of a forecast until it falls due, and told of it then: places in a row."""

FORECAST, LOW, HIGH, ACTUAL, ALONE, SHARED, PERSISTENCE, SEASONAL = range(8)
FIELDS = 8
METHODS = {
    "forecast": FORECAST,
    "alone": ALONE,
    "shared": SHARED,
    "persistence": PERSISTENCE,
    "seasonal": SEASONAL,
}
# A site's totals hold each method's squared errors in its place, and in the other three these.
SCORED, COVERED, WIDTH = ACTUAL, LOW, HIGH
