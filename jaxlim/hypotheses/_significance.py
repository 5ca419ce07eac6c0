"""The significance of an excess in on/off counts, in closed form."""

import jax
import numpy as np

from jaxlim._arrays import Numeric, as_float, common_shape, is_traced, require, special
from jaxlim._model.poisson_terms import poisson_log_prob, saturated
from jaxlim._model.structure import LARGEST_COUNT

_FAR_TAIL = 1e-100  # Well above underflow, and far enough out for the tail to be exponential.


def _checked(on: Numeric, off: Numeric, tau: Numeric) -> tuple[Numeric, ...]:
    if is_traced(on, off, tau):
        raise TypeError("this needs concrete values: under jit or grad use jl.profile.pvalue")
    on, off, tau = as_float(on, "on"), as_float(off, "off"), as_float(tau, "tau")
    for name, count in ("on", on), ("off", off):
        valid = (count >= 0) & (count <= LARGEST_COUNT)
        require(valid, count, name, f"a count must lie between 0 and {LARGEST_COUNT:g}")
    require((tau > 0) & (tau < np.inf), tau, "tau", "it must be finite and > 0")
    common_shape(on=on, off=off, tau=tau)
    return tuple(np.broadcast_arrays(on, off, tau))


def z_li_ma(on: Numeric, off: Numeric, tau: Numeric) -> Numeric:
    """The signed root of the profile statistic at no signal (Li and Ma's eq. 17, or Z_PL).

    ``tau`` is off over on exposure, the inverse of their alpha. The arguments broadcast.

    >>> jl.hypotheses.z_li_ma([6, 0], 2, tau=2).round(2)
    array([ 2.41, -1.27])
    """
    on, off, tau = _checked(on, off, tau)
    b = (on + off) / (1 + tau)
    # The linear terms sum to 0, but each cancels the rounding of its own mean.
    half = sum(special().rel_entr(n, mean) - (n - mean) for n, mean in ((on, b), (off, tau * b)))
    return np.sign(on * tau - off) * np.sqrt(2 * np.maximum(half, 0)) + 0.0


def z_bi(on: Numeric, off: Numeric, tau: Numeric) -> Numeric:
    """The one-sided significance of the exact binomial test of no signal, given on + off.

    Its p-value is I(1 / (1 + tau); on, off + 1), so ``on=0`` gives minus infinity. ``tau`` is off
    over on exposure. The arguments broadcast.

    >>> jl.hypotheses.z_bi([6, 1000], 2, tau=2).round(2)
    array([ 2.06, 46.51])
    """
    on, off, tau = _checked(on, off, tau)
    a, b, x, y = np.where(on == 0, 1, on), off + 1, 1 / (1 + tau), tau / (1 + tau)
    log_p, log_rest = _log_beta_tail(a, b, x, y), _log_beta_tail(b, a, y, x)
    z = np.sign(log_p - log_rest) * special().ndtri_exp(np.minimum(log_p, log_rest))
    return np.where(on == 0, -np.inf, z + 0.0)[()]


@jax.jit
def _log_beta_front(a: Numeric, b: Numeric, x: Numeric, y: Numeric) -> Numeric:
    """log(x^a y^b (a + b) / (a b B(a, b))), in a form that keeps its digits at any count."""
    n = a + b
    return poisson_log_prob(a, n * x) + poisson_log_prob(b, n * y) - saturated(n)


def _log_beta_tail(a: Numeric, b: Numeric, x: Numeric, y: Numeric) -> Numeric:
    """log I(x; a, b), where y is 1 - x."""
    tail = np.where(x < y, special().betainc(a, b, x), special().betaincc(b, a, y))
    far = tail < _FAR_TAIL
    log_tail = np.array(np.log(np.maximum(tail, _FAR_TAIL)))
    if far.any():
        a, b, x, y = (np.asarray(value)[far] for value in (a, b, x, y))
        # The integrand, at x exp(-v), is nearly exp(-slope v): Gauss-Laguerre suits it.
        nodes, weights = np.polynomial.laguerre.laggauss(24)
        slope = a - (b - 1) * x / y
        v = nodes[:, None] / slope
        rest = (b - 1) * (np.log1p(-np.expm1(-v) * x / y) - v * x / y)
        integral = weights @ np.exp(rest) / slope
        front = np.asarray(_log_beta_front(a, b, x, y))
        log_tail[far] = front + np.log(integral * a * b / ((a + b) * y))
    return log_tail
