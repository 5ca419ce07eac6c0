"""The binned experiment as a HistFactory workspace."""

import hashlib
import json
from typing import Any

import numpy as np

from benchmarks.sizes.experiments import EFFICIENCY_STEP, Templates
from benchmarks.timing import Array


def workspace(setup: Templates, counts: Array) -> dict[str, Any]:
    """With normsys code 1 it is the same likelihood. ``s`` counts in units of its rough error."""

    def bend(number: int, shift: Array) -> dict[str, Any]:
        low, high = ((setup.background + side * shift).tolist() for side in (-1, 1))
        data = {"lo_data": low, "hi_data": high}
        return {"name": f"pull{number:03}", "type": "histosys", "data": data}

    steps = {"lo": 1 / EFFICIENCY_STEP, "hi": EFFICIENCY_STEP}
    factors = [
        {"name": "s", "type": "normfactor", "data": None},
        {"name": "pull000", "type": "normsys", "data": steps},
    ]
    bends = [bend(*each) for each in enumerate(setup.shifts.T)]
    signal = setup.signal_error * setup.signal
    samples = [
        {"name": "background", "data": setup.background.tolist(), "modifiers": bends},
        {"name": "signal", "data": signal.tolist(), "modifiers": factors},
    ]
    config = {"poi": "s", "parameters": [{"name": "s", "bounds": [[0, 200]]}]}
    return {
        "channels": [{"name": "spectrum", "samples": samples}],
        "observations": [{"name": "spectrum", "data": counts.tolist()}],
        "measurements": [{"name": "search", "config": config}],
        "version": "1.0.0",
    }


def patchset(background: dict[str, Any]) -> dict[str, Any]:
    """Ten sizes of the signal."""
    signal = np.array(background["channels"][0]["samples"][1]["data"])
    path = "/channels/0/samples/1/data"
    patches = [
        {
            "metadata": {"name": f"times_{factor}", "values": [factor]},
            "patch": [{"op": "replace", "path": path, "value": (factor * signal).tolist()}],
        }
        for factor in range(1, 11)
    ]
    digest = hashlib.sha256(json.dumps(background, sort_keys=True).encode()).hexdigest()
    metadata = {"digests": {"sha256": digest}, "labels": ["factor"]}
    return {"metadata": metadata, "patches": patches, "version": "1.0.0"}
