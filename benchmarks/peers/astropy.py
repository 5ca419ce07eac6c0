"""astropy's intervals for a count."""

from statistics import NormalDist

import numpy as np
from astropy.stats import poisson_conf_interval

from benchmarks.exchange import serve
from benchmarks.settings import CL
from benchmarks.timing import Array, Arrays


def shortest(n: Array, b: Array) -> Arrays:
    # astropy raises at n = 0, so those few experiments get n = 1 and are not compared.
    lower, upper = poisson_conf_interval(
        n.astype(int).clip(1), "kraft-burrows-nousek", background=b, confidence_level=CL
    )
    return {"lower": lower, "upper": upper}


def sized_shortest(ladder: str, size: float, n: float) -> Arrays:
    """Its formula overflows from about 100 counts, and then it has no answer."""
    lower = upper = np.nan
    if 0 < n <= 100:
        lower, upper = poisson_conf_interval(
            int(n), "kraft-burrows-nousek", background=size, confidence_level=CL
        ).ravel()
    return {"lower": lower, "upper": upper}


def sized_central(ladder: str, size: float, n: float) -> Arrays:
    """Garwood's closed form."""
    sigma = NormalDist().inv_cdf((1 + CL) / 2)
    lower, upper = poisson_conf_interval(n, "frequentist-confidence", sigma=sigma) - size
    return {"lower": max(lower, 0), "upper": upper}


if __name__ == "__main__":
    serve(shortest, sized_shortest, sized_central)
