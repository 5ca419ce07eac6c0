"""From checked channels and parameters to a model and its data."""

import functools
from typing import Any

import numpy as np

from jaxlim._model.model import MOST_PARAMETERS, Model
from jaxlim._model.parameter import Parameter
from jaxlim.histfactory._likelihood import (
    COUNTS,
    GAUSSIAN,
    POISSON,
    TABLES,
    Function,
    Tables,
    WorkspaceModel,
)
from jaxlim.histfactory._parameters import Group
from jaxlim.histfactory._samples import Channel, bins_of
from jaxlim.histfactory._schema import fault

LARGEST_TABLE = 200_000_000  # Numbers.
MOST_FACTORS = 64

Elements = list[tuple[str, int]]  # Scalar parameters, by group and place in it.


def _size_class(count: int) -> int:
    """Patches differ by a few modifiers, and share their compiled code if the sizes agree."""
    return count if count <= 8 else count + -count % 16


def _zeros(*shape: int) -> np.ndarray:
    if np.prod(shape, dtype=float) > LARGEST_TABLE:
        raise ValueError(
            f"the modifiers of one kind need a table of {' x '.join(map(str, shape))} numbers; "
            f"the limit is {LARGEST_TABLE:,}"
        )
    return np.zeros(shape)


@functools.cache
def _matching() -> np.ndarray:
    """From two derivatives and the value at -1 and 1 to the six coefficients of code 4."""
    powers = [np.polynomial.Polynomial.basis(k) for k in range(1, 7)]
    return np.linalg.inv([[p.deriv(n)(x) for p in powers] for n in range(3) for x in (-1, 1)])


def _coefficients(logs: np.ndarray) -> np.ndarray:
    """For the logarithms (modifiers, low and high, samples)."""
    logs = logs.transpose(1, 2, 0)
    ends = np.exp(logs)
    slopes = np.array([-1, 1])[:, None, None] * logs * ends
    conditions = np.concatenate([np.expm1(logs), slopes, logs**2 * ends])
    return np.einsum("kc,csm->ksm", _matching(), conditions, order="C")


def _odd_and_even(changes: np.ndarray) -> np.ndarray:
    low, high = changes[:, 0], changes[:, 1]
    return 0.5 * np.concatenate([high - low, high + low])


