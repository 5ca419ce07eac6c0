"""Many fits at once, with the search for other maxima."""

import contextlib
import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlim._arrays import Numeric, select, take
from jaxlim._inference.local_fit import local_fit
from jaxlim._inference.mirrors import other_signs, past_mirrors, same_signs
from jaxlim._inference.problem import Problem
from jaxlim._inference.starts import GROUP_SIZE, candidates, sweeps
from jaxlim._inference.strategy import FULL_SEARCH, Strategy
from jaxlim._model.model import Model, log_density
from jaxlim._model.structure import Data
from jaxlim._numerics.curvature import diagonal_units
from jaxlim._numerics.objective import CONVERGED, UNCONVERGED, Box, Minimum, evaluate
from jaxlim._numerics.quasi_newton import SMALLEST
from jaxlim._numerics.vectors import LONGEST_UNROLLED, Vector, put, split
from jaxlim._run.flow import HOST, Flow
from jaxlim._run.lanes import lanes_for, map_lanes
from jaxlim._run.programs import largest_array
from jaxlim._run.tasks import run_spans
from jaxlim._run.threads import in_task, one_blas_thread

_ON_ONE_THREAD = range(24, 500)  # For Hessians of these sizes, LAPACK's threads only wait.
_ABSURD_COST = 1e12
_RETRIED_AT_ONCE = {"nonsmooth": 32, "lbfgsb": 1}  # Retries are few, long and uneven.
_LARGEST_COPIED = 2000  # Numbers in a data set.
_SHARING_ROWS = 16
_WORTH_SHARING = range(1000, 16_000)  # Largest arrays: dear enough for a kernel, yet in memory.


@functools.cache
def _kernel(function: Callable[..., Any], *options: Any) -> Callable[[Any, Any], Any]:
    def run(shared: Any, item: Any) -> Any:
        (model, common_data, *settings), (own_data, *points) = shared, item
        return function(Problem(model, common_data or own_data), *points, *settings, *options)

    return run


def _size_of(data: Data) -> int:
    return sum(values[0].size for values in data.values())


def _costs_at(shared: tuple[Model, Numeric], data: Data) -> Numeric:
    model, points = shared
    return jax.vmap(evaluate, (None, 0))(Problem(model, data), points)


def _log_probs_at(shared: tuple[Model, Numeric], data: Data) -> Numeric:
    model, points = shared
    return jax.vmap(log_density, (None, 0, None))(model, points, data)


def _costs_holding(
    held: tuple[int, ...], shared: tuple[Problem, Numeric], values: Numeric
) -> Numeric:
    def cost(point: Vector) -> Numeric:
        for column, index in enumerate(held):
            point = put(point, index, values[column])
        return evaluate(problem, point)

    problem, points = shared
    return jax.vmap(lambda point: cost(split(point)))(points)


_holding = functools.cache(lambda held: functools.partial(_costs_holding, held))


class Peak(NamedTuple):
    """The best fit, with what a search for others needs."""

    best: Minimum
    maxima: Minimum  # Every fit of the search, along the first axis.
    unit: Numeric  # Each parameter's width, the others held; None if there was no search.

    @property
    def repeats(self) -> Numeric:
        """Which of the maxima are the best one again."""
        is_near = (abs(self.maxima.x - self.best.x) < 1e-3 * self.unit).all(axis=-1)
        return is_near & (abs(self.maxima.cost - self.best.cost) < 1e-6)


