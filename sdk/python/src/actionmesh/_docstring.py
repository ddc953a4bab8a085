"""Reads the descriptions of an action and its parameters from a docstring, in Google's, Sphinx's or NumPy's style."""

from __future__ import annotations

import inspect
import re

_SECTIONS = "Args|Arguments|Parameters|Returns|Yields|Raises"
_FIRST_SECTION = re.compile(rf"^(?:(?:{_SECTIONS})(?::|\n-+)$|:(?:param|returns?|raises)\b)", re.MULTILINE)
_GOOGLE_SECTION = re.compile(r"^(?:Args|Arguments|Parameters):\n((?:(?: .*)?(?:\n|\Z))+)", re.MULTILINE)
_GOOGLE_ENTRY = re.compile(r"^(\w+)(?: \(.*?\))?:(.*(?:\n .*)*)", re.MULTILINE)
_SPHINX_ENTRY = re.compile(r"^:param (?:[^:\n]* )?(\w+):(.*(?:\n .*)*)", re.MULTILINE)
_NUMPY_ENTRY = re.compile(r"^(\w+)(?: : .*)?((?:\n .*)+)", re.MULTILINE)


def parse(docstring: str | None) -> tuple[str, dict[str, str]]:
    """Returns the text before the first section, and the description of each parameter."""
    text = inspect.cleandoc(docstring or "")
    first = _FIRST_SECTION.search(text)
    if not first:
        return text, {}
    sections = text[first.start() :]
    if google := _GOOGLE_SECTION.search(sections):
        entries = _GOOGLE_ENTRY.findall(inspect.cleandoc("\n" + google[1]))
    else:
        entries = _SPHINX_ENTRY.findall(sections) or _NUMPY_ENTRY.findall(sections)
    return text[: first.start()].strip(), {name: " ".join(words.split()) for name, words in entries}
