"""The posterior of a function of the parameters.

The nodes that integrate over the other parameters trace lines along the one that matters most.
Each short segment of a line spreads its probability evenly over the values that it passes.
"""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr, ndtri

from jaxlim._bayes.credible import shares
from jaxlim._bayes.density import Density
from jaxlim._bayes.intervals import cuts_of, plan_for, quality
from jaxlim._bayes.marginal import Marginal, marginalise
from jaxlim._bayes.tabulate import tabulate
from jaxlim._bayes.target import Target
from jaxlim._inference.strategy import Strategy
from jaxlim._results.status import Status, flag
from jaxlim._run.flow import HOST
from jaxlim.studies._derived.quantity import Found, Quantity

_REACH = 6.5  # In standard deviations.
_POINTS, _MOST_POINTS, _NUMBERS_AT_ONCE = 1 << 19, 1 << 23, 1 << 23
_FEWEST_ROWS, _MOST_ROWS, _KNOTS = 128, 1 << 15, 257
_GOAL = 2e-3  # For the error of an end, over the central 68 % range.
HIGHEST_LEVEL = 1 - 1e-7


class _Lines(NamedTuple):
    below: np.ndarray  # The probability below each row of the leading parameter.
    values: np.ndarray  # (rows, estimates, nodes)
    weights: np.ndarray  # They sum to 1 in each row.

    def segments(self, stride: int) -> tuple[np.ndarray, ...]:
        """The lowest and highest value of each, its probability, and the estimate it is part of."""
        below, values, weights = (part[::stride] for part in self)
        masses = 0.5 * (weights[:-1] + weights[1:]) * np.diff(below)[:, None, None]
        used = masses > 1e-16
        first, second = values[:-1][used], values[1:][used]
        return np.fmin(first, second), np.fmax(first, second), masses[used], np.nonzero(used)[1]


