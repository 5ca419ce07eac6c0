"""A job for the tests to kill: ``long_job.py CHECKPOINT SIGNAL WHERE N``, or with no arguments."""

import itertools
import json
import os
import signal
import sys

import numpy as np

import jaxlim as jl

WIDTH = np.array([1.0])
TOYS = 1_280_000


def shifted(mu):
    return {"x": jl.Normal(mu, WIDTH[0])}


MODEL = jl.Model(shifted, mu=jl.Parameter()).with_options(unimodal=True)


def pvalue(model=MODEL, x=2.0, **options):
    return jl.unified.pvalue(model, {"x": x}, {"mu": 0}, **({"toys": TOYS} | options))


def signalling(function, name, number):
    """The function, which sends this process a signal as its call of that number begins."""
    calls = itertools.count(1)

    def wrapped(*arguments):
        if next(calls) == number:
            os.kill(os.getpid(), getattr(signal, name))
        return function(*arguments)

    return wrapped


def run_until_stopped(checkpoint, name, where, number):
    from jaxlim._jobs import chunks, job
    from jaxlim._run import threads

    signal.signal(signal.SIGINT, signal.default_int_handler)
    # After Ctrl-C, only what is saved on the way out can be there.
    job.SAVE_EVERY, job.WORTH_SAVING = 0 if name == "SIGKILL" else 1e9, 0
    job.WORK_PER_SAVE, threads.core_count = 0, lambda: 2
    owner = chunks.Parcel if where == "add" else os
    setattr(owner, where, signalling(getattr(owner, where), name, int(number)))
    pvalue(checkpoint=checkpoint)


def report_devices():
    from jaxlim._run import programs, threads

    used, compiled = set(), programs.Program._compiled

    def watched(*arguments):
        run = compiled(*arguments)

        def call(*inputs):
            outputs = run(*inputs)
            used.update(d.id for a in programs.jax.tree.leaves(outputs) for d in a.devices())
            return outputs

        return call

    programs.Program._compiled, threads.core_count = watched, lambda: 2
    found = {"p": float(pvalue().value), "toys": sorted(used)}
    used.clear()
    squares = jl.batch(lambda x: x * x)(np.arange(1e6))
    print(json.dumps(found | {"sum": squares[::1000].sum(), "batch": sorted(used)}))


if __name__ == "__main__" and "ONLY_DEFINE" not in globals():
    run_until_stopped(*sys.argv[1:]) if sys.argv[1:] else report_devices()
