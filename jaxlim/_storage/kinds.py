"""The classes that a stored result may name: a fixed set, whatever the file says."""

import functools
import importlib
import pkgutil
import sys
from collections.abc import Iterator

from jaxlim._storage.codec import is_record

_RESULTS = "jaxlim._results"
_OTHERS = ("jaxlim._bayes.stored_curves", "jaxlim.hypotheses._stored")


@functools.cache
def _defined_in(name: str) -> dict[str, type]:
    module = importlib.import_module(name)
    names = getattr(module, "__all__", ())
    return {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and is_record(value)
        if value.__module__ == name or key in names
    }


def _modules() -> Iterator[str]:
    for module in pkgutil.iter_modules(importlib.import_module(_RESULTS).__path__):
        yield f"{_RESULTS}.{module.name}"
    yield from _OTHERS


def register_stand_ins() -> None:
    """For the parts of the library that are in use."""
    for name in _OTHERS:
        if name.rpartition(".")[0] in sys.modules:
            importlib.import_module(name)


def class_of(kind: str) -> type:
    """Modules that are slow to import come last."""
    for module in _modules():
        if cls := _defined_in(module).get(kind):
            return cls
    raise ValueError(f"this version of jaxlim has no result of kind {kind[:60]!r}")


def kind_of(cls: type) -> str:
    try:
        if class_of(cls.__name__) is cls:
            return cls.__name__
    except ValueError:
        pass
    raise TypeError(f"a {cls.__name__} cannot be stored")
