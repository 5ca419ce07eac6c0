"""An interval for each row of numbers, by the quickest route that the method has."""

import functools
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

import jaxlim as jl
from jaxlim._arrays import namespace
from jaxlim._neyman.poisson_table import MAX_COUNT
from jaxlim._results.cls import BAND
from jaxlim._run.progress import counting
from jaxlim.cli.experiments import ERRORS, built, is_plain_count
from jaxlim.cli.methods import is_published, known_name, prior_option, published_interval
from jaxlim.studies.methods import METHODS

FIELDS = "status", "pieces", "lower", "upper", "estimate", "lower_error", "upper_error", *BAND
_WORTH_COMPILING = 300  # Different rows.

Values = Mapping[str, np.ndarray]


class Recipe(NamedTuple):
    """What all the rows have in common."""

    kind: str
    method: str
    cl: float
    prior: str | None
    settings: tuple[tuple[str, Any], ...]  # Those that cannot be columns.
    sampling: tuple[tuple[str, Any], ...]

    @property
    def name(self) -> str:
        return known_name(self.method, self.kind == "poisson")

    @property
    def is_traceable(self) -> bool:
        return self.name.startswith(("profile", "bayesian", "cls-asymptotic"))

    @property
    def fields(self) -> tuple[str, ...]:
        """The numbers that are worth a column."""
        errors = () if self.name.startswith("profile") else ("lower_error", "upper_error")
        return "lower", "upper", "estimate", *errors, *BAND * self.name.startswith("cls")

    def __call__(self, values: Mapping[str, Any], **more: Any) -> Any:
        """The `FIELDS`, along a last axis."""
        model, data, poi = built(self.kind, {**values, **dict(self.settings)})
        options = dict(self.sampling) | prior_option(self.prior, [self.name], poi) | more
        return _packed(METHODS[self.name](model, data, poi, cl=self.cl, progress=False, **options))


def _packed(found: Any) -> Any:
    xp = namespace(found)
    own = found._status, found.piece_count, found.lower, found.upper, found.estimate
    band = getattr(found, "expected", np.zeros((*np.shape(found.lower), len(BAND))))
    return xp.concatenate([xp.stack(own, axis=-1), found.error, band], axis=-1)


@functools.cache  # A new function would be compiled again.
def _of_one_row(recipe: Recipe) -> Callable[[Values], Any]:
    return lambda values: recipe(values)


def _or_refusal(recipe: Recipe, values: Mapping[str, Any]) -> np.ndarray | str:
    with warnings.catch_warnings(action="ignore", category=jl.NumericalWarning):  # Also on workers.
        try:
            return recipe(values)
        except (ValueError, ArithmeticError) as refusal:
            return str(refusal)


def _distinct(values: Values) -> tuple[list[dict[str, float]], np.ndarray]:
    rows, places = np.unique(np.stack(list(values.values()), axis=1), axis=0, return_inverse=True)
    return [dict(zip(values, row, strict=True)) for row in rows.tolist()], places.ravel()


def _singly(recipe: Recipe, values: Values) -> tuple[np.ndarray, dict[int, str]]:
    rows, places = _distinct(values)
    found = list(counting(functools.partial(_or_refusal, recipe), rows))
    nothing = np.full(len(FIELDS), np.nan)
    numbers = np.array([nothing if isinstance(each, str) else each for each in found])
    each_row = enumerate(found[place] for place in places)
    return numbers[places], {row: each for row, each in each_row if isinstance(each, str)}


def _together(recipe: Recipe, values: Values) -> np.ndarray:
    """NaN for the rows that must be computed alone."""
    size = len(next(iter(values.values())))
    numbers = np.full((size, len(FIELDS)), np.nan)
    is_plain = is_plain_count(recipe.kind, dict.fromkeys(values, 1))
    if is_published(recipe.method, is_plain, dict(recipe.sampling).get("toys")):
        n, b = values["n"], values["background"]
        rows = np.maximum(n, b) <= MAX_COUNT
        efficiency = values.get("efficiency", np.ones(size))[rows]
        numbers[rows] = _packed(published_interval(n[rows], b[rows], efficiency, recipe.cl))
    elif size < _WORTH_COMPILING:
        pass
    elif recipe.is_traceable:
        sample = {name: column[: 4 * _WORTH_COMPILING] for name, column in values.items()}
        if size > 4 * _WORTH_COMPILING or len(_distinct(sample)[0]) >= _WORTH_COMPILING:
            numbers = jl.batch(_of_one_row(recipe), progress=False)(dict(values))
            # Alone, a row gets a second solver and finer integrals.
            numbers[numbers[:, 0].astype(int) & int(jl.Status.FAILURES) != 0] = np.nan
    elif recipe.kind == "gaussian":
        errors, places, counts = np.unique(values["error"], return_inverse=True, return_counts=True)
        for place in np.flatnonzero(counts >= _WORTH_COMPILING):  # These rows share a belt.
            rows = places == place
            numbers[rows] = recipe({"x": values["x"][rows], "error": errors[place]}, batch=True)
    return numbers


def _alike(values: Values) -> Iterator[tuple[np.ndarray, Values]]:
    """The rows that have the same model, without the errors that are 0 there."""
    errors, size = [name for name in ERRORS if name in values], len(next(iter(values.values())))
    for are_zero in itertools.product((False, True), repeat=len(errors)):
        is_zero, chosen = dict(zip(errors, are_zero, strict=True)), np.ones(size, bool)
        for name in errors:
            chosen &= (values[name] == 0) == is_zero[name]
        if (rows := np.flatnonzero(chosen)).size:
            yield rows, {name: values[name][rows] for name in values if not is_zero.get(name)}


def intervals(recipe: Recipe, values: Values) -> tuple[np.ndarray, dict[int, str]]:
    """The `FIELDS` of each row; and by row, why the method refused those that are NaN."""
    numbers = np.empty((len(next(iter(values.values()))), len(FIELDS)))
    refusals: dict[int, str] = {}
    for rows, some in _alike(values):
        numbers[rows] = _together(recipe, some)
        if (is_left := np.isnan(numbers[rows, 0])).any():
            rows, some = rows[is_left], {name: column[is_left] for name, column in some.items()}
            numbers[rows], refused = _singly(recipe, some)
            refusals |= {int(rows[row]): text for row, text in refused.items()}
    return numbers, refusals
