"""Shared by the tests and the docstring examples."""

import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import jaxlim as jl
from jaxlim._run.programs import IS_TUNED, QUICK_OPTIONS

# Compiling takes most of the tests' time. XLA reads its flags when it is first used.
_flags = (f"--{name}={str(value).lower()}" for name, value in QUICK_OPTIONS.items() if IS_TUNED)
os.environ.setdefault("XLA_FLAGS", " ".join(_flags))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Many processes share a GPU.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _example_names(doctest_namespace):
    doctest_namespace.update(jax=jax, jnp=jnp, np=np, jl=jl)


@pytest.fixture(scope="session")
def published():
    """The folder of published tables and data."""
    if "JAXLIM_DATA" not in os.environ:
        pytest.skip("JAXLIM_DATA does not name the folder of published tables and data")
    return Path(os.environ["JAXLIM_DATA"])


@pytest.fixture(scope="session")
def table(published):
    return lambda name: pd.read_csv(published / "tables" / f"{name}.csv")
