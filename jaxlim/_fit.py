"""Maximum-likelihood fits."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxlim._arrays import Numeric, frozen, is_traced, take, to_host
from jaxlim._inference.calls import compute, fit_status, fitter_for, locate
from jaxlim._inference.problem import Problem
from jaxlim._inference.profiling import holding
from jaxlim._inference.strategy import Strategy, choose_strategy
from jaxlim._inference.table_edges import stopped_by_tables
from jaxlim._model.model import Model, log_density
from jaxlim._model.structure import prepare_data
from jaxlim._numerics.implicit import implicit_minimum
from jaxlim._numerics.objective import Box, Minimum, evaluate
from jaxlim._options import checks_options
from jaxlim._results.fits import Fit
from jaxlim._results.status import Status, flag
from jaxlim._run.lanes import map_lanes


@checks_options
def fit(
    model: Model,
    data: Mapping[str, Any],
    fixed: Mapping[str, Any] | None = None,
    *,
    search: str = "global",
    solver: str | None = None,
    batch: bool = False,
    progress: bool | None = None,
) -> Fit:
    """The maximum of the likelihood, with the parameters in ``fixed`` held at the given values.

    ``search="local"`` takes the maximum nearest the start. ``solver`` is ``"newton"`` or
    ``"lbfgsb"``. It works under ``jit``, ``vmap`` and ``grad``.

    >>> jl.fit(jl.models.on_off(tau=2), {"on": 6, "off": 2}, fixed={"s": 0})
    s = 0 (fixed), b = 2.67 +- 0.94
    """
    strategy = choose_strategy(model, search, solver)
    held, values = locate(model, {} if fixed is None else fixed)
    problem = Problem(model, prepare_data(model, data, batch))
    box = holding(model, held, values)
    return compute(_fit, problem, values, strategy, held, box=box, batch=batch, progress=progress)


def _inverse(hessian: Array, held: Array) -> Array:
    """Of the rows and columns that are not held; NaN unless they are positive definite."""
    identity, either = jnp.eye(len(held)), held[:, None] | held
    hessian = jnp.where(either, identity, hessian)
    unit = jax.lax.rsqrt(jnp.diag(hessian))
    root = jnp.linalg.cholesky(hessian * unit * unit[:, None])
    inverse = jax.scipy.linalg.cho_solve((root, True), identity) * unit * unit[:, None]
    return jnp.where(jnp.diag(root).min() > 1e-6, jnp.where(either, 0.0, inverse), jnp.nan)


def _fit(problem: Problem, values: Numeric, strategy: Strategy, held: tuple[int, ...]) -> Fit:
    fitter = fitter_for(problem, strategy, frozen(values))
    best = fitter.peak(holding(fitter.model, held, frozen(values)), held).best
    short = stopped_by_tables(fitter.model, best.x, held)
    found = holding(problem.model, held, values), best, short
    if is_traced(problem, found):
        return _describe(problem, found)
    return take(map_lanes(_describe, problem, take(to_host(found), None), 1), 0)


@jax.jit
def _describe(problem: Problem, found: tuple[Box, Minimum, Numeric]) -> Fit:
    (box, best, short), model, layout = found, problem.model, problem.model.layout
    status, best = fit_status(best.state) | short, best.failing(short != 0)
    x = implicit_minimum(problem, box, best.x)
    fixed = (box.lower == box.upper) | layout.flags("discrete")
    slope, curve = jax.linearize(jax.grad(lambda y: evaluate(problem, y)), x)
    hessian = jax.lax.map(curve, jnp.eye(len(x)), batch_size=min(len(x), 128))
    # A fit behind a barrier ends just short of the bound that its slope presses against.
    gap = jnp.where(slope > 0, x - box.lower, box.upper - x)
    is_pressed = (abs(slope) * gap < 1e-7) & (slope**2 > 1e-4 * jnp.diag(hessian))
    on_bound = (model.is_on_bound(slice(None), x) | is_pressed) & ~fixed
    # A parameter on its bound keeps its error where the curvature gives it one.
    curved = jnp.isfinite(_inverse(jax.lax.stop_gradient(hessian), fixed)).all()
    unknown = (on_bound & ~curved) | ~best.converged
    covariance = jnp.where(unknown[:, None] | unknown, jnp.nan, _inverse(hessian, fixed | unknown))
    errors = jnp.where(fixed, 0.0, jnp.sqrt(jnp.where(fixed, 1.0, jnp.diag(covariance))))
    advice = flag(on_bound.any(), Status.FIT_ON_BOUND)
    advice |= flag(jnp.isnan(errors).any(), Status.NO_COVARIANCE)
    return Fit(
        layout.unpack(jnp.where(best.converged, x, jnp.nan)),
        layout.unpack(errors),
        covariance=covariance,
        log_prob=jnp.where(best.converged, log_density(model, x, problem.data), jnp.nan),
        names=layout.names,
        status=status | advice * best.converged,
    )
