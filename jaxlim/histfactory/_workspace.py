"""Workspaces as models."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxlim._inference.calls import check_option
from jaxlim._model.model import Model
from jaxlim._model.parameter import unknown_name
from jaxlim._options import checks_options
from jaxlim.histfactory._assembly import assemble, merged_arguments, named_arguments
from jaxlim.histfactory._files import Source, label_of, read
from jaxlim.histfactory._likelihood import HISTOSYS_CODES, NORMSYS_CODES
from jaxlim.histfactory._parameters import parameter_groups, spare_groups
from jaxlim.histfactory._patching import Patch, choose, patched, patches_for
from jaxlim.histfactory._samples import Sample, bins_of, parse_channels, parse_sample
from jaxlim.histfactory._schema import WorkspaceForm, by_name, checked


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Workspace:
    """A HistFactory likelihood: ``model``, ``data`` and the name ``poi``, as every method takes.

    ``channels`` gives each channel's slice of ``data["counts"]``. A patch from a patchset leaves
    its ``name``, and its ``values`` by label.
    """

    model: Model
    data: dict[str, np.ndarray]
    poi: str
    channels: dict[str, slice]
    name: str
    values: dict[str, Any]
    _elements: dict[str, list[tuple[str, int]]]

    def tested(self) -> str:
        """``poi``, or an error if there is none that can be tested."""
        if not self.poi:
            raise ValueError("the measurement has no parameter of interest: name one with poi")
        if self.poi not in self.model.layout.names:
            raise ValueError(f"the measurement fixes the parameter of interest {self.poi!r}")
        return self.poi

    def by_modifier(self, params: dict[str, Any]) -> dict[str, list[float]]:
        """A fit's ``params`` and the fixed values, as one list for each modifier's name."""
        values = self.model.constants | params
        found: dict[tuple[str, int], float] = {}
        for name, elements in self._elements.items():
            found.update(zip(elements, np.ravel(values[name]).tolist(), strict=True))
        runs = itertools.groupby(sorted(found), key=lambda element: element[0])
        return {name: [found[element] for element in run] for name, run in runs}

    def __repr__(self) -> str:
        return (
            f"Workspace({len(self.data['counts'])} bins, {len(self.model.start)} free parameters, "
            f"poi={self.poi!r})"
        )


class Background:
    """A workspace's document, whose samples are parsed once for any number of patches."""

    def __init__(
        self, source: Source, measurement: str | None, poi: str | None, histosys: str, normsys: str
    ) -> None:
        check_option("histosys", histosys, HISTOSYS_CODES)
        check_option("normsys", normsys, NORMSYS_CODES)
        self.label, self.document = label_of(source, "workspace"), read(source, "workspace")
        self._measurement, self._poi, self._codes = measurement, poi, (histosys, normsys)
        try:
            channels = checked(WorkspaceForm, self.document)["channels"]
        except ValueError as error:
            raise ValueError(f"{self.label}: {error}") from None
        self._samples: list[tuple[Any, Sample]] = []
        for sample in (sample for channel in channels for sample in channel["samples"]):
            with contextlib.suppress(ValueError):  # It is reported later, unless a patch mends it.
                self._samples.append((sample, parse_sample(sample, "")))

    def workspace(
        self, patches: Sequence[Patch], named: bool = True, spare: bool = False
    ) -> Workspace:
        document = self.document
        for patch in patches:
            document = patched(document, patch)
        try:
            return self._build(checked(WorkspaceForm, document), patches, named, spare)
        except ValueError as error:
            applied = "".join(f" with {patch.name or patch.label}" for patch in patches)
            raise ValueError(f"{self.label}{applied}: {error}") from None

    def _build(
        self, document: Any, patches: Sequence[Patch], named: bool, spare: bool
    ) -> Workspace:
        channels = parse_channels(document, {id(raw): parsed for raw, parsed in self._samples})
        positions = by_name(document["measurements"], "/measurements")
        if self._measurement is not None and self._measurement not in positions:
            raise unknown_name(self._measurement, "a measurement of the workspace", positions)
        position = 0 if self._measurement is None else positions[self._measurement]
        config, path = document["measurements"][position]["config"], f"/measurements/{position}"
        groups, poi = parameter_groups(channels, config, f"{path}/config", self._poi)
        if spare and poi:
            groups |= spare_groups(groups)
        arguments = named_arguments(groups) if named or not poi else merged_arguments(groups, poi)
        model, data = assemble(channels, groups, arguments, self._codes)
        return Workspace(
            model,
            data,
            poi + "[0]" * bool(poi and groups[poi].is_binned),
            bins_of(channels),
            "+".join(patch.name for patch in patches if patch.name),
            {label: value for patch in patches for label, value in patch.values},
            arguments,
        )


def _as_patches(patch: Any, background: Any) -> list[Patch]:
    if isinstance(patch, tuple):
        if len(patch) != 2:
            raise ValueError("a tuple must be (patchset, name): give several patches as a list")
        return [choose(patches_for(background, patch[0]), patch[1])]
    if isinstance(patch, list) and not any(isinstance(item, dict) for item in patch):
        return [each for item in patch for each in _as_patches(item, background)]
    return [Patch(label_of(patch, "patch"), read(patch, "patch"))]


@checks_options
def load(
    path: Source,
    patch: Any = None,
    *,
    measurement: str | None = None,
    poi: str | None = None,
    histosys: str = "code4p",
    normsys: str = "code4",
    named: bool = True,
) -> Workspace:
    """Read a workspace in pyhf's JSON format, from a file, an archive or a parsed document.

    ``patch`` is a JSON Patch, a pair ``(patchset, name)``, or a list of these to apply in turn.
    The first ``measurement`` is the default, and ``poi`` replaces its parameter of interest;
    ``poi=""`` asks for none. ``histosys`` and ``normsys`` name the interpolation codes.
    With ``named=False`` the nuisance parameters form one vector, so that workspaces which differ
    in their names share compiled code.

    >>> mu = {"name": "mu", "type": "normfactor", "data": None}
    >>> error = {"name": "error", "type": "shapesys", "data": [3, 7]}
    >>> samples = [
    ...     {"name": "signal", "data": [12, 11], "modifiers": [mu]},
    ...     {"name": "background", "data": [50, 52], "modifiers": [error]},
    ... ]
    >>> workspace = jl.histfactory.load({
    ...     "channels": [{"name": "region", "samples": samples}],
    ...     "observations": [{"name": "region", "data": [51, 48]}],
    ...     "measurements": [{"name": "search", "config": {"poi": "mu", "parameters": []}}],
    ...     "version": "1.0.0",
    ... })
    >>> workspace.model.layout.names
    ('mu', 'error[0]', 'error[1]')
    """
    background = Background(path, measurement, poi, histosys, normsys)
    applied = [] if patch is None else _as_patches(patch, background.document)
    return background.workspace(applied, named)


@checks_options
def patches(
    path: Source,
    patchset: Source | None = None,
    *,
    measurement: str | None = None,
    poi: str | None = None,
    histosys: str = "code4p",
    normsys: str = "code4",
) -> Iterator[Workspace]:
    """The workspace with each patch of a patchset, which by default lies in the same archive.

    The background is parsed once. Patches with the same parameters share their compiled code.
    """
    background = Background(path, measurement, poi, histosys, normsys)
    found = patches_for(background.document, path if patchset is None else patchset)
    return (background.workspace([patch]) for patch in found.values())
