"""Every outcome of a few counts that has a probability worth counting."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxlim._arrays import Numeric, take
from jaxlim._inference.fitter import Fitter
from jaxlim._model.model import Model
from jaxlim._model.structure import LARGEST_COUNT, Data, structure_of
from jaxlim._neyman.ensemble import Block, Summary, UnaffordableError, data_count
from jaxlim._run.lanes import map_lanes
from jaxlim._run.tasks import run_spans

MOST_COUNTS = 20
_OFFSETS = np.unique(np.ceil(1.1 ** np.arange(260)))
_CELLS_PER_BLOCK = 1 << 18


def can_enumerate(model: Model, data: Data) -> bool:
    kinds = structure_of(model).values()
    size = sum(np.size(values) for values in data.values())
    return size <= MOST_COUNTS and all(kind.discrete and kind.has_support for kind in kinds)


def _likely_ranges(shared: tuple[Model, Data, Numeric], point: Numeric) -> dict[str, Any]:
    """For each count, bounds outside which its probability is below the cut."""
    model, observed, log_cut = shared
    ranges = {}
    for key, distribution in model.distributions(point).items():
        assert distribution.support is not None
        shape, mean = observed[key].shape, distribution.mean
        low, high, values = distribution.support
        centre = jnp.broadcast_to(jnp.round(observed[key] if mean is None else mean), shape)
        offsets = np.stack([-_OFFSETS, _OFFSETS]).reshape(2, -1, *[1] * len(shape))
        # Elements that are not independent each have a distribution of their own too.
        log_prob = getattr(distribution, "marginal_log_prob", distribution.log_prob)
        log_probs = jax.vmap(jax.vmap(log_prob))(centre + offsets)
        reach = jnp.full((2, *shape), jnp.inf)
        if log_probs.shape[2:] == shape:
            likely = log_probs + np.log(abs(offsets)) > log_cut
            reach = 1.1 * jnp.where(likely, abs(offsets), 0).max(axis=1) + 2
        ends = jnp.maximum(centre - reach[0], low), jnp.minimum(centre + reach[1], high)
        ranges[key] = jnp.ceil(ends[0]), jnp.floor(ends[1]), values
    return ranges


class Enumeration(NamedTuple):
    """Outcomes less probable than ``exp(log_cut)`` at every point are left out."""

    fitter: Fitter  # With the observed data.
    log_cut: float
    most_outcomes: int

    @property
    def toys(self) -> int:
        return 0

    @property
    def is_discrete(self) -> bool:
        return True

    @property
    def description(self) -> str:
        return "exact by enumeration of the outcomes"

    def outcomes(self, points: np.ndarray) -> Data:
        """The smallest box of outcomes that holds the likely ones at every point."""
        observed = take(self.fitter.data, 0)
        shared = self.fitter.model, observed, np.float64(self.log_cut)
        axes: list[Any] = []
        for low, high, values in map_lanes(_likely_ranges, shared, points).values():
            for a, b in zip(low.min(0).ravel(), high.max(0).ravel(), strict=True):
                if values is None and LARGEST_COUNT < a < np.inf:
                    raise ValueError(
                        f"a count would be near {a:.3g} at a tested value, and can be at most "
                        f"{LARGEST_COUNT:g}"
                    )
                if values is None and not b - a < self.most_outcomes:
                    raise UnaffordableError("a count has too many likely values to enumerate")
                axes.append(np.arange(a, b + 1) if values is None else np.unique(values))
        if math.prod(map(len, axes)) > self.most_outcomes:
            raise UnaffordableError("the counts have too many likely outcomes to enumerate")
        table = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
        ends = np.cumsum([np.size(observed[key]) for key in sorted(observed)])
        return {
            key: columns.reshape(-1, *np.shape(observed[key]))
            for key, columns in zip(sorted(observed), np.split(table, ends[:-1], 1), strict=True)
        }

    def summaries(
        self,
        points: np.ndarray,
        margins: Callable[[Data], np.ndarray],
        summarise: Callable[[Block], Summary],
    ) -> Iterator[Summary]:
        is_empty = True
        for summary in self.summaries_of(self.outcomes(points), points, margins, summarise):
            is_empty = False
            yield summary
        if is_empty:
            raise UnaffordableError("each outcome of the counts is too unlikely to enumerate")

    def summaries_of(
        self,
        outcomes: Data,
        points: np.ndarray,
        margins: Callable[[Data], np.ndarray],
        summarise: Callable[[Block], Summary],
    ) -> Iterator[Summary]:
        def one_block(start: int, stop: int) -> list[Summary]:
            data = take(outcomes, slice(start, stop))
            with np.errstate(all="ignore"):
                log_probs = self.fitter._replace(data=data).log_probs_at(points)
                likely = (log_probs > self.log_cut).any(axis=1)
                if not likely.any():
                    return []
                data, weights = take(data, likely), np.nan_to_num(np.exp(log_probs[likely]))
                return [summarise(Block(data, weights, margins(data)))]

        size = max(_CELLS_PER_BLOCK // len(points), 64)
        for summaries in run_spans(one_block, data_count(outcomes), size):
            yield from summaries
