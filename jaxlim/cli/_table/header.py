"""Which line of a table is its header, and which columns hold the numbers."""

import csv
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jaxlim.cli.experiments import OBSERVED, SETTINGS

MOST_LINES_ABOVE = 1000
MOST_LINES_IN_A_ROW = 100
SPACES = " "  # As a delimiter, any run of spaces and tabs.
_DELIMITERS = ",", ";", "\t", "|", SPACES

# Without case, spaces, underscores and hyphens.
_NAMES = {
    "on": "non on oncounts countson",
    "off": "noff off offcounts countsoff",
    "alpha": "alpha \N{GREEK SMALL LETTER ALPHA}",
    "tau": "tau \N{GREEK SMALL LETTER TAU}",
    "n": "n nobs count counts observed",
    "background": "background b bkg nbkg",
    "background_error": "backgrounderror backgrounderr berror berr bkgerror bkgerr",
    "efficiency": "efficiency eff",
    "efficiency_error": "efficiencyerror efficiencyerr efferror efferr",
    "passed": "passed",
    "trials": "trials",
    "x": "x",
    "error": "error xerror xerr sigma",
}
QUANTITIES = tuple(_NAMES)


class Header(NamedTuple):
    names: list[str]  # As typed.
    delimiter: str
    kind: str
    places: dict[str, int]  # The column of each quantity.
    end: int  # The number of its last line.


def plain(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def split(line: str, delimiter: str) -> list[str]:
    """The cells of a line without quotes."""
    return line.split() if delimiter == SPACES else line.rstrip("\r\n").split(delimiter)


def quoted_row(lines: Sequence[str], delimiter: str) -> tuple[list[str], int]:
    """The first row, and the number of its lines. A quote that does not close is a `csv.Error`."""
    if delimiter == SPACES:
        lines = [line.strip() for line in lines]
    # A row of one line may have text after a closing quote.
    for some, strict in ([lines[0], ""], False), (lines, True):
        reader = csv.reader(some, delimiter=delimiter, skipinitialspace=True, strict=strict)
        cells = next(reader)
        if reader.line_num == 1 or strict:
            break
    return cells, reader.line_num


def is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def matches(cells: Sequence[str], renamed: Mapping[str, str]) -> tuple[str, dict[str, list[int]]]:
    """The kind of experiment that the cells would be the header of, or else an empty text."""
    names, taken = list(map(plain, cells)), set(map(plain, renamed.values())) | {""}
    found = {}
    for quantity, usual in _NAMES.items():
        wanted = (
            {plain(renamed[quantity])} - {""} if quantity in renamed else set(usual.split()) - taken
        )
        if places := [place for place, name in enumerate(names) if name in wanted]:
            found[quantity] = places
    if "off" in found and "n" in found and not {"on", "n"} & {*renamed} and "on" not in found:
        found["on"] = found["n"]  # Such as gammapy's counts and counts_off.
    for kind, observed in OBSERVED.items():
        own = {*observed, *SETTINGS[kind]}
        if found.keys() >= set(observed) and own >= {k for k, name in renamed.items() if name}:
            return kind, {quantity: found[quantity] for quantity in found if quantity in own}
    return "", {}


class _Candidate(NamedTuple):
    header: Header
    columns: dict[str, list[int]]

    @property
    def merit(self) -> tuple[int, int]:
        return -list(OBSERVED).index(self.header.kind), len(self.columns)


def _candidate(lines: Sequence[str], start: int, renamed: Mapping[str, str]) -> _Candidate | None:
    first, found = lines[start], list[_Candidate]()
    first = first.lstrip().lstrip("#").lstrip(" ") if is_comment(first) else first
    for delimiter in _DELIMITERS:
        try:
            following = lines[start + 1 : start + MOST_LINES_IN_A_ROW]
            cells, length = quoted_row([first, *following], delimiter)
        except csv.Error:
            continue
        cells = cells if '"' in first else split(first, delimiter)
        kind, columns = matches(cells, renamed)
        # Split at its spaces, a title or a row with a delimiter can look like a header.
        is_prose = delimiter == SPACES and (found or re.search(r"[,;|]", first))
        if kind and not is_prose:
            found.append(_Candidate(Header(cells, delimiter, kind, {}, start + length), columns))
    return max(found, key=lambda each: each.merit, default=None)


def _fits(line: str, candidate: _Candidate) -> bool:
    """Whether the line is a row of numbers under that header."""
    try:
        cells = quoted_row([line], candidate.header.delimiter)[0]
    except csv.Error:
        return False
    places = (candidate.columns[name][0] for name in OBSERVED[candidate.header.kind])
    return len(cells) >= len(candidate.header.names) and all(
        re.fullmatch(r"[-+\s.,e]*\d[-+\s.,e\d]*", cells[place][:40], re.I) for place in places
    )


def find_header(lines: Sequence[str], renamed: Mapping[str, str]) -> Header:
    """Of the lines above the first row of numbers, the one that names the most quantities.

    It may be a comment, as NumPy writes it, if no other line is as good.
    """
    best, rank = None, None
    for start, line in enumerate(lines[: MOST_LINES_ABOVE + 1]):
        if best and not is_comment(line) and _fits(line, best):
            break
        if candidate := _candidate(lines, start, renamed):
            own = *candidate.merit, not is_comment(line)
            if rank is None or own >= rank:
                best, rank = candidate, own
    if best is None:
        raise ValueError(
            "no header was found: it needs the columns n_on and n_off, or n, or x. "
            "Name other columns with --column, as in --column on=signal_counts. Save a "
            "spreadsheet as CSV; for text that is not UTF-8, name its encoding, as in "
            "--encoding utf-16"
        )
    header, columns = best
    for quantity, name in renamed.items():
        if name and quantity not in columns:
            raise ValueError(f"the header on line {header.end} has no column {name!r}")
    for quantity, places in columns.items():
        if len(places) > 1:
            first, second = (header.names[place] for place in places[:2])
            raise ValueError(
                f"the columns {first!r} and {second!r} both give {quantity}: rename one, or choose "
                f"with --column {quantity}=NAME"
            )
    return header._replace(places={quantity: places[0] for quantity, places in columns.items()})
