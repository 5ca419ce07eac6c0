"""CLs at a row of tested values, in the form that the Neyman inversions take for a p-value.

A curve is the observed result (0), or one of the five expected ones (1 to 5).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from jaxlim._arrays import take
from jaxlim._cls.options import SIGMAS
from jaxlim._cls.samples import Sample
from jaxlim._neyman.tails import Sums, Tails
from jaxlim._results.status import Status, flag

OBSERVED, EXPECTED = (0,), (1, 2, 3, 4, 5)

_QUADRATURE_ERROR = 1e-6
_MOST_DOUBT = 0.25


class Logs(NamedTuple):
    """Logarithms of sums, with axes (values, the tested and the other hypothesis, curves)."""

    tail: np.ndarray
    doubt: np.ndarray
    squares: np.ndarray  # For toys, a third row has the products of the two weights.
    whole: np.ndarray  # The squares under the other hypothesis, in the tail or not.


def _log_hazard(log_tail: np.ndarray) -> np.ndarray:
    return -0.5 * ndtri_exp(log_tail.clip(max=-1e-3)) ** 2 - log_tail


class Quotients(NamedTuple):
    """``p`` and ``error`` are those of the ``shown`` curve, or of the highest if that is None."""

    plain: Tails  # The sums as floats, which tell of lost probability and failed fits.
    logs: Logs
    curves: tuple[int, ...]
    divides: bool
    is_firm: np.ndarray  # Whether a threshold (values, curves) is free of the toys' noise.
    leaps: np.ndarray  # The relative error that a threshold's noise causes, with jumps.
    share: float  # Of the toys, that come from the other hypothesis.
    shown: int | None = 0
    bounds: tuple[np.ndarray, np.ndarray] | None = None
    source: tuple[Callable[[Sample], "Quotients"], Sample] | None = None  # If toys recur.

    @property
    def values(self) -> np.ndarray:
        return self.plain.values

    @property
    def sums(self) -> Sums:
        return self.plain.sums

    @property
    def toys(self) -> int:
        return self.plain.toys

    @property
    def is_discrete(self) -> bool:
        return self.plain.is_discrete

    @property
    def possible(self) -> np.ndarray:
        return self.plain.possible

    @property
    def log_tails(self) -> np.ndarray:
        """Failed fits count half."""
        return np.logaddexp(self.logs.tail, self.logs.doubt - np.log(2))

    @property
    def log_results(self) -> np.ndarray:
        """(values, curves); NaN where no data set is in the tail of the other hypothesis."""
        tested, other = self.log_tails.swapaxes(0, 1)
        logs = tested - np.where(other > -np.inf, other, np.nan) if self.divides else tested
        return np.where(self.possible[:, None], logs.clip(max=0), -np.inf)

    def _toy_variance(self) -> np.ndarray:
        """Of the result's logarithm, which to first order is a sum with one term for each toy.

        That term is its share of the tested tail, less ``k`` times its share of the other tail,
        plus ``c`` times its weight under the other hypothesis.
        """
        (_, _, squares, whole), tails = self.logs, self.log_tails
        # An error in the other tail moves an expected curve's threshold, and so its tested tail.
        aim = log_ndtr(SIGMAS[np.array(self.curves) - 1])
        moved = np.exp(_log_hazard(tails[:, 0] - tails[:, 1] + aim) - _log_hazard(aim))
        k = np.where(self.is_firm, 1.0 * self.divides, moved)
        c, whole = k - self.divides, np.exp(whole[:, 0])
        tested, other = np.nan_to_num(np.exp(squares[:, :2] - 2 * tails)).swapaxes(0, 1)
        shared = np.nan_to_num(np.exp(squares[:, 2] - tails.sum(axis=1)))
        overlap = (shared - k * other) * np.exp(tails[:, 1])
        terms = tested - 2 * k * shared + k**2 * other + c * (2 * overlap + c * whole)
        # The number of toys from the other hypothesis is fixed, so their mean term adds no noise.
        count = self.share * self.toys
        part = count * (overlap + c * whole)
        terms -= part**2 / count + (1 - self.divides - part) ** 2 / (self.toys - count)
        # A few toys in the tail do not show their own spread.
        return np.where(tails[:, 0] > -np.inf, terms.clip(0) + tested**2, np.nan)

    @property
    def errors(self) -> np.ndarray:
        logs, tails = self.logs, self.log_tails
        doubt = np.nan_to_num(np.exp(logs.doubt - tails) / 2)
        variance = doubt[:, 0] ** 2 + self.divides * doubt[:, 1] ** 2
        variance += 0 if self.is_discrete else _QUADRATURE_ERROR**2
        if self.toys:  # Where a threshold moves smoothly, the first term has that noise too.
            combine = np.add if self.source else np.maximum
            variance += combine(self._toy_variance(), self.leaps**2)
        errors = np.exp(self.log_results) * np.sqrt(variance)
        # No toy in the tail is a bound on its probability, not a measurement of 0.
        bound = np.exp(-self.divides * tails[:, 1]) / self.toys if self.toys else 0.0
        return np.where(np.isnan(errors), np.fmin(bound, 0.5), errors) * self.possible[:, None]

    def _shown(self, array: np.ndarray) -> np.ndarray:
        return array.max(axis=1) if self.shown is None else array[:, self.shown]

    @property
    def p(self) -> np.ndarray:
        return self._shown(np.nan_to_num(np.exp(self.log_results), nan=0.5))

    @property
    def error(self) -> np.ndarray:
        return self._shown(self.errors)

    @property
    def jumps(self) -> np.ndarray:
        return self.plain.jumps if self.bounds else np.zeros(len(self.values) - 1, bool)

    @property
    def between(self) -> tuple[np.ndarray, np.ndarray]:
        p = self.p
        ends = p[:-1], p[1:], *(self.bounds or ())
        return np.fmin.reduce(ends), np.fmax.reduce(ends)

    def joined(self, more: "Quotients") -> "Quotients":
        """With more toys at the same values."""
        if self.source and more.source and (sample := self.source[1].pooled(more.source[1])):
            return self.source[0](sample)
        own, new = np.log(np.array([self.toys, more.toys]) / (self.toys + more.toys))
        parts = zip(self.logs, more.logs, (1, 1, 2, 2), strict=True)
        logs = Logs(*(np.logaddexp(a + power * own, b + power * new) for a, b, power in parts))
        plain, is_firm = self.plain.joined(more.plain), self.is_firm & more.is_firm
        leaps = np.hypot(np.exp(own) * self.leaps, np.exp(new) * more.leaps)
        return self._replace(plain=plain, logs=logs, is_firm=is_firm, leaps=leaps, source=None)

    def part(self, rows: slice, shown: int) -> "Quotients":
        """One curve of a test by toys, at some of its values."""
        plain = self.plain._replace(values=self.values[rows], possible=self.possible[rows])
        logs, is_firm, leaps = take((self.logs, self.is_firm, self.leaps), rows)
        return self._replace(
            plain=plain, logs=logs, is_firm=is_firm, leaps=leaps, shown=shown, source=None
        )

    def status(self, level: float) -> Status:
        sums, tails, results = self.sums, self.log_tails, self.log_results
        sums = sums._replace(
            total=sums.total[:, :2], total_squares=sums.total_squares[:, :2], doubt=0 * sums.doubt
        )
        wanted = np.maximum(tails[:, 0], np.log(level) + self.divides * tails[:, 1])
        doubt = self.logs.doubt[:, 0] - wanted
        if self.divides:
            doubt = np.fmax(
                doubt, self.logs.doubt[:, 1] - tails[:, 1] + np.fmin(0, results - np.log(level))
            )
        doubtful = (doubt[:, self.shown or 0] > np.log(_MOST_DOUBT)) & self.possible
        unreached = not self.toys and np.isnan(results).any()
        return self.plain._replace(sums=sums).status(level) | Status(
            int(flag(doubtful.any(), Status.FIT_FAILED) | flag(unreached, Status.PROBABILITY_LOST))
        )
