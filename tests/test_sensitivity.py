"""Expected limits and significances, their gradients, and the design of an experiment."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxlim as jl

BANDS = np.arange(-2, 3)
Z = stats.norm.ppf(0.95)


def published(model, data, poi, *, cl, batch=False):
    return jl.unified.poisson(data["n"], model.constants["b"], cl=cl)


def gaussian_limit(model, data, poi, *, cl):
    """A user's method, in closed form and without batches."""
    upper = data["x"] + stats.norm.ppf(cl) * model.constants["sigma"]
    fields = {"poi": poi, "bounds": (-np.inf, np.inf), "cl": cl, "procedure": "Closed form"}
    # The end is set afterwards, since every operation on a traced number is slow.
    pieces = np.array([[-np.inf, 0.0]])
    result = jl.Interval(pieces, np.int64(1), estimate=data["x"], status=np.int64(0), **fields)
    return result._with(upper=upper)


def numbers(result):
    return jnp.append(result.mean, result.expected)


def check_slopes(function, value, step=1e-3):
    differences = (numbers(function(value + step)) - numbers(function(value - step))) / (2 * step)
    assert_allclose(jax.jacfwd(lambda v: numbers(function(v)))(value), differences, atol=3e-4)


def test_feldman_cousins_table_xii(table):
    rows = table("fc1998_table_XII")
    found = [
        jl.sensitivity(published, jl.models.poisson(b), {"s": 0}, "s", cl=cl).mean
        for cl, b in zip(rows.cl, rows.b, strict=True)
    ]
    assert_allclose(found, rows.sensitivity, atol=0.01)


def test_counts_give_the_sums_over_their_outcomes():
    found = jl.sensitivity(
        jl.classical.interval, jl.models.poisson(3.0), {"s": 0.5}, "s", cl=0.9, kind="upper"
    )
    counts = np.arange(40)
    limits = (stats.gamma.ppf(0.9, counts + 1) - 3).clip(0)
    typical = stats.poisson.ppf(stats.norm.cdf(BANDS), 3.5).astype(int)
    assert found.ok and not found.toys
    assert found.mean == pytest.approx(stats.poisson.pmf(counts, 3.5) @ limits, abs=1e-5)
    assert_allclose(found.expected, limits[typical], atol=1e-5)
    assert found.empty_rate == pytest.approx(np.exp(-3.5))


@pytest.mark.parametrize(("toys", "atol"), [(None, 1e-3), (400, 0.6)])
def test_a_continuous_datum_and_its_gradients(toys, atol):
    def study(sigma, mu):
        model = jl.models.gaussian(sigma)
        return jl.sensitivity(gaussian_limit, model, {"mu": mu}, "mu", cl=0.95, toys=toys)

    found, pulls = study(2.0, 1.0), Z + np.append(0, BANDS)
    errors = np.append(found.error, found.expected_error)
    assert (abs(numbers(found) - (1 + 2 * pulls)) < 4 * errors + 1e-4).all()
    assert errors.max() < (0.6 if toys else 1e-3)
    if toys:  # The method itself does not depend on the truth: only the weights do.
        assert_allclose(jax.jacrev(lambda mu: numbers(study(2.0, mu)))(1.0), 1, atol=atol)
    else:
        slopes = jax.jacrev(lambda *values: numbers(study(*values)), (0, 1))(2.0, 1.0)
        assert_allclose(slopes, [pulls, np.ones(6)], atol=atol)


def test_power_constrained_limits():
    model, options = jl.models.gaussian(1.0, 0.0), {"cl": 0.95, "kind": "upper"}
    found = jl.sensitivity(jl.classical.interval, model, {"mu": 0}, "mu", **options)
    plain = jl.classical.interval(model, {"x": [-2, -1.2, 1]}, "mu", batch=True, **options)
    limits = found.constrain(plain)
    assert plain.empty.tolist() == [True, False, False] and not limits.empty.any()
    assert_allclose(limits.upper, [Z - 1, Z - 1, Z + 1], atol=1e-4)
    assert (limits.lower == 0).all()
    assert (limits.status & jl.Status.POWER_CONSTRAINED > 0).tolist() == [True, True, False]
    assert_allclose(found.constrain(plain, power=0.5).upper, [Z, Z, Z + 1], atol=1e-4)
    with pytest.raises(ValueError, match="level differs"):
        found.constrain(plain._with(cl=plain.cl - 0.05))
    with pytest.raises(ValueError, match="own method and options"):
        found.constrain(jl.classical.interval(model, {"x": 1.0}, "mu", cl=0.95))
    from_toys = jl.classical.interval(model, {"x": -1.0}, "mu", toys=2000, **options)
    assert found.constrain(from_toys).upper == pytest.approx(Z - 1, abs=0.15)


def test_an_asymptotic_study_does_not_constrain_an_exact_limit():
    model = jl.models.poisson(b=3)
    found = jl.sensitivity(jl.cls.interval, model, {"s": 0}, "s", cl=0.9, asymptotic=True)
    own = jl.cls.interval(model, {"n": 0}, "s", cl=0.9, asymptotic=True)
    assert found.constrain(own).upper > own.upper
    with pytest.raises(ValueError, match="own method and options"):
        found.constrain(jl.cls.interval(model, {"n": 0}, "s", cl=0.9))


