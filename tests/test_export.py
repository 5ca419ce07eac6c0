"""Tables, CSV, HEPData and LaTeX."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
import yaml
from hepdata_validator.full_submission_validator import FullSubmissionValidator
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jaxlim as jl
from jaxlim.export import Table, to_csv, to_hepdata, to_latex, to_pandas

ON_OFF, COUNTS = jl.models.on_off(tau=2), {"on": 6, "off": 2}


def interval(pieces, *, poi="s", estimate=5.0, cl=0.9, status=0):
    return jl.Interval(
        np.array(pieces, float).reshape(-1, 2) if pieces else np.full((1, 2), np.nan),
        np.int64(len(pieces)),
        poi=poi,
        bounds=(0, np.inf),
        estimate=estimate,
        cl=cl,
        status=np.int64(status),
        procedure="A method",
    )


@pytest.fixture(scope="module")
def scan():
    return jl.profile.scan(ON_OFF, COUNTS, "s", np.linspace(0, 15, 7))


@pytest.fixture(scope="module")
def region():
    return jl.profile.region(ON_OFF, COUNTS, ("s", "b"), cl=[0.68, 0.9], grid=GRID)


GRID = [np.linspace(0, 16, 9), np.linspace(0.05, 4, 6)]


@pytest.fixture(scope="module")
def limits():
    return [jl.cls.interval(jl.models.poisson(b=b), {"n": 1}, "s", cl=0.95) for b in (0.01, 3)]


def test_every_state_of_an_interval_shows_in_its_row():
    failed = interval([[1, np.nan]], status=jl.Status.END_NOT_FOUND)
    results = [interval([[0, 2]]), interval([[1, 2], [3, np.inf]]), interval([]), failed]
    for given_as in results, jl.Interval.stack(results):
        frame = to_pandas(given_as, at={"mass": [1, 2, 3, 4]})
        assert frame["mass"].tolist() == [1, 2, 3, 4]
        np.testing.assert_array_equal(frame["upper"], [2, np.inf, np.nan, np.nan])
        assert frame["pieces"].tolist() == ["", "[1.0, 2.0] and [3.0, inf]", "", ""]
        assert frame["empty"].tolist() == [False, False, True, False]
        assert frame["ok"].tolist() == [True, True, True, False]
        assert frame["status"].tolist() == ["lower_on_bound", "gaps", "", "end_not_found"]
        assert frame.attrs["methods"] == ["A method, at a level of 90 %."]
    assert to_pandas({"x": results[0], "y": results[1]})["name"].tolist() == ["x", "y"]
    with pytest.raises(ValueError, match=r"at\['mass'\] has shape \(3,\)"):
        to_pandas(results, at={"mass": [1, 2, 3]})


def test_scans_and_fits_have_a_row_for_each_point_and_parameter(scan):
    frame = to_pandas(jl.Scan.stack([scan, scan]))
    assert list(frame) == ["index", "s", "statistic", "profiled_b", "ok", "status"]
    assert frame["index"].tolist() == [0] * 7 + [1] * 7
    assert frame.loc[7, "profiled_b"] == pytest.approx(8 / 3)
    fit = jl.Fit(
        {"z": np.float64(1), "mu": np.array([[2.0, 3.0]])},
        {"z": np.float64(0), "mu": np.array([[0.2, 0.5]])},
        covariance=None,
        log_prob=0.0,
        names=("z", "mu[0, 0]", "mu[0, 1]"),
        status=np.int64(0),
    )
    rows = to_pandas(fit)[["parameter", "value", "error"]].to_numpy().tolist()
    assert rows == [["z", 1, 0], ["mu[0, 0]", 2, 0.2], ["mu[0, 1]", 3, 0.5]]
    assert to_latex(fit).startswith(r"$z = 1$ (fixed), $\textrm{mu[0, 0]} = 2.00 \pm 0.20$")


def test_a_region_has_a_row_for_each_level_and_point(region):
    frame = to_pandas(region).dropna()
    best = stats.poisson.logpmf([6, 2], [6, 2]).sum()
    here = stats.poisson.logpmf(6, frame["s"] + frame["b"]) + stats.poisson.logpmf(
        2, 2 * frame["b"]
    )
    assert len(frame) > 50
    np.testing.assert_allclose(frame["statistic"], 2 * (best - here), atol=1e-6)
    np.testing.assert_allclose(frame["critical"], stats.chi2.ppf(frame["cl"], 2))
    assert (frame["inside"] == (frame["statistic"] < frame["critical"])).all()


def test_belts_posteriors_and_tests():
    model = jl.models.poisson(b=3)
    belt = to_pandas(jl.unified.belt(model, "s", cl=0.9, grid=[0.5, 1]))
    assert belt.loc[0, ["s", "lower", "upper"]].tolist() == [0.5, 0, 6]
    posterior = jl.bayesian.posterior(model, {"n": 0}, "s")
    frame = to_pandas(posterior)
    np.testing.assert_allclose(frame["density"], np.exp(-frame["s"]), rtol=1e-6)
    np.testing.assert_allclose(frame["cdf"], -np.expm1(-frame["s"]), atol=1e-6)
    assert to_latex(posterior) == "$s = 0.7^{+1.1}_{-0.5}$"
    test = jl.profile.pvalue(ON_OFF, COUNTS, {"s": 0})
    assert to_pandas(test).loc[0, "sigma"] == test.sigma
    assert to_latex(test) == r"$p = 0.0080$ ($2.4\,\sigma$)"


@given(st.sampled_from(["=", "+", "-", "@", "\t", "\r", " =", "\n="]), st.text(max_size=8))
def test_no_text_becomes_a_formula(start, rest):
    text = start + rest.replace("\0", "")
    table = to_csv([interval([[-1.5, 2]], poi=text)], at={text: [text]})
    header, row = csv.reader(io.StringIO(table, newline=""))
    assert header[0] == row[0] == row[1] == "'" + text
    assert row[2] == "-1.5"


def test_a_csv_file_keeps_every_digit(scan, tmp_path):
    to_csv(scan, tmp_path / "scan.csv", at={"label": "μ; =1"})
    frame = pd.read_csv(tmp_path / "scan.csv", converters={"statistic": float})
    assert frame["statistic"].tolist() == scan.statistic.tolist()
    assert set(frame["label"]) == {"μ; =1"}


def test_a_named_index_is_kept():
    frame = pd.DataFrame({"x": [[1]]}, pd.Index(["=a"], name="method"))
    assert to_csv(frame) == '"method","x"\n"\'=a","[1]"\n'


def test_an_earlier_submissions_table_gets_a_warning(tmp_path):
    to_hepdata(dict.fromkeys("ab", interval([[1, 2]])), tmp_path)
    with pytest.warns(UserWarning, match="earlier table_2.yaml"):
        to_hepdata({"a": interval([[1, 2]])}, tmp_path)


def test_an_infinite_error_in_latex():
    numbers = {"covariance": np.inf, "log_prob": 0.0, "status": np.int64(0)}
    fit = jl.Fit({"s": 5.0}, {"s": np.inf}, names=("s",), **numbers)
    assert to_latex(fit) == r"$s = 5 \pm \infty$"


def validated(folder):
    validator = FullSubmissionValidator()
    is_valid = validator.validate(directory=str(folder))
    assert is_valid, [m.message for each in validator.get_messages().values() for m in each]
    _, *tables = yaml.safe_load_all((folder / "submission.yaml").read_text())
    return {t["name"]: yaml.safe_load((folder / t["data_file"]).read_text()) for t in tables}


def variable(table, name):
    variables = table["independent_variables"] + table["dependent_variables"]
    return next(each for each in variables if each["header"]["name"] == name)


def test_hepdata_accepts_limits_with_bands_scans_and_maps(limits, scan, region, tmp_path):
    odd = [interval([[1, 2], [3, np.inf]], poi="a: [b"), interval([], poi="a: [b")]
    units, keywords = {"mass": "GeV", "upper": "fb"}, {"cmenergies": [np.float64(13000)]}
    tables = {
        "Limits": Table(limits, at={"mass": [1e-5, 200]}, units=units, keywords=keywords),
        "../Scan": scan,
        "Map": region,
        "Odd: ends": odd,
        "Average": jl.combine([1, 2], [1, 1], [2, 2]),
    }
    to_hepdata(tables, tmp_path / "new", comment="--- no: document")
    found = validated(tmp_path / "new")
    assert variable(found["Limits"], "mass")["values"] == [{"value": 1e-5}, {"value": 200}]
    assert variable(found["Limits"], "upper")["values"][1]["value"] == limits[1].upper
    expected = variable(found["Limits"], "expected")
    assert expected["header"]["units"] == "fb"
    median, (one, two) = expected["values"][1].values()
    shifts = [two["asymerror"]["minus"], one["asymerror"]["minus"], 0]
    shifts += [one["asymerror"]["plus"], two["asymerror"]["plus"]]
    np.testing.assert_allclose(median + np.array(shifts), limits[1].expected)
    statistic = variable(found["../Scan"], "test statistic")["values"]
    assert [entry["value"] for entry in statistic] == scan.statistic.tolist()
    critical = variable(found["Map"], "critical value")["values"]
    assert critical[-1]["value"] == pytest.approx(stats.chi2.ppf(0.9, 2))
    assert variable(found["Odd: ends"], "upper")["values"] == [{"value": "inf"}, {"value": "-"}]


def test_what_hepdata_would_refuse_writes_nothing(scan, tmp_path):
    many = jl.combine(np.ones((200_000, 1)), 1, method="inverse-variance")
    for name, table, message in [
        ("x" * 65, scan, "1 to 64 characters"),
        ("a", Table(scan, keywords={"energy": [1]}), "a keyword must be one of"),
        ("a", Table(scan, units={"S": "fb"}), "Did you mean 's'"),
        ("a", Table(many, at={"x": 0, "y": 0, "z": 0}), "exceeds HEPData's limit"),
    ]:
        with pytest.raises(ValueError, match=message):
            to_hepdata({"good": scan, name: table}, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.827, 0.119, r"0.83 \pm 0.12"),
        (0.827, 0.367, r"0.8 \pm 0.4"),
        (0.827, 0.3549, r"0.83 \pm 0.35"),
        (0.827, 0.355, r"0.8 \pm 0.4"),
        (0.827, 0.0949, r"0.83 \pm 0.09"),
        (0.827, 0.095, r"0.83 \pm 0.10"),
        (-0.01, 0.5, r"0.0 \pm 0.5"),
        (1234, 56, r"1230 \pm 60"),
        (123456, 789, r"(1.235 \pm 0.008) \times 10^{5}"),
        (2.87e-9, 1.6e-10, r"(2.87 \pm 0.16) \times 10^{-9}"),
        (91.1876, 0.0021, r"91.1876 \pm 0.0021"),
    ],
)
def test_the_pdg_rule(value, error, text):
    average = jl.Average(value, error, error, chi2=0.0, count=1, status=np.int64(0), method="")
    assert to_latex(average) == f"${text}$"


def test_each_kind_of_interval_has_its_form(limits):
    for result, text in [
        (interval([[2.7, 7.91]], cl=jl.sigma(1), poi="mu"), r"$\mu = 5.0^{+2.9}_{-2.3}$"),
        (interval([[1.449, 10.075]]), r"$1.4 < s < 10.1$ at 90\,\% CL"),
        (interval([[0, 2.437e-46]]), r"$s < 2.44 \times 10^{-46}$ at 90\,\% CL"),
        (interval([[1.83e26, np.inf]], estimate=np.inf), r"$s > 1.83 \times 10^{26}$ at 90\,\% CL"),
        (interval([[0, 2], [3, np.inf]]), r"$s \in [0, 2.00] \cup [3.00, \infty)$ at 90\,\% CL"),
        (interval([]), r"no value of $s$ is accepted at 90\,\% CL"),
    ]:
        assert to_latex(result) == text
    assert "(expected $5.4^{+" in to_latex(limits[1])
    with pytest.raises(ValueError, match="failed"):
        to_latex(interval([[1, np.nan]], status=jl.Status.END_NOT_FOUND))


def test_names_and_units_stay_text_in_latex():
    text = to_latex(interval([[0, 2]], poi="a_b}$\\x\n\n^"), unit="%")
    name = r"\textrm{a\_b\}\$\textbackslash{}x \textasciicircum{}}"
    assert text == rf"${name} < 2.00\,\textrm{{\%}}$ at 90\,\% CL"


def test_studies_export_their_numbers(tmp_path):
    model, method = jl.models.poisson(b=3), jl.profile.interval
    coverage = jl.coverage(method, model, {"s": np.array([1.0, 2.0])}, "s", cl=0.9)
    frame = to_pandas(coverage)
    assert frame[["s", "coverage"]].to_numpy().T.tolist() == [[1, 2], coverage.value.tolist()]
    coverage = jl.coverage(method, model, {"s": [1.0, 2.0]}, "s", cl=0.9, against=[0, 5, 9])
    frame = to_pandas(coverage).set_index(["s", "against_s"])
    assert frame.loc[(2, 5), "power"] == coverage.power[1, 1]
    sensitivity = jl.sensitivity(method, model, {"s": 0}, "s", cl=0.9)
    band = to_pandas(sensitivity).filter(regex=r"^expected(_\w+\d)?$")
    assert band.to_numpy().tolist() == [sensitivity.expected.tolist()]
    comparison = jl.Comparison({"a_b": interval([[0, 2]]), "c": interval([])}, {}, poi="s", cl=0.9)
    assert to_pandas(comparison)["method"].tolist() == ["a_b", "c"]
    assert r"\textrm{a\_b} & $s < 2.00$ at 90\,\% CL \\" in to_latex(comparison).splitlines()
    to_hepdata({"a": coverage, "b": sensitivity, "c": comparison}, tmp_path)
    assert (
        variable(validated(tmp_path)["b"], "expected")["values"][0]["value"] == sensitivity.median
    )


def test_impacts_keep_their_rank(tmp_path):
    columns = dict.fromkeys(["value", "error", "pull", "constraint", "if_known"], np.ones(2))
    columns |= dict.fromkeys(["impact", "shift"], np.array([[-3.0, 4], [-1, 2]]))
    fields = {"poi": "s", "estimate": 1.0, "limit": 2.0, "status": np.int64(0), "method": "M."}
    impacts = jl.Impacts(("z", "a"), columns, np.ones((2, 2)), **fields)
    assert to_pandas(impacts)[["parameter", "impact_up"]].to_numpy().tolist() == [
        ["z", 4],
        ["a", 2],
    ]
    to_hepdata({"Impacts": impacts}, tmp_path)
    assert variable(validated(tmp_path)["Impacts"], "impact_down")["values"][0] == {"value": -3}
