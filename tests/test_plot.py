"""What is drawn is the result. Most results are the stored samples, which need no compiling."""

import io
from pathlib import Path

import matplotlib as mpl
import mplhep
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import stats

import jaxlim as jl
from jaxlim._results.region import Axis

KINDS = (
    *("interval", "open-interval", "intervals", "scan", "belt", "posterior", "discrete-posterior"),
    *("region", "cls-limit", "cls-value", "comparison", "coverage", "sensitivity", "impacts"),
)


def sample(name):
    return jl.load(Path(__file__).parent / "samples" / "v1" / f"{name}.json")


@pytest.fixture
def ax():
    return Figure().subplots()


def labelled(ax, label):
    handles, labels = ax.get_legend_handles_labels()
    return handles[labels.index(label)]


def interval(*pieces, status=0):
    fields = {"poi": "s", "bounds": (-np.inf, np.inf), "estimate": 1.0, "cl": 0.9, "procedure": ""}
    rows = np.array(pieces or [[np.nan] * 2], float)
    return jl.Interval(rows, np.int64(len(pieces)), status=np.int64(status), **fields)


def ball(*axes, radius=1.0, hole=-1.0):
    distance = np.sqrt(sum(x**2 for x in np.meshgrid(*(a.values for a in axes), indexing="ij")))
    maps = {"statistic": distance, "critical": 0 * distance + radius, "pvalue": np.exp(-distance)}
    return jl.Region(
        axes,
        excess=np.maximum(distance - radius, hole - distance),
        **maps,
        cl=np.float64(0.9),
        estimate={axis.name: 0.0 for axis in axes},
        status=jl.Status.OK,
        procedure="",
    )


def axis(name, size=41, is_continuous=True):
    return Axis(name, np.linspace(-2, 2, size), False, is_continuous, -np.inf, np.inf)


@pytest.mark.parametrize("kind", KINDS)
def test_draw_follows_the_style_and_keeps_names_as_text(kind):
    result, name = sample(kind), r"$\no$"
    if kind == "comparison":
        result = result._with(_intervals=tuple(r._with(poi=name) for r in result._intervals))
    elif kind == "coverage":
        result = result._with(pois=(name,), truth={name: result.truth["s"]})
    elif kind == "region":
        result = result._with(pois=(name, "b"), estimate={name: 5.0, "b": 1.0})
    elif kind == "cls-value":
        result = {name: result}
    else:
        result = result._with(poi=name, quantity=f"limit on {name}", names=(name,))
    with mpl.style.context(mplhep.style.CMS):
        before, ax = dict(mpl.rcParams), Figure(dpi=20).subplots()
        assert jl.plot.draw(result, ax) is ax
        ax.figure.savefig(io.BytesIO(), format="raw")  # Mathtext would refuse the name.
        assert dict(mpl.rcParams) == before
    texts = [text for text in ax.findobj(Text) if text.get_text()]
    assert any(r"\$\no\$" in text.get_text() for text in texts)
    assert min(text.get_fontsize() for text in texts) > 15


def test_without_axes_each_plot_opens_a_figure():
    first, second = (jl.plot.draw(sample("scan")).figure for _ in range(2))
    assert first is not second and pyplot.fignum_exists(first.number)
    pyplot.close("all")


def test_names_stay_text_in_latex_and_in_a_legend(ax):
    truth = {"s": np.arange(3.0), "_b": np.ones(3)}
    jl.plot.coverage(sample("coverage")._with(truth=truth), ("s", "_b"), ax=ax)
    assert " _b = 1" in [text.get_text() for text in ax.get_legend().get_texts()]
    with mpl.rc_context({"text.usetex": True}):
        jl.plot.draw(interval([0, 1])._with(poi=r"a_\b"), ax)
    assert ax.get_xlabel() == r"a\_\textbackslash{}b at 90 \% CL"


def test_belt_shades_the_accepted_counts(ax):
    belt = sample("belt")
    (shade,) = jl.plot.belt(belt, ax=ax).collections[0].get_paths()
    for s, lower, upper in zip(
        belt.grid + np.array([1e-3, 0, -1e-3]), belt.lower, belt.upper, strict=True
    ):
        counts = np.arange(20)
        inside = shade.contains_points([(n, s) for n in counts])
        assert list(counts[inside]) == list(range(int(lower), int(upper) + 1))


def test_open_belt_is_shaded_to_the_frame(ax):
    belt = sample("belt")._with(lower=np.array([-0.8, 0.7, 5.7]), upper=np.full(3, np.inf))
    right = jl.plot.belt(belt, ax=ax).get_xlim()[1]
    assert right < 7 and ax.collections[0].get_paths()[0].contains_point((right, 2))


