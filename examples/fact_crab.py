"""The Crab Nebula's gamma-ray spectrum from FACT's on/off counts, with a background in each bin.

Data: the FACT collaboration's open sample, as reduced by Nigro et al., A&A 625, A10 (2019).

Usage: JAXLIM_DATA=FOLDER python examples/fact_crab.py [PLOT]
"""

import argparse
import itertools
import os
import time
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import yaml
from jax import Array

import jaxlim as jl

MISSING = """Set JAXLIM_DATA to a folder whose data/crab_fact holds crab_fact.csv (the counts),
crab_fact_response.npz, fit_fact.yaml and contours_fact.yaml. The spectra and results behind them
are published in the GitHub repository open-gamma-ray-astro/joint-crab."""
CREDIT = "Data: FACT collaboration; Nigro et al., A&A 625, A10 (2019)"

LABELS = {"amplitude": "Amplitude (1e-12 / cm² / s / TeV)", "index": "Index", "beta": "Curvature β"}
IN_FILES = {"amplitude": ("amplitude", 1e12), "index": ("alpha", 1.0), "beta": ("beta", 1.0)}
NODES, WEIGHTS = np.polynomial.legendre.leggauss(2)


def crab(
    amplitude: Array,
    index: Array,
    beta: Array,
    background: Array,
    edges: Array,
    response: Array,
    alpha: Array,
) -> dict[str, Any]:
    """The flux is amplitude E^(-index - beta log10 E), with E in TeV."""
    low, width = jnp.log(edges[:-1, None]), jnp.diff(jnp.log(edges))[:, None]
    log_energy = low + width * (NODES + 1) / 2
    shape = jnp.exp((1 - index - beta * log_energy / np.log(10)) * log_energy)
    signal = 1e-12 * amplitude * response @ ((shape * width / 2) @ WEIGHTS)
    return {"on": jl.Poisson(signal + alpha * background), "off": jl.Poisson(background)}


def load(folder: Path) -> tuple[jl.Model, dict]:
    bins = np.genfromtxt(folder / "crab_fact.csv", delimiter=",", names=True)
    with np.load(folder / "crab_fact_response.npz") as instrument:
        model = jl.Model(
            crab,
            amplitude=jl.Parameter(10.0, lower=0),
            # These bounds lie over 7 errors out, and spare the regions spectra that overflow.
            index=jl.Parameter(2.0, lower=0, upper=5),
            beta=jl.Parameter(0.0, lower=-2, upper=3),
            background=jl.Parameter(bins["n_off"] + 1, lower=0),
            edges=instrument["e_true_edges_tev"],
            response=instrument["response_cm2_s"],
            alpha=bins["alpha"],
        )
    return model, {"on": bins["n_on"], "off": bins["n_off"]}


def published_fit(folder: Path) -> dict[str, np.ndarray]:
    """Each parameter's value and error."""
    rows = yaml.safe_load((folder / "fit_fact.yaml").read_text())["parameters"]
    found = {row["name"]: np.array([row["value"], row["error"]], float) for row in rows}
    return {name: found[key] * unit for name, (key, unit) in IN_FILES.items()}


def published_contour(folder: Path, pair: tuple[str, str]) -> np.ndarray:
    keys, units = zip(*map(IN_FILES.get, pair), strict=True)
    contour = yaml.safe_load((folder / "contours_fact.yaml").read_text())[
        "_".join(["contour", *keys])
    ]
    return np.array([contour[key] for key in keys], float).T * units


def plot(model: jl.Model, data: dict, best: jl.Fit, folder: Path, path: Path) -> None:
    from matplotlib.figure import Figure

    figure, reference = Figure(figsize=(12, 4.2), layout="constrained"), published_fit(folder)
    for axes, pair in zip(figure.subplots(1, 3), itertools.combinations(LABELS, 2), strict=True):
        axes.plot(*published_contour(folder, pair).T, "o", color="C1", label="Published")
        axes.plot(*(reference[name][0] for name in pair), "o", color="C1")
        region = jl.profile.region(model, data, pair, cl=jl.sigma(1), search="local")
        for contour in region.contours:
            axes.plot(*contour.T, color="C0", label="jaxlim, 68 %")
        axes.plot(*(best.params[name] for name in pair), "+", color="C0", markersize=12)
        axes.set(xlabel=LABELS[pair[0]], ylabel=LABELS[pair[1]])
    axes.legend()
    figure.suptitle(f"The Crab Nebula's spectrum. {CREDIT}")
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("plot", nargs="?", type=Path, default=Path(), help="a file or a folder")
    path = parser.parse_args().plot
    folder = Path(os.environ.get("JAXLIM_DATA", "")) / "data" / "crab_fact"
    if "JAXLIM_DATA" not in os.environ or not folder.is_dir():
        raise SystemExit(MISSING)
    start = time.perf_counter()
    model, data = load(folder)
    best = jl.fit(model, data)
    print(CREDIT)
    for name, (value, error) in published_fit(folder).items():
        print(
            f"{name} = {best.params[name]:.3f} +- {best.errors[name]:.3f}; published "
            f"{value:.3f} +- {error:.3f}; {(best.params[name] - value) / error:+.1%} of the error"
        )
    path = path / "fact_crab.png" if path.is_dir() else path
    plot(model, data, best, folder, path)
    print(f"Wrote {path}; {time.perf_counter() - start:.0f} s in all")


if __name__ == "__main__":
    main()
