"""What is timed for one row of the table."""

from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.timing import Arrays


class Rival(NamedTuple):
    """A peer's task. Its answers are named after the attributes of jaxlim's result."""

    peer: str
    task: str
    case: Callable[[int], Arrays]
    tolerance: float


class Cell(NamedTuple):
    """``prepare(seed)`` is not timed. It gives the call, with the data of that seed."""

    group: str  # Its cells run in turn in one process.
    size: str
    name: str
    prepare: Callable[[int], Callable[[], Any]]
    rival: Rival | None = None
    is_extra: bool = False  # Then it runs only on request.
    is_process: bool = False  # Then the result has the peak of its memory, as ``mebibytes``.

    @property
    def label(self) -> str:
        return f"{self.size}: {self.name}"
