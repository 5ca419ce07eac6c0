import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import jaxlim as jl
from examples import line_search
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.strategy import Strategy
from jaxlim._model.structure import is_convex
from jaxlim._numerics.objective import CONVERGED, RUNNING

pytestmark = pytest.mark.core

ON_OFF = jl.models.on_off(tau=2)
SCALED = jl.Model(
    lambda mu, signal, b: {"n": jl.Poisson(mu * signal + b)},
    mu=jl.Parameter(lower=0),
    signal=1,
    b=0,
)
counts = st.one_of(st.integers(0, 12), st.integers(0, 10**12))


@given(counts, counts, st.floats(0.01, 100))
def test_on_off_matches_its_closed_form(on, off, tau):
    fit = jl.fit(ON_OFF.replace(tau=tau), {"on": on, "off": off})
    s, b = (on - off / tau, off / tau) if on > off / tau else (0, (on + off) / (1 + tau))
    assert fit.ok
    assert fit.params["s"] == pytest.approx(s, abs=1e-6 * np.sqrt(1 + on + off / tau**2))
    assert fit.params["b"] == pytest.approx(b, rel=1e-7, abs=1e-9)


def test_lands_exactly_on_bounds():
    assert jl.fit(ON_OFF, {"on": 1, "off": 30}).params["s"] == 0
    assert jl.fit(ON_OFF, {"on": 3, "off": 0}).params["b"] == 0
    capped = jl.fit(ON_OFF.replace(s=jl.Parameter(lower=0.1, upper=0.3)), {"on": 9, "off": 2})
    assert capped.params["s"] == 0.3
    assert jl.Status.FIT_ON_BOUND in capped.status


@pytest.mark.parametrize("b", [0, 50])
@pytest.mark.parametrize("scale", [1e-26, 1e-9, 1, 1e12])
@pytest.mark.parametrize("solver", ["newton", "lbfgsb"])
def test_does_not_depend_on_scale(solver, scale, b):
    fit = jl.fit(SCALED.replace(signal=1 / scale, b=b), {"n": 64}, solver=solver)
    assert fit.params["mu"] / scale == pytest.approx(64 - b, rel=1e-6)
    assert fit.errors["mu"] / scale == pytest.approx(8, rel=1e-6)


def test_covariance_and_log_prob():
    fit = jl.fit(ON_OFF, {"on": 6, "off": 2})
    np.testing.assert_allclose(fit.covariance, [[6.5, -0.5], [-0.5, 0.5]], rtol=1e-8)
    assert fit.log_prob == pytest.approx(stats.poisson.logpmf([6, 2], [6, 2]).sum())
    fixed = jl.fit(ON_OFF, {"on": 6, "off": 2}, fixed={"s": 0})
    assert fixed.params == pytest.approx({"s": 0, "b": 8 / 3})
    assert fixed.errors == pytest.approx({"s": 0, "b": 8**0.5 / 3})


def test_a_maximum_where_a_rate_reaches_zero_without_a_bound():
    fit = jl.fit(ON_OFF.replace(s=jl.Parameter()), {"on": 0, "off": 5})
    assert fit.ok
    assert fit.params == pytest.approx({"s": -2.5, "b": 2.5}, abs=1e-6)


def test_line():
    fit = jl.fit(line_search.model, line_search.data)
    assert fit.params["s"] == pytest.approx(26.494, abs=1e-3)


def test_many_correlated_parameters_with_bounds_match_scipy():
    rng = np.random.default_rng(1)
    model = jl.Model(
        lambda mu, design: {"x": jl.Normal(design @ mu, 1.0)},
        mu=jl.Parameter(np.ones(12), lower=0),
        design=np.ones((30, 12)),
    )
    for _ in range(20):
        design = (1 + 0.05 * rng.normal(size=(30, 12))) * 10.0 ** rng.uniform(-6, 6, 12)
        x = rng.normal(5, 1, 30)
        fit = jl.fit(model.replace(design=design), {"x": x})
        expected = optimize.nnls(design / design[0], x)[0]
        np.testing.assert_allclose(fit.params["mu"] * design[0], expected, atol=1e-6)
        assert np.array_equal(fit.params["mu"] == 0, expected == 0)
    assert fit.names[2] == "mu[2]"


def test_the_default_search_finds_the_highest_of_many_maxima():
    times = np.linspace(0, 1, 40)
    model = jl.Model(
        lambda f, phase: {"x": jl.Normal(jnp.sin(f * times + phase), 0.1)},
        f=jl.Parameter(2.0, lower=1, upper=100, log=True),
        phase=jl.Parameter(lower=0, upper=2 * np.pi, periodic=True),
    )
    for f, phase in [(77.0, 6.25), (31.0, 0.02)]:
        data = {"x": np.sin(f * times + phase)}
        assert jl.fit(model, data).params == pytest.approx({"f": f, "phase": phase})
        assert jl.fit(model, data, search="local").params["f"] < 20


