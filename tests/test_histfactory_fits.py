"""Fits, CLs values and commands on workspaces."""

import io
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pyhf
import pytest
from workspaces import two_bins

import jaxlim as jl
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.strategy import Strategy
from jaxlim.cli import main


def close_to(reference):
    return pytest.approx(np.array(reference, float), rel=1e-3, abs=1e-6)


def example(name):
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))


@pytest.mark.parametrize("row", range(4))
def test_sbottom_has_the_reference_values(published, row):
    folder = published / "data" / "sbottom"
    patch, *wanted = pd.read_csv(folder / "reference_cls.csv").iloc[row]
    workspace = jl.histfactory.load((folder / patch).parent / "BkgOnly.json", folder / patch)
    result = jl.cls.pvalue(workspace.model, workspace.data, {workspace.poi: 1}, asymptotic=True)
    assert [result.value, *result.expected] == close_to(wanted)


def test_a_scan_of_the_archive_has_the_reference_values(published):
    folder = published / "data" / "1Lbb"
    # At (550, 0) the maximum nearest the start is not the highest.
    points = [(550, 0), (900, 250), (1000, 0), (250, 100), (535, 400), (700, 350)]
    table = jl.histfactory.scan(folder / "full_patchset.tar.gz", names=points)
    wanted = pd.read_csv(folder / "reference_cls.csv", index_col=["m1", "m2"]).loc[points]
    assert table["ok"].all()
    assert table[wanted.columns].to_numpy() == close_to(wanted)
    assert len(example("exclusion_1lbb")["draw"](table).axes[0].collections) == 4


def test_fits_reach_a_rate_of_zero_from_any_start(published):
    folder = published / "data" / "1Lbb"
    patch = folder / "patchset_subset.json", (900, 250)
    workspace = jl.histfactory.load(folder / "BkgOnly.json", patch, named=False)
    model, data = workspace.model, {key: v[None].copy() for key, v in workspace.data.items()}
    data["counts"][0, 6] = 0
    starts = model.start + 0.02 * np.random.default_rng(0).normal(size=(4, len(model.start)))
    fits = Fitter(model, data, Strategy("newton", False)).local_fits(starts, model.box)
    assert fits.converged.all()
    assert np.ptp(fits.cost) < 1e-6
    assert 0 <= model.expected(model.layout.unpack(fits.x[0]))["counts"][6] < 1e-6


def test_a_large_model_lands_on_its_bounds_and_leaves_a_saddle():
    def counts(s, c, b):
        return {"n": jl.Poisson(s + b), "x": jl.Normal(c**2, 0.5)}

    rng = np.random.default_rng(1)
    b = 10 ** rng.uniform(0, 5, 40)
    n = rng.poisson(b + 1.0)
    model = jl.Model(counts, s=jl.Parameter(np.ones(40), lower=0), c=jl.Parameter(0.0), b=b)
    fitter = Fitter(model, {"n": 1.0 * n[None], "x": np.array([4.0])}, Strategy("newton", False))
    fit = fitter.local_fits(model.start[None], model.box)
    assert fit.converged.all()
    assert abs(fit.x[0]) == pytest.approx([*np.maximum(n - b, 0), 2], abs=1e-5)
    assert (fit.x[0, :40][n < b] == 0).all()


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    def run(line, document=None):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.setattr(sys, "argv", ["jaxlim", *line.split()])
        text = json.dumps(document or two_bins()).encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_cls_and_fit_print_what_pyhf_does(run, tmp_path):
    change = [{"op": "replace", "path": "/observations/0/data", "value": [58, 60]}]
    (tmp_path / "patch.json").write_text(json.dumps(change))
    workspace = pyhf.Workspace(two_bins(observed=(58, 60)))
    model = workspace.model()
    data = workspace.data(model)

    options = "--measurement search --test-poi 1.5 --backend jax --optimizer scipy"
    assert run(f"cls -p patch.json {options} --output-file out.json")[:2] == (0, "")
    observed, expected = pyhf.infer.hypotest(1.5, data, model, return_expected_set=True)
    printed = json.loads((tmp_path / "out.json").read_text())
    assert printed == {"CLs_obs": close_to(observed), "CLs_exp": close_to(expected)}

    best, cost = pyhf.infer.mle.fit(data, model, return_fitted_val=True)
    parameters = {n: close_to(best[model.config.par_slice(n)]) for n in ("mu", "error")}
    printed = json.loads(run("fit --patch patch.json --value")[1])
    assert printed == {"mle_parameters": parameters, "twice_nll": pytest.approx(cost, abs=1e-5)}


