"""One Gauss–Newton step on 2D Poisson: against its Gram product and factorisation alone, against
the number of points, or with `--large`, for large networks.

Steps are timed through `solve`, once it has compiled, so all its bookkeeping counts.
"""

import resource
import sys
import time
import warnings

import jax
import numpy as np
import truth
from workers import hardware, run_all, serve

SIZES = [(21, 2304), (43, 9216)]  # width and points: about 1,000 and 4,000 weights
GROWTH = [(21, 15_360), (21, 153_600)]
LARGE = [(70, 1536), (222, 1536), (86, 19_200)]  # about 10,000, 100,000 and 15,000 weights


def measure(width, points, steps):
    import pinn
    from pinn.core import least_squares, quick_compile
    from pinn.system.linearisation import form_for

    warnings.simplefilter("ignore")
    quick_compile.ENTRIES = 0  # the programs of a long solve
    case, sampler = truth.load("poisson"), pinn.Adaptive(interior=points)
    options = {"network": pinn.nn.MLP(width), "sampler": sampler, "tol": None, "progress": False}
    warm = pinn.solve(case.problem, max_steps=1, **options)
    solution = pinn.solve(case.problem, max_steps=steps, **options)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    rows, weights = warm.stats["points"], warm.stats["weights"]
    form, floor = form_for(rows, weights).__name__.lower(), None
    if form == "gram" and rows * weights < 2**26:
        matrix = np.random.default_rng(0).normal(size=(rows, weights))
        matrix = matrix if jax.default_backend() == "cpu" else jax.device_put(matrix)
        times = []
        for _ in range(5):
            start = time.perf_counter()
            jax.block_until_ready(least_squares.cholesky(least_squares.gram([matrix]), 1.0))
            times.append(time.perf_counter() - start)
        floor = np.median(times)
    grid = truth.grid(case.problem)
    error, size, _ = truth.errors(solution, grid, case.reference(**grid))["u"]
    step = np.ptp(solution.history["time"]) / solution.stats["steps"]
    return weights, rows, form, step, floor, memory, steps, error / size


if __name__ == "__main__":
    serve(measure)
    jobs = [(*SIZES[0], 30), (*SIZES[1], 10), *((*size, 3) for size in GROWTH)]
    jobs = [(*size, 10) for size in LARGE] if "--large" in sys.argv else jobs
    print(hardware())
    print("| Weights | Rows | Form | Step, s | Its algebra, s | Ratio | Peak MiB | Error (steps) |")
    print("|---" * 8 + "|")
    for weights, rows, form, step, floor, memory, steps, error in run_all(__file__, jobs):
        algebra = f"{floor:.3g} | {step / floor:.2f}" if floor else " | "
        print(
            f"| {weights:,} | {rows:,} | {form} | {step:.3g} | {algebra} | {memory:.0f} "
            f"| {error:.0e} ({steps}) |",
            flush=True,
        )
