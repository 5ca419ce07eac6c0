"""A function of one item, compiled for blocks of items on a device."""

import functools
import math
import threading
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, jaxprs_in_params
from jax.sharding import make_single_device_sharding

from jaxlim._arrays import is_traced, placeholder, take
from jaxlim._run import devices
from jaxlim._run.drafts import is_draft_enough
from jaxlim._run.threads import core_count
from jaxlim._run.trigonometry import with_quick_sines

Function = Callable[[Any, Any], Any]

_ELEMENTS_PER_CHUNK = 4096  # In the largest array: enough to hide the cost of a kernel's call.
_MOST_LANES = 256  # A chunk waits for its slowest lane.
_CHUNKS_PER_BLOCK = 32
_BLOCK_BYTES = 1 << 24

# An accelerator wants all the lanes that it can get. A few widths bound the compilations.
_WIDTHS = (1, 1 << 4, 1 << 9, 1 << 14, 1 << 18)
_LEAST_FOR_ACCELERATOR = 1 << 18  # Elements. The CPU does less sooner, and compiles faster.
_LIVE_ARRAYS = 16  # A first guess; the compiler's own count has the last word.

# jax 0.10 drops optimisation barriers before it fuses kernels on the CPU; later versions keep them.
_CPU_OPTIONS: Any = {"xla_disable_hlo_passes": "cse_barrier_expander"}
# XLA makes a tiny loop one kernel, which speeds up a scatter, but then fails on a barrier in it.
_TINY_OPTIONS: Any = {"xla_disable_hlo_passes": "cse_barrier_expander,small-while-loop-hoisting"}
_TINY = 128  # Elements in a chunk's largest array.
IS_TUNED = jax.__version_info__ < (0, 11)  # XLA's options come and go.
# These halve the time to compile, and slow down only kernels with many small lanes.
QUICK_OPTIONS: Any = {
    "xla_cpu_use_fusion_emitters": False,
    "xla_backend_optimization_level": 1,
    "xla_llvm_disable_expensive_passes": True,
}
# For those, a call to the YNNPACK library costs more than the sum that it computes.
_SMALL_LANE_OPTIONS: Any = {"xla_cpu_experimental_ynn_fusion_type": ""}
_FEW_LANES = 2
_DRAFT_OPTIONS: Any = {"xla_backend_optimization_level": 0}
_DRAFT_LANES = 8

_compiling = threading.RLock()
_seconds_compiling = 0.0


def working_time() -> float:
    """A clock that stands still while programs compile."""
    return time.perf_counter() - _seconds_compiling


def _largest_array(jaxpr: Jaxpr) -> int:
    sizes = [1]
    for equation in jaxpr.eqns:
        sizes += [math.prod(getattr(v.aval, "shape", ())) for v in equation.outvars]
        sizes += map(_largest_array, jaxprs_in_params(equation.params))
    return max(sizes)


@functools.lru_cache(maxsize=256)
def jitted(function: Function) -> Any:
    return jax.jit(function)


def largest_array(function: Function, shared: Any, item: Any) -> int:
    return _largest_array(jitted(function).trace(shared, item).jaxpr.jaxpr)


def _power_of_two(at_most: float) -> int:
    return 1 << int(math.log2(max(1, at_most)))


