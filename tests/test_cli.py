import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import in_a_folder, jaxlim, refusal  # noqa: F401
from scipy import optimize, stats

import jaxlim as jl
from jaxlim.cli.experiments import experiment

MODEL = """
import jaxlim as jl
print("chatter")
model = jl.models.on_off(tau=2)
data = {"on": 6, "off": 2}
"""


def as_json(line):
    code, out, err = jaxlim(f"{line} --json")
    assert code == 0, err
    return json.loads(out)


def ends(fields):
    return fields["lower"], fields["upper"]


def test_poisson_prints_the_methods_side_by_side():
    code, out, err = jaxlim("poisson 3 --background 1.2 --cl 0.9")
    assert (code, err) == (0, "")
    uppers = {name: float(upper) for name, _, upper in map(str.split, out.splitlines()[2:])}
    cdf = stats.poisson(1.2).cdf(3)
    cls = optimize.brentq(lambda s: stats.poisson.cdf(3, s + 1.2) / cdf - 0.1, 0, 20)
    wilks = optimize.brentq(lambda m: 2 * (m - 3 - 3 * math.log(m / 3)) - 2.70554, 3, 20)
    expected = {"unified": 7.425 - 1.2, "classical-central": stats.chi2.ppf(0.95, 8) / 2 - 1.2}
    expected |= {"profile": wilks - 1.2, "bayesian": cls, "cls": cls}
    assert uppers == pytest.approx(expected, abs=1e-3)


def test_unified_is_the_published_convention():
    found = as_json("poisson 0 -b 3 --cl 0.9 -m unified,unified-plain")["methods"]
    assert found["unified"]["upper"] == pytest.approx(1.08, abs=0.005)  # Feldman and Cousins.
    assert found["unified-plain"]["upper"] == pytest.approx(0.95, abs=0.005)
    halved = as_json("poisson 0 -b 3 --efficiency 0.5 --efficiency-error 0 --cl 0.9 -m unified")
    assert halved["pieces"] == [[0, 2 * found["unified"]["upper"]]]


def test_a_count_beyond_the_published_tables():
    found = as_json("poisson 1e10 --cl 0.9 -m unified")
    assert ends(found) == pytest.approx(1e10 + 1e5 * stats.norm.ppf([0.05, 0.95]), abs=1.2e4)


@pytest.mark.parametrize("options", ["--tau 2 --cl 0.9", "--alpha 0.5 --cl 90%"])
def test_onoff(options):
    found = as_json(f"onoff 6 2 {options} --method unified")
    assert ends(found) == pytest.approx((1.5347, 10.1942), abs=1e-4)
    assert (found["cl"], found["ok"]) == (0.9, True)


def test_gaussian():
    found = as_json("gaussian -0.5 --error 1 --lower 0 --cl 90% -m unified")
    assert ends(found) == pytest.approx((0, 1.18), abs=0.005)  # Feldman and Cousins' Table X.
    assert ends(as_json("gaussian -3 --error 0.5 --sigma 2 -m profile")) == pytest.approx((-4, -2))
    assert as_json("gaussian 0 --error 1 --cl 0.9 -m profile-upper")["lower"] is None


@pytest.mark.parametrize(
    ("values", "control"),
    [
        ({"efficiency_error": 0.2}, stats.lognorm(0.25, scale=0.7).logpdf(0.8)),
        ({"efficiency_error": 0.2, "efficiency_model": "normal"}, stats.norm(0.7, 0.2).logpdf(0.8)),
        ({"passed": 8, "trials": 10}, stats.binom(10, 0.7).logpmf(8)),
    ],
)
def test_uncertainties_become_auxiliary_data(values, control):
    values = values if "trials" in values else values | {"efficiency": 0.8}
    model, data, _ = experiment(
        "poisson", {"n": 3, "background": 2, "background_error": 0.5} | values
    )
    expected = stats.poisson.logpmf(3, 0.7 * 4 + 1) + stats.norm(1, 0.5).logpdf(2) + control
    assert model.log_prob({"s": 4, "b": 1, "eff": 0.7}, data) == pytest.approx(expected)


def test_a_named_method_that_does_not_apply():
    code, out, _ = jaxlim("poisson 3 --cl 0.9 -m profile -m conditional")
    assert code == 1
    assert "Not applicable:\n  conditional" in out


def test_the_prior():
    found = as_json("poisson 3 --cl 0.9 -m bayesian-upper --prior inverse")
    assert found["upper"] == pytest.approx(stats.gamma(3).ppf(0.9))