class Fitter(NamedTuple):
    """A model with data sets along a first axis.

    Points have shape (data sets, ..., parameters), and results the same leading axes. A single
    data set serves any number of rows.
    """

    model: Model
    data: Data
    strategy: Strategy
    flow: Flow = HOST
    tolerance: float = 1e-8  # On twice the gain of the last step, which is still taken.
    patience: float = np.inf  # In evaluations. A fit that needs more comes back RUNNING.

    @property
    def has_kinks(self) -> bool:
        return Problem(self.model, take(self.data, 0)).has_kinks

    def _map(self, kernel: Callable[[Any, Any], Any], points: Any, *settings: Any) -> Any:
        xp = self.flow.xp
        *rows, size = np.broadcast_shapes(*(p.shape for p in jax.tree.leaves(points)))
        sets = len(next(iter(self.data.values())))
        rows[0] = max(rows[0], sets)
        count, shape = int(np.prod(rows)), (*rows, size)
        items = jax.tree.map(lambda p: xp.broadcast_to(p, shape).reshape(count, size), points)
        if sets == 1 and (xp is not np or _size_of(self.data) > _LARGEST_COPIED):
            common, own = take(self.data, 0), None
        elif sets == 1:  # As items, so that one compiled kernel serves observed data and toys.
            common = None
            own = {k: np.broadcast_to(v, (count, *v.shape[1:])) for k, v in self.data.items()}
        else:
            common = None
            own = (
                self.data if count == sets else take(self.data, np.arange(count) // (count // sets))
            )
        outputs = self.flow.map(kernel, (self.model, common, *settings), (own, *items))
        return jax.tree.map(lambda values: values.reshape(*rows, *values.shape[1:]), outputs)

    def costs(self, points: Numeric) -> Numeric:
        return self._map(_kernel(evaluate), (points,))

    def few_costs(self, points: Numeric) -> Numeric:
        """As `costs`. Called directly, a fit with nothing to move saves compiling a kernel."""
        if self.flow is HOST and self.strategy.solver == "newton" and points.shape[-1] < SMALLEST:
            return self._solved("newton", points, Box(points, points)).cost
        return self.costs(points)

    def _at_common_points(self, kernel: Callable[[Any, Any], Any], points: Numeric) -> Numeric:
        # The model is evaluated once for all data sets. Two sizes of group bound the compilations.
        size = 3 if len(points) <= 9 else 32
        padded = np.pad(points, [(0, -len(points) % size), (0, 0)], mode="edge")
        groups = padded.reshape(-1, size, points.shape[-1])
        lanes = lanes_for(Problem(self.model, take(self.data, 0)).work_for_data * size // 3)

        def some(start: int, stop: int) -> list[Numeric]:
            shared = ((self.model, group) for group in groups[start:stop])
            return [map_lanes(kernel, each, self.data, lanes) for each in shared]

        parts = itertools.chain.from_iterable(run_spans(some, len(groups), 8))
        return np.concatenate(list(parts), axis=1)[:, : len(points)]

    def costs_at(self, points: Numeric) -> Numeric:
        """For every data set (rows) at each of the same concrete points (columns)."""
        return self._at_common_points(_costs_at, points)

    def log_probs_at(self, points: Numeric) -> Numeric:
        """As `costs_at`, but the normalised log-density."""
        return self._at_common_points(_log_probs_at, points)

    def units_and_slopes(self, points: Numeric) -> tuple[Numeric, Numeric]:
        return self._map(_kernel(diagonal_units), (points,))

    def _solved(self, solver: str, starts: Numeric, box: Box) -> Minimum:
        limit = self.flow.xp is np and starts.shape[-1] in _ON_ONE_THREAD and not in_task()
        with one_blas_thread() if limit else contextlib.nullcontext():
            settings = np.array([self.tolerance, self.patience])
            return self._map(_kernel(local_fit, solver), (starts, box), *settings)

    def local_fits(self, starts: Numeric, box: Box) -> Minimum:
        fits = self._solved(self.strategy.solver, starts, box)
        if self.strategy.retries and self.has_kinks:
            return self._retried("nonsmooth", fits, box)
        return fits

    def _retried(self, solver: str, fits: Minimum, box: Box) -> Minimum:
        """With another solver, from where the unconverged ones ended."""
        failed = fits.state == UNCONVERGED

        def again() -> Minimum:
            if self.flow is HOST:
                rows = np.nonzero(failed)
                data = {k: v if len(v) == 1 else v[rows[0]] for k, v in self.data.items()}
                bounds = Box(*(np.broadcast_to(bound, fits.x.shape)[rows] for bound in box))
                flow = HOST._replace(
                    map=functools.partial(map_lanes, lanes=_RETRIED_AT_ONCE[solver])
                )
                some = self._replace(data=data, flow=flow)._solved(solver, fits.x[rows], bounds)
                new = take(some, failed.cumsum().reshape(failed.shape) - 1)
            else:
                new = self._solved(
                    solver,
                    fits.x,
                    Box(*(self.flow.xp.where(failed[..., None], b, fits.x) for b in box)),
                )
            return select(failed & (new.cost < fits.cost + 1e-6 * new.converged), new, fits)

        return self.flow.only_if(failed.any(), again, fits)

    def _costs_of_candidates(self, points: Numeric) -> Numeric:
        """Rows that differ only in held values share the model's terms in the others."""
        is_single = self.flow is HOST and len(next(iter(self.data.values()))) == 1
        if not is_single or len(points) < _SHARING_ROWS or points.shape[-1] > LONGEST_UNROLLED:
            return self.costs(points)
        rows = points.reshape(len(points), -1, points.shape[-1])
        held = np.flatnonzero((rows != rows[0]).any(axis=(0, 1)))
        problem = Problem(self.model, take(self.data, 0))
        if (
            rows.shape[1] % GROUP_SIZE
            or (rows[..., held] != rows[:, :1, held]).any()
            or largest_array(evaluate, problem, rows[0, 0]) not in _WORTH_SHARING
        ):
            return self.costs(points)
        kernel, values = _holding(tuple(held.tolist())), rows[:, 0, held]
        groups = rows[0].reshape(-1, GROUP_SIZE, rows.shape[-1])
        parts = [map_lanes(kernel, (problem, group), values, _SHARING_ROWS) for group in groups]
        return np.hstack(parts).reshape(points.shape[:-1])

    def likeliest(self, points: Numeric) -> Numeric:
        """Of the points along the last axis but one."""
        xp, costs = self.flow.xp, self._costs_of_candidates(points)
        best = xp.argmin(xp.where(xp.isnan(costs), xp.inf, costs), axis=-1)[..., None, None]
        points = xp.broadcast_to(points, (*costs.shape, points.shape[-1]))
        return xp.take_along_axis(points, best, axis=-2)[..., 0, :]

    def search(self, guesses: Numeric, box: Box, peak: Peak | None, groups: int) -> Minimum:
        """Fits from the guesses (rows, guesses, parameters), and from each group of candidates."""
        xp = self.flow.xp
        box = Box(*(xp.reshape(bound, (-1, 1, bound.shape[-1])) for bound in box))
        if groups:
            assert peak is not None
            parts = [guesses]
            if self.has_kinks and guesses.shape[-1] < SMALLEST:
                mirrored = other_signs(self.model, guesses[:, :1], peak.unit)
                if self.flow is HOST:  # Or a long step could leap back over the kink.
                    mirrored = self._solved("newton", mirrored, same_signs(box, mirrored)).x
                parts.append(mirrored)
            points = candidates(self.model, peak.best.x, peak.unit, groups)
            parts.append(self.likeliest(xp.clip(points, *take(box, np.s_[:, :, None]))))
            rows = max(map(len, parts))
            parts = [xp.broadcast_to(part, (rows, *part.shape[1:])) for part in parts]
            guesses = xp.concatenate(parts, axis=1)
        return self.local_fits(guesses, box)

    def best_of(self, fits: Minimum, box: Box) -> Minimum:
        """Each row's best fit. Outside ``jit``, one that failed is retried with L-BFGS-B."""
        xp = self.flow.xp
        best = take(fits, np.s_[:, 0])
        if fits.cost.shape[1] > 1:
            # The earlier of equal fits wins, and an unconverged one only if it is clearly better.
            handicap = 1e-6 * (fits.state != CONVERGED) + 1e-11 * np.arange(fits.cost.shape[1])
            score = xp.where(xp.isnan(fits.cost), xp.inf, xp.minimum(fits.cost, 1e300) + handicap)
            best = take(fits, (np.arange(len(score)), xp.argmin(score, axis=1)))
        if self.flow is HOST and self.strategy.solver == "newton" and self.strategy.retries:
            return self._retried("lbfgsb", best, box)
        return best

    def fits(self, guesses: Numeric, box: Box, peak: Peak | None, groups: int) -> Minimum:
        """Each row's best fit from a `search`."""
        return self.best_of(self.search(guesses, box, peak, groups), box)

    def past_mirrors(self, best: Minimum, box: Box) -> Minimum:
        """Each row's fit, or a better one at which parameters have the other sign."""
        if not self.strategy.mirrors:
            return best
        return past_mirrors(self.flow, self.costs, lambda x: self.fits(x, box, None, 0), best, box)

    def _start(self, box: Box) -> Numeric:
        """The model's start; or 0 for its unbounded parameters, if that mends an absurd cost.

        A flat direction keeps its first value, and a vast one would leave no digits for the rest.
        """
        xp, start = self.flow.xp, self.model.start
        is_open = xp.isinf(xp.stack(box))
        points = xp.where(xp.stack([0 * start > 0, is_open.all(0), is_open.any(0)]), 0.0, start)
        costs = self.few_costs(xp.clip(points, *box)[None])[0]
        best = xp.argmin(xp.where(xp.isnan(costs), xp.inf, costs))
        return xp.where(
            (costs[0] > _ABSURD_COST) & (costs[best] < 1e-3 * costs[0]), points[best], start
        )

    def peak(self, box: Box, held: tuple[int, ...] = (), start: Numeric | None = None) -> Peak:
        """The best fit of a single data set, by the full search."""
        start = self._start(box) if start is None else start
        maxima, unit = self.search(start[None, None], box, None, 0), None
        if groups := self.strategy.groups(self.model, held, FULL_SEARCH):
            first = take(maxima, (0, 0))
            unit = self.units_and_slopes(first.x[None])[0][0]
            swept = self.likeliest(sweeps(self.model, box, first.x, unit)[None])
            guesses = self.flow.xp.concatenate([maxima.x, swept], axis=1)
            maxima = self.search(guesses, box, Peak(first, maxima, unit), groups)
        best = self.past_mirrors(self.best_of(maxima, box), box)
        return Peak(take(best, 0), take(maxima, 0), unit)

    def measured(self, peak: Peak) -> Peak:
        """The peak with its widths at the best fit."""
        return peak._replace(unit=self.units_and_slopes(peak.best.x[None])[0][0])
