"""The values that a function takes where the likelihood is within a factor of its maximum.

A fit with the function pinned to a target, by a narrow Gaussian, gives a point of its profile
likelihood. From several accepted points, lanes follow that profile up and down to the level.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlim._arrays import Numeric, select
from jaxlim._inference.calls import fit_status
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.ratio_interval import find_ends, may_have_gaps
from jaxlim._model.distribution import Distribution
from jaxlim._model.model import Model
from jaxlim._numerics.objective import UNCONVERGED, Minimum
from jaxlim._numerics.roots import find_crossings
from jaxlim._numerics.vectors import Vector
from jaxlim._results.status import Status, flag
from jaxlim._run.flow import HOST
from jaxlim.studies._derived.quantity import Found, Quantity

_PIN = "(pin)"
_WIDTHS = 0.1, 5e-3, 1e-4  # Narrowed in stages, since Newton is slow in a narrow, curved valley.
_MOST_ROUNDS, _ZOOMS = 12, 5
_MOST_EXPLORED = 8  # Parameters whose own ends are starting points.


class _Pin(Distribution):
    """Its datum is a target and a width."""

    def __init__(self, value: Array) -> None:
        self.value = value

    def log_prob(self, x: Numeric) -> Array:
        return -0.5 * ((self.value - x[0]) / x[1]) ** 2

    def typical(self, x: Numeric) -> Array:
        return jnp.stack([self.value, x[1]])


class _Pinned(Model):
    _static = ("quantity", "layout")  # type: ignore[assignment]

    def __init__(self, model: Model, quantity: Quantity) -> None:
        self.free, self.quantity, self.layout = model, quantity, model.layout
        self.box, self.start, self.choices = model.box, model.start, model.choices

    def distributions(self, x: Vector) -> dict[str, Distribution]:
        return self.free.distributions(x) | {_PIN: _Pin(self.quantity(self.free, x))}


class _Lanes(NamedTuple):
    x: np.ndarray  # The furthest accepted point.
    value: np.ndarray
    is_short: np.ndarray  # The function stopped before the likelihood reached the level.
    is_settled: np.ndarray


class _Region(NamedTuple):
    fitter: Fitter
    quantity: Quantity
    least: float
    delta: float

    def values(self, x: np.ndarray) -> np.ndarray:
        return self.quantity.at(self.fitter.model, x)

    def excess(self, cost: np.ndarray) -> np.ndarray:
        root = np.sqrt(np.maximum(cost - self.least, 0) / self.delta)
        return np.where(np.isnan(root), np.inf, root - 1)

    def pinned(self, x: np.ndarray, targets: np.ndarray, scales: np.ndarray) -> Minimum:
        model = _Pinned(self.fitter.model, self.quantity)
        data = {k: np.broadcast_to(v, (len(x), *v.shape[1:])) for k, v in self.fitter.data.items()}
        for share in _WIDTHS:
            widths = np.maximum(share * scales, 1e-10 * abs(targets))
            data[_PIN] = np.column_stack([targets, widths])
            fits = self.fitter._replace(model=model, data=data).local_fits(x, model.box)
            x = fits.x
        return fits

    def cross(
        self, x: np.ndarray, origin: np.ndarray, steps: np.ndarray, limit: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The targets at which pinned fits reach the level, those fits, and if they converged."""

        def probe(targets: np.ndarray, last: Any) -> tuple[np.ndarray, Any]:
            rows, excess = targets != origin, np.full(len(x), -1.0)
            points, converged = (part.copy() for part in last)
            if rows.any():
                scales = np.maximum(abs(targets - origin), abs(steps))
                fits = self.pinned(points[rows], targets[rows], scales[rows])
                points[rows], excess[rows] = fits.x, self.excess(fits.cost)
                converged[rows] = fits.state != UNCONVERGED
            # An unconverged fit outside may be a false end, unless a later one replaces it.
            return excess, (select(excess < 1e-7, points, last[0]), converged)

        start = origin, np.minimum(self.excess(self.fitter.costs(x)), -1e-3)
        memory = x, np.ones(len(x), bool)
        found = find_crossings(HOST, probe, start, origin + steps, limit, memory, 1e-7)
        return found.position, *found.memory

    def follow(self, x: np.ndarray, steps: np.ndarray, limit: np.ndarray) -> _Lanes:
        """A lane that stops short of the level starts again, until it gets no further."""
        x, value, signs, steps = x.copy(), self.values(x), np.sign(steps), abs(steps)
        is_short, is_settled = np.zeros((2, len(x)), bool)
        rows = np.arange(len(x))
        for number in range(_MOST_ROUNDS):
            start, step = value[rows], steps[rows]
            target, x[rows], converged = self.cross(x[rows], start, signs[rows] * step, limit[rows])
            is_through = target == limit[rows]
            value[rows] = reached = np.where(is_through, target, self.values(x[rows]))
            is_short[rows] = ~is_through & (self.excess(self.fitter.costs(x[rows])) < -1e-6)
            gain, miss = signs[rows] * (reached - start), abs(target - reached)
            is_stuck = (number > 0) & (gain <= 1e-6 * step + 1e-13 * abs(reached))
            # Either the pin gave way, and a narrower one follows, or one long step went astray.
            gave_way = miss > 1e-2 * _WIDTHS[-1] * np.maximum(gain, step)
            steps[rows] = np.where(gave_way, miss, 0.3 * np.maximum(gain, step))
            # On a bound the function's slope may be infinite, and then no fit converges.
            on_bound = self.fitter.model.is_on_bound(slice(None), x[rows]).any(axis=1)
            has_ended = ~is_short[rows] | is_stuck | gave_way
            is_sound = converged | (is_stuck & on_bound)
            is_settled[rows] = is_through | (has_ended & is_sound & np.isfinite(target))
            rows = rows[is_short[rows] & ~is_stuck & np.isfinite(target)]
            if not rows.size:
                break
        return _Lanes(x, value, is_short, is_settled)


