"""Solves files of problems/ with this checkout's pinn and with another's, and prints both times.

Each solve is a fresh process on one core, with no cache of compiled code.
"""

import argparse
import pathlib
import sys
import time
import warnings

import numpy as np
import truth
from workers import hardware, run_all, serve

DEFAULTS = [
    *("two_waves", "long_oscillator", "advection", "quenched_rod", "schrodinger"),
    *("burgers_fine", "allen_cahn", "kdv", "kuramoto_sivashinsky"),
]
SECOND = "second solve with another boundary value"


class Rod:
    """A sine cools between ends that are held at `level`."""

    tol = 1e-5

    def __init__(self, level):
        import jax.numpy as jnp

        import pinn

        self.level = level
        self.problem = pinn.Problem(
            pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 0.2)),
            fields=["T"],
            equations=[lambda T, x, t: pinn.d(T, t) - pinn.d(T, x, x)],
            conditions=[
                pinn.Initial(T=lambda x: level + 100 * jnp.sin(jnp.pi * x)),
                pinn.Dirichlet(T=level),
            ],
        )

    def reference(self, x, t):
        return {"T": self.level + 100 * np.sin(np.pi * x) * np.exp(-(np.pi**2) * t)}


def measure(name, folder):
    sys.path.insert(0, folder)
    import jax

    import pinn

    sys.path.remove(folder)  # the problems are this checkout's
    if not pathlib.Path(pinn.__file__).is_relative_to(folder):
        sys.exit(f"There is no pinn in {folder}.")
    warnings.simplefilter("ignore")
    if name == SECOND:
        pinn.solve(Rod(300.0).problem, **truth.settings(Rod))
    case, events = Rod(350.0) if name == SECOND else truth.load(name), []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, _, **__: events.append(event)
    )
    start = time.perf_counter()
    solution = pinn.solve(case.problem, **truth.settings(case))
    seconds = time.perf_counter() - start
    compilations = events.count("/jax/core/compile/backend_compile_duration")
    status = (
        f"{solution.status}, {compilations} compilations" if name == SECOND else solution.status
    )
    return seconds, status, truth.over_spread(solution, truth.scored(solution, case))


if __name__ == "__main__":
    serve(measure)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=pathlib.Path, help="the other checkout")
    parser.add_argument("names", nargs="*", default=DEFAULTS)
    options = parser.parse_args()
    names, folders = [*options.names, SECOND], [options.folder.resolve(), truth.ROOT.resolve()]
    print(hardware(), end="\n\n")
    print("| Problem | Other: s | Status | Error | This: s | Status | Error | Other over this |")
    print("|---" * 8 + "|", flush=True)
    results = run_all(__file__, [(name, str(folder)) for name in names for folder in folders])
    for name in names:
        other, this = next(results), next(results)
        cells = [
            f"{seconds:.2f} | {status} | {error:.1e}" for seconds, status, error in (other, this)
        ]
        label = name if name == SECOND else f"`{name}`"
        print(f"| {label} | {' | '.join(cells)} | {other[0] / this[0]:.1f} |", flush=True)
