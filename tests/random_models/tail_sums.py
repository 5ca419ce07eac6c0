"""The p-values of Neyman constructions by plain sums and closed forms, without jaxlim.

Each function gives the lowest and the highest p-value that near ties allow.
"""

import numpy as np
from scipy import stats
from scipy.special import chdtrc, log_ndtr, ndtr, xlog1py, xlogy

SIGMAS = np.arange(-2, 3)


def deviance(n, mean):
    with np.errstate(all="ignore"):
        found = 2 * (xlog1py(n, (n - mean) / mean) - (n - mean))
    return np.where(n == 0, 2 * mean, np.where(mean > 0, found, np.inf))


def counts_around(means, seen, most=np.inf, reach=11):
    low, high = min(np.min(means), seen), max(np.max(means), seen)
    low, high = low - reach * np.sqrt(low) - 3, high + reach * np.sqrt(high) + 12
    return np.arange(max(np.floor(low), 0), min(np.ceil(high), most) + 1)


def _from_ratios(ratios):
    """Probabilities from the ratio of each to the last, which keeps its digits at any count."""
    logs = np.append(0, np.log(ratios.clip(1e-300, 1e300)).cumsum())
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()


def poisson(n, mean):
    return _from_ratios(mean / n[1:])


def tail(weights, ranks, seen):
    """``seen`` is the observed outcome's index."""
    rank = ranks[seen]
    if np.isinf(rank):
        return np.zeros(2)
    ties = (1e-12, 1e-7) if rank < 1e-12 else (1e-11 * rank, 1e-7 * (1 + rank))
    return np.array([weights[ranks >= rank - tie].sum() for tie in ties])


def _of_a_count(kind, n, weights, ratios, seen):
    low, high = weights[n <= seen].sum(), weights[n >= seen].sum()
    if kind in ("upper", "lower", "central"):
        return np.full(2, {"upper": low, "lower": high, "central": min(2 * low, 2 * high, 1)}[kind])
    ranks = ratios() if kind == "unified" else -2 * np.log(weights.clip(1e-300))
    return tail(weights, ranks, int(seen - n[0]))


def _near(mean, seen):
    """Further away, a tail is 0 or 1 to any number of digits."""
    return np.clip(mean, *(seen + np.array([-1, 1]) * (40 * np.sqrt(seen) + 1000)))


def one_count(kind, seen, mean, allowed):
    """``allowed`` is the range of the mean. CLs takes its lower end for the background."""
    mean = _near(mean, seen)
    n = counts_around([mean, allowed[0]] if kind == "cls" else mean, seen)
    weights = poisson(n, mean)
    if kind == "cls":
        below = weights[n <= seen].sum() / poisson(n, allowed[0])[n <= seen].sum()
        return np.full(2, below if seen < mean and mean > allowed[0] else 1.0)

    def ratios():
        return deviance(n, mean) - deviance(n, n.clip(*allowed))

    return _of_a_count(kind, n, weights, ratios, seen)


def binomial(kind, seen, trials, p):
    p = min(_near(trials * p, seen) / trials, 1) if trials > 1e5 else p
    n = counts_around(trials * p, seen, trials)
    weights = _from_ratios((trials - n[:-1]) / n[1:] * p / max(1 - p, 1e-200))

    def ratios():
        return deviance(n, trials * p) + deviance(trials - n, trials * (1 - p))

    return _of_a_count(kind, n, weights, ratios, seen)


def gaussian(kind, x, mean, allowed):
    """In units of the width."""
    lower, upper = allowed
    if kind == "cls":
        logs = log_ndtr(x - mean) - log_ndtr(x - lower)
        return np.full(2, np.exp(logs) if x < mean else 1.0)
    if kind == "estimate":
        low = 1 if x >= upper else ndtr(max(x, lower) - mean)
        high = 1 if x <= lower else ndtr(mean - min(x, upper))
        return np.full(2, min(2 * low, 2 * high, 1))
    if kind != "unified":
        sides = {"upper": ndtr(x - mean), "lower": ndtr(mean - x)}
        return np.full(2, sides.get(kind, 2 * ndtr(-abs(x - mean))))
    best = np.clip(x, lower, upper)
    rank = (best - mean) * (2 * x - mean - best)
    if rank <= 0:
        return np.ones(2)
    with np.errstate(all="ignore"):
        rooms = np.array([mean - lower, upper - mean])
        reaches = np.where(rooms**2 > rank, np.sqrt(rank), (rank / rooms + rooms) / 2)
    return np.full(2, ndtr(-reaches).sum())


