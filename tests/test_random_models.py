"""A quick sample of the random models. `python -m random_models` runs them all."""

import pytest
from random_models import bayesian
from random_models.likelihood import FAMILIES

# Kinds that share a function share its compilation. The high seeds once gave wrong answers.
SAMPLE = {
    "on-off: fit": range(20),
    "on-off: profile": range(20),
    "on-off: cls": range(20),
    "on-off: MINOS": range(5),
    "negative signal: profile": range(20),
    "correlated: profile": range(12),
    "correlated: cls": [10045],
    "efficiency, unimodal: cls": [40111],
    "flat: fit": [0, 1, 16],
    "flat: profile": [0, 15, 17],
    "flat: cls": range(3),
    "morphed: profile": [0, 1, 13, 40019],
    "morphed: cls": [0, 5, 19, 40002],
    "bump: fit": range(5),
    "bump: profile": [0, 1, 2, 50091],
}


@pytest.mark.parametrize("family", SAMPLE)
def test_random_cases_are_right(family):
    assert [seed for seed in SAMPLE[family] if FAMILIES[family](seed) != "right"] == []


@pytest.mark.parametrize(
    ("family", "seeds"),
    [
        ("counting", range(12)),
        ("on/off", range(8)),
        ("region", [10007]),
        ("kinked nuisance in a batch", [1011, 1012]),
    ],
)
def test_random_posteriors_are_right(family, seeds):
    assert [seed for seed in seeds if bayesian.FAMILIES[family](seed) != "right"] == []