def test_files():
    line = "poisson 6 -b 3 --cl 0.9 -m unified"
    for name in "csv", "json", "tex":
        assert jaxlim(f"{line} -o r.{name}").code == 0
    printed = jaxlim(f"{line} -o r.txt --plot r.svg").out
    assert Path("r.txt").read_text() == printed
    assert "<svg" in Path("r.svg").read_text()
    assert Path("r.tex").read_text().strip() == jl.export.to_latex(jl.unified.poisson(6, 3, cl=0.9))
    assert pd.read_csv("r.csv")["upper"][0] == pytest.approx(8.47, abs=0.005)
    assert jl.load("r.json").upper == pytest.approx(8.47, abs=0.005)


def test_a_model_file():
    Path("model.py").write_text(MODEL)
    found = as_json("run model.py --poi s --cl 0.9")["methods"]
    assert ends(found["profile"]) == pytest.approx((1.449, 10.075), abs=1e-3)
    assert ends(found["unified"]) == pytest.approx((1.535, 10.194), abs=1e-3)
    changed = as_json("run model.py --poi s --data on=9 --set tau=3 --cl 0.9 -m profile")
    assert ends(changed) == ends(as_json("onoff 9 2 --tau 3 --cl 0.9 -m profile"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("raise SystemExit", "model.py, line 1: SystemExit"),
        ("x = 1", "must define `model`"),
        ("\nx = (", "model.py, line 2"),
        ("\n\nimport absent_module", "model.py, line 3: ModuleNotFoundError"),
        ("import jaxlim as jl\nmodel = jl.models.on_off(2)", "--poi"),
        ("import jaxlim as jl\nmodel = jl.models.poisson(2)", "must define `data`"),
        (
            "import jaxlim as jl\ndef f(s): return rate\n"
            "model, data = jl.Model(f, s=jl.Parameter()), {'n': 1}",
            "model.py, line 2: NameError",
        ),
    ],
)
def test_mistakes_in_a_model_file(text, message):
    Path("model.py").write_text(text)
    assert message in refusal("run model.py --cl 0.9")


def test_coverage():
    rows = as_json("coverage poisson -b 3 --truth s=0:4:3 --cl 0.9")["rows"]
    n = np.arange(60)
    tabulated = jl.unified.poisson(n, 3, cl=0.9)
    expected = [stats.poisson.pmf(n, s + 3) @ tabulated.contains(s) for s in (0, 2, 4)]
    assert [row["coverage"] for row in rows] == pytest.approx(expected, abs=1e-6)


def test_coverage_on_a_grid():
    rows = as_json("coverage onoff --tau 2 --truth s=1,5 --truth b=1,2 --cl 0.9 -m profile")["rows"]
    assert [(row["s"], row["b"]) for row in rows] == [(1, 1), (1, 2), (5, 1), (5, 2)]
    alone = jl.coverage(jl.profile.interval, jl.models.on_off(2), {"s": 5, "b": 1}, "s", cl=0.9)
    assert rows[2]["coverage"] == pytest.approx(alone.value, abs=1e-6)


def test_belt():
    code, out, _ = jaxlim("belt poisson -b 3 --grid 0.5 --cl 0.9")
    # Feldman and Cousins' Table I.
    assert (code, out.splitlines()[2].split()[2:]) == (0, ["0", "6"])


def test_a_checkpoint_is_resumed_and_guarded():
    line = "--tau 2 --cl 0.9 -m unified --checkpoint kept"
    first = as_json(f"onoff 6 2 {line}")
    assert as_json(f"onoff 6 2 {line}") == first
    assert "data['on'] was 6 and is now 7" in refusal(f"onoff 7 2 {line}")


def test_a_method_without_the_option_keeps_a_checkpoint_too():
    line = "-b 1 --cl 0.9 -m unified --checkpoint kept"
    first = as_json(f"poisson 6 {line}")
    assert jl.load("kept/seed-0/result.json").upper == first["upper"]
    assert "data['n'] was 6 and is now 7" in refusal(f"poisson 7 {line}")


def test_an_option_without_effect_gets_a_note():
    code, _, err = jaxlim("poisson 3 --cl 0.9 -m profile --seed 4")
    assert (code, err) == (0, "jaxlim: note: --seed changes nothing for profile\n")


@pytest.mark.parametrize(
    "command", ["run", "belt", "coverage --truth s=1", "table", "limit", "scan", "limit w.json -p"]
)
def test_an_output_never_replaces_an_input(command):
    Path("mine").write_text(MODEL)
    assert "would replace the input" in refusal(f"{command} mine --cl 0.9 -o ./mine")
    assert Path("mine").read_text() == MODEL


