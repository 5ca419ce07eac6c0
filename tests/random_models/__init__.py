"""Seeded random models, on which each method is checked against an independent computation.

Each module in ``MODULES`` has ``FAMILIES``: by name, functions from a seed to one of ``VERDICTS``.
Run them with ``PYTHONPATH=tests python -m random_models``.
"""

MODULES = ("likelihood", "bayesian", "neyman")

# Of a well-posed case: right, wrong with .ok true, or flagged. An ill-posed case that gives a wrong
# number with .ok true is wrong too.
VERDICTS = ("right", "wrong", "flagged", "ill-posed")
