"""Every mistake gets an error that names its cause."""

import inspect
import math

import bad_calls
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxlim as jl

ON_OFF, DATA = jl.models.on_off(tau=2), {"on": 6, "off": 2}
BINS = jl.Model(
    lambda mu, signal, b: {"n": jl.Poisson(mu * signal + b)},
    mu=jl.Parameter(lower=0),
    signal=[5, 0],
    b=[10, 0],
)
METHODS = pytest.mark.parametrize("interval", [jl.profile.interval, jl.unified.interval])


@pytest.mark.parametrize("name", bad_calls.CALLS)
def test_every_argument_refuses_what_it_cannot_take(name):
    faults = []
    for key, kind, call in bad_calls.spoilt_calls(name):
        if kind in bad_calls.TAKEN.get((name, key), bad_calls.TAKEN.get(key, ())):
            continue
        try:
            faults.append(f"{key} = {kind} gives {call()!r}")
        except (TypeError, ValueError, FileNotFoundError) as error:
            if not bad_calls.is_own(error):
                faults.append(f"{key} = {kind} raises {error!r}")
    assert not faults


def test_the_table_has_every_function():
    found = {name for name in jl.__all__ if inspect.isfunction(getattr(jl, name))}
    for name in set(jl.__all__) - {"export", "plot"}:
        if inspect.ismodule(module := getattr(jl, name)):
            functions = (n for n in module.__all__ if inspect.isfunction(getattr(module, n)))
            found |= {f"{name}.{function}" for function in functions}
    need_files = {"merge", "histfactory.patches", "histfactory.scan"}
    assert found - need_files <= bad_calls.CALLS.keys()


@METHODS
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"on": -1, "off": 2}, r"data\['on'\] is -1, but it cannot be negative"),
        ({"on": 6, "off": np.nan}, r"data\['off'\] is nan"),
        ({"on": np.inf, "off": 2}, r"data\['on'\] is inf"),
        ({"on": 1e16, "off": 2}, r"the limit is 1e\+15"),
        ({"on": 6}, r"data\['off'\] is missing"),
        ({"on": 6, "Off": 2}, r"'Off' is not among the model's data.*Did you mean 'off'"),
        ({"on": [6, 7], "off": [2, 2]}, r"has shape \(2,\), but the model gives \(\).*batch=True"),
        ({"on": "6", "off": 2}, r"data\['on'\] must be numbers"),
        ({"on": 6j, "off": 2}, r"must be real numbers"),
        ({"on": None, "off": 2}, r"must be numbers"),
        ([6, 2], r"the data must be a dict"),
    ],
)
def test_data(interval, data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        interval(ON_OFF, data, "s", cl=0.9)


@METHODS
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cl": 90}, "write cl=0.9"),
        ({"cl": 1}, "strictly between 0 and 1"),
        ({"cl": 0}, "strictly between 0 and 1"),
        ({"cl": 1e-12}, "at least 0.001"),
        ({"cl": np.nan}, "cl is nan"),
        ({"cl": [0.68, 0.9]}, "one number"),
        ({"cl": 0.9, "poi": "mu"}, "'mu' is not a free parameter"),
        ({"cl": 0.9, "poi": "tau"}, "'tau' is not a free parameter"),
        ({"cl": 0.9, "search": "wide"}, "search must be"),
        ({"cl": 0.9, "solver": "minuit"}, "solver must be"),
    ],
)
def test_options(interval, options, message):
    with pytest.raises(ValueError, match=message):
        interval(ON_OFF, DATA, **({"poi": "s"} | options))


@pytest.mark.parametrize(
    "options", [{"toys": 0}, {"toys": 100.5}, {"toys": "many"}, {"rtol": 0}, {"seed": -1}]
)
def test_toy_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        jl.unified.interval(ON_OFF, DATA, "s", cl=0.9, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lower": 2, "upper": 1}, "the bounds must be in order"),
        ({"lower": np.nan}, "lower is nan"),
        ({"init": -1, "lower": 0}, "init is -1"),
        ({"lower": -1, "log": True}, "logarithmic axis"),
        ({"lower": 0, "periodic": True}, "two finite bounds"),
        ({"init": 2, "choices": [0, 1]}, "must be a choice"),
        ({"choices": [1, 1, 2]}, "holds 1 more than once"),
        ({"init": []}, "at least one element"),
        ({"init": [1, 2], "lower": [0, 0, 0]}, "different shapes"),
    ],
)
def test_parameters(arguments, message):
    with pytest.raises(ValueError, match=message):
        jl.Parameter(**arguments)


