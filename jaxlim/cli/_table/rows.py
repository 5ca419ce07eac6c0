"""The rows of a table, as text, in blocks of a bounded size."""

import collections
import csv
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TextIO

from jaxlim.cli._table.header import (
    MOST_LINES_ABOVE,
    MOST_LINES_IN_A_ROW,
    find_header,
    is_comment,
    matches,
    plain,
    quoted_row,
    split,
)

LONGEST_LINE = 100_000
BLOCK_ROWS = 1 << 15
_BLOCK_CHARACTERS = 1 << 22


class Block(NamedTuple):
    lines: list[int]  # Where each row starts.
    columns: list[Sequence[str]]
    faults: dict[int, str]  # By row.
    hidden: list[int]  # The lines of comments that could be rows.
    characters: int


class Reader:
    """Finds the ``header``; then yields the rows below it, without comments and empty rows."""

    def __init__(self, file: TextIO, renamed: Mapping[str, str]) -> None:
        self._renamed = renamed
        self._source = enumerate(iter(functools.partial(file.readline, LONGEST_LINE), ""), 1)
        self._ahead: collections.deque[tuple[int, str]] = collections.deque()
        self.header = find_header(self._peek(MOST_LINES_ABOVE + MOST_LINES_IN_A_ROW), renamed)
        for _ in range(self.header.end):
            self._ahead.popleft()
        self._names = list(map(plain, self.header.names))
        # Cells under a trailing delimiter of the header may be left out.
        self._named = max(place for place, name in enumerate(self._names, 1) if name)

    def _peek(self, count: int) -> list[str]:
        for number, line in itertools.islice(self._source, max(count - len(self._ahead), 0)):
            self._ahead.append((number, _checked(number, line)))
        return [line for _, line in itertools.islice(self._ahead, count)]

    def _lines(self) -> Iterator[tuple[int, str]]:
        ahead = self._ahead
        while True:
            while ahead:
                yield ahead.popleft()
            if (following := next(self._source, None)) is None:
                return
            yield following

    def _quoted(self, line: str) -> list[str]:
        try:
            return quoted_row([line], self.header.delimiter)[0]
        except csv.Error:
            lines = [line, *self._peek(MOST_LINES_IN_A_ROW - 1)]
        cells, length = quoted_row(lines, self.header.delimiter)
        for _ in range(length - 1):
            self._ahead.popleft()
        return cells

    def _is_header_again(self, number: int, cells: list[str]) -> bool:
        """As in files that were joined. Under another header, the rows would be misread."""
        if list(map(plain, cells)) == self._names:
            return True
        if matches(cells, self._renamed)[0] == self.header.kind and len(cells) > 1:
            raise ValueError(f"line {number} is another header than that on line {self.header.end}")
        return False

    def _mended(self, cells: list[str]) -> tuple[list[str], str | None]:
        """With the header's width, and the fault if the cells may be in the wrong columns."""
        width, fault = len(self._names), None
        has_more = any(map(str.strip, cells[width:]))
        if has_more or len(cells) < self._named:
            fault = f"it has {len(cells)} cell{'s' * (len(cells) > 1)}, and the header {width}"
        if has_more:
            cells[width - 1] = self.header.delimiter.join(cells[width - 1 :])
        return (cells + [""] * width)[:width], fault

    def _block(self, source: Iterator[tuple[int, str]]) -> Block:
        delimiter, width = self.header.delimiter, len(self._names)
        count = next(iter(self.header.places.values()))
        lines, rows, faults, hidden, size = [], list[list[str]](), {}, [], 0
        for number, line in source:
            size += len(line)
            if len(line) == LONGEST_LINE:
                _checked(number, line)
            cells, fault = split(line, delimiter), None
            if "#" in line and is_comment(line):
                if len(cells) == width and cells[count].strip().isdigit():
                    hidden.append(number)
                continue
            if '"' in line:
                try:
                    cells = self._quoted(line)
                    size += max(sum(map(len, cells)) - len(line), 0)
                except csv.Error:
                    fault = "a quotation mark is not closed"
            if fault or len(cells) != width or not cells[count].isdigit():
                if not "".join(cells).strip() or (cells and cells[0].startswith("# ")):
                    continue  # A spreadsheet puts a comment that holds a delimiter in quotes.
                is_odd = len(cells) != width or not any(map(str.isdigit, cells[count]))
                if is_odd and self._is_header_again(number, cells):
                    continue
                cells, ragged = self._mended(cells)
                if cause := fault or ragged:
                    faults[len(rows)] = cause
            lines.append(number)
            rows.append(cells)
            if len(rows) == BLOCK_ROWS or size > _BLOCK_CHARACTERS:
                break
        return Block(lines, list(zip(*rows, strict=True)), faults, hidden, size)

    def __iter__(self) -> Iterator[Block]:
        source = self._lines()
        while (block := self._block(source)).lines or block.hidden:
            yield block


def _checked(number: int, line: str) -> str:
    if len(line) == LONGEST_LINE:
        raise ValueError(
            f"line {number} has {LONGEST_LINE:,} characters or more, which is too long"
        )
    return line
