"""What an experiment can expect to find."""

import re
from typing import Any

import numpy as np

from jaxlim._arrays import Numeric, as_float, as_number, is_traced, require
from jaxlim._results.formatting import quote
from jaxlim._results.interval import Interval
from jaxlim._results.status import Result, Status, flag

BANDS = np.arange(-2.0, 3.0)  # In standard deviations.
_ONE_SIGMA_BELOW = 0.15865525393145707


def weighted_quantile(values: np.ndarray, weights: np.ndarray, levels: Any) -> Any:
    """The lowest of the ordered values at which the sum of the weights reaches each level."""
    return values[weights.cumsum().searchsorted(levels - 1e-12).clip(max=len(values) - 1)]


_HOW_COMPUTED = r"[,;] [^,;]*(exact by|pooled|toys|quadrature|Monte Carlo|improper|the status)"


def statistical_choices(procedure: str) -> list[str]:
    """Each of the procedures in a sentence, up to the clause that says how it was computed."""
    return [re.sub(f"{_HOW_COMPUTED}.*", "", text) for text in procedure.split("; or ")]


class Sensitivity(Result):
    """The distribution of a limit, or of a significance, under an assumed truth.

    ``expected`` holds five quantiles, from -2 to +2 sigma, and ``median`` is the middle one.
    ``error`` and ``expected_error`` are the numerical errors of ``mean`` and of those. ``values``
    and ``weights`` are the whole distribution, in order; under ``grad`` they are None.

    >>> model = jl.models.poisson(b=3)
    >>> print(jl.sensitivity(jl.profile.interval, model, {"s": 0}, "s", cl=0.9).expected.round(2))
    [1.35 1.83 3.81 6.63 9.3 ]
    """

    _static = ("quantity", "poi", "end", "method")

    def __init__(
        self,
        numbers: tuple[Numeric, Numeric],
        errors: np.ndarray,
        distribution: tuple[Any, Any],
        *,
        quantity: str,
        poi: str,
        end: str,
        cl: Numeric,
        bounds: np.ndarray,
        empty_rate: Numeric,
        toys: Numeric,
        status: Numeric,
        method: str,
    ) -> None:
        (self.mean, self.expected), (self.values, self.weights) = numbers, distribution
        self.error, self.expected_error = errors[0], errors[1:]
        self.quantity, self.poi, self.end, self.method = quantity, poi, end, method
        self.cl, self.bounds = cl, bounds
        self.empty_rate, self.toys, self._status = empty_rate, toys, status

    @property
    def median(self) -> Numeric:
        return self.expected[..., 2][()]

    def _distribution(self) -> tuple[np.ndarray, np.ndarray]:
        if self.values is None or is_traced(self):
            raise TypeError("only .mean, .median and .expected have gradients")
        return self.values, self.weights

    def quantile(self, level: Numeric) -> Numeric:
        """The value that a share ``level`` of the experiments do not exceed."""
        level = as_float(level, "the level")
        require((level > 0) & (level < 1), level, "the level", "it must lie between 0 and 1")
        return weighted_quantile(*self._distribution(), level)

    def probability_above(self, value: Numeric) -> Numeric:
        """The share of experiments that reach a value: for a significance, the power."""
        values, weights = self._distribution()
        above = np.append(weights[::-1].cumsum()[::-1], 0.0).clip(max=1)
        value = as_float(value, "the value")
        found = above[values.searchsorted(value)]
        return np.where(np.isnan(value) | (not self.ok), np.nan, found)[()]

    def constrain(self, interval: Interval, power: float = _ONE_SIGMA_BELOW) -> Interval:
        """The power-constrained limit (Cowan, Cranmer, Gross and Vitells, arXiv:1105.3166).

        A value stays excluded only if at least a share ``power`` of these experiments exclude it.
        The interval must come from this study's method, options and level.

        >>> model, method = jl.models.poisson(b=3), jl.profile.interval
        >>> found = jl.sensitivity(method, model, {"s": 0}, "s", cl=0.9)
        >>> print(f"{found.constrain(method(model, {'n': 0}, 's', cl=0.9)).upper:.2f}")
        1.83
        """
        if not isinstance(interval, Interval) or interval.poi != self.poi:
            raise ValueError(
                f"the {self.quantity} cannot constrain {interval!r}: it needs a jl.Interval for "
                f"{self.poi!r}"
            )
        if not np.allclose(interval.cl, self.cl, rtol=1e-9, atol=0):
            raise ValueError(f"the interval's level differs from that of the {self.quantity}")
        for procedure in statistical_choices(interval.procedure):
            if not re.search(rf"{re.escape(procedure)}({_HOW_COMPUTED}|; or |\.$)", self.method):
                raise ValueError(
                    "the study must use the interval's own method and options. The interval: "
                    f"{procedure}. The study: {self.method}"
                )
        power = float(as_number(power, "power"))
        require(np.array(0 < power < 1), power, "power", "it must lie between 0 and 1")
        side = 1 if self.end == "upper" else -1
        floor = self.quantile(power if side > 0 else 1 - power)
        raised = np.asarray(~(side * getattr(interval, self.end) >= side * floor) & interval.ok)
        pieces = interval.pieces if interval.pieces.size else np.full((1, 2), np.nan)
        count = np.asarray(interval.piece_count)
        rows, outer = np.arange(pieces.shape[-2])[:, None], np.array([side < 0, side > 0])
        is_row = (rows == (side > 0) * (count - 1).clip(0)[..., None, None]) & raised[
            ..., None, None
        ]
        # An empty interval becomes the range from the bound to the floor.
        pieces = np.where(is_row & np.isnan(pieces), self.bounds[int(side < 0)], pieces)
        moved = Status.LOWER_ON_BOUND | Status.UPPER_ON_BOUND
        return Interval(
            np.where(is_row & outer, floor, pieces),
            np.maximum(count, raised),
            poi=self.poi,
            bounds=tuple(self.bounds),
            estimate=interval.estimate,
            cl=interval.cl,
            status=(interval._status & ~int(moved))
            | flag(raised, Status.POWER_CONSTRAINED)
            | (self._status & int(Status.FAILURES)),
            procedure=f"{interval.procedure}, constrained to a power of {power:.3g}",
            error=np.where(
                raised[..., None] & outer, self.expected_error[2 - side], interval.error
            ),
            toys=interval.toys,
            failed_toys=interval.failed_toys,
        )

    def _summary(self) -> str:
        scale = np.ptp(self.expected) if np.isfinite(self.expected).all() else 0
        low2, low, median, high, high2, mean = (
            quote(float(value), max(2e-3 * scale, 0.5 * error))
            for value, error in zip(
                [*self.expected, self.mean], [*self.expected_error, self.error], strict=True
            )
        )
        return (
            f"expected {self.quantity}: median {median}, mean {mean}\n"
            f"  1 sigma: {low} to {high}; 2 sigma: {low2} to {high2}"
        )