def test_model_arguments():
    with pytest.raises(TypeError, match="missing a required argument: 'b'"):
        jl.Model(lambda s, b: {"n": jl.Poisson(s + b)}, s=jl.Parameter())
    with pytest.raises(ValueError, match="'Tau' is not an argument"):
        ON_OFF.replace(Tau=3)
    with pytest.raises(ValueError, match="tau is -2"):
        jl.models.on_off(tau=-2)
    with pytest.raises(ValueError, match="no value is given for 'b'"):
        ON_OFF.log_prob({"s": 1}, DATA)
    with pytest.raises(ValueError, match="its bounds are"):
        jl.unified.pvalue(ON_OFF, DATA, {"s": -1})
    with pytest.raises(TypeError, match="dict of distributions"):
        jl.fit(jl.Model(lambda s: jl.Poisson(s), s=jl.Parameter()), {"n": 1})
    with pytest.raises(TypeError, match="'n' must be a distribution"):
        jl.fit(jl.Model(lambda s: {"n": s}, s=jl.Parameter()), {"n": 1})


@METHODS
@pytest.mark.parametrize("cl", [1e-3, 1 - 1e-12, 1 - 1e-16])
def test_extreme_levels(interval, cl):
    found = interval(jl.models.gaussian(), {"x": 0}, "mu", cl=cl)
    assert found.upper == pytest.approx(stats.norm.isf((1 - cl) / 2), rel=1e-6, abs=1e-6)


def test_options_may_be_arrays_without_axes():
    arguments = jl.models.poisson(3), {"n": 6}, {"s": 5}
    found = jl.cls.pvalue(*arguments, rtol=jnp.array(0.02), asymptotic=jnp.array(30) > 10)
    assert found.value == pytest.approx(jl.cls.pvalue(*arguments, asymptotic=True).value)


def assigning(s, k):
    rates = np.zeros(1)
    rates[0] = s
    return rates[0]


@pytest.mark.parametrize(
    ("rate", "message"),
    [
        (lambda s, k: np.exp(s), r"(?s)use jax.numpy and jax.scipy.*line \d+: .*np.exp\(s\)"),
        (lambda s, k: math.exp(s), "in place of math"),
        (lambda s, k: s if k else 1, "use jnp.where"),
        (lambda s, k: s * [1, 2][k], "functools.partial"),
        (lambda s, k: s + jnp.zeros(k), "functools.partial"),
        (lambda s, k: s * 1j, "not complex"),
        (assigning, "NumPy"),
    ],
)
def test_a_function_that_jax_cannot_trace(rate, message):
    model = jl.Model(lambda s, k: {"n": jl.Poisson(rate(s, k))}, s=jl.Parameter(), k=1)
    with pytest.raises(TypeError, match=message):
        jl.fit(model, {"n": 3})


