"""Results as rows."""

import csv
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from jaxlim._arrays import is_traced
from jaxlim._results.comparison import Comparison
from jaxlim._results.status import Result, Status
from jaxlim._storage.atomic import PathLike, as_path, write_atomically
from jaxlim._storage.spreadsheets import as_text
from jaxlim.export._columns import Columns, columns_of, with_axes

Results: TypeAlias = Result | Sequence[Result] | Mapping[Any, Result]


class Rows(NamedTuple):
    keys: pd.DataFrame
    values: pd.DataFrame
    methods: list[str]


def _flat(result: Result, columns: Columns, labels: Mapping[str, Any]) -> Rows:
    """``labels`` have the shape of the batch, or are one value."""
    codes, places = np.unique(result._status, return_inverse=True)
    names = [", ".join(str(bit.name).lower() for bit in Status(int(code))) for code in codes]
    state = {"ok": result.ok, "status": np.array(names, object)[places]}
    for name in labels.keys() & columns.keys.keys():
        raise ValueError(f"the result has a column {name!r} already: give at= another name")
    keys = {name: with_axes(v, columns.depth) for name, v in labels.items()} | columns.keys
    values = columns.values | {name: with_axes(v, columns.depth) for name, v in state.items()}
    shape = np.broadcast_shapes(*map(np.shape, [*keys.values(), *values.values()]))
    frames = (
        pd.DataFrame(
            {name: np.broadcast_to(v, shape).ravel() for name, v in part.items()},
            pd.RangeIndex(np.prod(shape, dtype=int)),
        )
        for part in (keys, values)
    )
    return Rows(next(frames), next(frames), [getattr(result, "method", "")])


def _labels(at: Mapping[str, Any] | None, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """By default, the rows of a batch or a list are numbered."""
    if at is None:
        names = ["index"] if len(shape) == 1 else [f"index{axis}" for axis in range(len(shape))]
        return dict(zip(names, np.indices(shape), strict=True))
    labels = {str(name): np.asarray(values) for name, values in at.items()}
    for name, values in labels.items():
        if values.shape not in ((), shape):
            raise ValueError(f"at[{name!r}] has shape {values.shape}, but the results have {shape}")
    return {name: np.broadcast_to(values, shape) for name, values in labels.items()}


def _rows_of_one(result: Any, at: Mapping[str, Any] | None, outer: dict[str, Any]) -> Rows:
    if is_traced(result):
        raise TypeError("only concrete results can be exported: do it outside jit and grad")
    if isinstance(result, Comparison):
        outer = outer | _labels(at, ())
        return _joined(
            [_rows_of_one(v, {}, outer | {"method": k}) for k, v in result.intervals.items()]
        )
    columns = columns_of(result)
    # The points of a grid of truths name themselves.
    at = {} if at is None and columns.keys and not columns.depth else at
    return _flat(result, columns, outer | _labels(at, np.shape(result._status)))


def _joined(parts: list[Rows]) -> Rows:
    if not parts:
        raise ValueError("there are no results to export")
    keys, values, methods = zip(*parts, strict=True)
    whole = pd.concat(values, ignore_index=True)
    last = ["ok", "status"]
    whole = whole[[*whole.columns.drop(last), *last]]
    texts = list(dict.fromkeys(text for each in methods for text in each))
    return Rows(pd.concat(keys, ignore_index=True), whole, texts)


def rows_of(results: Results, at: Mapping[str, Any] | None) -> Rows:
    """The columns that tell the rows apart, the others, and the procedures behind them."""
    if not (at is None or hasattr(at, "items")):
        raise TypeError('at must be a dict of columns, such as {"mass": [100, 200]}')
    if not isinstance(results, Mapping | list | tuple):
        return _rows_of_one(results, at, {})
    if isinstance(results, Mapping):
        names = np.fromiter(results, object, len(results))
        results, at = list(results.values()), {"name": names, **({} if at is None else at)}
    labels = _labels(at, (len(results),))
    parts = []
    for i, result in enumerate(results):
        outer = {name: values[i] for name, values in labels.items()}
        if "index" in outer and np.ndim(getattr(result, "ok", 0)):  # A batch numbers its own rows.
            outer["result"] = outer.pop("index")
        parts.append(_rows_of_one(result, None, outer))
    rows = _joined(parts)
    return rows._replace(keys=rows.keys.infer_objects())


def to_pandas(results: Results, *, at: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """A table of a result, a batch, or a list or dict of results.

    ``at`` adds columns with one value for each result, such as the mass of each limit. The
    procedures are in ``.attrs["methods"]``.

    >>> limits = jl.unified.poisson([0, 6], 3, cl=0.9)
    >>> jl.export.to_pandas(limits, at={"n": [0, 6]})[["n", "lower", "upper"]].round(2)
       n  lower  upper
    0  0   0.00   1.08
    1  6   0.15   8.47
    """
    keys, values, methods = rows_of(results, at)
    # A parameter can be called "lower" too.
    keys = keys.rename(columns={name: f"{name}_" for name in keys if name in values})
    frame = pd.concat([keys, values], axis=1)
    frame.attrs["methods"] = [text for text in methods if text]
    return frame


def _as_text(cell: Any) -> Any:
    return as_text(cell) if isinstance(cell, str) else cell


def to_csv(
    results: Results | pd.DataFrame,
    path: PathLike | None = None,
    *,
    at: Mapping[str, Any] | None = None,
) -> str | None:
    """Write the table of `to_pandas`, or a DataFrame, to ``path``; without one, return the text.

    A named index becomes a column. A text that a spreadsheet would run as a formula gets an
    apostrophe in front.

    >>> print(jl.export.to_csv(jl.combine([2], [1]), at={"label": "=x"}), end="")
    "label","value","minus","plus","chi2","count","ok","status"
    "'=x",2.0,1.0,1.0,0.0,1,True,""
    """
    if isinstance(results, pd.DataFrame) and at is not None:
        raise TypeError("at= is for results: add the columns to the DataFrame itself")
    frame = results if isinstance(results, pd.DataFrame) else to_pandas(results, at=at)
    if any(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index()

    def guarded(column: pd.Series) -> pd.Series:
        return column if pd.api.types.is_numeric_dtype(column) else column.map(_as_text)

    frame = frame.apply(guarded).rename(columns=_as_text)
    # Every text is quoted, so that no other separator splits it into cells.
    text = frame.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    if path is None:
        return text
    write_atomically(as_path(path), text.encode())
    return None
