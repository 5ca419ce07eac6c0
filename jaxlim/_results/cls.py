"""The results of the CLs method, which carry the values expected without a signal."""

from typing import Any

import numpy as np

from jaxlim._arrays import Numeric, namespace
from jaxlim._results.interval import Interval
from jaxlim._results.pvalue import PValue

# As columns of a table.
BAND = "expected_minus2", "expected_minus1", "expected", "expected_plus1", "expected_plus2"


def _band(expected: Numeric) -> str:
    return "\n  expected, from -2 to +2 sigma: " + ", ".join(f"{v:.4g}" for v in expected)


class CLsValue(PValue):
    """A CLs test. ``expected`` has five values, from -2 to +2 sigma, so the smallest is first.

    ``clsb`` is the tail probability under the tested hypothesis, and ``clb`` under the other one.

    >>> result = jl.cls.pvalue(jl.models.poisson(b=3), {"n": 0}, {"s": 2})
    >>> print(f"{result.value:.4f} = {result.clsb:.5f} / {result.clb:.5f}")
    0.1353 = 0.00674 / 0.04979
    """

    _static = ("method", "symbol")

    def __init__(
        self,
        log_value: Numeric,
        *,
        symbol: str,
        log_tails: tuple[Numeric, Numeric],
        expected: Numeric,
        expected_error: Numeric,
        **fields: Any,
    ) -> None:
        super().__init__(log_value, one_sided=np.True_, **fields)
        self.symbol, (self.log_clsb, self.log_clb) = symbol, log_tails
        self.expected, self.expected_error = expected, expected_error

    @property
    def clsb(self) -> Numeric:
        return namespace(self).exp(self.log_clsb)

    @property
    def clb(self) -> Numeric:
        return namespace(self).exp(self.log_clb)

    def _summary(self) -> str:
        text = super()._summary().removeprefix("p")
        if self.symbol == "CLs":  # A ratio of tails has no Gaussian equivalent.
            text = text.partition(" (")[0] + f" (from {self.toys:,} toys)" * bool(self.toys)
        return self.symbol + text + _band(self.expected)


class CLsLimit(Interval):
    """A CLs upper limit. ``expected`` has five limits, from -2 to +2 sigma.

    >>> result = jl.cls.interval(jl.models.poisson(b=3), {"n": 0}, "s", cl=0.95)
    >>> print(f"{result.upper:.3f} {result.expected[2]:.3f}")
    2.996 5.395
    """

    def __init__(
        self, *pieces: Numeric, expected: Numeric, expected_error: Numeric, **fields: Any
    ) -> None:
        super().__init__(*pieces, **fields)
        self.expected, self.expected_error = expected, expected_error

    def _summary(self) -> str:
        return super()._summary() + _band(self.expected)
