"""Each command as a whole process. Its first run finds the cache of compiled code empty."""

import functools
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.launch import PACKAGE
from benchmarks.sizes.cell import Cell
from benchmarks.sizes.functions import Small
from benchmarks.sizes.ladders import draw
from benchmarks.sizes.workspace import patchset

_MODEL = """
from benchmarks.sizes import models

model, data, poi = models.model("on-off", 3), {data}, "s"
"""
_LINES = (
    "methods",
    "poisson {on:g} --background 3 --cl 0.9",
    "onoff {on:g} {off:g} --tau 3 --cl 0.9",
    "gaussian {on:g} --error 4 --lower 0 --cl 0.9",
    "table counts.csv --tau 3 --cl 0.9",
    "run model.py --cl 0.9",
    "coverage onoff --tau 3 --truth s={on:g} --truth b=3 --cl 0.9",
    "belt poisson --background {off:g} --cl 0.9",
    "fit workspace.json",
    "cls workspace.json",
    "limit workspace.json",
    "scan workspace.json patchset.json",
)


class Finished(NamedTuple):
    ok: bool
    mebibytes: float


@functools.cache
def _folder(line: str) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def _run(arguments: list[str], folder: str) -> Finished:
    settings = {key: text for key, text in os.environ.items() if "_CACHE" not in key}
    settings |= {"XDG_CACHE_HOME": folder, "PYTHONPATH": str(PACKAGE.parent)}
    command = [sys.executable, "-m", "jaxlim.cli", *arguments]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder, env=settings, stdout=quiet, stderr=quiet) as child:
        cap = round(signal.getitimer(signal.ITIMER_PROF)[0])  # A child does not inherit the timer.
        resource.prlimit(child.pid, resource.RLIMIT_CPU, (cap, cap))
        _, status, use = os.wait4(child.pid, 0)
    if os.WIFSIGNALED(status) and use.ru_utime + use.ru_stime > cap - 1:
        signal.raise_signal(signal.SIGPROF)
    return Finished(status == 0, use.ru_maxrss / 1024)


def _prepare(line: str, seed: int) -> Callable[[], Finished]:
    small, folder = Small(seed), _folder(line).name
    rows = ("{on:g},{off:g}".format(**draw("on-off", 3, 10 * seed + i)) for i in range(10))
    files = {
        "model.py": _MODEL.format(data=small.data),
        "counts.csv": "\n".join(["on,off", *rows]),
        "workspace.json": json.dumps(small.workspace),
        "patchset.json": json.dumps(patchset(small.workspace)),
    }
    for name, text in files.items():
        Path(folder, name).write_text(text)
    return functools.partial(_run, line.format(**small.data).split(), folder)


def cells() -> Iterator[Cell]:
    for line in _LINES:
        prepare = functools.partial(_prepare, line)
        yield Cell("commands", "command", f"jaxlim {line.split()[0]}", prepare, is_process=True)
