"""The time of check() on 1,000 rows, and on a million in multiples of the fit's own time.

    python benchmarks/checks.py [--cpu]

Each figure is the best of a few runs, after one that imports and compiles. --cpu counts processor time.
"""

import sys
import time
import warnings
from pathlib import Path

import deviance as dv

sys.path[:0] = [str(Path(__file__).parents[1] / "tests"), str(Path(__file__).parents[1] / "tests" / "diagnostics")]

from planted import CORRECT, FAULTS  # noqa: E402

clock = time.process_time if "--cpu" in sys.argv else time.perf_counter
LARGE = ("gaussian", "binomial", "poisson", "gamma", "negative_binomial", "ordinal", "Poisson, 14 coefficients")
LARGE_FAULTS = ("overdispersion: Poisson", "extra zeros: Poisson", "curve: Gaussian", "skew: Gaussian for gamma")


def best(function, runs):
    function()
    times = []
    for _ in range(runs):
        start = clock()
        function()
        times.append(clock() - start)
    return min(times)


if __name__ == "__main__":
    warnings.simplefilter("ignore", dv.DevianceWarning)
    faulty = {fault.name: fault for fault in FAULTS}
    print("| 1,000 rows | median, ms | slowest, ms | the slowest |\n| --- | --- | --- | --- |")
    for title, models in (("correct models", CORRECT), ("planted faults", faulty)):
        times = sorted((1000 * best(case.fit(case.data(1000)).check, 3), name) for name, case in models.items())
        print(f"| {len(times)} {title} | {times[len(times) // 2][0]:.0f} | {times[-1][0]:.0f} | {times[-1][1]} |")
    print("\n| 1,000,000 rows | fit, ms | check, ms | fits |\n| --- | --- | --- | --- |")
    large = {name: CORRECT[name] for name in LARGE} | {n: f for n, f in faulty.items() if n.startswith(LARGE_FAULTS)}
    for name, case in large.items():
        data = case.data(1_000_000)
        data = data.astype(dict.fromkeys(data.select_dtypes("str"), "category"))
        fitting, checking = best(lambda: case.fit(data), 2), best(case.fit(data).check, 2)  # noqa: B023
        print(f"| {name} | {1000 * fitting:.0f} | {1000 * checking:.0f} | {checking / fitting:.1f} |", flush=True)
