"""Named cells from lines of CSV that come one at a time."""

import re
from collections.abc import Iterable, Mapping, Sequence

from saddlenet._base.errors import InputError
from saddlenet._data.rules import layout
from saddlenet._data.rules.cells import SITE_JOINT, cell_of, find_column, site_columns, to_text

UNREADABLE = "unreadable"
_TITLE_LINES = 200  # that may stand above the header


class LineError(InputError):
    def __init__(self, message: str, reason: str = UNREADABLE) -> None:
        super().__init__(message)
        self.reason = reason


class LineReader:
    """`optional` columns are read where the header has them, and so are those that `site` lists.

    `time` are the time's columns, among the `needed`. A reader that is `blind`, for a private site,
    lets only a line's count of cells and its time decide whether it is a row.
    """

    def __init__(
        self,
        where: str,
        needed: Sequence[str],
        optional: Sequence[str] = (),
        *,
        site: str = "",
        time: Sequence[str] = (),
        blind: bool = False,
    ) -> None:
        self._where, self._needed, self._optional = where, needed, optional
        self._site, self._time, self._blind = site, time, blind
        self.delimiter = ""
        self.header: list[str] = []
        self._places: dict[str, int] = {}
        self._titles: list[layout.Head] = []

    def use(self, header: list[str], delimiter: str) -> None:
        optional = [*self._optional, *self._site_columns(header)]
        names = [*self._needed, *(n for n in optional if find_column(n, header) is not None)]
        self._places = {name: layout.require_column(name, header, self._where) for name in names}
        self.header, self.delimiter = header, delimiter

    def _site_columns(self, header: Iterable[str]) -> tuple[str, ...]:
        return site_columns([*filter(None, map(to_text, self._site.split(",")))], header)

    def site_of(self, cells: Mapping[str, object]) -> str | None:
        """The site that a row names, or None if it lacks those columns."""
        names = self._site_columns(map(to_text, cells))
        parts = [cell_of(cells, name, needed=False) for name in names]
        return SITE_JOINT.join(map(to_text, parts)) if parts and None not in parts else None

    def takes_as_head(self, text: str, delimiter: str, columns: Sequence[str] = ()) -> bool:
        """Whether a line above an input's first row is its header, a title or a line of units."""
        head = layout.find_head(text, self._needed, delimiter, columns)
        if 2 * head.named > len(self._needed):
            self.use(head.header, head.delimiter)
            return head.below > 0 or self._is_caption(text)
        if self.header:  # the last input's holds, if this one brings none
            sparse = sum(map(bool, head.header)) < len(self._needed) / 2
            return (sparse and not self._blind) or self._is_caption(text)
        self._titles.append(head)
        if len(self._titles) > _TITLE_LINES:
            self.require_header()
        return True

    def _is_caption(self, text: str) -> bool:
        times = [self._places[name] for name in self._time]
        return layout.is_caption(self._written(text), times, self._blind)

    def require_header(self) -> None:
        if self._titles and not self.header:
            head = max(self._titles, key=lambda head: (head.named, len(head.header)))
            self.use(head.header, head.delimiter)

    def _written(self, text: str) -> list[str]:
        _, written = next(layout.records([text + "\n"], self.delimiter), (0, []))
        broken = not written or written[-1].endswith("\n")
        return text.split(self.delimiter) if broken and self._blind else written

    def cells(self, text: str) -> dict[str, str] | None:
        """None for a line that is no row."""
        written, width = self._written(text), len(self.header)
        cells = layout.trimmed(written)
        if len(written) == 1 < width or not (self._blind or self._is_row(written, cells)):
            return None
        named = {name: cells[i] if i < len(cells) else "" for name, i in self._places.items()}
        telling = self._time if self._blind else named
        if telling and all(named[name] == self.header[self._places[name]] for name in telling):
            return None
        if len(cells) > width:  # its values may stand in the wrong columns
            keys = {*self._time, *self._site_columns(self.header)}
            return {name: cell * (name in keys) for name, cell in named.items()}
        return named

    def _is_row(self, written: list[str], cells: list[str]) -> bool:
        if not layout.is_row(cells):
            return False
        if written[-1].endswith("\n"):
            raise LineError("A quote opens and does not close. Keep a row on one line.")
        if len(cells) > len(self.header):
            raise LineError("It has more cells than the header.", layout.TOO_MANY)
        return not len(cells) == 1 < len(self.header) or bool(re.match("[-+.0-9]", cells[0]))


def libsvm_cells(text: str) -> dict[str, str] | None:
    if not (words := text.partition("#")[0].split()):
        return None
    if not all(":" in pair for pair in words[1:]):
        raise LineError("It is not a label followed by INDEX:VALUE pairs.")
    return dict(pair.split(":", 1) for pair in words[1:]) | {"label": words[0]}
