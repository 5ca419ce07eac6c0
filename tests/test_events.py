"""Extended unbinned likelihoods, against SciPy and against computations by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as nd
import pytest
from scipy import integrate, optimize, stats

import jaxlim as jl
from jaxlim._inference.calls import fitter_for
from jaxlim._inference.problem import Problem
from jaxlim._inference.strategy import choose_strategy
from jaxlim._model.event_lists import aligned
from jaxlim._model.structure import prepare_data
from jaxlim._neyman.toys import Toys

TRACES = []
PEAK = stats.truncnorm(-10, 10, 5, 0.5)
EVENTS = np.array([0.7, 2.2, 4.6, 4.9, 5.0, 5.3, 5.9, 8.1])


def line(s, b):
    TRACES.append(None)
    return {"x": jl.Events([(s, jl.Normal(5, 0.5)), (b, jl.Uniform(0, 10))], window=(0, 10))}


LINE = jl.Model(line, s=jl.Parameter(lower=0), b=4.0)


def cost(s, events, b=4.0):
    return s + b - np.log(s * PEAK.pdf(events) + b / 10).sum()


def best_signal(events):
    options = {"bounds": (0, len(events) + 1), "options": {"xatol": 1e-9}}
    return optimize.minimize_scalar(cost, args=(events,), **options).x


# Each case: a distribution from two numbers, the numbers, a window, and the same in SciPy.
GAPS = [(0.5, 1.0), (2.0, 4.0)]
OPEN = [(-np.inf, -1.0), (1.0, np.inf)]
SHAPES = {
    "normal": (
        jl.Normal,
        stats.norm,
        [((1.5, 1), GAPS), ((0, 2), OPEN), ((-40, 1.2), GAPS), ((3, 1e9), GAPS)],
    ),
    "lognormal": (
        jl.LogNormal,
        lambda median, width: stats.lognorm(width, scale=median),
        [((2, 0.7), GAPS), ((2, 0.7), OPEN)],
    ),
    "exponential": (
        lambda rate, _: jl.Exponential(rate),
        lambda rate, _: stats.expon(scale=1 / rate),
        [((0.8, 0), GAPS), ((0.8, 0), OPEN), ((1e-3, 0), GAPS)],
    ),
    "uniform": (jl.Uniform, lambda a, b: stats.uniform(a, b - a), [((0.8, 3), GAPS)]),
    "custom, not normalised and with a kink": (
        lambda loc, scale: jl.Custom(lambda x: 7 - jnp.abs(x - loc) / scale),
        stats.laplace,
        [((2.7, 1), GAPS), ((2.7, 1e-4), GAPS), ((2039, 0.5), OPEN)],
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_density_and_sampler_are_those_of_scipy_in_the_window(name):
    ours, theirs, cases = SHAPES[name]

    @jax.jit
    def sample_with_density(numbers, window):
        events = jl.Events([(3500.0, ours(*numbers))], window)
        sample = events.sample_padded(jax.random.key(1), 4096)
        return sample, events.log_prob(sample)

    for numbers, window in cases:
        (values, count), log_prob = sample_with_density(np.array(numbers, float), np.array(window))
        x, known = np.asarray(values)[: int(count)], theirs(*numbers)
        low, high = np.transpose(window)
        if numbers[1] == 1e9:  # Flat, beyond SciPy's digits.
            known = stats.uniform(0, 5)
        mass = (known.sf(low) - known.sf(high)).sum()
        expected = stats.poisson.logpmf(len(x), 3500) + (known.logpdf(x) - np.log(mass)).sum()
        assert log_prob == pytest.approx(expected, abs=1e-5), numbers
        below = (known.sf(low) - known.sf(x[:, None].clip(low, high))).sum(axis=1) / mass
        assert stats.kstest(below, "uniform").pvalue > 1e-3, numbers


def test_a_numpyro_component():
    known, x = stats.gamma(2.5), [1.5, 3.0]
    log_prob = jax.jit(lambda: jl.Events([(2.0, nd.Gamma(2.5, 1.0))], (-1, 4)).log_prob(x))()
    assert log_prob == pytest.approx(np.log(2 * known.pdf(x).prod() / known.cdf(4) ** 2) - 2)


@pytest.mark.core
def test_numerical_normalisation_has_derivatives_and_owns_up_to_failure():
    def log_prob(power, high):
        shape = jl.Custom(lambda x: power * jnp.log(x), support=(1, high))
        return jl.Events([(2.0, shape)]).log_prob([1.5, 3.0])

    def exact(power, high):
        return power * np.log(4.5) - 2 * np.log((high ** (power + 1) - 1) / (power + 1))

    both = jax.jit(jax.value_and_grad(log_prob, (0, 1)))
    slopes = optimize.approx_fprime([-2.5, 9.0], lambda x: exact(*x))
    assert both(-2.5, 9.0)[1] == pytest.approx(tuple(slopes), abs=1e-6)
    assert both(-2.5, np.inf)[0] == pytest.approx(exact(-2.5, np.inf) + np.log(2) - 2)
    assert np.isnan(both(-0.9, np.inf)[0])  # The integral diverges.


def test_partitions_have_their_own_counts_and_shapes():
    centres, exposures = np.array([2.0, 5.0, 9.5]), np.array([1.0, 3.0, 2.0])

    def detectors(s):
        peak = jl.Custom(lambda x: -0.5 * (x - centres) ** 2)
        parts = [(s * exposures, peak), (100.0, jl.Exponential(1 / centres))]
        return {"x": jl.Events(parts, window=(0, 10))}

    model = jl.Model(detectors, s=jl.Parameter(lower=0))
    data = model.sample(jax.random.key(0), {"s": 200})
    x, partition = data["x"][:, 0], data["x"][:, 1].astype(int)
    centre, signal = centres[partition], 200 * exposures[partition]
    peak = stats.truncnorm(-centre, 10 - centre, centre)
    slope = stats.truncexpon(10 / centre, scale=centre)
    rates = signal * peak.pdf(x) + 100 * slope.pdf(x)
    expected = stats.poisson.logpmf(len(x), 1500) + np.log(rates / 1500).sum()
    assert model.log_prob({"s": 200}, data) == pytest.approx(expected, abs=1e-7)
    below = (signal * peak.cdf(x) + 100 * slope.cdf(x)) / (signal + 100)
    assert stats.kstest(below, "uniform").pvalue > 1e-3
    assert stats.chisquare(np.bincount(partition), len(x) * np.r_[3, 7, 5] / 15).pvalue > 1e-3
    with pytest.raises(ValueError, match=r"rows \(value, partition\)"):
        jl.fit(model, {"x": [1.0, 2.0]})
    with pytest.raises(ValueError, match=r"partition of data\['x'\]\[1\] is 3"):
        jl.fit(model, {"x": [(1.0, 0), (2.0, 3)]})


@pytest.mark.parametrize("events", [EVENTS, EVENTS[:1], EVENTS[:0]], ids=len)
def test_profile_and_bayesian_intervals(events):
    best, data = best_signal(events), {"x": list(events)}
    rise = stats.chi2.ppf(0.9, 1) / 2 + cost(best, events)
    profile = jl.profile.interval(LINE, data, "s", cl=0.9)
    assert profile.estimate == pytest.approx(best, abs=1e-6)
    assert profile.upper == pytest.approx(
        optimize.brentq(lambda s: cost(s, events) - rise, best, 50)
    )
    limit = jl.bayesian.interval(LINE, data, "s", cl=0.9, kind="upper").upper
    below, whole = (
        integrate.quad(lambda s: np.exp(rise - cost(s, events)), 0, end)[0] for end in (limit, 80)
    )
    assert below / whole == pytest.approx(0.9, abs=1e-5)


def test_gradient_in_the_events_under_jit():
    def upper(events):
        return jl.profile.interval(LINE, {"x": events}, "s", cl=0.9).upper

    step = 1e-4 * (np.arange(8) == 2)
    slope = jax.jit(jax.grad(upper))(EVENTS)[2]
    assert slope == pytest.approx((upper(EVENTS + step) - upper(EVENTS - step)) / 2e-4, rel=1e-4)


def test_a_ragged_batch_in_which_bad_lists_fail_alone():
    with pytest.warns(jl.NumericalWarning):
        fits = jl.fit(LINE, {"x": [EVENTS, [], [5.0, np.nan], [11.0], [5.0]]}, batch=True)
    assert fits.ok.tolist() == [True, True, False, False, True]
    expected = [best_signal(EVENTS), 0, np.nan, np.nan, best_signal(np.array([5.0]))]
    assert fits.params["s"] == pytest.approx(expected, abs=1e-6, nan_ok=True)


def test_a_million_events():
    events = np.random.default_rng(0).uniform(0, 10, 1_000_000)
    events[:3000] = PEAK.rvs(3000, random_state=1)
    expected = -cost(3000, events, 1e6)
    expected += stats.poisson.logpmf(len(events), 1) + 1  # The factorial.
    log_prob = LINE.replace(b=1e6).log_prob({"s": 3000}, {"x": events})
    assert log_prob == pytest.approx(expected, abs=1e-6)


def test_toy_pvalues_agree_with_plain_toys_by_hand():
    def ratios(s, events):
        """For rows of events, padded with NaN. The cost is convex, so bisection finds its foot."""
        peak, best = PEAK.pdf(events), np.zeros((len(events), 1))
        for step in 32 * 0.5 ** np.arange(30):
            best += step * (np.nansum(peak / ((best + step) * peak + 0.4), 1, keepdims=True) > 1)
        return s - best[:, 0] - np.nansum(np.log((s * peak + 0.4) / (best * peak + 0.4)), axis=1)

    rng, shape = np.random.default_rng(0), (30_000, 40)
    for s in (0.0, 8.0):
        is_signal = rng.random(shape) < s / (s + 4)
        toys = np.where(is_signal, rng.normal(5, 0.5, shape), rng.uniform(0, 10, shape))
        toys[np.arange(40) >= rng.poisson(s + 4, (len(toys), 1))] = np.nan
        p = np.mean(ratios(s, toys) >= ratios(s, EVENTS[None]))
        result = jl.unified.pvalue(LINE, {"x": EVENTS}, {"s": s}, toys=20_000)
        assert abs(result.value - p) < 3.5 * np.hypot(result.error, np.sqrt(p / len(toys)))


def test_toys_are_never_truncated_and_do_not_depend_on_their_padding():
    problem = Problem(LINE, prepare_data(LINE, {"x": []}))
    toys = Toys(fitter_for(problem, choose_strategy(LINE, "global", None)), 0, 0)
    points = np.repeat([[1.0], [96.0]], 2000, axis=0)
    short, both = toys.draw_at(points[:2000], 0), toys.draw_at(points, 0)
    assert short["x"].shape[1] == 64
    lengths = np.isfinite(both["x"][2000:]).sum(axis=1)
    assert lengths.mean() == pytest.approx(100, abs=0.8)
    assert lengths.var() == pytest.approx(100, rel=0.12)
    short, both = aligned(short, both)
    np.testing.assert_allclose(short["x"], both["x"][:2000], rtol=1e-13)


def test_new_lengths_in_a_size_class_cause_no_new_trace():
    def analyse(events, seed):
        jl.profile.interval(LINE, {"x": events}, "s", cl=0.9)
        jl.unified.pvalue(LINE, {"x": events}, {"s": 2.0}, toys=500, seed=seed)

    analyse(EVENTS, 0)
    TRACES.clear()
    for length in (0, 3, 7):
        analyse(EVENTS[:length], length)
    assert not TRACES


def test_samples_under_vmap_are_the_plain_ones():
    keys, params = jax.random.split(jax.random.key(0), 5), {"s": 3.0}
    values, counts = jax.vmap(lambda key: LINE.sample(key, params))(keys)["x"]
    plain = LINE.sample(keys[2], params)
    np.testing.assert_allclose(values[2][: int(counts[2])], plain["x"], rtol=1e-13)
    padded = {"x": jl.PaddedEvents(values[2], counts[2])}
    assert LINE.log_prob(params, padded) == pytest.approx(LINE.log_prob(params, plain))


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([1.0, 10.5], r"data\['x'\]\[1\] is 10.5, but events must lie in the window \(0, 10\)"),
        ([1.0, np.nan], r"data\['x'\]\[1\] is nan"),
        ([np.inf], "must be finite"),
        (3.0, "must be a list of numbers"),
        ([[1.0, 2.0]], "batch=True"),
        (jl.PaddedEvents(np.ones(4), 5), "holds 0 to 4 events"),
    ],
)
def test_bad_events(events, message):
    with pytest.raises(ValueError, match=message):
        jl.fit(LINE, {"x": events})


@pytest.mark.parametrize(
    ("components", "window", "message"),
    [
        ([], None, "list of pairs"),
        ((3.0, jl.Normal(0, 1)), None, "list of pairs"),
        ([(jl.Normal(0, 1), 3.0)], None, "must be a distribution"),
        ([(3.0, jl.Poisson(1))], None, "not a discrete one"),
        ([(-1.0, jl.Normal(0, 1))], None, "cannot be negative"),
        ([(np.ones(3), jl.Normal(np.ones(2), 1))], None, "one element for each partition"),
        ([(3.0, jl.Normal(0, 1))], (2, 1), "low < high"),
        ([(3.0, jl.Normal(0, 1))], [(0, 2), (1, 3)], "overlap"),
        ([(3.0, jl.Normal(0, 1))], (0, 1, 2), r"\(low, high\)"),
    ],
)
def test_bad_components_and_windows(components, window, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jl.Events(components, window)


def test_what_a_list_lacks_is_said():
    with pytest.raises(ValueError, match="list of Events, and has no mean"):
        LINE.expected({"s": 1.0})
    with pytest.raises(TypeError, match="most_events="):
        jax.jit(lambda s: LINE.sample(jax.random.key(0), {"s": s}))(1.0)
