"""Check random cases, and print the counts and the seeds of the failures."""

import argparse
import collections
import importlib
import re
import time
import warnings

import jaxlim as jl
from random_models import MODULES, VERDICTS


def report(name, seeds, more=""):
    right, wrong, flagged, ill_posed = (len(seeds[verdict]) for verdict in VERDICTS)
    posed = right + wrong + flagged
    print(f"{name:44}{posed + ill_posed:7}{posed:12}{wrong:7}{flagged:9}{more}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", default=MODULES, help=", ".join(MODULES))
    parser.add_argument("--cases", type=int, default=100, help="for each family")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--only", default="", help="a regular expression for the families' names")
    options = parser.parse_args()
    warnings.simplefilter("ignore", jl.NumericalWarning)
    print(f"{'':44}  cases  well-posed  wrong  flagged  CPU s")
    everything = collections.defaultdict(list)
    for module in options.modules:
        for name, check in importlib.import_module(f"random_models.{module}").FAMILIES.items():
            if not re.search(options.only, name):
                continue
            seeds, start = {verdict: [] for verdict in VERDICTS}, time.process_time()
            for seed in range(options.first, options.first + options.cases):
                seeds[verdict := check(seed)].append(seed)
                everything[verdict].append(seed)
            failures = "".join(f"  {v}: {seeds[v]}" for v in ("wrong", "flagged") if seeds[v])
            report(f"{module}: {name}", seeds, f"{time.process_time() - start:7.1f}{failures}")
    report("all", everything)
    return bool(everything["wrong"])


if __name__ == "__main__":
    raise SystemExit(main())
