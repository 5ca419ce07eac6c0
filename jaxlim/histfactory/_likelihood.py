"""The HistFactory likelihood, in a number of array operations that is the same for any size."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jaxlim._arrays import Node, Numeric
from jaxlim._model.distribution import Distribution, auxiliary
from jaxlim._model.families import Normal, Poisson
from jaxlim._model.model import Model
from jaxlim._numerics.vectors import Vector, join

TABLES = "<tables>"  # The name of the model's argument; no modifier may have it.
COUNTS, GAUSSIAN, POISSON = "counts", "gaussian_constraints", "poisson_constraints"
HISTOSYS_CODES, NORMSYS_CODES = ("code4p", "code0", "code2"), ("code4", "code1")
_KINK = 1e-3  # Codes 0 and 1 are rounded this near 0, where many of their maxima lie.


def _rounded_abs(alpha: Array, width: float) -> Array:
    """``abs``, with a polynomial within ``width`` of 0 that matches two derivatives."""
    square = (alpha / width) ** 2
    inside = width / 8 * square * (15 + square * (3 * square - 10))
    return jnp.where(square < 1, inside, jnp.where(alpha < 0, -alpha, alpha))


def _even_part(alpha: Array, code: str) -> Array:
    if code == "code2":
        return jnp.where(alpha**2 < 1, alpha**2, 2 * jnp.abs(alpha) - 1)
    return _rounded_abs(alpha, 1.0 if code == "code4p" else _KINK)


def _horner(coefficients: list[Array], alpha: Array) -> Array:
    return functools.reduce(lambda value, term: value * alpha + term, coefficients[::-1])


def _polynomials(coefficients: Array, alpha: Array) -> Array:
    return 1 + alpha * _horner(list(coefficients), alpha)


def _log_slopes(coefficients: Array, alpha: Array) -> Array:
    slope = _horner([(k + 1) * row for k, row in enumerate(coefficients)], alpha)
    return slope / _polynomials(coefficients, alpha)


@jax.custom_jvp
def _product(coefficients: Array, alpha: Array) -> Array:
    """Of each sample's polynomials. JAX's own derivative of a product is a tree of slices."""
    return _polynomials(coefficients, alpha).prod(axis=1)


@functools.partial(_product.defjvp, symbolic_zeros=True)
def _product_change(primals: Any, tangents: Any) -> tuple[Array, Array]:
    (coefficients, alpha), (coefficient_change, alpha_change) = primals, tangents
    change: Numeric = 0.0
    if not isinstance(alpha_change, SymbolicZero):
        change += _log_slopes(coefficients, alpha) @ alpha_change
    if not isinstance(coefficient_change, SymbolicZero):
        moved = alpha * _horner(list(coefficient_change), alpha)
        change += (moved / _polynomials(coefficients, alpha)).sum(axis=1)
    value = _product(coefficients, alpha)
    return value, value * change


def _product_to_second_order(coefficients: Array, alpha: Array) -> Array:
    """With the same value and first two derivatives, all of which are products of matrices."""
    centre = jax.lax.stop_gradient(alpha)
    slopes_at, shift = functools.partial(_log_slopes, coefficients), alpha - centre
    slopes, bends = jax.jvp(slopes_at, (centre,), (jnp.ones_like(centre),))
    change = jnp.hstack([slopes, bends]) @ jnp.append(shift, 0.5 * shift**2)
    return _product(coefficients, centre) * jnp.exp(change)


class Tables(Node):
    """A workspace's numbers. Indices count the parameters, then a 1, then the normsys factors."""

    _static = ("histosys_code", "normsys_code", "is_expanded")

    histosys_code: str
    normsys_code: str
    is_expanded = False  # If so, third derivatives are wrong.
    nominal: Numeric  # (samples, bins), with rows of zeros where a channel has fewer samples.
    histosys: Numeric  # Indices.
    shifts: Numeric  # (odd and even part of each histosys, samples * bins)
    normsys: Numeric  # Indices.
    logs: Numeric  # (odd and even part of each normsys, samples of all channels)
    coefficients: Numeric  # (6 powers, samples of all channels, normsys)
    factors: Numeric  # Indices: (factors, samples, bins).
    gaussian: Numeric  # Indices.
    sigmas: Numeric
    poisson: Numeric  # Indices.
    scales: Numeric

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)

    def _normsys(self, alpha: Array) -> Array:
        if self.normsys_code == "code1":
            return jnp.exp(jnp.append(alpha, _rounded_abs(alpha, _KINK)) @ self.logs)
        sign = jnp.where(alpha < 0, -1.0, 1.0)
        inside = jnp.where(sign * alpha < 1, alpha, sign)
        beyond = alpha - inside
        product = _product_to_second_order if self.is_expanded else _product
        return product(self.coefficients, inside) * jnp.exp(
            jnp.append(beyond, sign * beyond) @ self.logs
        )

    def distributions(self, values: Array) -> dict[str, Distribution]:
        values = jnp.append(values, 1.0)

        def at(indices: Numeric) -> Array:
            return values.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)

        yields = self.nominal
        if self.histosys.size:
            alpha = at(self.histosys)
            shifts = jnp.append(alpha, _even_part(alpha, self.histosys_code)) @ self.shifts
            yields = yields + shifts.reshape(yields.shape)
        if self.normsys.size:
            values = jnp.append(values, self._normsys(at(self.normsys)))
        for factor in at(self.factors):
            yields = yields * factor
        result: dict[str, Distribution] = {COUNTS: Poisson(yields.sum(axis=0))}
        if self.gaussian.size:
            result[GAUSSIAN] = auxiliary(Normal(at(self.gaussian), self.sigmas))
        if self.poisson.size:
            result[POISSON] = auxiliary(Poisson(at(self.poisson) * self.scales))
        return result

    def __repr__(self) -> str:
        return f"Tables({self.nominal.shape[1]} bins)"


