"""Each group of cells in a process of its own."""

import multiprocessing
import os
import signal
import warnings
from collections.abc import Collection, Iterator
from multiprocessing.connection import Connection

from benchmarks.launch import Peers
from benchmarks.sizes import commands, functions, ladders, outputs
from benchmarks.sizes.cell import Cell
from benchmarks.sizes.meter import Compiling
from benchmarks.sizes.rows import Row, measured


def all_cells() -> list[Cell]:
    """Those of a group stand together."""
    cells = [cell for part in (ladders, functions, outputs, commands) for cell in part.cells()]
    order = list(dict.fromkeys(cell.group for cell in cells))
    return sorted(cells, key=lambda cell: order.index(cell.group))


def _serve(
    labels: list[str], core: int, cap: float, peers: Collection[str], out: Connection
) -> None:
    os.sched_setaffinity(0, {core})
    warnings.simplefilter("ignore")  # A failed result shows in its row.
    cells, compiling = {cell.label: cell for cell in all_cells()}, Compiling()
    for label in labels:
        out.send(measured(cells[label], compiling, cap, Peers(peers)))


def run(cells: list[Cell], core: int, cap: float, peers: Collection[str]) -> Iterator[Row]:
    """After a cell has ended its process, the others go on in a new one."""
    context, waiting = multiprocessing.get_context("spawn"), list(cells)
    while waiting:
        rows, out = context.Pipe(duplex=False)
        labels = [cell.label for cell in waiting]
        process = context.Process(target=_serve, args=(labels, core, cap, peers, out))
        process.start()
        out.close()
        while waiting:
            cell = waiting.pop(0)
            try:
                yield rows.recv()
            except EOFError:
                process.join()
                row = Row(cell.size, cell.name)
                if process.exitcode == -signal.SIGPROF:
                    row.notes.append(f"over the cap of {cap:g} s")
                else:
                    row.fail(f"BROKE with status {process.exitcode}")
                yield row
                break
        process.join()
