"""What stands behind a `Posterior`: its functions and moments, on the host."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtr

from jaxlim._bayes.density import Density
from jaxlim._bayes.discrete import Chances
from jaxlim._bayes.marginal import Marginal
from jaxlim._numerics.panels import WEIGHTS
from jaxlim._run.flow import HOST

_NUMBERS_AT_ONCE = 1 << 23
_COSTLY = 1e6  # The work for one value of the parameter, past which few values must do.


def _covariance(marginal: Marginal, values: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Of all the parameters, from the probabilities of values of the held one."""
    centre, unit = marginal.modes.x[0], marginal.modes.width[0]
    unit = np.where(marginal.target.model.layout.flags("discrete"), 1.0, unit)
    marginal = marginal.for_averages()
    size = len(centre)
    total, outer = np.zeros((size + 1, size + 1)), np.zeros(size)
    rows = max(_NUMBERS_AT_ONCE // (marginal.rule.nodes[0, ..., :1].size * size + 1), 1)
    values, chances = values[chances > 0], chances[chances > 0]
    for start in range(0, len(values), rows):
        part = np.s_[start : start + rows]
        scale = marginal.log_density(values[part, None])[0] - np.log(chances[part])
        for x, logs in marginal.nodes(HOST, values[part, None]):
            weights = np.nan_to_num(np.exp(logs - scale[:, None, None])).ravel() / logs.shape[1]
            used = weights > 0
            pulls = (x.reshape(-1, size)[used] - centre) / unit
            outer += weights[used] @ np.where(abs(pulls) > 1e5, pulls**2, 0)
            pulls = np.column_stack([pulls, np.ones(len(pulls))])
            total += (pulls.T * weights[used]) @ pulls
    moments = total / total[-1, -1]
    covariance = moments[:-1, :-1] - np.outer(moments[-1, :-1], moments[-1, :-1])
    # A variance that comes from so far out does not exist.
    unit = np.where(outer > 1e-2 * np.diag(covariance), np.nan, unit)
    return covariance * np.outer(unit, unit)


@dataclass(frozen=True, eq=False)
class Continuous:
    tabulated: Density
    marginal: Marginal

    def density(self, x: np.ndarray) -> np.ndarray:
        """From the model and not the table, so that far tails keep their digits."""
        table = self.tabulated.table
        inside = (x >= table.stretch.lower) & (x <= table.stretch.upper) & np.isfinite(x)
        if not inside.any():
            return np.zeros(x.shape)
        logs = self.marginal.log_density(np.where(inside, x, table.stretch.centre)[:, None])[0]
        found = np.where(inside, np.exp(logs - table.offset) / self.tabulated.total, 0.0)
        return self.tabulated.at_bounds(x, found)

    def cdf(self, x: np.ndarray) -> np.ndarray:
        (first, last), u = self.tabulated.span, self.tabulated.locate(x)
        inside = np.clip(self.tabulated.share.at(u)[0], 0, 1)
        return np.where(u <= first, 0.0, np.where(u >= last, 1.0, inside))

    def quantile(self, share: np.ndarray) -> np.ndarray:
        return self.tabulated.position(self.tabulated.quantile(HOST, share))

    def summaries(self) -> tuple[float, ...]:
        density = self.tabulated
        mean, width = density.mean(), density.table.stretch.width
        rms = width * np.sqrt(density.moment(2, mean, width))
        skewness, kurtosis = (density.moment(order, mean, rms) for order in (3, 4))
        return density.position(density.mode(HOST)[0]), mean, rms, skewness, kurtosis - 3

    def covariance(self) -> np.ndarray:
        rms, panels = self.summaries()[2], self.tabulated.table.panels
        if not self.marginal.has_nuisances:
            return np.array([[rms**2]])
        x, chances = self.tabulated.x, panels.values * WEIGHTS * panels.half_widths[:, None]
        if self.marginal.scheme.work_at(self.marginal.for_averages().level) > _COSTLY:
            pulls, chances = hermegauss(15)
            x = self.quantile(ndtr(pulls))
        covariance = _covariance(self.marginal, x.ravel(), chances.ravel() / chances.sum())
        if np.isnan(rms):
            covariance[self.marginal.held[0]] = covariance[:, self.marginal.held[0]] = np.nan
        return covariance


@dataclass(frozen=True, eq=False)
class Discrete:
    found: Chances
    marginal: Marginal

    def density(self, x: np.ndarray) -> np.ndarray:
        return (x[:, None] == self.found.choices) @ self.found.chances

    def cdf(self, x: np.ndarray) -> np.ndarray:
        return (x[:, None] >= self.found.choices) @ self.found.chances

    def quantile(self, share: np.ndarray) -> np.ndarray:
        return self.found.choices[np.searchsorted(np.cumsum(self.found.chances)[:-1], share)]

    def summaries(self) -> tuple[float, ...]:
        choices, chances = self.found[:2]
        mean = chances @ choices
        rms = np.sqrt(chances @ (choices - mean) ** 2)
        skewness, kurtosis = (chances @ ((choices - mean) / rms) ** order for order in (3, 4))
        return choices[np.argmax(chances)], mean, rms, skewness, kurtosis - 3

    def covariance(self) -> np.ndarray:
        if not self.marginal.has_nuisances:
            return np.array([[self.summaries()[2] ** 2]])
        return _covariance(self.marginal, *self.found[:2])
