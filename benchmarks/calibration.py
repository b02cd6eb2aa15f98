"""The estimate against the true error: `python benchmarks/calibration.py [NAME ...]`.

For each seed, every problem is solved for three tolerances, and cut short twice.
"""

import argparse
import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
import truth
from workers import run_all, serve

SECONDS = 20
RUNS = [(1e-2, None), (1e-4, None), (1e-6, None), (1e-6, 5), (1e-6, 15)]  # tol and max_steps


def measure(name, seeds):
    import pinn

    warnings.simplefilter("ignore")
    case = truth.load(name)
    points = truth.grid(case.problem)
    exact, results = case.reference(**points), []
    for seed in range(seeds):
        for tol, steps in RUNS:
            options = truth.settings(case) | {"tol": tol, "max_steps": steps, "max_time": SECONDS}
            solution = pinn.solve(case.problem, seed=seed, optimizer=pinn.GaussNewton(), **options)
            # What the problem does not fix has no true error, unless only a constant is free.
            loose = [name for name, what in solution.undetermined.items() if "added" not in what]
            rows = truth.errors(
                solution, points, {n: v for n, v in exact.items() if n not in loose}
            )
            rows = rows or truth.errors(solution, points, exact)
            estimate = max(solution.error_estimates[name] for name in rows)
            figures = {"tol": tol, "error": truth.over_spread(solution, rows), "estimate": estimate}
            results.append({"name": name, "seed": seed, "status": solution.status} | figures)
    return results


def draw(runs, path):
    figure, axes = plt.subplots(figsize=(5.5, 5.2), layout="constrained")
    line = np.array([1e-11, 10])
    axes.fill_between(line, line / 3, 3 * line, color="0.9", label="within 3×")
    for label, marker, wanted in (("converged", "o", True), ("not converged", "x", False)):
        chosen = [run for run in runs if (run["status"] == "converged") == wanted]
        errors, estimates = ([run[key] for run in chosen] for key in ("error", "estimate"))
        axes.loglog(errors, estimates, marker, markersize=3.5, alpha=0.7, label=label)
    axes.set(xlabel="true error", ylabel="error_estimate", xlim=line, ylim=line)
    axes.legend(loc="upper left")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    serve(measure)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=truth.NAMES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--draw", action="store_true", help="redraw docs/calibration.png")
    options, runs = parser.parse_args(), []
    for results in run_all(__file__, [(name, options.seeds) for name in options.names]):
        runs += results
        ratios = " ".join(f"{run['estimate'] / run['error']:.2g}" for run in results)
        print(f"{results[0]['name']:20} {ratios}", flush=True)
    judged = [run for run in runs if run["error"] < 0.1]
    ratios = np.array([run["estimate"] / run["error"] for run in judged])
    print(f"{len(runs)} runs, {len(judged)} with an error under 0.1")
    print(f"within 3×: {np.mean((ratios > 1 / 3) & (ratios < 3)):.1%}")
    print(f"too low: {np.sum(ratios <= 1 / 3)}, too high: {np.sum(ratios >= 3)}")
    shares = [run["error"] / run["tol"] for run in runs if run["status"] == "converged"]
    print(f"{len(shares)} converged; the worst of them has {max(shares):.2f} × tol")
    for run, ratio in zip(judged, ratios, strict=True):
        if not 1 / 3 < ratio < 3:
            print(run)
    if options.draw:
        draw(runs, truth.ROOT / "docs" / "calibration.png")
    sys.exit(int(max(shares) > 3))
