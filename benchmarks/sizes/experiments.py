"""The sweep's experiments in NumPy: their data, and the likelihoods that the peers minimise."""

import functools
from typing import Any

import numpy as np
from scipy.special import ndtr, xlogy

from benchmarks.timing import Array, Arrays

TAU = 3.0
WIDTH = 0.04  # Of the peak, whose spectrum runs from 0 to 1.
EFFICIENCY_STEP = 1.1  # For one standard deviation of the first nuisance parameter.


def _half_deviance(counts: Any, rates: Any) -> Any:
    return np.sum(rates - counts - xlogy(counts, rates / np.maximum(counts, 1)))


class Experiment:
    """The signal ``s`` is the first parameter."""

    truth: Arrays
    bounds: Arrays
    signal_error: float  # Roughly.

    def draw(self, rng: np.random.Generator) -> Arrays:
        raise NotImplementedError

    def cost(self, x: Array, **data: Any) -> float:
        """The negative log-likelihood of the parameters in one vector."""
        raise NotImplementedError


class Count(Experiment):
    """One count over a known background."""

    def __init__(self, background: float) -> None:
        self.background, self.signal_error = background, np.sqrt(background + 1)
        self.truth, self.bounds = {"s": 2 * np.sqrt(background)}, {"s": (0, np.inf)}

    def draw(self, rng: np.random.Generator) -> Arrays:
        return {"n": float(rng.poisson(self.truth["s"] + self.background))}

    def cost(self, x: Array, n: float) -> float:
        return _half_deviance(n, x[0] + self.background)


class OnOff(Experiment):
    def __init__(self, background: float) -> None:
        self.signal_error = np.sqrt(background * (1 + 1 / TAU) + 1)
        self.truth = {"s": 2 * np.sqrt(background), "b": background}
        self.bounds = dict.fromkeys(self.truth, (0, np.inf))

    def draw(self, rng: np.random.Generator) -> Arrays:
        s, b = self.truth.values()
        return {"on": float(rng.poisson(s + b)), "off": float(rng.poisson(TAU * b))}

    def cost(self, x: Array, on: float, off: float) -> float:
        return _half_deviance(np.array([on, off]), np.array([x[0] + x[1], TAU * x[1]]))


class Templates(Experiment):
    """A binned peak. Each nuisance parameter bends the background; the first scales the signal."""

    def __init__(self, bins: int, nuisances: int) -> None:
        edges = np.linspace(0, 1, bins + 1)
        centres = (edges[1:] + edges[:-1]) / 2
        self.signal = np.diff(ndtr((edges - 0.6) / (2 * WIDTH)))
        self.background = 40 * np.exp(-2 * centres)
        waves, phases = np.random.default_rng(0).uniform(0, 12, (2, nuisances))
        bends = 0.06 / np.sqrt(nuisances) * np.cos(waves * centres[:, None] + phases)
        self.shifts = self.background[:, None] * bends
        self.signal_error = 1 / np.sqrt(np.sum(self.signal**2 / self.background))
        self.truth = {"s": 2 * self.signal_error, "pulls": np.zeros(nuisances)}
        self.bounds = {"s": (0, np.inf), "pulls": (-5, 5)}

    def rates(self, s: Any, pulls: Any) -> Any:
        return s * EFFICIENCY_STEP ** pulls[0] * self.signal + self.background + self.shifts @ pulls

    def draw(self, rng: np.random.Generator) -> Arrays:
        counts = rng.poisson(self.rates(**self.truth)).astype(float)
        return {"n": counts, "measured": rng.normal(self.truth["pulls"])}

    def cost(self, x: Array, n: Array, measured: Array) -> float:
        return _half_deviance(n, self.rates(x[0], x[1:])) + np.sum((x[1:] - measured) ** 2) / 2


class Unbinned(Experiment):
    """A peak of measured position on an exponential background of unknown slope."""

    def __init__(self, events: float) -> None:
        self.signal_error = np.sqrt(0.12 * events + 1)
        self.truth = {"s": 2 * self.signal_error, "b": events, "slope": 2.0, "mass": 0.6}
        self.bounds = {"s": (0, np.inf), "b": (0, np.inf), "slope": (0.01, 20), "mass": (0.4, 0.8)}

    def draw(self, rng: np.random.Generator) -> Arrays:
        s, b, slope, mass = self.truth.values()
        falling = -np.log1p(rng.random(rng.poisson(b)) * np.expm1(-slope)) / slope
        x = rng.permutation(np.append(falling, rng.normal(mass, WIDTH, rng.poisson(s))))
        return {"x": x, "measured": rng.normal(mass, WIDTH / 4)}

    def cost(self, p: Array, x: Array, measured: float) -> float:
        s, b, slope, mass = p
        area = WIDTH * np.sqrt(2 * np.pi) * (ndtr((1 - mass) / WIDTH) - ndtr(-mass / WIDTH))
        rates = s / area * np.exp(-0.5 * ((x - mass) / WIDTH) ** 2)
        rates -= b * slope / np.expm1(-slope) * np.exp(-slope * x)
        pull = (measured - mass) / (WIDTH / 4)
        return s + b - len(x) - np.log(rates / len(x)).sum() + pull**2 / 2


LADDERS = {
    "nuisances": (lambda size: Templates(20, int(size)), (1, 10, 100)),
    "bins": (lambda size: Templates(int(size), 2), (1, 100, 10_000)),
    "events": (Unbinned, (10, 1e4, 1e6)),
    "count": (Count, (0, 10, 1e3, 1e6, 1e9)),
    "on-off": (OnOff, (0, 10, 1e3, 1e6, 1e9)),
}


@functools.cache
def experiment(ladder: str, size: float) -> Any:
    return LADDERS[ladder][0](size)
