"""A valid call of every entry point, and the same call with each argument spoilt in turn."""

import functools
import inspect
import traceback
from pathlib import Path

import jax
import numpy as np
from workspaces import two_bins

import jaxlim as jl

SPOILT = {
    "nan": np.nan,
    "inf": np.inf,
    "-inf": -np.inf,
    "negative": -1,
    "zero": 0,
    "huge": 1e300,
    "huge int": 10**30,
    "empty": [],
    "pair": [0.6, 0.7],
    "matrix": np.full((2, 2), 0.6),
    "ragged": [1, [2]],
    "text": "no",
    "texts": ["no", "0.9"],
    "None": None,
    "True": True,
    "complex": 0.9 + 1j,
    "dict": {"no": 1},
    "empty dict": {},
    "masked": np.ma.array([0.6, 0.7], mask=[True, False]),
    "object": object(),
}


def _ratio(ratio, rate):
    return {"with": jl.Poisson(ratio * rate), "without": jl.Poisson(rate)}


COUNT = {"model": jl.models.poisson(b=3), "data": {"n": 6}}
ON_OFF = {"model": jl.models.on_off(tau=2), "data": {"on": 6, "off": 2}}
RATIO = {
    "model": jl.Model(_ratio, ratio=jl.Parameter(lower=0), rate=jl.Parameter(lower=0)),
    "data": {"with": 4, "without": 10},
}
POI, POINT = {"poi": "s", "cl": 0.9}, {"point": {"s": 1}}
BELT = {"model": COUNT["model"], "grid": [1, 2], **POI}
REGION = {**ON_OFF, "pois": ("s", "b"), "cl": 0.9, "grid": [[1, 5, 12], [0.5, 1, 4]]}
STUDY = {"method": jl.profile.interval, "model": COUNT["model"], "truth": {"s": 1}}
SIMPLE = {"null": COUNT["model"].replace(s=0), "alternative": COUNT["model"].replace(s=5)}
KEY = jax.random.key(0)

CALLS = {
    "Parameter": {"init": 1, "lower": 0},
    "Model": {"function": _ratio, "ratio": jl.Parameter(), "rate": 1},
    "joint": {"models": {"A": COUNT["model"], "B": COUNT["model"]}, "shared": ["s"]},
    "auxiliary": {"distribution": jl.Normal(0, 1)},
    "Poisson": {"rate": 1},
    "Binomial": {"trials": [4, 4, 4], "p": 0.5},
    "Normal": {"loc": [0, 0, 0], "scale": 1},
    "LogNormal": {"median": [1, 1, 1], "log_width": 1},
    "Exponential": {"rate": 1},
    "Uniform": {"low": [0, 0, 0], "high": 1},
    "MultivariateNormal": {"loc": [0, 0], "cov": np.eye(2)},
    "Custom": {"log_prob": abs},
    "Events": {"components": [(1, jl.Normal(0, 1))], "window": (0, 1)},
    "sigma": {"n": 1},
    "models.poisson": {},
    "models.on_off": {"tau": 2},
    "models.gaussian": {},
    "models.binomial": {"trials": 4},
    "models.lifetime": {},
    "models.digital": {},
    "models.templates": {"signal": [1, 2, 3], "scaled": {"top": [1, 1, 1]}, "errors": {"top": 0.1}},
    "models.rolke": {"tau": 2, "trials": 10},
    "models.tabulated": {"grid": [0, 2, 4, 7], "statistic": [9, 1, 1, 16]},
    "fit": {**ON_OFF, "fixed": {"s": 1}},
    "profile.interval": COUNT | POI,
    "profile.pvalue": COUNT | POINT,
    "profile.scan": {**COUNT, "poi": "s", "grid": [1, 2]},
    "profile.region": REGION,
    "unified.interval": COUNT | POI,
    "unified.pvalue": COUNT | POINT,
    "unified.belt": BELT,
    "unified.region": REGION,
    "unified.poisson": {"n": [6, 6, 6], "b": 3, "cl": 0.9},
    "classical.interval": COUNT | POI,
    "classical.pvalue": COUNT | POINT,
    "classical.belt": BELT,
    "classical.region": REGION,
    "classical.renormalised": COUNT | POI,
    "bayesian.interval": COUNT | POI | {"priors": {"s": "flat"}},
    "bayesian.posterior": {**COUNT, "poi": "s"},
    "bayesian.region": REGION,
    "cls.interval": COUNT | POI,
    "cls.interval asymptotic": COUNT | POI | {"asymptotic": True},
    "cls.pvalue": COUNT | POINT,
    "cls.pvalue asymptotic": COUNT | POINT | {"asymptotic": True},
    "integrated.interval": COUNT | POI,
    "integrated.pvalue": COUNT | POINT,
    "integrated.belt": BELT,
    "conditional.interval": {**RATIO, "poi": "ratio", "cl": 0.9},
    "conditional.pvalue": {**RATIO, "point": {"ratio": 1}},
    "rolke.interval": ON_OFF | POI,
    "rolke.limits": {"x": 6, "cl": 0.9, "b": 3, "e": 1},
    "rolke.critical_number": {"cl": 0.9, "b": 3, "e": 1},
    "rolke_lopez.interval": COUNT | POI,
    "rolke_lopez.pvalue": COUNT | POINT,
    "hypotheses.likelihood_ratio_test": {**SIMPLE, "alternative": COUNT["model"], "data": {"n": 6}},
    "hypotheses.neyman_pearson": {**SIMPLE, "cl": 0.9},
    "hypotheses.odds": {"hypotheses": SIMPLE, "data": {"n": 6}, "priors": dict.fromkeys(SIMPLE, 1)},
    "hypotheses.z_bi": {"on": [6, 6, 6], "off": 2, "tau": 2},
    "hypotheses.z_li_ma": {"on": [6, 6, 6], "off": 2, "tau": 2},
    "compare": COUNT | POI | {"methods": ["profile"]},
    "coverage": STUDY | POI,
    "sensitivity": STUDY | POI,
    "discovery": {**STUDY, "method": jl.profile.pvalue, "null": {"s": 0}},
    "impacts": ON_OFF | POI,
    "combine": {"values": [4, 6], "minus": [1, 2], "plus": [2, 3]},
    "derived": {**COUNT, "function": lambda s: 2 * s, "cl": 0.9},
    "histfactory.load": {"path": two_bins()},
    "batch": {"function": abs},
    "load": {"path": Path(__file__).parent / "samples/v1/interval.json"},
    # These begin with an object from `subject`.
    "model.replace": {"b": 1},
    "model.with_options": {"unimodal": True},
    "model.log_prob": {"params": {"s": 1}, "data": {"n": 6}},
    "model.sample": {"key": KEY, "params": {"s": 1}},
    "model.expected": {"params": {"s": 1}},
    "normal.iid": {"n": 3},
    "normal.log_prob": {"x": 1},
    "normal.sample": {"key": KEY},
    "interval.contains": {"value": 1},
    "region.contains": {"point": {"s": 5, "b": 1}},
    "posterior.density": {"x": 1},
    "posterior.cdf": {"x": 1},
    "posterior.quantile": {"probability": 0.5},
    "covered.average": {"priors": {"s": "flat"}},
    "expected.quantile": {"level": 0.5},
    "expected.probability_above": {"value": 1},
    "expected.constrain": {},
    "ratio_test.critical_value": {"cl": 0.9},
    "best_test.rejects": {"data": {"n": 6}},
    "odds.ratio": {"first": "null", "second": "alternative"},
}
_MAKERS = {
    "interval": "profile.interval",
    "region": "profile.region",
    "posterior": "bayesian.posterior",
    "expected": "sensitivity",
    "ratio_test": "hypotheses.likelihood_ratio_test",
    "best_test": "hypotheses.neyman_pearson",
    "odds": "hypotheses.odds",
}


