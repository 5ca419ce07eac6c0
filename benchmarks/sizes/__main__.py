"""The command line."""

import argparse
import itertools
import os
import queue
import re
import sys
from concurrent.futures import ThreadPoolExecutor

from benchmarks import launch
from benchmarks.sizes import groups
from benchmarks.sizes.cell import Cell
from benchmarks.sizes.rows import HEADER, Row


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.sizes",
        description="Time every function, and the core methods at many sizes, on one core each. "
        "Exits with 1 if answers differ or a call breaks.",
    )
    add = parser.add_argument
    add("pattern", nargs="?", default="", type=re.compile, help="searched for in 'INPUT: CALL'")
    add("--all", action="store_true", help="also the slowest rows, such as toys of large models")
    add("--alone", action="store_true", help="give each row a new process")
    add("--cap", type=float, default=25, metavar="SECONDS", help="for one call (default: 25)")
    add("--no-peers", dest="peers", action="store_const", const=[], default=launch.NAMES)
    return parser.parse_args()


def main() -> int:
    args = parse()
    cells = [cell for cell in groups.all_cells() if args.pattern.search(cell.label)]
    cells = [cell for cell in cells if args.all or not cell.is_extra]
    if not cells:
        sys.exit(f"no row matches {args.pattern.pattern!r}")
    grouped = itertools.groupby(cells, lambda cell: cell.label if args.alone else cell.group)
    free: queue.SimpleQueue[int] = queue.SimpleQueue()
    for core in os.sched_getaffinity(0):
        free.put(core)

    def run(cells: list[Cell]) -> list[Row]:
        core = free.get()
        rows = list(groups.run(cells, core, args.cap, args.peers))
        free.put(core)
        return rows

    passed = True
    print(HEADER)
    with ThreadPoolExecutor(free.qsize()) as pool:
        for rows in pool.map(run, [list(group) for _, group in grouped]):
            print(*rows, sep="\n", flush=True)
            passed &= all(row.passed for row in rows)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
