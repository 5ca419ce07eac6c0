"""What runs on a Dask worker, where importing this module has switched JAX to 64 bits."""

import ctypes
import functools
import os
import pickle
import platform
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxlim._jobs.digests import digest
from jaxlim._run.loops import Loop
from jaxlim._run.programs import working_time
from jaxlim._run.threads import as_task, one_blas_thread
from jaxlim._storage.origins import library_versions

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From malloc.h.
_unpacking = threading.Lock()


def versions() -> tuple[str, ...]:
    return tuple(f"{name} {library_versions()[name]}" for name in ("jaxlim", "jax"))


@functools.lru_cache(maxsize=1)
def _unpacked(parcel: bytes) -> tuple[Loop, Sequence[Any], str]:
    loop, known = pickle.loads(parcel)
    return loop, known, digest(loop, known)


@functools.cache
def _prepare_worker() -> None:
    from distributed import get_worker

    # XLA would start a thread for each of the machine's cores, and its idle threads spin on those
    # that other workers need. It reads this as its first array is made.
    os.environ.setdefault("PJRT_NPROC", str(get_worker().state.nthreads))
    one_blas_thread()
    # Dask has its workers return freed memory at once, and then every block's arrays are mapped
    # anew, which takes a fifth of the time. These are the most that glibc would reach by itself.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 1 << 25)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 1 << 26)


def run_group(parcel: bytes, starts: range, expected: tuple[str, ...]) -> tuple[list[Any], float]:
    """The outputs, and the time that they took. There are none if the task changed its state."""
    if expected != versions():
        raise RuntimeError(
            f"a worker has {' and '.join(versions())}, but the call has {' and '.join(expected)}"
        )
    with _unpacking:
        _prepare_worker()
        loop, known, before = _unpacked(parcel)
    began = working_time()
    with as_task(), np.errstate(all="ignore"):
        outputs = list(loop.in_turn(starts))
    return outputs * (digest(loop, known) == before), working_time() - began
