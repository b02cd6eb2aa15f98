"""How far each computed reference moves when refined: `python benchmarks/references.py [NAME ...]`.

Refinement doubles the modes and the snapshots, and quarters the tolerance of the steps in time.
For finite elements it halves the cells, or in a mesh of tetrahedra doubles their number.
The change is measured on the points where `truth.py` scores a solution.
The exit status is 1 unless every reference is ten times better than its problem's `tol`.
"""

import inspect
import sys
import time

import numpy as np
import truth


def measure(case):
    """The worst RMS change over the field's standard deviation, and the plain run's seconds."""
    points = truth.grid(case.problem)
    start = time.process_time()
    plain = case.reference(**points)
    seconds = time.process_time() - start
    fine = case.reference(**points, refinement=2)
    # A field of a subdomain is NaN outside it.
    changes = (np.sqrt(np.nanmean(abs(plain[k] - fine[k]) ** 2) / np.nanvar(fine[k])) for k in fine)
    return max(changes), seconds


if __name__ == "__main__":
    print("| Problem | `tol` | Change on refining | CPU seconds |")
    print("|---" * 4 + "|")
    good = True
    for name in sys.argv[1:] or truth.NAMES:
        case = truth.load(name)
        if "refinement" in inspect.signature(getattr(case, "reference", measure)).parameters:
            change, seconds = measure(case)
            good &= bool(change < case.tol / 10)
            print(f"| `{name}` | {case.tol:.0e} | {change:.1e} | {seconds:.0f} |", flush=True)
    sys.exit(not good)
