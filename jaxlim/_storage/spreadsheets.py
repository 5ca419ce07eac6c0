"""Texts in files that a spreadsheet may open."""

import re

_FORMULA = re.compile(r"[\t\r]|\s*[-=+@]")


def as_text(cell: str) -> str:
    """With an apostrophe in front, if a spreadsheet would run it as a formula."""
    return "'" + cell if _FORMULA.match(cell) else cell
