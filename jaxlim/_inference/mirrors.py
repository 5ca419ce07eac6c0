"""The search for maxima that differ from a known one in the sign of a parameter.

A systematic effect that moves the data the same way for both signs splits a maximum in two. Among
many parameters, blind candidates never come near the second.
"""

from collections.abc import Callable

import numpy as np

from jaxlim._arrays import Numeric, is_traced, namespace, select, take
from jaxlim._model.model import Model
from jaxlim._numerics.objective import Box, Minimum
from jaxlim._run.flow import Flow

_EXAMINED = 16  # The parameters furthest from 0.
_FITTED = 3  # In each round.
_MOST_ROUNDS = 6
# The rise at the mirror image over that at 0. A parabola has 4, and in ATLAS's 1Lbb likelihoods
# every better maximum had less than 1.2.
_TOO_FLAT = 1.75
_BESIDE_ZERO = 1e-150  # At 0 itself, JAX may take the slope of the other side.
_MOST_COMBINED = 4  # Parameters whose signs are tried in every combination.


def _spans_zero(box: Box) -> Numeric:
    return (box.lower < 0) & (box.upper > 0)


def other_signs(model: Model, points: Numeric, unit: Numeric) -> Numeric:
    """Starts (rows, starts, parameters) from ``points`` (rows, 1, parameters), for a model with
    kinks. A kink at 0 may have a maximum close by on each side."""
    xp = namespace(model.box, points, unit)
    may_flip = ~model.layout.flags("discrete")
    is_signed = _spans_zero(model.box) & may_flip
    flips = np.eye(len(may_flip), dtype=int)[may_flip if is_traced(is_signed) else is_signed]
    if len(flips) <= _MOST_COMBINED:
        flips = (np.arange(2 ** len(flips))[:, None] >> np.arange(len(flips)) & 1) @ flips
    sizes = xp.where(points < 0, -1, 1) * xp.maximum(abs(points), unit)
    return xp.where(is_signed, (1 - 2 * flips) * sizes, points)


def same_signs(box: Box, points: np.ndarray) -> Box:
    """The part of the box in which the parameters keep the signs that they have at each point."""
    is_signed = _spans_zero(box)
    return Box(
        np.where(is_signed & (points > 0), _BESIDE_ZERO, box.lower),
        np.where(is_signed & (points < 0), -_BESIDE_ZERO, box.upper),
    )


def past_mirrors(
    flow: Flow,
    costs: Callable[[Numeric], Numeric],
    fit: Callable[[Numeric], Minimum],
    best: Minimum,
    box: Box,
) -> Minimum:
    """Each row's fit, or a better one. ``fit`` gives the best from starts (rows, starts, :)."""
    xp, (count, size) = flow.xp, best.x.shape
    rows = np.arange(count)[:, None]
    signed = _spans_zero(box)

    def one_round(state: tuple[Minimum, Numeric, Numeric]) -> tuple[Minimum, Numeric, Numeric]:
        best, _, number = state
        distance = xp.where(signed & best.converged[:, None], abs(best.x), 0.0)
        chosen = xp.argsort(-distance, axis=1)[:, :_EXAMINED]
        marks = (chosen[..., None] == np.arange(size)) & (distance[:, None] > 0)
        zeroed, images = (xp.where(marks, k * best.x[:, None], best.x[:, None]) for k in (0, -1))
        rises = costs(xp.concatenate([zeroed, images], axis=1)) - best.cost[:, None]
        middle, rise = xp.split(rises, 2, axis=1)
        suspect = marks.any(axis=2) & (middle > 1e-4) & (rise < _TOO_FLAT * middle)

        def refit() -> tuple[Minimum, Numeric]:
            most = min(suspect.sum(axis=1).max(), _FITTED) if xp is np else _FITTED
            order = xp.argsort(xp.where(suspect, rise / middle, xp.inf), axis=1)[:, :most]
            other = fit(take(images, (rows, order)))
            better = suspect.any(axis=1) & other.converged & (other.cost < best.cost - 1e-6)
            return select(better, other, best), better.any()

        return *flow.only_if(suspect.any(), refit, (best, np.False_)), number + 1

    start = best, signed.any(), np.int64(0)
    return flow.while_loop(lambda s: s[1] & (s[2] < _MOST_ROUNDS), one_round, start)[0]
