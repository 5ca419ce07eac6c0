"""Regions in two parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from jaxlim._inference.calls import check_option
from jaxlim._options import checks_options
from jaxlim._results.region import Region
from jaxlim.plot._axes import axes_for, finished, level, pen, plain, styled
from jaxlim.plot._inputs import check

_MAPS = {"statistic": "Test statistic", "critical": "Critical value", "pvalue": "p-value"}
_DASHES = "solid", "dashed", "dotted", "dashdot"


def _shadow(one: Region, kept: list[int]) -> Region:
    """The values of two parameters that are accepted with some value of the others."""
    excess = np.moveaxis(one._excess, kept, (0, 1))
    excess = np.fmin.reduce(excess.reshape(*excess.shape[:2], -1), axis=-1)
    fields = {name: tuple(getattr(one, name)[i] for i in kept) for name in ("pois", "axes")}
    return one._with(_excess=excess, _scales=tuple(one._scales[i] for i in kept), **fields)


def _edge(ax: Axes, flat: Region, shade: float, style: dict[str, Any]) -> None:
    curves = flat.contours
    gap = np.full((1, 2), np.nan)
    (line,) = ax.plot(*np.vstack([gap, *(np.vstack([curve, gap]) for curve in curves)]).T, **style)
    # Where a region meets the end of its map, so does the frame.
    line.sticky_edges.x[:], line.sticky_edges.y[:] = (axis[[0, -1]] for axis in flat.axes)
    if shade and curves:
        path = Path.make_compound_path(*(Path(curve) for curve in curves))
        ax.add_artist(PathPatch(path, facecolor=style["color"], alpha=shade, linewidth=0))


def _choices(ax: Axes, flat: Region, rank: int, style: dict[str, Any]) -> None:
    """A bar for each choice of a discrete parameter, or with two of those a dot for each pair."""
    x, y = np.where(flat._excess < 0, np.meshgrid(*flat.axes, indexing="ij"), np.nan)
    across, up = (axis.is_continuous for axis in flat._axes)
    if across or up:
        x, y = (np.insert(v.T if across else v, 0, np.nan, axis=1) for v in (x, y))
        style.update(linewidth=8 / (1 + rank) ** 1.5, linestyle="solid", solid_capstyle="butt")
    else:
        style.update(marker="o", markersize=10 / (1 + rank), linestyle="none")
    ax.plot(x.ravel(), y.ravel(), **style)


def _map(ax: Axes, result: Region, kept: list[int], show: str) -> None:
    values = getattr(result, show).transpose(kept).T
    norm = LogNorm(max(np.nanmin(values), 1e-3 * (1 - result.cl)), 1) if show == "pvalue" else None
    # Far outside, the statistic would take up the whole range of colours.
    top = 3 * np.nanmax(abs(result.critical)) if show == "statistic" else np.inf
    limits: dict[str, Any] = {"vmax": top} if top < np.nanmax(values) else {}
    nodes = (result.axes[i] for i in kept)
    mesh = ax.pcolormesh(*nodes, values, norm=norm, shading="gouraud", rasterized=True, **limits)
    ax.figure.colorbar(mesh, ax=ax, label=_MAPS[show], extend="max" if limits else "neither")


@checks_options
def region(
    result: Region,
    pois: Sequence[str] | None = None,
    *,
    fill: bool = True,
    show: str | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The edge at each level, and the best fit.

    ``pois`` names the two axes; further parameters are projected out. ``show`` puts the map of
    "statistic", "critical" or "pvalue" behind the region of one level.

    >>> region = jl.profile.region(jl.models.on_off(tau=2), {"on": 6, "off": 2}, ("s", "b"), cl=0.9)
    >>> jl.plot.region(region, ("b", "s")).get_xlabel()
    'b'
    """
    check(result, Region, whole=True)
    pois = result.pois[:2] if pois is None else tuple(pois)
    if len(set(pois)) != 2 or len(pois) != 2 or not set(pois) <= set(result.pois):
        raise ValueError(f"pois must be two of {result.pois}, not {pois}")
    kept = [result.pois.index(name) for name in pois]
    levels = [result[i] for i in np.argsort(result.cl)] if np.ndim(result.cl) else [result]
    if show is not None:
        check_option("show", show, _MAPS)
        if len(levels) > 1 or len(result.pois) > 2:
            raise ValueError("a map needs two parameters and one level: take region[i]")
    ax = axes_for(ax)
    for axis, name, index in zip("xy", pois, kept, strict=True):
        ax.set(**{f"{axis}label": plain(name)})
        if result._axes[index].is_log:
            ax.set(**{f"{axis}scale": "log"})
    if show is not None:
        _map(ax, levels[0], kept, show)
        style = styled(style, color="tab:red")
    style = pen(ax, style)
    name = style.pop("label", None)
    for rank, one in enumerate(levels):
        flat = _shadow(one, kept)
        notes = [name, level(one.cl), "projected" * (len(one.pois) > 2), "empty" * bool(one.empty)]
        looks = styled(style, linestyle=_DASHES[rank % 4], label=", ".join(filter(None, notes)))
        if all(axis.is_continuous for axis in flat._axes):
            _edge(ax, flat, 0.16 * (fill and show is None), looks)
        else:
            _choices(ax, flat, rank, looks)
    is_first = not any(line.get_gid() == "best" for line in ax.lines)
    best = [result.estimate[name] for name in pois]
    marker: dict[str, Any] = {
        "marker": "+",
        "markersize": 10,
        "markeredgewidth": 1.5,
        "gid": "best",
    }
    ax.plot(*best, color="black", linestyle="none", label="Best fit" * is_first, **marker)
    return finished(ax)
