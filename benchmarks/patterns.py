"""Looks for a regular expression in the source that takes more than linear time.

Each is tried, as the source calls it, on texts that begin as a match does and then repeat one short
piece. The slowest texts are made four times longer. Linear time then grows fourfold, and quadratic
time sixteenfold. It exits with 1 if any grows more than ninefold.
"""

import ast
import importlib
import random
import re
import sys
import time
from pathlib import Path
from re import _parser
from types import SimpleNamespace

import saddlenet

ROOT = Path(saddlenet.__file__).parent
METHODS = {"match", "fullmatch", "search", "sub", "split", "findall", "finditer"}
LOCALS = {"self": SimpleNamespace(decimal="."), "mark": ".", "decimal": "."}
LETTERS = "0159 \t\n,.:;-+/*_=<'\"eEaxTZ"
SCREENED, MEASURED, MOST_GROWTH = 300, 4000, 9


def uses():
    """Each place, its pattern or None if only running tells it, and the methods called on it."""
    texts = {path: path.read_text("utf-8") for path in sorted(ROOT.rglob("*.py"))}
    for path, text in texts.items():
        if "import re\n" not in text:
            continue
        name = ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)
        names, tree = LOCALS | vars(importlib.import_module(name)), ast.parse(text)
        owners = {
            call: ast.unparse(node.targets[0])
            for node in ast.walk(tree)
            if isinstance(node, ast.Assign)
            for call in ast.walk(node.value)
        }
        for call in ast.walk(tree):
            function = ast.unparse(call.func) if isinstance(call, ast.Call) else ""
            if not function.startswith("re.") or function[3:] not in {*METHODS, "compile"}:
                continue
            methods, flags = {function[3:]}, []
            if function == "re.compile":
                called = re.escape(owners.get(call, "!")) + r"\.(\w+)"
                lines = text.splitlines()[call.end_lineno - 1][call.end_col_offset :]
                found = {*re.findall(called, text), *re.findall(r"^\.(\w+)", lines)}
                methods, flags = found & METHODS or {"fullmatch"}, call.args[1:]
            flags += [a for a in call.args[2:] if ast.unparse(a).startswith("re.")]
            try:
                pattern = re.compile(*(eval(ast.unparse(a), names) for a in [call.args[0], *flags]))
            except NameError:
                pattern = None
            yield f"{path.relative_to(ROOT)}:{call.lineno}", pattern, methods


def example(items, rng):
    """A text that the parsed pattern may well match."""
    text = ""
    for kind, value in items:
        if kind.name == "LITERAL":
            text += chr(value)
        elif kind.name in ("IN", "ANY", "NOT_LITERAL"):
            one = re._compiler.compile(_parser.SubPattern(_parser.State(), [(kind, value)]))
            text += rng.choice(one.findall(LETTERS) or ["a"])
        elif kind.name.endswith("_REPEAT"):
            least, most, inner = value
            text += "".join(example(inner, rng) for _ in range(min(least + rng.randrange(2), most)))
        elif kind.name == "BRANCH":
            text += example(rng.choice(value[1]), rng)
        elif kind.name in ("SUBPATTERN", "ATOMIC_GROUP"):
            text += example(value[-1] if kind.name == "SUBPATTERN" else value, rng)
    return text


def seconds(pattern, method, attack, length, tries=1):
    start, piece, end = attack
    text = start + piece * (length // len(piece)) + end
    text = text.encode() if isinstance(pattern.pattern, bytes) else text
    call, times = getattr(pattern, method if "match" in method else "findall"), []
    for _ in range(tries):
        began = time.thread_time()
        call(text)
        times.append(time.thread_time() - began)
    return min(times)


def worst_growth(pattern, method):
    rng, parsed = random.Random(0), _parser.parse(pattern.pattern, pattern.flags)
    attacks = {
        (text[:place], text[place : place + width], end)
        for text in [example(parsed, rng)[:30] for _ in range(10)]
        for place in range(len(text))
        for width in (1, 2, 3, 6, 30)
        for end in ("", "\0", "\n\0")
    } | {("", letter, "\0") for letter in LETTERS}
    slowest = sorted(attacks, key=lambda each: seconds(pattern, method, each, SCREENED))[-8:]
    found = []
    for attack in slowest:
        length = SCREENED if seconds(pattern, method, attack, SCREENED) > 2e-4 else MEASURED
        short, long = (seconds(pattern, method, attack, n, 3) for n in (length, 4 * length))
        found.append((long / short if long > 2e-3 else 0, attack))
    return max(found)


def main():
    checked = slow = 0
    for place, pattern, methods in uses():
        if pattern is None:
            print(f"{place}: made at run time, so read it")
            continue
        checked += 1
        growth, (start, piece, _) = max(worst_growth(pattern, method) for method in methods)
        if growth > MOST_GROWTH:
            slow += 1
            print(f"{place}: {growth:.0f} times slower on {start!r} and many {piece!r}")
    print(f"{slow} of {checked} patterns take more than linear time.")
    return bool(slow)


if __name__ == "__main__":
    sys.exit(main())
