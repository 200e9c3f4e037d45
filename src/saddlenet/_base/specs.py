"""Spec strings, `name:key=value,...`, and the typed objects that they stand for."""

import dataclasses
import functools
import importlib
import importlib.util
import math
import numbers
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, TypeVar, cast, dataclass_transform, get_args, get_type_hints

from saddlenet._base.errors import InputError, unknown


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
@dataclasses.dataclass(frozen=True)
class Component:
    """Something that a spec string names. A subclass's annotated attributes are its parameters."""

    name: ClassVar[str]
    _uncompiled: ClassVar[tuple[str, ...]] = ()  # methods that only Python calls

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__
        dataclasses.dataclass(frozen=True)(cls)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            # Ball(10) is Ball(10.0): the two must compare equal and share compiled code.
            if isinstance(value, numbers.Real) and "float" in str(field.type):
                object.__setattr__(self, field.name, float(value))
        self.validate()

    def validate(self) -> None:
        """Raise InputError if a parameter breaks its rule."""

    @property
    def parameters(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @property
    def spec(self) -> str:
        """The string that parses back to this object."""
        kind = type(self)
        built_in = kind.__module__.startswith("saddlenet.")
        head = self.name if built_in else f"{_origin(kind)}:{kind.__name__}"
        changed = [
            f"{field.name}={_format(value)}"
            for field in dataclasses.fields(self)
            if (value := _plain(getattr(self, field.name))) != _plain(field.default)
        ]
        return f"{head}:{','.join(changed)}" if changed else head

    def require(self, key: str, holds: bool, rule: str) -> None:
        if not holds:
            raise InputError(f"{self.name}: {key}={getattr(self, key)!r}, but it must be {rule}.")

    def require_positive(self, *keys: str, or_zero: bool = False) -> None:
        """Each parameter is None or a finite number above zero."""
        for key in keys:
            value = getattr(self, key)
            if value is not None:
                finite = isinstance(value, numbers.Real) and math.isfinite(value)
                holds = finite and (value > 0 or (or_zero and value == 0))
                self.require(key, holds, "a finite number " + ("≥ 0" if or_zero else "above 0"))


C = TypeVar("C", bound=Component)


def parse(
    spec: "str | C | type[C]", base: type[C], known: Mapping[str, type[C]], what: str = ""
) -> C:
    """The object for `name[:key=value,...]` or for a user's `module:Class[:key=value,...]`."""
    if isinstance(spec, base):
        return spec
    what = what or base.__name__.lower()
    if not isinstance(spec, str):
        if isinstance(spec, type) and issubclass(spec, base):
            return build(spec, "")
        raise InputError(f"{spec!r} is no {what}. Give a name, such as {next(iter(known))!r}.")
    name, _, rest = spec.partition(":")
    if built_in := known.get((name := name.strip()).lower()):
        return cast(C, _built_in(built_in, rest))
    attribute, _, options = rest.strip().partition(":")
    if not attribute.isidentifier():
        raise unknown(what, name, known)
    module = import_module(name)
    own = {k: v for k, v in vars(module).items() if isinstance(v, type) and issubclass(v, base)}
    if attribute not in own:
        raise unknown(f"{what} class in {name} named", attribute, own)
    return build(own[attribute], options)


def build(kind: type[C], options: str) -> C:
    """`kind` with its parameters read from `key=value,...`."""
    fields = {field.name: field for field in dataclasses.fields(kind)}
    values: dict[str, Any] = {}
    for option in filter(str.strip, options.split(",")):
        key, equals, text = (part.strip() for part in option.partition("="))
        key = key.replace("-", "_")
        if not equals:
            raise InputError(
                f"{kind.name}: {option.strip()!r} is not key=value. Separate parameters with "
                f"commas, and write decimals with a point. It takes: {', '.join(fields) or 'none'}."
            )
        if key not in fields:
            raise unknown(f"{kind.name} parameter", key, fields)
        if key in values:
            raise InputError(f"{kind.name}: {key} is given twice. Give it once.")
        values[key] = _convert(kind, key, text)
    for key, field in fields.items():
        if key not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise InputError(f"{kind.name} needs {key}. Write {kind.name}:{key}=VALUE.")
    return kind(**values)


_built_in: Callable[..., Any] = functools.lru_cache(256)(build)
_hints: Callable[[type], dict[str, Any]] = functools.cache(get_type_hints)


def _convert(kind: type[Component], key: str, text: str) -> Any:
    hint = _hints(kind)[key]
    allowed = get_args(hint) or (hint,)
    try:
        if str in allowed:
            return text
        if bool in allowed:
            return {"true": True, "false": False}[text.lower()]
        if int in allowed and float not in allowed:
            return int(text)
        if "/" in text and "tuple" in str(hint):
            return tuple(float(part) for part in text.split("/"))
        return float(text)
    except (KeyError, ValueError):
        rule = "a number" if float in allowed else "a whole number"
        rule = "true or false" if bool in allowed else rule
        raise InputError(f"{kind.name}: {key}={text!r}, but it must be {rule}.") from None


def number_or_text(text: str) -> Any:
    """A value that has no declared type."""
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def _plain(value: Any) -> Any:
    """An array as tuples, which compare as one value."""
    return tuple(map(_plain, value)) if getattr(value, "ndim", 0) else value


def _format(value: Any) -> str:
    if isinstance(value, tuple):
        return "/".join(map(_format, value))
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    return str(value).lower() if isinstance(value, bool) else str(value)


_FILE_MODULE = "saddlenet_user_file_"


def _origin(kind: type) -> str:
    module = kind.__module__
    return str(sys.modules[module].__file__) if module.startswith(_FILE_MODULE) else module


def import_module(name: str) -> ModuleType:
    """A user's module: a file ending in .py, or an importable name. The working folder counts."""
    path = Path(name if name.endswith(".py") else f"{name}.py").resolve()
    try:
        if name in sys.modules or not (name.endswith(".py") or path.is_file()):
            return importlib.import_module(name)
        key = _FILE_MODULE + path.stem
        if key not in sys.modules or sys.modules[key].__file__ != str(path):
            found = importlib.util.spec_from_file_location(key, path)
            assert found and found.loader
            if str(path.parent) not in sys.path:
                sys.path.append(str(path.parent))  # so that it can import the files beside it
            sys.modules[key] = importlib.util.module_from_spec(found)
            try:
                found.loader.exec_module(sys.modules[key])
            except BaseException:
                del sys.modules[key]
                raise
        return sys.modules[key]
    except Exception as error:
        raise InputError(f"Could not import {name!r}: {type(error).__name__}: {error}") from error
