"""What every other package uses: errors, limits, specs, storage and stored formats."""

VERSION = "0.3.0"  # of the release
