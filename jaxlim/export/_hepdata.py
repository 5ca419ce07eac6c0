"""Submissions to HEPData, in version 1.1.1 of its YAML schemas."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import pandas as pd
import yaml

from jaxlim._inference.calls import check_option
from jaxlim._model.parameter import unknown_name
from jaxlim._results.cls import BAND
from jaxlim._storage.atomic import PathLike, as_path, write_atomically
from jaxlim.export._tables import Results, rows_of

# HEPData's own limits.
LONGEST_NAME, LONGEST_KEYWORD, MOST_BYTES = 64, 128, 10 * 2**20
_KEYWORDS = "cmenergies", "observables", "reactions", "phrases"
_SHORTEST_ENTRY = len("  - {value: 0}\n")
_TITLES = {"statistic": "test statistic", "critical": "critical value", "cls": "CLs"}


@dataclass(frozen=True)
class Table:
    """Results with what HEPData shows beside them.

    ``at`` is as in `to_pandas`, and ``units`` are by column. ``keywords`` has lists for
    ``"cmenergies"``, ``"observables"``, ``"reactions"`` or ``"phrases"``.

    >>> limits = jl.unified.poisson([0, 6], 3, cl=0.9)
    >>> jl.export.Table(limits, at={"mass": [100, 200]}, units={"mass": "GeV"}).units
    {'mass': 'GeV'}
    """

    results: Results
    _: KW_ONLY
    at: Mapping[str, Any] | None = None
    description: str = ""
    units: Mapping[str, str] = field(default_factory=dict)
    qualifiers: Mapping[str, Any] = field(default_factory=dict)
    keywords: Mapping[str, Sequence[str | float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in "units", "qualifiers", "keywords":
            if not isinstance(value := getattr(self, name), Mapping):
                raise TypeError(f"{name} must be a dict, not a {type(value).__name__}")


def _entry(value: Any) -> str | float:
    """HEPData marks a missing value with a dash, and takes an infinite one as text."""
    if getattr(value, "size", 1) != 1:
        raise ValueError(f"a qualifier or keyword is one text or number, not {value!r:.60}")
    value = value.item() if hasattr(value, "item") else value
    if not isinstance(value, int | float):
        return "-" if value is None else str(value) or "-"
    if math.isfinite(value):
        return value + 0
    return "-" if math.isnan(value) else str(value)


def _spreads(values: pd.DataFrame) -> dict[str, list[tuple[str, Any, Any]]]:
    """For the columns that have errors: their labels, and the shifts down and up."""
    spreads: dict[str, list[tuple[str, Any, Any]]] = {}
    if BAND[0] in values:
        low2, low1, median, high1, high2 = (values[name] for name in BAND)
        spreads["expected"] = [
            ("1 s.d.", low1 - median, high1 - median),
            ("2 s.d.", low2 - median, high2 - median),
        ]
    if "minus" in values:
        spreads["value"] = [("total", -values["minus"], values["plus"])]
    if "error" in values:
        spreads["value"] = [("total", -values["error"], values["error"])]
    for name in values:
        if f"{name}_error" in values and name not in BAND:
            error = values[f"{name}_error"]
            spreads[name] = [("numerical", -error, error)]
    return spreads


def _entries(column: pd.Series, spreads: list[tuple[str, Any, Any]]) -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = [{"value": _entry(value)} for value in column.tolist()]
    for label, downs, ups in spreads:
        for entry, down, up in zip(entries, downs.tolist(), ups.tolist(), strict=True):
            # HEPData refuses errors that are all zero.
            if (down or up) and math.isfinite(up - down) and not isinstance(entry["value"], str):
                sides = {"asymerror": {"minus": down, "plus": up}}
                error = {"symerror": up} if down == -up else sides
                entry.setdefault("errors", []).append(error | {"label": label})
    return entries


def _data(table: Table, keys: pd.DataFrame, values: pd.DataFrame) -> dict[str, Any]:
    for name in table.units.keys() - {*keys, *values}:
        raise unknown_name(name, "a column of the table", [*keys, *values])
    qualifiers, spreads = {}, _spreads(values)
    hidden = {"ok", "toys", "minus", "plus", "error", *(n for n in values if n.endswith("_error"))}
    hidden |= set(BAND) - {"expected"}
    for name in {"parameter", "quantity", "cl", "count", "empty", "pieces", "status"} & set(values):
        if values[name].nunique(dropna=False) == 1:
            hidden.add(name)
            qualifiers[name] = values[name].fillna(0).iloc[0]
    qualifiers = {k: v for k, v in sorted(qualifiers.items()) if v} | dict(table.qualifiers)
    shown = [name for name in values if name not in hidden]
    # A band that reaches infinity cannot be an error, so its edges get their own columns.
    if BAND[0] in values and (values[list(BAND)].abs() == math.inf).any(axis=None):
        shown += [name for name in BAND if name != "expected"]
    if len(values) * (len(shown) + keys.shape[1]) * _SHORTEST_ENTRY > MOST_BYTES:
        raise _too_large(len(values))

    def header(name: str, title: str, like: str = "") -> dict[str, str]:
        unit = table.units.get(name, table.units.get(like))
        return {"name": title} | ({"units": str(unit)} if unit else {})

    def dependent(name: str) -> dict[str, Any]:
        is_end = "upper" in values and name in ("lower", "estimate", *BAND)
        notes = dict(qualifiers)
        if "expected" in values and name in ("upper", "cls", "pvalue", "expected"):
            notes["Limit"] = "Expected" if name == "expected" else "Observed"
        return {
            "header": header(name, _TITLES.get(name, name), "upper" * is_end),
            "qualifiers": [{"name": str(k), "value": _entry(v)} for k, v in notes.items()],
            "values": _entries(values[name], spreads.get(name, [])),
        }

    return {
        "independent_variables": [
            {"header": header(name, name), "values": _entries(keys[name], [])} for name in keys
        ],
        "dependent_variables": [dependent(name) for name in shown],
    }


def _too_large(rows: int) -> ValueError:
    return ValueError(
        f"a table of {rows:,} rows exceeds HEPData's limit of {MOST_BYTES:,} bytes: use a coarser "
        "grid, or one table for each level"
    )


def _keywords(table: Table) -> list[dict[str, Any]]:
    found = []
    for name, given in table.keywords.items():
        check_option("a keyword", name, _KEYWORDS)
        values = [_entry(v) for v in ([given] if isinstance(given, str | int | float) else given)]
        if any(len(str(value)) > LONGEST_KEYWORD for value in values):
            raise ValueError(f"a value of {name!r} can have at most {LONGEST_KEYWORD} characters")
        if name == "cmenergies" and any(isinstance(value, str) for value in values):
            raise ValueError(f"cmenergies must be numbers, in GeV, not {given!r}")
        found.append({"name": name, "values": values})
    return found


def _dump(*documents: Any) -> bytes:
    options: dict[str, Any] = {"default_flow_style": None, "sort_keys": False}
    return yaml.dump_all(documents, Dumper=yaml.CSafeDumper, **options).encode()


def to_hepdata(
    tables: Mapping[str, Results | Table], folder: PathLike, *, comment: str = ""
) -> None:
    """Write ``submission.yaml``, and a data file for each of the named tables, into ``folder``.

    >>> import tempfile, os
    >>> scan = jl.profile.scan(jl.models.gaussian(), {"x": 0}, "mu", [0, 1, 2])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     jl.export.to_hepdata({"Likelihood scan": scan}, folder)
    ...     print(sorted(os.listdir(folder)))
    ['submission.yaml', 'table_1.yaml']
    """
    if not isinstance(tables, Mapping) or not tables:
        raise TypeError('give the tables by name, such as {"Limits": result}')
    documents: list[dict[str, Any]] = [{"comment": str(comment) or "Computed with jaxlim."}]
    folder, files = as_path(folder), {}
    for number, (name, given) in enumerate(tables.items(), 1):
        if not isinstance(name, str) or not 0 < len(name) <= LONGEST_NAME:
            raise ValueError(f"a table's name needs 1 to {LONGEST_NAME} characters, not {name!r}")
        table, file = given if isinstance(given, Table) else Table(given), f"table_{number}.yaml"
        keys, values, methods = rows_of(table.results, table.at)
        description = " ".join(filter(None, [str(table.description), *methods])) or str(name)
        documents.append(
            {
                "name": str(name),
                "description": description,
                "keywords": _keywords(table),
                "data_file": file,
            }
        )
        files[file] = _dump(_data(table, keys, values))
        if len(files[file]) > MOST_BYTES:
            raise _too_large(len(values))
    folder.mkdir(parents=True, exist_ok=True)
    for file, content in (files | {"submission.yaml": _dump(*documents)}).items():
        write_atomically(folder / file, content)
    if earlier := sorted({path.name for path in folder.glob("table_*.yaml")} - files.keys()):
        text = f"HEPData will refuse {folder} while it holds the earlier {', '.join(earlier)}"
        warnings.warn(text, stacklevel=2)
