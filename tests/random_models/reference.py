"""Likelihoods in NumPy, and their maxima by closed forms and dense scans."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

_ZOOM = np.linspace(0, 1, 5)[1:]


def poisson_deviance(count, rate):
    change = (rate - count) / np.where(count > 0, count, 1)
    logarithm = np.where(abs(change) < 0.5, np.log1p(change), np.log(rate / count))
    deviance = 2 * np.where(count > 0, count * (change - logarithm), rate)
    return np.where(rate >= 0, deviance, np.inf)


def lowest(function, grid, dips=3, rounds=14, values=None):
    """Where a function of the last axis is least: its lowest dips on the grid, each narrowed."""
    values = function(grid) if values is None else values
    grid = np.broadcast_to(grid, values.shape)
    edge = np.full((*values.shape[:-1], 1), np.inf)
    padded = np.concatenate([edge, values, edge], -1)
    depth = np.where((values < padded[..., :-2]) & (values <= padded[..., 2:]), values, np.inf)
    places = np.argsort(depth, -1)[..., :dips, None]
    grid = grid[..., None, :]
    for _ in range(rounds):
        near = (places + np.arange(-1, 2)).clip(0, grid.shape[-1] - 1)
        left, best, right = np.split(np.take_along_axis(grid, near, -1), 3, -1)
        sides = best + (left - best) * _ZOOM[::-1], best, best + (right - best) * _ZOOM
        grid = np.concatenate(sides, -1).clip(left, right)
        values = function(grid.reshape(*grid.shape[:-2], -1)).reshape(grid.shape)
        places = values.argmin(-1)[..., None]
        # A centre on an edge is repeated, and only the middle copy has both neighbours.
        places[values[..., len(_ZOOM)] <= values.min(-1)] = len(_ZOOM)
    grid, values = (a.reshape(*a.shape[:-2], -1) for a in (grid, values))
    return np.take_along_axis(grid, values.argmin(-1)[..., None], -1)[..., 0]


def on_off_background(signal, on, off, tau):
    """The root of the quadratic, in the form that does not cancel."""
    linear = on + off - (1 + tau) * signal
    root = np.sqrt((linear**2 + 4 * (1 + tau) * off * signal).clip(0))
    b = np.where(linear >= 0, (linear + root) / (2 * (1 + tau)), 2 * off * signal / (root - linear))
    return np.maximum(b, -signal)


@functools.lru_cache(maxsize=64)
def _pseudo_inverse(numbers, rows):
    design = np.frombuffer(numbers).reshape(rows, -1)
    return np.linalg.pinv(design, rcond=1e-12) * design.any(1)


def least_squares(residuals, options):
    """The best coefficients for each row of residuals, by trying every active set.

    A coefficient's options are (column, sign): free for sign 0, else of that sign, or else 0.
    """
    best = np.full(len(residuals), np.inf)
    found = np.zeros((len(residuals), len(options)))
    held = (0 * options[0][0][0], 0)
    for chosen in itertools.product(*(o if o[0][1] == 0 else [*o, held] for o in options)):
        design, signs = (np.array(part) for part in zip(*chosen, strict=True))
        x = residuals @ _pseudo_inverse(design.tobytes(), len(design))
        left = ((residuals - x @ design) ** 2).sum(1)
        better = (x * signs >= 0).all(1) & (left < best)
        best[better], found[better] = left[better], x[better]
    return found


def around(centre, width, lower=-np.inf, upper=np.inf, more=()):
    """Values that are dense near the centre, and reach the bounds or ten million widths."""
    steps = np.sinh(np.append(np.linspace(-4, 4, 81), np.linspace(-17, 17, 34)))
    values = np.concatenate([centre + width * steps, [lower, upper], more]).clip(lower, upper)
    return np.unique(values[np.isfinite(values)])


@dataclass
class Case:
    """A model with data, and the same likelihood in NumPy. Parameter 0 is the one of interest."""

    model: object
    data: dict
    grid: np.ndarray  # Resolves every dip of the profile.
    means: Callable  # Of the data, at points along the last axis.
    others: Callable  # From (case, values, data), the other parameters' best values, in columns.
    widths: dict = field(default_factory=dict)  # Of the Gaussian data; the others are counts.
    own_deviance: Callable | None = None
    error: float | None = None  # Of the estimate, where a closed form gives it.

    def deviance(self, x, data):
        """-2 ln L, up to a constant."""
        if self.own_deviance:
            return self.own_deviance(x)
        total = 0
        for key, mean in self.means(x).items():
            if key in self.widths:
                terms = ((data[key] - mean) / self.widths[key]) ** 2
            else:
                terms = poisson_deviance(data[key], mean)
            total = total + (terms.sum(-1) if np.ndim(data[key]) else terms)
        return np.where(np.isnan(total), np.inf, total)

    def fitted(self, values, data):
        return np.column_stack([values, self.others(self, values, data)])

    def profile(self, values, data=None):
        data = data or self.data
        return self.deviance(self.fitted(np.asarray(values, float), data), data)

    @functools.cached_property
    def on_grid(self):
        return self.profile(self.grid)

    @functools.cached_property
    def estimate(self):
        return float(lowest(self.profile, self.grid, values=self.on_grid))

    @functools.cached_property
    def least(self):
        return self.profile([self.estimate])[0]

    @property
    def is_well_posed(self):
        """Whether the likelihood attains its maximum, and does not only approach it far away."""
        is_open = np.isinf([self.model.box.lower[0], self.model.box.upper[0]])
        far = self.on_grid[[0, -1]][is_open]
        return np.isfinite(self.least) and not (
            (far < self.least + 1e-5).any() and self.on_grid[8:-8].min() > self.least + 1e-9
        )
