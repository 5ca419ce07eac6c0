"""The root of the profile statistic over the parameters of interest."""

from typing import Any

import numpy as np
from scipy import special

from jaxlim._arrays import take
from jaxlim._inference.calls import fit_status
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.problem import Problem
from jaxlim._inference.profiling import Profile
from jaxlim._inference.table_edges import short_tables
from jaxlim._model.model import Model
from jaxlim._numerics.objective import UNCONVERGED
from jaxlim._regions.lattice import HIGHEST, Lattice, Surface
from jaxlim._regions.window import Request, Shadows
from jaxlim._results.region import Axis, Region
from jaxlim._results.status import Status

_FITS_AT_ONCE = 2048


def wilks_root(cl: np.ndarray, dof: int) -> np.ndarray:
    """The root of the chi-square threshold."""
    return np.sqrt(2 * special.gammainccinv(dof / 2, 1 - cl))


def wilks_pvalue(root: np.ndarray, dof: int) -> np.ndarray:
    return special.gammaincc(dof / 2, root**2 / 2)


class LikelihoodMap:
    """The observed data's fits, for regions up to a ``height`` in the root of the statistic."""

    def __init__(self, fitter: Fitter, request: Request, height: float) -> None:
        self.request, self.height = request, height
        peak = fitter.measured(fitter.peak(fitter.model.box))
        self.shadows = Shadows(Profile(fitter, request.held, peak), request)
        self.profile = self.shadows.profile
        self.status = Status(int(fit_status(self.profile.peak.best.state)))

    def roots(self, values: np.ndarray) -> np.ndarray:
        fitter, held, peak = self.profile
        if len(held) == len(peak.best.x):
            rise = fitter.costs(values[None, :, np.argsort(held)])[0] - peak.best.cost
        else:
            parts = np.array_split(values, -(-len(values) // _FITS_AT_ONCE))
            _, costs, states = map(np.concatenate, zip(*map(self.profile.fits, parts), strict=True))
            rise = costs - peak.best.cost
            if ((states == UNCONVERGED) & (rise < 2 * self.height**2)).any():
                self.status |= Status.FIT_FAILED
        if (rise < -1e-4).any():  # The best fit was not the best.
            self.status |= Status.FIT_FAILED
        return np.nan_to_num(np.sqrt(2 * rise.clip(0)), nan=HIGHEST).clip(0, HIGHEST)

    def surface(self, height: float) -> Surface:
        return Surface(self.request.grid or self.shadows.lattice(height), self.roots)

    def region(self, lattice: Lattice, status: Status = Status.OK, **fields: Any) -> Region:
        fitter, _, peak = self.profile
        return region_on(
            lattice, fitter.model, self.request, peak.best.x, self.status | status, **fields
        )


def region_on(
    lattice: Lattice,
    model: Model,
    request: Request,
    best: np.ndarray,
    status: Status,
    **fields: Any,
) -> Region:
    is_log = model.layout.flags("log")
    axes = [
        Axis(
            name, values, bool(is_log[i] and values[0] > 0), continuous, *(b[i] for b in model.box)
        )
        for name, i, continuous, values in zip(*request[:3], lattice.axes, strict=True)
    ]
    estimate = dict(zip(request.names, best[list(request.held)].tolist(), strict=True))
    return Region(axes, estimate=estimate, status=status, **fields)


def profile_region(fitter: Fitter, request: Request, cl: np.ndarray, roots: np.ndarray) -> Region:
    """``roots`` are those of the thresholds, with the shape of ``cl``."""
    levels, dof = roots.ravel(), len(request.held)
    likelihood = LikelihoodMap(fitter, request, levels.max())
    surface = likelihood.surface(1.1 * levels.max() + 0.3)
    while not surface.lattice.is_final(surface.values, levels):
        surface.refine()
        surface.trace(levels, likelihood.shadows.seeds)
    problem = Problem(fitter.model, take(fitter.data, 0))
    ones = np.ones(surface.values.shape)
    return likelihood.region(
        surface.lattice,
        Status(int(short_tables(problem, fitter.strategy, levels.max() ** 2))),
        cl=cl,
        excess=surface.values - np.multiply.outer(roots, ones),
        statistic=surface.values**2,
        critical=np.multiply.outer(roots**2, ones),
        pvalue=wilks_pvalue(surface.values, dof),
        procedure=(
            f"Profile-likelihood region for {', '.join(request.names)}, with the threshold of "
            f"Wilks' theorem for {dof} degrees of freedom"
        ),
    )
