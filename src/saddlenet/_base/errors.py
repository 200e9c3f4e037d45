"""What saddlenet raises and warns."""

import difflib
import numbers
import warnings
from collections.abc import Iterable
from itertools import islice

_COMPARED = 200  # characters of a name. Comparing takes quadratic time


class InputError(ValueError):
    """The input breaks a rule. The message gives the value, the rule and the remedy.

    Example:
        >>> sn.Ball(-1)
        Traceback (most recent call last):
        saddlenet._base.errors.InputError: ball: radius=-1.0, but it must be ...
    """


class RunError(RuntimeError):
    """The input was fine, but the run could not go on: it diverged, or a disk or a link failed.

    Example:
        >>> learner = sn.Learner("cycle", 10, "daol:step=1e9", agents=3)
        >>> learner.learn(np.ones((3, 10)), np.ones(3))
        Traceback (most recent call last):
        saddlenet._base.errors.RunError: Diverged at round 1. ...
    """


class SaddlenetWarning(UserWarning):
    """The run goes on, but its result may not be what the user expects.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings(action="error", category=sn.SaddlenetWarning):
        ...     stream = sn.Stream.scenario("sensors")  # in here, a warning would be raised
    """


def warn(message: str) -> None:
    warnings.warn(message, SaddlenetWarning, stacklevel=3)


def listed(names: Iterable[object], most: int = 20) -> str:
    """The first few names, for a message."""
    head = [str(name) for name in islice(names, most + 1)]
    return ", ".join(head[:most]) + (", ..." if len(head) > most else "")


def nearest_spelling(name: str, known: Iterable[str]) -> str | None:
    by_folded = {option[:_COMPARED].casefold(): option for option in known}
    close = difflib.get_close_matches(name[:_COMPARED].casefold(), by_folded, n=1)
    return by_folded[close[0]] if close else None


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not one of `known`."""
    options = list(known)
    close = nearest_spelling(name, options)
    hint = f" Did you mean {close!r}?" if close else ""
    choices = f" Choose from: {listed(options, 50)}." if options else " There is none to choose."
    return InputError(f"There is no {kind} {name!r}.{hint}{choices}")


def require_count(name: str, value: object, least: int = 1) -> None:
    if type(value) is bool or not isinstance(value, int | numbers.Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}, but it must be a whole number, at least {least}.")
