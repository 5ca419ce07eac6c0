"""The same call gives the same answer on any cores, devices or cluster, and after any stop."""

import functools
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest
from scipy.stats import norm

import jaxlim as jl
from jaxlim._jobs import cluster, job, worker
from jaxlim._jobs.chunks import read_chunk
from jaxlim._jobs.digests import digest
from jaxlim._jobs.long_call import long_call
from jaxlim._jobs.shipping import shipped
from jaxlim._neyman.toys import Toys
from jaxlim._numerics.objective import Box
from jaxlim._run import lanes, threads
from jaxlim._run.progress import counting
from jaxlim._run.tasks import run_spans

SCRIPT = Path(__file__).with_name("long_job.py")
# As a script defines them, so that no worker can import them.
AS_SCRIPT = {"__name__": "__main__", "ONLY_DEFINE": True}
exec(compile(SCRIPT.read_text(), SCRIPT, "exec"), AS_SCRIPT)
counts_chunks = pytest.mark.skipif(jax.default_backend() != "cpu", reason="a GPU has larger chunks")
MODEL, TOYS, pvalue = (AS_SCRIPT[name] for name in ("MODEL", "TOYS", "pvalue"))


@pytest.fixture(scope="module")
def unbroken():
    result = pvalue()
    assert result.value == pytest.approx(2 * norm.sf(2), abs=4 * result.error)
    return result


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """For other processes, which share what they compile."""
    cache = os.environ.get("JAX_COMPILATION_CACHE_DIR") or tmp_path_factory.mktemp("compiled")
    return {
        "JAX_COMPILATION_CACHE_DIR": str(cache),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "PYTHONPATH": str(Path(jl.__file__).parents[1]),
    }


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    """With many more, the first spans of these short jobs would be all of them."""
    monkeypatch.setattr(threads, "core_count", lambda: 2)


@pytest.fixture
def eager(monkeypatch):
    """Every loop counts as long."""
    monkeypatch.setattr(job, "SAVE_EVERY", 0)
    monkeypatch.setattr(job, "WORK_PER_SAVE", 0)
    monkeypatch.setattr(job, "WORTH_SAVING", 0)
    monkeypatch.setattr(job, "_MOST_BYTES_PER_SECOND", 1e15)
    monkeypatch.setattr(cluster, "_WORTH_SENDING", 0)
    monkeypatch.setattr(cluster, "_BYTES_PER_SECOND", 1e15)


@pytest.fixture
def drawn(monkeypatch):
    """The sizes of the blocks of toys that this process draws."""
    sizes, draw_at = [], Toys.draw_at

    def counted(self, generators, start):
        sizes.append(len(generators))
        return draw_at(self, generators, start)

    monkeypatch.setattr(Toys, "draw_at", counted)
    return sizes


def same(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first, second))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def unfinish(folder):
    for path in folder.glob("*/result*"):
        path.unlink()


@long_call
def spans(task, count, *, executor=None, checkpoint=None):
    return list(run_spans(task, count, 1))


def test_few_spans_are_in_flight():
    begun = []
    for done, _ in enumerate(run_spans(lambda start, _: begun.append(start), 500, 1)):
        assert len(begun) <= done + 2 * threads.worker_count() + 1


@pytest.mark.parametrize("cores", [1, 3, 16])
def test_the_cores_do_not_change_the_result(unbroken, monkeypatch, cores):
    monkeypatch.setattr(threads, "core_count", lambda: cores)
    assert same(pvalue(), unbroken)


def test_several_devices_share_the_work(unbroken, environment):
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    text = subprocess.check_output([sys.executable, SCRIPT], env=os.environ | environment | flags)
    expected = {
        "p": pytest.approx(unbroken.value, rel=1e-12),
        "sum": (np.arange(1e3) ** 2).sum() * 1e6,
    }
    assert json.loads(text) == expected | {"toys": [0, 1], "batch": [0, 1]}


