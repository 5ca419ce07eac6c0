"""Free parameters, and their places in one flat vector."""

import difflib
import math
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxlim._arrays import Numeric, as_float, check_size, is_traced, namespace, require
from jaxlim._numerics.vectors import Vector
from jaxlim._options import checks_options

MOST_PARAMETERS = 20_000


class Parameter:
    """A free argument of a model's function.

    An array ``init`` makes a vector, whose elements are named like ``"mu[2]"``. Without ``init``
    a valid start is searched for. ``log`` puts scans and searches on a logarithmic axis,
    ``periodic`` joins the two bounds, and ``choices`` lists the values of a discrete parameter.

    >>> jl.Parameter(lower=0)
    Parameter(lower=0.0)
    """

    @checks_options
    def __init__(
        self,
        init: Numeric | None = None,
        *,
        lower: Numeric = -math.inf,
        upper: Numeric = math.inf,
        log: bool = False,
        periodic: bool = False,
        choices: Numeric | None = None,
    ) -> None:
        self.log, self.periodic = bool(log), bool(periodic)
        self.init: Numeric = None if init is None else as_float(init, "init")
        self.lower, self.upper = as_float(lower, "lower"), as_float(upper, "upper")
        self.choices: Numeric = None if choices is None else as_float(choices, "choices")
        xp = namespace(self.lower, self.upper, self.init, self.choices)
        if self.choices is not None:
            self._check_choices(xp)
            self.lower, self.upper = self.choices.min(), self.choices.max()
        if self.log:
            self.lower = xp.where(self.lower == -math.inf, 0.0, self.lower)
        given: tuple[Numeric, ...] = self.init, self.lower, self.upper
        shapes = [np.shape(value) for value in given]
        if len(set(shapes) - {()}) > 1:
            raise ValueError(f"init, lower and upper have different shapes: {shapes}")
        self.shape = max(shapes)
        if 0 in self.shape:
            raise ValueError("a vector parameter needs at least one element in init, lower, upper")
        check_size(math.prod(self.shape), "a model", MOST_PARAMETERS, "free parameters")
        if not is_traced(self.lower, self.upper, self.init):
            self._check_range()

    def _check_choices(self, xp: Any) -> None:
        if self.choices.ndim != 1 or not self.choices.size or np.ndim(self.init):
            raise ValueError("choices must be a list of numbers, for a scalar parameter")
        require(xp.isfinite(self.choices), self.choices, "choices", "it must be finite")
        if not is_traced(self.choices):  # A repeated one would weigh double in a posterior.
            values, counts = np.unique(self.choices, return_counts=True)
            for value in values[counts > 1]:
                raise ValueError(f"choices holds {value:g} more than once")
        inside = (self.choices >= self.lower) & (self.choices <= self.upper)
        require(inside, self.choices, "choices", "it must lie between lower and upper")
        if self.init is not None:
            require((self.choices == self.init).any(), self.init, "init", "it must be a choice")

    def _check_range(self) -> None:
        lower, upper = self.lower, self.upper
        require(upper > -math.inf, upper, "upper", "it must be a number or +inf")
        ordered = (lower < upper) | (self.choices is not None)
        require(ordered, lower, "lower", f"the bounds must be in order, and upper is {upper}")
        if self.init is not None:
            inside = np.isfinite(self.init) & (self.init >= lower) & (self.init <= upper)
            require(inside, self.init, "init", f"it must lie between {lower} and {upper}")
        if self.log:
            require(lower >= 0, lower, "lower", "a logarithmic axis needs lower >= 0")
        if self.periodic:
            period = upper - lower
            require(np.isfinite(period), period, "the period", "it needs two finite bounds")

    def start(self) -> Numeric:
        """``init``, or else a point well inside the bounds."""
        if self.init is not None:
            return self.init
        if self.choices is not None:
            return self.choices[0]
        xp = namespace(self.lower, self.upper)
        has_lower, has_upper = xp.isfinite(self.lower), xp.isfinite(self.upper)
        low, high = xp.where(has_lower, self.lower, 0.0), xp.where(has_upper, self.upper, 0.0)
        middle = 0.5 * low + 0.5 * high
        if self.log:
            middle = xp.where(low > 0, xp.sqrt(low) * xp.sqrt(high), middle)
        above, below = low + xp.maximum(1, abs(low)), high - xp.maximum(1, abs(high))
        return xp.where(has_upper, xp.where(has_lower, middle, below), above)

    def __repr__(self) -> str:
        shown = {
            name: np.asarray(value).tolist()
            for name, value in vars(self).items()
            if name != "shape" and value is not None and value is not False
            if not is_traced(value) and not np.all(np.isinf(value))
        }
        return f"Parameter({', '.join(f'{name}={value}' for name, value in shown.items())})"


