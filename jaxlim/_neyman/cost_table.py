"""The costs of many data sets at many points.

Apart from a term in the data alone, the cost is linear in counts and in Gaussians of known width,
and quadratic in any Gaussians. Then the model is evaluated once at each point, and the rest is a
matrix product.
"""

from typing import NamedTuple

import numpy as np

from jaxlim._arrays import take
from jaxlim._inference.fitter import Fitter
from jaxlim._model.structure import Data

_MOST_TERMS = 500  # Of the polynomial; each needs a probe.
_CHECKS = 6


def as_rows(data: Data) -> np.ndarray:
    """Each data set as one row of numbers."""
    return np.hstack([data[key].reshape(len(data[key]), -1) for key in sorted(data)])


def from_rows(rows: np.ndarray, like: Data) -> Data:
    ends = np.cumsum([like[key][0].size for key in sorted(like)])[:-1]
    parts = zip(sorted(like), np.split(rows, ends, axis=1), strict=True)
    return {key: part.reshape(-1, *like[key].shape[1:]) for key, part in parts}


class _Polynomials(NamedTuple):
    """Powers of the data's distances from a typical data set."""

    centre: np.ndarray
    steps: np.ndarray
    pairs: np.ndarray  # The two factors of each quadratic term.

    def terms(self, rows: np.ndarray) -> np.ndarray:
        x = (rows - self.centre) / self.steps
        return np.hstack([np.ones((len(x), 1)), x, x[:, self.pairs[0]] * x[:, self.pairs[1]]])

    @property
    def probes(self) -> np.ndarray:
        """As many data sets as there are terms, whose costs fix the coefficients."""
        moves = np.diag(self.steps)
        both = moves[self.pairs[0]] + moves[self.pairs[1]]
        return self.centre + np.vstack([0 * self.steps, moves, both])


class CostTable(NamedTuple):
    """Costs at ``points``, relative to the cost at ``reference``."""

    fitter: Fitter
    reference: np.ndarray
    points: np.ndarray
    basis: _Polynomials | None = None
    coefficients: np.ndarray | None = None  # (terms, points)

    @classmethod
    def of(cls, fitter: Fitter, reference: np.ndarray, points: np.ndarray) -> "CostTable":
        """``fitter`` holds examples of the data sets."""
        direct, rows = cls(fitter, reference, points), as_rows(fitter.data)
        centre, size = rows.mean(axis=0), rows.shape[1]
        steps = np.where(np.ptp(rows, axis=0) > 0, rows.max(axis=0) - centre, 1.0)
        for squared in (0, size):
            if 1 + size + squared * (squared + 1) / 2 <= _MOST_TERMS:
                basis = _Polynomials(centre, steps, np.array(np.triu_indices(squared)))
                if (table := direct._fitted(basis, rows[:_CHECKS])) is not None:
                    return table
        return direct

    def _fitted(self, basis: _Polynomials, checks: np.ndarray) -> "CostTable | None":
        costs = self.relative(from_rows(np.vstack([checks, basis.probes]), self.fitter.data))
        checked, probed = np.split(costs, [len(checks)])
        coefficients = np.linalg.inv(basis.terms(basis.probes)) @ probed
        finite = np.isfinite(costs).all(axis=0)
        misses = abs(basis.terms(checks) @ coefficients - checked) / (1 + abs(checked))
        if finite.mean() > 0.5 and (misses[:, finite] < 1e-8).all():
            return self._replace(basis=basis, coefficients=coefficients)
        return None

    @property
    def is_product(self) -> bool:
        return self.basis is not None

    def relative(self, data: Data) -> np.ndarray:
        """Shape (data sets, points); infinite where a data set cannot occur."""
        if self.basis is None or self.coefficients is None:
            _, first, rows = np.unique(as_rows(data), True, True, axis=0)
            distinct = self.fitter._replace(data=take(data, first))
            costs = distinct.costs_at(np.vstack([self.reference, self.points]))[rows.ravel()]
            # A data set that is impossible at the reference keeps the order of its other costs.
            origin = np.where(np.isfinite(costs[:, :1]), costs[:, :1], 0.0)
            return np.where(np.isnan(costs[:, 1:]), np.inf, costs[:, 1:] - origin)
        costs = self.basis.terms(as_rows(data)) @ self.coefficients
        if (odd := ~np.isfinite(self.coefficients).all(axis=0)).any():
            costs[:, odd] = CostTable(self.fitter, self.reference, self.points[odd]).relative(data)
        return costs

    def subset(self, columns: np.ndarray) -> "CostTable":
        coefficients = take(self.coefficients, np.s_[:, columns])
        return self._replace(points=self.points[columns], coefficients=coefficients)

    def joined(self, other: "CostTable") -> "CostTable":
        """Two tables from the same examples and reference."""
        points = np.vstack([self.points, other.points])
        own, others = self.coefficients, other.coefficients
        if own is None or others is None or len(own) != len(others):
            return CostTable(self.fitter, self.reference, points)
        coefficients = np.hstack([own, others])
        return self._replace(points=points, coefficients=coefficients)
