"""The kernels' runner changes how a function is computed, and never its values."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxlim._numerics.vectors import once
from jaxlim._run import devices, lanes, programs
from jaxlim._run.drafts import allowing_drafts
from jaxlim._run.lanes import map_lanes
from jaxlim._run.trigonometry import with_quick_sines

pytestmark = pytest.mark.core


def waves(_, x):
    """With the functions inside a loop, a branch and a derivative."""
    sine = jax.lax.fori_loop(0, 1, lambda _, v: jnp.sin(v), x)
    cosine = jax.lax.cond(x[0] != 0.5, jnp.cos, jnp.zeros_like, x)
    return {"sin": sine, "cos": cosine, "slope": jax.grad(lambda v: jnp.sin(v).sum())(x)}


def test_sines_are_replaced():
    quick = with_quick_sines(jax.jit(waves), None, np.ones(64))
    text = jax.jit(quick).lower(None, np.ones(64)).as_text()
    assert "stablehlo.sine" not in text
    assert "stablehlo.cosine" not in text


def test_quick_sines_keep_their_digits():
    rng = np.random.default_rng(0)
    x = rng.choice([-1, 1], (200, 64)) * 10 ** rng.uniform(-12, 6, (200, 64))
    x[0] = np.pi / 2 * np.arange(64)  # The zeros, where only the reduction's last part is left.
    found = map_lanes(waves, None, x)
    for name, exact in (("sin", np.sin), ("cos", np.cos), ("slope", np.cos)):
        np.testing.assert_allclose(found[name], exact(x), rtol=1e-15)
    assert found["cos"][0, 0] == 1


def test_quick_sines_of_huge_angles_are_as_good_as_the_angles():
    x = np.append(np.geomspace(1e6, 1e300, 125), [np.inf, -np.inf, np.nan]).reshape(2, 64)
    found, finite = map_lanes(waves, None, x)["sin"], np.isfinite(x)
    assert np.isnan(found[~finite]).all()
    assert (abs(found[finite]) <= 1).all()
    assert (abs(found[finite] - np.sin(x[finite])) <= np.spacing(x[finite])).all()


def test_a_draft_serves_until_its_function_has_done_much_work():
    def total(_, x):
        return jnp.exp(x).sum()

    def is_draft(count):
        return lanes._program(total, None, np.ones((count, 10)), None)[0].is_draft

    x = np.linspace(0, 1, 1000).reshape(100, 10)
    with allowing_drafts():
        assert is_draft(100)
        np.testing.assert_allclose(map_lanes(total, None, x), np.exp(x).sum(1), rtol=1e-14)
        assert [is_draft(4000) for _ in range(9)][::8] == [True, False]
        assert not is_draft(1)


def test_toys_never_run_as_drafts():
    assert not lanes._program(lambda _, x: 2 * x, None, np.ones(3), None)[0].is_draft


def test_a_barrier_in_a_small_loop_compiles():
    assert map_lanes(lambda _, x: once(2 * x) + 1, None, np.ones(1), lanes=1) == [3]


@pytest.fixture
def accelerator(monkeypatch):
    monkeypatch.setattr(devices, "is_accelerator", lambda _: True)
    monkeypatch.setattr(programs, "core_count", lambda: 2)


@pytest.mark.parametrize(("free", "fewest", "most"), [(1 << 36, 16384, 16384), (1 << 24, 2, 512)])
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the sizes are the CPU compiler's")
def test_an_accelerators_chunks_fit_its_memory(accelerator, monkeypatch, free, fewest, most):
    monkeypatch.setattr(devices, "free_memory", lambda _: free)

    def largest(_, item):
        x, common = item
        return jnp.cumsum(x * jnp.ones(1001))[500] + common

    x = np.arange(16400.0)
    items = x, np.broadcast_to(3.0, x.shape)
    # The hint claims small arrays, so that the compiler's count must correct the first guess.
    assert np.array_equal(map_lanes(largest, None, items, lanes=256), 501 * x + 3)
    assert fewest <= lanes._program(largest, None, items, 256)[0].lanes <= most


def test_only_large_jobs_go_to_an_accelerator(accelerator):
    def total(_, x):
        return jnp.exp(x).sum()

    assert not lanes._program(total, None, np.ones((100, 10)), None)[0].is_accelerated
    one_large = lanes._program(total, None, np.ones((1, 1_000_000)), None)[0]
    assert one_large.is_accelerated
    assert one_large.lanes == 1