def _lines(quantity: Quantity, density: Density, marginal: Marginal) -> _Lines:
    nodes = marginal.rule.log_weights.size * (
        len(marginal.modes.x) if marginal.has_nuisances else 1
    )
    rows = 8 * (int(np.clip(_POINTS // nodes, _FEWEST_ROWS, _MOST_ROWS)) // 8)
    u = density.quantile(HOST, ndtr(np.linspace(-_REACH, _REACH, rows + 1)))
    if len(marginal.modes.x) > 1:  # Quantiles leave the space between two maxima empty.
        u = np.sort(np.append(u, np.linspace(u[0], u[-1], rows // 2)))
    held, model = density.table.stretch.at(u)[0][:, None], marginal.target.model
    below = np.maximum.accumulate(density.share.at(u)[0])
    if not marginal.has_nuisances:
        return _Lines(below, quantity.at(model, held)[:, None, None], np.ones((len(u), 1, 1)))
    at_once = max(_NUMBERS_AT_ONCE * len(marginal.rule.nodes) // (nodes * len(model.start)), 1)
    parts = []
    for start in range(0, len(u), at_once):
        blocks = marginal.nodes(HOST, held[start : start + at_once])
        parts.append(np.concatenate([(quantity.at(model, x), logs) for x, logs in blocks], axis=-1))
    values, logs = np.concatenate(parts, axis=1)
    weights = np.exp(logs - logs.max((1, 2), keepdims=True))
    return _Lines(below, values, np.nan_to_num(weights / weights.sum((1, 2), keepdims=True)))


def _knots(low: np.ndarray, high: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Rough quantiles, with more values in any wide space between them."""
    some = np.s_[:: 1 + 2 * (len(low) >> 18)]
    order = np.argsort(middles := (0.5 * low + 0.5 * high)[some])
    below = np.cumsum(masses[some][order]) / masses[some].sum()
    knots = np.interp(ndtr(np.linspace(-_REACH, _REACH, _KNOTS)), below, middles[order])
    knots = np.unique([low.min(), *knots, high.max()])
    knots = knots[np.isfinite(knots)]
    sizes = np.diff(knots)
    is_wide = sizes[1:-1] > 2 * np.minimum(sizes[:-2], sizes[2:])
    more = np.linspace(knots[1:-2][is_wide], knots[2:-1][is_wide], 9)
    return np.unique(np.append(knots, more))


def _below(knots: np.ndarray, segments: tuple[np.ndarray, ...], estimates: int) -> np.ndarray:
    """For each estimate, the probability below each knot."""
    low, high, masses, owners = segments
    size = len(knots) + 1
    first, last = np.searchsorted(knots, low, "right"), np.searchsorted(knots, high)
    whole = np.bincount(owners * size + last, masses, estimates * size).reshape(estimates, size)
    counts = np.maximum(last - first, 0)
    cut = np.repeat(np.arange(len(low)), counts)
    knot = np.arange(len(cut)) - (np.cumsum(counts) - counts - first)[cut]
    parts = masses[cut] * np.nan_to_num((knots[knot] - low[cut]) / (high - low)[cut], nan=1.0)
    partial = np.bincount(owners[cut] * size + knot, parts, estimates * size)
    below = whole.cumsum(axis=1) + partial.reshape(estimates, size)
    return below[:, :-1] / below[:, -1:]


def _pieces(knots: np.ndarray, below: np.ndarray, kind: str, cl: float) -> tuple[np.ndarray, float]:
    """The interval and the mode."""
    z, firsts = np.unique(
        ndtri(np.maximum.accumulate(below).clip(0, 1)).clip(-8, 8), return_index=True
    )
    curve = PchipInterpolator(z, knots[firsts])

    def quantile(share: np.ndarray) -> np.ndarray:
        return curve(ndtri(share.clip(0, 1)).clip(z[0], z[-1]))

    # Cells of equal probability, and finer ones in the tails.
    grid = np.concatenate([[0], ndtr(np.linspace(-_REACH + 0.5, _REACH - 0.5, 20001)), [1]])
    x, masses = quantile(grid), np.diff(grid)
    heights = masses / np.diff(x)
    order = np.argsort(-np.nan_to_num(heights))
    reliable = order[(grid[order] > 1e-4) & (grid[order + 1] < 1 - 1e-4)][0]
    mode = (
        knots[0]
        if grid[reliable] < 2e-4
        else knots[-1]
        if grid[reliable] > 1 - 2e-4
        else x[reliable]
    )
    central = quantile(shares("central" if kind == "shortest" else kind, np.float64(cl)))[None]
    if kind != "shortest":
        return central, mode
    starts = (1 - cl) * np.linspace(0, 1, 20001)
    ends = np.column_stack([quantile(starts), quantile(starts + cl)])
    lengths = ends[:, 1] - ends[:, 0]
    if lengths.max() < 1.001 * lengths.min():  # The density is flat.
        return central, mode
    chosen = np.zeros(len(masses), bool)
    chosen[order[: np.searchsorted(masses[order].cumsum(), cl) + 1]] = True
    if np.diff(x)[chosen].sum() > 0.99 * lengths.min():
        return ends[lengths.argmin()][None], mode
    # Cuts that follow each other closely are noise in the density.
    kept: list[int] = []
    for cut in np.flatnonzero(np.diff(chosen, prepend=False, append=False)):
        is_noise = kept and x[cut] - x[kept[-1]] < 2e-3 * np.diff(x)[chosen].sum()
        kept = kept[:-1] if is_noise else [*kept, int(cut)]
    return x[kept].reshape(-1, 2), mode


def _interval(lines: _Lines, kind: str, cl: float) -> tuple[Found, float]:
    """Also the length of the central 68 % range."""
    estimates, segments = lines.values.shape[1], lines.segments(1)
    is_defined = ~np.isnan(segments[0])
    if (undefined := segments[2][~is_defined].sum()) > 1e-6 * (1 - cl):
        raise ValueError(f"the function is NaN on a share {undefined:.2g} of the posterior")
    segments = tuple(part[is_defined] for part in segments)
    knots = _knots(*segments[:3])
    if len(knots) < 4:
        return Found.failure(Status.INTEGRAL_FAILED), np.nan
    each = _below(knots, segments, estimates)
    shares_of_mass = np.bincount(segments[3], segments[2], estimates) / segments[2].sum()
    pieces, mode = _pieces(knots, below := shares_of_mass @ each, kind, cl)

    def outer_ends(below: np.ndarray) -> np.ndarray:
        return _pieces(knots, below, kind, cl)[0].ravel()[[0, -1]]

    ends = pieces.ravel()[[0, -1]]
    coarse = outer_ends(shares_of_mass @ _below(knots, lines.segments(2), estimates))
    some = np.unique([*range(0, len(knots), 2), len(knots) - 1])
    sparse = _pieces(knots[some], below[some], kind, cl)[0].ravel()[[0, -1]]
    # With every other row or knot, the error is about four times as large.
    error = np.hypot(coarse - ends, sparse - ends) / 3
    if estimates > 1:
        error = np.hypot(
            error, np.std(list(map(outer_ends, each)), axis=0) / (estimates - 1) ** 0.5
        )
    scale = float(np.diff(np.interp([0.16, 0.84], below, knots))[0])
    is_extreme = np.interp(ends, knots, below) * [1, -1] + [0, 1] < 1e-8
    is_zero = np.isin(pieces, ends[is_extreme]) & (abs(pieces) < 1e-6 * scale)
    mode = 0.0 if is_zero.any() and abs(mode) < 1e-6 * scale else mode
    return Found(np.where(is_zero, 0.0, pieces), mode, tuple(is_extreme), error, 0), scale


def credible_range(
    target: Target, quantity: Quantity, strategy: Strategy, kind: str, cl: float, seed: int
) -> Found:
    """The values of the function that hold the posterior probability ``cl``."""
    model = target.model
    first = int(model.layout.flags("discrete").argmin())
    marginal = marginalise(HOST, target, strategy, (first,), seed)
    if marginal.modes.status & Status.BAD_INPUT:
        return Found.failure(Status.BAD_INPUT)
    influences = quantity.influences(model, marginal.modes.x[0], marginal.modes.width[0])
    if not influences.any():
        raise ValueError("the function must depend on a continuous parameter: use jl.bayesian")
    if (index := int(influences.argmax())) != first:
        marginal = marginalise(HOST, target, strategy, (index,), seed)
    table, marginal = tabulate(HOST, marginal, plan_for(target, index), min(cl, 1 - cl))
    if table.status:
        return Found.failure(table.status)
    notes = quality(marginal, table.noise)
    notes |= flag(np.isfinite(cuts_of(HOST, table)).any(), Status.TAIL_CUT)
    sides, marginal = np.array([kind != "upper", kind != "lower"]), marginal.for_averages()
    while True:
        found, scale = _interval(_lines(quantity, Density.of(table), marginal), kind, cl)
        error, finer = np.where(sides, found.error, 0), marginal.finer()
        is_rough = (
            error > _GOAL * np.maximum(scale, abs(found.pieces.ravel()[[0, -1]] - found.estimate))
        ).any()
        if (
            not is_rough
            or finer is None
            or finer.rule.log_weights.size * _FEWEST_ROWS > _MOST_POINTS
        ):
            status = found.status or notes | flag(is_rough, Status.INTEGRAL_ROUGH)
            return found._replace(error=error, status=status)
        marginal = finer
