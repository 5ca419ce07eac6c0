"""The intervals of several methods, as one table."""

import html
import textwrap
from typing import Any

import numpy as np

from jaxlim._arrays import Numeric
from jaxlim._results.formatting import percent, quote, tagged
from jaxlim._results.interval import Interval
from jaxlim._results.status import ON_BOUND, Result, Status

_WIDTH = 100


class Comparison(Result):
    """The `Interval` of each method in ``names``, and the reasons why others were ``skipped``.

    ``ok`` is false if one of the intervals failed.

    >>> model, names = jl.models.poisson(b=3), ["profile", "conditional"]
    >>> table = jl.compare(model, {"n": 8}, "s", cl=0.9, methods=names)
    >>> table["profile"], list(table.skipped)
    (s in [1.202, 10.595] at 90 % CL, ['conditional'])
    """

    _static = ("poi", "names", "_reasons")

    def __init__(
        self, intervals: dict[str, Interval], skipped: dict[str, str], *, poi: str, cl: Numeric
    ) -> None:
        self.names, self._intervals = tuple(intervals), tuple(intervals.values())
        self.poi, self.cl, self._reasons = poi, cl, tuple(skipped.items())
        codes = [int(each._status) & Status.FAILURES for each in self._intervals]
        self._status = np.bitwise_or.reduce(np.array(codes, np.int64))

    @property
    def intervals(self) -> dict[str, Interval]:
        return dict(zip(self.names, self._intervals, strict=True))

    @property
    def skipped(self) -> dict[str, str]:
        return dict(self._reasons)

    def __getitem__(self, name: str) -> Interval:
        if name in self.skipped:
            raise KeyError(f"{name} does not apply: {self.skipped[name]}")
        if name not in self.names:
            raise KeyError(f"{name!r} is not among the methods compared: {', '.join(self.names)}")
        return self.intervals[name]

    def to_pandas(self) -> Any:
        """A row for each method that applies, indexed by its name.

        >>> table = jl.compare(jl.models.poisson(b=3), {"n": 8}, "s", cl=0.9, methods=["profile"])
        >>> print(f"{table.to_pandas().loc['profile', 'upper']:.2f}")
        10.59
        """
        import pandas as pd

        columns = "lower upper estimate lower_error upper_error pieces empty ok notes procedure"
        rows = [
            [
                *map(float, (each.lower, each.upper, each.estimate, *each.error)),
                *(int(each.piece_count), each.empty, each.ok),
                *(" ".join(each.status.describe()), each.method),
            ]
            for each in self._intervals
        ]
        return pd.DataFrame(rows, pd.Index(self.names, name="method"), columns.split())

    def _rows(self) -> list[tuple[str, ...]]:
        """The heading, then each method's name, ends and notes."""
        lengths = np.array([each.upper - each.lower for each in self._intervals])
        lengths = lengths[(lengths > 0) & (lengths < np.inf)]
        typical = np.median(lengths) if lengths.size else np.nan
        rows = [_row(*pair, typical) for pair in self.intervals.items()]
        return [("method", "lower", "upper", "notes" * any(row[3] for row in rows)), *rows]

    def _summary(self) -> str:
        return f"{self.poi} at {percent(float(self.cl))} CL"

    def __repr__(self) -> str:
        rows = self._rows()
        a, b, c = (max(len(row[column]) for row in rows) for column in range(3))
        lines = [
            f"{n:<{a}}  {low:>{b}}  {high:>{c}}  {note}".rstrip() for n, low, high, note in rows
        ]
        lines += ["", "Not applicable:"] * bool(self._reasons)
        lines += [
            textwrap.fill(
                f"{name}: {reason}", _WIDTH, initial_indent="  ", subsequent_indent="    "
            )
            for name, reason in self._reasons
        ]
        return "\n".join([self._summary(), *lines])

    def to_html(self) -> str:
        """The table, with each method's procedure as the tooltip of its row.

        >>> table = jl.compare(jl.models.poisson(b=3), {"n": 8}, "s", cl=0.9, methods=["profile"])
        >>> "<td>10.595</td>" in table.to_html()
        True
        """
        heading, *rows = self._rows()
        body = [
            f'<tr title="{html.escape(each.method)}">{tagged("td", row)}</tr>'
            for each, row in zip(self._intervals, rows, strict=True)
        ]
        body += [
            f'<tr>{tagged("td", (name,))}<td colspan="3">Not applicable: {html.escape(reason)}</td>'
            "</tr>"
            for name, reason in self._reasons
        ]
        return (
            f"<table>{tagged('caption', (self._summary(),))}"
            f"<thead><tr>{tagged('th', heading)}</tr></thead><tbody>{''.join(body)}</tbody></table>"
        )

    def _repr_html_(self) -> str:
        return self.to_html()


def _row(name: str, interval: Interval, typical_length: float) -> tuple[str, ...]:
    if interval.empty:
        return name, "-", "-", "No value is accepted."
    errors = np.nan_to_num(interval.error)
    length = np.fmin(interval.upper - interval.lower or np.nan, typical_length)
    ends = (
        quote(float(end), max(1e-3 * (length if length < np.inf else abs(end)), 0.5 * error))
        + f" +- {error:.2g}" * bool(interval.toys and error)
        for end, error in zip((interval.lower, interval.upper), errors, strict=True)
    )
    return name, *ends, " ".join((interval.status & ~ON_BOUND).describe())
