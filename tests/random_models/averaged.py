"""Neyman constructions on averaged likelihoods, against brute-force sums."""

import numpy as np
from scipy import special, stats

import jaxlim as jl

from .posterior_reference import cells

ORDERINGS = ("hill", "conrad", "upper")
POSITIVE = jl.Parameter(lower=0)


def _spread(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


class Counts:
    """The distribution of a count whose mean is ``slopes * s + offsets``, with ``weights``."""

    def __init__(self, slopes, offsets, weights, centres):
        self.slopes, self.offsets, self.weights = slopes, offsets, weights / weights.sum()
        self.centres = centres

    def chances(self, k, s):
        rates = self.slopes * s + self.offsets
        logs = special.xlogy(k[:, None], rates) - rates - special.gammaln(k + 1)[:, None]
        return np.exp(logs) @ self.weights

    def _maxima(self, k):
        """Over s, by a parabola through the best three points of a grid in its root."""
        slope = self.centres[0]
        roots = np.linspace(0, 1, 150) * (2 * (k[-1] + 10) / slope) ** 0.5
        table = np.log([self.chances(k, root**2) + 1e-300 for root in roots])
        row = table.argmax(0).clip(None, len(roots) - 2)
        left, middle, right = (table[abs(row + step), np.arange(len(k))] for step in (-1, 0, 1))
        return middle + (right - left) ** 2 / (8 * (2 * middle - left - right))

    def tests(self, n, ordering, furthest):
        """The least and the most that the p-value can be, with ranks known to 1e-4."""
        rates = (self.slopes * furthest + self.offsets)[self.weights > 1e-9 * self.weights.max()]
        k = np.arange(n + 1 if ordering == "upper" else int(max(n, rates.max()) * 1.3 + 40))
        best = stats.poisson.logpmf(k, np.maximum(k, self.centres[1]))
        best = self._maxima(k) if ordering == "conrad" else best

        def pvalue(s):
            chances = self.chances(k, s)
            if ordering == "upper":
                return chances.sum(), chances.sum()
            ranks = np.log(chances) - best
            slack = 2e-3 if ordering == "conrad" else 1e-4
            below = chances[ranks < ranks[n] - slack].sum() + chances[n]
            return below, chances[ranks <= ranks[n] + slack].sum()

        return pvalue


def _counting(s, eff, b):
    return {"n": jl.Poisson(eff * s + b)}


def efficiency(rng):
    scale, width = rng.choice([1, _spread(rng, 1e-9, 1e9)]), _spread(rng, 0.01, 0.35)
    b = rng.choice([0, _spread(rng, 0.1, 15)], p=[0.2, 0.8])
    n, form = int(rng.poisson(b + rng.choice([0, _spread(rng, 0.5, 15)]))), rng.integers(3)
    lowest = [max(-8, -1 / width), -7, -1][form]
    z, weights = (a.ravel() for a in cells(np.linspace(lowest, [8, 6, 1][form], 25)))
    prior, eff, density = [
        (jl.Normal(scale, scale * width), 1 + width * z, stats.norm.pdf(z)),
        (jl.LogNormal(scale, width), np.exp(width * z), stats.norm.pdf(z)),
        (jl.Uniform(scale * (1 - width), scale * (1 + width)), 1 + width * z, 1),
    ][form]
    model = jl.Model(_counting, s=POSITIVE, eff=POSITIVE, b=b)
    exact = Counts(scale * eff, b, weights * density, (scale, b))
    return model, {"n": n}, {"eff": prior}, exact, n


def background(rng):
    tau, b = _spread(rng, 0.3, 30), _spread(rng, 0.1, 40)
    on, off = (int(n) for n in rng.poisson([b + rng.choice([0, _spread(rng, 0.5, 30)]), tau * b]))
    density = stats.gamma(off + 1, scale=1 / tau)
    b, weights = (a.ravel() for a in cells(np.linspace(density.ppf(1e-14), density.isf(1e-14), 25)))
    exact = Counts(1.0, b, weights * density.pdf(b), (1.0, off / tau))
    return jl.models.on_off(tau), {"on": on, "off": off}, None, exact, on


def both(rng):
    width, b = _spread(rng, 0.02, 0.25), _spread(rng, 0.5, 8)
    error, n = b * _spread(rng, 0.05, 0.7), int(rng.poisson(b + _spread(rng, 0.3, 8)))
    z, first = np.polynomial.hermite_e.hermegauss(32)
    y, second = (a.ravel() for a in cells(np.linspace(max(-7, -b / error), 7, 5)))
    weights = np.outer(first, second * stats.norm.pdf(y)).ravel()
    exact = Counts(
        np.exp(width * z).repeat(len(y)), np.tile(b + error * y, len(z)), weights, (1, b)
    )
    model = jl.Model(_counting, s=POSITIVE, eff=POSITIVE, b=POSITIVE)
    return model, {"n": n}, {"eff": jl.LogNormal(1, width), "b": jl.Normal(b, error)}, exact, n


def pvalues(make):
    def check(seed):
        rng = np.random.default_rng(seed)
        (model, data, priors, exact, n), ordering = make(rng), str(rng.choice(ORDERINGS))
        slope, offset = exact.centres
        s = max(n - offset + rng.normal(0.5, 2) * (n + 1) ** 0.5, rng.choice([0, 0.1])) / slope
        least, most = exact.tests(n, ordering, s)(s)
        try:
            found = jl.integrated.pvalue(model, data, {"s": s}, priors=priors, ordering=ordering)
        except ValueError:
            return "flagged"
        check.last = model, data, priors, ordering, s, found, least, most
        if not found.ok:
            return "flagged"
        slack = 4 * found.error + 1e-3 * most + 1e-9
        return "right" if least - slack <= found.value <= most + slack else "wrong"

    return check


def intervals(make):
    def check(seed):
        rng = np.random.default_rng(seed)
        (model, data, priors, exact, n), ordering = make(rng), str(rng.choice(ORDERINGS))
        cl = rng.choice([0.6827, 0.9, 0.95, rng.uniform(0.5, 0.99)])
        try:
            found = jl.integrated.interval(
                model, data, "s", cl=cl, priors=priors, ordering=ordering
            )
        except ValueError:
            return "flagged"
        check.last = model, data, priors, ordering, cl, found
        if not found.ok:
            return "flagged"
        unit = (n + 1) ** 0.5 / exact.centres[0]
        ends = found.pieces.ravel()
        furthest = 1.3 * ends.max(initial=0) + unit
        pvalue, step = (
            exact.tests(n, ordering, furthest),
            2e-3 * unit + 4 * np.nan_to_num(found.error).max(),
        )
        points = np.r_[np.linspace(0, furthest, 40), ends - step, ends + step]
        for s in points[points >= 0]:
            least, most = pvalue(s)
            is_clear = abs(s - ends).min(initial=np.inf) > 0.99 * step
            if found.contains(s) and is_clear and most < (1 - cl) * 0.999:
                return "wrong"
            if not found.contains(s) and is_clear and least > (1 - cl) * 1.001:
                return "wrong"
        return "right"

    return check


CHECKS = {
    "integrated p-value, efficiency": pvalues(efficiency),
    "integrated p-value, background": pvalues(background),
    "integrated p-value, both": pvalues(both),
    "integrated interval, efficiency": intervals(efficiency),
    "integrated interval, background": intervals(background),
}
