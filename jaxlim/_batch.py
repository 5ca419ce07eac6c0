"""Any JAX function over many inputs."""

import functools
import numbers
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxlim._arrays import as_array, is_traced
from jaxlim._jobs.long_call import Checkpoint, Executor, run_as_job
from jaxlim._model.user_functions import explaining
from jaxlim._options import checks_options
from jaxlim._results.status import Result, warn_of_failures
from jaxlim._run.drafts import allowing_drafts
from jaxlim._run.lanes import map_lanes
from jaxlim._run.progress import reporting

_NUMERIC = jax.Array, np.ndarray, np.generic, numbers.Number  # A union would not match tracers.


@functools.lru_cache(maxsize=64)
def _unpacking(function: Callable[..., Any]) -> Callable[[None, Any], Any]:
    def call(_: None, arguments: Any) -> Any:
        with explaining("the function of jl.batch"):
            outputs = function(*arguments)
        for leaf in jax.tree.leaves(outputs):
            if not isinstance(leaf, _NUMERIC):
                raise TypeError(f"the function must return numbers or results, not {leaf!r}")
        return outputs

    return call


@checks_options
def batch(
    function: Callable[..., Any],
    *,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
) -> Callable[..., Any]:
    """``vmap`` over the first axis of every argument: in chunks, on all cores, with progress.

    An argument may be a dict of arrays. The results come back as NumPy arrays.

    >>> def upper(on, off):
    ...     model = jl.models.on_off(tau=2)
    ...     return jl.profile.interval(model, {"on": on, "off": off}, "s", cl=0.9).upper
    >>> jl.batch(upper)([6, 0], [2, 0]).round(3)
    array([10.075,  1.353])
    """
    if not callable(function):
        raise TypeError(f"jl.batch takes a function, as in jl.batch(f)(arrays), not {function!r}")

    @functools.wraps(function)
    def batched(*arguments: Any) -> Any:
        if is_traced(arguments):
            return jax.vmap(function)(*arguments)
        arrays = tuple(
            jax.tree.map(
                functools.partial(as_array, name=f"argument {number}"),
                argument,
                is_leaf=lambda value: isinstance(value, list),
            )
            for number, argument in enumerate(arguments, 1)
        )
        shapes = [array.shape for array in jax.tree.leaves(arrays)]
        if not shapes or () in shapes or len({shape[0] for shape in shapes}) > 1:
            raise ValueError(
                f"the arguments need first axes of one length, but have shapes {shapes}"
            )
        call = {"the function": function, "executor": executor, "checkpoint": checkpoint}
        call |= {f"argument {number}": array for number, array in enumerate(arrays, 1)}

        def compute() -> Any:
            with allowing_drafts():
                return map_lanes(_unpacking(function), None, arrays)

        with reporting(progress, "Batch"):
            outputs = run_as_job("jaxlim.batch", call, compute)
        parts = jax.tree.leaves(outputs, is_leaf=lambda value: isinstance(value, Result))
        warn_of_failures([part for part in parts if isinstance(part, Result)])
        return outputs

    return batched
