"""One pass through a table: each block is checked, computed and written."""

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import jaxlim as jl
from jaxlim._jobs.long_call import run_as_job
from jaxlim._results.status import ON_BOUND
from jaxlim._run.progress import Meter, current_meter
from jaxlim.cli._table.header import Header
from jaxlim.cli._table.intervals import FIELDS, Recipe, intervals
from jaxlim.cli._table.numbers import Numbers
from jaxlim.cli._table.rows import Block
from jaxlim.cli._table.writing import Writer
from jaxlim.cli.experiments import RULES
from jaxlim.cli.options import note

MOST_NAMED = 50
MOST_PLOTTED = 2000
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)


class _Share(Meter):
    """Shows a block's work as its characters' share of the file."""

    def __init__(self, whole: Meter, characters: int) -> None:
        super().__init__("", 0.0)
        self._whole, self._characters, self._shown = whole, characters, 0

    def advance(self, amount: int) -> None:
        self._done += amount
        self.reach(self._done / max(self._total, 1))

    def reach(self, fraction: float) -> None:
        step = max(int(min(fraction, 1) * self._characters) - self._shown, 0)
        self._shown += step
        self._whole.advance(step)


@contextlib.contextmanager
def _progress_of(block: Block) -> Iterator[None]:
    if (whole := current_meter.get()) is None:
        yield
        return
    token = current_meter.set(share := _Share(whole, block.characters))
    try:
        yield
    finally:
        current_meter.reset(token)
    share.reach(1)


def _status(code: float, pieces: float) -> str:
    status = jl.Status(int(code)) & ~ON_BOUND
    words = [str(bit.name).lower() for bit in status]
    state = "failed" if status & jl.Status.FAILURES else "ok" if pieces else "empty"
    return " ".join([state, *words])


class Pass:
    """``constants`` are the quantities that options give; ``running`` are a long call's options."""

    def __init__(
        self,
        header: Header,
        numbers: Numbers,
        constants: Mapping[str, float],
        recipe: Recipe,
        running: Mapping[str, Any],
        writer: Writer,
    ) -> None:
        self._header, self._numbers, self._constants = header, numbers, constants
        self._recipe, self._running, self._writer = recipe, running, writer
        self.rows = self.bad_rows = self._blocks = self._notes = 0
        self._first, self._first_lines = np.zeros((0, len(FIELDS))), list[int]()

    def _note(self, line: int, text: str) -> None:
        self._notes += 1
        if self._notes <= MOST_NAMED:
            note(f"line {line}: {text}")

    def _values(self, block: Block) -> tuple[dict[str, np.ndarray], dict[int, str]]:
        """The quantities of every row, and the first fault of each bad row."""
        places, columns, faults = self._header.places, block.columns, dict(block.faults)
        self._numbers.learn((columns[place] for place in places.values()), columns)
        values = {k: np.full(len(block.lines), float(v)) for k, v in self._constants.items()}
        for quantity, place in places.items():
            name, rule = self._header.names[place].strip(), RULES[quantity]
            values[quantity], unread = self._numbers.read(columns[place])
            for row in np.flatnonzero(~rule.holds(values[quantity])).tolist():
                broken = f"is {columns[place][row].strip()}, but it must be {rule.text}"
                faults.setdefault(row, f"{name} {unread.get(row, broken)}")
        if "trials" in values:
            for row in np.flatnonzero(values["passed"] > values["trials"]).tolist():
                faults.setdefault(row, "more events passed than there are trials")
        return values, faults

    def _computed(self, values: dict[str, np.ndarray]) -> tuple[np.ndarray, dict[int, str]]:
        self._blocks += 1
        call = {**self._recipe._asdict(), **self._running, "the table": values}
        if folder := call["checkpoint"]:
            call["checkpoint"] = folder / f"block-{self._blocks}"
        return run_as_job("jaxlim table", call, functools.partial(intervals, self._recipe, values))

    def add(self, block: Block) -> None:
        for line in block.hidden:
            self._note(line, "it starts with #, so it was skipped as a comment")
        if not block.lines:
            return
        if any(_TOTAL.fullmatch(column[-1]) for column in block.columns):
            self._note(
                block.lines[-1], "it looks like a row of totals, and was read like any other"
            )
        values, faults = self._values(block)
        good = np.delete(np.arange(len(block.lines)), list(faults))
        numbers = np.full((len(block.lines), len(FIELDS)), np.nan)
        with _progress_of(block):
            numbers[good], refusals = self._computed({k: v[good] for k, v in values.items()})
        faults |= {int(good[row]): text for row, text in refusals.items()}
        numbers[list(faults), :2] = int(jl.Status.BAD_INPUT), 0

        kinds, places = np.unique(2 * numbers[:, 0] + (numbers[:, 1] > 0), return_inverse=True)
        status = np.array([_status(*divmod(kind, 2)) for kind in kinds], object)[places].tolist()
        codes = numbers[:, 0].astype(int) & int(jl.Status.FAILURES)
        for row in np.flatnonzero(codes).tolist():
            if row in faults:
                status[row] = f"line {block.lines[row]}: {faults[row]}"
            cause = faults.get(row) or " ".join(jl.Status(int(codes[row])).describe())
            self._note(block.lines[row], cause)
        shown = [FIELDS.index(name) for name in self._recipe.fields]
        self._writer.add(block.columns, numbers[:, shown], status)
        self.rows += len(codes)
        self.bad_rows += int(np.count_nonzero(codes))
        room = MOST_PLOTTED - len(self._first)
        self._first = np.concatenate([self._first, numbers[:room]])
        self._first_lines += block.lines[:room]

    def draw(self, axes: Any) -> None:
        """The outermost ends of the first rows."""
        if self.rows > MOST_PLOTTED:
            note(f"the plot shows the first {MOST_PLOTTED:,} of {self.rows:,} rows")
        status, pieces, lower, upper, estimate = self._first.T[:5]
        found = jl.Interval(
            np.stack([lower, upper], axis=-1)[:, None],
            np.minimum(pieces, 1).astype(int),
            poi="mu" if self._recipe.kind == "gaussian" else "s",
            bounds=(-np.inf, np.inf),
            estimate=estimate,
            cl=np.full(len(status), self._recipe.cl),
            status=status.astype(int),
            procedure=self._recipe.method,
        )
        jl.plot.intervals(found, at={"line": self._first_lines}, ax=axes)
