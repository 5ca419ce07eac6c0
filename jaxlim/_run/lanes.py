"""``vmap`` in chunks that fit the cache, compiled once for any number of items."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlim._arrays import signature, take
from jaxlim._run.devices import block_scale, is_accelerator, usable_devices
from jaxlim._run.loops import current_job
from jaxlim._run.programs import Function, Program, jitted, lanes_for, largest_array, program_for
from jaxlim._run.tasks import run_spans, worker_count
from jaxlim._run.threads import in_task

__all__ = ["lanes_for", "map_lanes", "map_traced"]

_PORTABLE_BLOCKS = 16
_ALIGNMENT = 64


def map_traced(function: Function, shared: Any, items: Any) -> Any:
    """What `map_lanes` does, inside a JAX transformation."""
    count = len(jax.tree.leaves(items)[0])
    single = functools.partial(jitted(function), shared)
    if count == 1:
        return take(single(take(items, 0)), None)
    # A divisor leaves no remainder, for which the function would be compiled again.
    lanes = lanes_for(largest_array(function, shared, take(items, 0))) * block_scale()
    size = max(n for n in range(1, min(lanes, count) + 1) if count % n == 0)
    if size == count:
        return jax.vmap(single)(items)
    return jax.lax.map(single, items, batch_size=size if size > 1 else None)


def _program(function: Function, shared: Any, items: Any, lanes: int | None) -> tuple[Program, int]:
    """For this thread's device; and the number of items."""
    structure, leaves = signature(items)
    count = leaves[0][0][0]
    item_key = structure, tuple((shape[1:], dtype) for shape, dtype in leaves)
    device = usable_devices()[0]
    return program_for(function, signature(shared), item_key, lanes, count, device), count


def _aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """XLA reads such an array where it lies, and copies any other."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _ALIGNMENT, np.uint8)
    return raw[-raw.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)


def _fill(program: Program, shared: Any, items: Any, outputs: Any, start: int, stop: int) -> None:
    lanes, chunks = program.lanes, program.chunks
    size, used = stop - start, -((start - stop) // lanes)

    def pad(values: np.ndarray) -> Any:
        if program.is_accelerated and not values.strides[0]:  # Only one copy need travel.
            return jnp.broadcast_to(values[0], (chunks, lanes, *values.shape[1:]))
        block = _aligned_empty((chunks * lanes, *values.shape[1:]), values.dtype)
        block[:size] = values[start:stop]
        block[size : used * lanes] = values[stop - 1]
        return block.reshape(chunks, lanes, *values.shape[1:])

    def store(whole: np.ndarray, block: Any) -> None:
        whole[start:stop] = np.asarray(block).reshape(chunks * lanes, *whole.shape[1:])[:size]

    jax.tree.map(store, outputs, program.run(shared, jax.tree.map(pad, items), np.int64(used)))


def _portable(
    function: Function, shared: Any, items: Any, lanes: int | None, start: int, stop: int
) -> list[np.ndarray]:
    """A span for any device or process, each of which has a program of its own."""
    program, _ = _program(function, shared, items, lanes)
    items, size = take(items, slice(start, stop)), stop - start
    outputs = jax.tree.map(lambda a: np.empty((size, *a.shape), a.dtype), program.outputs)
    for first in range(0, size, block := program.lanes * program.chunks):
        _fill(program, shared, items, outputs, first, min(first + block, size))
    return jax.tree.leaves(outputs)


def map_lanes(function: Function, shared: Any, items: Any, lanes: int | None = None) -> Any:
    """``function(shared, item)`` for each item along the first axis, as NumPy arrays.

    Give ``lanes`` where the function's largest arrays are shared by the items.
    """
    program, count = _program(function, shared, items, lanes)
    if is_accelerator(usable_devices()[0]):  # A small job goes to the CPU.
        shared, items = jax.device_get((shared, items))
    outputs = jax.tree.map(lambda a: np.empty((count, *a.shape), a.dtype), program.outputs)
    travels = current_job.get() is not None or (len(usable_devices()) > 1 and not in_task())
    needed, workers = (
        math.ceil(count / program.lanes),
        _PORTABLE_BLOCKS if travels else worker_count(),
    )
    blocks = workers * math.ceil(needed / (workers * program.chunks))
    fewest = 4 if program.lanes > 1 else 1
    size = program.lanes * min(max(math.ceil(needed / max(blocks, 1)), fewest), program.chunks)
    if not travels or count <= size:
        for _ in run_spans(functools.partial(_fill, program, shared, items, outputs), count, size):
            pass
        return outputs
    shared, items = jax.device_get((shared, items))
    task = functools.partial(_portable, function, shared, items, lanes)
    for start, parts in zip(range(0, count, size), run_spans(task, count, size), strict=True):
        for whole, part in zip(jax.tree.leaves(outputs), parts, strict=True):
            whole[start : start + size] = part
    return outputs
