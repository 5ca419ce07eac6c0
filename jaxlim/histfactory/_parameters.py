"""The parameters that modifiers ask for, with the measurement's settings."""

import dataclasses
from typing import Any

import numpy as np

from jaxlim._model.parameter import unknown_name
from jaxlim.histfactory._samples import Channel
from jaxlim.histfactory._schema import by_name, fault, require_length

_INTERPOLATED = "histosys or normsys"
_ROUND = 4
_GAMMA = (1e-10, 10.0)
_DEFAULT_BOUNDS = {
    _INTERPOLATED: (-5.0, 5.0),
    "lumi": (0.0, np.inf),
    "normfactor": (0.0, 10.0),
    "shapefactor": (0.0, 10.0),
    "shapesys": _GAMMA,
    "staterror": _GAMMA,
}


@dataclasses.dataclass
class Group:
    """The parameters under one name. Each list has an entry for each of them, or none at all."""

    kind: str
    path: str  # Of the first modifier with this name.
    inits: list[float] = dataclasses.field(default_factory=list)
    bounds: list[Any] = dataclasses.field(default_factory=list)
    fixed: list[bool] = dataclasses.field(default_factory=list)
    auxdata: list[float] = dataclasses.field(default_factory=list)
    sigmas: list[float] = dataclasses.field(default_factory=list)
    factors: list[float] = dataclasses.field(default_factory=list)
    offsets: dict[str, int] = dataclasses.field(default_factory=dict)  # A staterror's, by channel.

    @property
    def is_binned(self) -> bool:
        return self.kind in ("shapefactor", "shapesys", "staterror")

    def extend(self, fixed: list[bool], init: float = 1.0) -> None:
        self.inits += [init] * len(fixed)
        self.bounds += [_DEFAULT_BOUNDS[self.kind]] * len(fixed)
        self.fixed += fixed


def _add_factors(groups: dict[str, Group], channel: Channel) -> None:
    bins = len(channel.observed)
    sums: dict[str, np.ndarray] = {}
    for s, sample in enumerate(channel.samples):
        for kind, name, errors, position in sample.factors:
            path = f"{channel.path}/samples/{s}/modifiers/{position}"
            group = groups.get(name) or groups.setdefault(name, Group(kind, path))
            if group.kind != kind or (kind == "shapesys" and group.path != path):
                raise fault(
                    path, f"this {kind} cannot share {name!r} with the {group.kind} {group.path}"
                )
            if errors is None:
                size = bins if group.is_binned else 1
                if not group.inits:
                    group.extend([False] * size)
                if len(group.inits) != size:
                    raise fault(path, f"{name!r} has {len(group.inits)} bins at {group.path}")
            elif kind == "staterror":
                sums[name] = sums.get(name, 0.0) + np.array([sample.nominal, errors**2])
            else:
                known = (sample.nominal > 0) & (errors > 0)
                counts = np.divide(sample.nominal, errors, out=np.ones(bins), where=known) ** 2
                group.extend((~known).tolist())
                group.auxdata, group.factors = counts.tolist(), counts.tolist()
    for name, (total, variance) in sums.items():
        group, known = groups[name], (total > 0) & (variance > 0)
        group.offsets[channel.name] = len(group.inits)
        group.extend((~known).tolist())
        group.auxdata += [1.0] * bins
        group.sigmas += np.divide(variance**0.5, total, out=np.ones(bins), where=known).tolist()


def _asked_for(channels: list[Channel]) -> dict[str, Group]:
    groups: dict[str, Group] = {}
    for channel in channels:
        for s, sample in enumerate(channel.samples):
            for positions, _ in (sample.histosys, sample.normsys):
                for name in positions.keys() - groups.keys():
                    path = f"{channel.path}/samples/{s}/modifiers/{positions[name]}"
                    groups[name] = Group(_INTERPOLATED, path, auxdata=[0.0], sigmas=[1.0])
                    groups[name].extend([False], 0.0)
    for channel in channels:
        _add_factors(groups, channel)
    return groups


def _configure(group: Group, setting: dict[str, Any], path: str) -> None:
    size, owner = len(group.inits), repr(setting["name"])
    for key in ("inits", "bounds", "auxdata", "sigmas", "factors"):
        if key in setting:
            if not getattr(group, key):
                raise fault(f"{path}/{key}", f"{owner} is a {group.kind}, which has no {key}")
            require_length(setting[key], size, f"{path}/{key}", owner)
            setattr(group, key, list(setting[key]))
    if group.factors and min(group.auxdata) < 0:
        raise fault(f"{path}/auxdata", "a count cannot be negative")
    if "fixed" in setting:
        group.fixed = [setting["fixed"]] * size
    for i, (low, high) in enumerate(group.bounds):
        if not low <= high:
            raise fault(f"{path}/bounds/{i}", f"{low:g} and {high:g} are not in order")
        if "inits" not in setting and not group.fixed[i]:
            group.inits[i] = min(max(group.inits[i], low), high)
        if not (low <= group.inits[i] <= high or group.fixed[i]):
            raise fault(
                f"{path}/inits/{i}", f"{group.inits[i]:g} is outside the bounds {low:g} to {high:g}"
            )
        group.fixed[i] |= low == high


def spare_groups(groups: dict[str, Group]) -> dict[str, Group]:
    """Constrained parameters without an effect, which round up the number of each kind.

    Patches that differ by a modifier or two then share their compiled code.
    """
    spare, unused = {}, max(groups, key=len)
    for kind, key in ("staterror", "sigmas"), ("shapesys", "factors"):
        count = sum(len(getattr(group, key)) for group in groups.values())
        if count > 2 * _ROUND and (size := -count % _ROUND):
            group = spare[f"{unused} {kind}"] = Group(kind, "", auxdata=[1.0] * size)
            group.extend([False] * size)
            setattr(group, key, [1.0] * size)
    return spare


def parameter_groups(
    channels: list[Channel], config: dict[str, Any], path: str, poi: str | None
) -> tuple[dict[str, Group], str]:
    """The groups, with the parameter of interest first and the others by name; and its name."""
    groups = _asked_for(channels)
    chosen = config["poi"] if poi is None else poi
    if chosen and chosen not in groups:
        if poi is not None:
            raise unknown_name(poi, "a parameter of the workspace", sorted(groups))
        raise fault(
            f"{path}/poi",
            f"no modifier has the parameter of interest {chosen!r}: apply a signal patch, name "
            "another with poi, or give an empty poi for the background alone",
        )
    if chosen and len(groups[chosen].inits) > 1:
        raise fault(f"{path}/poi", f"{chosen!r} has several bins, so it cannot be the poi")
    if chosen and groups[chosen].kind in ("normfactor", "shapefactor"):
        groups[chosen].bounds = [(0.0, np.inf)]  # The format's default of 10 would hide limits.

    settings = config["parameters"]
    positions = by_name(settings, f"{path}/parameters")
    if "lumi" in groups and groups["lumi"].kind == "lumi":
        setting = settings[positions["lumi"]] if "lumi" in positions else {}
        if not {"auxdata", "sigmas"} <= setting.keys():
            raise fault(f"{path}/parameters", "the lumi modifier needs its auxdata and sigmas here")
        lumi = groups["lumi"]
        lumi.inits, lumi.auxdata, lumi.sigmas = setting["auxdata"][:1], [1.0], [1.0]
    for name, position in positions.items():
        if name in groups:  # Backgrounds are published with the settings of their signals.
            _configure(groups[name], settings[position], f"{path}/parameters/{position}")
    return {name: groups[name] for name in sorted(groups, key=lambda n: (n != chosen, n))}, chosen
