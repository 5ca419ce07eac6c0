"""Zech's upper limit with a renormalised background (Eur. Phys. J. direct C 4 (2002) 12, 2.9)."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import gammaln, logsumexp, pdtr, xlogy

from jaxlim._arrays import put_last, take
from jaxlim._inference.calls import as_level
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.strategy import choose_strategy
from jaxlim._model.distribution import Custom, Distribution, as_distribution
from jaxlim._model.model import Model
from jaxlim._model.parameter import Parameter
from jaxlim._model.structure import structure_of
from jaxlim._neyman.data_sets import concrete_level, for_each_data_set
from jaxlim._neyman.one_count import OneCount
from jaxlim._neyman.quadrature import Quadrature
from jaxlim._results.interval import Interval
from jaxlim._results.status import Status

LARGEST_COUNT = 1_000_000  # Beyond it SciPy's distribution function is not accurate.
REFUSAL = (
    "the renormalised limit is defined for one Poisson count whose mean rises from the background "
    "at the parameter's lower bound, with a density for at most one nuisance parameter; this model "
    "has {}: use jl.cls, or jl.bayesian with kind='upper'"
)
_TERMS = 2000
_MOST_HALVINGS = 6
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)


def _log_cdf(n: float, means: np.ndarray) -> np.ndarray:
    logs = np.log(pdtr(n, means))
    far = (logs < -600) & np.isfinite(means)
    counts = np.arange(max(n - _TERMS, 0), n + 1)[:, None]
    logs[far] = logsumexp(xlogy(counts, means[far]) - gammaln(counts + 1), axis=0) - means[far]
    return logs


def _density(anywhere: Any, prior: Distribution) -> dict[str, Distribution]:
    return {"value": prior}


class Renormalised:
    """The limit for one data set. The ``prior`` is for the parameter that is not ``index``."""

    def __init__(self, fitter: Fitter, index: int, prior: Distribution | None) -> None:
        self._count, self._model, self._index = OneCount(fitter, REFUSAL), fitter.model, index
        self._lower, self._upper = take(fitter.model.box, index)
        self._count.require(np.isfinite(self._lower), "no lower bound")
        self._count.require(self._count.observed <= LARGEST_COUNT, "a count above 1,000,000")
        self._prior = None
        if prior is not None:
            self._prior = fitter._replace(
                model=Model(_density, anywhere=Parameter(), prior=prior),
                data={"value": fitter.model.start[[1 - index]]},
            )

    def _terms(self, edges: np.ndarray | None) -> Callable[[float], np.ndarray]:
        """The logarithm of each node's part in the probability of at most the observed count."""
        points, log_weights = self._model.start[None], np.zeros(1)
        if self._prior is not None and edges is not None:
            half = 0.5 * np.diff(edges)[:, None]
            nodes = (edges[:-1, None] + half * (1 + _NODES)).ravel()
            logs = self._prior._replace(data={"value": nodes}).log_probs_at(np.zeros((1, 1)))
            log_weights = logs[:, 0] + np.log(half * _WEIGHTS).ravel()
            points = put_last(points, 1 - self._index, nodes)

        def terms(value: float) -> np.ndarray:
            means = self._count.poisson_means(put_last(points, self._index, np.float64(value)))
            logs = log_weights + _log_cdf(np.floor(self._count.observed), means)
            return np.where(np.isnan(logs), -np.inf, logs)

        return terms

    def _root(self, edges: np.ndarray | None, alpha: float) -> float:
        from scipy.optimize import brentq

        terms = self._terms(edges)
        reference = logsumexp(terms(self._lower))
        self._count.require(np.isfinite(reference), "no valid mean at the lower bound")

        def excess(value: float) -> float:
            return max(logsumexp(terms(value)) - reference - np.log(alpha), -1e3)

        def at(log_distance: float) -> float:
            return min(self._lower + np.exp(log_distance), self._upper)

        near, far = -1.0, 1.0
        while excess(at(near)) < 0 and near > -700:
            near, far = 2 * near, near
        while (left := excess(at(far))) > 0:
            self._count.require(left < 1e-9 - np.log(alpha), "a mean that falls")
            if at(far) == self._upper or far > 500:
                return self._upper
            near, far = far, 2 * abs(far)
        return at(brentq(lambda u: excess(at(u)), near, far, xtol=1e-13))

    def limit(self, alpha: float) -> tuple[float, float]:
        """The upper end and its error; NaN if the average over the density does not settle."""
        if self._prior is None:
            return self._root(None, alpha), 0.0
        edges = Quadrature(self._prior, -700.0).cells_at(np.zeros((1, 1)))[0]["value"]
        edges = np.unique(edges.clip(*take(self._model.box, 1 - self._index)))
        self._count.require(len(edges) > 1, "a density with nothing inside its parameter's bounds")
        parts = logsumexp(self._terms(edges)(self._lower).reshape(-1, len(_NODES)), axis=1)
        first, last = np.flatnonzero(parts >= parts.max() + np.log(alpha) - 30)[[0, -1]]
        if first == 0 and parts[0] > parts.max() - 10 and self._is_cut(edges[0]):
            return np.nan, np.nan
        edges = edges[max(first - 1, 0) : last + 3]
        previous = self._root(edges, alpha)
        for _ in range(_MOST_HALVINGS):
            edges = np.union1d(edges, 0.5 * (edges[:-1] + edges[1:]))
            found = self._root(edges, alpha)
            error = 0.0 if found == previous else abs(found - previous)
            if error <= 1e-6 * (found - self._lower):
                return found, error
            previous = found
        return np.nan, np.nan

    def _is_cut(self, edge: float) -> bool:
        """Whether the density goes on below the edge, too small for a float."""
        assert self._prior is not None
        below = self._prior._replace(data={"value": np.array([edge])})
        log_density = below.log_probs_at(np.zeros((1, 1))).item()
        return edge > self._model.box.lower[1 - self._index] and log_density < -600


