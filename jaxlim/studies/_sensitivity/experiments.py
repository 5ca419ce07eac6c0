"""The data sets that a truth produces, their weights, and how those move with the inputs."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import ndtri

from jaxlim._arrays import Numeric, check_size, take
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.slopes import with_leaves
from jaxlim._model.model import Model, log_density
from jaxlim._model.structure import Data, structure_of
from jaxlim._neyman.ensemble import UnaffordableError
from jaxlim._neyman.enumeration import Enumeration, can_enumerate
from jaxlim._neyman.quadrature import Quadrature, can_integrate
from jaxlim._neyman.toys import Toys
from jaxlim._run.lanes import map_lanes

MOST_OUTCOMES = 10_000
DEFAULT_TOYS, MOST_TOYS = 2000, 2_000_000  # All are held in memory.
DEVIATIONS = np.linspace(-5, 5, 121)  # Of one continuous datum, as quantiles of a Gaussian.
_LEFT_OUT = 1e-7  # The probability of the outcomes that are skipped.


class Experiments(NamedTuple):
    data: Data
    weights: np.ndarray
    toys: int
    is_ordered: bool  # Whether they are the `DEVIATIONS` of one datum.
    description: str
    total: float = 1.0  # The probability that the weights were divided by.


def _enumerated(fitter: Fitter, point: np.ndarray) -> Experiments:
    enumeration = Enumeration(fitter, np.log(_LEFT_OUT) - 4, 50 * MOST_OUTCOMES)
    data = enumeration.outcomes(point[None])
    weights = np.exp(fitter._replace(data=data).log_probs_at(point[None])[:, 0])
    order = np.argsort(weights)
    kept = np.sort(order[~(weights[order].cumsum() < _LEFT_OUT)])
    if len(kept) > MOST_OUTCOMES:
        raise UnaffordableError("the counts have too many likely outcomes")
    total = weights[kept].sum()
    description = f"exact, over {len(kept):,} outcomes"
    return Experiments(take(data, kept), weights[kept] / total, 0, False, description, total)


def _integrated(fitter: Fitter, point: np.ndarray) -> Experiments:
    from scipy.interpolate import PchipInterpolator

    edges, masses = Quadrature(fitter, -22.0).cells_at(point[None])
    ((key, values),), total = edges.items(), masses.sum()
    deviations = ndtri(np.append(0, masses.cumsum()) / total)
    usable = np.isfinite(deviations) & (np.diff(deviations, prepend=-np.inf) > 1e-6)
    if usable.sum() < 2:
        raise UnaffordableError("the density cannot be integrated")
    nodes = PchipInterpolator(deviations[usable], values[usable])(DEVIATIONS)
    weights = np.exp(-0.5 * DEVIATIONS**2)
    description = "by quadrature over the datum"
    return Experiments({key: nodes}, weights / weights.sum(), 0, True, description, total)


def experiments_at(fitter: Fitter, point: np.ndarray, toys: int | None, seed: int) -> Experiments:
    """Exact ones where that is affordable and toys were not asked for."""
    if toys is None:
        try:
            if can_enumerate(fitter.model, fitter.data):
                return _enumerated(fitter, point)
            if can_integrate(fitter.model, fitter.data):
                return _integrated(fitter, point)
        except UnaffordableError:
            pass
    structure_of(fitter.model).require("can_sample", "a study with toys", "sample")
    toys = toys or DEFAULT_TOYS
    check_size(toys, "a study", MOST_TOYS, "toys")
    check_size(toys * sum(map(np.size, fitter.data.values())), "the data of all a study's toys")
    data = Toys(fitter, seed, toys).draw_at(np.tile(point, (toys, 1)), 0)
    description = f"from {toys:,} toys (seed {seed})"
    return Experiments(data, np.full(toys, 1 / toys), toys, False, description)


def _edges(model: Model, point: Numeric, data: Data) -> Numeric:
    """A number that moves with every finite edge of the continuous data's ranges."""
    edges = [
        factor * jnp.where(jnp.isfinite(edge), edge, 0).sum()
        for each in model.distributions(point).values()
        if each.support is not None and not each.discrete
        for factor, edge in ((1.0, each.support.low), (np.pi, each.support.high))
    ]
    return sum(edges, jnp.float64(0))


@functools.cache
def _score_kernel(places: tuple[int, ...]) -> Callable[[Any, Data], Any]:
    def score(shared: tuple[Model, Numeric], data: Data) -> Numeric:
        def slopes(function: Callable[..., Numeric]) -> Numeric:
            values = [jax.tree.leaves(shared)[place] for place in places]
            found = jax.grad(lambda v: function(*with_leaves(shared, places, v), data))(values)
            return jnp.concatenate([slope.ravel() for slope in found])

        return jnp.where(slopes(_edges) == 0, slopes(log_density), jnp.nan)

    return score


def scores(
    experiments: Experiments, model: Model, point: np.ndarray, places: tuple[int, ...]
) -> np.ndarray:
    """The slope of each log-weight (rows) in each number at ``places`` of ``(model, point)``.

    It is NaN in a number that makes new data possible, which no weight can follow.
    """
    weights = experiments.weights
    found = map_lanes(_score_kernel(places), (model, point), experiments.data)
    # The weights always sum to 1, so the mean score is 0 unless probability leaves these data.
    mean, spread = weights @ found, np.sqrt(weights @ found**2)
    allowed = min(6 / experiments.toys**0.5, 0.9) if experiments.toys else 1e-3
    return np.where(abs(mean) <= allowed * spread + 1e-12, found - mean, np.nan)