def test_a_method_may_return_two_ends():
    def own(model, data, poi, *, cl):
        return 1, data["n"] * model.constants["b"]  # Empty for a count of 0.

    def study(b):
        return jl.sensitivity(own, jl.models.poisson(b), {"s": 0}, "s", cl=0.9)

    found = study(3.0)
    assert (found.mean, found.empty_rate) == pytest.approx((9, np.exp(-3)), rel=1e-5)
    assert jax.grad(lambda b: study(b).mean)(3.0) == pytest.approx(6, rel=1e-4)
    assert (
        jl.compare(jl.models.poisson(3), {"n": 2}, "s", cl=0.9, methods={"own": own})["own"].upper
        == 6
    )


def test_gradient_of_a_unified_sensitivity():
    def study(b):
        return jl.sensitivity(jl.unified.interval, jl.models.poisson(b), {"s": 0}, "s", cl=0.9)

    check_slopes(study, 0.3, step=3e-3)


def test_a_mean_of_zero_has_no_gradient_through_the_weights():
    def mean(s):
        return jl.sensitivity(published, jl.models.poisson(0.0), {"s": s}, "s", cl=0.9).mean

    with pytest.warns(RuntimeWarning, match="new data possible"):
        assert np.isnan(jax.grad(mean)(0.0))
    assert jax.grad(mean)(1e-4) == pytest.approx(4.36 - 2.44, abs=0.01)


def test_discovery():
    def study(s):
        model = jl.models.poisson(3.0)
        return jl.discovery(jl.classical.pvalue, model, {"s": s}, {"s": 0}, kind="lower")

    counts = np.arange(60)
    sigmas = stats.norm.isf(stats.poisson.sf(counts - 1, 3)).clip(0)
    weights, found = stats.poisson.pmf(counts, 7), study(4.0)
    assert found.mean == pytest.approx(weights @ sigmas, abs=1e-5)
    assert found.median == pytest.approx(sigmas[7])
    assert found.probability_above(3) == pytest.approx(weights @ (sigmas >= 3), abs=1e-6)
    assert jax.grad(lambda s: study(s).mean)(4.0) == pytest.approx(
        (weights * (counts / 7 - 1)) @ sigmas, abs=1e-5
    )


def test_discovery_by_cls_needs_its_own_statistic():
    arguments = jl.cls.pvalue, jl.models.poisson(0.5), {"s": 1.5}, {"s": 0}
    with pytest.raises(ValueError, match="statistic='q0'"):
        jl.discovery(*arguments)
    median = stats.norm.isf(stats.poisson.sf(1, 0.5))
    assert jl.discovery(*arguments, statistic="q0").median == pytest.approx(median)


def test_gradient_of_a_significance():
    check_slopes(
        lambda b: jl.discovery(jl.profile.pvalue, jl.models.poisson(b), {"s": 4}, {"s": 0}), 3.2
    )


def test_nuisance_values_after_the_fit():
    arguments = jl.profile.interval, jl.models.on_off(tau=2)
    after = jl.sensitivity(*arguments, {"s": 0}, "s", cl=0.9, data={"on": 6, "off": 2})
    given = jl.sensitivity(*arguments, {"s": 0, "b": 8 / 3}, "s", cl=0.9)
    assert_allclose(numbers(after), numbers(given), rtol=1e-7)
    with pytest.raises(ValueError, match="no value for 'b'"):
        jl.sensitivity(*arguments, {"s": 0}, "s", cl=0.9)
    with pytest.raises(TypeError, match="under jit"):
        jax.jit(lambda b: jl.sensitivity(*arguments, {"s": 0, "b": b}, "s", cl=0.9))(1.0)


def test_failures_of_the_method_fail_the_study():
    def fragile(model, data, poi, *, cl):
        result = gaussian_limit(model, data, poi, cl=cl)
        return result._with(_status=np.int64(jl.Status.FIT_FAILED) * (data["x"] > 2))

    with pytest.warns(jl.NumericalWarning):
        found = jl.sensitivity(fragile, jl.models.gaussian(), {"mu": 0}, "mu", cl=0.9)
    assert not found.ok and np.isnan(found.median)


def test_the_optimised_experiment_agrees_with_a_scan():
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/optimise_experiment.py"))
    cut, share, limit = example["descend"](cut=1.3, share=0.3)[-1]
    best = example["scan"](np.linspace(0.2, 1.6, 8), np.linspace(0.3, 0.7, 5))
    assert abs(cut - best[0]) <= 0.1 and abs(share - best[1]) <= 0.05
    assert 0.99 * best[2] < limit <= best[2]

    # A smaller step would see the outcomes that enter and leave the sum, at 1e-7. At a share of
    # 0.4, many outcomes have their best fit just on the bound, which spoils the differences.
    mean_limit, step = example["mean_limit"], 1e-3
    differences = [
        (mean_limit(1.5 + a, 0.41 + b) - mean_limit(1.5 - a, 0.41 - b)) / (2 * step)
        for a, b in step * np.eye(2)
    ]
    assert_allclose(jax.grad(mean_limit, (0, 1))(1.5, 0.41), differences, rtol=1e-4)
