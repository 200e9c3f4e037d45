"""A report as a list of blocks, and the one template that shows them. All text is escaped."""

import base64
import platform
from collections.abc import Iterable
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import jinja2

from saddlenet._base import VERSION
from saddlenet._report.wording import Table as Table

PAGE = "report.html"


class Page:
    def __init__(self, title: str, subtitle: str) -> None:
        self.title, self.subtitle = title, subtitle
        self._blocks: list[tuple[str, Any]] = []

    def heading(self, text: str) -> None:
        self._blocks.append(("heading", text))

    def say(self, *sentences: str) -> None:
        self._blocks.append(("paragraph", " ".join(filter(None, sentences))))

    def notes(self, notes: Iterable[str]) -> None:
        self._blocks += [("note", note) for note in notes]

    def table(self, table: Table) -> None:
        self._blocks.append(("table", table))

    def facts(self, facts: dict[str, Any]) -> None:
        self._blocks.append(("facts", {k: v for k, v in facts.items() if v not in (None, "")}))

    def picture(self, png: bytes, caption: str, share: float = 1.0) -> None:
        """`share` is of the page's width."""
        self._blocks.append(("picture", (base64.b64encode(png).decode(), caption, share)))

    def network(self, drawing: Any) -> None:
        self._blocks.append(("network", drawing))

    def settings(self, settings: dict[str, Any]) -> None:
        versions = [f"saddlenet {VERSION}", f"Python {platform.python_version()}"]
        for name in ("NumPy", "SciPy", "Numba", "Matplotlib"):
            versions.append(f"{name} {metadata.version(name)}")
        self.heading("Settings and versions")
        self.facts(settings | {"Versions": ", ".join(versions)})

    def write(self, folder: Path) -> None:
        source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
        html = template.render(title=self.title, subtitle=self.subtitle, blocks=self._blocks)
        (folder / PAGE).write_text(html, encoding="utf-8", errors="replace")
