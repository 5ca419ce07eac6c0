"""Observed values against the bands that are expected: CLs curves, limits and sensitivities."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxlim._inference.calls import as_level
from jaxlim._results.cls import CLsLimit, CLsValue
from jaxlim._results.interval import Interval
from jaxlim._results.sensitivity import Sensitivity
from jaxlim.plot._axes import axes_for, finished, guide, level, name_rows, plain, set_axis, styled
from jaxlim.plot._inputs import as_mark, check, listed, positions

# The columns of ``expected`` that bound each band, the outer one first.
_BANDS: list[tuple[int, int, dict[str, Any]]] = [
    (0, 4, {"color": "#f5d547", "label": r"Expected $\pm 2\sigma$", "linewidth": 0}),
    (1, 3, {"color": "#4fb264", "label": r"Expected $\pm 1\sigma$", "linewidth": 0}),
]
_MEDIAN: dict[str, Any] = {"color": "black", "linestyle": "dashed", "label": "Expected median"}
_MOST_MARKERS = 25

Limit = Interval | Sensitivity
Columns = tuple[np.ndarray, np.ndarray]  # Observed and expected.


def shared(texts: Any, what: str) -> str:
    """The one text that all results have."""
    first, *others = dict.fromkeys(texts)
    if others:
        raise ValueError(f"the results differ in their {what}: {first} and {others[0]}")
    return first


def _columns(results: list[Any], observed: str) -> Columns:
    """A row for each result, or member of a batch. What a result lacks is NaN."""
    sizes = [np.size(result.ok) for result in results]
    seen, expected = (
        np.concatenate(
            [
                np.reshape(getattr(result, name, np.full(size * width, np.nan)), (size, width))
                for result, size in zip(results, sizes, strict=True)
            ]
        )
        for name, width in ((observed, 1), ("expected", 5))
    )
    return seen[:, 0], expected


def _curves(ax: Axes, name: str, x: np.ndarray, columns: Columns, style: Any) -> None:
    x, seen, expected = (values[np.argsort(x)] for values in (x, *columns))
    if np.isfinite(seen).any():
        marker = "o" if len(x) <= _MOST_MARKERS else ""
        ax.plot(x, seen, **styled(style, color="black", marker=marker, label="Observed", zorder=3))
    if np.isfinite(expected).any():
        ax.plot(x, expected[:, 2], **_MEDIAN)
        for low, high, looks in _BANDS:
            ax.fill_between(x, expected[:, low], expected[:, high], **looks)
    for line in ax.lines:
        line.sticky_edges.x.extend(x[[0, -1]])
    set_axis(ax, "x", name, x)


def _rows(ax: Axes, names: Any, columns: Columns, style: Any) -> None:
    seen, expected = columns
    if len(names) != len(seen):
        raise ValueError("a row shows one result: give a batch at= in place of a name")
    name_rows(ax, names, spare=0.3 * len(names) + 0.4)
    rows = np.arange(len(names))
    if np.isfinite(seen).any():
        looks = styled(style, color="black", marker="o", linestyle="none", label="Observed")
        ax.plot(seen, rows, **styled(looks, zorder=3))
    if np.isfinite(expected).any():
        ax.vlines(expected[:, 2], rows - 0.3, rows + 0.3, zorder=2.5, **_MEDIAN)
        for low, high, looks in _BANDS:
            left, right = np.where(np.isfinite(expected), expected, np.nan)[:, [low, high]].T
            for bar in ax.barh(rows, right - left, 0.6, left, **looks):
                bar.sticky_edges.x.clear()


def _draw(ax: Axes | None, results: Any, at: Any, columns: Columns, title: str, style: Any) -> Axes:
    """Along ``at``, or else as rows."""
    if at is None and (isinstance(results, Mapping) or len(columns[0]) == 1):
        ax = axes_for(ax)
        _rows(ax, list(results) if isinstance(results, Mapping) else [""], columns, style)
        ax.set_xlabel(title)
        return finished(ax, loc="lower center", ncols=2)
    (name, x), ax = positions(at, len(columns[0])), axes_for(ax)
    _curves(ax, name, x, columns, style)
    ax.set_ylabel(title)
    return finished(ax)


def _limit_title(result: Limit) -> list[str]:
    if isinstance(result, Sensitivity):
        return [result.quantity[0].upper() + plain(result.quantity[1:])]
    return [f"Upper limit on {plain(result.poi)} at {level(cl)}" for cl in np.unique(result.cl)]


def limits(
    results: Limit | Sequence[Limit] | Mapping[str, Limit],
    *,
    at: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Upper limits, with the bands that CLs limits and sensitivities carry.

    A list or a batch is drawn along ``at``, such as ``{"mass": [100, 200]}``; a dict as rows.

    >>> found = [jl.cls.interval(jl.models.poisson(b=b), {"n": 2}, "s", cl=0.95) for b in (1, 3)]
    >>> jl.plot.limits(found, at={"mass": [100, 200]}).get_ylabel()
    'Upper limit on s at 95 % CL'
    """
    found = listed(results, (CLsLimit, Interval, Sensitivity))
    title = shared((text for result in found for text in _limit_title(result)), "quantity")
    return _draw(ax, results, at, _columns(found, "upper"), title, style)


