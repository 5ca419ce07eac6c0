"""Several models as one, whose log-likelihood is the sum of theirs."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlim._arrays import is_traced, namespace
from jaxlim._model.model import Model, result_of
from jaxlim._model.parameter import Parameter, unknown_name
from jaxlim._options import checks_options

DEEPEST_NESTING = 32

Place = tuple[str, str]  # A model's label, and the name of one of its arguments.


class _Part(NamedTuple):
    label: str
    function: Callable[..., Mapping[str, Any]]
    names: tuple[tuple[str, str], ...]  # Each argument's own name, and its name in the joint model.


@dataclass(frozen=True)  # Equal joints share their compiled code.
class _Joint:
    parts: tuple[_Part, ...]
    depth: int

    def __call__(self, /, **arguments: Any) -> dict[str, Any]:
        distributions = {}
        for label, function, names in self.parts:
            given = {name: arguments[outer] for name, outer in names}
            own = result_of(function, given, f"the function of {label!r}")
            for key, distribution in own.items():
                distributions[f"{label}.{key}"] = distribution
        return distributions

    def __repr__(self) -> str:
        return f"joint({', '.join(part.label for part in self.parts)})"


@checks_options
def joint(
    models: Mapping[str, Model], shared: Iterable[str] | Mapping[str, Iterable[str]] = ()
) -> Model:
    """Independent measurements as one model: their log-likelihoods add.

    A name in ``shared`` is one argument of all the models that have it, within the bounds of all.
    Every other parameter, constant and key of the data gets its model's prefix, as in ``"A.b"``.
    Where the names differ, ``shared`` is a dict such as ``{"s": ["A.s", "B.mu"]}``.

    >>> both = jl.joint({"A": jl.models.poisson(b=1), "B": jl.models.poisson(b=1)}, shared=["s"])
    >>> jl.profile.interval(both, {"A.n": 5, "B.n": 3}, "s", cl=0.9)
    s in [1.101, 5.797] at 90 % CL
    """
    _check_models(models)
    depth = 1 + max(
        m.function.depth if isinstance(m.function, _Joint) else 0 for m in models.values()
    )
    if depth > DEEPEST_NESTING:
        raise ValueError(f"joint models nest at most {DEEPEST_NESTING} deep: join them in one call")
    values = {
        (label, name): value
        for label, model in models.items()
        for name, value in model.arguments.items()
    }
    groups = _groups(shared, values, len(models))
    outer = {place: name for name, places in groups.items() for place in places}
    if len(outer) < sum(map(len, groups.values())):
        raise ValueError(f"an argument is shared twice in {shared}")
    arguments = {
        name: _merged(name, {".".join(place): values[place] for place in places})
        for name, places in groups.items()
    }
    names: dict[str, list[tuple[str, str]]] = {label: [] for label in models}
    for place, value in values.items():
        if place not in outer:
            name = outer[place] = ".".join(place)
            if name in arguments:
                raise ValueError(f"the name {name!r} is both shared and {place[0]!r}'s own")
            arguments[name] = value
        names[place[0]].append((place[1], outer[place]))
    parts = (_Part(label, m.function, tuple(sorted(names[label]))) for label, m in models.items())
    # Not declared unimodal: a product of likelihoods with one maximum each can have several.
    return Model(_Joint(tuple(parts), depth), **arguments)


def _check_models(models: Any) -> None:
    if not isinstance(models, Mapping) or not models:
        raise TypeError('joint takes a dict of models by label, such as {"A": first, "B": second}')
    for label, model in models.items():
        if not isinstance(label, str) or not label or set(label) & set(".[]"):
            raise ValueError(f"a label must be a text without dots or brackets, not {label!r}")
        if not isinstance(model, Model):
            raise TypeError(f"{label!r} must be a jl.Model, not {type(model).__name__}")


def _groups(shared: Any, values: Mapping[Place, Any], model_count: int) -> dict[str, list[Place]]:
    """The places of each shared name."""
    groups: dict[str, list[Place]] = {}
    if isinstance(shared, Mapping):
        places = {".".join(place): place for place in values}
        for name, members in shared.items():
            members = (
                list(members)
                if np.iterable(members) and not isinstance(members, str)
                else [members]
            )
            if not isinstance(name, str) or set(name) & set("[]") or not members:
                raise ValueError(f'shared must be like {{"s": ["A.s", "B.mu"]}}, not {shared}')
            for member in (m for m in members if not isinstance(m, str) or m not in places):
                raise unknown_name(member, "an argument of the models", places)
            groups[name] = [places[member] for member in members]
        return groups
    owners: dict[str, list[Place]] = {}
    for place in values:
        owners.setdefault(place[1], []).append(place)
    for name in [shared] if isinstance(shared, str) else shared:
        if name not in owners:
            raise unknown_name(name, "an argument of the models", owners)
        groups[name], (label, _) = owners[name], owners[name][0]
        if len(groups[name]) == 1 < model_count:
            raise ValueError(
                f"only {label!r} has {name!r}, so it is shared with nothing: leave it out, or if "
                f"the names differ write shared={{{name!r}: ['{label}.{name}', ...]}}"
            )
    return groups


def _same(first: Any, second: Any) -> bool:
    """Whether two values agree, as far as they are concrete."""
    (ours, form), (theirs, other_form) = jax.tree.flatten(first), jax.tree.flatten(second)
    return form == other_form and all(  # type: ignore[operator]
        np.shape(a) == np.shape(b) and (is_traced(a, b) or np.array_equal(a, b))
        for a, b in zip(ours, theirs, strict=True)
    )


def _traits(value: Any) -> dict[str, Any]:
    """What the arguments behind one shared name must agree in."""
    if not isinstance(value, Parameter):
        return {"being free": False, "value": value}
    return {
        "being free": True,
        "shape": value.shape,
        "choices": None if value.choices is None else namespace(value.choices).sort(value.choices),
        "period": (value.lower, value.upper) if value.periodic else None,
    }


def _merged(name: str, values: Mapping[str, Any]) -> Any:
    (first_name, first), *others = values.items()
    for other_name, other in others:
        ours, theirs = _traits(first), _traits(other)
        for trait in ours:
            if not _same(ours[trait], theirs[trait]):
                raise ValueError(
                    f"{name!r} cannot be shared: {first_name!r} and {other_name!r} differ in "
                    f"{trait} ({ours[trait]} and {theirs[trait]}). Make them agree with .replace()"
                )
    if not isinstance(first, Parameter) or first.choices is not None:
        return first
    starts, lowers, uppers = zip(
        *((p.init, p.lower, p.upper) for p in values.values()), strict=True
    )
    xp = namespace(starts, lowers, uppers)
    lower, upper = functools.reduce(xp.maximum, lowers), functools.reduce(xp.minimum, uppers)
    if not is_traced(lower, upper) and np.any(lower >= upper):
        ranges = "; ".join(f"{n!r} from {p.lower} to {p.upper}" for n, p in values.items())
        raise ValueError(f"{name!r} cannot be shared: its bounds do not overlap ({ranges})")
    options = {"log": any(p.log for p in values.values()), "periodic": first.periodic}
    start = Parameter(lower=lower, upper=upper, **options).start()
    for own in reversed(starts):
        start = xp.where((own >= lower) & (own <= upper), own, start)
    return Parameter(start, lower=lower, upper=upper, **options)
