"""A likelihood that is known as a table of -2 ln L along one parameter."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlim._arrays import Node, Numeric, as_float, as_number, check_size, is_traced, require
from jaxlim._model.distribution import Distribution
from jaxlim._model.model import Model
from jaxlim._model.parameter import Parameter
from jaxlim._options import checks_options
from jaxlim._results.fits import Scan

MOST_POINTS = 1_000_000
LEAST_RISE = 9.0  # Of the statistic, at an edge that is no physical bound: three sigma.
_FEWEST_CELLS = 256  # Tables are padded, so that most share their compiled code.


def _points_of(scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    """A scan's grid and statistic, with the best fit as one more point."""
    if not scan.is_single:
        raise TypeError("a tabulated likelihood needs one concrete scan, not a batch")
    if not scan.ok:
        raise ValueError(f"the scan failed. {' '.join(scan.status.describe())}")
    grid, best = np.unique(scan.grid), float(scan.estimate)
    margin = 1e-6 * (grid[-1] - grid[0])
    if not grid[0] - margin <= best <= grid[-1] + margin:
        raise ValueError(
            f"the scan goes from {grid[0]:g} to {grid[-1]:g}, but the best fit is at {best:g}: "
            "scan a grid that holds it"
        )
    after = np.searchsorted(grid, best)
    # A point very near another would only bring in the fits' rounding.
    if 0 < after < len(grid):
        left, right = grid[after - 1 : after + 1]
        if min(best - left, right - best) > 0.05 * (right - left):
            return np.append(scan.grid, best), np.append(scan.statistic, 0.0)
    return scan.grid, scan.statistic


def _checked(grid: Any, statistic: Any) -> tuple[np.ndarray, np.ndarray]:
    grid, statistic = as_float(grid, "the grid"), as_float(statistic, "the statistic")
    if is_traced(grid, statistic):
        raise TypeError("a table needs concrete values: build the model outside jit and grad")
    if grid.ndim != 1 or grid.shape != statistic.shape:
        raise ValueError(
            "the grid and the statistic must be two lists of the same length, not of shapes "
            f"{grid.shape} and {statistic.shape}"
        )
    check_size(len(grid), "a table", MOST_POINTS, "points")
    require(np.isfinite(grid), grid, "grid", "it must be finite")
    require(statistic > -np.inf, statistic, "statistic", "it must be -2 ln of a likelihood")
    nodes, firsts, owners = np.unique(grid, return_index=True, return_inverse=True)
    agrees = np.isclose(statistic, statistic[firsts][owners], rtol=1e-12, atol=1e-6)
    require(agrees, grid, "grid", "that value comes twice, with different statistics")
    values = statistic[firsts]
    (possible,) = np.nonzero(values < np.inf)
    if len(possible) < 3:
        raise ValueError(
            f"a table needs at least 3 points with a finite statistic, not {len(possible)}"
        )
    inner = slice(possible[0], possible[-1] + 1)
    for node in nodes[inner][values[inner] == np.inf]:
        raise ValueError(
            f"the statistic is infinite at {node:g}, but it can be so only at the ends"
        )
    return nodes[inner], values[inner] - values.min()


def _without_ringing(slopes: np.ndarray, secants: np.ndarray) -> np.ndarray:
    """A spline's slopes, limited so that it only rises or falls where the points do.

    A cubic is monotone if its slopes are 0 to 3 times its secant. The cells that may hold an
    extremum are left free, so a smooth table keeps its spline, and a kink makes no false dips.
    """
    three = np.column_stack([secants[:-2], secants[1:-1], secants[2:]])
    (cells,) = np.nonzero((three >= 0).all(axis=1) | (three <= 0).all(axis=1))
    low, high = np.sort([0 * three[cells, 1], 3 * three[cells, 1]], axis=0)
    slopes = slopes.copy()
    for ends in (cells + 1, cells + 2):
        slopes[ends] = slopes[ends].clip(low, high)
    return slopes