def tables_and_data(
    channels: list[Channel], groups: dict[str, Group], order: Elements, codes: tuple[str, str]
) -> tuple[Tables, dict[str, np.ndarray]]:
    place, one = {element: i for i, element in enumerate(order)}, len(order)
    samples = [sample for channel in channels for sample in channel.samples]
    counts = np.concatenate([channel.observed for channel in channels])
    depth, bins = max(len(channel.samples) for channel in channels), len(counts)

    def rows_of(kind: str) -> tuple[dict[str, int], np.ndarray]:
        names = sorted(set().union(*(getattr(sample, kind).positions for sample in samples)))
        indices = np.full(_size_class(len(names)), one, np.int32)
        indices[: len(names)] = [place[name, 0] for name in names]
        return {name: row for row, name in enumerate(names)}, indices

    (shape_rows, histosys), (norm_rows, normsys) = rows_of("histosys"), rows_of("normsys")
    shifts = _zeros(len(histosys), 2, depth, bins)
    logs = _zeros(len(normsys), 2, _size_class(len(samples)))
    most = max(len(sample.factors) for sample in samples) + bool(norm_rows)
    if most > MOST_FACTORS:
        raise ValueError(f"a sample has {most} factors; the limit is {MOST_FACTORS}")
    nominal, factors = _zeros(depth, bins), _zeros(most, depth, bins).astype(np.int32) + one
    column = 0
    for channel, span in zip(channels, bins_of(channels).values(), strict=True):
        for s, sample in enumerate(channel.samples):
            nominal[s, span] = sample.nominal
            rows = [shape_rows[name] for name in sample.histosys.positions]
            shifts[rows, :, s, span] = sample.histosys.values - sample.nominal
            rows = [norm_rows[name] for name in sample.normsys.positions]
            logs[rows, :, column] = np.log(sample.normsys.values[..., 0])
            if rows:
                factors[-1, s, span] = one + 1 + column
            for k, (_, name, _, _) in enumerate(sample.factors):
                first = groups[name].offsets.get(channel.name, 0)
                size = len(channel.observed) if groups[name].is_binned else 1
                factors[k, s, span] = [place[name, first + i] for i in range(size)]
            column += 1
        empty = ~(nominal[:, span].any(axis=0) | shifts[..., span].any(axis=(0, 1, 2)))
        for i in np.flatnonzero(empty & (channel.observed > 0)):
            raise fault(
                f"{channel.observation_path}/{i}",
                f"bin {i} of {channel.name!r} has a count, but every sample is empty there",
            )

    def constraints(key: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        chosen = [(name, group) for name, group in groups.items() if getattr(group, key)]
        return (
            np.array([place[n, i] for n, g in chosen for i in range(len(g.inits))], np.int32),
            np.array([value for _, group in chosen for value in getattr(group, key)]),
            np.array([value for _, group in chosen for value in group.auxdata]),
        )

    gaussian, sigmas, measured = constraints("sigmas")
    poisson, scales, counted = constraints("factors")
    tables = Tables(
        histosys_code=codes[0],
        normsys_code=codes[1],
        nominal=nominal,
        histosys=histosys,
        shifts=_odd_and_even(shifts).reshape(-1, depth * bins),
        normsys=normsys,
        logs=_odd_and_even(logs),
        coefficients=_coefficients(logs),
        factors=factors,
        gaussian=gaussian,
        sigmas=sigmas,
        poisson=poisson,
        scales=scales,
    )
    data = {COUNTS: counts, GAUSSIAN: measured, POISSON: counted}
    return tables, {key: values for key, values in data.items() if values.size}


def named_arguments(groups: dict[str, Group]) -> dict[str, Elements]:
    """A vector with both fixed and free bins becomes one scalar for each bin."""
    arguments: dict[str, Elements] = {}
    for name, group in groups.items():
        elements = [(name, i) for i in range(len(group.inits))]
        parts = {name: elements}
        if len(set(group.fixed)) > 1:
            parts = {f"{name}_bin_{i}": [element] for i, element in enumerate(elements)}
        for part in parts:
            if part == TABLES or (part != name and part in groups):
                raise fault(group.path, f"the name {part!r} is taken: rename the modifier")
        arguments |= parts
    return arguments


def merged_arguments(groups: dict[str, Group], poi: str) -> dict[str, Elements]:
    """Without the names of the nuisance parameters, which patches often change."""
    others = [(n, i) for n, group in groups.items() if n != poi for i in range(len(group.inits))]
    free = [(name, i) for name, i in others if not groups[name].fixed[i]]
    fixed = [(name, i) for name, i in others if groups[name].fixed[i]]
    parts = {poi: [(poi, 0)], f"beside {poi}": free, f"fixed beside {poi}": fixed}
    return {name: elements for name, elements in parts.items() if elements}


def assemble(
    channels: list[Channel],
    groups: dict[str, Group],
    arguments: dict[str, Elements],
    codes: tuple[str, str],
) -> tuple[Model, dict[str, np.ndarray]]:
    if sum(len(group.inits) for group in groups.values()) > MOST_PARAMETERS:
        raise ValueError(f"a workspace can have at most {MOST_PARAMETERS:,} parameters")
    free: dict[str, Any] = {}
    fixed = {}
    for name, elements in arguments.items():
        owner, first = elements[0]
        numbers = np.array([(groups[n].inits[i], *groups[n].bounds[i]) for n, i in elements])
        is_vector = len(elements) > 1 or (name == owner and groups[owner].is_binned)
        init, lower, upper = numbers.T if is_vector else numbers[0]
        if groups[owner].fixed[first]:
            fixed[name] = init
        else:
            free[name] = Parameter(init, lower=lower, upper=upper)
    names = (*free, *fixed)
    order = [element for name in names for element in arguments[name]]
    tables, data = tables_and_data(channels, groups, order, codes)
    model = WorkspaceModel(Function(names), **free, **fixed, **{TABLES: tables})
    return model.with_options(unimodal=True), data
