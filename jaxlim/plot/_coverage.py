"""Coverage curves and maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TwoSlopeNorm

from jaxlim._inference.calls import check_option
from jaxlim._options import checks_options
from jaxlim._results.coverage import Coverage
from jaxlim.plot._axes import GUIDE, SHADE, axes_for, finished, level, plain, set_axis
from jaxlim.plot._inputs import check

_TITLES = {
    "value": "coverage",
    "mean_length": "mean length",
    "empty": "probability of an empty result",
}
_MOST_CURVES = 5


def _worst(
    result: Coverage, show: str, names: Sequence[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, str]:
    """Each distinct point of the named parameters, its worst value, that one's error, a title."""
    values = np.ravel(getattr(result, show))
    errors = np.ravel(getattr(result, "error" if show == "value" else f"{show}_error"))
    order = np.argsort(np.nan_to_num(values if show == "value" else -values, nan=-np.inf))
    table = np.column_stack([np.ravel(result.truth[name]) for name in names])
    points, first = np.unique(table[order], axis=0, return_index=True)
    worst = ("lowest " if show == "value" else "highest ") * (len(points) < len(table))
    return points, values[order[first]], errors[order[first]], (worst + _TITLES[show]).capitalize()


def _curve(ax: Axes, x: np.ndarray, y: np.ndarray, errors: np.ndarray, style: Any) -> None:
    if len(x) < 8:
        ax.errorbar(x, y, errors, **{"marker": "o", "linestyle": "none"} | style)
        return
    (line,) = ax.plot(x, y, **style)
    line.sticky_edges.x[:] = x[[0, -1]]
    ax.fill_between(x, y - errors, y + errors, color=line.get_color(), alpha=SHADE, linewidth=0)


def _map(ax: Axes, points: np.ndarray, values: np.ndarray, title: str, cl: Any, style: Any) -> None:
    """Red is below the level ``cl``, if there is one, and blue above."""
    if cl is not None:
        lowest = min(np.nanmin(values), cl - (1 - cl) / 2)
        style = {"cmap": "RdBu", "norm": TwoSlopeNorm(cl, lowest, 1)} | style
    x, y = map(np.unique, points.T)
    if len(x) * len(y) == len(points):
        shown: Any = ax.pcolormesh(x, y, values.reshape(len(x), -1).T, rasterized=True, **style)
        ax.set(xlim=x[[0, -1]], ylim=y[[0, -1]])
    else:
        shown = ax.scatter(points[:, 0], points[:, 1], c=values, **{"edgecolors": "0.6"} | style)
    bar = ax.figure.colorbar(shown, ax=ax, label=title)
    if cl is not None:
        bar.ax.set_yscale("linear")
        bar.ax.axhline(cl, color="black", linewidth=1)


@checks_options
def coverage(
    result: Coverage,
    along: str | Sequence[str] | None = None,
    *,
    show: str = "value",
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """A curve along one true parameter, or a map in two; a few values of the second give curves.

    By default ``along`` is what varies. Over other parameters the worst value is shown.
    ``show`` is "value", "mean_length" or "empty".

    >>> truth = {"s": np.linspace(0, 10, 50)}
    >>> found = jl.coverage(jl.profile.interval, jl.models.poisson(b=3), truth, "s", cl=0.9)
    >>> jl.plot.coverage(found).get_ylabel()
    'Coverage'
    """
    check(result, Coverage)
    check_option("show", show, _TITLES)
    ranked = dict.fromkeys(name for name in (*result.pois, *result.truth) if name in result.truth)
    if along is None:
        along = [name for name in ranked if np.ptp(result.truth[name])][:2] or list(ranked)[:1]
    names = [along] if isinstance(along, str) else list(along)
    if not 0 < len(set(names)) == len(names) <= 2 or not set(names) <= set(ranked):
        raise ValueError(f"along must name one or two of {list(ranked)[:20]}, not {along!r}")
    points, values, errors, title = _worst(result, show, names)
    ax, cl = axes_for(ax), float(result.cl) if show == "value" else None
    set_axis(ax, "x", f"True {names[0]}", points[:, 0])
    seconds = np.unique(points[:, -1])
    if len(names) == 2 and len(seconds) > _MOST_CURVES:
        set_axis(ax, "y", f"True {names[1]}", seconds)
        _map(ax, points, values, title, cl, style)
        return ax
    if len(names) == 1:
        _curve(ax, points[:, 0], values, errors, style)
    for second in seconds if len(names) == 2 else []:
        rows = points[:, 1] == second
        label = ", ".join(filter(None, [style.get("label"), plain(f"{names[1]} = {second:g}")]))
        _curve(ax, points[rows, 0], values[rows], errors[rows], style | {"label": label})
    if cl is not None and not any(line.get_gid() == level(cl) for line in ax.lines):
        ax.axhline(cl, label=f"Nominal {level(cl)}", gid=level(cl), zorder=1.5, **GUIDE)
        # An exact method's rounding errors must not fill the frame.
        ax.update_datalim([(points[0, 0], cl + side * (1 - cl) / 4) for side in (-1, 1)])
        ax.autoscale_view()
    ax.set_ylabel(title)
    return finished(ax)