# The kinds of value that an argument may take. Each of the others must be refused.
_SIZES = {"zero", "huge", "True"}
_ARRAYS = {*_SIZES, "pair", "matrix"}
_ANY_NUMBERS = {*_ARRAYS, "nan", "inf", "-inf", "negative", "empty"}
_TAKEN = {
    "asymptotic batch bounded lengths log named negative_background periodic progress slopes "
    "unimodal": {"zero", "True"},
    "at errors fixed priors": {"empty dict"},
    "patch shared systematic": {"empty", "empty dict"},
    "checkpoint name": {"text"},
    "cl grid window": {"pair"},
    "cov": {"matrix"},
    "dof": {"huge"},
    "point": {"pair", "matrix", "ragged"},
    "most_events": {"zero", "huge", "huge int"},
    "data[] truth[]": {"zero", "True"},
    "background e errors[] fixed[] null[] off pitch point[] priors[] scaled[]": _SIZES,
    "params[]": {*_SIZES, "negative"},
    "against init minus plus sigma tau values": _ARRAYS,
    "level n on probability": {"zero", "True", "empty", "pair", "matrix"},
    "high loc log_width low lower mean median p scale support trials upper value x": _ANY_NUMBERS,
    "b rate ratio": {*_ANY_NUMBERS, "dict", "empty dict"},
}
TAKEN = {key: kinds for keys, kinds in _TAKEN.items() for key in keys.split()}
TAKEN["coverage", "truth[]"], TAKEN["region.contains", "point[]"] = _ARRAYS, _ANY_NUMBERS


@functools.cache
def subject(name):
    if name in _MAKERS:
        return entry(_MAKERS[name])(**CALLS[_MAKERS[name]])
    if name == "covered":
        return jl.coverage(**STUDY | POI | {"truth": {"s": [1, 2]}})
    return {"model": COUNT["model"], "normal": jl.Normal([0, 0, 0], 1)}.get(name) or getattr(
        jl, name
    )


def entry(name):
    if name == "Model":
        return lambda function, **arguments: jl.Model(function, **arguments)
    if name == "batch":
        return functools.wraps(jl.batch)(lambda **arguments: jl.batch(**arguments)([1, 2]))
    first, *rest = name.split()[0].split(".")
    return functools.reduce(getattr, rest, subject(first))


def valid(name):
    return {"interval": subject("interval")} if name == "expected.constrain" else CALLS[name]


def spoilt_calls(name):
    """The argument, the kind of bad value, and the call. Dicts are also spoilt inside."""
    function, arguments = entry(name), valid(name)
    parameters = inspect.signature(function).parameters
    named = [key for key, p in parameters.items() if p.kind is not p.VAR_KEYWORD]
    for key in dict.fromkeys([*named, *arguments]):
        for kind, value in SPOILT.items():
            if key in parameters and value is parameters[key].default:
                continue
            yield key, kind, functools.partial(function, **arguments | {key: value})
            if isinstance(given := arguments.get(key), dict) and key != "path":
                inside = {key: given | {next(iter(given)): value}}
                yield f"{key}[]", kind, functools.partial(function, **arguments | inside)


def is_own(error):
    """Whether the library raised this itself, or names a missing file."""
    if isinstance(error, FileNotFoundError):
        return True
    last = traceback.extract_tb(error.__traceback__)[-1]
    return Path(jl.__file__).parent in Path(last.filename).parents and "raise " in last.line
