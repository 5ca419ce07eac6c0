"""Tail probabilities at a row of tested values, with what is known between them."""

from typing import NamedTuple

import numpy as np

from jaxlim._arrays import Numeric
from jaxlim._neyman.ensemble import Block
from jaxlim._results.status import Status, flag

_QUADRATURE_ERROR = 1e-6  # Relative.
_MOST_DOUBT = 0.25  # Of the p-value that matters; beyond it, failed fits fail the result.


class Sums(NamedTuple):
    """Sums of weights, with axes (values or cells between them, nuisance points, tails)."""

    total: np.ndarray
    total_squares: np.ndarray
    tail: np.ndarray
    tail_squares: np.ndarray
    doubt: np.ndarray  # The weight of data sets whose fit failed.
    certain: np.ndarray  # In the tail at both ends of a cell, with the weights of either end.
    possible: np.ndarray  # In the tail at either end.
    bend: np.ndarray  # A bound on how far a sum can stray from a straight line across a cell.
    failed: np.ndarray
    size: np.ndarray
    extra: Numeric = 0.0  # Any other sum of weights that a caller wants from each block.

    @classmethod
    def of(cls, block: Block, shape: tuple[int, int], between: bool) -> "Sums":
        """``shape`` splits the block's points into values and nuisance points."""
        # With the data sets on the last axis, NumPy's sums are fast.
        weights = np.ascontiguousarray(block.weights.T).reshape(*shape, 1, -1)
        margins = np.ascontiguousarray(np.moveaxis(block.margins, 0, -1))
        inside, failed = margins >= 0, np.isnan(margins)

        def total(weights: np.ndarray, chosen: np.ndarray) -> np.ndarray:
            return np.einsum("...n,...n->...", weights, chosen.astype(float))

        certain = possible = bend = np.zeros(0)
        if between:
            ends = np.stack([weights[:-1], weights[1:]])
            both, either = inside[:-1] & inside[1:], inside[:-1] | inside[1:]
            hellinger = np.diff(np.sqrt(weights), axis=0) ** 2
            certain, possible = total(ends, both), total(ends, either)
            bend = total(hellinger, either)
        squares = weights**2
        return cls(
            weights.sum(-1),
            squares.sum(-1),
            total(weights, inside),
            total(squares, inside),
            total(weights, failed),
            certain,
            possible,
            bend,
            np.sum(failed.any(axis=(0, 1, 2))),
            np.array(margins.shape[-1]),
        )

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*map(np.add, self, other))

    def shrunk(self, share: float) -> "Sums":
        """As part of a larger set of toys, of which these are the given share."""
        powers = 1, 2, 1, 2, 1, 1, 1, 1, 0, 0, 1
        return Sums(*(v * share**n if n else v for v, n in zip(self, powers, strict=True)))


class Tails(NamedTuple):
    """p-values: the largest over the nuisance points, of the smallest tail times their number."""

    values: np.ndarray
    sums: Sums
    toys: int
    is_discrete: bool
    possible: np.ndarray  # False where the observed data cannot occur.
    charge: float = 0.0  # The probability of nuisance values that were left out.
    charged_share: float = 0.0  # The same, where it is a share of the p-value itself.

    def joined(self, more: "Tails") -> "Tails":
        """With more toys at the same values."""
        toys = self.toys + more.toys
        sums = self.sums.shrunk(self.toys / toys).plus(more.sums.shrunk(more.toys / toys))
        return self._replace(sums=sums, toys=toys)

    def _combined(self, sums: np.ndarray) -> np.ndarray:
        return sums.shape[-1] * sums.min(-1).max(-1) / (1 - self.charged_share) + self.charge

    def _variance(self, sums: np.ndarray, squares: np.ndarray) -> np.ndarray:
        if not self.toys:
            return np.zeros_like(sums)
        # No toy in the tail, or none outside it, is a bound and not a measurement.
        least = ~((sums > 0) & (sums < 0.5)) * self.toys**-2.0
        return np.fmax(squares - sums**2 / self.toys, least)

    @property
    def p(self) -> np.ndarray:
        """Failed fits count half."""
        return self._combined(self.sums.tail + self.sums.doubt / 2).clip(0, 1) * self.possible

    @property
    def error(self) -> np.ndarray:
        sums = self.sums
        spread = np.sqrt(self._variance(sums.tail, sums.tail_squares) + (sums.doubt / 2) ** 2)
        spread += 0 if self.is_discrete else _QUADRATURE_ERROR * sums.tail
        error = self._combined(sums.tail + spread) - self._combined(sums.tail)
        return error * self.possible

    @property
    def jumps(self) -> np.ndarray:
        """Whether the p-value can jump within each cell."""
        flipping = (self.sums.possible - self.sums.certain).max(axis=(0, 2, 3))
        return self.is_discrete & (flipping > 0)

    @property
    def between(self) -> tuple[np.ndarray, np.ndarray]:
        """Bounds on the p-value within each cell, if no data set changes sides twice there."""
        sums, p = self.sums, self.p
        low, high = np.minimum(p[:-1], p[1:]), np.maximum(p[:-1], p[1:])
        if self.is_discrete:
            low = np.minimum(low, self._combined(sums.certain.min(0) - sums.bend))
            high = np.maximum(high, self._combined(sums.possible.max(0) + sums.bend))
        return low, high * (self.possible[:-1] | self.possible[1:])

    def status(self, level: float | np.ndarray) -> Status:
        """For p-values that are compared with ``level``."""
        sums = self.sums
        allowed = 6 * np.sqrt(self._variance(sums.total, sums.total_squares)) + 1e-4
        allowed += 20 * len(self.values) / self.toys if self.toys else 0
        lost = ~(abs(sums.total - 1) < allowed).all(axis=(1, 2)) & self.possible
        doubtful = sums.doubt.max(axis=(1, 2)) > _MOST_DOUBT * np.maximum(level, self.p)
        return Status(
            int(flag(lost.any(), Status.PROBABILITY_LOST))
            | int(flag((doubtful & self.possible).any(), Status.FIT_FAILED))
            | int(flag(sums.failed > 0, Status.TOYS_FAILED))
        )