def cls_band(signal, null, ranks):
    """The quantiles of CLs over the outcomes, without a signal."""
    order = np.argsort(-ranks, axis=None)
    signal, null, ranks = (array.ravel()[order] for array in (signal, null, ranks))
    last = (-ranks).searchsorted(1e-9 - ranks, "right") - 1
    values = (signal.cumsum() / null.cumsum().clip(1e-300))[last].clip(max=1)
    order = np.argsort(values)
    return values[order][null[order].cumsum().searchsorted(ndtr(SIGMAS))]


class Bins:
    """Counts with known backgrounds, for signals from 0 to ``upper``, tested up to ``reach``."""

    def __init__(self, seen, shape, b, upper, reach):
        axes = [counts_around([0, top], n) for top, n in zip(reach * shape + b, seen, strict=True)]
        self.axes, self.shape, self.b, self.seen = axes, shape, b, tuple(seen.astype(int))
        self.n = np.stack(np.meshgrid(*axes, indexing="ij"), -1)
        low, high = 0 * self.n[..., 0], np.minimum(self.n.sum(-1) / shape.sum(), upper)
        for _ in range(45):
            middle = (low + high) / 2
            rises = (self.n / (middle[..., None] * shape + b + 1e-300)) @ shape > shape.sum()
            low, high = np.where(rises, middle, low), np.where(rises, high, middle)
        self.best = np.where(low > 0, high, 0)
        self.floor = deviance(self.n, self.best[..., None] * shape + b).sum(-1)

    def weights(self, s):
        return np.outer(*map(poisson, self.axes, s * self.shape + self.b))

    def p(self, kind, s):
        ranks = np.add.outer(*map(deviance, self.axes, s * self.shape + self.b)) - self.floor
        if kind == "unified":
            return tail(self.weights(s), ranks, self.seen)
        if kind == "probability":
            return tail(self.weights(s), -2 * np.log(self.weights(s).clip(1e-300)), self.seen)
        ranks = np.where(self.best > s, 0, ranks)
        return tail(self.weights(s), ranks, self.seen) / tail(self.weights(0), ranks, self.seen)


