"""Feldman-Cousins intervals for a Poisson count with a known background, without a grid.

The count n ties in rank with any other count, its rival, at exactly one signal. At that signal
the p-value of n is the probability of the two counts and of everything beyond them. The accepted
set can have gaps, so the signal cannot be bisected; but the p-value at the ties falls steadily as
the rival moves away from n, so the rival can. Between two ties the p-value has a single minimum.

Only NumPy and scipy.special are used, so that the command line starts quickly.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

Floats = NDArray[np.float64]

MAX_COUNT = 1e9  # for n and b: the ends carry an absolute error of about 1e-15 of the mean

_BLOCK_SIZE = 16384
_NEGLIGIBLE_BACKGROUND = 1e-40  # stands in for zero, to keep logarithms finite
_SECANT_STEPS = 16
_MAX_STEPS = 200


def published_ends(n: ArrayLike, b: ArrayLike, cl: float) -> tuple[Floats, Floats]:
    """Return the outermost ends of the interval for the signal, broadcast over `n` and `b`.

    As in the published tables, the upper end is the largest for any background of at least `b`.
    """
    n, b = np.broadcast_arrays(np.asarray(n, dtype=np.float64), np.asarray(b, dtype=np.float64))
    for name, values in (("n", n), ("b", b)):
        if np.any(values > MAX_COUNT):
            raise ValueError(
                f"{name} can be at most {MAX_COUNT:g} in the tables' convention: use "
                "jl.unified.interval"
            )
    lower, upper = np.empty(n.shape), np.empty(n.shape)
    for start in range(0, n.size, _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        background = np.maximum(b.flat[block], _NEGLIGIBLE_BACKGROUND)
        lower.flat[block], upper.flat[block] = _ends(n.flat[block], background, 1 - cl)
    return lower, upper


def _ends(n: Floats, b: Floats, alpha: float) -> tuple[Floats, Floats]:
    excess = n > b
    excess[excess] = _at_least(n[excess], b[excess]) <= alpha
    best_mean = np.maximum(n, b)
    # Counts up to b tie with n at zero signal. Chernoff's bound rejects n at the farthest rival.
    nearest = np.maximum(n + 1, np.floor(b))
    farthest = np.ceil(2 * best_mean + 7 * np.log(2 / alpha))
    # Both ends are found in one batch: for small inputs the cost is the number of NumPy calls.
    ends, rival = _plain_end(
        np.concatenate([n, n[excess]]),
        np.concatenate([b, b[excess]]),
        np.concatenate([nearest, n[excess] - 1]),
        np.concatenate([farthest, np.full_like(n[excess], -1)]),
        alpha,
    )
    lower = np.zeros_like(n)
    lower[excess] = ends[n.size :]
    return lower, _lengthened(ends[: n.size], n, best_mean, rival[: n.size], alpha)


def _plain_end(
    n: Floats, b: Floats, nearest: Floats, farthest: Floats, alpha: float
) -> tuple[Floats, Floats]:
    """Return the end on the side of the given rivals, and the first rival whose tie rejects n."""
    reach = -2 * special.ndtri(alpha / 2) * np.sqrt(nearest + 1)
    guess = nearest + np.sign(farthest - nearest) * reach
    last, rival = _narrow(_p_at_tie, (n, b), nearest, farthest, guess, alpha, whole=True)
    end = _tie_signal(last, n, b)
    # Past the last accepted tie the p-value jumps down; if it stays above alpha, a root follows.
    rooted = _p_between_ties(b + end, n, rival) > alpha
    n, b, inner, beyond = n[rooted], b[rooted], (b + end)[rooted], rival[rooted]
    outer = b + np.where(beyond < 0, 0, _tie_signal(beyond, n, b))
    _, mean = _narrow(_p_between_ties, (n, beyond), inner, outer, (inner + outer) / 2, alpha)
    end[rooted] = mean - b
    return end, rival


def _lengthened(upper: Floats, n: Floats, best_mean: Floats, rival: Floats, alpha: float) -> Floats:
    """Raise the plain upper end to its supremum over larger backgrounds.

    It falls with the background, except for a jump up whenever one more tie becomes accepted.
    Each such peak is lower than the one before, so only the next can matter.
    """
    # The ties stand still until b reaches n. A peak that matters is usually near, so probe first.
    probe = np.minimum(best_mean + 2, rival)
    near = _p_at_tie(rival, n, probe) > alpha
    before, after = np.where(near, best_mean, probe), np.where(near, probe, rival)
    at_risk = (_tie_signal(rival, n, before) > upper) & (_p_at_tie(rival, n, after) > alpha)
    n, rival, before, after = n[at_risk], rival[at_risk], before[at_risk], after[at_risk]
    _, peak = _narrow(
        lambda b, n, k: _p_at_tie(k, n, b), (n, rival), after, before, (before + after) / 2, alpha
    )
    upper[at_risk] = np.maximum(upper[at_risk], _tie_signal(rival, n, peak))
    return upper


def _narrow(
    p_value: Callable[[Floats, Floats, Floats], Floats],
    args: tuple[Floats, Floats],
    accepted: Floats,
    rejected: Floats,
    guess: Floats,
    alpha: float,
    whole: bool = False,
) -> tuple[Floats, Floats]:
    """Close brackets on the one point where `p_value(x, *args)` crosses alpha (Dekker's method)."""
    accepted, rejected = accepted.copy(), rejected.copy()
    todo = np.arange(accepted.size)
    # In standard deviations the p-value is nearly linear, which suits the secant.
    threshold = special.ndtri(alpha / 2)
    x, margin = accepted.copy(), special.ndtri(p_value(accepted, *args) / 2) - threshold
    for step in range(_MAX_STEPS):
        inner, outer = accepted[todo], rejected[todo]
        low, high = np.minimum(inner, outer), np.maximum(inner, outer)
        resolution = 0.75 if whole else 1e-11 * np.minimum(high, 1) + 5e-16 * high
        usable = (guess >= low) & (guess <= high) & (step < _SECANT_STEPS)
        guess = np.where(usable, guess, (low + high) / 2)
        guess = np.minimum(np.maximum(guess, low + resolution), high - resolution)
        wide = high - low > 2 * resolution
        todo, previous_x, previous_margin = todo[wide], x[wide], margin[wide]
        if todo.size == 0:
            return accepted, rejected
        x = np.rint(guess[wide]) if whole else guess[wide]
        margin = special.ndtri(p_value(x, args[0][todo], args[1][todo]) / 2) - threshold
        # A NaN moves neither side, and so ends in the error below.
        accepted[todo[margin > 0]] = x[margin > 0]
        rejected[todo[margin <= 0]] = x[margin <= 0]
        with np.errstate(divide="ignore", invalid="ignore"):
            guess = x - margin * (x - previous_x) / (margin - previous_margin)
    raise ArithmeticError("the search for the end of a Feldman-Cousins interval did not converge")


def _tie_signal(rival: Floats, n: Floats, b: Floats) -> Floats:
    """Return the signal at which the two counts have the same likelihood ratio."""
    low, high = np.minimum(rival, n), np.maximum(rival, n)
    best_mean = np.maximum(low, b)
    log_growth = _half_deviance(np.maximum(high, b), best_mean) / (high - low)
    signal: Floats = best_mean - b + best_mean * np.expm1(log_growth)
    return signal


def _p_at_tie(rival: Floats, n: Floats, b: Floats) -> Floats:
    return _p_between_ties(b + _tie_signal(rival, n, b), n, rival)


def _p_between_ties(mean: Floats, n: Floats, rival: Floats) -> Floats:
    """Return the probability of all counts but those strictly between n and its rival."""
    at_most: Floats = special.gammaincc(np.minimum(rival, n) + 1, mean)
    return at_most + _at_least(np.maximum(rival, n), mean)


def _at_least(count: Floats, mean: Floats) -> Floats:
    """Return the upper tail of the Poisson distribution."""
    # Beyond 4.5 standard deviations SciPy cuts a series short: it is 4 % off at a count of 1e7.
    far = (count > 1e4) & (count - mean > 4 * np.sqrt(count))
    tail: Floats = special.gammainc(count, np.where(far, 0, mean))
    if far.any():
        # Temme's uniform expansion (DLMF 8.12), to the second order.
        count, mean = count[far], mean[far]
        exponent = _half_deviance(count, mean)
        eta, shift = -np.sqrt(2 * exponent / count), (mean - count) / count
        second = 1 / eta**3 - 1 / shift**3 - 1 / shift**2 - 1 / (12 * shift)
        series = (1 / shift - 1 / eta + second / count) / np.sqrt(2 * np.pi * count)
        tail[far] = special.erfc(np.sqrt(exponent)) / 2 - np.exp(-exponent) * series
    return tail


def _half_deviance(count: Floats, mean: Floats) -> Floats:
    """Return ln P(count | count) - ln P(count | mean), by a series where the terms cancel."""
    gap = count - mean
    ratio = gap / (count + mean)
    square = ratio * ratio
    series = ratio * (gap + 2 * count * square * (1 / 3 + square * (1 / 5 + square / 7)))
    return np.where(square < 1e-4, series, count * np.log1p(gap / mean) - gap)