@pytest.fixture(scope="module")
def client(environment):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        with cluster.connected(workers=2) as client:
            yield client


def on_workers(client, code):
    return client.run(eval, code, {})


_COMPILED = "__import__('jaxlim._run.programs', fromlist='_')._compile.cache_info()[:2]"


def test_a_cluster_listens_on_loopback_only(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [each for process in processes for each in process.net_connections()]
    listening = [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN]
    assert len(listening) >= 6
    assert set(listening) == {"127.0.0.1"}


@counts_chunks
def test_workers_give_the_same_result_and_compile_once(client, unbroken, eager, drawn):
    assert same(pvalue(executor=client), unbroken)
    assert sum(drawn) <= 32_768 * threads.worker_count()
    first = on_workers(client, _COMPILED)
    assert same(pvalue(x=1.5, seed=1, executor=client), pvalue(x=1.5, seed=1))
    second = on_workers(client, _COMPILED)
    assert len(second) == 2
    assert sum(hits for hits, _ in second.values()) > sum(hits for hits, _ in first.values())
    assert {misses for _, misses in second.values()} - {0} == {max(m for _, m in first.values())}


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the names of threads")
def test_xla_keeps_to_a_workers_share_of_the_cores(client, eager):
    pvalue(executor=client)
    pids = client.run(os.getpid)
    for address, share in client.nthreads().items():
        names = [path.read_text() for path in Path(f"/proc/{pids[address]}").glob("task/*/comm")]
        assert sum("XLAEigen" in name for name in names) <= share


def test_batches_run_on_workers_in_64_bits(client, eager):
    x = 1 + np.arange(1e5) * 1e-14
    with cluster.connected(client.scheduler.address, workers=2) as other:
        assert np.array_equal(jl.batch(lambda x: x - 1, executor=other)(x), x - 1)


def test_items_go_to_workers_and_calls_within_them_stay_there(client, eager):
    @long_call
    def processes(*, executor=None, checkpoint=None):
        def one(_):
            return set(spans(lambda *_: os.getpid(), 40, executor=executor))

        return list(counting(one, range(6)))

    first, *others = processes(executor=client)
    assert (os.getpid() in first, [len(each) for each in others]) == (True, [1] * 5)
    assert os.getpid() not in set.union(*others)


def test_tiny_loops_stay_local_and_unsaved(client, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "working_time", lambda: 0.0)
    found = spans(lambda *_: os.getpid(), 40, executor=client, checkpoint=tmp_path)
    assert (set(found), contents(tmp_path)) == ({os.getpid()}, {})


@pytest.mark.parametrize("first", [0, 70])
@pytest.mark.parametrize("where", ["executor", "checkpoint"])
def test_what_a_task_changes_is_never_lost(client, tmp_path, eager, first, where):
    @long_call
    def side_effects(*, executor=None, checkpoint=None):
        seen = []
        list(run_spans(lambda start, _: start >= first and seen.append(start), 100, 1))
        return sorted(seen)

    for _ in range(2):
        options = {where: client if where == "executor" else tmp_path}
        assert side_effects(**options) == list(range(first, 100))


def test_errors_of_workers_and_of_arguments(client, eager):
    with pytest.raises(ZeroDivisionError):
        spans(lambda start, _: 1 / (99 - start), 100, executor=client)
    unsendable = (x for x in ())
    with pytest.raises(TypeError, match=r"cannot be sent to the workers.*generator"):
        spans(lambda *_: id(unsendable), 100, executor=client)
    with pytest.raises(TypeError, match=r"distributed\.Client, not a str"):
        pvalue(executor="tcp://127.0.0.1:8786")
    with pytest.raises(RuntimeError, match=r"a worker has jaxlim .* the call has jax 0\.1"):
        client.submit(worker.run_group, b"", range(1), ("jax 0.1",)).result()
    with pytest.raises(ValueError, match="from 1 to"), cluster.connected(workers=0):
        pass


def test_a_worker_may_die(client, unbroken, eager, tmp_path):
    def doom(signalling):
        Toys.draw_at = signalling(Toys.draw_at, "SIGKILL", 2)

    doom.__module__ = "__main__"
    victim, pid = next(iter(client.run(os.getpid).items()))
    client.run(doom, AS_SCRIPT["signalling"], workers=[victim])
    assert same(pvalue(executor=client, checkpoint=tmp_path), unbroken)
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit, functools.partial])
def test_a_function_keeps_its_identity_on_a_worker(wrap):
    function = wrap(AS_SCRIPT["shifted"])
    first, second = (pickle.loads(shipped([function, n]))[0] for n in range(2))
    assert first is second is not function