class OnOff:
    def __init__(self, on, off, tau):
        self.on, self.off, self.tau = on, off, tau

    def background(self, on, off, s):
        half = (on + off - (1 + self.tau) * s) / (2 * (1 + self.tau))
        return half + np.sqrt(half**2 + off * s / (1 + self.tau))

    def cost(self, on, off, s, b=None):
        b = self.background(on, off, s) if b is None else b
        return deviance(on, s + b) + deviance(off, self.tau * b)

    def outcomes(self, signals, backgrounds):
        """Both counts, the best signal and cost of each pair, and the observed pair's index."""
        on = counts_around(np.add(signals, backgrounds), self.on)[:, None]
        off = counts_around(self.tau * np.asarray(backgrounds), self.off)
        best = np.maximum(on - off / self.tau, 0)
        seen = int(self.on - on[0, 0]), int(self.off - off[0])
        return on, off, best, self.cost(on, off, best), seen

    def weights(self, on, off, s, b):
        return np.outer(poisson(on[:, 0], s + b), poisson(off, self.tau * b))

    def _two_hypotheses(self, s):
        b, null = (self.background(self.on, self.off, value) for value in (s, 0))
        on, off, best, floor, seen = self.outcomes([s, 0], [b, null])
        ranks = np.where(best > s, 0, self.cost(on, off, s) - floor)
        return self.weights(on, off, s, b), self.weights(on, off, 0, null), ranks, seen

    def band(self, s):
        return cls_band(*self._two_hypotheses(s)[:3])

    def p(self, kind, s):
        if kind == "cls":
            signal, null, ranks, seen = self._two_hypotheses(s)
            return tail(signal, ranks, seen) / tail(null, ranks, seen)
        if kind in ("supremum", "projection"):
            return self._largest(kind, s)
        b = self.background(self.on, self.off, s)
        on, off, best, floor, seen = self.outcomes(s, b)
        weights = self.weights(on, off, s, b)
        if kind == "unified":
            return tail(weights, self.cost(on, off, s) - floor, seen)
        return (2 * np.minimum(tail(weights, best, seen), tail(weights, -best, seen))).clip(max=1)

    def _largest(self, kind, s):
        """A scan can miss a little, and more so where p has teeth."""
        bs = np.linspace(0, np.sqrt((self.off + 5) / self.tau) + 6 / self.tau**0.5, 4000) ** 2
        rises = self.cost(self.on, self.off, s, bs + 1e-12) - self.cost(self.on, self.off, s)
        allowed = bs[rises < (90 if kind == "supremum" else 8)] + 1e-12
        bs = np.linspace(*np.sqrt(allowed[[0, -1]]), 1500 if kind == "supremum" else 300) ** 2
        on, off, _, floor, seen = self.outcomes(s, bs)
        first, second = (
            stats.poisson.pmf(on, s + bs),
            stats.poisson.pmf(off[:, None], self.tau * bs),
        )
        if kind == "supremum":
            ranks = self.cost(on, off, s) - floor
            tails = (first * ((ranks >= ranks[seen] - 1e-9) @ second)).sum(0)
            rises = self.cost(self.on, self.off, s, bs) - self.cost(self.on, self.off, s)
            p = np.minimum(tails / 0.99, chdtrc(3, rises.clip(0)) / 0.01).max()
            return np.minimum(p * np.array([0.997, 1.01]), 1)
        ranks = deviance(on, s + bs)[:, None] + deviance(off[:, None], self.tau * bs)
        ranks -= floor[..., None]
        p = np.einsum("ib,jb,ijb->b", first, second, ranks >= ranks[seen] - 1e-9).max()
        heaviest = (first[seen[0]] * second[seen[1]]).max()
        return np.array([p * (1 - 3e-4), p + 0.002 * p + 4 * heaviest])


def two_backgrounds(rng, seen, tau, s):
    """The projection for on ~ Poisson(s + b1 + b2), off ~ Poisson(tau b), by a random scan."""
    n = np.indices([int(2 * s + 3 * seen.sum() + 10), *(2 * seen[1:].astype(int) + 18)])
    on, *off = n = n.reshape(3, -1)
    low, high = 0 * on - 0.0, 0 * on + 1.0  # Of on / (b1 + b2), in the fit without a signal.
    for _ in range(45):
        middle = (low + high) / 2
        rises = middle * (off / (1 + tau[:, None] - middle)).sum(0) < on
        low, high = np.where(rises, middle, low), np.where(rises, high, middle)
    b = off / (1 + tau[:, None] - high)
    floor = deviance(on, np.maximum(on, b.sum(0))) + deviance(np.array(off), tau[:, None] * b).sum(
        0
    )
    terms = (xlogy(n, n) - n).sum(0) - floor / 2
    own = np.flatnonzero((seen == n.T).all(1))[0]
    log_factorials = stats.poisson.logpmf(n, 1).sum(0) + 3

    def scan(bs):
        means = np.column_stack([s + bs.sum(1), tau * bs])
        logs = np.log(means) @ n - means.sum(1, keepdims=True)
        ranks = terms - logs
        accepted = ranks < ranks[:, [own]] - 1e-9
        p = 1 - np.exp(logs + log_factorials, where=accepted, out=0 * logs).sum(1)
        return p * (ranks[:, own] < ranks[:, own].min() + 4), np.exp(
            logs[:, own] + log_factorials[own]
        )

    bs = rng.gamma(seen[1:] + 0.5, 1 / tau, (400, 2)) + 1e-9
    for step in (0.3, 0.1, 0.03):
        tops = bs[np.argsort(-scan(bs)[0])[:20]]
        bs = np.vstack([tops, tops.repeat(10, 0) * rng.lognormal(0, step, (200, 2))])
    p, heaviest = (array.max() for array in scan(bs))
    return np.array([p * (1 - 3e-4), 1.01 * p + 6 * heaviest])
