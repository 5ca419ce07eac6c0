"""pyhf on JAX, with SciPy's minimiser, which is its fastest setting for large workspaces."""

import functools
import json
from pathlib import Path
from typing import Any

import numpy as np
import pyhf
from scipy.optimize import brentq

from benchmarks.exchange import serve
from benchmarks.settings import CL
from benchmarks.sizes.experiments import experiment
from benchmarks.sizes.workspace import workspace
from benchmarks.timing import Array, Arrays

pyhf.set_backend("jax")


@functools.cache
def load(background: str, patchset: str, name: str) -> tuple[Any, list[float]]:
    first, second = (json.loads(Path(path).read_bytes()) for path in (background, patchset))
    workspace = pyhf.PatchSet(second).apply(first, name)
    model = workspace.model()
    return model, workspace.data(model)


def cls(value: float, **files: str) -> Arrays:
    model, data = load(**files)
    observed, expected = pyhf.infer.hypotest(value, data, model, return_expected_set=True)
    return {"CLs": np.array([observed, *expected])}


@functools.cache
def generator(value: float, **files: str) -> Any:
    model, data = load(**files)
    return pyhf.infer.mle.fixed_poi_fit(value, data, model)


def toys(value: float, count: int, seed: int, **files: str) -> Arrays:
    """The loop of pyhf's toy calculator, with half of the toys from each hypothesis."""
    (model, _), statistics = load(**files), []
    config = model.config
    np.random.seed(seed)
    pdfs = (model.make_pdf(generator(truth, **files)) for truth in (value, 0.0))
    samples = np.concatenate([pdf.sample((count // 2,)) for pdf in pdfs])
    settings = config.suggested_init(), config.suggested_bounds(), config.suggested_fixed()
    for data in samples:
        try:
            statistics.append(pyhf.infer.test_statistics.qmu_tilde(value, data, model, *settings))
        except pyhf.exceptions.FailedMinimization:
            statistics.append(np.nan)
    names = [n for n in config.auxdata_order for _ in range(config.param_set(n).n_parameters)]
    counts, auxiliary = np.split(samples, [config.nmaindata], axis=1)
    by_name = auxiliary[:, np.argsort(names, kind="stable")]
    return {"statistic": np.array(statistics, float), "counts": counts, "auxiliary": by_name}


@functools.cache
def _sized(ladder: str, size: float) -> Any:
    setup = experiment(ladder, size)
    codes = {"normsys": {"interpcode": "code1"}, "histosys": {"interpcode": "code4p"}}
    return pyhf.Workspace(workspace(setup, setup.background)).model(modifier_settings=codes)


def sized_limit(ladder: str, size: float, n: Array, measured: Array) -> Arrays:
    """The observed and five expected limits, as jaxlim finds them too."""
    model, data = _sized(ladder, size), [*n, *measured]

    @functools.cache
    def six(value: float) -> Array:
        observed, expected = pyhf.infer.hypotest(value, data, model, return_expected_set=True)
        return np.log(np.array([observed, *expected]).clip(1e-300) / (1 - CL))

    # pyhf's own search does not run on JAX.
    limits = [brentq(lambda value, i=i: six(value)[i], 0.3, 10, rtol=1e-3) for i in range(6)]
    return {"upper": experiment(ladder, size).signal_error * limits[0]}


if __name__ == "__main__":
    serve(cls, toys, sized_limit)