@pytest.fixture
def compilations():
    events = []

    def note(event, duration, **_):
        events.extend([event] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(note)
    jax.jit(lambda x: x + 1)(0)
    assert events
    yield events
    jax.monitoring.unregister_event_duration_listener(note)


def test_only_a_stated_bound_stops_a_limit(run, compilations):
    usual, compiled = json.loads(run("limit")[1]), len(compilations)
    faint = json.loads(run("limit", two_bins(signal=(0.12, 0.11)))[1])
    assert faint["limit_obs"] == pytest.approx(100 * usual["limit_obs"], rel=1e-5)
    assert faint["limit_obs"] > 100
    bounded = two_bins(signal=(0.12, 0.11), settings=[{"name": "mu", "bounds": [[0, 10]]}])
    _, out, err = run("limit", bounded)
    assert json.loads(out)["limit_obs"] == 10
    assert "The upper end is the parameter's bound" in err
    assert len(compilations) == compiled


def test_scan_prints_a_table_and_resumes(run, tmp_path, compilations):
    rename = {"op": "replace", "path": "/channels/0/samples/1/modifiers/0/name"}
    patches = [
        {"metadata": {"name": name, "values": [i]}, "patch": [rename | {"value": name}]}
        for i, name in enumerate(["=a", "b", "c"])
    ]
    metadata = {"digests": {"md5": pyhf.utils.digest(two_bins(), "md5")}, "labels": ["mass"]}
    patchset = {"metadata": metadata, "patches": patches, "version": "1.0.0"}
    (tmp_path / "set.json").write_text(json.dumps(patchset))
    run("scan - set.json --cl 0.95 --name b --checkpoint first")
    limit, compiled = json.loads(run("limit")[1]), len(compilations)
    for _ in range(2):
        table = pd.read_csv(io.StringIO(run("scan - set.json --cl 0.95 --checkpoint saved")[1]))
        assert (list(table["patch"]), list(table["mass"])) == (["'=a", "b", "c"], [0, 1, 2])
        assert list(table["CLs_obs"]) == close_to([0.05251] * 3)  # From pyhf's documentation.
        assert list(table["limit_obs"]) == pytest.approx([limit["limit_obs"]] * 3)
    assert len(compilations) == compiled


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cls absent.json", "absent.json"),
        ("cls --measurement other", "'other' is not a measurement"),
        ("scan - a.json --patchset b.json", "one patchset"),
        ("scan - workspace.json", "give its patchset too"),
        ("cls --toys 10", "--calctype toybased"),
        ("limit --output-file absent/out.json", "a folder that exists"),
    ],
)
def test_mistakes_end_in_one_line(run, tmp_path, line, message):
    (tmp_path / "workspace.json").write_text(json.dumps(two_bins()))
    code, out, err = run(line)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_a_damaged_cache_is_mended_and_changes_no_answer(tmp_path):
    program = (
        "import jax; from jaxlim.cli.cache import compiled_code_kept\n"
        "with compiled_code_kept():\n"
        "    jax.config.update('jax_persistent_cache_min_compile_time_secs', 0)\n"
        "    print(jax.jit(lambda x: 2 * x)(3))"
    )

    def answer(folder):
        settings = {key: text for key, text in os.environ.items() if "_CACHE" not in key}
        settings["XDG_CACHE_HOME"] = str(folder)
        done = subprocess.run([sys.executable, "-c", program], env=settings, capture_output=True)
        return done.stdout.strip(), b"compilation cache" in done.stderr

    assert answer(tmp_path) == (b"6", False)
    (entry,) = tmp_path.glob("jaxlim/*/*-cache")
    entry.write_bytes(b"damaged")
    assert answer(tmp_path) == (b"6", False)
    assert entry.read_bytes() != b"damaged"
    assert answer(entry) == (b"6", False)  # No folder can be made in a file.


@pytest.mark.parametrize("name", ["sbottom_unified", "exclusion_1lbb"])
def test_without_data_an_example_says_where_they_are_published(name, monkeypatch):
    monkeypatch.delenv("JAXLIM_DATA", raising=False)
    monkeypatch.setattr("sys.argv", [name])
    with pytest.raises(SystemExit, match="HEPData"):
        example(name)["main"]()
