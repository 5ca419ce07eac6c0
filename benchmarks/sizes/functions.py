"""The public functions that compute, each on one small input, unless a ladder has them."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

import jaxlim as jl
from benchmarks.settings import CL
from benchmarks.sizes.cell import Cell
from benchmarks.sizes.experiments import TAU, experiment
from benchmarks.sizes.ladders import draw
from benchmarks.sizes.models import model
from benchmarks.sizes.workspace import patchset, workspace

NULL, BOTH, GRID = {"s": 0}, ("s", "b"), np.linspace(0, 20, 50)


class Small:
    """On and off counts over a background of about 3, and what else the calls take."""

    def __init__(self, seed: int) -> None:
        self.model, self.data = model("on-off", 3), draw("on-off", 3, seed)
        self.on, self.off = self.data.values()
        self.truth = {"s": 3.0, "b": 3 + seed / 10}
        self.known = self.model.replace(b=self.truth["b"])
        self.simple = [self.known.replace(s=s) for s in (0.0, 5.0)]
        self.observed = self.model, self.data
        self.of_s = *self.observed, "s"
        self.workspace = workspace(experiment("nuisances", 10), draw("nuisances", 10, seed)["n"])


def _ratio(ratio: Any, rate: Any) -> dict[str, Any]:
    return {"on": jl.Poisson(ratio * rate), "off": jl.Poisson(rate)}


def _relative() -> jl.Model:
    return jl.Model(_ratio, ratio=jl.Parameter(lower=0), rate=jl.Parameter(lower=0))


def _share(s: Any, b: Any) -> Any:
    return s / (s + b)


def _upper(data: Any) -> Any:
    return jl.profile.interval(model("on-off", 3), data, "s", cl=CL).upper


def _ready_made(_: Small) -> list[jl.Model]:
    return [
        *(make(3) for make in (jl.models.binomial, jl.models.lifetime, jl.models.on_off)),
        *(make() for make in (jl.models.digital, jl.models.gaussian, jl.models.poisson)),
        jl.models.rolke("poisson", "binomial", tau=TAU, trials=100),
        jl.models.tabulated(GRID, (GRID - 5) ** 2),
        jl.models.templates(GRID, GRID + 1),
    ]


def _merged(x: Small) -> Any:
    return jl.merge([jl.unified.pvalue(*x.observed, NULL, toys=1000, seed=seed) for seed in (1, 2)])


_TROLKE = {"tau": TAU, "em": 0.9, "sde": 0.05, "cl": CL}
_PARTS: dict[str, dict[str, Callable[[Small], Any]]] = {
    "likelihood": {
        "profile.pvalue": lambda x: jl.profile.pvalue(*x.observed, NULL),
        "profile.scan": lambda x: jl.profile.scan(*x.of_s, GRID),
        "profile.region": lambda x: jl.profile.region(*x.observed, BOTH, cl=CL),
        "jax.grad of profile.interval": lambda x: jax.grad(_upper)(x.data),
        "impacts": lambda x: jl.impacts(*x.of_s, cl=CL),
        "derived": lambda x: jl.derived(*x.observed, _share, cl=CL),
        "sensitivity": lambda x: jl.sensitivity(jl.profile.interval, x.model, x.truth, "s", cl=CL),
        "discovery": lambda x: jl.discovery(jl.profile.pvalue, x.model, x.truth, NULL),
        "bayesian.posterior": lambda x: jl.bayesian.posterior(*x.of_s),
        "bayesian.region": lambda x: jl.bayesian.region(*x.observed, BOTH, cl=CL),
        "rolke.interval": lambda x: jl.rolke.interval(*x.of_s, cl=CL),
        "rolke.limits": lambda x: jl.rolke.limits(x.on, y=x.off, **_TROLKE),
        "rolke.critical_number": lambda x: jl.rolke.critical_number(y=x.off, **_TROLKE),
    },
    "constructions": {
        "unified.poisson": lambda x: jl.unified.poisson(x.on, x.truth["b"], cl=CL),
        "unified.pvalue": lambda x: jl.unified.pvalue(*x.observed, NULL),
        "unified.belt": lambda x: jl.unified.belt(x.model, "s", cl=CL, data=x.data),
        "unified.region": lambda x: jl.unified.region(*x.observed, BOTH, cl=CL),
        "classical.pvalue": lambda x: jl.classical.pvalue(*x.observed, NULL),
        "classical.belt": lambda x: jl.classical.belt(x.model, "s", cl=CL, data=x.data),
        "classical.region": lambda x: jl.classical.region(*x.observed, BOTH, cl=CL),
        "cls.pvalue": lambda x: jl.cls.pvalue(*x.observed, {"s": 5}),
        "rolke_lopez.interval": lambda x: jl.rolke_lopez.interval(*x.of_s, cl=CL),
        "rolke_lopez.pvalue": lambda x: jl.rolke_lopez.pvalue(*x.observed, NULL),
        "integrated.interval": lambda x: jl.integrated.interval(*x.of_s, cl=CL),
        "integrated.pvalue": lambda x: jl.integrated.pvalue(*x.observed, NULL),
        "integrated.belt": lambda x: jl.integrated.belt(x.model, "s", cl=CL, data=x.data),
        "compare": lambda x: jl.compare(*x.of_s, cl=CL),
        "merge, with its two runs": _merged,
    },
    "others": {
        "models, all nine": _ready_made,
        "joint": lambda x: jl.joint({"A": x.model, "B": x.known}, shared=["s"]),
        "Model.sample": lambda x: x.model.sample(jax.random.key(int(x.on)), x.truth),
        "Model.log_prob": lambda x: x.model.log_prob(x.truth, x.data),
        "Model.expected": lambda x: x.model.expected(x.truth),
        "combine": lambda x: jl.combine([x.on, x.off], [2, 3], [3, 4]),
        "classical.renormalised": lambda x: jl.classical.renormalised(
            model("count", x.truth["b"]), {"n": x.on}, "s", cl=CL
        ),
        "conditional.interval": lambda x: jl.conditional.interval(
            _relative(), x.data, "ratio", cl=CL
        ),
        "conditional.pvalue": lambda x: jl.conditional.pvalue(_relative(), x.data, {"ratio": 1}),
        "hypotheses.likelihood_ratio_test": lambda x: jl.hypotheses.likelihood_ratio_test(
            x.model.replace(s=0), *x.observed
        ),
        "hypotheses.neyman_pearson": lambda x: jl.hypotheses.neyman_pearson(*x.simple, cl=CL),
        "hypotheses.odds": lambda x: jl.hypotheses.odds(dict(enumerate(x.simple)), x.data),
        "hypotheses.z_bi": lambda x: jl.hypotheses.z_bi(x.on, x.off, TAU),
        "hypotheses.z_li_ma": lambda x: jl.hypotheses.z_li_ma(x.on, x.off, TAU),
        "histfactory.load": lambda x: jl.histfactory.load(x.workspace),
        "histfactory.patches": lambda x: list(
            jl.histfactory.patches(x.workspace, patchset(x.workspace))
        ),
        "histfactory.scan": lambda x: jl.histfactory.scan(x.workspace, patchset(x.workspace)),
    },
}


def _prepare(call: Callable[[Small], Any], seed: int) -> Callable[[], Any]:
    return functools.partial(call, Small(seed))


def cells() -> Iterator[Cell]:
    for group, calls in _PARTS.items():
        for name, call in calls.items():
            yield Cell(group, "small", name, functools.partial(_prepare, call))
