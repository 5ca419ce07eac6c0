"""How a model is fitted: with which solver, and how widely other maxima are searched for."""

from typing import NamedTuple

from jaxlim._inference.starts import combination_count
from jaxlim._model.model import Model
from jaxlim._model.structure import is_convex
from jaxlim._numerics.vectors import LONGEST_UNROLLED

LARGEST_FOR_NEWTON = 1000
FULL_SEARCH = 32  # Groups of candidates for a fit that is reported.


def _is_convex_at_each_setting(model: Model, held: tuple[int, ...] = ()) -> bool:
    discrete = (model.layout.index(name) for name in model.choices)
    return is_convex(model, tuple(sorted({*held, *discrete})))


class Strategy(NamedTuple):
    solver: str
    is_global: bool
    mirrors: bool = False  # Whether reported fits try the other sign of their parameters.
    retries: bool = True  # Whether other solvers take over the fits that Newton's method gives up.

    def groups(self, model: Model, held: tuple[int, ...], wanted: int) -> int:
        """How many groups of candidates to try, with the ``held`` parameters fixed."""
        settings = combination_count(model)
        if self.is_global and not _is_convex_at_each_setting(model, held):
            return max(wanted, settings * max(wanted // 4, 1))
        return settings * (settings > 1)


def choose_strategy(model: Model, search: str, solver: str | None) -> Strategy:
    if not isinstance(model, Model):
        raise TypeError(f"the model must be a jl.Model, not {type(model).__name__}")
    if not len(model.start):
        raise ValueError("the model has no free parameter: make one with jl.Parameter()")
    if search not in ("global", "local"):
        raise ValueError(f"search must be 'global' or 'local', not {search!r}")
    if solver not in (None, "newton", "lbfgsb"):
        raise ValueError(f"solver must be 'newton' or 'lbfgsb', not {solver!r}")
    solver = solver or ("newton" if len(model.start) <= LARGEST_FOR_NEWTON else "lbfgsb")
    is_global = search == "global" and not model.unimodal and not _is_convex_at_each_setting(model)
    # A model that is unimodal but for its signs says so with this attribute.
    mirrors = getattr(model, "has_mirrors", is_global and len(model.start) > LONGEST_UNROLLED)
    return Strategy(solver, is_global, mirrors and search == "global")
