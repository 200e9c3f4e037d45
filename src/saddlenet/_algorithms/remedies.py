"""What to try when an algorithm diverges or learns slowly, in the terms of its own parameters."""

from saddlenet._algorithms.adaptive_saddle_point import AdaptiveSaddlePoint
from saddlenet._algorithms.base import Algorithm
from saddlenet._algorithms.robust import RobustSaddlePoint
from saddlenet._algorithms.saddle_point import SaddlePoint

_STEPS = ("step", "scale", "first_step")  # the first that has a value is the one at work
_OR_THE_DEFAULT = f"or {AdaptiveSaddlePoint.name}, which needs no step"


def for_divergence(algorithm: Algorithm) -> str:
    values, name = algorithm.parameters, algorithm.name
    if given := next((f"{key}={values[key]:g}" for key in _STEPS if _is_step(values.get(key))), ""):
        return (
            f"The likely cause is that {given} is too large. Try a smaller one, {_OR_THE_DEFAULT}."
        )
    if type(algorithm) is SaddlePoint:
        return (
            f"The likely cause is its undamped prices. Try damped-saddle-point, {_OR_THE_DEFAULT}."
        )
    if "step" in values:
        return (
            f"The likely cause is that its default step is too large here. Try {name}:step=..., "
            f"{_OR_THE_DEFAULT}."
        )
    return (
        f"A model of {name} passed a million times the data's scale. Look for absurd values "
        "(--valid) and for columns of very unlike size, or bound it with --domain ball:radius=..."
    )


def for_slow_learning(algorithm: Algorithm) -> str:
    values = algorithm.parameters
    if isinstance(algorithm, RobustSaddlePoint):
        return (
            "Its cap keeps sites whose data differ apart. A larger one, as in "
            f"{algorithm.name}:cap={3 * (algorithm.cap or 1):g}, brings them nearer, and gives a "
            "liar more pull."
        )
    if "step" in values:
        return f"Try another step (`saddlenet compare --tune` finds one), {_OR_THE_DEFAULT}."
    if not isinstance(algorithm, AdaptiveSaddlePoint):
        return f"Try {AdaptiveSaddlePoint.name}."
    if spent := next((key for key in ("forgetting", "news") if values[key]), ""):
        return f"Try less than {spent}={values[spent]:g}."
    return "Try more rounds or more links, and look for absurd values (--valid)."


def _is_step(value: object) -> bool:
    return isinstance(value, int | float) and value > 0
