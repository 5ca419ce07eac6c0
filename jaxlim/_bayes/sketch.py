"""A costly marginal density from a few values: its logarithm is far smoother than it is."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import logsumexp

from jaxlim._bayes.marginal import Marginal
from jaxlim._numerics.stretch import Stretch
from jaxlim._run.flow import HOST, Flow

_WORTHWHILE = 100_000  # The work for one value.
_NEGLIGIBLE = 27.0  # In the logarithm of the density, beyond that of the tail's probability.
_LINEAR_WIDTHS = 10.0  # Further out, the axis is logarithmic.
_MOST_STEPS, _FEWEST_POINTS, _MOST_POINTS = 10, 9, 65


class Sketch(NamedTuple):
    """Chebyshev series on the range where the density matters. It stands in for a `Marginal`."""

    centre: float
    unit: float
    ends: np.ndarray  # Of t, where x = centre + unit sinh t.
    series: np.ndarray  # (terms, estimates)
    spills: np.ndarray  # At the points of the series, relative to the density.

    def estimates(self, flow: Flow, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        t = np.arcsinh((values[:, 0] - self.centre) / self.unit)
        place = 2 * (t - self.ends[0]) / np.ptp(self.ends) - 1
        logs = np.where(abs(place) < 1 + 1e-6, chebyshev.chebval(place, self.series), -np.inf)
        spills = np.interp(place, chebyshev.chebpts2(len(self.spills)), self.spills)
        return logs, logs.mean(0) + np.log(spills)


def sketched(marginal: Marginal, stretch: Stretch, tail: float) -> Sketch | Marginal:
    """The marginal itself, if it is cheap, or has long tails, several maxima or a rough shape."""
    if marginal.scheme.work_at(marginal.level) < _WORTHWHILE or len(marginal.modes.x) > 1:
        return marginal
    centre, unit, bounds = stretch.centre, _LINEAR_WIDTHS * stretch.width, np.array(stretch[2:])

    def measure(t: np.ndarray) -> np.ndarray:
        x = (centre + unit * np.sinh(t)).clip(*bounds)
        return np.vstack(marginal.estimates(HOST, x[:, None]))

    depth, limits = _NEGLIGIBLE - np.log(tail), np.arcsinh((bounds - centre) / unit)
    floor, reach = measure(np.zeros(1))[:-1].max() - depth, (2 * depth) ** 0.5 + 1
    ends, is_open = np.zeros(2), np.ones(2, bool)
    for step in range(_MOST_STEPS):
        t = np.array([-1, 1]) * np.arcsinh(reach * 1.5**step / _LINEAR_WIDTHS)
        ends[is_open] = t.clip(*limits)[is_open]
        is_open &= ends != limits
        if is_open.any():
            is_open[is_open.copy()] = measure(ends[is_open])[:-1].max(0) > floor
    places = chebyshev.chebpts2(_FEWEST_POINTS)
    if is_open.any():
        return marginal
    found = measure(ends.mean() + 0.5 * np.ptp(ends) * places)
    while len(places) < _MOST_POINTS and np.isfinite(found[:-1]).all():
        places = chebyshev.chebpts2(2 * len(places) - 1)
        more = measure(ends.mean() + 0.5 * np.ptp(ends) * places[1::2])
        found = np.insert(found, np.arange(1, found.shape[1]), more, axis=1)
        vandermonde = chebyshev.chebvander(places, len(places) - 1)
        series = np.linalg.solve(vandermonde, found[:-1].T)
        if abs(series[-4:]).sum(0).max() < 0.05 * marginal.scheme.goal:
            spills = np.exp(found[-1] - logsumexp(found[:-1], axis=0, b=1 / series.shape[1]))
            return Sketch(centre, unit, ends, series, spills)
    return marginal