@dataclasses.dataclass(frozen=True)
class Function:
    """The model's function of named arguments, which the tables count in this order."""

    names: tuple[str, ...]
    __name__ = "histfactory"

    def __call__(self, /, **arguments: Any) -> dict[str, Distribution]:
        values = jnp.concatenate([jnp.ravel(arguments[name]) for name in self.names])
        return arguments[TABLES].distributions(values)


class WorkspaceModel(Model):
    """Does not split the flat vector by name, which would be work to compile for each name."""

    has_mirrors = True  # One-sided systematics give the only other maxima that have been seen.
    is_smooth = True  # Its kinks are rounded.

    def distributions(self, x: Vector) -> dict[str, Distribution]:
        if not isinstance(self.function, Function):  # A method has wrapped it.
            return super().distributions(x)
        names, spans = self.function.names, dict(self.layout.spans)
        parts, end = [join(x)], len(x)
        for name in names:
            if name not in spans:
                parts.append(jnp.ravel(self.constants[name]))
                spans[name] = slice(end, end := end + len(parts[-1]))
        values = jnp.concatenate(parts)
        if tuple(spans) != names:  # An argument has been fixed or freed.
            values = values[np.r_[tuple(spans[name] for name in names)]]
        return self.constants[TABLES].distributions(values)

    def to_second_order(self) -> "WorkspaceModel":
        """For the solver's Hessians, which this makes several times cheaper."""
        tables = self.constants[TABLES]._with(is_expanded=True)
        return self._with(constants=self.constants | {TABLES: tables})

    def replace(self, **changes: Any) -> "WorkspaceModel":
        old, new = self.arguments, super().replace(**changes).arguments
        for name in changes.keys() - {TABLES}:
            if old[name].shape != new[name].shape:
                raise ValueError(f"{name!r} has shape {old[name].shape}, not {new[name].shape}")
        return WorkspaceModel(self.function, **new)._with(unimodal=self.unimodal)
