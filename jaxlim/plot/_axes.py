"""What all plots share: axes, texts, scales and reference lines."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from jaxlim._results.formatting import percent

GUIDE: dict[str, Any] = {"color": "0.45", "linestyle": "dashed", "linewidth": 1}
SHADE = 0.25
MOST_ROWS = 200

_TEX = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"}


def axes_for(ax: Axes | None) -> Axes:
    if isinstance(ax, Axes):
        return ax
    if ax is not None:
        raise TypeError(f"ax must be one of matplotlib's Axes, not a {type(ax).__name__}")
    from matplotlib import pyplot  # It picks a backend, which those who bring axes do not need.

    return pyplot.subplots(layout="constrained")[1]


def plain(text: Any) -> str:
    """A name that matplotlib shows as it is. A legend would hide one that starts with ``_``."""
    text = re.sub("^_", " _", str(text))
    if mpl.rcParams["text.usetex"]:
        return re.sub(r"[\\^~#$%&_{}]", lambda found: _TEX.get(found[0], "\\" + found[0]), text)
    return text.replace("$", r"\$")


def level(cl: Any) -> str:
    return plain(f"{percent(float(cl))} CL")


def styled(style: Mapping[str, Any], **defaults: Any) -> dict[str, Any]:
    """The user's keywords for a line, under any of matplotlib's aliases, over the defaults."""
    return defaults | normalize_kwargs(dict(style), Line2D)


def pen(ax: Axes, style: Mapping[str, Any]) -> dict[str, Any]:
    """The user's keywords, with the next colour of the cycle unless they name one."""
    (line,) = ax.plot([], [], **style)
    line.remove()
    return styled(style, color=line.get_color())


def scale_of(grid: np.ndarray) -> Literal["log", "linear"]:
    """Logarithmic for values that are spaced so."""
    values = np.unique(grid[np.isfinite(grid)])
    if len(values) < 4 or values[0] <= 0 or values[-1] < 20 * values[0]:
        return "linear"
    steps = np.diff(values), np.diff(np.log(values))
    return (
        "log" if steps[1].std() / steps[1].mean() < steps[0].std() / steps[0].mean() else "linear"
    )


def set_axis(ax: Axes, axis: Literal["x", "y"], name: str, grid: np.ndarray) -> None:
    """With the scale and ticks that suit the grid. A scale that the user has set stays."""
    ax.set(**{f"{axis}label": plain(name)})
    if scale_of(grid) == "log":
        ax.set(**{f"{axis}scale": "log"})
    elif len(grid) > 3 and not (grid % 1).any() and getattr(ax, f"get_{axis}scale")() == "linear":
        ax.locator_params(axis, integer=True)


def guide(ax: Axes, height: float, text: str, across: float) -> None:
    """A labelled horizontal line, drawn once however many results share the axes."""
    if not any(line.get_gid() == text for line in ax.lines):
        ax.axhline(height, gid=text, zorder=1.5, **GUIDE)
        ax.annotate(
            text,
            (across, height),
            (0, 2),
            xycoords=ax.get_yaxis_transform(),
            textcoords="offset points",
            ha="center",
            va="bottom",
            color="0.3",
            fontsize="small",
        )


def name_rows(ax: Axes, names: Any, spare: float = 0) -> None:
    """Rows from the top down, with ``spare`` more at the bottom for a legend."""
    if not 0 < len(names) <= MOST_ROWS:
        raise ValueError(f"a plot has room for 1 to {MOST_ROWS} named rows, not {len(names)}")
    ax.set_yticks(range(len(names)), [plain(name) for name in names])
    ax.set_yticks([], minor=True)
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(len(names) - 0.4 + spare, -0.6)


def finished(ax: Axes, **legend: Any) -> Axes:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(**legend)
    return ax