@pytest.mark.parametrize(
    ("distribution", "message"),
    [
        (stats.poisson, "SciPy's cannot be compiled"),
        (lambda s: jl.Poisson, "must be a distribution"),
        (lambda s: jl.Custom(lambda x: -np.square(x - s)), "a log-density passes an argument"),
        (lambda s: jl.Custom(lambda x: -((x - s * np.ones((2, 1))) ** 2)), r"gives \(2, 2\)"),
        (lambda s: jl.Custom(abs, sample=lambda key: s + np.random.rand(2)), "draw with its key"),
        (
            lambda s: jl.Custom(abs, sample=lambda key: jnp.ones(2), support="counts"),
            "draw with its key",
        ),
        (lambda s: jl.Normal(s * np.ones(2), np.ones(3)), r"loc has \(2,\), scale has \(3,\)"),
        (lambda s: jl.MultivariateNormal([s, s], [[1, 0.9], [0, 2]]), "must be symmetric"),
    ],
)
def test_a_distribution_that_does_not_fit(distribution, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jl.fit(jl.Model(lambda s: {"x": distribution(s)}, s=jl.Parameter()), {"x": [1, 2]})


def test_half_a_covariance_as_an_argument_has_no_density():
    model = jl.Model(lambda c: {"x": jl.MultivariateNormal([0, 0], c)}, c=[[1, 0.9], [0, 2]])
    assert np.isnan(model.log_prob({}, {"x": [1, 2]}))


def test_narrow_integers_do_not_wrap_around():
    model = jl.Model(lambda a: {"x": jl.Normal(a * a - 2 * a * a, 1)}, a=np.array([200], np.uint8))
    assert model.expected({})["x"] == -40_000


def test_a_count_past_the_limit_fails_alone_in_a_batch():
    model, data = jl.models.poisson(3), {"n": [6, 1e17]}
    with pytest.warns(jl.NumericalWarning, match="1 of 2"):
        found = jl.unified.interval(model, data, "s", cl=0.9, batch=True)
    assert found.ok.tolist() == [True, False]


def many(*shape):
    return np.broadcast_to(1.0, shape)


@pytest.mark.parametrize(
    "call",
    [
        lambda: jl.Parameter(many(10**8)),
        lambda: jl.Parameter(choices=range(10**12)),
        lambda: jl.Normal(0, 1).iid(10**6).iid(10**6),
        lambda: jl.models.lifetime(10**12),
        lambda: jl.profile.scan(ON_OFF, DATA, "s", many(10**7)),
        lambda: jl.unified.belt(ON_OFF, "s", cl=0.9, data=DATA, grid=many(10**7)),
        lambda: jl.fit(ON_OFF, {"on": many(10**12), "off": many(10**12)}, batch=True),
        lambda: jl.unified.poisson(many(10**6, 1), many(10**6), cl=0.9),
        lambda: jl.hypotheses.z_bi(many(10**6, 1), many(10**6), 1),
        lambda: jl.sensitivity(**bad_calls.CALLS["sensitivity"], toys=4e9),
    ],
)
def test_sizes_past_the_limits(call):
    with pytest.raises(ValueError, match="can have at most"):
        call()


@METHODS
def test_an_empty_bin_is_harmless_until_it_holds_a_count(interval):
    both = interval(BINS, {"n": [10, 0]}, "mu", cl=0.9)
    alone = interval(jl.models.poisson(b=10), {"n": 10}, "s", cl=0.9)
    assert 5 * both.upper == pytest.approx(alone.upper, rel=1e-7)
    with pytest.raises(ValueError, match=r"can produce data\['n'\]\[1\] = 1"):
        interval(BINS, {"n": [10, 1]}, "mu", cl=0.9)


def test_a_density_that_is_nan_everywhere():
    with pytest.raises(ValueError, match=r"density of data\['n'\]\[1\] = 0 is NaN at every start"):
        jl.fit(BINS.replace(b=[10, -1]), {"n": [10, 0]})


def test_toys_say_what_the_distribution_lacks():
    custom = jl.Model(
        lambda mu: {"x": jl.Custom(lambda x: -((x - mu) ** 2) / 2)}, mu=jl.Parameter()
    )
    with pytest.raises(ValueError, match=r"'x' has no sample.*sample="):
        jl.unified.interval(custom, {"x": 1.0}, "mu", cl=0.9, search="local")


def test_neyman_methods_refuse_to_be_traced():
    with pytest.raises(TypeError, match="batch=True"):
        jax.jit(lambda on: jl.unified.interval(ON_OFF, {"on": on, "off": 2}, "s", cl=0.9))(6.0)


class Histogram:
    axes = ()

    def values(self):
        return np.array([12, 0])


@pytest.mark.parametrize(
    "counts",
    [(12, 0), np.array([12, 0], np.uint8), jnp.array([12, 0]), pd.Series([12, 0]), Histogram()],
)
def test_every_form_of_data_gives_the_same_fit(counts):
    assert jl.fit(BINS, {"n": counts}).params["mu"] == pytest.approx(0.4, rel=1e-10)
