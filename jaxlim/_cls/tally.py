"""From a sample of two hypotheses to the tails of its observed and expected results."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp

from jaxlim._cls.options import SIGMAS
from jaxlim._cls.quotients import OBSERVED, Logs, Quotients
from jaxlim._cls.samples import Sample
from jaxlim._neyman.ensemble import Block
from jaxlim._neyman.jumps import sums_with_jumps
from jaxlim._neyman.subdivision import PARTS, subdivide
from jaxlim._neyman.tails import Sums, Tails

_RESCALED_BELOW = -200.0  # The logarithm of a tail whose weights' squares come near underflow.
_LEAST_OVERLAP = 0.6  # Of the ensembles at neighbouring values: two standard deviations apart.
_LEAST_FOLD = 0.01  # In the logarithm of CLs. A smaller step against the ranks is noise.
_SHIFTS = np.array([[0], [-3.5], [-1.5], [1.5], [3.5]])


def _places(weights: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Where the running sum reaches the probabilities of -2 to +2 sigma (columns).

    The rows are for those probabilities moved by `_SHIFTS` times their errors.
    """
    aims, sums, squares = ndtr(SIGMAS), weights.cumsum(), squares.cumsum()
    below = squares[sums.searchsorted(aims * sums[-1])]
    errors = np.sqrt(below * (1 - aims) ** 2 + (squares[-1] - below) * aims**2)
    return sums.searchsorted((aims * sums[-1] + _SHIFTS * errors).clip(0, sums[-1]))


