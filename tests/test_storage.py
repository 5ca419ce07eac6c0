"""Saved results: the samples of each version of the format, round trips, and bad files."""

import ast
import hashlib
import inspect
import io
import json
import os
import shutil
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from samples.make import DATA, ON_OFF, seen

import jaxlim as jl
from jaxlim._results.status import Result
from jaxlim._storage import codec, files, kinds

pytestmark = pytest.mark.core

FOLDER = Path(__file__).parent / "samples"
SAMPLES = sorted(FOLDER.glob("v*/*.json"))
every_sample = pytest.mark.parametrize("path", SAMPLES, ids=lambda p: f"{p.parent.name}-{p.stem}")


def strict_json(path):
    return json.loads(path.read_text(), parse_constant=lambda name: pytest.fail(f"bare {name}"))


def scan_of(count, poi="s"):
    grid = np.linspace(0, 1, count)
    return jl.Scan(grid, grid**2, {poi: grid}, poi=poi, estimate=0.0, status=np.int64(0))


def resealed(path, change):
    """A file that passes the checksum, as another program might write it."""
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document | {"sha256": files._checksum(document)}))
    return path


@pytest.fixture
def saved(tmp_path):
    return Path(shutil.copy(FOLDER / "v1" / "interval.json", tmp_path))


@every_sample
def test_a_sample_reads_as_it_did_when_it_was_saved(path):
    expected, result = strict_json(path.parent / "expected" / path.name), jl.load(path)
    assert {name: value for name, value in seen(result).items() if name in expected} == expected


def test_the_runs_in_a_checkpoint_of_version_1_merge():
    merged = jl.merge(FOLDER / "v1" / "checkpoint")
    assert [merged.value, merged.error, merged.toys] == pytest.approx(
        [0.01031344, 2.055701e-4, 2e4]
    )


def assigned_names(cls):
    """The attributes that the constructors of a class set."""
    constructors = (vars(base).get("__init__") for base in cls.__mro__[:-1])
    trees = (ast.parse("if 1:\n" + inspect.getsource(init)) for init in constructors if init)
    return {
        node.attr
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if getattr(node.value, "id", "") == "self"
    }


@every_sample
def test_a_sample_has_every_field_of_todays_class(path):
    """After a field is added or renamed, the reader must convert the files that users have."""
    result = jl.load(path)
    names = assigned_names(type(result)) - set(getattr(result, "__slots__", ()))
    assert {name for name in names if not hasattr(result, name)} == set()


def test_every_kind_of_result_has_a_sample_of_the_current_version():
    newest = {type(jl.load(path)) for path in FOLDER.glob(f"v{files.VERSION}/*.json")}
    known = (cls for module in kinds._modules() for cls in kinds._defined_in(module).values())
    classes = {cls for cls in known if issubclass(cls, Result)}
    assert classes - newest == {Result}


@every_sample
def test_saving_again_changes_nothing(path, tmp_path):
    result, again = jl.load(path), tmp_path / "again.json"
    result.save(again)
    assert seen(jl.load(again)) == seen(result)
    for key in ("method", "seed", "libraries", "call"):
        assert strict_json(again)[key] == strict_json(path)[key]


def test_the_file_records_method_seed_and_versions(tmp_path):
    result = jl.unified.pvalue(ON_OFF, DATA, {"s": 0}, toys=500, seed=11)
    result.save(tmp_path / "p.json")
    document, loaded = strict_json(tmp_path / "p.json"), jl.load(str(tmp_path / "p.json"))
    assert (document["method"], document["seed"]) == (result.method, 11)
    assert document["libraries"]["jax"] == jax.__version__
    assert jax.tree.structure(loaded) == jax.tree.structure(result)
    assert jax.tree.leaves(loaded) == jax.tree.leaves(result)


def test_a_saved_posterior_keeps_its_functions(tmp_path):
    from scipy.stats import gamma

    jl.bayesian.posterior(jl.models.poisson(), {"n": 3}, "s").save(tmp_path / "p.json")
    loaded, x = jl.load(tmp_path / "p.json"), np.array([-1, 0, 0.3, 3, 12, 1e30])
    np.testing.assert_allclose(loaded.density(x), gamma(4).pdf(x), rtol=1e-6, atol=1e-12)
    np.testing.assert_allclose(loaded.cdf(x), gamma(4).cdf(x), atol=1e-8)
    np.testing.assert_allclose(loaded.quantile([0.1, 0.9]), gamma(4).ppf([0.1, 0.9]), rtol=1e-7)
    np.testing.assert_allclose(loaded.covariance, [[4]], rtol=1e-6)


def test_a_saved_test_says_that_it_has_no_models():
    with pytest.raises(ValueError, match="holds no models"):
        jl.load(FOLDER / "v1" / "neyman-pearson.json").rejects({"n": 3})


_ARRAYS = arrays.arrays(st.sampled_from("dfi?B"), arrays.array_shapes(min_side=0, max_side=3))
_TREES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | _ARRAYS,
    lambda inner: (
        st.lists(inner)
        | st.lists(inner).map(tuple)
        | st.dictionaries(st.text() | st.integers(), inner)
    ),
    max_leaves=8,
)


