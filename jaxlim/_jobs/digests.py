"""Hashes of Python values by their content, which are the same in every process."""

import contextlib
import functools
import hashlib
import itertools
import re
import sys
import sysconfig
import threading
import types
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

LOCKS = type(threading.Lock()), type(threading.RLock())
_ADDRESS = re.compile(r"0x[0-9a-f]+")
_MOST_DEPTH = 120


def is_ours(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "jaxlim"


@functools.cache
def _is_installed(module: str | None) -> bool:
    """Whether a module is a library's, whose code its name stands for."""
    found = sys.modules.get(module or "")
    if is_ours(module) or module in sys.builtin_module_names:
        return True
    if module == "__main__" or not getattr(found, "__file__", None):
        return False
    path = Path(str(found.__file__))  # type: ignore[union-attr]
    is_package = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_package or path.is_relative_to(sysconfig.get_path("stdlib"))


def _names(code: types.CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*inner)


def _used(space: Mapping[str, Any], names: set[str], depth: int = 3) -> Iterator[Any]:
    """The variables that code with these names can read, also through the user's own modules."""
    for name in sorted(names & space.keys()):
        value = space[name]
        yield name, value
        if depth and isinstance(value, types.ModuleType) and not _is_installed(value.__name__):
            yield from _used(vars(value), names, depth - 1)


def _cells(function: types.FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # A variable that has no value yet.
            yield cell.cell_contents


def _equations(jaxpr: Jaxpr) -> Iterator[Any]:
    """The computation, without the names and addresses that its text would show."""
    numbers: dict[Any, int] = {}

    def variables(group: Iterable[Any]) -> list[Any]:
        return [
            np.asarray(v.val) if isinstance(v, Literal) else numbers.setdefault(v, len(numbers))
            for v in group
        ]

    def parameter(value: Any, is_callback: bool) -> Any:
        if isinstance(value, tuple | list):
            return [parameter(each, is_callback) for each in value]
        if isinstance(value, Jaxpr | ClosedJaxpr | np.ndarray):
            return value
        if callable(value) or hasattr(value, "call_wrapped"):
            return value if is_callback else None
        return _ADDRESS.sub("", repr(value))

    yield variables([*jaxpr.constvars, *jaxpr.invars]), [str(v.aval) for v in jaxpr.invars]
    for equation in jaxpr.eqns:
        name, given = equation.primitive.name, sorted(equation.params.items())
        settings = [(k, parameter(v, "callback" in name)) for k, v in given if k != "name"]
        yield name, variables(equation.invars), variables(equation.outvars), settings
    yield variables(jaxpr.outvars)


class _Walk:
    def __init__(self, known: Iterable[Any]) -> None:
        # Each value is kept, so that its id is not used again.
        self._seen = {id(value): (value, b"known %d" % i) for i, value in enumerate(known)}

    def __call__(self, value: Any, depth: int = 0) -> bytes:
        if value is None or isinstance(value, str | bytes | int | float | complex):
            return repr(float(value) if isinstance(value, float) else value).encode()
        if id(value) in self._seen:
            return self._seen[id(value)][1]
        self._seen[id(value)] = value, b"cycle"
        found = hashlib.sha256()
        if isinstance(value, jax.Array | np.ndarray | np.generic) and value.dtype != object:
            is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
            array = np.asarray(jax.random.key_data(value) if is_key else value)  # type: ignore
            found.update(f"{array.dtype.str}{array.shape}".encode())
            found.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        else:
            found.update(type(value).__qualname__.encode())
            for part in self._parts(value, depth) if depth < _MOST_DEPTH else ():
                found.update(b"," + self(part, depth + 1))
        self._seen[id(value)] = value, found.digest()
        return found.digest()

    def _parts(self, value: Any, depth: int) -> Iterable[Any]:
        match value:
            case tuple() | list():
                return list(value)
            case dict() | types.MappingProxyType():
                return list(value.items())
            case set() | frozenset():
                return sorted(self(each, depth + 1) for each in value)
            case types.FunctionType():
                names = set() if _is_installed(value.__module__) else _names(value.__code__)
                defaults = value.__defaults__, value.__kwdefaults__
                used = _used(value.__globals__, names)
                return value.__qualname__, value.__code__, defaults, *_cells(value), *used
            case types.CodeType():
                return value.co_code, value.co_consts, value.co_names
            case types.MethodType():
                return value.__func__, value.__self__
            case types.ModuleType():
                return [value.__name__]
            case itertools.count():
                return [repr(value)]
            case property():
                return [value.fget]
            case type() if _is_installed(value.__module__):
                return value.__module__, value.__qualname__
            case type():
                members = vars(value).items()
                own = [
                    (k, v) for k, v in members if callable(v) or not k.startswith(("__", "_abc"))
                ]
                return value.__qualname__, value.__bases__, own
            case functools.partial():
                return value.func, value.args, value.keywords
            case ClosedJaxpr():
                # From jax 0.11 the two classes are one, and `value.jaxpr` is the value itself.
                return *_equations(value.jaxpr), [np.asarray(each) for each in value.consts]
            case Jaxpr():
                return _equations(value)
        return _state(value)


def _state(value: Any) -> Iterable[Any]:
    cls = type(value)
    if callable(value) and hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if hasattr(value, "__dict__") and (
        is_ours(cls.__module__) or not _is_installed(cls.__module__)
    ):
        fields = dict(vars(value))
        # What threads share under a lock is a cache, as is a cached property.
        if is_ours(cls.__module__) and any(isinstance(each, LOCKS) for each in fields.values()):
            return [cls]
        kept = (k for k in fields if not isinstance(getattr(cls, k, 0), functools.cached_property))
        return cls, *((name, fields[name]) for name in sorted(kept))
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # Each class refuses in its own way; then its name is all that is known.
        return [cls]
    if isinstance(recipe, str):
        return [recipe]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def digest(value: Any, known: Iterable[Any] = ()) -> str:
    """A function counts with its code and all that it captures, unless it is ``known``."""
    return hashlib.sha256(_Walk(known)(value)).hexdigest()[:24]