def test_a_function_that_travels_again_brings_its_new_values():
    def read():
        return value, lock

    lock = threading.Lock()
    copies = []
    for value in range(2):
        copies.append(pickle.loads(shipped(read)))
        assert copies[-1]()[0] == value


@pytest.mark.parametrize(
    ("name", "where", "number"),
    [
        ("SIGKILL", "replace", 1),  # While the first file is written.
        ("SIGKILL", "fsync", 9),  # While a chunk is written.
        ("SIGKILL", "add", 31),  # Between writes.
        ("SIGINT", "add", 20),
    ],
)
@counts_chunks
def test_a_stopped_run_resumes(unbroken, environment, tmp_path, drawn, name, where, number):
    command = [sys.executable, SCRIPT, tmp_path, name, where, str(number)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == -getattr(signal, name), done.stderr
    assert same(pvalue(checkpoint=tmp_path), unbroken)
    assert sum(drawn) <= TOYS - 32_000 * max(number - 4, 0)
    assert sum(drawn) > 0


@pytest.fixture
def finished(tmp_path, eager):
    pvalue(checkpoint=tmp_path / "run")
    return tmp_path / "run"


@counts_chunks
def test_only_damaged_chunks_are_computed_again(finished, unbroken, drawn, monkeypatch):
    assert (same(pvalue(checkpoint=finished), unbroken), drawn) == (True, [])
    (result,) = finished.glob("*/result*")
    result.write_text(result.read_text()[:300])
    *_, cut, flipped, replaced, last = sorted(finished.glob("*/*.npz"), key=os.path.getmtime)
    cut.write_bytes(cut.read_bytes()[:-200])
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    shutil.copy(last, replaced)
    monkeypatch.setattr(threads, "core_count", lambda: 5)
    assert (same(pvalue(checkpoint=finished), unbroken), drawn) == (True, [32_000] * 3)
    unfinish(finished)
    assert (same(pvalue(checkpoint=finished), unbroken), drawn) == (True, [32_000] * 3)


def test_saved_outputs_come_back_as_they_were(tmp_path, eager):
    def task(start, _):
        cube = np.arange(24.0).reshape(2, 3, 4).transpose(1, 2, 0) + start
        return Box(cube, {"flag": np.True_, "none": np.zeros((0, 2), "i4")}), [start, None, np.nan]

    first = spans(task, 5, checkpoint=tmp_path)
    read = [output for path in sorted(tmp_path.glob("*/*.npz")) for output in read_chunk(path)]
    assert repr(read) == repr(first)
    assert read[0][0].lower.strides == first[0][0].lower.strides


def test_a_failed_write_damages_nothing(finished, unbroken, monkeypatch):
    def full_disk(_):
        raise OSError(28, os.strerror(28))

    before = contents(finished)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        with pytest.raises(OSError, match=r"could not write .*seed-1.*No space left"):
            pvalue(checkpoint=finished, seed=1)
    assert contents(finished) == before
    assert same(pvalue(checkpoint=finished), unbroken)


def model_of(source, width=1.0, **parameter):
    space = {"jl": jl, "jnp": jnp, "WIDTH": np.array([width])}
    function = eval(f"lambda mu: {{'x': {source}}}", space)
    return jl.Model(function, mu=jl.Parameter(**parameter)).with_options(unimodal=True)


_SAME = "jl.Normal(mu, WIDTH[0])"


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"model": model_of("jl.Normal(-mu, WIDTH[0])")}, "the function of model differs"),
        ({"model": model_of(_SAME, width=1 + 1e-12)}, "the function of model differs"),
        ({"model": model_of(_SAME, upper=9)}, "the parameter 'mu' of model differs"),
        ({"x": 2.5}, r"data\['x'\] was 2 and is now 2.5"),
        ({"toys": 1000}, "toys was 1280000 and is now 1000"),
        ({"ordering": "giunti"}, "ordering was 'feldman-cousins' and is now 'giunti'"),
    ],
)
def test_another_calls_checkpoint_is_refused(finished, change, difference):
    before = contents(finished)
    with pytest.raises(ValueError, match=f"another call: {difference}. It was left"):
        pvalue(checkpoint=finished, **change)
    assert contents(finished) == before


