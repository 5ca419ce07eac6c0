"""The options ``executor=`` and ``checkpoint=`` of every long call."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np

from jaxlim._arrays import is_traced
from jaxlim._model.model import Model
from jaxlim._options import checks_options
from jaxlim._results.status import Result, warn_of_failures
from jaxlim._run.loops import current_job, current_slacks
from jaxlim._run.threads import in_task
from jaxlim._storage.atomic import as_path

Arguments = ParamSpec("Arguments")
Output = TypeVar("Output")

Executor: TypeAlias = Any
"""A ``dask.distributed.Client``, or None for this machine's cores."""
Checkpoint: TypeAlias = str | os.PathLike[str] | None

_in_call = ContextVar("in_call", default=False)


def _used_toys(result: Any) -> bool:
    toys = getattr(result, "toys", 0) if isinstance(result, Result) else 0
    return not is_traced(toys) and bool(np.any(toys))


def _note_origin(result: Any, call: Callable[[], dict[str, str]], seed: Any) -> None:
    from jaxlim._storage.origins import Origin, record_origin

    if isinstance(result, Result):
        seeds = (int(seed),) if seed is not None and _used_toys(result) else ()
        record_origin(result, Origin({}, seeds, call))


def run_as_job(name: str, arguments: Mapping[str, Any], compute: Callable[[], Output]) -> Output:
    """With the ``executor`` and ``checkpoint`` among the arguments, unless a job is under way."""
    executor, checkpoint = arguments.get("executor"), arguments.get("checkpoint")
    if (executor is None and checkpoint is None) or in_task() or current_job.get():
        return compute()
    from jaxlim._jobs.checkpoints import Folder
    from jaxlim._jobs.cluster import Cluster
    from jaxlim._jobs.fingerprints import fingerprint
    from jaxlim._jobs.job import Job

    if any(map(is_traced, map(_leaves, arguments.values()))):
        raise TypeError("executor= and checkpoint= cannot be used under jit, vmap or grad")
    cluster, folder = None if executor is None else Cluster(executor), None
    call, seed = fingerprint(name, arguments), arguments.get("seed")
    if checkpoint is not None:
        if not isinstance(checkpoint, str | os.PathLike) or not os.fspath(checkpoint):
            raise TypeError(f"checkpoint must be the path of a folder, not {checkpoint!r}")
        path, rtol = as_path(checkpoint).absolute(), arguments.get("rtol")
        folder = Folder(path, call(), int(seed or 0), None if rtol is None else float(rtol))
        if (finished := folder.result()) is not None:
            warn_of_failures([finished])
            return finished  # type: ignore[return-value]
    known: list[Any] = [value.function for value in arguments.values() if isinstance(value, Model)]
    known.append(executor)
    with contextlib.ExitStack() as stack:
        job = stack.enter_context(contextlib.closing(Job(cluster, folder, known)))
        stack.callback(current_job.reset, current_job.set(job))
        if folder:
            stack.callback(current_slacks.reset, current_slacks.set(folder.slacks))
        result = compute()
    _note_origin(result, call, seed)
    if folder:
        folder.finish(result)
    return result


def _leaves(value: Any) -> Any:
    """JAX sorts a dict's keys, and those of a user's need not be comparable."""
    return list(value.values()) if isinstance(value, dict) else value


def long_call(function: Callable[Arguments, Output]) -> Callable[Arguments, Output]:
    """Act on the function's ``executor`` and ``checkpoint`` arguments.

    A result from toys also gets the call's fingerprint, by which `jl.merge` knows its like.
    """
    name = f"{function.__module__}.{function.__qualname__}"

    def named(args: Any, kwargs: Any) -> dict[str, Any]:
        bound = inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        found = dict(bound.arguments)
        for key, parameter in bound.signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                found |= found.pop(key)
        return found

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Output:
        is_outermost = not _in_call.get() and not in_task()
        token = _in_call.set(True)
        try:
            if kwargs.get("executor") is not None or kwargs.get("checkpoint") is not None:
                compute = functools.partial(function, *args, **kwargs)
                return run_as_job(name, named(args, kwargs), compute)
            result = function(*args, **kwargs)
        finally:
            _in_call.reset(token)
        if is_outermost and _used_toys(result) and not is_traced(result):
            from jaxlim._jobs.fingerprints import fingerprint

            arguments = named(args, kwargs)
            _note_origin(result, fingerprint(name, arguments), arguments.get("seed"))
        return result

    return checks_options(call)
