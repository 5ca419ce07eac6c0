"""The rows with their results, as CSV, TSV or JSON."""

import contextlib
import json
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxlim._storage.atomic import Write, replacing
from jaxlim._storage.spreadsheets import as_text

# Cells are kept as typed, so signed numbers and coordinates, and dashes alone, get no apostrophe.
_SIGNED = r" *(?:[-+](?:[.,]?\d[\d .,:]*(?:[eE][-+]?\d+)?%?|inf)|[-+]+) *"
_IS_SIGNED = re.compile(_SIGNED)
_MAY_BE_FORMULA = re.compile(rf"\n(?!{_SIGNED}\n)[^\S\n]*[-=+@]")
_SPECIAL = ',;\t"\r\n'


def _cell(text: str) -> str:
    text = text if _IS_SIGNED.fullmatch(text) else as_text(text)
    return '"' + text.replace('"', '""') + '"' if any(map(text.__contains__, _SPECIAL)) else text


def _cells(column: Sequence[str]) -> Sequence[str]:
    """Most columns need no change, which one search of the whole shows."""
    text = "".join(column)
    if not any(mark in text for mark in _SPECIAL) and not (
        any(mark in text for mark in "=@-+")
        and _MAY_BE_FORMULA.search("\n".join(["", *column, ""]))
    ):
        return column
    written = {cell: _cell(cell) for cell in set(column)}
    return [written[cell] for cell in column]


def _numbers(values: np.ndarray, form: str, as_json: bool) -> list[str]:
    texts = ((form * len(values)) % tuple((values + 0.0).tolist())).split()
    for row in np.flatnonzero(~np.isfinite(values) if as_json else np.isnan(values)):
        texts[row] = "null" if as_json else ""
    return texts


def _unique(names: Sequence[str], taken: Sequence[str]) -> list[str]:
    used, found = set(taken), []
    for name in names:
        while name in used:
            name += "_"
        used.add(name)
        found.append(name)
    return found


class Writer:
    """The user's columns as text, then the numbers of the results, then the status."""

    def __init__(
        self, write: Write, names: Sequence[str], fields: Sequence[str], delimiter: str | None
    ) -> None:
        """Without a delimiter it writes JSON."""
        self._write, self._delimiter, self._has_begun = write, delimiter, False
        self._forms = ["%.2g\n" if name.endswith("_error") else "%.10g\n" for name in fields]
        self._names = [*names, *_unique([*fields, "status"], [name.strip() for name in names])]

    def add(self, texts: Sequence[Sequence[str]], numbers: np.ndarray, status: list[str]) -> None:
        columns = zip(numbers.T, self._forms, strict=True)
        results = [_numbers(*each, self._delimiter is None) for each in columns]
        if self._delimiter is None:
            self._add_json(texts, results, status)
        else:
            rows = zip(*map(_cells, texts), *results, _cells(status), strict=True)
            heading = [] if self._has_begun else [_cells(self._names)]
            text = "\n".join(map(self._delimiter.join, [*heading, *rows])) + "\n"
            self._write(text.encode(errors="surrogateescape"))
        self._has_begun = True

    def _add_json(
        self, texts: Sequence[Sequence[str]], results: list[list[str]], status: list[str]
    ) -> None:
        quote = json.JSONEncoder(ensure_ascii=False).encode
        keys = (quote(name).replace("%", "%%") for name in _unique(self._names, []))
        form = "{" + ", ".join(f"{key}: %s" for key in keys) + "}"
        columns = *(map(quote, column) for column in texts), *results, map(quote, status)
        text = ",\n".join(form % row for row in zip(*columns, strict=True))
        try:
            self._write(((",\n" if self._has_begun else "[\n") + text).encode())
        except UnicodeEncodeError:
            raise ValueError("JSON needs the file's encoding, such as --encoding cp1252") from None

    def close(self) -> None:
        if self._delimiter is None:
            self._write(b"\n]\n")


@contextlib.contextmanager
def opened(path: Path | None) -> Iterator[Write]:
    if path:
        with replacing(path) as write:
            yield write
        return
    sys.stdout.flush()
    yield sys.stdout.buffer.write
    sys.stdout.buffer.flush()
