"""No regular expression of the source backtracks more than linearly. Steps are counted, not timed.

DuckDB's own patterns run on RE2, which never backtracks.
"""

import ast
import importlib
from contextlib import suppress
from itertools import product
from pathlib import Path
from re import _compiler, _parser

import pytest

SOURCE = Path(__file__).parents[1] / "src"
# The first sees no text of over 120 characters, and the second only the compiler's reports.
BOUNDED = ("dates.py", "entry.py")
SCANS = ("search", "sub", "split", "findall", "finditer")
RUNS = (" ", "1", "a", ".", ":", '"', "\n", "1,", "a ", "1:", " 1:1")


def patterns():
    """Each one that can be told without running its function, and whether it is searched for."""
    for path in sorted(SOURCE.rglob("*.py")):
        if path.name in BOUNDED or "\nimport re\n" not in (code := path.read_text("utf-8")):
            continue
        parts = path.relative_to(SOURCE).with_suffix("").parts
        names = vars(importlib.import_module(".".join(parts)))
        for node in ast.walk(ast.parse(code)):
            method = getattr(getattr(node, "func", None), "attr", "")
            if method in (*SCANS, "compile", "match", "fullmatch"):
                owner = ast.unparse(node.func.value)
                with suppress(NameError):
                    found = eval(ast.unparse(node.args[0]), names) if owner == "re" else None
                    found = found or getattr(names.get(owner), "pattern", "")
                    text = found.decode() if isinstance(found, bytes) else found
                    yield from [(text, method in SCANS)] * bool(text)


class Backtracker:
    """Matches as `re` does, and counts the characters that it looks at."""

    def __init__(self, pattern):
        self.tree, self.steps, self._atoms = _parser.parse(pattern), 0, {}

    def ends(self, items, text, at):
        if not items:
            yield at
            return
        for middle in self._one(items[0], text, at):
            yield from self.ends(items[1:], text, middle)

    def _one(self, item, text, at):
        kind, value = str(item[0]), item[1]
        if kind == "BRANCH":
            for branch in value[1]:
                yield from self.ends(list(branch), text, at)
        elif kind == "SUBPATTERN":
            yield from self.ends(list(value[-1]), text, at)
        elif kind.endswith("REPEAT"):
            for end in self._repeat(*value, text, at):
                yield end
                if kind == "POSSESSIVE_REPEAT":
                    return
        else:
            if id(item) not in self._atoms:
                self._atoms[id(item)] = _compiler.compile(
                    _parser.SubPattern(self.tree.state, [item])
                )
            self.steps += 1
            if found := self._atoms[id(item)].match(text, at):
                yield found.end()

    def _repeat(self, least, most, body, text, at):
        for middle in self.ends(list(body), text, at) if most else ():
            if middle > at:
                yield from self._repeat(least - 1, most - 1, body, text, middle)
        if least <= 0:
            yield at

    def cost(self, text, scans):
        self.steps = at = 0
        while scans and at < len(text):
            at = max(at + 1, next(self.ends(list(self.tree), text, at), 0))
        if not scans:
            any(end == len(text) for end in self.ends(list(self.tree), text, 0))
        return self.steps


def grows_faster_than_its_text(pattern, scans):
    matcher = Backtracker(pattern)
    for start, run in product(("", "1", "1-"), RUNS):
        short, long = (matcher.cost(start + run * count + "\0", scans) for count in (20, 40))
        if long > 3 * short + 40:
            return start + run
    return ""


@pytest.mark.parametrize(
    ("pattern", "scans"), [(r"\d+\.?\d*", False), (r"\s*-?\s*x", False), (r"[ ,]+\d", True)]
)
def test_the_count_notices_a_quadratic_pattern(pattern, scans):
    assert grows_faster_than_its_text(pattern, scans)


def test_no_pattern_is_quadratic():
    found = set(patterns())
    assert len(found) > 30
    assert not [(each, run) for each in found if (run := grows_faster_than_its_text(*each))]