def _accepted_points(
    region: _Region, maxima: Minimum, best: np.ndarray, unit: Numeric
) -> np.ndarray:
    """The maxima, and the ends of the parameters that matter most: there the branches part."""
    fitter, model = region.fitter, region.fitter.model
    others = maxima.x[maxima.converged]
    _, distinct = np.unique(
        np.round(np.nan_to_num((others - best) / unit), 2), axis=0, return_index=True
    )
    influences = region.quantity.influences(model, best, unit)
    points = [best[None], others[distinct]]
    for index in np.argsort(-influences)[: min(np.count_nonzero(influences), _MOST_EXPLORED)]:
        ends = find_ends(fitter, int(index), region.delta * (1 - 1e-7), (-1, 1))
        points.append(ends.points[: ends.count].reshape(-1, len(best)))
    reach = np.where(model.layout.flags("discrete") | ~np.isfinite(unit), 0, unit) * (
        influences > 0
    )
    diagonal = reach * np.sqrt(region.delta) / max(np.count_nonzero(reach), 1)
    points.append((best + np.array([[-0.5], [0.5]]) * diagonal).clip(*model.box))
    x = np.concatenate(points)
    x = x[np.isfinite(x).all(axis=1)]
    return x[region.excess(fitter.costs(x)) <= 0]


def _stepped_over(region: _Region, x: np.ndarray, values: np.ndarray, lanes: _Lanes) -> np.ndarray:
    """Rejected values that lie within the range of a lane."""
    knots, firsts = np.unique(np.concatenate([values, lanes.value]), return_index=True)
    spans = np.sort([values, lanes.value], axis=0)
    covers = (spans[0] <= knots[:-1, None]) & (spans[1] >= knots[1:, None])
    sizes = np.diff(knots)
    (cells,) = np.nonzero(
        covers.any(axis=1) & (sizes > 1e-5 * np.minimum(abs(knots[1:]), abs(knots[:-1])))
    )
    if not cells.size:
        return np.zeros(0)
    # Angles reach infinite ends too.
    origin = np.where(np.isfinite(knots[cells]), knots[cells], knots[cells + 1])[:, None]
    unit = np.where(np.isfinite(sizes[cells]), sizes[cells], np.ptp(values) or 1.0)[:, None]
    low, high = (np.arctan((knots[cells + end, None] - origin) / unit) for end in (0, 1))
    known = np.concatenate([x, lanes.x])[firsts]
    nearest = np.where(covers[cells], abs(values - origin), np.inf).argmin(axis=1)
    # Beyond a pole the likelihood levels off, so that no search notices a narrow gap on its way.
    count, rounds = (1, 1) if np.isfinite(knots).all() else (7, _ZOOMS)
    starts = np.stack([known[cells], known[cells + 1], x[nearest]]).repeat(count, axis=1)
    scales = np.tile(np.maximum(unit, 1e-3 * np.median(unit)).repeat(count), 3)
    rejected = []
    for _ in range(rounds):
        step = (high - low) / (count + 1)
        targets = origin + unit * np.tan(low + step * np.arange(1, count + 1))
        fits = region.pinned(starts.reshape(-1, x.shape[1]), np.tile(targets.ravel(), 3), scales)
        excess = region.excess(fits.cost).reshape(3, *targets.shape).min(axis=0)
        is_sure = fits.converged.reshape(3, *targets.shape).any(axis=0)
        rejected.append(targets[is_sure & (excess > 1e-5)])
        low = low + step * excess.argmax(axis=1)[:, None]
        high = low + 2 * step
    return np.concatenate(rejected)


