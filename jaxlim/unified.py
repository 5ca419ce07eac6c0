"""Unified (Feldman-Cousins) intervals: a Neyman construction ranked by the likelihood ratio."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxlim._arrays import Numeric, as_float, common_shape, is_traced, require, to_host
from jaxlim._inference.calls import as_level
from jaxlim._jobs.long_call import Checkpoint, Executor, long_call
from jaxlim._model.model import Model
from jaxlim._neyman.named_methods import unified_method
from jaxlim._neyman.poisson_table import published_ends
from jaxlim._neyman.runs import Precision
from jaxlim._regions.neyman_map import neyman_region
from jaxlim._results.belt import Belt
from jaxlim._results.interval import Interval
from jaxlim._results.pvalue import PValue
from jaxlim._results.region import Region

__all__ = ["belt", "interval", "poisson", "pvalue", "region"]


@long_call
def interval(
    model: Model,
    data: Mapping[str, Any],
    poi: str,
    *,
    cl: float,
    ordering: str = "feldman-cousins",
    nuisance: str = "profile",
    toys: int | str | None = None,
    rtol: float = 0.01,
    seed: int = 0,
    search: str = "global",
    solver: str | None = None,
    batch: bool = False,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
) -> Interval:
    """The values of ``poi`` that the unified test accepts.

    ``ordering`` is "feldman-cousins", "giunti", "estimator", "punzi" (which implies the supremum),
    or for one count "roe-woodroofe" or "strong". ``nuisance`` is "profile", "supremum",
    "projection" or "plug-in".

    It is exact for a few counts or one continuous datum. Otherwise toys are drawn until the error
    of each end is below ``rtol`` times the length; ``toys=N`` or ``"auto"`` forces them.

    >>> result = jl.unified.interval(jl.models.on_off(tau=2), {"on": 6, "off": 2}, "s", cl=0.9)
    >>> print(f"{result.lower:.3f} {result.upper:.3f}")
    1.535 10.194
    """
    precision = Precision.checked(toys, rtol, seed)
    method = unified_method(ordering, nuisance, cl, precision, search, solver, progress)
    return method.interval(model, data, poi, cl, batch)


@long_call
def pvalue(
    model: Model,
    data: Mapping[str, Any],
    point: Mapping[str, Any],
    *,
    ordering: str = "feldman-cousins",
    nuisance: str = "profile",
    toys: int | str | None = None,
    rtol: float = 0.03,
    seed: int = 0,
    search: str = "global",
    solver: str | None = None,
    batch: bool = False,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
) -> PValue:
    """The unified test of a point, which may fix several parameters.

    With toys, ``rtol`` bounds the relative error of the p-value.

    >>> jl.unified.pvalue(jl.models.on_off(tau=2), {"on": 40, "off": 12}, {"s": 6})
    p = 1.079e-07 (5.31 sigma)
    """
    precision = Precision.checked(toys, rtol, seed)
    method = unified_method(ordering, nuisance, None, precision, search, solver, progress)
    return method.pvalue(model, data, point, batch)


@long_call
def belt(
    model: Model,
    poi: str,
    *,
    cl: float,
    data: Mapping[str, Any] | None = None,
    at: Mapping[str, Any] | None = None,
    grid: Numeric | None = None,
    ordering: str = "feldman-cousins",
    nuisance: str = "profile",
    toys: int | str | None = None,
    rtol: float = 0.03,
    seed: int = 0,
    search: str = "global",
    solver: str | None = None,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
) -> Belt:
    """The critical values, and for a single datum the accepted data, along ``poi``.

    Nuisance parameters take the values in ``at``, or else those fitted to ``data``.

    >>> belt = jl.unified.belt(jl.models.gaussian(lower=0), "mu", cl=0.9, grid=[0.5, 5])
    >>> print(belt.upper.round(2), belt.critical.round(2))
    [1.88 6.64] [1.9  2.71]
    """
    if ordering == "roe-woodroofe" and data is None:
        raise ValueError("Roe and Woodroofe's belt depends on the observed count: give data=")
    precision = Precision.checked(toys, rtol, seed)
    method = unified_method(ordering, nuisance, cl, precision, search, solver, progress)
    return method.belt(model, poi, cl, data, at, grid)


@long_call
def region(
    model: Model,
    data: Mapping[str, Any],
    pois: Sequence[str],
    *,
    cl: Numeric,
    grid: Any = None,
    toys: int | str | None = None,
    rtol: float = 0.03,
    seed: int = 0,
    search: str = "global",
    solver: str | None = None,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
) -> Region:
    """The values of two or more parameters that the unified test accepts.

    ``cl`` may be a list. With toys, ``rtol`` bounds the relative error of the p-value on the edge.
    Other parameters follow the profile construction.

    >>> region = jl.unified.region(jl.models.on_off(tau=2), {"on": 5, "off": 3}, ("s", "b"), cl=0.9)
    >>> print(region.contains((9, 1)), region.contains((2, 4.5)))
    True False
    """
    precision = Precision.checked(toys, rtol, seed)
    method = unified_method("feldman-cousins", "profile", None, precision, search, solver, progress)
    return neyman_region(method, model, data, pois, cl, grid)


def poisson(n: Numeric, b: Numeric = 0.0, *, cl: float) -> Interval:
    """The interval of Feldman and Cousins' tables for a count ``n`` and known background ``b``.

    As there, the upper end is lengthened so that it never rises with ``b``; `interval` gives the
    plain construction. ``n`` and ``b`` broadcast.

    >>> jl.unified.poisson(6, 3, cl=0.9)
    s in [0.152, 8.469] at 90 % CL
    """
    cl, n, b = as_level(cl), as_float(n, "n"), as_float(b, "b")
    if is_traced(cl, n, b):
        raise TypeError("unified.poisson cannot run under a JAX transformation; it takes arrays")
    require((n >= 0) & (n == np.floor(n)), n, "n", "a count must be a whole number >= 0")
    require(b >= 0, b, "b", "the background must be a number >= 0")
    common_shape(n=n, b=b)
    n, b = np.broadcast_arrays(n, b)
    result = Interval(
        np.stack(published_ends(n, b, float(cl)), axis=-1)[..., None, :],
        np.ones(n.shape, int),
        poi="s",
        bounds=(0.0, np.inf),
        estimate=np.maximum(n - b, 0),
        cl=np.full(n.shape, cl),
        status=np.zeros(n.shape, int),
        procedure=(
            "Unified interval for a Poisson signal with known background in the convention of the "
            "tables of Feldman and Cousins (1998): the outermost accepted values, with the upper "
            "end lengthened so that it never rises with the background"
        ),
        toys=np.zeros(n.shape, int),
        failed_toys=np.zeros(n.shape, int),
    )
    return to_host(result)
