"""The axes on which a region is mapped."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxlim._arrays import as_float, check_size, is_traced, require
from jaxlim._inference.calls import as_level, is_allowed
from jaxlim._inference.profiling import Profile, surveyed
from jaxlim._inference.ratio_interval import may_have_gaps
from jaxlim._model.model import Model
from jaxlim._neyman.pieces import positive_pieces
from jaxlim._regions.lattice import MOST_AXES, Lattice, axis_length

MOST_GRID_POINTS = 4_000_000
_SHARE_OF_GAPS = 0.2
_SPAN_WHERE_OPEN = 30  # Times the distance from the fit to the nearest change of one sigma.
_DECADES_WHERE_OPEN = 4


class Request(NamedTuple):
    """A call's parameters of interest, and its grid if it has one."""

    names: tuple[str, ...]
    held: tuple[int, ...]
    continuous: tuple[bool, ...]
    grid: Lattice | None

    @classmethod
    def checked(cls, model: Model, pois: Any, grid: Any) -> "Request":
        if (
            isinstance(pois, str)
            or not isinstance(pois, Sequence)
            or not all(isinstance(name, str) for name in pois)
            or len(set(pois)) < max(len(pois), 2)
        ):
            raise ValueError(
                "a region needs two or more different parameters, such as ('a', 'b'), "
                f"not {pois!r}: for one, use interval()"
            )
        if is_traced(model, grid):
            raise TypeError("a region adapts to its data, so it cannot run under jit, vmap or grad")
        held = tuple(map(model.layout.index, pois))
        continuous = tuple((~model.layout.flags("discrete")[list(held)]).tolist())
        if grid is not None:
            axes = _checked_grid(model, pois, grid)
            return cls(tuple(pois), held, continuous, Lattice(axes, continuous, 0))
        if sum(continuous) > MOST_AXES:
            raise ValueError(
                f"a region in more than {MOST_AXES} continuous parameters needs a grid="
            )
        return cls(tuple(pois), held, continuous, None)

    def lattice(self, model: Model, axis: Any) -> Lattice:
        """``axis(index, length)`` gives the values of a continuous parameter."""
        length = axis_length(sum(self.continuous))
        axes = [
            axis(index, length) if continuous else np.unique(model.choices[name])
            for name, index, continuous in zip(self.names, self.held, self.continuous, strict=True)
        ]
        return Lattice.coarsest(axes, self.continuous)


def _checked_grid(model: Model, pois: Sequence[str], grid: Any) -> tuple[np.ndarray, ...]:
    if isinstance(grid, Mapping):
        grid = [grid[name] for name in pois] if set(grid) == set(pois) else []
    if not isinstance(grid, Sequence | np.ndarray) or len(grid) != len(pois):
        raise ValueError(f"the grid must give a list of values for each of {tuple(pois)}")
    axes = []
    for name, values in zip(pois, grid, strict=True):
        values = as_float(values, f"the grid of {name!r}")
        if values.ndim != 1 or len(values) < 2 or not (np.diff(values) > 0).all():
            raise ValueError(f"the grid of {name!r} must be two or more values in increasing order")
        require(np.isfinite(values), values, f"the grid of {name!r}", "it must be finite")
        is_allowed(model, model.layout.index(name), values)
        axes.append(values)
    if np.prod([float(len(axis)) for axis in axes]) > MOST_GRID_POINTS:
        raise ValueError(f"a grid can have at most {MOST_GRID_POINTS:,} points")
    return tuple(axes)


def as_levels(cl: Any) -> np.ndarray:
    """One level, or a list of them."""
    levels = as_float(cl, "cl")
    if is_traced(levels) or levels.ndim > 1 or not levels.size:
        raise ValueError("cl must be a concrete number or a list of numbers")
    check_size(levels.size, "cl", 100, "levels")
    for level in levels.ravel():
        as_level(level)
    return levels


class Shadows:
    """The observed profile along each parameter of interest: the regions' projections."""

    def __init__(self, profile: Profile, request: Request) -> None:
        self._request, self._curves = request, {}
        fitter, _, peak = profile
        surveys = []
        for index in np.compress(request.continuous, request.held).tolist():
            if may_have_gaps(fitter):
                found, survey = surveyed(fitter, index)
                peak = found.peak if found.peak.best.cost < peak.best.cost - 1e-9 else peak
            else:
                survey = Profile(fitter, (index,), peak).survey(rounds=2)
            surveys.append((index, survey))
        self.profile = profile._replace(peak=peak)
        seeds = [peak.maxima.x[peak.maxima.cost < peak.best.cost + 50]]
        for index, survey in surveys:
            x, rows = np.unique(survey.x[:, index], return_index=True)
            root = np.sqrt(2 * (survey.cost[rows] - peak.best.cost).clip(0))
            root = np.nan_to_num(root, nan=1e3).clip(0, 1e3)
            self._curves[index] = x, root
            dips = (np.diff(root, prepend=np.inf) < 0) & (np.diff(root, append=np.inf) > 0)
            seeds.append(survey.x[rows][dips & (root < 10)])
        self.seeds = np.concatenate(seeds)[:, request.held]

    def lattice(self, height: float) -> Lattice:
        """Axes that hold every point where the root of the statistic is below ``height``."""
        model = self.profile.fitter.model
        return self._request.lattice(model, lambda index, length: self._axis(index, length, height))

    def _axis(self, index: int, length: int, height: float) -> np.ndarray:
        model, best = self.profile.fitter.model, self.profile.peak.best.x[index]
        (x, root), is_log = self._curves[index], model.layout.flags("log")[index]
        pieces = positive_pieces(x, height - root)
        pieces = pieces if len(pieces) else x[[[0, -1]]]
        rises = abs(x - best)[abs(root - root[[0, -1]].min()) > 0.5]
        reach = _SPAN_WHERE_OPEN * (rises[rises > 0].max() if (rises > 0).any() else np.ptp(x))
        lower, upper = model.box.lower[index], model.box.upper[index]
        if pieces[0, 0] == x[0] and lower == -np.inf:
            pieces[0, 0] = max(pieces[0, 0], min(best, pieces[0, 1]) - reach)
        if pieces[-1, 1] == x[-1] and upper == np.inf:
            pieces[-1, 1] = min(pieces[-1, 1], max(best, pieces[-1, 0]) + reach)
        if is_log and pieces[0, 0] <= 0:
            pieces[0, 0] = pieces[0, 1] / 10**_DECADES_WHERE_OPEN
        ends = np.log(pieces.ravel()) if is_log else pieces.ravel()
        # Narrow islands get nodes too, and wide gaps only a few.
        widths = np.diff(ends)
        widths[::2] = np.maximum(widths[::2], widths[::2].sum() / (4 * len(pieces)))
        widths[1::2] = np.minimum(widths[1::2], _SHARE_OF_GAPS * widths[::2].sum())
        marks = np.append(0, widths.cumsum())
        axis = np.interp(np.linspace(0, marks[-1], length), marks, ends)
        axis = np.exp(axis) if is_log else axis
        axis[[0, -1]] = pieces[0, 0], pieces[-1, 1]
        return axis
