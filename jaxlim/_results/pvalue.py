"""The result of a test."""

from typing import Any, ClassVar

import jax.scipy.special
import numpy as np

from jaxlim._arrays import Numeric, is_traced
from jaxlim._results.formatting import quote
from jaxlim._results.status import Result


class PValue(Result):
    """The probability of data at least as extreme as those observed.

    ``error`` is the numerical error of ``value``, and ``statistic`` the observed test statistic.

    >>> jl.profile.pvalue(jl.models.on_off(tau=2), {"on": 6, "off": 2}, {"s": 0})
    p = 0.007977 (2.41 sigma)
    """

    _static: ClassVar[tuple[str, ...]] = ("method",)

    def __init__(
        self,
        log_value: Numeric,
        *,
        statistic: Numeric,
        one_sided: Numeric,
        status: Numeric,
        method: str,
        error: Numeric = 0.0,
        toys: Numeric = 0,
        failed_toys: Numeric = 0,
    ) -> None:
        self.log_value, self.error, self.statistic = log_value, error, statistic
        self.one_sided, self._status, self.method = one_sided, status, method
        self.toys, self.failed_toys = toys, failed_toys

    @property
    def value(self) -> Numeric:
        return (jax.numpy if is_traced(self) else np).exp(self.log_value)

    @property
    def sigma(self) -> Any:
        """The Gaussian equivalent: one-sided for a one-sided test or a null on a bound."""
        log_tail = self.log_value - (1 - self.one_sided) * np.log(2)
        if is_traced(self):
            return -jax.scipy.special.ndtri(jax.numpy.exp(log_tail))
        from scipy.special import ndtri_exp

        return 0.0 - ndtri_exp(log_tail)

    def _summary(self) -> str:
        value, error = float(self.value), float(self.error)
        text = quote(value, max(1e-3 * value * (error == 0), 0.5 * error, 1e-4 * value))
        size = format(self.sigma, ".2f" if abs(self.sigma) < 1e4 else ".3g")
        if self.toys:
            return f"p = {text} +- {error:.2g} ({size} sigma, from {self.toys:,} toys)"
        return f"p = {value:.4g} ({size} sigma)"
