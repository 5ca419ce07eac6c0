"""Points from which to start a fit. They are fixed sequences, so every call repeats."""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlim._arrays import Numeric, namespace, put_last
from jaxlim._inference.problem import Problem
from jaxlim._model.model import Model
from jaxlim._numerics.objective import Box

GROUP_SIZE = 64
MOST_TRIES = 200
_SWEPT = 2  # Parameters, and groups for each.
MOST_COMBINATIONS = 1024


@functools.cache
def _strides(size: int) -> np.ndarray:
    sieve = np.ones(16 * (size + 2), bool)
    for n in range(2, math.isqrt(len(sieve)) + 1):
        sieve[n * n :: n] = False
    return np.sqrt(np.flatnonzero(sieve)[2 : size + 2]) % 1


def _spread_evenly(number: Numeric, size: int) -> Numeric:
    """Richtmyer's sequence in the unit cube."""
    position = 0.5 + number[..., None] * _strides(size)
    return position - namespace(number).floor(position)


def between(share: Numeric, lower: Numeric, upper: Numeric, log: Numeric) -> Numeric:
    """A share of the way between finite bounds, on the parameter's axis."""
    even = lower + share * (upper - lower)
    if not np.any(log):
        return even
    geometric = lower * (upper / lower) ** share
    return namespace(even).where(log & (lower > 0), geometric, even)


def valid_start_guess(problem: Problem, number: Numeric) -> Array:
    """The model's own start, then ever more extreme magnitudes, mixed with values of the data."""
    model = problem.model
    lower, upper = model.box
    share, other = _spread_evenly(number, 2 * len(lower)).reshape(2, -1)
    size = jnp.exp((2 * share - 1) * jnp.minimum(1 + number / 2, 80))
    # Where the support moves with a parameter, only values near the data may be allowed.
    values = jnp.concatenate([jnp.ones(1), *(jnp.ravel(v) for v in problem.data.values())])
    values = values[min(1, len(values) - 1) :]
    near_data = 0.5 * (values.min() + values.max()) + (other - 0.5) * (number > 4) * size
    signed = jnp.where(other < 0.5, size, -size)
    guess = jnp.where(
        lower > -jnp.inf, lower + size, jnp.where(upper < jnp.inf, upper - size, signed)
    )
    anywhere = between(share, lower, upper, model.layout.flags("log"))
    guess = jnp.where(jnp.isfinite(upper - lower) & (number % 2 == 1), anywhere, guess)
    return jnp.where(number == 0, model.start, jnp.where(number % 4 == 2, near_data, guess))


def combination_count(model: Model) -> int:
    """How many settings the discrete parameters have."""
    count = math.prod(len(choices) for choices in model.choices.values())
    if count > MOST_COMBINATIONS:
        raise ValueError(
            f"the discrete parameters have {count:,} combinations; the limit is {MOST_COMBINATIONS}"
        )
    return count


def candidates(model: Model, centre: Numeric, unit: Numeric, groups: int) -> Numeric:
    """Groups of points at which to look for another maximum: (groups, GROUP_SIZE, parameters).

    Groups take turns among the settings of the discrete parameters, and among several reaches
    around a known maximum at ``centre``, in multiples of its width ``unit``. Most cover a bounded
    parameter's whole range.
    """
    xp = namespace(model.box, centre, unit)
    lower, upper = model.box
    turn, setting = np.divmod(np.arange(groups)[:, None], combination_count(model))
    share = _spread_evenly(turn * GROUP_SIZE + np.arange(GROUP_SIZE), len(lower))
    share = np.clip(1.03 * share - 0.015, 0, 1)  # A maximum may lie right on a bound.
    multiple = np.array([20.0, 0.0, 100.0, 5.0, 1e3, 10.0, 1e5])[turn[..., None] % 7]
    reach = xp.where(multiple == 0, 3 * (abs(centre) + unit), multiple * unit)
    log, factor = model.layout.flags("log"), np.maximum(multiple, 3.0)
    low = xp.where(log & (centre > 0), centre / factor, centre - reach)
    high = xp.where(log & (centre > 0), centre * factor, centre + reach)
    whole = xp.isfinite(upper - lower) & (turn[..., None] % 4 != 3)
    low = xp.where(whole, lower, xp.maximum(low, lower))
    high = xp.where(whole, upper, xp.minimum(high, upper))
    points = between(share, low, high, log)
    for name, choices in model.choices.items():
        setting, choice = np.divmod(setting, len(choices))
        points = put_last(points, model.layout.index(name), choices[choice])
    return points


def sweeps(model: Model, box: Box, centre: Numeric, unit: Numeric) -> Numeric:
    """Groups of points across the whole range of each of the least constrained parameters.

    A signal of 0 hides its position, so the other parameters are moved just off their bounds.
    """
    xp, (lower, upper) = namespace(box, centre, unit), box
    is_ranged = xp.isfinite(upper - lower) & (lower < upper) & ~model.layout.flags("discrete")
    chosen = xp.argsort(-xp.where(is_ranged, unit / (upper - lower), 0.0))[:_SWEPT]
    share = np.linspace(0, 1, _SWEPT * GROUP_SIZE).reshape(_SWEPT, -1, 1)
    inwards = (1.0 * (centre == lower) - (centre == upper)) * ~model.layout.flags("discrete")
    marks = (chosen[:, None, None, None] == np.arange(len(centre))) & is_ranged
    along = between(share, lower, upper, model.layout.flags("log"))
    points = xp.clip(xp.where(marks, along, centre + 1e-3 * unit * inwards), lower, upper)
    return points.reshape(-1, GROUP_SIZE, len(centre))


def search_grid(model: Model, index: int, centre: Numeric, unit: Numeric) -> Numeric:
    """Values that are dense near a maximum, reach far from it, and cover a bounded range."""
    xp = namespace(model.box, centre, unit)
    lower, upper = model.box.lower[index], model.box.upper[index]
    log = model.layout.flags("log")[index]
    even = np.linspace(-1, 1, GROUP_SIZE)
    near, far = centre + unit * np.sinh(4 * even), centre + unit * np.sinh(14 * even)
    far = xp.where(log & (centre > 0), centre * np.exp(14 * even), far)
    wide = xp.where(xp.isfinite(upper - lower), between(0.5 + 0.5 * even, lower, upper, log), far)
    wide = xp.where((even == -1) & xp.isfinite(lower), lower, wide)
    wide = xp.where((even == 1) & xp.isfinite(upper), upper, wide)
    return xp.clip(xp.concatenate([near, wide]), lower, upper)
