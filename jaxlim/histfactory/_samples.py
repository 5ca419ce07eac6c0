"""Channels and their samples, checked and as arrays."""

from typing import Any, NamedTuple

import numpy as np

from jaxlim.histfactory._schema import SampleForm, by_name, checked, fault, require_length


class Variations(NamedTuple):
    """The modifiers of one kind that interpolate between a low and a high value."""

    positions: dict[str, int]  # In the sample's list, by name.
    values: np.ndarray  # (modifiers, low and high, bins or 1)


class Factor(NamedTuple):
    """A modifier whose parameters multiply the sample."""

    kind: str
    name: str
    errors: np.ndarray | None
    position: int


class Sample(NamedTuple):
    nominal: np.ndarray
    histosys: Variations
    normsys: Variations
    factors: list[Factor]


class Channel(NamedTuple):
    name: str
    path: str
    samples: list[Sample]
    observed: np.ndarray
    observation_path: str


def bins_of(channels: list[Channel]) -> dict[str, slice]:
    """Each channel's place among all bins."""
    edges = np.cumsum([0, *(len(channel.observed) for channel in channels)]).tolist()
    return {channel.name: slice(*edges[i : i + 2]) for i, channel in enumerate(channels)}


def parse_sample(document: Any, path: str) -> Sample:
    sample = checked(SampleForm, document, path)
    modifiers, bins = sample["modifiers"], len(sample["data"])
    positions: dict[str, dict[str, int]] = {"histosys": {}, "normsys": {}}
    shapes, norms, factors = [], [], []
    for i, modifier in enumerate(modifiers):
        kind, name, data = modifier["type"], modifier["name"], modifier["data"]
        if (first := positions.setdefault(kind, {}).setdefault(name, i)) != i:
            if modifier == modifiers[first]:
                continue
            raise fault(f"{path}/modifiers/{i}", f"the sample has another {kind} named {name!r}")
        if kind == "normsys":
            norms.append((data["lo"], data["hi"]))
        elif kind == "histosys":
            shapes.append((data["lo_data"], data["hi_data"]))
            if not len(data["lo_data"]) == len(data["hi_data"]) == bins:
                for key, values in data.items():
                    require_length(values, bins, f"{path}/modifiers/{i}/data/{key}", "the sample")
        else:
            if data is not None:
                require_length(data, bins, f"{path}/modifiers/{i}/data", "the sample")
            factors.append(Factor(kind, name, None if data is None else np.array(data), i))
    return Sample(
        np.array(sample["data"]),
        Variations(positions["histosys"], np.reshape(shapes, (-1, 2, bins))),
        Variations(positions["normsys"], np.reshape(norms, (-1, 2, 1))),
        factors,
    )


def parse_channels(workspace: Any, parsed: dict[int, Sample]) -> list[Channel]:
    """The channels in the order of their names. ``parsed`` has samples by their ``id``."""
    observations = by_name(workspace["observations"], "/observations")
    channels = []
    for name, c in sorted(by_name(workspace["channels"], "/channels").items()):
        path, documents = f"/channels/{c}", workspace["channels"][c]["samples"]
        samples = []
        for s, document in enumerate(documents):
            samples.append(
                parsed.get(id(document)) or parse_sample(document, f"{path}/samples/{s}")
            )
            bins = len(samples[0].nominal)
            require_length(document["data"], bins, f"{path}/samples/{s}/data", f"channel {name!r}")
        by_name(documents, f"{path}/samples")
        if name not in observations:
            raise fault("/observations", f"there is no observation for {name!r}, which is {path}")
        where = f"/observations/{observations[name]}/data"
        observed = workspace["observations"][observations[name]]["data"]
        require_length(observed, bins, where, f"channel {name!r}")
        channels.append(Channel(name, path, samples, np.array(observed), where))
    return channels