def _continuous_tails(ranks: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
    """Both log tails (2, 5) at the quantiles, which lie inside the cells of a quadrature."""
    sums = np.logaddexp.accumulate(log_weights[:, np.argsort(-ranks)], axis=1)
    tested, other = ndtri_exp(sums.clip(-1e4, -1e-12))
    return log_ndtr([np.interp(SIGMAS, other, tested), SIGMAS])


def _summed(log_weights: np.ndarray, margins: np.ndarray, sample: Sample, between: bool) -> Sums:
    """``log_weights`` is (values, 2, data sets), and ``margins`` (values, curves, data sets)."""
    if sample.toys:
        log_weights = np.concatenate([log_weights, log_weights.mean(1, keepdims=True)], axis=1)
    weights = np.exp(log_weights.clip(max=200))
    block = Block(
        {}, weights.reshape(-1, weights.shape[-1]).T, np.moveaxis(margins[:, None], -1, 0)
    )
    sums = sums_with_jumps(block, weights.shape[:2], between)
    if sample.keys is None:
        return sums
    squares = weights**2 / sample.copies
    return sums._replace(
        total_squares=squares.sum(-1, keepdims=True),
        tail_squares=squares @ (margins >= 0).swapaxes(1, 2),
        failed=np.sum(sample.copies * np.isnan(margins).any(axis=(0, 1))),
    )


def _logs(sums: Sums, shifts: np.ndarray) -> Logs:
    shifts = np.append(shifts, shifts.mean(1, keepdims=True), axis=1)[:, : sums.tail.shape[1], None]
    tail, doubt = (np.log(part[:, :2]) + shifts[:, :2] for part in (sums.tail, sums.doubt))
    return Logs(
        tail, doubt, np.log(sums.tail_squares) + 2 * shifts, np.log(sums.total_squares[:, 1:2])
    )


def _bounds(sums: Sums, shifts: np.ndarray, divides: bool) -> tuple[np.ndarray, np.ndarray]:
    """Within each cell: with none and with all of the outcomes that change sides in it."""
    factors = np.exp(shifts[:, 0] - divides * shifts[:, 1])
    factors = np.stack([factors[:-1], factors[1:]])
    corners, bend = np.stack([sums.certain, sums.possible])[..., 0], sums.bend[..., 0]
    low, high = (
        factors
        * (corners[..., 0] + side * bend[:, 0])
        / (corners[..., 1] - side * bend[:, 1]).clip(0) ** divides
        for side in (-1, 1)
    )
    return np.fmin.reduce(low, axis=(0, 1)), np.fmax.reduce(high, axis=(0, 1))


def _subdivided(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Between the tested values, with the total that they have there; and where that is unsafe."""
    finer = subdivide(log_weights.clip(-1e300))
    totals = subdivide(np.exp(log_weights).sum(-1, keepdims=True))
    overlap = np.exp(finer).sum(-1, keepdims=True) / totals
    is_wide = ~(overlap[PARTS // 2 :: PARTS, 0, 0] > _LEAST_OVERLAP)
    return finer - np.nan_to_num(np.log(overlap), neginf=0), np.append(is_wide.repeat(PARTS), False)


class _Thresholds(NamedTuple):
    """With axes (values, curves)."""

    ranks: np.ndarray
    is_firm: np.ndarray  # Free of the toys' noise.
    leaps: np.ndarray  # The relative error of the result, if the noise moves the threshold.


class Tally(NamedTuple):
    """What turns a sample into its `Quotients`."""

    values: np.ndarray
    observed: np.ndarray  # The statistic at each value.
    possible: np.ndarray
    tie: float  # Ranks this close are equal.
    is_discrete: bool
    curves: tuple[int, ...]
    divides: bool

    def lowered(self, ranks: np.ndarray) -> np.ndarray:
        return ranks - self.tie - 1e-9 * ranks

    def _quantiles(
        self, ranks: np.ndarray, log_weights: np.ndarray, sample: Sample
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        """For the expected results: their ranks as `_places` has them, and their relative errors
        from those places. Then whether the result folds back on the rank.

        With nuisance parameters CLs need not fall as the rank rises, and then its quantiles are
        not those of the rank.
        """
        weights = np.exp(log_weights[1])
        squares = bool(sample.toys) * weights**2 / sample.copies
        order = np.argsort(-ranks)[: max(np.count_nonzero(ranks == ranks), 1)]
        ranks, log_weights, weights, squares = (
            array[..., order] for array in (ranks, log_weights, weights, squares)
        )
        places, folds = _places(weights, squares), False
        if not self.is_discrete:
            return ranks[places], 0 * SIGMAS, folds
        last_tied = (-ranks).searchsorted(-self.lowered(ranks), "right") - 1
        tested, other = np.logaddexp.accumulate(log_weights, axis=1)[:, last_tied]
        results = np.where(ranks > self.tie, np.fmin(tested - other * self.divides, 0), 0)
        if self.divides:
            order = np.argsort(results, kind="stable")
            # Noise also changes the order of the results, which moves whole outcomes.
            own = order[_places(weights[order], squares[order] * (1 if sample.keys is None else 4))]
            steps = abs(results[own[0]] - results[places[0]])
            folds = bool((steps > _LEAST_FOLD * bool(sample.toys)).any())
            places = own if folds else places
        leaps = np.expm1((results[places[1:]] - results[places[0]]).clip(max=50)) / _SHIFTS[1:]
        return ranks[places], abs(np.nan_to_num(leaps)).max(axis=0), folds

    def _thresholds(
        self, observed: np.ndarray, ranks: np.ndarray, log_weights: np.ndarray, sample: Sample
    ) -> tuple[_Thresholds, bool]:
        """With whether any result folds."""
        levels = np.tile(observed[:, None, None], (1, len(_SHIFTS), 1))
        leaps, folds = np.zeros((len(observed), 1)), (False,)
        if self.curves != OBSERVED:
            rows = zip(ranks, log_weights, strict=True)
            found, errors, folds = zip(*(self._quantiles(*r, sample) for r in rows), strict=True)
            levels, leaps = np.dstack([levels, found]), np.hstack([leaps, errors])
        levels, leaps = levels[..., self.curves], leaps[:, self.curves]
        return _Thresholds(levels[:, 0], np.ptp(levels, axis=1) < self.tie, leaps), any(folds)

    def quotients(self, sample: Sample) -> Quotients:
        (ranks, log_weights, toys), values, possible = sample[:3], self.values, self.possible
        log_weights = np.stack(np.broadcast_arrays(log_weights[:-1], log_weights[-1]), axis=1)
        (levels, is_firm, leaps), folds = self._thresholds(
            self.observed, ranks, log_weights, sample
        )
        is_wide = np.zeros(0, bool)
        if toys and len(values) > 1:
            values, possible = subdivide(values), subdivide(1.0 * possible) > 0
            ranks, (log_weights, is_wide) = subdivide(ranks), _subdivided(log_weights)
            levels, is_firm = subdivide(levels), subdivide(1.0 * is_firm) > 0.5
            leaps = subdivide(leaps)
            if folds or sample.keys is not None:  # A quantile that leaps has no path to follow.
                observed = subdivide(self.observed)
                (levels, is_firm, leaps), _ = self._thresholds(observed, ranks, log_weights, sample)
        margins = ranks[:, None] - self.lowered(levels)[..., None]
        between = not toys and len(values) > 1 and self.is_discrete and self.curves == OBSERVED
        plain, shifts = _summed(log_weights, margins, sample, between), np.zeros((len(values), 2))
        logs, sums = _logs(plain, shifts), plain
        for column in np.flatnonzero(logs.tail.min(axis=(0, 1)) < _RESCALED_BELOW):
            own = margins[:, column : column + 1]
            shifts = np.where(own < 0, -np.inf, log_weights).max(axis=-1)
            shifts = np.where((shifts < _RESCALED_BELOW) & (shifts > -1e200), shifts, 0)
            sums = _summed(log_weights - shifts[..., None], own, sample, between)
            for whole, part in zip(logs[:3], _logs(sums, shifts)[:3], strict=True):
                whole[..., column] = part[..., 0]
        if is_wide.any():  # No toy is typical of the values in between, so the sums are joined.
            for whole in logs:
                joined = np.nan_to_num(subdivide(whole[::PARTS].clip(-1e300)))
                whole[is_wide] = np.where(joined > -1e200, joined, -np.inf)[is_wide]
        if not self.is_discrete:
            for row, column in np.argwhere((levels > self.tie) & (np.array(self.curves) > 0)):
                tails = _continuous_tails(ranks[row], log_weights[row])
                logs.tail[row, :, column] = tails[:, self.curves[column] - 1]
        # No rank is below 0, so such a tail holds everything, whatever the weights sum to.
        is_all = (levels <= self.tie)[:, None]
        logs = logs._replace(
            tail=np.where(is_all, 0, logs.tail),
            doubt=np.where(is_all, -np.inf, logs.doubt),
            squares=np.where(is_all, -np.inf, logs.squares),
        )
        plain = plain._replace(certain=sums.certain, possible=sums.possible)
        return Quotients(
            Tails(values, plain, toys, self.is_discrete, possible),
            logs,
            self.curves,
            self.divides,
            is_firm,
            leaps,
            sample.share,
            shown=0 if self.curves[0] == 0 else len(self.curves) // 2,
            bounds=_bounds(sums, shifts, self.divides) if between else None,
            source=None if sample.keys is None else (self.quotients, sample),
        )
