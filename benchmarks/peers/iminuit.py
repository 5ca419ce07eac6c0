"""iminuit's MIGRAD and MINOS."""

from math import log, sqrt
from statistics import NormalDist

import numpy as np
from iminuit import Minuit

from benchmarks.exchange import serve
from benchmarks.settings import CL
from benchmarks.sizes.experiments import experiment
from benchmarks.timing import Array, Arrays

# As `errordef`, this spares MINOS a slow call of SciPy for each interval.
DELTA = NormalDist().inv_cdf((1 + CL) / 2) ** 2 / 2


def interval(on: float, off: float, tau: float) -> tuple[float, float]:
    def nll(s: float, b: float) -> float:
        return s + b + tau * b - on * log(s + b) - off * log(b)

    fit = Minuit(nll, s=max(on - off / tau, 0.1), b=max(off, 0.1) / tau)
    fit.errordef = DELTA
    fit.errors = sqrt(on + 1), sqrt(off + 1) / tau
    fit.limits = (0, None), (1e-12, None)
    fit.strategy = 0
    fit.tol = 1e-3
    fit.migrad()
    if not fit.valid:
        return np.nan, np.nan
    errors = fit.minos("s").merrors["s"]
    return errors.min + errors.lower, errors.min + errors.upper


def on_off(on: Array, off: Array, tau: Array) -> Arrays:
    lower, upper = np.transpose(list(map(interval, on.tolist(), off.tolist(), tau.tolist())))
    return {"lower": lower, "upper": upper}


def _fitted(ladder: str, size: float, data: Arrays) -> Minuit:
    """From the true values, with the signal's rough error as the first step of the counts."""
    setup = experiment(ladder, size)
    names = [name for name, value in setup.truth.items() for _ in range(np.size(value))]
    start = np.hstack(list(setup.truth.values()))
    fit = Minuit(lambda x: setup.cost(x, **data), start)
    fit.errordef = DELTA
    fit.limits = [setup.bounds[name] for name in names]
    fit.errors = [setup.signal_error if name in ("s", "b") else 0.01 for name in names]
    fit.strategy = 0
    fit.tol = 1e-2
    return fit.migrad()


def sized_fit(ladder: str, size: float, **data: Array) -> Arrays:
    fit = _fitted(ladder, size, data).hesse()
    return {"s": fit.values[0] if fit.valid else np.nan}


def sized_interval(ladder: str, size: float, **data: Array) -> Arrays:
    fit = _fitted(ladder, size, data)
    if not fit.valid or not (errors := fit.minos(0).merrors[0]).is_valid:
        return {"lower": np.nan, "upper": np.nan}
    return {"lower": errors.min + errors.lower, "upper": errors.min + errors.upper}


if __name__ == "__main__":
    serve(on_off, sized_fit, sized_interval)
