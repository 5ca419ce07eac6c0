"""Belts, scans and posteriors."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import chdtri, expit

from jaxlim._arrays import Numeric
from jaxlim._inference.calls import as_level, sigma
from jaxlim._results.belt import Belt
from jaxlim._results.fits import Scan
from jaxlim._results.formatting import percent
from jaxlim._results.interval import Interval
from jaxlim._results.posterior import Posterior
from jaxlim.plot._axes import SHADE, axes_for, finished, guide, level, pen, plain, set_axis, styled
from jaxlim.plot._inputs import as_mark, check

RATIO = r"$-2\,\ln\,\lambda$"
_SHARES = np.union1d(np.linspace(0, 1, 801)[1:-1], expit(np.linspace(-14, 14, 201)))


def belt(
    result: Belt, *, observed: Numeric | None = None, ax: Axes | None = None, **style: Any
) -> Axes:
    """The accepted data across, for each value of the parameter up; ``observed`` marks a datum.

    A count is one unit wide. A model with several data has only `critical` values to show.

    >>> ax = jl.plot.belt(jl.unified.belt(jl.models.poisson(b=3), "s", cl=0.9), observed=6)
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('Observed count', 's')
    """
    check(result, Belt, whole=True)
    order = np.argsort(result.grid)
    grid, edges = result.grid[order], np.array([result.lower, result.upper])[:, order]
    if np.isnan(edges).all():
        if observed is not None:
            raise ValueError("observed= marks a single datum, but this belt's model has several")
        return critical(result, ax=ax, **style)
    ax, finite = axes_for(ax), edges[np.isfinite(edges)]
    is_count = finite.size > 0 and not (finite % 1).any()
    style = styled(pen(ax, style), label=f"{level(result.cl)} belt")
    if is_count:
        edges = (edges + np.array([[-0.5], [0.5]])).repeat(2, axis=1)
        grid = np.concatenate([grid[:1], ((grid[1:] + grid[:-1]) / 2).repeat(2), grid[-1:]])
        ax.locator_params("x", integer=True)
    for edge in edges:
        (line,) = ax.plot(edge, grid, **style)
        line.sticky_edges.y[:], style["label"] = grid[[0, -1]], None
    if observed is not None:
        ax.axvline(as_mark(observed), color="black", label="Observed")
    # An open side is shaded far past the frame, and takes no part in the axes' limits.
    limits, reach = ax.dataLim.frozen(), 1e3 * (abs(finite).max(initial=0) or 1)
    ax.fill_betweenx(grid, *edges.clip(-reach, reach), color=style["color"], alpha=SHADE, lw=0)
    ax.dataLim.set(limits)
    ax.autoscale_view()
    ax.set_xlabel("Observed count" if is_count else "Observed value")
    set_axis(ax, "y", result.poi, result.grid)
    return finished(ax, loc="lower right")


def critical(result: Belt, *, ax: Axes | None = None, **style: Any) -> Axes:
    """A belt's critical values along the parameter. On a `scan`, the crossings are the ends.

    >>> belt = jl.unified.belt(jl.models.poisson(b=3), "s", cl=0.9, grid=[0, 1, 2])
    >>> jl.plot.critical(belt).get_ylabel()
    'Critical value'
    """
    check(result, Belt, whole=True)
    ax, order = axes_for(ax), np.argsort(result.grid)
    style = styled(pen(ax, style), label=f"Critical value, {level(result.cl)}")
    for values in result.critical.reshape(len(order), -1)[order].T:
        (line,) = ax.plot(result.grid[order], values, **style)
        line.sticky_edges.x[:] = result.grid[order[[0, -1]]]
        style["label"] = None
    set_axis(ax, "x", result.poi, result.grid)
    ax.set_ylabel(ax.get_ylabel() or "Critical value")
    return finished(ax)


def scan(result: Scan, *, cl: Any = None, ax: Axes | None = None, **style: Any) -> Axes:
    """-2 ln of the profile likelihood ratio, with Wilks' two-sided threshold at each ``cl``.

    By default those are one and two sigma; ``cl=[]`` draws none. A failed fit leaves a gap.

    >>> scan = jl.profile.scan(jl.models.poisson(b=3), {"n": 6}, "s", np.linspace(0, 12))
    >>> print(f"{jl.plot.scan(scan, cl=0.9).lines[-1].get_ydata()[0]:.3f}")
    2.706
    """
    check(result, Scan)
    levels = [as_level(each) for each in np.ravel(sigma([1, 2]) if cl is None else cl)]
    ax, grid = axes_for(ax), np.asarray(result.grid).reshape(-1, np.shape(result.grid)[-1])[0]
    order = np.argsort(grid)
    for line in ax.plot(grid[order], result.statistic.reshape(-1, len(grid)).T[order], **style):
        line.sticky_edges.x[:], line.sticky_edges.y[:] = grid[order[[0, -1]]], [0]
    ax.update_datalim([(grid[0], 0)])
    set_axis(ax, "x", result.poi, grid)
    # The labels go above the minimum, where the curve is not.
    ends = ax.xaxis.get_transform().transform(
        np.append(np.ravel(result.estimate)[0], ax.get_xlim())
    )
    across = np.nan_to_num(np.interp(ends[0], ends[1:], [0, 1]), nan=0.5).clip(0.15, 0.85)
    for each in levels:
        guide(ax, chdtri(1, 1 - each), level(each), across)
    ax.set_ylabel(RATIO)
    return finished(ax)


def _shown_range(result: Posterior, interval: Interval | None) -> tuple[float, float]:
    """All but the far tails, and a bound if it is near."""
    first, far_low, low, high, far_high, last = result.quantile([0, 5e-4, 0.1, 0.9, 1 - 5e-4, 1])
    ends = np.array([max(far_low, 4 * low - 3 * high), min(far_high, 4 * high - 3 * low)])
    if interval is not None:
        marks = np.append(ends, interval.pieces[np.isfinite(interval.pieces)])
        ends = np.array([marks.min(), marks.max()])
    room = 0.2 * np.ptp(ends)
    return first if ends[0] - room < first else ends[0], last if last < ends[1] + room else ends[1]


def posterior(
    result: Posterior, interval: Interval | None = None, *, ax: Axes | None = None, **style: Any
) -> Axes:
    """The density, shaded over an ``interval``; for a discrete parameter, the probabilities.

    >>> inputs = jl.models.poisson(b=3), {"n": 6}, "s"
    >>> shortest = jl.bayesian.interval(*inputs, cl=0.9)
    >>> jl.plot.posterior(jl.bayesian.posterior(*inputs), shortest).get_ylabel()
    'Posterior density'
    """
    check(result, Posterior, whole=True)
    if interval is not None:
        check(interval, Interval, whole=True)
        if interval.poi != result.poi:
            raise ValueError(f"the interval is for {interval.poi!r}, not for {result.poi!r}")
    ax, x, middle = axes_for(ax), np.unique(result.quantile(_SHARES)), result.median
    style = pen(ax, style)
    shade = {"color": style["color"], "alpha": SHADE, "linewidth": 0}
    label = None if interval is None else plain(f"{percent(float(interval.cl))} interval")
    jump = result.cdf(middle) - result.cdf(np.nextafter(middle, -np.inf))
    if np.isclose(jump, result.density(middle), rtol=1e-3, atol=0) and jump > 0:
        (line,) = ax.plot(x, result.density(x), **styled(style, marker="o", linestyle="none"))
        ax.vlines(x, 0, result.density(x), color=style["color"])
        if interval is not None:
            inside = x[interval.contains(x)]
            width = 0.8 * np.diff(x).min() if len(x) > 1 else 0.8
            ax.bar(inside, result.density(inside), width, label=label, **shade)
        ax.set_ylabel("Posterior probability")
    else:
        low, high = _shown_range(result, interval)
        x = np.union1d(np.linspace(low, high, 400), x[(x > low) & (x < high)])
        heights = result.density(x)
        if heights.argmax() in (0, 1, len(x) - 2, len(x) - 1):  # It may be infinite at a bound.
            tallest = 2 * result.density(result.quantile(np.linspace(0.15, 0.85))).max()
            x = x[(heights <= tallest) & ((heights > 0) | ((x > low) & (x < high)))]
        (line,) = ax.plot(x, result.density(x), **style)
        line.sticky_edges.x[:] = low, high
        for ends in [] if interval is None else interval.pieces.clip(x[0], x[-1]):
            piece = np.union1d(ends, x[(x > ends[0]) & (x < ends[1])])
            ax.fill_between(piece, result.density(piece), label=label, **shade)
            label = None
        ax.set_ylabel("Posterior density")
    line.sticky_edges.y[:] = [0]
    ax.update_datalim([(middle, 0)])
    ax.set_xlabel(plain(result.poi))
    return finished(ax)
