"""Verdicts from the intervals or regions that a method gives, each outcome's built once."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxlim._arrays import take, to_host
from jaxlim._inference.fitter import Fitter
from jaxlim._model.structure import Data, structure_of
from jaxlim._neyman.ensemble import data_count
from jaxlim._neyman.memory import Memory
from jaxlim._results.region import Region
from jaxlim._results.status import Status
from jaxlim._run.lanes import map_lanes
from jaxlim._run.progress import counting
from jaxlim.studies._coverage.calls import Call, as_batch, one_of
from jaxlim.studies._coverage.groups import Study
from jaxlim.studies._coverage.judge import Judge, Table, Verdicts
from jaxlim.studies._own_methods import as_interval

QUANTITIES = ("empty", "mean_length", "mean_lower", "mean_upper")  # The estimates follow them.
_FEWEST_FOR_BATCH = 200  # Fewer data sets do not repay a compilation.
_FEWEST_FOR_TRACE = 1000
_CHECKS = 8
_MOST_RETRIES = 100


class _Ends(NamedTuple):
    pieces: Any  # (data sets, pieces, 2), padded with NaN.
    ok: Any
    estimate: Any

    @classmethod
    def of(cls, answer: Any) -> "_Ends":
        if isinstance(answer, Region):
            raise TypeError("the method gives a region, so poi must be a tuple of names")
        interval = as_interval(answer, "", np.nan)
        return cls(interval.pieces, interval.ok, interval.estimate)

    @classmethod
    def joined(cls, parts: list["_Ends"]) -> "_Ends":
        pieces = np.full(
            (sum(len(part.ok) for part in parts), max(1, *(p.pieces.shape[1] for p in parts)), 2),
            np.nan,
        )
        start = 0
        for part in parts:
            pieces[start : (start := start + len(part.ok)), : part.pieces.shape[1]] = part.pieces
        return cls(pieces, *(np.concatenate([part[i] for part in parts]) for i in (1, 2)))

    def table(self, values: np.ndarray) -> Table:
        low, high = np.moveaxis(self.pieces, -1, 0)
        inside = (
            np.minimum(values - a[:, None], b[:, None] - values)
            for a, b in zip(low.T, high.T, strict=True)
        )
        margins = functools.reduce(np.fmax, inside, np.array(-np.inf))
        lower, upper = np.fmin.reduce(low, axis=1), np.fmax.reduce(high, axis=1)
        length = np.nansum(high - low, axis=1)
        quantities = np.column_stack([np.isnan(lower), length, lower, upper, self.estimate])
        ok = self.ok[:, None]
        return Table(np.where(ok, margins, np.nan), np.where(ok, quantities, np.nan))


class _Building(Judge):
    description = "from the method's result for each data set"
    failure = Status.END_NOT_FOUND
    is_pure = False  # The user's function need not be safe in threads.

    def __init__(self, study: Study, call: Call) -> None:
        self.study, self.call, self._memory = study, call, Memory()
        self.repeats = all(kind.discrete for kind in structure_of(study.model).values())

    def singly(self, read: Callable[[Any], Any], batch: Data, rows: Any) -> list[Any]:
        def job(row: int) -> Any:
            try:
                return read(self.call(self.study.model, one_of(batch, row)))
            except Exception as error:
                error.add_note(f"jl.coverage called the method with data = {one_of(batch, row)}")
                raise

        return list(counting(job, rows))


class Intervals(_Building):
    """In batches if the method has ``batch=``, compiled if JAX can trace it, or else singly."""

    def __init__(self, study: Study, call: Call) -> None:
        super().__init__(study, call)
        self._known: list[_Ends] = []
        self._together: Callable[[Data], _Ends] | None = None
        self._may_trace = True

    def _alone(self, batch: Data, rows: Any) -> _Ends:
        def read(answer: Any) -> _Ends:
            ends = to_host(_Ends.of(answer))
            if np.ndim(ends.ok):
                raise ValueError("the method must return one interval for one data set")
            return take(ends, None)

        return _Ends.joined(self.singly(read, batch, rows))

    def _traced(self, batch: Data, count: int) -> Callable[[Data], _Ends] | None:
        """Traced anew for each study, since the function may read variables that have changed."""
        rows = np.linspace(0, count - 1, _CHECKS).astype(int)
        expected, model = self._alone(batch, rows), self.study.model

        def kernel(_: None, data: Data) -> _Ends:
            return _Ends.of(self.call(model, data))

        together = functools.partial(map_lanes, kernel, None)
        try:
            found = together(take(batch, rows))
        except Exception:  # Whatever a function does with a tracer, it has just worked without.
            return None
        first, second = np.split(_Ends.joined([found, expected]).pieces, 2)
        return together if np.allclose(first, second, 1e-5, 0, equal_nan=True) else None

    def _build(self, data: Data) -> _Ends:
        model, count = self.study.model, data_count(data)
        batch = as_batch(model, data)
        if "batch" in self.call.options:
            if count >= _FEWEST_FOR_BATCH:
                self._together = lambda sets: _Ends.of(self.call(model, sets, batch=True))
        elif self._may_trace and count >= _FEWEST_FOR_TRACE and not structure_of(model).lists:
            self._together, self._may_trace = self._traced(batch, count), False
        if self._together is None:
            return self._alone(batch, range(count))
        ends = self._together(batch)
        if not 0 < (failed := np.flatnonzero(~ends.ok)).size <= _MOST_RETRIES:
            return ends
        # Alone, a data set gets finer integrals and any number of pieces.
        rows, parts = np.arange(count), [ends]
        for row in failed:
            try:
                parts.append(self._alone(batch, [row]))
            except ValueError:  # What a batch flags, a single call may refuse.
                continue
            rows[row] = count + len(parts) - 2
        return take(_Ends.joined(parts), rows)

    def _remembered(self, data: Data) -> _Ends:
        def numbers(new: Data) -> np.ndarray:
            self._known = [_Ends.joined([*self._known, self._build(new)])]
            return np.arange(len(self._known[0].ok))[-data_count(new) :]

        rows = self._memory.recall(numbers, data)
        return take(self._known[0], rows)

    def at(self, fitter: Fitter, point: np.ndarray, values: np.ndarray) -> Verdicts:
        build = self._remembered if self.repeats else self._build
        return lambda data, needed: build(data).table(values[:, 0])


class Regions(_Building):
    def __init__(self, study: Study, call: Call) -> None:
        super().__init__(study, call)
        self._values = study.tested
        self._columns = {tuple(value): column for column, value in enumerate(self._values)}

    def _read(self, region: Any) -> np.ndarray:
        """The margins, then the quantities."""
        if not isinstance(region, Region):
            raise TypeError(
                f"for several parameters the method must return a jl.Region: {region!r}"
            )
        estimates = [region.estimate[name] for name in self.call.poi]
        try:
            inside = region.contains(dict(zip(self.call.poi, self._values.T, strict=True)))
        except ValueError:  # It failed, or its map ends short of a value.
            return np.full(len(self._values) + len(QUANTITIES) + len(estimates), np.nan)
        return np.concatenate([2.0 * inside - 1, [region.empty, *[np.nan] * 3], estimates])

    def _build(self, data: Data) -> np.ndarray:
        batch = as_batch(self.study.model, data)
        return np.array(self.singly(self._read, batch, range(data_count(data))))

    def at(self, fitter: Fitter, point: np.ndarray, values: np.ndarray) -> Verdicts:
        columns = [self._columns[tuple(value)] for value in values]

        def verdicts(data: Data, needed: np.ndarray) -> Table:
            found = self._memory.recall(self._build, data) if self.repeats else self._build(data)
            return Table(found[:, columns], found[:, len(self._values) :])

        return verdicts
