"""The root of a profile statistic along one parameter, with as few fits as possible."""

from collections.abc import Callable

import numpy as np

from jaxlim._arrays import Numeric, select
from jaxlim._inference.profiling import Profile
from jaxlim._numerics.objective import UNCONVERGED, Minimum
from jaxlim._run.flow import HOST

Walker = Callable[[Numeric, Numeric], tuple[Numeric, Numeric]]
"""From values and starting points, to the signed roots (NaN if a fit failed) and the fits."""

_NEIGHBOURS = 4  # On each side.
_NEAR = 0.05  # Of the distance from the first value: further from every fit, a new one is made.
_NEAR_OUTSIDE = 1e-3  # Beyond the last fit, nothing would show a kink.
_TOLERANCE = 1e-6


def signed_roots(profile: Profile, values: Numeric, fits: Minimum) -> Numeric:
    xp, best, (poi,) = profile.fitter.flow.xp, profile.peak.best, profile.held
    rise = xp.where(xp.isnan(fits.cost), xp.inf, fits.cost - best.cost)
    root = xp.where(values < best.x[poi], -1, 1) * xp.sqrt(2 * xp.clip(rise, 0, 1e200))
    return xp.where((fits.state == UNCONVERGED) | (rise < -1e-6), xp.nan, root)


def _fitted(profile: Profile, values: Numeric, starts: Numeric) -> tuple[Numeric, Numeric]:
    xp = profile.fitter.flow.xp
    guesses = xp.stack([starts, xp.broadcast_to(profile.peak.best.x, starts.shape)], axis=1)
    fits = profile.fits(values[:, None], guesses)
    return signed_roots(profile, values, fits), select(fits.converged, fits.x, starts)


def _well_spaced(nodes: np.ndarray, value: float) -> np.ndarray:
    """The nearest first, without those so close together that they would magnify rounding."""
    kept: list[float] = []
    for node in nodes[np.argsort(abs(nodes - value))]:
        if all(abs(node - other) > 0.1 * abs(node - value) for other in kept):
            kept.append(node)
    return np.array(kept)


class _Table:
    """Keeps every fit. They start later ones, and stand in for them where that is accurate."""

    def __init__(self, profile: Profile, value: float, point: np.ndarray) -> None:
        self._profile, self._first = profile, float(value)
        self._nodes: dict[float, tuple[float, np.ndarray]] = {self._first: (0.0, point)}

    def _on_bounds(self, nodes: np.ndarray) -> np.ndarray:
        """Which fitted parameters are, at each node. The root bends where that changes."""
        points = np.array([self._nodes[node][1] for node in nodes])
        lower, upper = self._profile.fitter.model.box
        return np.delete((points == lower) | (points == upper), self._profile.held, axis=1)

    def _estimate(self, value: float) -> tuple[float, np.ndarray]:
        """The root, or NaN if it needs a fit; and the parameters."""
        if value in self._nodes:
            return self._nodes[value]
        known = np.array(sorted(self._nodes))
        place = int(known.searchsorted(value))
        x = _well_spaced(known[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS], value)
        # A distant node changes no estimate, and so would pass for convergence.
        x = x[(abs(x - value) <= value - self._first) | (np.arange(len(x)) < 2)]
        rows = np.array([np.append(*self._nodes[node]) for node in x])
        estimates = [rows[0]]
        for order in range(1, len(x)):  # Neville's scheme, with the nearest nodes first.
            share = ((value - x[:-order]) / (x[order:] - x[:-order]))[:, None]
            rows = rows[:-1] + share * (rows[1:] - rows[:-1])
            estimates.append(rows[0])
        distance = abs(x[0] - value)
        bounds = self._on_bounds(np.append(x[:_NEIGHBOURS], known[max(place - 1, 0) : place + 1]))
        is_smooth = (bounds == bounds[0]).all() and not self._profile.fitter.has_kinks
        reach = (_NEAR if place < len(known) else _NEAR_OUTSIDE) * is_smooth
        if distance > max(reach, _TOLERANCE) * (value - self._first):
            is_safe = len(x) > 1 and distance < 2 * abs(x[1] - x[0])
            return np.nan, estimates[int(is_safe)][1:]
        changes = abs(np.diff([estimate[0] for estimate in estimates]))
        is_accurate = len(changes) > 2 and changes[-2:].max() < _TOLERANCE * abs(rows[0, 0])
        return rows[0, 0] if is_accurate else np.nan, estimates[min(len(x) - 1, 2)][1:]

    def __call__(self, values: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        roots, points = map(np.array, zip(*map(self._estimate, values.tolist()), strict=True))
        if (new := np.flatnonzero(np.isnan(roots))).size:
            roots[new], points[new] = _fitted(self._profile, values[new], points[new])
            for row in new[abs(roots[new]) < 1e50]:
                self._nodes[float(values[row])] = roots[row], points[row]
        return roots, points


def walker(profile: Profile, value: Numeric, point: Numeric, needs_fits: bool) -> Walker:
    """``point`` is the fit at ``value``, the lowest one, whose root is not needed."""
    if profile.fitter.flow is HOST and not needs_fits:
        return _Table(profile, value, point)
    return lambda values, starts: _fitted(profile, values, starts)
