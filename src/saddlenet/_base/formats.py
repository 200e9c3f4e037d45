"""Stored formats: their versions, and the one way by which an old file becomes a current one."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

import msgspec
import numpy as np

from saddlenet._base.errors import InputError, unknown
from saddlenet._base.storage import Arrays, Header, read_arrays, write_arrays

T = TypeVar("T")
Migration = Callable[[Header, Arrays], None]  # changes them in place
_MISTYPED = re.compile(r"Expected `(\w++)[^`]*`, got `[^`]*` - at `\$\.([\w.\[\]]+)`")
_RULES = {"int": "a whole number", "float": "a number", "bool": "true or false"}
_RULES |= {"str": "text in quotes", "array": "a list", "object": "a section"}


@dataclass(frozen=True)
class Format:
    """`migrations[v]` are the steps from version v − 1 to v. The highest v is the current one.

    A released version's steps never change, and `tests/stored` holds files of each.
    """

    kind: str
    migrations: Mapping[int, Sequence[Migration]] = field(default_factory=dict)

    @property
    def version(self) -> int:
        return max(self.migrations, default=1)

    def stamped(self, values: Mapping[str, Any]) -> Header:
        return {"version": self.version, **values}

    def upgraded(
        self, values: Mapping[str, Any], where: object, arrays: Arrays | None = None
    ) -> Header:
        """`values` in the current version, less the stamp. `arrays` are brought along in place."""
        header = dict(values)
        found = header.pop("version", None)
        if type(found) is not int or not 1 <= found <= self.version:
            raise InputError(
                f"{where} has version = {found!r}, but this saddlenet reads {self.kind} versions "
                f"up to {self.version}. Upgrade saddlenet, or put back the version that it had."
            )
        try:
            for version in range(found + 1, self.version + 1):
                for step in self.migrations[version]:
                    step(header, {} if arrays is None else arrays)
        except InputError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{where} is damaged ({error!r}). Put back a copy of it.") from None
        return header

    def save(self, path: Path, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
        write_arrays(path, {"kind": self.kind, **self.stamped(header)}, arrays)

    def peek(self, path: Path) -> Header | None:
        """The header as it is stored, if it is of this kind. `load` tells what is wrong."""
        try:
            with np.load(path, allow_pickle=False) as stored:
                header: Header = msgspec.json.decode(stored["header"].tobytes())
            return header if header["kind"] == self.kind else None
        except Exception:  # damage shows as almost any error of zipfile's or NumPy's
            return None

    def load(self, path: Path) -> tuple[Header, Arrays]:
        header, arrays = read_arrays(path)
        if header.pop("kind", None) != self.kind:
            raise InputError(
                f"{path} holds no {self.kind} of saddlenet's. Put back the file that did."
            )
        return self.upgraded(header, path, arrays), arrays


def typed(values: Any, kind: type[T], where: object) -> T:
    """Plain values from JSON or TOML, as the annotations of `kind` have them."""
    try:
        _require_names(values, kind, "")
        return msgspec.convert(values, kind)
    except (InputError, msgspec.ValidationError) as error:
        if isinstance(ours := error.__cause__ or error, InputError):
            raise InputError(f"{where}: {ours}") from None
        found = _MISTYPED.fullmatch(str(error))
        if not found or found[1] not in _RULES or "..." in found[2]:
            raise InputError(f"{where}: {str(error).rstrip('.')}.") from None
        for key in re.findall(r"\w+", found[2]):
            values = values[int(key) if key.isdigit() else key]
        rule = _RULES[found[1]]
        raise InputError(f"{where}: {found[2]} is {values!r}, but it must be {rule}.") from None


def _require_names(values: Any, kind: Any, prefix: str) -> None:
    """msgspec passes over a misspelt name in a dataclass."""
    if isinstance(values, list):
        for item, inner in itertools.product(values, get_args(kind)[:1]):
            _require_names(item, inner, prefix)
    if not (dataclasses.is_dataclass(kind) and isinstance(values, dict)):
        return
    hints = get_type_hints(kind)
    for name, value in values.items():
        if name not in hints:
            raise unknown("setting", prefix + name, [prefix + known for known in hints])
        _require_names(value, hints[name], f"{prefix}{name}.")
    for part in dataclasses.fields(kind):
        if part.name not in values and part.default is part.default_factory is dataclasses.MISSING:
            raise InputError(f"{prefix}{part.name} is missing. Put it back.")
