"""Loose fits of many toys, in about two evaluations each."""

import numpy as np

from jaxlim._arrays import take
from jaxlim._inference.fitter import Fitter
from jaxlim._neyman.cost_table import as_rows
from jaxlim._numerics.objective import Box, Minimum

_EXAMPLES = 512
_EXAMPLES_PER_TERM = 6
_FIRST_PATIENCE, _LAST_PATIENCE = 2, 16  # In evaluations.
_FEWEST_STAGED = 2048


def _some(fitter: Fitter, box: Box, rows: np.ndarray | slice) -> tuple[Fitter, Box]:
    box = Box(*(bound if bound.ndim == 1 else bound[rows] for bound in box))
    return fitter._replace(data=take(fitter.data, rows)), box


def _in_stages(fitter: Fitter, box: Box, starts: np.ndarray, patience: int) -> Minimum:
    """A chunk of fits waits for its slowest, so the slow ones are stopped and go on together."""
    if patience > _LAST_PATIENCE or len(starts) < _FEWEST_STAGED:
        return fitter.fits(starts[:, None], box, None, 0)
    fits = fitter._replace(patience=patience).local_fits(starts, box)
    if (rows := np.flatnonzero(~fits.converged)).size:
        rest = _in_stages(*_some(fitter, box, rows), fits.x[rows], 2 * patience)
        for whole, part in zip(fits, rest, strict=True):
            whole[rows] = part
    return fits


def rough_fits(fitter: Fitter, starts: np.ndarray, box: Box) -> Minimum:
    """Estimates are nearly linear in the data, so the first fits tell the others where to start."""
    terms = 1 + starts.shape[1] + sum(values[0].size for values in fitter.data.values())
    if len(starts) < _EXAMPLES + _FEWEST_STAGED or terms * _EXAMPLES_PER_TERM > _EXAMPLES:
        return _in_stages(fitter, box, starts, 2 * _FIRST_PATIENCE)
    head, tail = np.s_[:_EXAMPLES], np.s_[_EXAMPLES:]
    first = _in_stages(*_some(fitter, box, head), starts[head], _FIRST_PATIENCE)
    known = as_rows(fitter.data | {"": starts})
    examples, moves = known[head][first.converged], (first.x - starts[head])[first.converged]
    guesses = starts[tail]
    if 2 * len(moves) > _EXAMPLES and np.isfinite(examples).all():
        centre, spread = examples.mean(axis=0), np.ptp(examples, axis=0)
        scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        slopes = scale[:, None] * np.linalg.lstsq((examples - centre) * scale, moves, 1e-6)[0]
        guesses = guesses + (known[tail] @ slopes + (moves.mean(axis=0) - centre @ slopes))
    rest = _in_stages(*_some(fitter, box, tail), guesses, _FIRST_PATIENCE)
    return Minimum(*map(np.concatenate, zip(first, rest, strict=True)))
