"""A cell's row of the table."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.launch import Peers
from benchmarks.sizes.cell import Cell, Rival
from benchmarks.sizes.meter import Compiling, Timing, timed

HEADER = (
    "| Input | Call | First | Compiling | Warm | Peak MiB | Peer, warm | Ratio | Notes |\n"
    "|---|---|--:|--:|--:|--:|---|--:|---|"
)
_PEER_CALLS = {"iminuit": 6}  # The others are slow, and get a first call and a warm one.


def _time(seconds: float) -> str:
    if not seconds:
        return "< 4 ms"  # A tick of the CPU's clock.
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


@dataclass
class Row:
    size: str
    name: str
    notes: list[str] = field(default_factory=list)
    timing: Timing | None = None
    peer: tuple[str, float] | None = None
    passed: bool = True

    def fail(self, note: str) -> None:
        self.notes.append(note)
        self.passed = False

    def __str__(self) -> str:
        own, peer = [""] * 4, [""] * 2
        if timing := self.timing:
            compiling = "" if timing.compiling < 0.005 else f"{timing.compiling:.2f} s"
            own = [_time(timing.first), compiling, _time(timing.warm), f"{timing.mebibytes:,.0f}"]
            if self.peer:
                name, seconds = self.peer
                peer = [f"{name} {_time(seconds)}", f"{seconds / timing.warm:.3g}"]
        return f"| {' | '.join([self.size, self.name, *own, *peer, '; '.join(self.notes)])} |"


def _compare(row: Row, rival: Rival, results: list[Any], peers: Peers) -> None:
    cases = [rival.case(seed) for seed in range(_PEER_CALLS.get(rival.peer, 2))]
    if not (theirs := peers.run(rival.peer, rival.task, cases)):
        if peers.failures:
            row.fail(f"{rival.peer} BROKE: {peers.failures.pop().splitlines()[-1]}")
        return
    gaps = [
        abs(value - (result.params[name] if name == "s" else getattr(result, name)))
        for result, answer in zip(results, theirs.answers, strict=False)
        for name, value in answer.items()
    ]
    if np.isnan([value for answer in theirs.answers for value in answer.values()]).any():
        row.notes.append(f"{rival.peer} fails")
    elif np.max(gaps) <= rival.tolerance:
        row.peer = rival.peer, theirs.cpu
    else:
        row.fail(f"DIFFERS from {rival.peer} by {np.max(gaps):.2g}")


def measured(cell: Cell, compiling: Compiling, cap: float, peers: Peers) -> Row:
    row = Row(cell.size, cell.name)
    try:
        row.timing, results = timed(cell, compiling, cap)
    except ValueError as error:
        row.notes.append(f"refused: {error!s:.60}...".replace("|", "/"))
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and "memory" not in str(error).lower():
            raise
        row.notes.append("over the cap on memory")
    else:
        row.notes += row.timing.notes
        if cell.rival:
            _compare(row, cell.rival, results, peers)
    return row
