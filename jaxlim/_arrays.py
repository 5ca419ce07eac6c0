"""Helpers for values that are NumPy arrays outside ``jit`` and tracers inside it."""

import copy
import importlib
import math
import reprlib
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

Numeric: TypeAlias = Any
"""A number, a NumPy array, a JAX array or a tracer."""

Tree = TypeVar("Tree")

MOST_NUMBERS = 200_000_000  # In one array.


def is_traced(*trees: Any) -> bool:
    """Whether any value in the trees is under a JAX transformation."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def check_size(size: float, name: str, most: int = MOST_NUMBERS, unit: str = "numbers") -> None:
    if size > most:
        raise ValueError(f"{name} can have at most {most:,} {unit}, not {size:,.0f}")


def as_array(value: Any, name: str) -> np.ndarray:
    """Concrete real numbers, in the type that they have."""
    if value is None or isinstance(value, str | bytes):
        raise TypeError(f"{name} must be numbers, not {reprlib.repr(value)}")
    if np.ma.is_masked(value):
        raise TypeError(f"{name} must be numbers, but has masked elements: fill or drop them")
    if isinstance(value, range):
        check_size(len(value), name)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must be real numbers in a regular array, not {reprlib.repr(value)}"
        )
    check_size(array.size, name)
    return array


def as_float(value: Any, name: str) -> Numeric:
    """One representation for ``2``, ``2.0`` and their array forms, so that they share a trace."""
    if isinstance(value, jax.core.Tracer) or (isinstance(value, list | tuple) and is_traced(value)):
        if any(map(jnp.iscomplexobj, jax.tree.leaves(value))):
            raise TypeError(f"{name} must be real numbers, not complex ones: take .real or abs()")
        return jnp.asarray(value, dtype=jnp.float64)
    return as_array(value, name).astype(np.float64, copy=False)


def as_number(value: Any, name: str) -> Numeric:
    value = as_float(value, name)
    if value.ndim:
        raise ValueError(f"{name} must be one number, not an array of shape {value.shape}")
    return value


def common_shape(**arrays: Numeric) -> tuple[int, ...]:
    """The shape to which the named arrays broadcast."""
    shapes = {name: np.shape(array) for name, array in arrays.items()}
    try:
        shape = np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{name} has {shape}" for name, shape in shapes.items())
        raise ValueError(f"the shapes do not broadcast: {listed}") from None
    check_size(math.prod(shape), f"the grid of {' and '.join(shapes)}")
    return shape


def require(valid: Numeric, values: Numeric, name: str, rule: str) -> None:
    """Raise for the first concrete element of ``values`` that is not ``valid``."""
    if is_traced(valid) or np.all(valid):
        return
    index = tuple(np.argwhere(~np.asarray(valid))[0].tolist())
    value = np.broadcast_to(values, np.shape(valid))[index]
    raise ValueError(f"{name}{list(index) if index else ''} is {value:g}, but {rule}")


def to_host(tree: Tree) -> Tree:
    """NumPy arrays, and NumPy scalars for single numbers. Tracers stay as they are."""
    return tree if is_traced(tree) else jax.tree.map(lambda leaf: np.asarray(leaf)[()], tree)


def take(tree: Tree, index: Any) -> Tree:
    """Index every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def select(condition: Numeric, first: Tree, second: Tree) -> Tree:
    """``where`` over whole trees, with the condition on their leading axes."""
    xp = namespace(condition, first, second)

    def choose(a: Numeric, b: Numeric) -> Numeric:
        trailing = (1,) * (max(np.ndim(a), np.ndim(b)) - np.ndim(condition))
        return xp.where(xp.reshape(condition, np.shape(condition) + trailing), a, b)

    return jax.tree.map(choose, first, second)


def put_last(array: Numeric, index: int, value: Numeric) -> Numeric:
    """A copy with ``value`` at ``index`` of the last axis; the other axes broadcast."""
    xp = namespace(array, value)
    return xp.where(np.arange(array.shape[-1]) == index, xp.expand_dims(value, -1), array)


def frozen(tree: Tree) -> Tree:
    """The values without their derivatives. Under ``grad`` alone, these are concrete."""
    return to_host(jax.tree.map(lambda a: jax.lax.stop_gradient(a) if is_traced(a) else a, tree))


def only_if(condition: Numeric, compute: Callable[[], Tree], otherwise: Tree) -> Tree:
    """Like ``lax.cond``, but under ``vmap`` the work is skipped when no lane needs it."""
    return jax.lax.while_loop(
        lambda state: state[0], lambda _: (jnp.bool_(False), compute()), (condition, otherwise)
    )[1]


class Node:
    """Base of the library's pytrees: every attribute is a child, except those in ``_static``."""

    _static: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        def flatten(node: Node) -> tuple[list[Any], Any]:
            fields = vars(node)
            names = tuple(sorted(name for name in fields if name not in cls._static))
            static = tuple((name, fields[name]) for name in cls._static if name in fields)
            return [fields[name] for name in names], (names, static)

        def unflatten(structure: Any, children: Any) -> Node:
            node = object.__new__(cls)
            vars(node).update(zip(structure[0], children, strict=True), **dict(structure[1]))
            return node

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def _with(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed


def signature(tree: Any) -> tuple[Any, tuple[tuple[tuple[int, ...], Any], ...]]:
    """All that a trace of the tree depends on, as a cache key."""
    leaves, structure = jax.tree.flatten(tree)
    leaves = [leaf if hasattr(leaf, "dtype") else np.asarray(leaf) for leaf in leaves]
    return structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)


def placeholder(key: tuple[Any, Any]) -> Any:
    """A tree of shapes with the given signature."""
    return jax.tree.unflatten(key[0], [jax.ShapeDtypeStruct(*leaf) for leaf in key[1]])


def namespace(*trees: Any) -> Any:
    """NumPy where possible, since each eager JAX operation is compiled on first use."""
    return jnp if is_traced(*trees) else np


def special(*trees: Any) -> Any:
    """SciPy's special functions or JAX's, as for `namespace`."""
    return importlib.import_module("jax.scipy.special" if is_traced(*trees) else "scipy.special")
