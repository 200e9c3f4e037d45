"""Named cells from lines of CSV that come one at a time."""

import re
from collections.abc import Sequence

from saddlenet._base.errors import InputError
from saddlenet._data.rules import layout
from saddlenet._data.rules.cells import find_column

UNREADABLE = "unreadable"
_TITLE_LINES = 200  # that may stand above the header


class LineError(InputError):
    def __init__(self, message: str, reason: str = UNREADABLE) -> None:
        super().__init__(message)
        self.reason = reason


class LineReader:
    """`optional` columns are read where the header has them."""

    def __init__(self, where: str, needed: Sequence[str], optional: Sequence[str] = ()) -> None:
        self._where, self._needed, self._optional = where, needed, optional
        self.delimiter = ""
        self.header: list[str] = []
        self._places: dict[str, int] = {}
        self._titles: list[layout.Head] = []

    def use(self, header: list[str], delimiter: str) -> None:
        names = [*self._needed, *(n for n in self._optional if find_column(n, header) is not None)]
        self._places = {name: layout.require_column(name, header, self._where) for name in names}
        self.header, self.delimiter = header, delimiter

    def takes_as_head(self, text: str, delimiter: str, columns: Sequence[str] = ()) -> bool:
        """Whether a line above an input's first row is its header, or a title."""
        head = layout.find_head(text, self._needed, delimiter, columns)
        if 2 * head.named > len(self._needed):
            self.use(head.header, head.delimiter)
            return head.below > 0
        if self.header:  # the last input's holds, if this one brings none
            return sum(map(bool, head.header)) < len(self._needed) / 2
        self._titles.append(head)
        if len(self._titles) > _TITLE_LINES:
            self.require_header()
        return True

    def require_header(self) -> None:
        if self._titles and not self.header:
            head = max(self._titles, key=lambda head: (head.named, len(head.header)))
            self.use(head.header, head.delimiter)

    def cells(self, text: str) -> dict[str, str] | None:
        """None for a line that is no row."""
        _, written = next(layout.records([text + "\n"], self.delimiter), (0, []))
        cells, width = layout.trimmed(written), len(self.header)
        if not layout.is_row(cells) or len(written) == 1 < width:
            return None
        if written[-1].endswith("\n"):
            raise LineError("A quote opens and does not close. Keep a row on one line.")
        if len(cells) > width:
            raise LineError("It has more cells than the header.", layout.TOO_MANY)
        if len(cells) == 1 < width and not re.match("[-+.0-9]", cells[0]):
            return None
        cells += [""] * (width - len(cells))
        if all(cells[i] == self.header[i] for i in self._places.values()):
            return None
        return {name: cells[i] for name, i in self._places.items()}


def libsvm_cells(text: str) -> dict[str, str] | None:
    if not (words := text.partition("#")[0].split()):
        return None
    if not all(":" in pair for pair in words[1:]):
        raise LineError("It is not a label followed by INDEX:VALUE pairs.")
    return dict(pair.split(":", 1) for pair in words[1:]) | {"label": words[0]}
