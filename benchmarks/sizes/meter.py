"""The time, compilation and memory of a cell, in a process that ends when it passes a cap."""

import itertools
import re
import resource
import signal
import statistics
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from benchmarks.sizes.cell import Cell

MOST_BYTES = 8 << 30
_WARM_CALLS, _WARM_SECONDS = 5, 0.3  # No more warm calls start after either.
_TOO_LONG_TO_REPEAT = 2.0


class Timing(NamedTuple):
    first: float
    compiling: float
    warm: float
    mebibytes: float
    notes: list[str]


def cpu_seconds() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


class Compiling:
    """The CPU seconds in which JAX traces, lowers or compiles. These nest."""

    def __init__(self) -> None:
        self.seconds, self.programs, self._depth = 0.0, 0, 0
        jax.monitoring.register_scalar_listener(self._enter)
        jax.monitoring.register_event_time_span_listener(self._leave)

    def _enter(self, event: str, *_: Any, **__: Any) -> None:
        if event.startswith("/jax/core/compile/"):
            self.seconds -= time.process_time() * (self._depth == 0)
            self._depth += 1

    def _leave(self, event: str, *_: Any, **__: Any) -> None:
        if event.startswith("/jax/core/compile/"):
            self._depth -= 1
            self.seconds += time.process_time() * (self._depth == 0)
            self.programs += "backend" in event


def _peak_mebibytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def timed(cell: Cell, compiling: Compiling, cap: float) -> tuple[Timing, list[Any]]:
    """Also the result of each call. A long call is not repeated: its compiling is subtracted."""
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    seconds, compiled, programs, results = [], [], [], []
    for seed in itertools.count():
        signal.setitimer(signal.ITIMER_PROF, cap)
        call = cell.prepare(seed)
        start, before = cpu_seconds(), compiling.seconds
        results.append(jax.block_until_ready(call()))
        seconds.append(cpu_seconds() - start)
        compiled.append(compiling.seconds - before)
        programs.append(compiling.programs)
        signal.setitimer(signal.ITIMER_PROF, 0)
        is_long = seconds[0] - compiled[0] > _TOO_LONG_TO_REPEAT and not cell.is_process
        if is_long or seed == _WARM_CALLS or sum(seconds[1:]) - sum(compiled[1:]) > _WARM_SECONDS:
            break
    notes = ["one call"] * is_long + ["compiles again"] * (programs[-1] > programs[0])
    notes += ["NOT OK"] * (not all(np.all(getattr(each, "ok", True)) for each in results))
    warm = statistics.median(seconds[1:] or [seconds[0] - compiled[0]])
    peak = results[0].mebibytes if cell.is_process else _peak_mebibytes()
    return Timing(seconds[0], compiled[0], warm, peak, notes), results
