"""What each nuisance parameter does to a limit."""

from typing import Any

import numpy as np

from jaxlim._arrays import Numeric
from jaxlim._results.formatting import quote, tagged
from jaxlim._results.status import Result

_HEADINGS = "parameter", "value", "error", "pull", "constraint", "impact -", "impact +", "if known"
_MOST_ROWS = 20  # In print; the arrays hold all.


class Impacts(Result):
    """The nuisance parameters in ``names``, ranked by their impact on ``limit``.

    ``value`` and ``error`` are from the fit. ``pull`` is the distance from the value that the
    auxiliary data alone give, and ``constraint`` the error, both over those data's error; they are
    NaN for a parameter without such data. ``impact`` has two columns: the change of the limit when
    the parameter is moved from its value by minus and plus its error. ``shift`` is the same for
    the estimate, and ``if_known`` the change of the limit when the parameter is merely fixed.
    ``total``, ``statistical`` and ``systematic`` are the estimate's errors, downward and upward.
    """

    _static = ("names", "poi", "method")

    def __init__(
        self,
        names: tuple[str, ...],
        columns: dict[str, np.ndarray],
        errors: tuple[np.ndarray, np.ndarray],
        *,
        poi: str,
        estimate: Numeric,
        limit: Numeric,
        status: Numeric,
        method: str,
    ) -> None:
        self.names, self.value, self.error = names, columns["value"], columns["error"]
        self.pull, self.constraint = columns["pull"], columns["constraint"]
        self.impact, self.shift = columns["impact"], columns["shift"]
        self.if_known, (self.total, self.statistical) = columns["if_known"], errors
        self.poi, self.estimate, self.limit = poi, estimate, limit
        self._status, self.method = status, method

    @property
    def systematic(self) -> np.ndarray:
        """What the total error has beyond the statistical one, in quadrature."""
        with np.errstate(invalid="ignore"):
            return np.sqrt((self.total**2 - self.statistical**2).clip(0))

    def to_pandas(self) -> Any:
        """One row for each parameter, in rank order."""
        import pandas as pd

        columns = {name: getattr(self, name) for name in ("value", "error", "pull", "constraint")}
        for name in ("impact", "shift"):
            columns[f"{name}_down"], columns[f"{name}_up"] = getattr(self, name).T
        index = pd.Index(self.names, name="parameter")
        return pd.DataFrame(columns | {"if_known": self.if_known}, index=index)

    def _headlines(self) -> list[str]:
        resolution = float(np.max(self.total)) / 100
        statistical, systematic = (
            f"-{quote(down, resolution)} +{quote(up, resolution)}"
            for down, up in (self.statistical, self.systematic.round(12))
        )
        estimate = quote(self.estimate, resolution)
        return [
            f"{self.poi} = {estimate} {statistical} (stat) {systematic} (syst)",
            f"limit: {quote(self.limit, resolution / 10)}",
        ]

    def _rows(self) -> list[list[str]]:
        def cells(row: int) -> list[str]:
            error = self.error[row]
            fitted = quote(self.value[row], error / 10), quote(error, error / 10)
            pulls = (f"{round(x[row], 2) + 0.0:.2f}" for x in (self.pull, self.constraint))
            changes = (f"{x:+.3g}" for x in (*self.impact[row], self.if_known[row]))
            return [self.names[row], *fitted, *(x.replace("nan", "-") for x in pulls), *changes]

        return [list(_HEADINGS), *map(cells, range(min(len(self.names), _MOST_ROWS)))]

    def _footnotes(self) -> list[str]:
        more = len(self.names) - _MOST_ROWS
        return [f"and {more} more: see .to_pandas()"] * (more > 0)

    def _summary(self) -> str:
        rows = self._rows()
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows)
        return "\n".join([*self._headlines(), *lines, *self._footnotes()])

    def _repr_html_(self) -> str:
        headings, *rows = self._rows()
        body = "".join(f"<tr>{tagged('td', row)}</tr>" for row in rows)
        notes = tagged("p", [*self._footnotes(), *self.status.describe(), self.method])
        table = f"<table><tr>{tagged('th', headings)}</tr>{body}</table>"
        return f"{tagged('p', self._headlines())}{table}<small>{notes}</small>"
