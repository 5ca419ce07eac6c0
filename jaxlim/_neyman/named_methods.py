"""The unified and the classical methods, from the names of their options."""

import functools
from collections.abc import Callable
from typing import Any

from jaxlim._inference.calls import check_option
from jaxlim._inference.profiling import Profile
from jaxlim._neyman.construction import Construction
from jaxlim._neyman.data_sets import concrete_level
from jaxlim._neyman.estimator import estimator_construction
from jaxlim._neyman.giunti import Giunti
from jaxlim._neyman.method import Method
from jaxlim._neyman.nuisance import constructor
from jaxlim._neyman.orderings import LikelihoodRatio, Ordering, Probability
from jaxlim._neyman.punzi import Punzi
from jaxlim._neyman.roe_woodroofe import RoeWoodroofe
from jaxlim._neyman.runs import Precision
from jaxlim._neyman.shortest import shortest
from jaxlim._neyman.statistic_orderings import Symmetric, central, limit
from jaxlim._neyman.statistics import Function
from jaxlim._neyman.strong import Strong

_ORDERINGS = ("feldman-cousins", "giunti", "roe-woodroofe", "estimator", "strong", "punzi")
_KINDS: dict[str, Callable[..., Ordering]] = {
    "central": central,
    "upper": functools.partial(limit, side=1),
    "lower": functools.partial(limit, side=-1),
    "probability": lambda profile, statistic: Probability(),
    "shortest": shortest,
    "symmetric": Symmetric,
}


def unified_method(
    ordering: str, nuisance: str, cl: Any, precision: Precision, *options: Any
) -> Method:
    """``cl`` is None for a p-value."""
    check_option("ordering", ordering, _ORDERINGS)
    likelihood_ratio = constructor(LikelihoodRatio(), nuisance)
    alpha = None if cl is None else 1 - concrete_level(cl)
    if ordering in ("roe-woodroofe", "strong") and precision.toys is not None:
        raise ValueError(f"ordering={ordering!r} is an exact sum over one count: leave out toys=")
    if ordering == "punzi" and nuisance not in ("profile", "supremum"):
        raise ValueError(
            f"ordering='punzi' implies the supremum, so nuisance cannot be {nuisance!r}"
        )
    if ordering == "giunti" and nuisance == "plug-in":
        raise ValueError(
            "ordering='giunti' integrates over the nuisance parameters: to plug values in, make "
            "them known with model.replace()"
        )
    constructors: dict[str, Callable[[Profile], Construction]] = {
        "feldman-cousins": likelihood_ratio,
        "giunti": lambda profile: constructor(Giunti(profile), nuisance)(profile),
        "roe-woodroofe": lambda profile: Construction(profile, RoeWoodroofe(profile)),
        "estimator": lambda profile: estimator_construction(profile, nuisance, alpha),
        "strong": lambda profile: Construction(profile, Strong(profile)),
        "punzi": constructor(Punzi(), "supremum"),
    }
    return Method("Unified", constructors[ordering], precision, *options)


def classical_method(
    kind: str, statistic: Function | None, nuisance: str, cl: Any, *options: Any
) -> Method:
    check_option("kind", kind, _KINDS)
    constructor(Ordering(), nuisance)
    if statistic is not None and not callable(statistic):
        raise TypeError(f"statistic must be a function of the data, not {statistic!r}")
    if statistic is not None and kind == "probability":
        raise ValueError(
            "kind='probability' ranks by the density of all the data, so it takes no statistic=: "
            "model the statistic as the datum, or use kind='central'"
        )
    ordering = _KINDS[kind]
    if kind == "shortest":
        ordering = functools.partial(ordering, cl=concrete_level(cl))

    def construct(profile: Profile) -> Construction:
        ranking = ordering(profile, statistic)
        if statistic is not None:
            ranking.follows_likelihood = ranking.is_smooth = False
        return constructor(ranking, nuisance)(profile)

    return Method("Classical", construct, *options)
