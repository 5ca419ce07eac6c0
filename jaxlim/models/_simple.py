"""Models of one or two numbers, or of one sample."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlim._arrays import Numeric, check_size, common_shape
from jaxlim._inference.calls import as_number, check_option
from jaxlim._model.distribution import Custom, auxiliary
from jaxlim._model.families import Binomial, Exponential, Normal, Poisson
from jaxlim._model.model import Model
from jaxlim._model.parameter import Parameter
from jaxlim._options import checks_options
from jaxlim.models._constants import known, trial_count, unimodal


def _poisson(s: Numeric, b: Numeric) -> dict[str, Any]:
    return {"n": Poisson(s + b)}


def poisson(b: Numeric = 0.0) -> Model:
    """A count ``n`` with signal ``s`` >= 0 and known background ``b``.

    >>> jl.fit(jl.models.poisson(b=3), {"n": 12})
    s = 9.0 +- 3.5
    """
    return unimodal(_poisson, s=Parameter(lower=0), b=known(b, "b", may_be_zero=True))


def _on_off(s: Numeric, b: Numeric, tau: Numeric) -> dict[str, Any]:
    return {"on": Poisson(s + b), "off": auxiliary(Poisson(tau * b))}


def on_off(tau: Numeric) -> Model:
    """Counts ``on`` with mean s + b and ``off`` with mean tau b. ``tau`` is off over on exposure.

    >>> jl.fit(jl.models.on_off(tau=2), {"on": 6, "off": 2})
    s = 5.0 +- 2.5, b = 1.00 +- 0.71
    """
    return unimodal(_on_off, s=Parameter(lower=0), b=Parameter(lower=0), tau=known(tau, "tau"))


def _gaussian(mu: Numeric, sigma: Numeric) -> dict[str, Any]:
    return {"x": Normal(mu, sigma)}


def gaussian(sigma: Numeric = 1.0, lower: Numeric = -math.inf, upper: Numeric = math.inf) -> Model:
    """A measurement ``x`` of a mean ``mu``, which may be bounded, with known ``sigma``.

    >>> jl.fit(jl.models.gaussian(sigma=0.5), {"x": 1.5})
    mu = 1.50 +- 0.50
    """
    mu, sigma = Parameter(lower=lower, upper=upper), known(sigma, "sigma")
    common_shape(sigma=sigma, bounds=mu.start())
    return unimodal(_gaussian, mu=mu, sigma=sigma)


def _binomial(p: Numeric, trials: Numeric) -> dict[str, Any]:
    return {"passed": Binomial(trials, p)}


def binomial(trials: Numeric) -> Model:
    """The number ``passed`` of ``trials`` trials, each with probability ``p``.

    >>> jl.fit(jl.models.binomial(trials=100), {"passed": 20})
    p = 0.200 +- 0.040
    """
    return unimodal(_binomial, p=Parameter(lower=0, upper=1), trials=trial_count(trials))


@functools.cache  # A new function would be compiled again.
def _decays(n: int | None) -> Callable[..., dict[str, Any]]:
    def decays(tau: Numeric = None, rate: Numeric = None) -> dict[str, Any]:
        time = Exponential(1 / tau if rate is None else rate)
        return {"t": time if n is None else time.iid(n)}

    return decays


@checks_options
def lifetime(n: int | None = None, *, parameter: str = "tau") -> Model:
    """One decay time ``t``, or a list of ``n``. ``parameter`` is ``"tau"`` or ``"rate"``.

    >>> jl.fit(jl.models.lifetime(4), {"t": [0.5, 1.5, 2, 4]})
    tau = 2.0 +- 1.0
    """
    check_option("parameter", parameter, ("tau", "rate"))
    if n is not None and not (isinstance(n, int | np.integer) and n > 0):
        raise ValueError(f"n counts the decays, so it must be a positive integer, not {n!r}")
    check_size(n or 1, "a sample")
    return unimodal(_decays(n), **{parameter: Parameter(lower=0)})


def _digital(mu: Numeric, pitch: Numeric) -> dict[str, Any]:
    nearest = pitch * jnp.floor(mu / pitch + 0.5)

    def log_prob(x: Numeric) -> Numeric:
        # A typed 0.3 is not exactly 3 * 0.1. So the support, too, reaches to the neighbours.
        return jnp.where(abs(x - nearest) < 1e-3 * pitch, 0.0, -jnp.inf)

    wires = nearest + pitch * np.array([-1.0, 0.0, 1.0])
    sample = functools.partial(jax.random.choice, a=wires[1:2])
    return {"x": Custom(log_prob, sample=sample, support=wires, mean=nearest)}


def digital(pitch: Numeric = 1.0) -> Model:
    """A position ``mu``, read out as the nearest multiple ``x`` of ``pitch`` (Zech's Example 3).

    >>> jl.profile.interval(jl.models.digital(pitch=2), {"x": 6}, "mu", cl=0.9)
    mu in [5.000, 7.000] at 90 % CL
    """
    return unimodal(_digital, mu=Parameter(0.0), pitch=known(as_number(pitch, "pitch"), "pitch"))