class Spline(Node):
    """-2 ln L between the points of a table, and NaN outside them."""

    _static = ("log", "is_cut")

    def __init__(self, grid: Any, statistic: Any, log: bool) -> None:
        from scipy.interpolate import CubicHermiteSpline, CubicSpline

        grid, values = _checked(grid, statistic)
        require(not log or grid[0] > 0, grid[0], "the grid's start", "log=True needs it positive")
        nodes = np.log(grid) if log else grid
        slopes = CubicSpline(nodes, values)(nodes, 1)
        slopes = _without_ringing(slopes, np.diff(values) / np.diff(nodes))
        cells = np.column_stack([nodes[:-1], CubicHermiteSpline(nodes, values, slopes).c.T])
        spare = max(_FEWEST_CELLS, 1 << (len(cells) - 1).bit_length()) - len(cells)
        self.cells = np.pad(cells, [(0, spare), (0, 0)], mode="edge")
        self.lower, self.upper, self.lowest = grid[0], grid[-1], grid[values.argmin()]
        self.log, self.rises = bool(log), values[[0, -1]]
        self.is_cut = False, False  # Whether each edge stands in for a bound that is not there.

    @property
    def has_one_dip(self) -> bool:
        from scipy.interpolate import PPoly

        cells = np.unique(self.cells, axis=0)
        edges = np.append(cells[:, 0], np.log(self.upper) if self.log else self.upper)
        curve = PPoly(cells[:, 1:].T, edges)
        turns = curve.derivative().roots(extrapolate=False)
        if np.isnan(turns).any():  # A flat stretch, on which a fit would stop.
            return False
        steps = np.diff(curve(np.unique([edges[0], *turns, edges[-1]])))
        return not (np.diff(np.sign(steps)) < 0).any()

    def __call__(self, x: Numeric) -> Array:
        position, cells = jnp.log(x) if self.log else x, jnp.asarray(self.cells)
        cell = jnp.searchsorted(cells[1:, 0], position, side="right", method="scan_unrolled")
        left, *coefficients = cells[cell]
        value = coefficients[0]
        for coefficient in coefficients[1:]:
            value = value * (position - left) + coefficient
        return jnp.where((x >= self.lower) & (x <= self.upper), value, jnp.nan)

    def __repr__(self) -> str:
        return f"<table from {self.lower} to {self.upper}>"


class Tabulated(Distribution):
    """The likelihood of data that are not at hand. Its datum is the weight of the table."""

    lowest = 0.0

    def __init__(self, statistic: Numeric) -> None:
        self.statistic = statistic

    def log_prob(self, x: Numeric) -> Array:
        return -0.5 * x * self.statistic

    def convexity_terms(self) -> None:
        return None

    @property
    def support(self) -> None:
        return None

    @property
    def can_sample(self) -> bool:
        return False


def _bound(spline: Spline, side: int, given: Numeric | None) -> Numeric:
    """A physical bound, or else the edge, if what lies beyond it can be done without."""
    name, edge = ("lower", "upper")[side], (spline.lower, spline.upper)[side]
    if given is not None:
        given = as_number(given, name)
        is_inside = (given >= spline.lower) & (given <= spline.upper)
        require(is_inside, given, name, f"the table goes from {spline.lower} to {spline.upper}")
        return given
    if spline.rises[side] < LEAST_RISE - 1e-6 and not (side == 0 and edge == 0):
        raise ValueError(
            f"the table ends at {edge:g}, where the statistic has risen by only "
            f"{spline.rises[side]:.3g}: it must reach {LEAST_RISE:g}. Scan further, or if that "
            f"edge is a physical bound, say {name}={edge:.17g}"
        )
    return edge


def _tabulated(spline: Spline, **parameter: Numeric) -> dict[str, Any]:
    return {"table": Tabulated(spline(*parameter.values()))}


@checks_options
def tabulated(
    grid: Scan | Numeric,
    statistic: Numeric | None = None,
    *,
    name: str | None = None,
    lower: Numeric | None = None,
    upper: Numeric | None = None,
    log: bool = False,
) -> Model:
    """A likelihood from a `Scan`, or from a ``grid`` and the ``statistic`` -2 ln L on it.

    Its data are ``{"table": 1}``, the weight of the table. Its parameter has the scan's name, or
    ``name``, or else ``"s"``. Nothing is extrapolated: the table's edges are the parameter's
    bounds, so the statistic must have risen by 9 there, except at a lower edge of 0 or at a
    physical bound ``lower`` or ``upper``. ``log`` interpolates on a logarithmic axis.

    >>> model = jl.models.tabulated([0, 2, 4, 7], [9, 1, 1, 16])
    >>> jl.profile.interval(model, {"table": 1}, "s", cl=jl.sigma(1))
    s in [2.000, 4.000] at 68.27 % CL
    """
    if isinstance(grid, Scan) != (statistic is None):
        raise TypeError("give a scan, such as jl.load(path), or else a grid and its statistic")
    if isinstance(grid, Scan):
        name, (grid, statistic) = name or grid.poi, _points_of(grid)
    name = name or "s"
    if name == "spline" or set(name) & set("[]"):
        raise ValueError(f"the table's parameter cannot be called {name!r}: give it another name=")
    spline = Spline(grid, statistic, log)
    spline.is_cut = bool(lower is None and spline.lower != 0), upper is None
    lower, upper = _bound(spline, 0, lower), _bound(spline, 1, upper)
    parameter = Parameter(np.clip(spline.lowest, lower, upper), lower=lower, upper=upper, log=log)
    model = Model(_tabulated, spline=spline, **{name: parameter})
    return model.with_options(unimodal=spline.has_one_dip)
