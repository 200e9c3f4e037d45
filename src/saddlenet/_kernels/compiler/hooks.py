"""Numba's decorators for extending the compiler, which come without type annotations."""

from collections.abc import Callable
from typing import Any

from numba import extending
from numba.core import imputils

Decorator = Callable[[Any], Any]

intrinsic: Decorator = extending.intrinsic
iternext_impl: Callable[..., Decorator] = imputils.iternext_impl
lower_builtin: Callable[..., Decorator] = imputils.lower_builtin
lower_cast: Callable[..., Decorator] = imputils.lower_cast
lower_getattr: Callable[..., Decorator] = extending.lower_getattr_generic
lower_setattr: Callable[..., Decorator] = extending.lower_setattr_generic
