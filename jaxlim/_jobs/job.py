"""Decides for each outermost loop of a long call where it runs, and what of it is saved.

A loop is known by a digest of its task, with all that the task captures. So saved outputs serve
exactly the work that made them, whatever path a later run takes. The first spans run here: they
show what a span costs, and whether the task changes what it captures, in which case its outputs are
not all that it gives and it can be neither sent nor skipped. That is checked again for every group
of spans that is sent or saved.
"""

import bisect
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any

from jaxlim._jobs.checkpoints import Folder
from jaxlim._jobs.chunks import Parcel, read_chunk
from jaxlim._jobs.cluster import Cluster
from jaxlim._jobs.digests import digest
from jaxlim._run.loops import Loop
from jaxlim._run.programs import working_time

SAVE_EVERY = 1.0  # Seconds; or 1 % of the time so far, up to a minute.
WORK_PER_SAVE = 20  # A slow disk may take only this part of the time.
WORTH_SAVING = 0.1  # Seconds for a whole loop.
_MOST_BYTES_PER_SECOND = 3e7  # Beyond this, computing again is as cheap as storing.
_LARGEST_PARCEL = 1 << 26
_TRIALS = 3  # A first call may fill a cache.


class _Recorder:
    """Saves a loop's outputs in files of about `SAVE_EVERY` seconds."""

    def __init__(
        self, keep: Callable[[Parcel], bool], first: int, began: float, age: float
    ) -> None:
        """``keep`` says whether it goes on. The job was ``age`` seconds old as the loop began."""
        self._keep, self._age = keep, age
        self._parcel: Parcel | None = Parcel(first)
        self._began = self._saved = began
        self._cost = 0.0

    def add(self, outputs: Iterable[Any]) -> None:
        if self._parcel is None:
            return
        try:
            for output in outputs:
                self._parcel.add(output)
        except TypeError:
            self._parcel = None
            return
        now = working_time()
        grown = min(0.01 * (self._age + now - self._began), 60)
        interval = max(SAVE_EVERY * max(grown, 1), WORK_PER_SAVE * self._cost)
        if now - self._saved >= interval or len(self._parcel.numbers) > _LARGEST_PARCEL:
            self.flush()

    def flush(self) -> None:
        # If the write fails, it is not tried again while the error passes through.
        parcel, self._parcel, now = self._parcel, None, working_time()
        if parcel is None or not parcel.outputs:
            return
        is_compact = len(parcel.numbers) < _MOST_BYTES_PER_SECOND * (now - self._saved)
        if is_compact and now - self._began >= WORTH_SAVING and not self._keep(parcel):
            return
        self._parcel, self._saved = Parcel(parcel.first + len(parcel.outputs)), working_time()
        self._cost = self._saved - now


class Job:
    """``known`` are the functions that the call's fingerprint already stands for."""

    def __init__(
        self, cluster: Cluster | None, folder: Folder | None, known: Sequence[Any]
    ) -> None:
        self._cluster, self._folder, self._known = cluster, folder, known
        self._began = time.monotonic()
        self._open: list[Any] = []

    def close(self) -> None:
        """After an error or Ctrl-C: stop the loops that were under way, and save what they did."""
        while self._open:
            self._open.pop().close()

    def outputs(self, loop: Loop) -> Iterator[Any]:
        self._open = [each for each in self._open if each.gi_frame]
        self._open.append(outputs := self._outputs(loop))
        return outputs

    def _outputs(self, loop: Loop) -> Iterator[Any]:
        starts, done, trials = loop.starts, 0, 0
        key = digest(loop, self._known)
        while done < len(starts):
            saved = self._folder.chunks.get(key, {}) if self._folder else {}
            while done in saved and (outputs := read_chunk(saved[done])):
                done += len(outputs)
                yield from outputs
            later = sorted(saved)
            stop = [*later, len(starts)][bisect.bisect_right(later, done)]
            if not (first := starts[done:stop][: loop.width]):
                return
            began = working_time()
            outputs = list(loop.here(first))
            seconds = (working_time() - began) / len(first)
            before, key = key, digest(loop, self._known)
            if key == before:
                rest = self._computed(loop, starts[done + len(first) : stop], seconds)
                yield from self._recorded(loop, key, done, began, outputs, rest)
                done = stop
                continue
            done, trials = done + len(first), trials + 1
            yield from outputs
            if trials == _TRIALS:
                yield from loop.here(starts[done:])
                return

    def _computed(self, loop: Loop, starts: range, seconds: float) -> Generator[Any]:
        cluster = self._cluster
        if cluster and (parcel := cluster.parcel(loop, self._known, len(starts), seconds)):
            starts = yield from cluster.outputs(parcel, starts, seconds * loop.width)
        yield from loop.here(starts)

    def _recorded(
        self,
        loop: Loop,
        key: str,
        first: int,
        began: float,
        outputs: list[Any],
        rest: Generator[Any],
    ) -> Iterator[Any]:
        if (folder := self._folder) is None:
            yield from outputs
            yield from rest
            return

        def keep(parcel: Parcel) -> bool:
            if is_unchanged := digest(loop, self._known) == key:
                folder.keep(key, parcel)
            return is_unchanged

        recorder = _Recorder(keep, first, began, time.monotonic() - self._began)
        try:
            recorder.add(outputs)
            yield from outputs
            for output in rest:
                recorder.add([output])
                yield output
        finally:
            rest.close()
            recorder.flush()