def test_a_start_on_a_ridge_is_left():
    model = jl.Model(lambda c: {"n": jl.Poisson(10 + c**2)}, c=jl.Parameter(0.0))
    assert abs(jl.fit(model, {"n": 19}, search="local").params["c"]) == pytest.approx(3)


def test_discrete_parameters():
    model = jl.Model(
        lambda k, mu: {"x": jl.Normal(mu + k, 0.5), "y": jl.Normal(mu, 0.5)},
        k=jl.Parameter(choices=[4, 1, 2, 3]),
        mu=jl.Parameter(),
    )
    data = {"x": 2.8, "y": 0.0}
    assert jl.fit(model, data).params == pytest.approx({"k": 3, "mu": -0.1})
    for method in (jl.profile, jl.unified):
        assert method.interval(model, data, "k", cl=0.9).pieces[:, 0].tolist()[:2] == [2, 3]
    # With k profiled, mu has a piece for each of its two best choices.
    pieces = jl.profile.interval(model, data, "mu", delta=0.7).pieces
    half_widths = np.sqrt(np.array([0.7, 0.7 - 0.6]) / 4)
    np.testing.assert_allclose(pieces.ravel()[[0, -1]], [-0.1, 0.4] + half_widths * [-1, 1])


def test_a_likelihood_without_a_maximum_fails_loudly():
    model = jl.Model(
        lambda t: {"x": jl.Custom(lambda x: jnp.log1p(t) * x)}, t=jl.Parameter(lower=0)
    )
    with pytest.warns(jl.NumericalWarning, match="did not converge"):
        fit = jl.fit(model, {"x": 1.0}, search="local")
    assert not fit.ok
    assert np.isnan(fit.params["t"])


@pytest.mark.parametrize("on", [9.0, 1.0], ids=["inside", "on the bound"])
def test_gradients_match_finite_differences(on):
    def numbers(inputs):
        model = jl.models.on_off(inputs[0]).replace(s=jl.Parameter(lower=inputs[1]))
        fit = jl.fit(model, {"on": inputs[2], "off": 7})
        return jnp.array([fit.params["s"], fit.params["b"], fit.errors["b"], fit.log_prob])

    at = np.array([2.0, 0.25, on])
    expected = [(numbers(at + step) - numbers(at - step)) / 2e-5 for step in 1e-5 * np.eye(3)]
    np.testing.assert_allclose(jax.jacrev(numbers)(at), np.transpose(expected), atol=1e-5)


def test_only_linear_models_are_proved_to_have_one_maximum():
    def proved(rate, held=()):
        model = jl.Model(
            lambda a, b: {"n": jl.Poisson(rate(a, b))}, a=jl.Parameter(), b=jl.Parameter()
        )
        return is_convex(model, held)

    assert proved(lambda a, b: (2 * a - b) / 3 * jnp.arange(4.0) + 1)
    assert proved(lambda a, b: a * b, held=(0,))
    assert not proved(lambda a, b: a * b)
    assert not proved(lambda a, b: a / b)
    assert not proved(lambda a, b: jnp.floor(a) + b)
    assert not proved(lambda a, b: jnp.where(a > 0, a, 2 * a) + b)
    assert not proved(lambda a, b: a.astype(int) + b)
    assert not is_convex(jl.Model(lambda w: {"x": jl.Normal(0, w)}, w=jl.Parameter()))


def test_a_fit_that_exceeds_its_patience_is_left_running():
    data = {"on": np.array([6.0, 600.0]), "off": np.array([2.0, 0.0])}
    fitter = Fitter(ON_OFF, data, Strategy("newton", False), patience=2)
    fits = fitter.fits(np.array([[[5.0, 1.0]]]), ON_OFF.box, None, 0)
    assert fits.state.tolist() == [CONVERGED, RUNNING]
    rest = fitter._replace(patience=np.inf).local_fits(fits.x, ON_OFF.box)
    np.testing.assert_allclose(rest.x, [[5, 1], [600, 0]], atol=1e-6)


def test_a_maximum_on_a_kink_is_found_also_under_jit_and_has_no_gradient():
    model = jl.Model(lambda m: {"x": jl.Custom(lambda x: -jnp.abs(x - m))}, m=jl.Parameter())
    x = np.array([0.3, 7.0, -2.0, 2.5, 4.0])

    def median(x):
        return jl.fit(model, {"x": x}, search="local").params["m"]

    value, slope = jax.jit(jax.value_and_grad(median))(x)
    assert value == pytest.approx(2.5, abs=1e-8)
    assert np.isnan(slope).all()


def test_a_kink_whose_slopes_average_to_zero_has_no_gradient():
    def folded(t):
        return {"x": jl.Normal(jnp.maximum(t, 0) + jnp.maximum(-t, 0), 1.0), "a": jl.Normal(t, 1.0)}

    def estimate(x, a):
        return jl.fit(model, {"x": x, "a": a}, search="local").params["t"]

    model = jl.Model(folded, t=jl.Parameter(0.0))
    slope = jax.grad(estimate, argnums=1)
    assert np.isnan(slope(-2.0, 0.0))
    assert slope(-2.0, 5.0) == pytest.approx(0.5)
