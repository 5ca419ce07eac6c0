"""Classical intervals: Neyman constructions from the tails of a statistic, or by probability."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxlim._arrays import Numeric
from jaxlim._jobs.long_call import Checkpoint, Executor, long_call
from jaxlim._model.model import Model
from jaxlim._neyman.named_methods import classical_method
from jaxlim._neyman.renormalised import renormalised_limit
from jaxlim._neyman.runs import Precision
from jaxlim._neyman.statistics import Function
from jaxlim._options import checks_options
from jaxlim._regions.neyman_map import neyman_region
from jaxlim._results.belt import Belt
from jaxlim._results.interval import Interval
from jaxlim._results.pvalue import PValue
from jaxlim._results.region import Region

__all__ = ["belt", "interval", "pvalue", "region", "renormalised"]


@long_call
def interval(
    model: Model,
    data: Mapping[str, Any],
    poi: str,
    *,
    cl: float,
    kind: str = "central",
    statistic: Function | None = None,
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
    """The values of ``poi`` that a classical test accepts. There may be none: see ``.empty``.

    ``kind`` is "central", "upper", "lower", "probability", "shortest" or "symmetric".
    ``statistic(data)`` gives one number for a data set; by default it is the datum, or the
    maximum-likelihood estimate where there are several data.

    >>> jl.classical.interval(jl.models.poisson(), {"n": 3}, "s", cl=jl.sigma(1))
    s in [1.367, 5.918] at 68.27 % CL
    >>> jl.classical.interval(jl.models.poisson(b=3), {"n": 0}, "s", cl=0.9, kind="upper")
    no value of s is accepted at 90 % CL
    """
    precision = Precision.checked(toys, rtol, seed)
    method = classical_method(kind, statistic, nuisance, cl, precision, search, solver, progress)
    return method.interval(model, data, poi, cl, batch)


@long_call
def pvalue(
    model: Model,
    data: Mapping[str, Any],
    point: Mapping[str, Any],
    *,
    kind: str = "central",
    statistic: Function | None = None,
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
    """The test of a point that `interval` inverts. "central" doubles the smaller tail.

    The test of a lower limit asks whether the value is too low, so it is the one for an excess.

    >>> jl.classical.pvalue(jl.models.poisson(b=3), {"n": 9}, {"s": 0}, kind="lower")
    p = 0.003803 (2.67 sigma)
    """
    if kind == "shortest":
        raise ValueError(
            "shortest intervals at different levels are not nested, so they define no p-value: "
            "use kind='probability' or 'central'"
        )
    precision = Precision.checked(toys, rtol, seed)
    method = classical_method(kind, statistic, nuisance, None, precision, search, solver, progress)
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
    kind: str = "central",
    statistic: Function | None = None,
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

    >>> belt = jl.classical.belt(jl.models.poisson(), "s", cl=0.9, grid=[2, 10])
    >>> print(belt.lower, belt.upper)
    [0. 5.] [ 5. 15.]
    """
    precision = Precision.checked(toys, rtol, seed)
    method = classical_method(kind, statistic, nuisance, cl, precision, search, solver, progress)
    return method.belt(model, poi, cl, data, at, grid)


@long_call
def region(
    model: Model,
    data: Mapping[str, Any],
    pois: Sequence[str],
    *,
    cl: Numeric,
    grid: Any = None,
    kind: str = "probability",
    toys: int | str | None = None,
    rtol: float = 0.03,
    seed: int = 0,
    search: str = "global",
    solver: str | None = None,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
) -> Region:
    """The values of two or more parameters at which the data are among the most probable.

    Options are as for `jl.unified.region`. The region is empty if the model fits badly.

    >>> model, data = jl.models.on_off(tau=2), {"on": 5, "off": 3}
    >>> print(jl.classical.region(model, data, ("s", "b"), cl=0.9).contains((9, 1)))
    True
    """
    if kind != "probability":
        raise ValueError(
            f"kind={kind!r} ranks along one parameter: a region needs kind='probability', or "
            "jl.unified.region"
        )
    options = Precision.checked(toys, rtol, seed), search, solver, progress
    return neyman_region(
        classical_method(kind, None, "profile", None, *options), model, data, pois, cl, grid
    )


@checks_options
def renormalised(
    model: Model,
    data: Mapping[str, Any],
    poi: str,
    *,
    cl: float,
    priors: Mapping[str, Any] | None = None,
    batch: bool = False,
    progress: bool | None = None,
) -> Interval:
    """Zech's upper limit for one Poisson count: F(n | s + b) / F(n | b) = 1 - ``cl``.

    It allows for no more background events than were observed, and is never empty. If ``b`` is a
    parameter, ``priors`` gives its density, and both sums are averaged over it within its bounds.

    >>> model = jl.models.poisson(b=2)
    >>> print(f"{jl.classical.renormalised(model, {'n': 2}, 's', cl=0.9).upper:.3f}")
    3.877
    >>> model, priors = model.replace(b=jl.Parameter(lower=0)), {"b": jl.Uniform(1, 3)}
    >>> print(f"{jl.classical.renormalised(model, {'n': 2}, 's', cl=0.9, priors=priors).upper:.2f}")
    3.99
    """
    return renormalised_limit(model, data, poi, cl, priors, batch, progress)
