"""One fit from one start, as a JAX function: the kernel under every method."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxlim._arrays import Numeric, select
from jaxlim._inference.problem import Problem
from jaxlim._inference.starts import MOST_TRIES, valid_start_guess
from jaxlim._numerics import lbfgsb, newton, nonsmooth, quasi_newton
from jaxlim._numerics.objective import CONVERGED, INVALID_START, RUNNING, Box, Minimum, evaluate
from jaxlim._numerics.vectors import Vector, each, join, split

_MINIMISERS = {"newton": quasi_newton, "lbfgsb": lbfgsb, "nonsmooth": nonsmooth}
_RUNAWAY = 1e120
_FIRST_BARRIER, _LAST_BARRIER, _BARRIER_FACTOR = 1e-1, 2e-9, 1e-2


class _Attempt(NamedTuple):
    result: Minimum
    start: Vector
    barrier: Array
    tries: Array
    done: Array


@functools.partial(jax.jit, static_argnames="solver")
def local_fit(
    problem: Problem, start: Numeric, box: Box, tolerance: Numeric, patience: Numeric, solver: str
) -> Minimum:
    """The nearest maximum, with discrete parameters kept at their starting values.

    A start that the model forbids is replaced. A fit that stalls, as one does against the edge of
    a density (a rate of 0 that is no bound), is repeated behind a barrier that fades away.
    With a finite ``patience`` there is one attempt, which is left RUNNING unless it converges.
    """
    model, layout = problem.model, problem.model.layout
    start = jnp.clip(start, *box)
    lower, upper = box
    if model.choices:
        lower, upper = (jnp.where(layout.flags("discrete"), start, bound) for bound in box)
    wraps = layout.flags("periodic") & (lower < upper)
    is_periodic = layout.flags("periodic").any()
    if is_periodic:
        lower, upper = jnp.where(wraps, -jnp.inf, lower), jnp.where(wraps, jnp.inf, upper)
    bounds = Box(split(lower), split(upper))
    minimise: Callable[..., Minimum] = functools.partial(newton.minimise, patience=patience)
    if solver != "newton" or len(start) >= quasi_newton.SMALLEST:
        minimise = _MINIMISERS[solver].minimise
    is_hasty = patience < jnp.inf

    def attempt(previous: _Attempt) -> _Attempt:
        softened = problem._replace(barrier=previous.barrier)

        def next_guess(state: tuple[Vector, Array, Array]) -> tuple[Vector, Array, Array]:
            guess = each(jnp.clip, split(valid_start_guess(problem, state[1])), *bounds)
            return guess, state[1] + 1, jnp.isfinite(evaluate(softened, guess))

        start, tries, _ = jax.lax.while_loop(
            lambda state: ~state[2] & (state[1] < MOST_TRIES),
            next_guess,
            (previous.start, previous.tries, previous.result.state != INVALID_START),
        )
        barrier = previous.barrier
        goal = jnp.where(barrier > 0, jnp.minimum(tolerance, 1e-2 * barrier), tolerance)
        result = minimise(softened, start, bounds, goal)
        invalid = result.state == INVALID_START
        finished = jnp.where(barrier > 0, barrier < _LAST_BARRIER, result.state == CONVERGED)
        following = jnp.where(barrier > 0, barrier * _BARRIER_FACTOR, _FIRST_BARRIER)
        # A barrier lowers the cost, a little more than in proportion. Twice that is given back, or
        # this fit could beat a better one that needed none.
        share = 2 * _BARRIER_FACTOR * (previous.result.cost - result.cost)
        has_share = finished & (barrier > 0) & (share < 0)
        cost = jnp.where(has_share, result.cost - share, result.cost)
        return _Attempt(
            # A cost that is infinite anywhere in the box marks the data as impossible there.
            result._replace(
                cost=jnp.where(invalid, jnp.fmin(result.cost, previous.result.cost), cost)
            ),
            select(barrier > 0, result.x, start),
            jnp.where(invalid, barrier, following),
            tries,
            jnp.where(invalid, (tries >= MOST_TRIES) | all_held, finished) | is_hasty,
        )

    all_held = jnp.all(lower == upper)
    nothing = Minimum(split(start), jnp.float64(jnp.nan), jnp.int64(RUNNING))
    first = _Attempt(nothing, split(start), jnp.float64(0), jnp.int64(0), jnp.bool_(False))
    x, cost, state = jax.lax.while_loop(lambda a: ~a.done, attempt, first).result
    x = join(x)
    # Out here the derivatives underflow, so a slope without end looks like a maximum.
    runaway = jnp.any((jnp.abs(x) > _RUNAWAY) & (lower < upper))
    state = Minimum(x, cost, state).failing(runaway).state
    state = jnp.where(is_hasty & (state != CONVERGED), RUNNING, state)
    if is_periodic:
        x = jnp.where(wraps, box.lower + (x - box.lower) % (box.upper - box.lower), x)
    # With nothing to move, a slope that is not finite does no harm.
    return Minimum(x, cost, jnp.where(all_held & jnp.isfinite(cost), CONVERGED, state))
