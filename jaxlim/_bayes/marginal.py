"""Integrals over the nuisance parameters, at given values of the others.

At each value a rule is centred on each conditional maximum and scaled to the curvature there.
The maxima share the integrand between them, so a repeated one does no harm.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlim._arrays import Node, Numeric, frozen, namespace, require, select
from jaxlim._bayes.climb import climb
from jaxlim._bayes.modes import Modes, likelihood_modes, posterior_modes
from jaxlim._bayes.priors import Priors
from jaxlim._bayes.target import Target, Unbounded
from jaxlim._inference.problem import Problem
from jaxlim._inference.strategy import Strategy
from jaxlim._model.structure import structure_of
from jaxlim._numerics import cubature
from jaxlim._numerics.vectors import LONGEST_UNROLLED, join, split
from jaxlim._results.status import Status, flag
from jaxlim._run.flow import HOST, Flow, flow_for
from jaxlim._run.programs import largest_array

MOST_NUISANCES = 300
_MOST_FOR_A_HESSIAN = 200_000_000  # Parameters times the numbers behind the likelihood.
_NUMBERS_AT_ONCE = 1 << 21


def _at_point(target: Target, x: Numeric) -> Array:
    return target.log_density(split(x))


def _block(
    shared: tuple[Unbounded, cubature.Rule], frames: Any, moving: tuple[int, ...], work: int
) -> Any:
    """Parameters and log-weights of one block of nodes: (maxima, estimates, nodes, ...)."""
    (space, rule), (centres, roots, inverses, log_volumes) = shared, frames
    columns = np.array(moving, int)
    is_fixed = ~np.isin(np.arange(centres.shape[-1]), columns)

    def one_node(centre: Array, offset: Array) -> tuple[Array, Array]:
        if centre.size <= LONGEST_UNROLLED:
            y = tuple(
                centre[i] + offset[moving.index(i)] if i in moving else centre[i]
                for i in range(centre.size)
            )
        else:
            y = centre.at[columns].add(offset)  # type: ignore[assignment]
        x, log_slope = space.parameters(y)
        value = space.target.log_density(x) + log_slope
        return join(x), jnp.where(jnp.isnan(value), -jnp.inf, value)

    def one_maximum(own: Array) -> tuple[Array, Array]:
        centre, offsets = centres[own], rule.nodes @ inverses[own]
        at_offset = functools.partial(one_node, centre)
        if work * rule.log_weights.size <= _NUMBERS_AT_ONCE:
            x, values = jax.vmap(jax.vmap(at_offset))(offsets)
        else:
            x, values = jax.lax.map(functools.partial(jax.lax.map, at_offset), offsets)
        if len(centres) > 1:
            gaps = centre[columns] + offsets - centres[:, None, None, columns]
            pulls = jnp.einsum("kenj,kji->keni", gaps, roots)
            claims = -(0.5 * len(moving) + 4) * jnp.log1p((pulls**2).sum(-1) / 8)
            competes = ((centres == centre) | ~is_fixed).all(-1)
            claims += jnp.where(competes, -log_volumes, -jnp.inf)[:, None, None]
            values += claims[own] - jax.nn.logsumexp(claims, axis=0)
        return x, values + rule.log_weights + log_volumes[own]

    if len(centres) == 1:
        return jax.tree.map(lambda part: part[None], one_maximum(0))  # type: ignore[arg-type]
    return jax.lax.map(one_maximum, jnp.arange(len(centres)))


@functools.cache
def _node_kernel(moving: tuple[int, ...], work: int) -> Callable[[Any, Any], Any]:
    return lambda shared, frames: _block(shared, frames, moving, work)


@functools.cache
def _sum_kernel(moving: tuple[int, ...], work: int) -> Callable[[Any, Any], Any]:
    def kernel(shared: Any, frames: Any) -> tuple[Array, Array, Array]:
        values = _block(shared, frames, moving, work)[1]
        reach = abs(shared[1].nodes).max(-1, initial=0)
        top = jax.lax.stop_gradient(values).max()
        top = jnp.where(top > -jnp.inf, top, 0.0)
        weights = jnp.exp(values - top)
        spill = jnp.where(reach > cubature.GRID_EDGE, weights, 0).sum() / len(reach)
        return top, weights.sum((0, 2)), spill

    return jax.checkpoint(kernel)


class Marginal(Node):
    """The target with every parameter integrated out but those in ``held``."""

    _static = ("held", "scheme", "level", "seed")

    def __init__(
        self, target: Target, modes: Modes, held: tuple[int, ...], seed: int, work: int = 1
    ) -> None:
        self.target, self.modes, self.held, self.seed = target, modes, held, seed
        self.scheme = cubature.Scheme(len(self.moving), work)
        self.level = self.scheme.levels[0]

    @property
    def moving(self) -> tuple[int, ...]:
        """The continuous nuisance parameters."""
        continuous = np.flatnonzero(~self.target.model.layout.flags("discrete")).tolist()
        return tuple(index for index in continuous if index not in self.held)

    @property
    def has_nuisances(self) -> bool:
        return len(self.held) < len(self.target.model.start)

    def finer(self) -> "Marginal | None":
        """The same with more nodes, until the limit is reached."""
        return self._with(level=self.level + 1) if self.level + 1 in self.scheme.levels else None

    def for_averages(self) -> "Marginal":
        """With nodes that are good enough on their own, and not just for comparing densities."""
        level = min(max(self.level, 0), self.scheme.levels[-1])
        return self._with(level=level)

    def _frames(self, flow: Flow, values: Numeric) -> tuple[Unbounded, Any]:
        """For each row of values and each maximum, the centre and the shape of the rule."""
        xp, modes, columns = flow.xp, self.modes, np.array(self.moving, int)
        size = modes.y.shape[-1]
        space = Unbounded(self.target, modes.seam, ~np.isin(np.arange(size), columns))
        places = [self.held.index(i) if i in self.held else 0 for i in range(size)]
        is_held = np.isin(np.arange(size), self.held)
        given = values[:, None, np.array(places)] if self.held else xp.zeros((len(values), 1, 1))
        starts = xp.where(is_held, given, modes.y)
        found = climb(flow, frozen(space), frozen(starts).reshape(-1, size))
        found = jax.tree.map(lambda a: a.reshape(*starts.shape[:2], *a.shape[1:]), found)
        curvature, usual = (
            c[..., columns[:, None], columns] for c in (found.curvature, modes.curvature)
        )
        # Where a climb fails, the rule stays where it was at the maximum: its error will tell.
        roots = _cholesky(xp, curvature)
        usable = found.converged & xp.isfinite(roots).all((-1, -2))
        roots = select(usable, roots, xp.broadcast_to(_cholesky(xp, usual), roots.shape))
        centres = xp.where(xp.isfinite(found.cost)[..., None] & ~is_held, found.y, starts)
        diagonal = xp.diagonal(roots, axis1=-2, axis2=-1)
        inverses = xp.linalg.inv(roots / diagonal[..., None]) / diagonal[..., None, :]
        return space, (centres, roots, inverses, -xp.log(diagonal).sum(-1))

    @property
    def rule(self) -> cubature.Rule:
        return self.scheme.rule(self.level, self.seed)

    def estimates(self, flow: Flow, values: Numeric) -> tuple[Numeric, Numeric]:
        """Independent estimates of the log-density at rows of ``values``: (estimates, rows).

        Their exponentials are to be averaged. Also the logarithm of the part that lies at the
        rule's edge, which is large if the integral diverges.
        """
        xp = flow.xp
        if not self.has_nuisances:
            found = flow.map(_at_point, self.target, values[:, np.argsort(self.held)])
            return found[None], xp.full(len(values), -xp.inf)
        space, frames = self._frames(flow, values)
        kernel = _sum_kernel(self.moving, self.scheme.work)
        rule = jax.tree.map(xp.asarray, self.rule)

        def one_block(_: None, number: Numeric) -> tuple[None, Any]:
            block = cubature.Rule(*(part[number] for part in rule))
            return None, flow.map(kernel, (space, block), frames)

        tops, sums, spills = flow.scan(one_block, None, np.arange(len(rule.nodes)))[1]
        tops = xp.where(sums.sum(-1) > 0, tops, -1e300)
        top = tops.max(0)
        factors = xp.exp(tops - top)
        total = (factors[..., None] * sums).sum(0).T
        logs = xp.where(total == 0, -xp.inf, xp.log(xp.where(total == 0, 1.0, total)) + top)
        return logs, xp.log((factors * spills).sum(0)) + top

    def log_density(self, values: Numeric) -> tuple[Numeric, Numeric]:
        """The log-density, up to one constant, at rows of the held parameters; and its error."""
        flow = flow_for(self, values)
        xp, logs = flow.xp, self.estimates(flow, values)[0]
        top = xp.maximum(frozen(logs).max(0), -1e300)
        shares = xp.exp(logs - top)
        error = shares.std(0) / max(len(logs) - 1, 1) ** 0.5 / xp.maximum(shares.mean(0), 1e-300)
        return top + xp.log(shares.mean(0)), error

    def nodes(self, flow: Flow, values: Numeric) -> Iterator[tuple[Numeric, Numeric]]:
        """Blocks of points (rows, estimates, nodes, parameters), with their log-weights."""
        space, frames = self._frames(flow, values)
        kernel = _node_kernel(self.moving, self.scheme.work)
        for block in zip(*self.rule, strict=True):
            x, logs = flow.map(kernel, (space, cubature.Rule(*block)), frames)
            shape = len(values), logs.shape[2], -1
            yield x.swapaxes(1, 2).reshape(*shape, x.shape[-1]), logs.swapaxes(1, 2).reshape(shape)


def _cholesky(xp: Any, matrices: Numeric) -> Numeric:
    """NaN for a matrix that is not positive definite, where NumPy would raise for all."""
    if xp is not np or not matrices.size:
        return xp.linalg.cholesky(matrices)
    scale = np.sqrt(np.diagonal(matrices, axis1=-2, axis2=-1))
    scaled, identity = matrices / scale[..., None] / scale[..., None, :], np.eye(scale.shape[-1])
    usable = np.isfinite(scaled).all((-1, -2), keepdims=True)
    usable &= np.linalg.eigvalsh(np.where(usable, scaled, identity))[..., :1, None] > 1e-13
    roots = np.linalg.cholesky(np.where(usable, scaled, identity)) * scale[..., None]
    return np.where(usable, roots, np.nan)


def _check_size(target: Target, held: tuple[int, ...]) -> None:
    if (count := len(target.model.start) - len(held)) > MOST_NUISANCES:
        raise ValueError(
            f"at most {MOST_NUISANCES} nuisance parameters can be integrated out, not {count:,}: "
            "use jl.profile"
        )


def _checked(marginal: Marginal) -> Marginal:
    """With the failures that the rule's own checks cannot see."""
    modes, columns = marginal.modes, np.array(marginal.moving, int)
    if not columns.size:
        return marginal
    xp, (lower, upper) = namespace(modes), frozen(marginal.target.model.box)
    is_logarithmic = (namespace(lower, upper).isfinite(lower) | (upper < np.inf))[columns]
    # On a logarithmic axis, a density that never falls overflows before the rule's edge.
    runs_away = (abs(modes.y[0, columns]) > 300) | (modes.curvature[0, columns, columns] < 1e-3)
    is_improper = (is_logarithmic & runs_away).any()
    is_lost = ~is_improper & ~modes.is_round[0] & marginal.scheme.is_sampled
    status = flag(is_improper, Status.IMPROPER) | flag(is_lost, Status.INTEGRAL_FAILED)
    return marginal._with(modes=modes._replace(status=xp.where(modes.status, modes.status, status)))


