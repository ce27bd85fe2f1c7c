"""How often check() flags a correct model, and how often it finds and mends a planted fault.

    python benchmarks/checks_simulation.py [false-alarms] [faults] [--scale 1] [--only WORD]

Every table is drawn from a seed of its own, so the output is the same on every run.
"""

import argparse
import sys
import warnings
import zlib
from collections import Counter
from pathlib import Path

import numpy as np

import deviance as dv

sys.path[:0] = [str(Path(__file__).parents[1] / "tests"), str(Path(__file__).parents[1] / "tests" / "diagnostics")]

from planted import CORRECT, FAINT, FAULTS, mended  # noqa: E402

RUNS = {50: 60, 200: 40, 1000: 40, 10_000: 10, 100_000: 3}  # for each model


def seed_of(*words):
    return zlib.crc32(repr(words).encode())


def false_alarms(scale, only):
    """Each correct model, with a group and a time that have no effect."""
    runs = {n: max(round(count * scale), 1) for n, count in RUNS.items()}
    print("| model | " + " | ".join(f"{n:,} rows" for n in runs) + " | all |\n" + "| --- " * (len(runs) + 2) + "|")
    flagged, made, by_check, unfitted = Counter(), Counter(), Counter(), 0
    for name, case in ((name, case) for name, case in CORRECT.items() if only in name):
        for n, count in runs.items():
            for run in range(count):
                data = case.data(n, seed_of(name, n, run)).assign(site=np.arange(n) // 5, day=np.arange(n))
                try:
                    fit = case.fit(data)
                except dv.ConvergenceError:
                    unfitted += 1
                    continue
                flags = fit.check(group="site", time="day").flags
                by_check.update((flag, n) for flag in flags)
                for key in ((name, n), (name, "all"), ("all", n), ("all", "all")):
                    made[key] += 1
                    flagged[key] += bool(flags)
        cells = " | ".join(f"{flagged[name, n]}/{made[name, n]}" for n in runs)
        print(f"| {name} | {cells} | {flagged[name, 'all'] / made[name, 'all']:.1%} |", flush=True)
    totals = (f"{flagged['all', n] / made['all', n]:.1%} of {made['all', n]:,}" for n in (*runs, "all"))
    print(f"| **all** | {' | '.join(totals)} |\n\n{unfitted} tables had no fit and were left out.\n")
    print("| check | " + " | ".join(f"{n:,} rows" for n in runs) + " |\n" + "| --- " * (len(runs) + 1) + "|")
    for check in sorted({check for check, _ in by_check}):
        print(f"| {check} | " + " | ".join(f"{by_check[check, n] / made['all', n]:.1%}" for n in runs) + " |")


def faults(scale, only):
    count = max(round(100 * scale), 1)
    print(f"\n{count} tables of 500 rows for each fault.\n")
    print("| fault | check | flagged | named first | remedy offered | remedy clears it |\n" + "| --- " * 6 + "|")
    for fault in (fault for fault in FAULTS + FAINT if only in fault.name):
        flagged = first = offered = cleared = 0
        for run in range(count):
            fit = fault.fit(fault.data(500, seed_of(fault.name, run)))
            checks = fit.check(**fault.options)
            flagged += fault.check in checks.flags
            first += checks.flags[:1] == [fault.check]
            if remedy := checks[fault.check].remedy:
                offered += 1
                cleared += fault.check not in mended(fit, remedy).check(**fault.options).flags
        mending = f"{cleared}/{offered}" if offered else ""
        print(f"| {fault.name} | `{fault.check}` | {flagged} | {first} | {offered} | {mending} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["false-alarms", "faults"])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of runs")
    parser.add_argument("--only", default="", help="only the models or faults whose name has this word")
    options = parser.parse_args()
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", dv.DevianceWarning)
    for table in options.tables:
        {"false-alarms": false_alarms, "faults": faults}[table](options.scale, options.only)
