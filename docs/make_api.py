"""Write docs/api.md from the public names' docstrings: python docs/make_api.py"""

import dataclasses
import inspect
import re
import textwrap
from functools import cached_property
from pathlib import Path

import saddlenet as sn

INTRODUCTION = """\
# API reference

Every public name, as `help()` describes it. The examples assume `import numpy as np` and
`import saddlenet as sn`. `python docs/make_api.py` writes this page from the docstrings.
"""
FAMILIES = {"Algorithms": sn.Algorithm, "Losses": sn.Loss, "Domains": sn.Domain}
FAMILIES |= {"Errors": Exception}
PROPERTY = property | cached_property


def public_members(kind):
    """The methods and properties that the class itself defines and describes."""
    for name, member in vars(kind).items():
        described = callable(member) or isinstance(member, PROPERTY | classmethod)
        if not name.startswith("_") and described and getattr(kind, name).__doc__:
            yield name, getattr(kind, name)


def documented():
    """Each public class, function and method, under its dotted name."""
    for name in sn.__all__:
        if callable(thing := getattr(sn, name)):
            yield name, thing
        if inspect.isclass(thing):
            yield from ((f"{name}.{key}", member) for key, member in public_members(thing))


def call(name, thing):
    """How to call it, where users do. Annotations are left to `help()`."""
    made_for_users = inspect.isclass(thing) and (
        issubclass(thing, Exception)
        or inspect.isabstract(thing)
        or (dataclasses.is_dataclass(thing) and not hasattr(thing, "spec"))
    )
    if isinstance(thing, PROPERTY) or made_for_users:
        return ""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(thing).parameters.values()
        if each.name != "self" and not each.name.startswith("_")
    ]
    signature = re.sub(r"<[^>]*>", "...", str(inspect.Signature(parameters)))  # with no address
    text = textwrap.fill(name + signature, 100, subsequent_indent="    ")
    return f"```text\n{text}\n```\n\n"


def markdown(docstring):
    """Indented blocks become code, and the entries under `Args:` a list."""
    parts = []
    for block in re.split(r"\n\n+(?=\S)", docstring):
        text, *indented = re.split(r"\n+(?= {4})", block, maxsplit=1)
        body = textwrap.dedent("".join(indented))
        if text in ("Args:", "Attributes:"):
            body = re.sub(r"^([\w*, ]+):", r"- `\1`:", re.sub(r"\n +", " ", body), flags=re.M)
        elif body and text not in ("Returns:", "Raises:", "Source:"):
            body = f"```{'pycon' if '>>>' in body else 'text'}\n{body}\n```"
        parts += filter(None, [text, body])
    return "\n\n".join(parts)


def page():
    sections = {title: [] for title in ("Running and measuring", *FAMILIES)}
    for name, thing in documented():
        owner = getattr(sn, name.partition(".")[0])
        family = (t for t, base in FAMILIES.items() if base in getattr(owner, "__mro__", ()))
        heading = f"{'####' if '.' in name else '###'} `{name}`\n\n"
        entry = heading + call(name, thing) + markdown(inspect.getdoc(thing))
        sections[next(family, "Running and measuring")].append(entry)
    bodies = (f"## {title}\n\n" + "\n\n".join(entries) for title, entries in sections.items())
    return "\n".join([INTRODUCTION, "\n\n".join(bodies), ""])


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")
