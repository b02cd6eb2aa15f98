"""Each problem at its own `tol`, for three seeds: `python benchmarks/gallery.py [NAME ...]`."""

import resource
import sys
import warnings

import numpy as np
import truth
from workers import run_all, serve

SEEDS = (0, 1, 2)


def measure(name, seed):
    import pinn

    warnings.simplefilter("ignore")
    case = truth.load(name)
    solution = pinn.solve(case.problem, seed=seed, **truth.settings(case))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    points = truth.grid(case.problem)
    if hasattr(case, "scored"):
        points = {axis: values[case.scored(**points)] for axis, values in points.items()}
    rows = truth.errors(solution, points, case.reference(**points))
    return {
        "tol": case.tol,
        "l2": max(error / size for error, size, _ in rows.values() if size),
        "error": truth.over_spread(solution, rows),
        "estimate": solution.error_estimate,
        "status": solution.status,
        "time": solution.stats["time"],
        "compiling": solution.stats["compile_time"],
        "memory": memory,
    }


if __name__ == "__main__":
    serve(measure)
    names = sys.argv[1:] or truth.NAMES
    results = run_all(__file__, [(name, seed) for name in names for seed in SEEDS])
    print("| Problem | `tol` | Relative L2 | Over spread | Estimate | Status | Seconds | GiB |")
    print("|---" * 8 + "|")
    for name in names:
        runs = [next(results) for _ in SEEDS]
        column = {key: [run[key] for run in runs] for key in runs[0]}
        cells = [
            f"`{name}`",
            *(f"{max(column[key]):.1e}" for key in ("tol", "l2", "error", "estimate")),
            ", ".join(sorted(set(column["status"]))),
            f"{np.median(column['time']):.0f} ({np.median(column['compiling']):.0f})",
            f"{max(column['memory']):.1f}",
        ]
        print("| " + " | ".join(cells) + " |", flush=True)
