"""Simulated data sets, pooled from several parameter points and weighted for each.

Most are drawn on either side of the tested points, as far away as the observed data lie, where
about half of them fall in the tail however far out that is. The rest are drawn at the tested
points, which bounds the weights. Pooling follows Berns, arXiv:2303.11290.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlim._inference.fitter import Fitter
from jaxlim._model.event_lists import size_class
from jaxlim._model.model import Model, draw
from jaxlim._model.structure import Data, structure_of
from jaxlim._neyman.ensemble import Block, Summary
from jaxlim._run.devices import block_scale
from jaxlim._run.lanes import map_lanes
from jaxlim._run.tasks import run_spans, span_size

MOST_TOYS = 4_000_000_000

_SHARE_AT_TESTED_POINTS = 0.2
_LARGEST_BLOCK = 32768
_FEW_DRAWS = 8192
_LITTER = 16  # Toys drawn from one evaluation of the model.
_NUMBERS_PER_BLOCK = 1 << 21
_MOST_EVENTS_AT_ONCE = 1 << 27
_GOLDEN = (math.sqrt(5) - 1) / 2


@functools.cache
def _drawing(lengths: tuple[tuple[str, int], ...]) -> Callable[[Any, Any], Data]:
    def draw_litter(model: Model, item: tuple[Any, Any]) -> Data:
        words, point = item
        keys = jax.random.wrap_key_data(words, impl="philox4x32")
        return jax.vmap(lambda key: draw(model, point, key, lengths))(keys)

    return draw_litter


def _litters(generators: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows of ``size`` toys that share a generating point, and each toy's place among them."""
    order = np.argsort(generators @ np.sqrt(np.arange(2.0, generators.shape[1] + 2)))
    is_first = np.append(True, np.diff(generators[order], axis=0).any(axis=1))
    counts = np.diff(np.flatnonzero(is_first), append=len(order))
    spare = -counts % size
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) + np.repeat(spare.cumsum() - spare, counts)
    members = np.zeros(len(order) + spare.sum(), int)
    members[places] = np.arange(len(order))
    return members.reshape(-1, size), places


class Toys(NamedTuple):
    """A toy depends on the seed, the ``stream`` and its own number, and not on the chunks."""

    fitter: Fitter  # With the observed data.
    seed: int
    toys: int
    stream: int = 0
    flanks: np.ndarray | None = None  # The generating points beside the tested ones.
    subdivide: bool = False  # Whether a test also wants p between its values.

    @property
    def is_discrete(self) -> bool:
        return True

    @property
    def description(self) -> str:
        return f"from importance-weighted toys (seed {self.seed})"

    def _generators(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shares = np.full(len(points), 1 / len(points))
        if self.flanks is None or not len(self.flanks):
            return points, shares
        others = np.full(len(self.flanks), (1 - _SHARE_AT_TESTED_POINTS) / len(self.flanks))
        return np.concatenate([points, self.flanks]), np.append(
            _SHARE_AT_TESTED_POINTS * shares, others
        )

    def draw_at(self, generators: np.ndarray, start: int) -> Data:
        """One toy from each generating point, numbered from ``start``.

        Lists of events are padded like the fitter's data, or further if a toy needs that. So two
        draws may differ in shape: `event_lists.aligned` makes them agree.
        """
        lists = structure_of(self.fitter.model).lists
        lengths = {key: self.fitter.data[key].shape[1] for key in lists}
        members, places = _litters(generators, 1 if lists else _LITTER)
        if members.size > max(4 * len(places), _FEW_DRAWS):  # Few toys share a point.
            members, places = _litters(generators, 1)
        # Philox gives independent numbers for consecutive keys, so a toy's key needs no hashing.
        first = np.random.SeedSequence(self.seed, spawn_key=[self.stream]).generate_state(1, "u8")
        keys = (first + (start + members).astype(np.uint64))[..., None].view(np.uint32)
        items = keys, generators[members[:, 0]]
        while True:
            if len(places) * sum(lengths.values()) > _MOST_EVENTS_AT_ONCE:
                raise ValueError(
                    f"{len(places):,} toys with room for {sum(lengths.values()):,} events each "
                    "do not fit in memory: use jl.profile, or bin the events"
                )
            data = map_lanes(_drawing(tuple(lengths.items())), self.fitter.model, items)
            data = jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:]).take(places, axis=0), data)
            longest = {key: np.nan_to_num(data[key].count).max(initial=0) for key in lists}
            if all(longest[key] <= lengths[key] for key in lists):
                return data | {key: data[key].values for key in lists}
            lengths = {key: max(lengths[key], size_class(longest[key])) for key in lists}

    def summaries(
        self,
        points: np.ndarray,
        margins: Callable[[Data], np.ndarray],
        summarise: Callable[[Block], Summary],
    ) -> Iterator[Summary]:
        generators, shares = self._generators(points)

        def one_block(start: int, stop: int) -> Summary:
            with np.errstate(all="ignore"):
                spread = (0.5 + np.arange(start, stop) * _GOLDEN) % 1
                data = self.draw_at(generators[shares.cumsum()[:-1].searchsorted(spread)], start)
                costs = self.fitter._replace(data=data).costs_at(generators)
                costs = np.ascontiguousarray(costs.T)
                density = np.nan_to_num(np.exp(np.fmin.reduce(costs) - costs))
                weights = density[: len(points)] / (self.toys * (shares[:, None] * density).sum(0))
                return summarise(Block(data, np.nan_to_num(weights).T, margins(data)))

        numbers = sum(values.size for values in self.fitter.data.values()) + points.shape[1]
        scale = block_scale()
        room = _NUMBERS_PER_BLOCK * math.isqrt(scale)
        # Fits of many parameters are slow, and short blocks of them share out better.
        largest = min(_LARGEST_BLOCK * math.isqrt(scale), max(room // points.shape[1] ** 2, 64))
        largest = min(largest, max(room // (numbers * len(points)), 1))
        return run_spans(one_block, self.toys, span_size(self.toys, largest))
