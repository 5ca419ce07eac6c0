"""A quick sample of the random Neyman cases, and the faults that such cases have shown."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest
from random_models import neyman, tail_sums
from scipy import stats

import jaxlim as jl

ON_OFF = jl.models.on_off(tau=2)


@pytest.mark.parametrize("family", ["counting", "gaussian", "on/off"])
def test_random_cases(family):
    assert {seed: neyman.FAMILIES[family](seed) for seed in range(12)} == dict.fromkeys(
        range(12), "right"
    )


def test_a_supremum_from_toys_finds_a_rise_far_from_the_fit():
    """At the fitted background p is 15 % lower."""
    arguments, options = (ON_OFF, {"on": 40, "off": 12}, {"s": 6}), {"nuisance": "supremum"}
    found = jl.unified.pvalue(*arguments, toys=500_000, **options)
    assert found.value == pytest.approx(1.279e-7, abs=3 * found.error)
    assert found.error < 0.04 * found.value


def test_a_projection_over_two_backgrounds_finds_its_highest_tooth():
    seen, tau = np.array([2.0, 0, 3]), np.array([2.0, 1])
    free = {"s": jl.Parameter(lower=0), "b": jl.Parameter(np.ones(2), lower=0)}
    model = jl.Model(neyman.two_backgrounds, **free, tau=tau).with_options(unimodal=True)
    found = jl.unified.pvalue(model, {"on": 2, "off": [0, 3]}, {"s": 3}, nuisance="projection")
    low, high = tail_sums.two_backgrounds(np.random.default_rng(0), seen, tau, 3.0)
    assert 0.4448 < found.value < high and found.value > low and found.error < 1e-3


@pytest.mark.parametrize(
    ("family", "seed"),
    [
        ("supremum and projection", 2014),  # A background without a count.
        ("supremum and projection", 2016),
        ("counting", 10033),  # Expected CLs of a large count, far in the tail.
        ("several maxima", 10016),  # A gap around the highest rate.
        ("gaussian", 30190),  # A jump next to the bound.
        ("large on/off", 10070),  # A statistic next to 0.
    ],
)
def test_hard_cases(family, seed):
    assert neyman.FAMILIES[family](seed) == "right"


def _scaled(s, shift):
    return {"n": jl.Poisson(3 + s * jnp.exp(0.2 * shift)), "shift": jl.Normal(shift, 1.0)}


def test_toys_of_a_model_with_one_maximum_get_one_start():
    model = jl.Model(_scaled, s=jl.Parameter(lower=0), shift=jl.Parameter())
    arguments = model, {"n": 9, "shift": 0.3}, {"s": 1}
    wide, local = (jl.unified.pvalue(*arguments, toys=5000, search=s) for s in ("global", "local"))
    assert wide.value == pytest.approx(local.value, rel=1e-9)


def test_expected_limits_of_few_counts_lie_within_their_errors():
    arguments = ON_OFF, {"on": 6, "off": 2}, "s"
    exact = jl.cls.interval(*arguments, cl=0.95).expected
    for seed in range(5):
        found = jl.cls.interval(*arguments, cl=0.95, toys=20_000, seed=seed)
        assert (abs(found.expected - exact) < 3.5 * found.expected_error).all()


def test_cls_is_one_where_the_statistic_is_zero():
    found = jl.cls.pvalue(ON_OFF, {"on": 6, "off": 2}, {"s": 1}, toys=2000)
    assert (found.value, found.clsb, found.clb, found.error) == (1, 1, 1, 0)


def test_toys_fill_a_tail_that_surrounds_the_point():
    model = jl.Model(lambda a: {"x": jl.Normal(a, 1.0)}, a=jl.Parameter(np.zeros(2)))
    found = jl.unified.pvalue(model, {"x": [3, 4]}, {"a": [0, 0]}, toys=20_000, search="local")
    assert found.value == pytest.approx(np.exp(-12.5), abs=4 * found.error)
    assert found.error < 0.05 * found.value


@pytest.mark.parametrize("call", [jl.unified.pvalue, partial(jl.cls.pvalue, statistic="q0")])
def test_a_far_tail_holds_a_peak_in_any_channel(call):
    model = neyman.peak_anywhere(np.random.default_rng(0)).model
    found = call(model, {"x": 5.0 * (np.arange(8) == 2)}, {"s": 0}, toys=10_000)
    assert found.value == pytest.approx(8 * stats.norm.sf(5), abs=4 * found.error)
    assert found.error < 0.1 * found.value


def test_a_limit_keeps_a_value_that_rules_the_data_out():
    arguments = jl.models.poisson(), {"n": 3}, {"s": 0}
    assert jl.classical.pvalue(*arguments, kind="upper").value == 1
    assert jl.classical.pvalue(*arguments, kind="lower").value == 0


def test_a_tail_far_beyond_a_bound():
    found = jl.classical.pvalue(jl.models.gaussian(1.0, 0.0), {"x": -10}, {"mu": 2}, kind="central")
    assert found.value == pytest.approx(2 * stats.norm.sf(12), rel=1e-5, abs=0)
    found = jl.classical.pvalue(jl.models.poisson(100), {"n": 3}, {"s": 1}, kind="upper")
    assert found.value == pytest.approx(stats.poisson.cdf(3, 101), rel=1e-6, abs=0)


def test_a_large_count_is_summed_exactly():
    n, b, s = 1e8, 1e8, 2e4
    found = jl.cls.pvalue(jl.models.poisson(b), {"n": n}, {"s": s})
    counts = np.append(n, stats.poisson.ppf(stats.norm.cdf(tail_sums.SIGMAS), b))
    wanted = [tail_sums.one_count("cls", k, s + b, [b, np.inf])[0] for k in counts]
    assert [found.value, *found.expected] == pytest.approx(wanted, rel=1e-6)


def test_counts_past_the_limit_are_refused():
    for module in (jl.unified, jl.cls):
        with pytest.raises(ValueError, match=r"at most 1e\+15"):
            module.pvalue(jl.models.poisson(3), {"n": 6}, {"s": 1e300})


def test_a_belt_needs_only_a_density_and_its_support():
    def density(mu):
        def log_prob(x):
            return -0.5 * (x - mu) ** 2 - 0.5 * np.log(2 * np.pi)

        return {"x": jl.Custom(log_prob, support=(-np.inf, np.inf))}

    belt = jl.unified.belt(jl.Model(density, mu=jl.Parameter(3.0)), "mu", cl=0.9, search="local")
    assert belt.grid[[0, -1]] == pytest.approx([3 - 4.145, 3 + 4.145], abs=0.1)
    assert belt.upper - belt.grid == pytest.approx(stats.norm.ppf(0.95), abs=1e-3)
