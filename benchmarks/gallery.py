"""Solves the files of problems/, each at its own `tol`, and rewrites their rows in docs/gallery.md.

Each solve is a fresh process on one core, or the only one on a GPU.
"""

import argparse
import re
import resource
import warnings

import numpy as np
import truth
from workers import hardware, run_all, serve

PAGE = truth.ROOT / "docs" / "gallery.md"


def measure(name, seed):
    import pinn

    warnings.simplefilter("ignore")
    case = truth.load(name)
    stated = {key: getattr(case, key) for key in ("goals", "max_time") if hasattr(case, key)}
    if hasattr(case, "eigenvalues"):
        return measure_modes(case)
    solution = pinn.solve(case.problem, seed=seed, **stated, **truth.settings(case))
    solution = solution[0] if isinstance(solution, list) else solution  # of several experiments
    figures = cost(solution)
    checks = case.checks(solution) if hasattr(case, "checks") else {}
    if hasattr(case, "members"):
        found = truth.load("_families").scores(solution, *case.members())
        l2, error = found["l2"], found["error"]
        checks["a function's error over its own estimate, at most"] = found["ratios"][1], None
    else:
        rows = truth.scored(solution, case)
        l2 = max(error / size for error, size, _ in rows.values() if size)
        error = truth.over_spread(solution, rows)
    return figures | {
        "tol": case.tol,
        "l2": l2,
        "error": error,
        "estimate": solution.error_estimate,
        "checks": {label: remark(*pair) for label, pair in checks.items()},
    }


def measure_modes(case):
    """Its errors are the worst of the eigenvalues."""
    import pinn

    found = pinn.modes(case.problem, case.count, tol=case.tol, progress=False)
    figures, (name,) = cost(found[-1]), case.problem.unknowns
    error = np.abs([own.parameters[name] for own in found] / np.array(case.eigenvalues()) - 1).max()
    estimate = max(own.error_estimates[name] for own in found)
    shapes = {"estimate for the shapes": remark(max(own.error_estimate for own in found), 0)}
    errors = {"tol": case.tol, "l2": error, "error": error, "estimate": estimate}
    return figures | errors | {"checks": shapes}


def cost(solution):
    return {
        "status": solution.status,
        "time": solution.stats["time"],
        "boxes": solution.stats.get("boxes", 0),
        "windows": solution.stats["windows"],
        "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    }


def remark(found, expected):
    if expected is None:
        return f"{found:.1f}"
    if np.size(found) > 1:
        return f"off by {np.abs(np.subtract(found, expected)).max():.2g} at most"
    return f"{float(found):.7g} for {float(expected):.7g}" if expected else f"{float(found):.1e}"


def row(name, runs):
    column = {key: [run[key] for run in runs] for key in runs[0]}
    remarks = [f"{label}: {text}" for label, text in runs[0]["checks"].items()]
    boxes, windows = max(column["boxes"]), max(column["windows"])
    counts = {"boxes": boxes * (boxes > windows), "steps" if boxes else "windows": windows}
    cells = [
        f"[`{name}`](../problems/{name}.py)",
        *(
            f"{max(column[key]):.1e}".replace("e-0", "e-")
            for key in ("tol", "l2", "error", "estimate")
        ),
        ", ".join(sorted(set(column["status"]))),
        f"{np.median(column['time']):.0f}",
        f"{max(column['memory']):.1f}",
        "; ".join([f"{count:,} {key}" for key, count in counts.items() if count > 1] + remarks),
    ]
    return "| " + " | ".join(cells) + " |"


def record(name, line):
    """In place of the problem's old row, or else at the end of the last table."""
    lines = PAGE.read_text().splitlines()
    old = [i for i, each in enumerate(lines) if each.startswith(f"| [`{name}`]")]
    end = max(i for i, each in enumerate(lines) if each.startswith("|")) + 1
    lines[slice(old[0], old[0] + 1) if old else slice(end, end)] = [line]
    page = re.sub(r"(?m)^Hardware: .*", lambda _: f"Hardware: {hardware()}.", "\n".join(lines))
    PAGE.write_text(page + "\n")


if __name__ == "__main__":
    serve(measure)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=truth.NAMES)
    parser.add_argument("--seeds", type=int, default=1, help="errors are the worst of them")
    parser.add_argument("--print-only", action="store_true")
    options = parser.parse_args()
    print(hardware())
    jobs = [(name, seed) for name in options.names for seed in range(options.seeds)]
    results = run_all(__file__, jobs)
    for name in options.names:
        print(line := row(name, [next(results) for _ in range(options.seeds)]), flush=True)
        if not options.print_only:
            record(name, line)