def cls(
    results: CLsValue | Sequence[CLsValue] | Mapping[str, CLsValue],
    *,
    at: Mapping[str, Any] | None = None,
    cl: float | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """CLs with its expected bands along ``at``, the tested values, and a line at ``1 - cl``.

    >>> tests = [jl.cls.pvalue(jl.models.poisson(b=3), {"n": 2}, {"s": s}) for s in (1, 4, 7)]
    >>> jl.plot.cls(tests, at={"s": [1, 4, 7]}, cl=0.95).get_xlabel()
    's'
    """
    found, alpha = listed(results, (CLsValue,)), None if cl is None else float(1 - as_level(cl))
    symbol = shared((result.symbol for result in found), "kind")
    title = {"CLs": r"$\mathrm{CL_s}$", "CLs+b": r"$\mathrm{CL_{s+b}}$", "p0": "$p_0$"}[symbol]
    ax = _draw(ax, results, at, _columns(found, "value"), title, style)
    axis = "x" if ax.get_xlabel() == title else "y"
    if symbol == "p0":
        ax.set(**{f"{axis}scale": "log"})
    if alpha is not None and axis == "x":
        ax.axvline(alpha, color="tab:red", label=level(cl))
        return finished(ax, loc="lower center", ncols=2)
    if alpha is not None:
        guide(ax, alpha, level(cl), 0.12)
    return ax


def sensitivity(
    result: Sensitivity, *, observed: float | None = None, ax: Axes | None = None, **style: Any
) -> Axes:
    """The cumulative distribution of a limit or a significance, over its bands.

    >>> def tables(model, data, poi, *, cl):
    ...     return jl.unified.poisson(data["n"], 3, cl=cl)
    >>> found = jl.sensitivity(tables, jl.models.poisson(b=3), {"s": 0}, "s", cl=0.9)
    >>> jl.plot.sensitivity(found, observed=5.2).get_xlabel()
    'Upper limit on s at 90 % CL'
    """
    check(result, Sensitivity, whole=True)
    ax, (values, weights) = axes_for(ax), result._distribution()
    shares = np.append(0, weights.cumsum())
    shown = (shares[1:] > 2e-3) & (shares[:-1] < 1 - 2e-3) & np.isfinite(values)
    steps = values[shown].repeat(2), np.column_stack([shares[:-1], shares[1:]])[shown].ravel()
    ax.plot(*steps, **styled(style, color="black"))
    if np.isfinite(result.median):
        ax.axvline(result.median, **_MEDIAN)
    if observed is not None:
        ax.axvline(as_mark(observed), color="tab:red", label="Observed")
    ends = np.clip(result.expected, *ax.get_xlim())
    for low, high, looks in _BANDS:
        ax.axvspan(ends[low], ends[high], zorder=0, **looks)
    ax.set(xlabel=_limit_title(result)[0], ylabel="Cumulative probability", ylim=(0, 1.02))
    return finished(ax, loc="lower right", frameon=True, framealpha=1)