def test_the_same_call_in_other_words_is_accepted(finished, unbroken, drawn):
    again = pvalue(model_of(_SAME), np.int32(2), toys=1.28e6, checkpoint=str(finished))
    assert (same(again, unbroken), drawn) == (True, [])


@pytest.mark.core
def test_a_change_in_one_element_of_a_captured_array_is_seen():
    def traced(change):
        weights = np.ones(5000) + change * (np.arange(5000) == 2500)
        return digest(jax.make_jaxpr(jax.jit(lambda x: jax.nn.relu(x * weights).sum()))(1.0))

    assert traced(0) == traced(0) != traced(1e-9)


def test_what_is_no_checkpoint_is_left_alone(finished, tmp_path):
    with pytest.raises(ValueError, match="holds other files"):
        pvalue(checkpoint=tmp_path)
    with pytest.raises(ValueError, match="is a file"):
        pvalue(checkpoint=finished / "checkpoint.json")
    with pytest.raises(OSError, match="could not write the checkpoint"):
        pvalue(checkpoint=finished / "checkpoint.json" / "below")
    with pytest.raises(TypeError, match="path of a folder"):
        pvalue(checkpoint=True)
    with pytest.raises(ValueError, match="ordering must be"):
        pvalue(checkpoint=tmp_path / "typo", ordering="feldman")
    assert contents(tmp_path / "typo") == {}
    (finished / "checkpoint.json").write_text("{")
    with pytest.raises(ValueError, match="is damaged"):
        pvalue(checkpoint=finished)


def interval(**options):
    return jl.unified.interval(MODEL, {"x": 2.0}, "mu", cl=0.9, **({"toys": "auto"} | options))


@pytest.mark.parametrize("call", [functools.partial(pvalue, toys="auto"), interval])
def test_a_tighter_rtol_adds_to_the_saved_toys(call, tmp_path, eager, drawn):
    loose = call(rtol=0.01, checkpoint=tmp_path)
    for rtol in (0.006, 0.004):
        drawn.clear()
        tight = call(rtol=rtol, checkpoint=tmp_path)
        assert sum(drawn) == tight.toys - loose.toys > 0
        size = tight.value if isinstance(tight, jl.PValue) else tight.upper - tight.lower
        assert np.all(tight.error <= rtol * size)
        loose = tight
    unfinish(tmp_path)
    assert same(call(rtol=0.004, checkpoint=tmp_path), tight)


def test_a_batch_resumes_and_sees_a_changed_function(tmp_path, eager, monkeypatch):
    def scaled(x):
        return {"y": factors[0] * x}

    factors, x = [2.0], np.arange(1e5)
    jl.batch(scaled, checkpoint=tmp_path)(x)
    monkeypatch.setattr(lanes, "_fill", None)
    assert np.array_equal(jl.batch(scaled, checkpoint=tmp_path)(x)["y"], 2 * x)
    with pytest.raises(ValueError, match="argument 1 differs"):
        jl.batch(scaled, checkpoint=tmp_path)(x + 1)
    factors[0] = 3.0
    with pytest.raises(ValueError, match="the function differs"):
        jl.batch(scaled, checkpoint=tmp_path)(x)


