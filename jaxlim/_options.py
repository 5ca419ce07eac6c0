"""Checks of the options of public functions, which their annotations describe."""

import functools
import inspect
import numbers
import reprlib
import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, ParamSpec, TypeVar

import jax
import numpy as np

from jaxlim._arrays import is_traced

Arguments = ParamSpec("Arguments")
Output = TypeVar("Output")


class _Kind(NamedTuple):
    words: str
    holds: Callable[[Any], bool]


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _are_names(value: Any) -> bool:
    """An iterator would be used up, so it passes unseen."""
    return isinstance(value, Iterable) and (
        iter(value) is value or all(isinstance(name, str) for name in value)
    )


_KINDS: dict[Any, _Kind] = {
    types.NoneType: _Kind("None", lambda value: value is None),
    bool: _Kind("True or False", lambda v: isinstance(v, numbers.Real | np.bool_) and v in (0, 1)),
    int: _Kind("a whole number", _is_number),  # Also 1e6. The function checks the value.
    str: _Kind("a text", lambda value: isinstance(value, str)),
    Mapping: _Kind("a dict", lambda value: hasattr(value, "keys")),
    Iterable[str]: _Kind("a list of names", _are_names),
    Sequence[str]: _Kind("a list of names", _are_names),
}


def check_flag(value: Any, name: str) -> None:
    _check_kinds(name, [_KINDS[bool]], value)


def _plain(value: Any) -> Any:
    """The number in a concrete array without axes; anything else as it is."""
    is_single = isinstance(value, np.ndarray | jax.Array) and not value.ndim
    return value.item() if is_single and not is_traced(value) else value


def _check_kinds(name: str, kinds: list[_Kind], value: Any) -> None:
    if not any(kind.holds(_plain(value)) for kind in kinds):
        expected = ", or ".join(kind.words for kind in kinds)
        raise TypeError(f"{name} must be {expected}, not {reprlib.repr(value)}")


def check_seed(seed: Any) -> None:
    if not _is_number(seed) or not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**63:
        raise ValueError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")


def check_rtol(rtol: Any) -> None:
    if not _is_number(_plain(rtol)) or not 0 < rtol < 1:
        raise ValueError(f"rtol must lie strictly between 0 and 1, not {reprlib.repr(rtol)}")


def _check_for(name: str, annotation: Any) -> Callable[[Any], None] | None:
    if name in ("seed", "rtol"):
        return check_seed if name == "seed" else check_rtol
    parts = typing.get_args(annotation) if isinstance(annotation, types.UnionType) else [annotation]
    kinds = [_KINDS.get(typing.get_origin(part)) or _KINDS.get(part) for part in parts]
    known = list(filter(None, kinds))
    return functools.partial(_check_kinds, name, known) if len(known) == len(kinds) else None


def checks_options(function: Callable[Arguments, Output]) -> Callable[Arguments, Output]:
    """Refuse an argument that has a default and is not the flag, text or dict that it should be.

    Python would take ``asymptotic="no"`` for true, and ignore an option that a call has no use for.
    """
    parameters = inspect.signature(function).parameters
    places = [name for name, p in parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    options = {name: p.annotation for name, p in parameters.items() if p.default is not p.empty}
    checks = {name: _check_for(name, annotation) for name, annotation in options.items()}

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Output:
        for name, value in (*zip(places, args, strict=False), *kwargs.items()):
            if check := checks.get(name):
                check(value)
        return function(*args, **kwargs)

    return call