class Slot(NamedTuple):
    name: str
    shape: tuple[int, ...]
    log: bool
    periodic: bool
    discrete: bool


def unknown_name(name: Any, kind: str, known: Iterable[str]) -> ValueError:
    known = list(known)
    close = difflib.get_close_matches(str(name).lower(), known, n=1)
    listed = ", ".join(map(repr, known[:20])) + (", ..." if len(known) > 20 else "")
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return ValueError(f"{name!r} is not {kind}: there are {listed or 'none'}.{hint}")


@dataclass(frozen=True)
class Layout:
    """Where each parameter lies in the flat vector."""

    slots: tuple[Slot, ...]

    @cached_property
    def spans(self) -> dict[str, slice]:
        ends = np.cumsum([0, *(math.prod(slot.shape) for slot in self.slots)]).tolist()
        return {slot.name: slice(*ends[i : i + 2]) for i, slot in enumerate(self.slots)}

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each scalar."""
        return tuple(
            f"{slot.name}[{', '.join(map(str, index))}]" if index else slot.name
            for slot in self.slots
            for index in np.ndindex(slot.shape)
        )

    def flags(self, option: str) -> np.ndarray:
        """For each scalar, whether it is ``"log"``, ``"periodic"`` or ``"discrete"``."""
        sizes = [math.prod(slot.shape) for slot in self.slots]
        return np.repeat([getattr(slot, option) for slot in self.slots], sizes).astype(bool)

    def index(self, name: str) -> int:
        if not isinstance(name, str):
            raise TypeError(
                f"a parameter is named by a text, such as {(*self.names, 's')[0]!r}, "
                f"not {reprlib.repr(name)}"
            )
        if name in self.names:
            return self.names.index(name)
        if name in self.spans:
            first = self.names[self.spans[name].start]
            raise ValueError(f"{name!r} is a vector: name one element, such as {first!r}")
        raise unknown_name(name, "a free parameter of the model", self.names)

    def unpack(self, x: Vector) -> dict[str, Numeric]:
        """Values by name. The last axis of an array counts the scalars."""
        if isinstance(x, tuple):
            parts = (x[span] for span in self.spans.values())
            return {
                slot.name: jnp.stack(part).reshape(slot.shape) if slot.shape else part[0]
                for slot, part in zip(self.slots, parts, strict=True)
            }
        if is_traced(x) and self.slots:  # The derivative of each slice would be a padded vector.
            arrays = jax.lax.split(x, [math.prod(slot.shape) for slot in self.slots], x.ndim - 1)
        else:
            arrays = [x[..., span] for span in self.spans.values()]
        return {
            slot.name: part.reshape(x.shape[:-1] + slot.shape)
            for slot, part in zip(self.slots, arrays, strict=True)
        }

    def locate(self, values: Mapping[str, Any]) -> tuple[tuple[int, ...], Numeric]:
        """The flat indices and values of some parameters, named whole or by element."""
        if not isinstance(values, Mapping):
            raise TypeError(f"parameter values must be a dict by name, not {reprlib.repr(values)}")
        indices: list[int] = []
        parts = [np.zeros(0)]
        shapes = {slot.name: slot.shape for slot in self.slots}
        for name, value in values.items():
            span = self.spans.get(name) or slice(self.index(name), self.index(name) + 1)
            value = as_float(value, repr(name))
            if value.shape != shapes.get(name, ()):
                raise ValueError(f"{name!r} has shape {shapes.get(name, ())}, not {value.shape}")
            require(namespace(value).isfinite(value), value, repr(name), "it must be finite")
            indices += range(span.start, span.stop)
            parts.append(value.ravel())
        if len(set(indices)) < len(indices):
            raise ValueError(f"a parameter is given twice in {list(values)}")
        return tuple(indices), namespace(parts).concatenate(parts)

    def pack(self, values: Mapping[str, Any]) -> Numeric:
        """The flat vector, from a value for every parameter."""
        indices, flat = self.locate(values)
        if missing := [self.names[i] for i in sorted(set(range(len(self.names))) - set(indices))]:
            raise ValueError(f"no value is given for {', '.join(map(repr, missing[:20]))}")
        return flat[np.argsort(np.array(indices, int))]
