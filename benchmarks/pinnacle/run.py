"""Solves the cases of PINNacle, and rewrites their rows in docs/pinnacle.md.

Each solve is a fresh process on one core, or the only one on a GPU. Its settings are `tol`, which
is the case's target, and `max_time`.
"""

import argparse
import inspect
import pathlib
import re
import resource
import sys
import warnings
from typing import NamedTuple

import numpy as np
import references

ROOT = pathlib.Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "benchmarks"))
from workers import hardware, run_all, serve  # noqa: E402

PAGE = ROOT / "docs" / "pinnacle.md"
TOL, GAIN, MAX_TIME = 1e-3, 10, 1200.0


class Case(NamedTuple):
    title: str
    paper: float  # the lowest error in the main table of arXiv 2306.08827v2
    differs: bool = False  # from the benchmark's code
    unknown: str | None = None

    @property
    def name(self):
        return self.title.lower().replace("-", "_")

    @property
    def tol(self):
        return min(TOL, self.paper / GAIN)


CASES = [
    Case("Burgers1d-C", 1.33e-2),
    Case("Burgers2d-C", 2.60e-1),
    Case("Poisson2d-C", 1.23e-2),
    Case("Poisson2d-CG", 1.43e-2),
    Case("Poisson3d-CG", 1.02e-1),
    Case("Poisson2d-MS", 5.90e-1, differs=True),
    Case("Heat2d-VC", 2.12e-1, differs=True),
    Case("Heat2d-MS", 1.73e-2),
    Case("Heat2d-CG", 2.39e-2),
    Case("Heat2d-LT", 9.99e-1),
    Case("NS2d-C", 3.60e-2),
    Case("NS2d-CG", 8.24e-2, differs=True),
    Case("NS2d-LT", 9.70e-1, differs=True),
    Case("Wave1d-C", 9.79e-2),
    Case("Wave2d-CG", 7.94e-1, differs=True),
    Case("Wave2d-MS", 9.82e-1, differs=True),
    Case("GS", 7.99e-2, differs=True),
    Case("KS", 9.57e-1, differs=True),
    Case("PNd", 4.58e-4),
    Case("HNd", 1.19e-4),
    Case("PInv", 1.96e-2, differs=True, unknown="a"),
    Case("HInv", 1.19e-2, unknown="a"),
]
BY_NAME = {case.name: case for case in CASES}


def statement(name):
    import statements

    return getattr(statements, name)


def needs_data(name):
    return "folder" in inspect.signature(statement(name)).parameters


def distance(found, true, names):
    """The benchmark's score: relative L2, pooled over all points and these fields."""
    missed = sum(np.sum((found[name] - true[name]) ** 2) for name in names)
    return float(np.sqrt(missed / sum(np.sum(true[name] ** 2) for name in names)))


def measure(name, data, cache, max_time):
    import pinn

    warnings.simplefilter("ignore")
    case, problem = BY_NAME[name], statement(name)(*[data] * needs_data(name))
    solution = pinn.solve(problem, tol=case.tol, max_time=max_time, progress=False)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    reference = references.reference(name, data, cache)
    found, true = solution(**reference.points), reference.fields
    figures = {
        "l2": distance(found, true, true),
        "error": max(
            float(np.sqrt(np.mean((found[k] - v) ** 2)) / v.std()) for k, v in true.items()
        ),
        "estimate": solution.error_estimate,
        "status": solution.status,
        "time": solution.stats["time"],
        "memory": memory,
    }
    if unknown := case.unknown:
        bars = solution.error(**reference.points)[unknown]
        figures["unknown"] = distance(found, true, [unknown])
        figures["covered"] = float(np.mean(np.abs(found[unknown] - true[unknown]) <= 2 * bars))
    return figures


def short(value):
    return f"{value:.1e}".replace("e-0", "e-").replace("e+00", "")


def result_row(case, run):
    if case.unknown:
        met = run["unknown"] <= case.paper
        scores = [short(run["l2"]), short(run["unknown"]), f"{run['covered']:.0%}"]
    else:
        met = run["l2"] < case.tol
        scores = [short(run["l2"])]
    return [
        case.title + " †" * case.differs,
        short(case.paper),
        *scores,
        "met" if met else "**missed**",
        short(run["error"]),
        short(run["estimate"]),
        run["status"],
        f"{run['time']:.0f}",
        f"{run['memory']:.1f}",
    ]


def reference_row(case, reference):
    change = short(reference.change) if reference.change else "exact"
    published = "" if reference.published is None else short(reference.published)
    return [case.title, reference.method, change, published]


def record(heading, cells):
    """In place of the row with the same first cell in the table under that heading."""
    before, after = PAGE.read_text().split(f"\n## {heading}\n")
    line = "| " + " | ".join(cells) + " |"
    after = re.sub(rf"(?m)^\| {cells[0]} \|.*", lambda _: line, after, count=1)
    page = f"{before}\n## {heading}\n{after}"
    PAGE.write_text(re.sub(r"(?m)^Hardware: .*", lambda _: f"Hardware: {hardware()}.", page))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=f"of {', '.join(BY_NAME)}")
    parser.add_argument("--data", help="the folder ref/ of PINNacle's repository")
    parser.add_argument("--cache", default=str(ROOT / "build/pinnacle"), help="of the references")
    parser.add_argument("--max-time", type=float, default=MAX_TIME)
    parser.add_argument("--print-only", action="store_true")
    options = parser.parse_args()
    if strangers := set(options.names) - set(BY_NAME):
        parser.error(f"there is no case {', '.join(strangers)}. Choose from {', '.join(BY_NAME)}")
    cases = [BY_NAME[name] for name in options.names] or CASES
    if not options.data and (lacking := [case for case in cases if needs_data(case.name)]):
        print(f"Left out, for want of --data: {', '.join(case.title for case in lacking)}")
        cases = [case for case in cases if case not in lacking]

    def show(heading, cells):
        print(" | ".join(cells), flush=True)
        if not options.print_only:
            record(heading, cells)

    print(hardware())
    for case in cases:  # before any solve, so that none is timed beside them
        reference = references.reference(case.name, options.data, options.cache)
        show("References", reference_row(case, reference))
    jobs = [(case.name, options.data, options.cache, options.max_time) for case in cases]
    for case, run in zip(cases, run_all(__file__, jobs), strict=True):
        show("Inverse cases" if case.unknown else "Forward cases", result_row(case, run))


if __name__ == "__main__":
    serve(measure)
    main()