def marginalise(
    flow: Flow, target: Target, strategy: Strategy, held: tuple[int, ...], seed: int = 0
) -> Marginal:
    """Find the target's mass, ready to integrate out all but the ``held`` parameters.

    Check ``.modes.status``. Concrete calls start coarse and can go `Marginal.finer`; traced ones
    cannot, so they start a level higher.
    """
    _check_size(target, held)
    size, work = len(target.model.start), 1
    if len(held) < size:
        work = largest_array(_at_point, target, target.model.start)
        name = "the number of parameters times the size of the model's largest array"
        require(
            size * work <= _MOST_FOR_A_HESSIAN,
            size * work,
            name,
            f"at most {_MOST_FOR_A_HESSIAN:,} can be integrated: bin the data, or use jl.profile",
        )
    modes = None
    if len(held) == size and not target.priors.distributions:
        modes = likelihood_modes(flow, target, strategy)
    # A fit that runs into a pole says nothing of where the mass is.
    if modes is None or (flow is HOST and not modes.is_round[0]):
        modes = posterior_modes(flow, target, strategy, np.zeros(size, bool))
    marginal = _checked(Marginal(target, modes, held, seed, work))
    return marginal if flow is HOST else marginal.finer() or marginal


def prior_nodes(
    problem: Problem,
    priors: Priors,
    strategy: Strategy,
    held: tuple[int, ...],
    level: int = 0,
    seed: int = 0,
) -> tuple[Numeric, Numeric, Numeric]:
    """Nodes over the nuisance parameters for their priors, updated by the auxiliary data alone.

    Gives points (estimates, nodes, parameters) with the ``held`` parameters at the model's start,
    weights (estimates, nodes), and whether the density is proper. All the weights sum to 1, and
    the spread between the estimates gives the error. Each ``level`` has more nodes.
    """
    keys = tuple(key for key, datum in structure_of(problem.model).items() if datum.is_auxiliary)
    target = Target(problem, priors, keys)
    _check_size(target, held)
    is_held = np.isin(np.arange(len(target.model.start)), held)
    modes = posterior_modes(flow_for(frozen(target)), frozen(target), strategy, is_held)
    marginal = _checked(Marginal(target, modes, held, seed))._with(level=level)
    flow = flow_for(target)
    blocks = marginal.nodes(flow, target.model.start[np.array(held, int)][None])
    xp = namespace(target)
    points, logs = (xp.concatenate(parts, axis=2)[0] for parts in zip(*blocks, strict=True))
    weights = xp.exp(logs - frozen(logs).max())
    weights /= weights.sum()
    reach = np.tile(abs(marginal.rule.nodes).max(-1, initial=0), len(modes.x))
    spill = (weights * (np.concatenate(reach, axis=-1) > cubature.GRID_EDGE)).sum()
    return points, weights, (marginal.modes.status == 0) & (spill < 1e-4)