def test_belt_of_several_data_shows_critical_values(ax):
    belt = sample("belt")._with(lower=np.full(3, np.nan), upper=np.full(3, np.nan))
    assert list(jl.plot.draw(belt, ax).lines[0].get_ydata()) == list(belt.critical)


def test_scans_share_their_thresholds_and_follow_a_log_grid(ax):
    scan = sample("scan")._with(grid=np.geomspace(100, 0.1, 9), statistic=np.arange(9.0))
    for label in "A", "B":
        jl.plot.scan(scan, ax=ax, label=label)
    assert [line.get_ydata()[0] for line in ax.lines if line.get_gid()] == pytest.approx([1, 4])
    assert list(labelled(ax, "B").get_ydata()) == list(range(8, -1, -1))
    assert ax.get_xscale() == "log"


def test_posterior_shades_the_probability_of_the_interval(ax):
    posterior = sample("posterior")
    jl.plot.posterior(posterior, interval([0, 2], [4, np.inf]), ax=ax)
    shades = [shade.get_paths()[0].vertices.T for shade in ax.collections]
    areas = [abs(np.trapezoid(y, x)) for x, y in shades]
    assert areas == pytest.approx([posterior.cdf(2), 1 - posterior.cdf(4)], abs=3e-3)


def test_density_that_is_infinite_at_its_bound_keeps_a_useful_scale(ax):
    found = jl.bayesian.posterior(jl.models.poisson(), {"n": 0}, "s", priors={"s": "jeffreys"})
    x, y = jl.plot.posterior(found, ax=ax).lines[0].get_data()
    assert y == pytest.approx(stats.gamma.pdf(x, 0.5), rel=1e-3)
    assert ax.get_ylim()[1] < 10 and x[0] < 0.01


def test_discrete_posterior_shows_probabilities(ax):
    x, y = jl.plot.posterior(sample("discrete-posterior"), ax=ax).lines[0].get_data()
    likelihood = stats.poisson.pmf(3, [0.5, 2, 7])
    assert list(x) == [0.5, 2, 7] and y == pytest.approx(likelihood / likelihood.sum())


def test_region_leaves_its_hole_blank(ax):
    jl.plot.region(ball(axis("x"), axis("y"), radius=1.5, hole=0.8), ax=ax)
    ax.figure.savefig(raw := io.BytesIO(), format="raw")
    pixels = np.frombuffer(raw.getvalue(), np.uint8).reshape(480, 640, 4)[::-1]
    places = ax.transData.transform([(0.4, 0.1), (1.1, 0.1), (-1.4, -1.4)]).astype(int)
    assert [pixels[y, x].min() == 255 for x, y in places] == [True, False, True]


def test_region_projects_out_further_parameters(ax):
    region = ball(axis("x"), axis("y", 21), axis("z", 31), hole=0.5)
    edge = labelled(jl.plot.region(region, ("z", "x"), ax=ax), "90 % CL, projected")
    radii = np.hypot(*edge.get_data())
    assert radii[~np.isnan(radii)] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("pois", ["xk", "kx"])
def test_region_has_a_bar_for_each_choice(ax, pois):
    region = ball(axis("x", 401), axis("k", 5, is_continuous=False), radius=1.5)
    drawn = dict(zip(pois, jl.plot.region(region, pois, ax=ax).lines[0].get_data(), strict=True))
    assert np.nanmax(abs(np.diff(drawn["k"]))) == 0
    for k in -1, 0, 1:
        assert drawn["x"][drawn["k"] == k].max() == pytest.approx(np.sqrt(2.25 - k**2), abs=0.011)


def test_region_map_and_empty_region(ax):
    region = ball(axis("x", 5), axis("y", 7), radius=-1.0)
    jl.plot.region(region, show="pvalue", ax=ax)
    assert ax.collections[0].get_array().data == pytest.approx(region.pvalue.T)
    assert np.isnan(labelled(ax, "90 % CL, empty").get_xydata()).all()


def test_coverage_map_and_its_worst_case(ax):
    s, b = np.meshgrid(np.arange(14.0), np.arange(7.0), indexing="ij")
    value = np.random.default_rng(0).uniform(0.8, 1, s.shape)
    found = sample("coverage")._with(value=value, error=0 * s, truth={"b": b, "s": s})
    mesh = jl.plot.coverage(found, ax=ax).collections[0]
    assert (mesh.get_array() == value.T).all() and mesh.norm(0.9) == 0.5
    ax = jl.plot.coverage(found, "b", ax=Figure().subplots())
    assert list(ax.lines[0].get_ydata()) == list(value.min(axis=0))
    assert ax.get_ylabel() == "Lowest coverage"