def _nuisance_density(
    model: Model, poi: str, priors: Mapping[str, Any] | None
) -> Distribution | None:
    others = [name for name in model.layout.names if name != poi]
    if len(structure_of(model)) > 1:
        raise ValueError(REFUSAL.format("several data"))
    if len(others) > 1 or model.choices:
        raise ValueError(REFUSAL.format("discrete or several nuisance parameters"))
    if list(priors or {}) != others:
        raise ValueError(
            f"priors= must hold a density for {others[0]!r} and nothing else"
            if others
            else "the model has no nuisance parameter, so it takes no priors="
        )
    if not priors:
        return None
    prior, bounds = priors[others[0]], take(model.box, model.layout.index(others[0]))
    if callable(prior) and not hasattr(prior, "log_prob"):
        return Custom(prior, support=tuple(bounds))
    prior = as_distribution(prior, f"the density of {others[0]!r}")
    if prior.discrete or prior.shape not in (None, ()):
        raise ValueError(f"the density of {others[0]!r} must be that of one continuous number")
    return prior if prior.support else Custom(prior.log_prob, support=tuple(bounds))


def renormalised_limit(
    model: Model,
    data: Mapping[str, Any],
    poi: str,
    cl: float,
    priors: Mapping[str, Any] | None,
    batch: bool,
    progress: bool | None,
) -> Interval:
    strategy, level = choose_strategy(model, "local", None), concrete_level(cl)
    index, density = model.layout.index(poi), _nuisance_density(model, poi, priors)
    bounds = take(model.box, index)
    procedure = f"Upper limit for {poi} with Zech's renormalised background" + "".join(
        f", averaged over the given density of {name}" for name in priors or ()
    )

    def job(fitter: Fitter) -> Interval:
        n = next(iter(fitter.data.values())).flat[0]
        upper, error, status = np.nan, np.nan, Status.BAD_INPUT
        if 0 <= n < np.inf:
            upper, error = Renormalised(fitter, index, density).limit(1 - level)
            status = Status.END_NOT_FOUND if np.isnan(upper) else Status.OK
        return Interval(
            np.array([[np.nan if status else bounds[0], upper]]),
            np.int64(1),
            poi=poi,
            bounds=bounds,
            estimate=np.float64(np.nan) if density else _estimate(fitter, index),
            cl=as_level(cl),
            status=np.int64(status),
            procedure=procedure,
            error=np.array([0.0, error]),
        )

    return for_each_data_set(model, data, batch, job, strategy, progress, "Renormalised")


def _estimate(fitter: Fitter, index: int) -> np.ndarray:
    best = fitter.peak(fitter.model.box).best
    return np.where(best.converged, best.x[index], np.nan)
