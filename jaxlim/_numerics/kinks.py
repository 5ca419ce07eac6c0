"""Whether a function may have kinks, from its jaxpr."""

from collections.abc import Sequence
from typing import Any

from jax.extend.core import Jaxpr, Literal, jaxprs_in_params

_BRANCHING = {"abs", "sign", "max", "min", "clamp", "reduce_max", "reduce_min", "sort", "rem"}
_BRANCHING |= {"floor", "ceil", "round"}
_COMPARING = {"lt", "le", "gt", "ge", "lt_to", "le_to"}


def may_have_kinks(jaxpr: Jaxpr, varying: Sequence[Any]) -> bool:
    """Whether a value that depends on the ``varying`` inputs chooses between branches."""
    reached = set(varying)
    reads = [jaxpr.outvars, *(equation.invars for equation in jaxpr.eqns)]
    used = {v for read in reads for v in read if not isinstance(v, Literal)}
    for equation in jaxpr.eqns:
        varies = [not isinstance(v, Literal) and v in reached for v in equation.invars]
        if not any(varies):
            continue
        reached.update(equation.outvars)
        name = equation.primitive.name
        # The check of an argument compares it, and ignores a traced outcome.
        if name in _BRANCHING or (name in _COMPARING and equation.outvars[0] in used):
            return True
        for inner in jaxprs_in_params(equation.params):
            inputs = inner.invars
            if name == "jit":
                inputs = [v for v, is_varying in zip(inputs, varies, strict=True) if is_varying]
            if may_have_kinks(inner, inputs):
                return True
    return False