@given(_TREES)
def test_any_tree_survives_strict_json(tree):
    encode = codec.Encoder(kinds.kind_of, 4, plain_scalars=False)
    text = json.dumps(encode(tree), allow_nan=False)
    decode = codec.Decoder(kinds.class_of, codec.unpack(codec.pack(encode.arrays)), False)
    with np.printoptions(floatmode="unique"):
        assert repr(decode(json.loads(text))) == repr(tree)


def test_large_arrays_go_beside_the_file_and_are_replaced_with_it(tmp_path):
    for count in (5000, 6000):
        scan_of(count, "\N{GREEK SMALL LETTER MU}").save(tmp_path / "scan.json")
        assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".npz"]
        assert np.array_equal(jl.load(tmp_path / "scan.json").statistic, scan_of(count).statistic)
    (beside,) = tmp_path.glob("*.npz")
    beside.write_bytes(beside.read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"damaged.*npz no longer matches"):
        jl.load(tmp_path / "scan.json")
    beside.unlink()
    with pytest.raises(FileNotFoundError, match=f"copy {beside.name} beside it"):
        jl.load(tmp_path / "scan.json")


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failed_write_leaves_the_earlier_result(tmp_path, monkeypatch, failing):
    scan_of(5000).save(tmp_path / "scan.json")
    before, calls = {path: path.read_bytes() for path in tmp_path.iterdir()}, iter(range(2))

    def full_disk(_):
        if next(calls) == failing:
            raise OSError(28, os.strerror(28))

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"could not write .*scan.*No space left"):
        scan_of(6000).save(tmp_path / "scan.json")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_write_keeps_permissions_and_pipes(saved):
    saved.chmod(0o600)
    scan_of(3).save(saved)
    assert saved.stat().st_mode & 0o777 == 0o600
    os.mkfifo(pipe := saved.with_name("pipe"))
    with open(pipe, "r+b", buffering=0) as reader:
        scan_of(3).save(pipe)
        assert pipe.is_fifo()
        assert reader.read(1 << 16) == saved.read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_layout_of_the_text_does_not_matter(saved, encoding):
    expected, text = repr(jl.load(saved)), json.dumps(strict_json(saved), sort_keys=True, indent=3)
    saved.write_text(text, encoding, newline="\r\n")
    assert repr(jl.load(saved)) == expected


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: "", "damaged, or is not"),
        (lambda text: text[:700], "damaged, or is not"),
        (lambda text: "[" * 200_000, "damaged, or is not"),
        (lambda text: '{"lower": 1}', "not a saved result"),
        (lambda text: text.replace('"cl": 0.9', '"cl": 0.8'), "no longer matches its checksum"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "version 99.*upgrade"),
    ],
)
def test_bad_text_is_refused(saved, edit, message):
    saved.write_text(edit(saved.read_text()))
    with pytest.raises(ValueError, match=message):
        jl.load(saved)


def nested(depth):
    return [nested(depth - 1)] if depth else []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d["result"].update(kind="this.s"), "no result of kind 'this.s'"),
        (lambda d: d["result"]["fields"].update(save=1), "'save' is not a field"),
        (lambda d: d["result"]["fields"].pop("lower"), "damaged.*lower"),
        (lambda d: d["result"]["fields"].update(cl=nested(40)), "32 levels"),
        (lambda d: d["result"]["internal"]["error"].update(dtype="object"), "no known form"),
        (lambda d: d["result"]["internal"]["error"].update(shape=[10**12]), "cannot reshape"),
        (lambda d: d.update(result=3), "holds no result"),
        (lambda d: d.update(arrays={"file": "../other.npz"}), "in the same folder"),
    ],
)
def test_bad_content_is_refused(saved, change, message):
    with pytest.raises(ValueError, match=message):
        jl.load(resealed(saved, change))
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("write", "array", "message"),
    [(np.savez, np.array([{}]), "allow_pickle"), (np.savez_compressed, np.zeros(9), "compressed")],
)
def test_pickled_and_compressed_arrays_are_refused(saved, write, array, message):
    write(buffer := io.BytesIO(), a0=array)
    saved.with_name("a.npz").write_bytes(buffer.getvalue())
    beside = {"file": "a.npz", "sha256": hashlib.sha256(buffer.getvalue()).hexdigest()}
    with pytest.raises(ValueError, match=message):
        jl.load(resealed(saved, lambda document: document.update(arrays=beside)))


def test_what_cannot_be_saved_or_loaded(saved):
    os.truncate(saved, files.MOST_JSON_BYTES + 1)
    with pytest.raises(ValueError, match="67,108,865 bytes"):
        jl.load(saved)
    with pytest.raises(ValueError, match="is not a file"):
        jl.load(saved.parent)
    with pytest.raises(ValueError, match="name the JSON file"):
        scan_of(3).save(saved.with_suffix(".npz"))
    with pytest.raises(FileNotFoundError, match="could not write"):
        scan_of(3).save(saved.parent / "absent" / "scan.json")
    with pytest.raises(TypeError, match="outside jit"):
        jax.eval_shape(lambda result: result.save(saved), scan_of(3))
