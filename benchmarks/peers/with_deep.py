"""`pinn` made to train a deep network, as the peers do, and scored as they are, along the way."""

import functools
import warnings

import stopwatch
from with_pinn import PROBLEMS, predict

import pinn
from pinn.core.precision import precision

TOL = 1e-10  # out of reach, so that the true error ends the run; the estimates are still paid for


def solve(case, seed, watch):
    def score(solution):
        return watch.score(functools.partial(predict, solution))

    options = {"optimizer": pinn.GaussNewton(), "progress": False, "callbacks": [score]}
    pinn.solve(PROBLEMS[case](), tol=TOL, seed=seed, **options)


def adam(seed, laps):
    """The rounds that `solve` runs, as `benchmarks/adam_step.py` sets them up."""
    from adam_step import Ours

    with precision("float32"):
        take = Ours(2, stopwatch.ADAM_POINTS)
        while not laps.lap():
            take(stopwatch.ADAM_BLOCK)


if __name__ == "__main__":
    warnings.simplefilter("ignore", pinn.ConvergenceWarning)
    stopwatch.serve("pinn", solve, adam)