def test_merged_runs_count_each_toy_once(tmp_path):
    runs = [pvalue(toys=4000 * seed, seed=seed) for seed in (1, 2, 3)]
    runs[0].save(tmp_path / "first.json")
    pvalue(toys=8000, seed=2, checkpoint=tmp_path / "second")
    smaller = pvalue(toys=1000, seed=3)
    merged = jl.merge(tmp_path / "first.json", tmp_path / "second", [smaller, runs[2], runs[0]])
    assert merged.toys == 24_000
    assert "(seeds 1, 2, 3)" in merged.method
    assert merged.value == pytest.approx(np.average([r.value for r in runs], weights=[1, 2, 3]))
    assert merged.error == pytest.approx(pvalue(toys=24_000).error, rel=0.05)
    merged.save(tmp_path / "merged.json")
    assert jl.merge(tmp_path / "merged.json", runs[1], pvalue(toys=500, seed=4)).toys == 24_500
    with pytest.raises(ValueError, match="shares seed 3"):
        jl.merge(merged, jl.merge(runs[2], pvalue(toys=500, seed=4)))


def test_merged_intervals_meet_the_exact_ends():
    runs = [interval(seed=seed) for seed in range(6)]
    merged = jl.merge(runs)
    misses = np.array([merged.lower, merged.upper]) - (2 + norm.ppf([0.05, 0.95]))
    assert np.all(abs(misses) < 3 * merged.error)
    assert np.all(merged.error < 0.7 * np.mean([run.error for run in runs], axis=0))


def test_merged_batches_are_the_merged_elements():
    runs = [pvalue(x=[1.0, 2.0], toys=1000, seed=seed, batch=True) for seed in (1, 2)]
    np.testing.assert_allclose(jl.merge(runs).value, (runs[0].value + runs[1].value) / 2)


def test_merged_tails_may_lie_below_the_smallest_float():
    from jaxlim._jobs.averaging import averaged

    fields = {"statistic": 1.0, "one_sided": True, "status": np.int64(0), "method": "", "toys": 100}
    runs = [jl.PValue(np.log(p) - 2000, **fields) for p in (0.1, 0.3)]
    assert averaged(runs, False).log_value == pytest.approx(np.log(0.2) - 2000, abs=1e-10)


def test_merged_regions_lie_between_their_runs():
    from jaxlim._jobs.averaging import averaged
    from jaxlim._results.region import Axis

    def disc(radius, toys, points):
        x = np.linspace(-3, 3, points)
        r = np.hypot(x, x[:, None])
        maps = dict.fromkeys(("statistic", "critical", "pvalue", "pvalue_error"), np.ones_like(r))
        axes = [Axis(name, x, False, True, -np.inf, np.inf) for name in "ab"]
        texts = {"estimate": {}, "status": jl.Status.OK, "procedure": ""}
        return jl.Region(axes, excess=r - radius, cl=np.float64(0.9), toys=toys, **maps, **texts)

    merged = averaged([disc(2.0, 300, 61), disc(2.4, 100, 41)], False)
    np.testing.assert_allclose(np.hypot(*merged.contours[0].T), 2.1, atol=0.003)
    np.testing.assert_allclose(merged.pvalue_error, np.hypot(0.75, 0.25))


def test_what_cannot_be_merged(tmp_path):
    run = pvalue(toys=1000)
    with pytest.raises(
        ValueError, match=r"another call than run 1: data\['x'\] was 2 and is now 1"
    ):
        jl.merge(run, pvalue(x=1, toys=1000, seed=1))
    with pytest.raises(ValueError, match="used no toys"):
        jl.merge(jl.profile.pvalue(MODEL, {"x": 2}, {"mu": 0}))
    with pytest.raises(ValueError, match="no finished run"):
        jl.merge(tmp_path)
    with pytest.raises(ValueError, match="at least one"):
        jl.merge([])
