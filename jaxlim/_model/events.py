"""The extended likelihood of an unbinned list of events."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlim._arrays import Numeric, as_float, is_traced, require
from jaxlim._model.components import COMPONENTS, Component, pick, shape_of
from jaxlim._model.distribution import Distribution, as_distribution, wall
from jaxlim._model.event_lists import (
    PaddedEvents,
    check_window,
    is_ordered,
    padded,
    prepare_events,
    size_class,
)
from jaxlim._model.poisson_terms import reciprocal, saturated
from jaxlim._model.samplers import sample_poisson
from jaxlim._numerics.logarithm import log
from jaxlim._numerics.vectors import once

_CHUNK = 8192  # Events whose intermediate values are held at once.
_LARGEST_LOG = 1e8  # Beyond this, a shape and its integral cancel to too few digits.


@jax.custom_jvp
def _log(x: Array) -> Array:
    return log(x)


_log.defjvps(lambda change, _, x: change * reciprocal(x))


class Events(Distribution):
    """A Poisson number of events from a mixture: a list of ``(expected_count, distribution)``.

    ``window`` is ``(low, high)`` or a list of such ranges. Each distribution is renormalised to
    it, so its count is the number of events expected **inside the window**. The data are a list
    of any length. If counts or distributions are vectors, their elements are partitions, such as
    detectors, and each event is a row ``(value, partition)``.

    >>> def line(s, b):
    ...     parts = [(s, jl.Normal(5, 0.2)), (b, jl.Uniform(0, 10))]
    ...     return {"energy": jl.Events(parts, window=(0, 10))}
    >>> model = jl.Model(line, s=jl.Parameter(lower=0), b=jl.Parameter(lower=0))
    >>> jl.fit(model, {"energy": [0.7, 4.9, 5.0, 5.2, 8.1]})
    s = 2.9 +- 1.7, b = 2.1 +- 1.5
    """

    _static = ("is_auxiliary", "partitions")

    def __init__(self, components: Sequence[tuple[Numeric, Any]], window: Any = None) -> None:
        is_list = isinstance(components, Sequence) and len(components) > 0
        if not is_list or not all(isinstance(c, Sequence) and len(c) == 2 for c in components):
            raise TypeError("Events needs a list of pairs (expected_count, distribution)")
        self.distributions = [as_distribution(d, "a component of Events") for _, d in components]
        self.counts = [as_float(count, "an expected count") for count, _ in components]
        for each in self.distributions:
            if type(each) not in COMPONENTS or each.discrete:
                raise TypeError(
                    "a component of Events must be the continuous distribution of one number, not "
                    + ("a discrete one" if each.discrete else type(each).__name__.strip("_"))
                )
        for count in self.counts:
            require(count >= 0, count, "an expected count", "it cannot be negative")
        shapes = {*map(np.shape, self.counts), *map(shape_of, self.distributions)} - {()}
        if len(shapes) > 1 or any(len(shape) > 1 or not shape[0] for shape in shapes):
            raise ValueError(
                "the counts and distributions of Events must be scalars, or vectors with one "
                f"element for each partition, but have shapes {sorted(shapes)}"
            )
        self.partitions = shapes.pop()[0] if shapes else 0
        window = as_float((-np.inf, np.inf) if window is None else window, "the window")
        if window.ndim > 2 or window.shape[-1:] != (2,) or not window.size:
            raise ValueError("the window must be (low, high), or a list of such ranges")
        self.window = window.reshape(-1, 2)
        check_window(self.window)

    def _components(self) -> list[Component]:
        window = jnp.asarray(self.window)
        return [COMPONENTS[type(each)](each, window) for each in self.distributions]

    def _each_count(self) -> list[Array]:
        return [jnp.broadcast_to(count, (max(self.partitions, 1),)) for count in self.counts]

    @property
    def total(self) -> Array:
        """The expected number of events; NaN if a count is negative."""
        counts = (
            each.sum() + jnp.where(each.min() >= 0, 0, jnp.nan) for each in self._each_count()
        )
        return sum(counts, jnp.where(is_ordered(self.window), 0.0, jnp.nan))

    def _rows(self, x: Numeric) -> tuple[Array, Array, Array, Array]:
        """Values and partitions that are safe to evaluate; which are events; which are possible."""
        values, labels = (x[:, 0], x[:, 1]) if self.partitions else (x, jnp.zeros(len(x)))
        is_event = ~jnp.isnan(values)
        inside = (values[:, None] >= self.window[:, 0]) & (values[:, None] <= self.window[:, 1])
        partition = jnp.clip(jnp.nan_to_num(labels), 0, max(self.partitions - 1, 0)).astype(int)
        possible = inside.any(axis=1) & jnp.isfinite(values) & (partition == labels)
        # A density has finite slopes at a real event, and probably inside the window.
        low, high = jnp.asarray(self.window)[0]
        inner = jnp.where(jnp.isfinite(high - low), 0.4 * low + 0.6 * high, jnp.clip(1, low, high))
        filler = jax.lax.stop_gradient(jnp.where(possible[0], values[0], inner))
        return jnp.where(possible, values, filler), partition, is_event, possible

    def cost(self, x: Numeric, barrier: Numeric) -> Array:
        x = jnp.asarray(x)
        x = padded(x, len(x) + -len(x) % _CHUNK if len(x) > _CHUNK else max(len(x), 1), 0)
        values, partition, is_event, possible = once(self._rows(x))
        number = is_event.sum().astype(float)
        components = self._components()
        norms = once([_log_norm(each.log_masses()) for each in components])

        def log_rate(value: Array, partition: Array, is_event: Array) -> Array:
            pairs = zip(components, norms, strict=True)
            logs = [each.log_shape(value, partition) - pick(n, partition) for each, n in pairs]
            top = jax.lax.stop_gradient(functools.reduce(jnp.maximum, logs))
            top = jnp.where(jnp.isfinite(top), top, 0.0)
            terms = zip(self.counts, logs, strict=True)
            rate = sum(pick(count, partition) * jnp.exp(each - top) for count, each in terms)
            # Dividing by the number of events keeps the sum small, and so keeps its digits.
            share = jnp.where(is_event, rate * (1 / jnp.maximum(number, 1)), 1.0)
            return jnp.where(is_event, top, 0.0) + _log(share)

        def summed(rows: tuple[Array, ...]) -> Array:
            return jax.vmap(log_rate)(*rows).sum()

        rows = values, partition, is_event
        if len(x) > _CHUNK:
            chunks = tuple(each.reshape(-1, _CHUNK) for each in rows)
            logs = jax.lax.map(jax.checkpoint(summed, prevent_cse=False), chunks).sum()
        else:
            logs = summed(rows)
        # A count of exactly 0 may be a constant, and so is no wall.
        walls = (wall(jnp.where(c == 0, 1e-300, c), barrier).mean() for c in self.counts)
        invalid = sum(jnp.where(jnp.isnan(norm).any(), jnp.nan, 0.0) for norm in norms)
        cost = (self.total - number) - logs + sum(walls) + invalid
        return jnp.where((is_event & ~possible).any(), jnp.inf, cost)

    def log_prob(self, x: Numeric) -> Array:
        """Of the whole list: the Poisson probability of its length, times each event's density."""
        if isinstance(x, PaddedEvents) or not isinstance(x, jax.core.Tracer):
            x = prepare_events(x, "the list", self.partitions, batch=False)
        number = (~jnp.isnan(x[:, 0] if self.partitions else x)).sum().astype(float)
        return saturated(number) - self.cost(x, 0.0)

    def sample_padded(self, key: Array, length: int) -> PaddedEvents:
        """The true count, and the events that fit. They do not depend on ``length``."""
        components = self._components()
        masses = [each.log_masses() for each in components]
        shares = [jnp.exp(each - _log_norm(each)) for each in masses]
        cells = jnp.stack([c * s for c, s in zip(self._each_count(), shares, strict=True)])
        ends = cells.ravel().cumsum()
        count_key, events_key = jax.random.split(key)
        count = sample_poisson(count_key, self.total + 0 * ends[-1])

        def event(number: Array) -> Array:
            which, share = jax.random.uniform(jax.random.fold_in(events_key, number), (2,))
            method = "compare_all" if len(ends) <= 32 else "scan"
            cell = jnp.searchsorted(ends, (1 - which) * ends[-1], method=method)
            kind, part, partition = jnp.unravel_index(cell, cells.shape)
            value = jnp.float64(0)
            for i, each in enumerate(components):
                drawn = each.draw(jnp.maximum(share, 1e-17), part, partition)
                value = jnp.where(kind == i, jnp.clip(drawn, *each.ends(part, partition)), value)
            value = jnp.where(jnp.isnan(value + count), jnp.inf, value)
            row = jnp.stack([value, partition]) if self.partitions else value
            return jnp.where(number >= count, jnp.nan, row)

        numbers = jnp.arange(length, dtype=jnp.uint32)
        if length > _CHUNK:
            rows = jax.lax.map(event, numbers, batch_size=_CHUNK)
        else:
            rows = jax.vmap(event)(numbers)
        return PaddedEvents(jax.lax.stop_gradient(rows), count)

    def sample(self, key: Array) -> Array:
        if is_traced(key, total := self.total):
            raise ValueError(
                "this method cannot simulate a list of Events, whose length varies: use "
                "jl.unified, jl.profile, jl.bayesian or model.sample"
            )
        count = int(sample_poisson(jax.random.split(key)[0], total))
        return self.sample_padded(key, size_class(count)).values[:count]

    def convexity_terms(self) -> tuple[list[Any], list[Any]]:
        # A Custom distribution shows its parameters only in its values.
        shapes = [(each.log_prob(0.0), each.support) for each in self.distributions]
        return list(self.counts), [shapes, self.window]

    def iid(self, n: int) -> Distribution:
        raise TypeError("Events has no iid(n): give each list a key or a partition of its own")

    @property
    def shape(self) -> None:
        return None

    @property
    def support(self) -> None:
        return None


def _log_norm(log_masses: Array) -> Array:
    """Over all ranges; NaN if the window holds nothing."""
    norm = log_masses[0] if len(log_masses) == 1 else jax.nn.logsumexp(log_masses, axis=0)
    return jnp.where(jnp.abs(norm) < _LARGEST_LOG, norm, jnp.nan)
