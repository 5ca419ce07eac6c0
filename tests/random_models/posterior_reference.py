"""A posterior of one parameter by brute force, and what it says of an answer."""

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.special import xlog1py

_NODES, _WEIGHTS = leggauss(8)


def poisson_log(n, rate):
    """Relative to the maximum, so that 1e9 counts keep their digits."""
    n, rate = np.broadcast_arrays(np.asarray(n, float), rate)
    ratio = rate / np.maximum(n, 1e-300)
    far = n * np.log(np.where(n > 0, ratio, 1.0))
    return np.where(abs(ratio - 1) < 0.5, xlog1py(n, (rate - n) / n), far) - (rate - n)


def cells(edges):
    """Gauss-Legendre nodes and weights between edges, which run along the last axis."""
    left, half = edges[..., :-1, None], 0.5 * np.diff(edges)[..., None]
    return left + half * (1 + _NODES), half * _WEIGHTS


class Reference:
    """``peaks`` are pairs of a place and a width; every kink must be among the places."""

    def __init__(self, log_density, peaks, lower=-np.inf, upper=np.inf, reach=1e4, depth=40):
        steps = np.sinh(np.arange(0, np.arcsinh(reach), 0.12))
        edges = [np.clip(x, lower, upper) + w * np.r_[-steps, steps] for x, w in peaks]
        width = min(upper - lower, min(w for _, w in peaks))
        towards = width * np.exp(-np.arange(0.0, depth))
        edges += [np.r_[lower, lower + towards, upper, upper - towards]]
        edges = np.concatenate(edges)
        self.edges = np.unique(edges[np.isfinite(edges) & (edges >= lower) & (edges <= upper)])
        self.log_density, self.lower, self.upper = log_density, lower, upper
        self.x, weights = cells(self.edges)
        self.logs = self._logs(self.x)
        self.top = (self.logs + np.log(weights)).max()
        self.top += np.log((np.exp(self.logs - self.top) * weights).sum())
        self.masses = np.exp(self.logs - self.top) * weights

    def _logs(self, x):
        logs = self.log_density(np.ravel(x)).reshape(np.shape(x))
        return np.where(np.isfinite(logs), logs, -np.inf)

    def mass(self, low, high):
        low, high = np.clip([low, high], self.edges[0], self.edges[-1])
        if high <= low:
            return 0.0
        inner = self.edges[(self.edges > low) & (self.edges < high)]
        rims = [[low, inner[0]], [inner[-1], high]] if inner.size else [[low, high]]
        x, weights = cells(np.array(rims))
        whole = (self.edges[:-1] > low) & (self.edges[1:] < high)
        return self.masses[whole].sum() + (np.exp(self._logs(x) - self.top) * weights).sum()

    def outside(self, pieces):
        gaps = np.r_[-np.inf, np.ravel(pieces), np.inf].reshape(-1, 2)
        return sum(self.mass(*gap) for gap in gaps)

    def moments(self):
        mean = (self.masses * self.x).sum()
        return mean, np.sqrt((self.masses * (self.x - mean) ** 2).sum())

    def agrees(self, found, kind, level, rtol=1e-3):
        """Within ``rtol`` of the probability outside, once the ends move by four errors."""
        pieces = found.pieces
        slack = 4 * found.error + 1e-14 * np.nan_to_num(abs(pieces), posinf=0)
        if not (np.diff(pieces.ravel()) >= 0).all():
            return False
        narrow, wide = pieces + [1, -1] * slack, pieces - [1, -1] * slack

        def holds(outside, wanted):
            return outside(wide) <= wanted * (1 + rtol) and outside(narrow) >= wanted * (1 - rtol)

        def below(ends):
            return self.mass(-np.inf, ends[0, 0])

        def above(ends):
            return self.mass(ends[-1, 1], np.inf)

        if kind == "ratio":
            return self._is_level_set(narrow, wide, self._highest(found.estimate) - level, rtol)
        if kind == "central":
            return holds(below, (1 - level) / 2) and holds(above, (1 - level) / 2)
        if kind == "upper":
            return pieces[0, 0] <= self.lower and holds(above, 1 - level)
        if kind == "lower":
            return pieces[0, 1] >= self.upper and holds(below, 1 - level)
        if kind == "shortest":
            return holds(self.outside, 1 - level) and self._is_level_set(narrow, wide, None, rtol)
        radii = (pieces[0] - self.moments()[0]) * [-1, 1]
        is_free = pieces[0] != [self.lower, self.upper]
        is_centred = (radii[is_free] >= radii.max() * (1 - rtol) - slack.sum()).all()
        return is_centred and holds(self.outside, 1 - level)

    def _highest(self, estimate):
        return max(self.logs.max(), self._logs(estimate))

    def _is_level_set(self, narrow, wide, level, rtol):
        """No density outside is above any inside."""

        def within(x, pieces):
            return ((x[:, None] >= pieces[:, 0]) & (x[:, None] <= pieces[:, 1])).any(1)

        ends = np.r_[narrow.ravel(), np.nextafter(wide, [-np.inf, np.inf]).ravel()]
        ends = ends[(ends > self.edges[0]) & (ends < self.edges[-1])]
        x, logs = np.r_[self.x.ravel(), ends], np.r_[self.logs.ravel(), self._logs(ends)]
        inside = logs[within(x, narrow) & (logs > -np.inf)].min(initial=np.inf)
        # A pole may rise above the level on a sliver that holds next to nothing.
        is_sliver = (x > self.lower) & (x < self.edges[0] + 1e-40 * self.moments()[1])
        outside = logs[~within(x, wide) & ~is_sliver].max(initial=-np.inf)
        levels = [] if level is None else [level]
        return max([outside, *levels]) <= min([inside, *levels]) + 3 * rtol

    def agrees_with_posterior(self, found, share, rtol=1e-3):
        (mean, rms), x = self.moments(), found.quantile(share)
        slack, below = rtol * min(share, 1 - share) + 4 * found.error, self.mass(-np.inf, x)
        density = np.exp(self._logs(x) - self.top)
        return (
            self.mass(-np.inf, x - 1e-14 * abs(x)) - slack <= share
            and self.mass(-np.inf, x + 1e-14 * abs(x)) + slack >= share
            and abs(found.cdf(x) - below) <= slack
            and abs(found.density(x) - density) <= 10 * (rtol + found.error) * density
            and abs(found.mean - mean) <= (rtol + 10 * found.error) * rms + 1e-14 * abs(mean)
            and abs(found.rms - rms) <= (rtol + 10 * found.error) * rms
        )
