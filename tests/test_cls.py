"""CLs against known answers, closed forms and plain sums."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import xlogy

import jaxlim as jl
from jaxlim._cls.construction import OneSided

SIGMAS = np.arange(-2, 3)
FEW = jl.Status.FEW_COUNTS
poisson, gaussian, on_off = jl.models.poisson, jl.models.gaussian, jl.models.on_off


def _known(mu, signal, b):
    return {"n": jl.Poisson(mu * signal + b)}


def known(signal, b, upper=np.inf):
    return jl.Model(_known, mu=jl.Parameter(lower=0, upper=upper), signal=signal, b=b)


def _constrained(mu, gamma, signal, b, tau):
    return {"n": jl.Poisson(mu * signal + gamma * b), "aux": jl.auxiliary(jl.Poisson(gamma * tau))}


def constrained(signal, b, tau, n):
    free = {"mu": jl.Parameter(lower=0), "gamma": jl.Parameter(np.ones(2), lower=0)}
    return jl.Model(_constrained, **free, signal=signal, b=b, tau=tau), {"n": n, "aux": tau}


def limit(model, data, cl=0.95, **options):
    return jl.cls.interval(model, data, model.layout.names[0], cl=cl, **options)


def gaussian_limit(x, alpha=0.05):
    return x - stats.norm.ppf(alpha * stats.norm.cdf(x))


def poisson_limit(n, b):
    def excess(s):
        return stats.poisson.logcdf(n, s + b) - stats.poisson.logcdf(n, b) - np.log(0.05)

    return optimize.brentq(excess, 0, n + 100, xtol=1e-12)


def on_off_statistic(on, off, s, tau=2.0):
    """q-tilde in closed form, and the background fitted at s."""

    def fit(s):
        half = (on + off - (1 + tau) * s) / (2 * (1 + tau))
        b = half + np.sqrt(half**2 + off * s / (1 + tau))
        return b, xlogy(on, s + b) + xlogy(off, tau * b) - s - (1 + tau) * b

    best = np.maximum(on - off / tau, 0)
    return np.where(best > s, 0, 2 * (fit(best)[1] - fit(s)[1])), fit(s)[0]


def on_off_asymptotic(on, off, s, b=None):
    """CLs, and the Asimov root for the background b."""
    b = (on + off) / 3 if b is None else b
    q, a = on_off_statistic(on, off, s)[0], np.sqrt(on_off_statistic(b, 2 * b, s)[0])
    z = np.sqrt(q) if q <= a**2 else (q + a**2) / (2 * a)
    return stats.norm.sf(z) / stats.norm.cdf(a - z), a


@pytest.mark.parametrize(
    ("signal", "cl", "upper", "digit"),
    [
        (0.1, 0.95, 151.68, 0.01),
        (1000, 0.95, 0.015168, 1e-6),
        (1e27, 0.95, 1.5168e-26, 1e-30),
        (1e-27, 0.95, 1.5168e28, 1e24),
        (10, 0.9, 1.2550, 1e-4),
    ],
)
def test_no_range_or_level_is_hidden(signal, cl, upper, digit):
    result = limit(known([signal, 0], [50, 0]), {"n": [50, 0]}, cl, asymptotic=True)
    assert result.ok and FEW not in result.status
    assert [result.upper, result.expected[2]] == pytest.approx([upper] * 2, abs=digit, rel=0)


def test_large_counts():
    model, data = constrained([4000, 9000], [4e6, 1.5e6], [25, 25], [4e6, 1.5e6])
    result = jl.cls.pvalue(model, data, {"mu": 24}, asymptotic=True)
    assert result.value == pytest.approx(0.4429, abs=1e-4)
    assert limit(model, data, asymptotic=True).upper == pytest.approx(56.55, abs=0.01)


def test_tails_that_underflow():
    model, data = poisson(b=2000), {"n": 0}
    result = jl.cls.pvalue(model, data, {"s": 1}, asymptotic=True)
    assert result.value == pytest.approx(0.3677, abs=1e-4)
    for toys in (None, 1000):
        result = jl.cls.pvalue(model, data, {"s": 1}, toys=toys)
        assert result.ok and result.value == pytest.approx(np.exp(-1), rel=1e-9)
        assert result.log_clb == pytest.approx(-2000, abs=0.1 if toys else 1e-9)
    result = limit(model, data, toys=2000)
    assert result.upper == pytest.approx(np.log(20), abs=3 * result.error[1])
    assert result.error[1] < 0.1


def test_toys_fill_a_tiny_background_tail():
    result = jl.cls.pvalue(poisson(b=400), {"n": 200}, {"s": 5}, toys="auto")
    exact = stats.poisson.cdf(200, 405) / stats.poisson.cdf(200, 400)
    assert result.value == pytest.approx(exact, abs=4 * result.error)
    assert result.error < 0.03 * exact
    # With a nuisance parameter, the likeliest data in the tail are not the observed ones.
    result = jl.cls.pvalue(on_off(tau=2), {"on": 100, "off": 2000}, {"s": 2}, toys=20_000)
    assert result.value == pytest.approx(on_off_asymptotic(100, 2000, 2)[0], abs=4 * result.error)
    assert result.error < 0.03 * result.value


@pytest.mark.parametrize("asymptotic", [True, False])
def test_an_empty_bin(asymptotic):
    model = known([5, 0], [10, 0])
    both = jl.cls.pvalue(model, {"n": [10, 0]}, {"mu": 1}, asymptotic=asymptotic)
    first = jl.cls.pvalue(poisson(b=10), {"n": 10}, {"s": 5}, asymptotic=asymptotic)
    assert [both.value, *both.expected] == pytest.approx([first.value, *first.expected], rel=1e-7)
    with pytest.raises(ValueError, match=r"data\['n'\]\[1\] = 1"):
        jl.cls.pvalue(model, {"n": [10, 1]}, {"mu": 1}, asymptotic=asymptotic)
    with pytest.raises(ValueError, match=r"data\['n'\]\[1\] = 1"):
        limit(model, {"n": [10, 1]}, asymptotic=asymptotic)


@pytest.mark.parametrize("toys", [None, 1000])
def test_ties_are_in_the_tail(toys):
    result = jl.cls.pvalue(poisson(b=0.3), {"n": 0}, {"s": 3}, toys=toys)
    assert result.value == pytest.approx(0.04979, abs=1e-5)
    assert result.toys == 2 * (toys or 0)


def test_asymptotics_that_fail_say_so():
    model, data = poisson(b=0.1), {"n": 0}
    exact, rough = limit(model, data), limit(model, data, asymptotic=True)
    assert [exact.upper, rough.upper] == pytest.approx([2.996, 2.025], abs=1e-3)
    assert FEW not in exact.status and FEW in rough.status and rough.ok
    assert "too few" in repr(rough)
    assert FEW in jl.cls.pvalue(model, data, {"s": 30}, asymptotic=True).status
    # Many counts in one bin do not make up for few in the bin that decides.
    assert FEW in limit(known([5, 5], [1e4, 1]), {"n": [1e4, 1]}, asymptotic=True).status
    assert FEW not in limit(known([5, 0.01], [100, 1]), {"n": [100, 1]}, asymptotic=True).status


@pytest.mark.parametrize(("b", "is_few"), [(1, True), (5, True), (11, False), (100, False)])
def test_the_flag_marks_limits_that_are_7_percent_too_strong(b, is_few):
    result = limit(poisson(b=b), {"n": b}, asymptotic=True)
    assert (FEW in result.status) == is_few == (result.upper < 0.93 * poisson_limit(b, b))


def test_a_signal_far_above_the_data():
    model, data = constrained([100, 800], [0.5, 0.7], [4, 4], [1, 1])
    result = jl.cls.pvalue(model, data, {"mu": 1}, toys=1000)
    assert result.ok and result.toys == 2000
    assert -900 < result.log_value < -870 and 0.5 < result.clb < 1


def test_failed_toys_are_counted_and_enter_the_error(monkeypatch):
    arguments, ranks = (gaussian(lower=0), {"x": 0.0}, {"mu": 1}), OneSided.ranks
    clean = jl.cls.pvalue(*arguments, toys=5000)

    def failing(share):
        def patched(self, trials, points):
            lost = (trials.fitter.data["x"] * 1000 + 0.999) % 1 < share
            return np.where(lost[:, None, None], np.nan, ranks(self, trials, points))

        monkeypatch.setattr(OneSided, "ranks", patched)
        return jl.cls.pvalue(*arguments, toys=5000)

    result = failing(0.02)
    assert result.ok and jl.Status.TOYS_FAILED in result.status
    assert result.failed_toys == pytest.approx(200, abs=50)
    assert result.error > 2 * clean.error
    assert result.value == pytest.approx(clean.value, abs=result.error)
    with pytest.warns(jl.NumericalWarning):
        assert np.isnan(failing(0.5).value)


@settings(max_examples=15)
@given(st.floats(-6, 40), st.floats(0.6, 0.9999), st.sampled_from(["q", "qtilde"]))
def test_asymptotic_limits_are_exact_for_a_gaussian(x, cl, statistic):
    result = limit(gaussian(lower=0), {"x": x}, cl, asymptotic=True, statistic=statistic)
    wanted = gaussian_limit(np.append(x, SIGMAS), 1 - cl)
    assert [result.upper, *result.expected] == pytest.approx(wanted, rel=1e-6)


@given(st.floats(0.1, 1e6))
def test_shared_fits_keep_every_limit_accurate(b):
    result = limit(poisson(b=b), {"n": b}, asymptotic=True)
    s = np.append(result.upper, result.expected)
    roots = np.sqrt(2 * (s - b * np.log1p(s / b)))
    assert roots == pytest.approx(gaussian_limit(np.append(0, SIGMAS)), rel=1e-6)


@pytest.mark.parametrize("asymptotic", [True, False])
def test_each_statistic_and_tail_for_a_gaussian(asymptotic):
    model, cdf = gaussian(lower=0), stats.norm.cdf
    for statistic, observed in (("qtilde", 15), ("q", 16)):
        result = jl.cls.pvalue(
            model, {"x": -1}, {"mu": 3}, asymptotic=asymptotic, statistic=statistic
        )
        found = [result.statistic, result.clsb, result.clb, *result.expected]
        wanted = [observed, cdf(-4), cdf(-1), *cdf(SIGMAS - 3) / cdf(SIGMAS)]
        assert found == pytest.approx(wanted, rel=1e-5)
    result = jl.cls.pvalue(model, {"x": 1}, {"mu": 3}, asymptotic=asymptotic, kind="clsb")
    assert [result.value, *result.expected] == pytest.approx(cdf([-2, *SIGMAS - 3]), rel=1e-5)
    result = jl.cls.pvalue(model, {"x": 6}, {"mu": 3}, asymptotic=asymptotic, statistic="q0")
    assert [result.value, *result.expected] == pytest.approx(cdf([-6, *SIGMAS - 3]), rel=1e-5)
    result = limit(model, {"x": -3}, asymptotic=asymptotic, kind="clsb")
    wanted = (np.append(-3, SIGMAS) + stats.norm.ppf(0.95)).clip(0)
    assert [result.upper, *result.expected] == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(("n", "b"), [(3, 0), (2, 6.5), (60, 3)])
def test_exact_limits_for_one_count(n, b):
    result = limit(poisson(b=b), {"n": n})
    counts = stats.poisson.ppf(stats.norm.cdf(SIGMAS), b)
    wanted = [poisson_limit(count, b) for count in (n, *counts)]
    assert [result.upper, *result.expected] == pytest.approx(wanted, rel=1e-6)


@pytest.mark.parametrize(("x", "toys"), [(-1, 5000), (30, 5000), (30, "auto")])
def test_limits_from_toys(x, toys):
    result = limit(gaussian(lower=0), {"x": x}, toys=toys, rtol=0.03)
    found, errors = [result.upper, *result.expected], [result.error[1], *result.expected_error]
    assert (abs(found - gaussian_limit(np.append(x, SIGMAS))) < 3 * np.array(errors)).all()
    assert max(np.divide(errors, found)) < (0.03 if toys == "auto" else 0.06)
    assert toys == "auto" or result.toys == 2 * toys


def on_off_exact(n, m, s, nominal=None):
    """The observed CLs, and the quantiles of those of all outcomes without a signal."""
    on, off = np.mgrid[:60, :60].reshape(2, -1)
    q, (observed, b) = on_off_statistic(on, off, s)[0], on_off_statistic(n, m, s)

    def results(levels, b, b0):
        signal, null = (
            stats.poisson.pmf(on, mu + mean) * stats.poisson.pmf(off, 2 * mean)
            for mu, mean in ((s, b), (0, b0))
        )
        tails = q >= np.reshape(levels, (-1, 1)) - 1e-9
        return (tails @ signal) / (tails @ null), null

    fitted = b, (n + m) / 3
    values, null = results(q, *(fitted if nominal is None else (nominal, nominal)))
    order = np.argsort(values)
    band = values[order][null[order].cumsum().searchsorted(stats.norm.cdf(SIGMAS))]
    return np.append(results(observed, *fitted)[0], band)


def test_the_band_has_the_quantiles_of_a_cls_that_is_not_monotonic_in_the_statistic():
    model, data = on_off(tau=2), {"on": 6, "off": 2}
    wanted = on_off_exact(6, 2, 4.0)[1:]
    assert jl.cls.pvalue(model, data, {"s": 4}).expected == pytest.approx(wanted, rel=1e-6)
    test = jl.cls.pvalue(model, data, {"s": 4}, toys=20_000)
    assert (abs(test.expected - wanted)[:-1] < 4 * test.expected_error[:-1]).all()
    assert test.expected[-1] == 1 == pytest.approx(wanted[-1], abs=1e-15)
    exact, toys = limit(model, data), limit(model, data, toys=60_000)
    for k in (0, 1):
        below, above = (on_off_exact(6, 2, exact.expected[k] + d)[1 + k] for d in (-1e-3, 1e-3))
        assert below > 0.05 > above
    assert (abs(toys.expected - exact.expected) < 4 * toys.expected_error).all()


@pytest.mark.parametrize("expected", ["post-fit", "pre-fit"])
def test_a_nuisance_parameter_against_plain_sums(expected):
    wanted = on_off_exact(6, 8, 7.0, None if expected == "post-fit" else 4)
    arguments = on_off(tau=2), {"on": 6, "off": 8}, {"s": 7}
    result = jl.cls.pvalue(*arguments, expected=expected)
    assert [result.value, *result.expected] == pytest.approx(wanted, rel=1e-6)
    toys = jl.cls.pvalue(*arguments, expected=expected, toys=20_000)
    assert toys.value == pytest.approx(wanted[0], abs=4 * toys.error)
    assert toys.expected[2] == pytest.approx(wanted[3], rel=0.1)


@pytest.mark.parametrize(("expected", "b"), [("post-fit", None), ("pre-fit", 50)])
@pytest.mark.parametrize("on", [30, 60, 200])
def test_asymptotic_limits_with_a_nuisance_parameter(on, expected, b):
    result = limit(on_off(tau=2), {"on": on, "off": 100}, asymptotic=True, expected=expected)
    assert on_off_asymptotic(on, 100, result.upper)[0] == pytest.approx(0.05, rel=1e-5)
    roots = [on_off_asymptotic(on, 100, s, b)[1] for s in result.expected]
    assert roots == pytest.approx(gaussian_limit(SIGMAS), rel=1e-6)


def test_errors_from_toys_match_their_scatter():
    arguments = gaussian(lower=0), {"x": -0.5}, {"mu": 2}
    exact = jl.cls.pvalue(*arguments, asymptotic=True)
    results = [jl.cls.pvalue(*arguments, toys=2000, seed=seed) for seed in range(60)]
    pulls = np.array(
        [
            (np.append(r.value, r.expected[:4]) - np.append(exact.value, exact.expected[:4]))
            / np.append(r.error, r.expected_error[:4])
            for r in results
        ]
    )
    assert abs(pulls.mean(0)).max() < 0.5
    assert pulls.std(0).min() > 0.6 and pulls.std(0).max() < 1.3


@pytest.mark.parametrize("options", [{"asymptotic": True}, {}, {"toys": 2000}])
def test_a_stated_bound_is_reported(options):
    result = limit(gaussian(lower=0, upper=2.2), {"x": 1.0}, **options)
    assert result.ok and jl.Status.UPPER_ON_BOUND in result.status
    assert [result.upper, *result.expected[3:]] == [2.2] * 3
    assert result.expected[1] == pytest.approx(gaussian_limit(-1), rel=0.05)


@pytest.mark.parametrize("asymptotic", [True, False])
def test_no_sensitivity_gives_an_open_end(asymptotic):
    result = limit(known([0, 0], [3, 0]), {"n": [3, 0]}, asymptotic=asymptotic)
    assert result.ok and np.isposinf([result.upper, *result.expected]).all()


def _returning(c):
    return {"x": jl.Normal(c * (4 - c) * 2, 1.0)}


def test_a_signal_that_vanishes_again_is_not_excluded():
    model = jl.Model(_returning, c=jl.Parameter(0.1, lower=0, upper=3.9))
    result = limit(model, {"x": 0.0}, asymptotic=True)
    half = np.sqrt(4 - gaussian_limit(0) / 2)
    assert result.pieces == pytest.approx(np.array([[0, 2 - half], [2 + half, 3.9]]), abs=1e-6)


@pytest.mark.core
def test_batches_and_transformations():
    model, counts = poisson(b=20), np.array([3.0, 20, 45])
    singles = [limit(model, {"n": n}, asymptotic=True) for n in counts]
    many = limit(model, {"n": counts}, asymptotic=True, batch=True)
    assert many.upper == pytest.approx([r.upper for r in singles], rel=1e-6)
    assert many.expected == pytest.approx(np.array([r.expected for r in singles]), rel=1e-6)
    exact = jl.cls.pvalue(model, {"n": counts[:2]}, {"s": 8}, batch=True)
    cdf = stats.poisson.cdf
    assert exact.value == pytest.approx(cdf(counts[:2], 28) / cdf(counts[:2], 20), rel=1e-6)
    assert exact.expected.shape == (2, 5)


def test_gradients():
    def limits(b):
        result = limit(poisson(b=b), {"n": 15}, asymptotic=True)
        return result.upper + 10 * result.expected[3]

    slope = (limits(20.01) - limits(19.99)) / 0.02
    assert jax.grad(limits)(20.0) == pytest.approx(slope, rel=1e-4)


@pytest.mark.parametrize(
    ("point", "options", "message"),
    [
        ({"mu": -1}, {}, "0 or more"),
        ({"mu": -1}, {"asymptotic": True}, "0 or more"),
        ({}, {}, "one parameter"),
        ({"mu": 1}, {"statistic": "t"}, "statistic must be"),
        ({"mu": 1}, {"expected": "prefit"}, "expected must be"),
        ({"mu": 1}, {"toys": 1000, "asymptotic": True}, "no toys"),
        ({"mu": 1}, {"toys": 3}, "toys must be"),
    ],
)
def test_bad_options(point, options, message):
    with pytest.raises(ValueError, match=message):
        jl.cls.pvalue(gaussian(), {"x": 0}, point, **options)


def test_discovery_sets_no_limit():
    with pytest.raises(ValueError, match="sets no limit"):
        limit(gaussian(), {"x": 0}, statistic="q0")
