"""Intervals side by side, and the ranking of nuisance parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from jaxlim._inference.calls import check_option
from jaxlim._results.comparison import Comparison
from jaxlim._results.impacts import Impacts
from jaxlim._results.interval import Interval
from jaxlim.plot._axes import (
    GUIDE,
    axes_for,
    finished,
    level,
    name_rows,
    pen,
    plain,
    set_axis,
    styled,
)
from jaxlim.plot._inputs import check, check_count, listed, positions

_ROOMY = 40  # With more bars than this, the markers shrink.


def _title(results: list[Interval]) -> str:
    name = plain(", ".join(list(dict.fromkeys(result.poi for result in results))[:4]))
    levels = np.unique(np.concatenate([np.ravel(result.cl) for result in results]))
    return f"{name} at {level(levels[0])}" if len(levels) == 1 else name


def _bars(ax: Axes, results: list[Interval], at: np.ndarray, upright: bool, style: Any) -> None:
    """Each piece as a bar, with a cap on a closed end and an arrowhead on an open one."""
    pieces = [
        np.reshape(result.pieces, (np.size(result.ok), -1 if result.pieces.size else 0, 2))
        for result in results
    ]
    places = at.repeat(np.concatenate([np.full(len(rows), rows.shape[1]) for rows in pieces]))
    ends = np.concatenate([rows.reshape(-1, 2) for rows in pieces])
    best = np.concatenate(
        [np.ravel(np.where(r.ok & (r.piece_count > 0), r.estimate, np.nan)) for r in results]
    )
    known = np.append(ends, best)
    known = known[np.isfinite(known)] if np.isfinite(known).any() else np.zeros(1)
    room = 0.12 * (np.ptp(known) or abs(known[0]) or 1)
    reach = np.array([known.min() - room, known.max() + room])
    if not (ax.get_autoscaley_on() if upright else ax.get_autoscalex_on()):
        frame = np.sort(ax.get_ylim() if upright else ax.get_xlim())
        reach = frame + 0.02 * np.ptp(frame) * np.array([1, -1])
    shown = np.where(np.isinf(ends), ends.clip(*reach), ends)
    style = pen(ax, style)

    def put(values: np.ndarray, where: np.ndarray, **looks: Any) -> None:
        ax.plot(*(values, where)[:: -1 if upright else 1], **looks)

    gaps = np.full((len(ends), 1), np.nan)
    put(np.hstack([shown, gaps]).ravel(), places.repeat(3), **styled(style, solid_capstyle="butt"))
    dots = {"color": style["color"], "linestyle": "none", "markeredgewidth": 1.5}
    size = mpl.rcParams["lines.markersize"] * np.clip(_ROOMY / len(at), 0.2, 1)
    kinds = np.isfinite(ends), ends == -np.inf, ends == np.inf
    for marker, chosen in zip("_v^" if upright else "|<>", kinds, strict=True):
        put(
            shown[chosen], places[chosen.nonzero()[0]], marker=marker, markersize=1.3 * size, **dots
        )
    put(best, at, marker="o", markersize=size, **dots)


def comparison(
    results: Comparison | Mapping[str, Interval], *, ax: Axes | None = None, **style: Any
) -> Axes:
    """A row for each method, or each entry of a dict, with its pieces and its estimate.

    >>> names = ["profile", "unified"]
    >>> table = jl.compare(jl.models.poisson(b=3), {"n": 8}, "s", cl=0.9, methods=names)
    >>> [label.get_text() for label in jl.plot.comparison(table).get_yticklabels()]
    ['profile', 'unified']
    """
    rows = results.intervals if isinstance(results, Comparison) else results
    if not isinstance(rows, Mapping):
        raise TypeError("this plot needs a Comparison or a dict of intervals by name")
    found = listed(rows, (Interval,))
    if not all(result.is_single for result in found):
        raise ValueError("a row shows one interval: draw a batch with jl.plot.intervals")
    title, ax = _title(found), axes_for(ax)
    name_rows(ax, list(rows))
    _bars(ax, found, np.arange(len(found)), False, style)
    for row, result in enumerate(found):
        if result.empty or not result.ok:
            note, place = "empty" if result.ok else "failed", ax.get_yaxis_transform()
            ax.text(0.5, row, note, transform=place, ha="center", va="center", style="italic")
    ax.set_xlabel(title)
    return finished(ax)


def intervals(
    results: Interval | Sequence[Interval],
    *,
    at: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """A list or a batch of intervals as upright bars along ``at``, such as ``{"night": nights}``.

    >>> counts = np.arange(8)
    >>> jl.plot.intervals(jl.unified.poisson(counts, 3, cl=0.9), at={"n": counts}).get_ylabel()
    's at 90 % CL'
    """
    found = listed(results, (Interval,))
    title, (name, x) = _title(found), positions(at, sum(np.size(each.ok) for each in found))
    ax = axes_for(ax)
    _bars(ax, found, x, True, style)
    set_axis(ax, "x", name, x)
    ax.set_ylabel(title)
    return finished(ax)


def impacts(
    result: Impacts, *, most: int = 15, show: str = "impact", ax: Axes | None = None
) -> Axes:
    """The ``most`` important nuisance parameters: bars for their impacts, points for their pulls.

    ``show`` is "impact", on the limit, or "shift", of the estimate. The pulls have the upper axis.

    >>> found = jl.impacts(jl.models.on_off(tau=2), {"on": 6, "off": 2}, "s", cl=0.9)
    >>> jl.plot.impacts(found).get_xlabel()
    'Change of the limit on s'
    """
    check(result, Impacts, whole=True)
    subjects = {"impact": "limit on", "shift": "estimate of"}
    check_option("show", show, subjects)
    check_count("most", most, 10**6)
    changes = getattr(result, show)
    order = np.argsort(-abs(changes).max(axis=1, initial=0) * (show == "shift"), kind="stable")
    chosen, ax = order[:most], axes_for(ax)
    rows, changes = np.arange(len(chosen)), changes[chosen]
    name_rows(ax, [result.names[i] for i in chosen], spare=0.15 * len(rows) + 0.3)
    changes = np.where(np.isfinite(changes), changes, np.nan)
    # The bars differ in height, so that both show where they have the same sign.
    for column, sign, colour, height in (1, "+", "#7fb2e0", 0.7), (0, "-", "#f4b36f", 0.5):
        ax.barh(rows, changes[:, column], height, color=colour, label=rf"${sign}1\sigma$")
    reach = 1.15 * np.nanmax(abs(changes), initial=0) or 1
    ax.set(xlim=(-reach, reach), xlabel=f"Change of the {subjects[show]} {plain(result.poi)}")
    handles: list[Any] = ax.get_legend_handles_labels()[0]
    pulls, widths = result.pull[chosen], result.constraint[chosen]
    if np.isfinite(pulls).any():
        top, reach = ax.twiny(), max(2.0, 1.1 * np.nanmax(abs(pulls) + widths))
        handles.append(top.errorbar(pulls, rows, xerr=widths, fmt="o", color="black", label="Pull"))
        top.vlines([-1, 1], -0.6, len(rows) - 0.5, **GUIDE)
        top.set(xlim=(-reach, reach), xlabel=r"Pull, $(\hat\theta - \theta_0)/\Delta\theta$")
    ax.legend(handles=handles, loc="lower center", ncols=3, frameon=False)
    return ax
