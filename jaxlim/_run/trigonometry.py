"""Sines and cosines in plain arithmetic, put in the place of XLA's.

On the CPU, XLA calls the C library for each one in 64 bits. That takes ten times as long, and is
nearly all the time of an oscillation or an angular analysis.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend import core
from jax.interpreters import batching, mlir

# Their sum is pi / 2. The first two have 33 bits, so their multiples up to 2**20 are exact.
_QUARTER_TURN = 1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21
_FEWEST = 32  # Smaller arrays are not worth the longer compilation.


def shifted_sine(x: Array, quarters: int) -> Array:
    """sin(x + quarters pi / 2). Beyond 1e6 the error is that of the last digit of ``x``."""
    turns = jax.lax.round(x * (2 / math.pi), jax.lax.RoundingMethod.TO_NEAREST_EVEN)
    for part in _QUARTER_TURN:
        x = x - turns * part
    x = jnp.clip(x, -1, 1)  # Rounding leaves more only where x has no digit after the point.
    half = (turns + quarters) / 2
    is_sine, is_positive = half == jnp.floor(half), half - 2 * jnp.floor(half / 2) < 1

    def series(first: int) -> Any:
        total: Any = 0.0
        for order in range(first + 16, -1, -2):
            total = 1 / math.factorial(order) - total * (x * x)
        return total

    value = jnp.where(is_sine, x * series(1), series(0))
    return jnp.where(is_positive, value, -value)


def _primitive(name: str, quarters: int) -> core.Primitive:
    primitive = core.Primitive(f"jaxlim_{name}")
    primitive.def_abstract_eval(lambda x: x)
    lowering = functools.partial(shifted_sine, quarters=quarters)
    mlir.register_lowering(primitive, mlir.lower_fun(lowering, multiple_results=False))
    batching.defvectorized(primitive)
    return primitive


_REPLACEMENTS = {jax.lax.sin_p: _primitive("sin", 0), jax.lax.cos_p: _primitive("cos", 1)}


def _is_slow(equation: core.JaxprEqn) -> bool:
    if equation.primitive not in _REPLACEMENTS:
        return False
    result: Any = equation.outvars[0].aval
    return result.dtype == jnp.float64 and result.size >= _FEWEST


def _has_slow(jaxpr: core.Jaxpr) -> bool:
    return any(
        _is_slow(equation) or any(map(_has_slow, core.jaxprs_in_params(equation.params)))
        for equation in jaxpr.eqns
    )


def _replaced(value: Any) -> Any:
    """A jaxpr, or any parameter of one of its equations."""
    if type(value) is tuple:
        return tuple(map(_replaced, value))
    if isinstance(value, core.Jaxpr) and _has_slow(value):
        equations = [
            each.replace(primitive=_REPLACEMENTS[each.primitive], params={})
            if _is_slow(each)
            else each.replace(params={key: _replaced(v) for key, v in each.params.items()})
            for each in value.eqns
        ]
        return value.replace(eqns=equations)
    if isinstance(value, core.ClosedJaxpr) and _has_slow(value.jaxpr):
        return value.replace(jaxpr=_replaced(value.jaxpr))
    return value


def with_quick_sines(function: Any, *arguments: Any) -> Callable[..., Any]:
    """A jitted function, for arguments like these. The result has no derivatives."""
    traced = function.trace(*arguments)
    if not _has_slow(traced.jaxpr.jaxpr):
        return function
    flat, outputs = core.jaxpr_as_fun(_replaced(traced.jaxpr)), jax.tree.structure(traced.out_info)
    return lambda *given: jax.tree.unflatten(outputs, flat(*jax.tree.leaves(given)))