def test_limit_bands_follow_their_positions(ax):
    limit = sample("cls-limit")
    double = limit._with(upper=2 * limit.upper, expected=2 * limit.expected)
    jl.plot.limits([double, limit], at={"mass": [2, 1]}, ax=ax)
    assert list(labelled(ax, "Observed").get_ydata()) == [limit.upper, double.upper]
    for width in 1, 2:
        x, y = labelled(ax, rf"Expected $\pm {width}\sigma$").get_paths()[0].vertices.T
        assert set(y[x == 2]) == set(double.expected[[2 - width, 2 + width]])


def test_cls_curve_of_a_batch(ax):
    test = sample("cls-value")
    jl.plot.cls(type(test).stack([test, test]), at={"s": [1, 2]}, cl=0.95, ax=ax)
    heights = [line.get_ydata()[0] for line in ax.lines]
    assert heights == pytest.approx([test.value, test.expected[2], 0.05])


def test_sensitivity_steps_are_cumulative(ax):
    heights = jl.plot.sensitivity(sample("sensitivity"), ax=ax).lines[0].get_ydata()
    assert heights[1:12:2] == pytest.approx(stats.poisson.cdf(range(6), 3), abs=1e-6)


def test_impacts_show_both_directions(ax):
    found = sample("impacts")
    jl.plot.impacts(found, ax=ax)
    widths = [labelled(ax, rf"${sign}1\sigma$")[0].get_width() for sign in "-+"]
    assert widths == list(found.impact[0])
    assert ax.figure.axes[1].lines[0].get_xdata()[0] == found.pull[0]


@settings(max_examples=10)
@given(st.lists(st.floats(-1e3, 1e3), min_size=2, max_size=6, unique=True), st.booleans())
def test_every_piece_is_drawn(ends, is_open):
    pieces = np.sort(ends)[: len(ends) // 2 * 2].reshape(-1, 2)
    pieces[-1, 1] += np.inf if is_open else 0
    rows = {"none": interval(), "some": interval(*pieces), "bad": interval(status=2)}
    ax = jl.plot.comparison(rows, ax=Figure().subplots())
    markers = {line.get_marker(): line.get_xydata().tolist() for line in ax.lines}
    assert markers["|"] == [[end, 1] for end in pieces.ravel() if end < np.inf]
    assert len(markers[">"]) == is_open
    assert [text.get_text() for text in ax.texts] == ["empty", "failed"]


@pytest.mark.parametrize("kind", ["two-sided", "upper"])
def test_toys_have_the_exact_tail(ax, kind):
    model, data, point = jl.models.on_off(tau=2), {"on": 6, "off": 2}, {"s": 9}
    jl.plot.toys(model, data, point, alternative={"s": 0}, kind=kind, ax=ax)
    tested, tail, other = (patch.get_data().values for patch in ax.patches)
    assert [tested.sum(), other.sum()] == pytest.approx([1, 1])
    observed = labelled(ax, "Observed").get_xdata()[0]
    beyond = other[ax.patches[2].get_data().edges[:-1] > observed - 1e-3].sum()
    exact = (jl.cls if kind == "upper" else jl.unified).pvalue(model, data, point)
    assert observed == pytest.approx(exact.statistic, abs=1e-5)
    assert tail.sum() == pytest.approx(exact.clsb if kind == "upper" else exact.value, abs=0.012)
    if kind == "upper":
        assert beyond == pytest.approx(exact.clb, abs=0.005)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jl.plot.draw(sample("fit")), TypeError, "not a Fit"),
        (lambda: jl.plot.belt(sample("scan")), TypeError, "needs a Belt"),
        (lambda: jl.plot.draw([]), ValueError, "no results"),
        (lambda: jl.plot.draw(sample("belt")._with(_status=np.int64(2))), ValueError, "converge"),
        (lambda: jl.plot.limits(sample("intervals"), at={"m": [1]}), ValueError, "3 results"),
        (lambda: jl.plot.limits([sample("cls-limit"), sample("interval")]), ValueError, "95 %"),
        (lambda: jl.plot.region(sample("region"), ("s", "c")), ValueError, "two of"),
        (lambda: jl.plot.coverage(sample("coverage"), "c"), ValueError, "along"),
        (lambda: jl.plot.scan(sample("scan"), cl=90), ValueError, "cl=0.9"),
        (lambda: jl.plot.draw(jl.unified.poisson([], cl=0.9)), ValueError, "no results"),
        (lambda: jl.plot.draw(sample("scan"), "scan.pdf"), TypeError, "ax must be"),
        (lambda: jl.plot.belt(sample("belt"), observed=np.nan), ValueError, "observed is nan"),
        (lambda: jl.plot.limits([interval()], at={"m": [np.inf]}), ValueError, "finite"),
        (lambda: jl.plot.impacts(sample("impacts"), most=1.5), ValueError, "whole number"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
