"""Where the mass of a target lies."""

from typing import NamedTuple

import jax
import numpy as np

from jaxlim._arrays import Numeric, take
from jaxlim._bayes.climb import climb
from jaxlim._bayes.target import Target, Unbounded
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.starts import combination_count
from jaxlim._inference.strategy import Strategy
from jaxlim._numerics.objective import INVALID_START
from jaxlim._numerics.stretch import unconstrained
from jaxlim._results.status import Status, flag
from jaxlim._run.flow import HOST, Flow

_NEGLIGIBLE = 35.0  # In the logarithm of a maximum's mass.
_MOST_STEPS = 2000  # On a logarithmic axis, a narrow straight valley is curved.
_MOST_TRACED = 4  # Maxima for each setting of the discrete parameters, with nuisance parameters.


class Modes(NamedTuple):
    """Maxima along the first axis, the heaviest first. Under ``jit`` some may be repeats."""

    x: Numeric
    width: Numeric
    height: Numeric
    status: Numeric
    is_round: Numeric  # The search converged there; a climb also needs a positive curvature.
    # In unbounded coordinates; None for the maxima of the likelihood alone.
    y: Numeric = None
    curvature: Numeric = None
    seam: Numeric = None


def likelihood_modes(flow: Flow, target: Target, strategy: Strategy) -> Modes:
    """A fit that does not converge is still a guide: the integral has its own checks."""
    xp, model = flow.xp, target.model
    problem = target.problem if flow is HOST else jax.tree.map(xp.asarray, target.problem)
    fitter = Fitter(problem.model, take(problem.data, None), strategy._replace(retries=False), flow)
    fits = fitter.peak(fitter.model.box).maxima
    unit, slope = take(fitter.units_and_slopes(fits.x[None]), 0)
    width = xp.fmin(xp.fmin(unit, 1 / abs(slope)), 0.5 * (model.box.upper - model.box.lower))
    width = xp.where(width > 0, width, unit)
    status = flag((fits.state == INVALID_START).all(), Status.BAD_INPUT)
    is_round = fits.converged & (width > 1e-150).all(-1)  # On a pole, the curvature overflows.
    modes = Modes(fits.x, width, -fits.cost, status, is_round)
    if len(fits.x) == 1:
        return modes
    score = xp.where(xp.isfinite(fits.cost), -fits.cost, -xp.inf)
    return _rows(modes, xp.argsort(-score))


def _rows(modes: Modes, rows: Numeric) -> Modes:
    chosen = take(modes._replace(status=None, seam=None), rows)
    return chosen._replace(status=modes.status, seam=modes.seam)


def posterior_modes(flow: Flow, target: Target, strategy: Strategy, held: np.ndarray) -> Modes:
    """Maxima of the target in the parameters that are not ``held`` at the model's start."""
    xp, model, guides = flow.xp, target.model, likelihood_modes(flow, target, strategy)
    (lower, upper), discrete = model.box, model.layout.flags("discrete")
    wraps, is_plain = model.layout.flags("periodic"), discrete | held
    seam = xp.where(wraps, guides.x[0] - 0.5 * (upper - lower), 0.0)
    space = Unbounded(target, seam, is_plain)
    # The likelihood's maxima, and the priors' means for each setting of the discrete parameters.
    others = guides.x if model.choices else guides.x[:1]
    starts = xp.concatenate([guides.x, xp.where(discrete, others, model.start)])
    starts = xp.where(wraps & ~is_plain, seam + (starts - seam) % (upper - lower), starts)
    margin = 0.5 * xp.concatenate([guides.width, guides.width[: len(others)]])
    starts = xp.clip(starts, space.box.lower + margin, space.box.upper - margin)
    starts = unconstrained(xp.where(held, model.start, starts), *space.box)
    found = climb(flow, space, starts, _MOST_STEPS)

    scale = xp.sqrt(abs(xp.diagonal(found.curvature, axis1=1, axis2=2)))
    scaled = found.curvature / scale[:, None] / scale[:, :, None]
    is_round = found.converged & xp.isfinite(scaled).all((1, 2))
    identity = np.eye(len(lower))
    values, vectors = xp.linalg.eigh(xp.where(is_round[:, None, None], scaled, identity))
    is_round &= values[:, 0] > 1e-13
    values = xp.where(is_round[:, None], values, 1.0)
    scale = xp.where(xp.isfinite(scale) & (scale > 0), scale, 1.0)
    spread = xp.sqrt((vectors**2 / values[:, None]).sum(-1)) / scale
    curvature = xp.where(is_round[:, None, None], found.curvature, identity * scale[:, None] ** 2)
    mass = -found.cost - 0.5 * xp.log(values).sum(-1) - xp.log(scale).sum(-1)
    # An unconverged climb has often run away along an improper direction, so it comes last.
    mass = xp.where(
        is_round | ~is_round.any(), xp.where(found.converged, mass, -found.cost), -xp.inf
    )
    mass = xp.where(xp.isnan(mass), -xp.inf, mass)
    inside = xp.where(wraps, seam + (found.x - seam) % (upper - lower), found.x)
    room = 1 / (1 / abs(inside - space.box.lower) + 1 / abs(space.box.upper - inside))
    width = xp.where(xp.isinf(room), spread, room * xp.minimum(spread, 2.0))
    status = guides.status | flag(~xp.isfinite(found.cost).any(), Status.BAD_INPUT)
    modes = Modes(found.x, width, -found.cost, status, is_round, found.y, curvature, seam)

    distance = abs(found.y[:, None] - found.y)
    same = xp.where(is_plain, distance == 0, distance < 0.3 * spread).all(-1)
    rank = xp.argsort(xp.argsort(-mass))
    is_new = ~(same & (rank < rank[:, None])).any(-1) & (mass > mass.max() - _NEGLIGIBLE)
    order = xp.argsort(xp.where(is_new, rank, rank + len(rank)))
    if flow is HOST:
        return _rows(modes, order[: max(is_new.sum(), 1)])
    kept = combination_count(model) * (_MOST_TRACED if strategy.is_global else 1)
    kept = len(order) if len(lower) == 1 else min(kept, len(order))
    modes = modes._replace(status=status | flag(is_new.sum() > kept, Status.INTEGRAL_FAILED))
    return _rows(modes, xp.where(is_new[order], order, order[0])[:kept])
