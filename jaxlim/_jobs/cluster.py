"""Spans of work on a Dask cluster."""

import collections
import contextlib
import math
import time
import uuid
import warnings
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from jaxlim._jobs.shipping import shipped
from jaxlim._jobs.worker import run_group, versions
from jaxlim._run.loops import Loop
from jaxlim._run.threads import core_count

LOOPBACK = "127.0.0.1"
MOST_WORKERS = 1024
_GROUP_SECONDS = 0.5
_SCHEDULER_SECONDS = 0.005  # For each thread, so that a large cluster's scheduler keeps up.
_GROUPS_PER_THREAD = 4
_WORTH_SENDING = 0.3  # Seconds of work.
_BYTES_PER_SECOND = 3e7


class Cluster:
    def __init__(self, client: Any) -> None:
        if not all(hasattr(client, name) for name in ("submit", "nthreads", "cancel")):
            raise TypeError(
                f"executor must be a dask.distributed.Client, not a {type(client).__name__}"
            )
        self._client, self._threads, self._counted = client, 0, -math.inf

    @property
    def threads(self) -> int:
        """A batch system's workers come and go; while there are none, work waits for them."""
        if time.monotonic() > self._counted + 2:
            self._threads, self._counted = sum(self._client.nthreads().values()), time.monotonic()
        return max(self._threads, 1)

    def parcel(self, loop: Loop, known: Sequence[Any], spans: int, seconds: float) -> bytes | None:
        """The loop, if spans that take this machine so many seconds each are worth sending."""
        if spans * seconds < _WORTH_SENDING:
            return None
        if loop.is_serial and seconds > 2 and spans < self.threads:
            return None  # The loops within each span fill the cluster better.
        parcel = shipped((loop, known))
        return parcel if len(parcel) < _BYTES_PER_SECOND * spans * seconds else None

    def outputs(self, parcel: bytes, starts: range, seconds: float) -> Generator[Any, None, range]:
        """In order. ``seconds`` is a first guess of a thread's time for one span.

        Returns the spans that are left, if the task turns out to change what it captures.
        """
        submit, name = self._client.submit, f"jaxlim-{uuid.uuid4().hex}"
        # Unlike scattered data, a task's value is restored when the worker that held it dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # Its cost was weighed.
            held = submit(bytes, parcel, key=f"{name}-parcel")
        pending: collections.deque[Any] = collections.deque()
        least, unseen = max(_GROUP_SECONDS, len(parcel) / _BYTES_PER_SECOND), starts
        try:
            while starts or pending:
                threads = self.threads
                while starts and len(pending) < _GROUPS_PER_THREAD * threads:
                    fitting = max(least, _SCHEDULER_SECONDS * threads) / max(seconds, 1e-5)
                    size = math.ceil(min(fitting, len(starts) / (2 * threads)))
                    key, group, starts = (name, starts[0]), starts[:size], starts[size:]
                    pending.append(submit(run_group, held, group, versions(), key=key))
                outputs, took = pending.popleft().result()
                if not outputs:
                    break
                seconds, unseen = max(took / len(outputs), seconds / 2), unseen[len(outputs) :]
                yield from outputs
        finally:
            if self._client.status == "running":
                self._client.cancel([*pending, held])
        return unseen


@contextlib.contextmanager
def connected(scheduler: str | None = None, workers: int | None = None) -> Iterator[Any]:
    """The ``executor`` for a scheduler's address, or for so many new processes on this machine.

    With both it waits until the scheduler has that many workers, and with neither it is None.
    """
    if scheduler is None and workers is None:
        yield None
        return
    if workers is not None and not 1 <= workers <= MOST_WORKERS:
        raise ValueError(f"the number of workers must be from 1 to {MOST_WORKERS}, not {workers}")
    if scheduler is not None and not scheduler.strip():
        raise ValueError("the scheduler's address is empty: it looks like tcp://host:8786")
    try:
        import dask
        from distributed import Client, LocalCluster
    except ImportError:
        raise ValueError("workers need Dask: pip install 'jaxlim[dask]'") from None
    with contextlib.ExitStack() as stack:
        address: Any = scheduler
        if scheduler is None:
            assert workers is not None
            # Without a dashboard, nobody reads the profiles that each process would keep taking.
            stack.enter_context(dask.config.set({"distributed.worker.profile.enabled": False}))
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=max(core_count() // workers, 1),
                host=LOOPBACK,
                # Without a dashboard there is still a web server, by default on every interface.
                dashboard_address=f"{LOOPBACK}:0",
                worker_dashboard_address=f"{LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                # JAX would otherwise give the first worker most of a GPU's memory.
                env={"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
            )
            address = stack.enter_context(cluster)
        try:
            client = stack.enter_context(Client(address, set_as_default=False))
        except OSError as error:
            raise ConnectionError(f"no Dask scheduler answers at {scheduler}: {error}") from None
        if workers:
            client.wait_for_workers(workers)
        yield client