def test_a_failure_replaces_an_earlier_number_in_latex():
    Path("r.tex").write_text("$s < 3$")
    assert jaxlim("poisson 3 -b 1 --cl 0.9 -m bayesian --prior inverse -o r.tex").code == 1
    assert Path("r.tex").read_text() == "failed\n"


def test_workers():
    found = as_json("onoff 6 2 --tau 2 --cl 0.9 -m profile --workers 1")
    assert ends(found) == pytest.approx((1.449, 10.075), abs=1e-3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("poisson -3 --cl 0.9", "n is -3"),
        ("poisson 2.5 --cl 0.9", "whole number"),
        ("poisson three --cl 0.9", "Invalid value"),
        ("poisson --cl 0.9", "Missing argument"),
        ("poisson 3", "--cl 0.9"),
        ("poisson 3 --cl 90", "90%"),
        ("poisson 3 --cl nan", "90%"),
        ("poisson 3 --cl 0.9 --sigma 1", "only one"),
        ("poisson 3 --cl 0.9 --backgrund 1", "--backgrund"),
        ("poisson 3 --cl 0.9 --background-error 1", "needs --background"),
        ("poisson 3 --cl 0.9 --passed 5 --trials 4", "more events"),
        ("poisson 3 --cl 0.9 -m feldman-cousins", "Cousins' is 'unified'"),
        ("poisson 3 --cl 0.9 -m unifed", "Did you mean 'unified'"),
        ("poisson 3 --cl 0.9 -m profile --prior inverse", "Bayesian"),
        ("poisson 3 --cl 0.9 -o absent/r.csv", "folder that exists"),
        ("poisson 3 --cl 0.9 --plot r.doc", ".pdf"),
        ("poisson 3 --cl 0.9 -o r.xlsx", "cannot write a .xlsx"),
        ("poisson 3 --cl 0.9 -m profile,cls-asymptotic --toys 1000", "--toys does not apply"),
        ("poisson 3 --cl 0.9 -m unified --rtol nan", "rtol must lie"),
        ("poisson 3 --cl 0.9 --efficiency 1e-320", "from 1e-100"),
        ("table t.csv --cl 0.9 --toys 5", "toys must be"),
        ("table t.csv --cl 0.9 --lower nan", "--lower and --upper"),
        ("table t.csv --cl 0.9 --json -o r.csv", "writes JSON"),
        ("poisson 3 --cl 0.9 --workers 0", "number of workers"),
        ("poisson 3 --cl 0.9 --scheduler ''", "address is empty"),
        ("onoff 6 2 --tau 0 --cl 0.9", "--tau is 0"),
        ("onoff 6 2 --tau 2 --alpha 0.5 --cl 0.9", "not both"),
        ("onoff 6 2 --cl 0.9", "--alpha"),
        ("gaussian 1 --sigma 0.5", "--error"),
        ("run absent.py --cl 0.9", "no model file"),
        ("coverage poison --truth s=1 --cl 0.9", "not poisson"),
        ("coverage poisson --tau 2 --truth s=1 --cl 0.9", "--tau does not apply"),
        ("coverage poisson --truth s=0:1:1000000000 --cl 0.9", "100,000"),
        ("belt onoff --tau 2 --cl 0.9", "--at b="),
        ("belt poisson --cl 0.9 -m profile", "has no belt"),
        ("limits", "No such command"),
    ],
)
def test_mistakes_end_in_one_line(line, message):
    assert message in refusal(line)


@pytest.mark.parametrize(
    "command", ["poisson", "onoff", "gaussian", "table", "run", "coverage", "belt", "limit"]
)
def test_help(command):
    assert command in jaxlim("").out
    code, out, _ = jaxlim(f"{command} --help")
    assert code == 0
    assert all(name in out for name in ("--cl", "--sigma", "--output", "--plot", "--checkpoint"))


def test_a_first_limit_loads_no_slow_library():
    code = (
        "import atexit, sys; from jaxlim.cli import main; "
        "atexit.register(lambda: print(*sys.modules)); main()"
    )
    line = [sys.executable, "-c", code, "poisson", "3", "-b", "1.2", "--cl", "0.9", "-m", "unified"]
    out = subprocess.check_output(line, text=True)
    assert out.startswith("s in [0, 6.225]")
    assert not set(out.split()) & {"pandas", "matplotlib", "scipy.stats", "distributed"}