def _pieces(values: np.ndarray, ends: np.ndarray, has_gaps: bool) -> np.ndarray:
    """The ranges of the lanes, joined."""
    knots, spans = np.unique(np.concatenate([values, ends])), np.sort([values, ends], axis=0)
    covers = (spans[0] <= knots[:-1, None]) & (spans[1] >= knots[1:, None])
    is_tiny = np.diff(knots) < 1e-6 * np.minimum(abs(knots[:-1] + knots[1:]) / 2, np.ptp(values))
    edged = np.pad(covers.any(axis=1) | is_tiny | (not has_gaps), 1)
    return np.column_stack([knots[~edged[:-1]], knots[~edged[1:]]])


def profiled_range(
    fitter: Fitter, quantity: Quantity, delta: float, sides: tuple[int, ...]
) -> Found:
    """Where the function's profile log-likelihood lies within ``delta`` of its maximum."""
    peak = fitter.measured(fitter.peak(fitter.model.box))
    if not peak.best.converged:
        return Found.failure(fit_status(peak.best.state))
    region = _Region(fitter, quantity, peak.best.cost, delta)
    x = _accepted_points(region, peak.maxima, peak.best.x, peak.unit)
    if (least := fitter.costs(x)).min() < peak.best.cost - 1e-6:
        better = fitter._replace(model=fitter.model._with(start=x[least.argmin()]))
        return profiled_range(better, quantity, delta, sides)
    values = region.values(x)
    estimate, infinities = values[0], values[np.isinf(values)]
    if np.isnan(estimate):
        best = dict(zip(fitter.model.layout.names, peak.best.x.tolist(), strict=True))
        raise ValueError(f"the function is NaN at the best fit, {best}")
    x, values = x[np.isfinite(values)], values[np.isfinite(values)]
    if not values.size:
        return Found.failure(Status.END_NOT_FOUND)
    distances = abs(values - values[0])
    spread = np.median(distances[distances > 0]) if distances.any() else abs(values[0]) or 1.0

    signs = np.repeat([-1.0, 1.0], len(x))
    # Where an accepted point has an infinite value, that end is known.
    limit = np.where(signs < 0, values.min(), values.max())
    limit = np.where(np.isin(signs * np.inf, infinities), limit, signs * np.inf)
    x, values = np.tile(x, (2, 1)), np.tile(values, 2)
    lanes = region.follow(x, 0.3 * spread * signs, limit)

    def ends_of(lanes: _Lanes) -> np.ndarray:
        ends = np.where(lanes.value == limit, signs * np.inf, lanes.value)
        ends = np.where(lanes.is_short & (abs(ends) < 1e-14 * spread), 0.0, ends)
        return signs * np.maximum(signs * ends, signs * values)

    # Without a pole, a connected region has a connected image.
    ends = ends_of(lanes)
    has_gaps = may_have_gaps(fitter) or not np.isfinite(ends).all()
    if has_gaps:
        rejected = _stepped_over(region, x, values, lanes._replace(value=ends))
        ahead = signs[:, None] * (rejected - values[:, None])
        room = np.where(ahead > 0, ahead, np.inf).min(axis=1, initial=np.inf)
        if (rows := room < abs(ends - values)).any():
            steps = (signs * room)[rows]
            again = region.follow(x[rows], 0.3 * steps, values[rows] + steps)
            again = again._replace(
                is_settled=again.is_settled & (again.value != values[rows] + steps)
            )
            for whole, part in zip(lanes, again, strict=True):
                whole[rows] = part
            ends = ends_of(lanes)
    pieces = _pieces(values, ends, has_gaps)

    gap = abs(ends - pieces[..., None])
    reaches = (ends == pieces[..., None]) | (gap < 1e-6 * spread)
    reaches &= signs == np.array([[-1], [1]])
    is_known = (reaches & lanes.is_settled).any(axis=-1) | ~np.isin([-1, 1], sides)
    is_extreme = (reaches & lanes.is_short).any(axis=-1)
    return Found(
        np.where(is_known, pieces, np.nan),
        estimate,
        (is_extreme[0, 0], is_extreme[-1, 1]),
        np.zeros(2),
        flag(~is_known.all(), Status.END_NOT_FOUND),
    )