def lanes_for(elements: int) -> int:
    """How many items make a chunk on a CPU, if each has arrays of this many elements."""
    return min(_power_of_two(_ELEMENTS_PER_CHUNK // max(elements, 1)), _MOST_LANES)


class Program:
    """``run(shared, block, used)`` computes the first ``used`` of a block's chunks of lanes."""

    def __init__(
        self,
        function: Function,
        shared: Any,
        item: Any,
        lanes: int | None,
        width: int,
        device: Any,
        is_draft: bool,
    ) -> None:
        self._single, self._shared, self._item = jitted(function), shared, item
        if is_traced(jax.make_jaxpr(self._single)(shared, item).consts):
            raise TypeError(
                "a function has captured a value that grad, jit, vmap or jl.batch is tracing: "
                "pass it as an argument, as in jl.Model(function, s=jl.Parameter(), b=b)"
            )
        self.outputs = jax.eval_shape(self._single, shared, item)
        self._elements = largest_array(function, shared, item)
        largest = _ELEMENTS_PER_CHUNK // lanes if lanes else self._elements
        numbers = sum(math.prod(leaf.shape) for leaf in jax.tree.leaves((item, self.outputs)))
        self.is_accelerated, self.is_draft = width > 0, is_draft
        if self.is_accelerated:
            self._fit_to_memory(device, width, 8 * (numbers + _LIVE_ARRAYS * largest))
            return
        self.lanes = min(lanes or lanes_for(largest), _DRAFT_LANES if is_draft else _MOST_LANES)
        self._single = with_quick_sines(self._single, shared, item)
        fitting = _BLOCK_BYTES // max(8 * self.lanes * numbers, 1)
        self.chunks = min(max(fitting, 1), _CHUNKS_PER_BLOCK)
        self.run = self._compiled(self._in_chunks, device)

    def _fit_to_memory(self, device: Any, width: int, lane_bytes: float) -> None:
        # Every thread may have a block on the device.
        budget, self.chunks = devices.free_memory(device) / (core_count() + 2), 1
        while True:
            self.lanes = width = _power_of_two(min(width, budget / lane_bytes))
            self.run = self._compiled(self._at_once, device)
            use = self.run.memory_analysis()
            needed = use.temp_size_in_bytes + use.output_size_in_bytes if use else 0
            if needed <= budget or width == 1:
                return
            lane_bytes = needed / width

    def _block_of(self, tree: Any) -> Any:
        return jax.tree.map(lambda a: jnp.zeros((self.chunks, self.lanes, *a.shape), a.dtype), tree)

    def _at_once(self, shared: Any, items: Any, _: Any) -> Any:
        return take(jax.vmap(self._single, (None, 0))(shared, take(items, 0)), None)

    def _in_chunks(self, shared: Any, items: Any, used: Any) -> Any:
        def one_chunk(index: Any, block: Any) -> Any:
            values = jax.vmap(self._single, (None, 0))(shared, take(items, index))
            return jax.tree.map(lambda whole, part: whole.at[index].set(part), block, values)

        return jax.lax.fori_loop(0, used, one_chunk, self._block_of(self.outputs))

    def _compiled(self, body: Callable[..., Any], device: Any) -> Any:
        def run(shared: Any, items: Any, used: Any) -> Any:
            return body(shared, items, used)

        items, place = jax.eval_shape(lambda: self._block_of(self._item)), {}
        if jax.local_devices() != [device]:
            sharding = make_single_device_sharding(device)
            place = dict.fromkeys(("in_shardings", "out_shardings"), sharding)
        lowered = jax.jit(run, **place).lower(self._shared, items, np.int64(0))
        is_tiny = self.lanes * self._elements < _TINY
        tuning = QUICK_OPTIONS if self.lanes <= _FEW_LANES else _SMALL_LANE_OPTIONS
        tuning = QUICK_OPTIONS | _SMALL_LANE_OPTIONS if self.is_draft else tuning
        options = (_TINY_OPTIONS if is_tiny else _CPU_OPTIONS) | (tuning if IS_TUNED else {})
        options |= _DRAFT_OPTIONS if self.is_draft else {}
        return lowered.compile(options if device.platform == "cpu" else None)


@functools.lru_cache(maxsize=1024)
def _compile(function: Function, shared_key: Any, item_key: Any, *options: Any) -> Program:
    global _seconds_compiling
    start, before = time.perf_counter(), _seconds_compiling
    program = Program(function, placeholder(shared_key), placeholder(item_key), *options)
    _seconds_compiling = before + time.perf_counter() - start
    return program


@functools.lru_cache(maxsize=1024)
def _elements(function: Function, shared_key: Any, item_key: Any) -> int:
    return largest_array(function, placeholder(shared_key), placeholder(item_key))


def program_for(
    function: Function, shared_key: Any, item_key: Any, lanes: int | None, count: int, device: Any
) -> Program:
    width = 0
    if devices.is_accelerator(device):
        each = _ELEMENTS_PER_CHUNK // lanes if lanes else _elements(function, shared_key, item_key)
        if count * each < _LEAST_FOR_ACCELERATOR and (host := devices.host_device()):
            device = host
        else:
            width = next((width for width in _WIDTHS if count <= 4 * width), _WIDTHS[-1])
    key = function, shared_key, item_key, lanes, width, device
    with _compiling:
        is_draft = not width and is_draft_enough(key, count, _elements(*key[:3]))
        return _compile(*key, is_draft)
