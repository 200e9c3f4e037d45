"""The docs' examples run, page by page, and their links lead somewhere."""

import glob
import re
import runpy
import shlex
import sys
import types
from pathlib import Path

import pytest
from commands import saddlenet

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples(page):
    """Each one's language and code, and the output that a text block right after it shows."""
    pattern = r"^```(python|sh|toml)\n(.*?)^```$(?:\s*^```text\n(.*?)^```$)?"
    return re.findall(pattern, page.read_text("utf-8"), re.S | re.M)


def require_shown(shown, printed):
    """Each line shown was printed, with its numbers to 1%. A line with ... is an omission."""

    def read(line):
        numbers = [float(text.replace(",", "")) for text in NUMBER.findall(line)]
        return "".join(NUMBER.sub("#", line).split()), numbers

    lines = list(map(read, printed.splitlines()))
    for line in shown.splitlines():
        words, numbers = read(line)
        expected = words, pytest.approx(numbers, rel=0.01, abs=1e-4)
        assert not words or "..." in line or expected in lines, f"{line}\nis not in\n{printed}"


@pytest.mark.filterwarnings("ignore::saddlenet.SaddlenetWarning")
@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request, capsys):
    monkeypatch.chdir(tmp_path)
    if any("data/" in code for _, code, _ in examples(page)):
        Path("data").symlink_to(request.getfixturevalue("real_data"))
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for number, (language, code, shown) in enumerate(examples(page)):
        named = re.match(r"# (\S+\.(py|toml))\n", code)  # a file that later examples use
        path = tmp_path / (named[1] if named else f"example_{number}.{language}")
        path.write_text(code, "utf-8")
        if language == "python":
            exec(compile(code, path, "exec"), vars(module))
        printed = capsys.readouterr().out
        for script, *arguments in map(str.split, re.findall(r"^python (docs/.*)", code, re.M)):
            monkeypatch.setattr(sys, "argv", [script, *arguments])
            runpy.run_path(str(ROOT / script), run_name="__main__")
        for line in re.findall(r"^saddlenet (.*)", code.replace("\\\n", ""), re.M):
            words = (sorted(glob.glob(word)) or [word] for word in shlex.split(line, comments=True))
            done = saddlenet(shlex.join(word for each in words for word in each))
            assert done.status == 0, f"{line}\n{done.err}"
            printed += done.err + done.out
        require_shown(shown, printed)


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[2:] if f"docs/{page.name}" not in readme] == []
