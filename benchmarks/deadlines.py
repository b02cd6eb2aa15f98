"""How well `max_time` is kept, where it is short: `python benchmarks/deadlines.py [CASE ...]`.

Each solve is a fresh process on one core, with no cache of compiled code.
"""

import resource
import sys
import time
import warnings

import jax.numpy as jnp
import numpy as np
import truth
from workers import hardware, run_all, serve

import pinn
from pinn import d, laplacian

ROWS = 200_000
DEEP = {"optimizer": pinn.GaussNewton()}


def readings(**exact):
    """Of a field with 1% of noise, at scattered points of the unit square."""
    random, ((name, field),) = np.random.default_rng(0), exact.items()
    axes = field.__code__.co_varnames[:2]
    points = dict(zip(axes, random.random((2, ROWS)), strict=True))
    return pinn.Data(**points, **{name: field(**points) + 0.01 * random.normal(size=ROWS)})


def rod():
    return pinn.Problem(
        pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 1)),
        fields=["u"],
        equations=[lambda u, x, t, k: d(u, t) - k * d(u, x, x)],
        conditions=[
            pinn.Dirichlet(u=0.0),
            readings(u=lambda x, t: np.sin(np.pi * x) * np.exp(-0.1 * np.pi**2 * t)),
        ],
        parameters={"k": pinn.Unknown(0.3)},
    )


def thermocouples():
    x, t = np.tile([0.2, 0.4, 0.6, 0.8], ROWS // 4), np.linspace(0, 1, ROWS // 4).repeat(4)
    u = np.sin(np.pi * x) * np.exp(-0.1 * np.pi**2 * t)
    return pinn.Problem(
        pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 1)),
        fields=["u"],
        equations=[lambda u, x, t, k: d(u, t) - k * d(u, x, x)],
        conditions=[
            pinn.Initial(u=lambda x: jnp.sin(jnp.pi * x)),
            pinn.Dirichlet(u=0.0),
            pinn.Data(x=x, t=t, u=u + 0.01 * np.random.default_rng(0).normal(size=ROWS)),
        ],
        parameters={"k": pinn.Unknown(0.3)},
    )


def plate():
    return pinn.Problem(
        pinn.Box(x=(0, 1), y=(0, 1)),
        fields=["u"],
        equations=[lambda u, k: k * laplacian(u) + 1],
        conditions=[pinn.Dirichlet(u=0.0), readings(u=lambda x, y: 16 * x * (1 - x) * y * (1 - y))],
        parameters={"k": pinn.Unknown(0.3)},
    )


def oscillator():
    t = np.linspace(0, 20, ROWS)
    noise = 0.05 * np.random.default_rng(0).normal(size=ROWS)
    return pinn.Problem(
        pinn.Time(t=(0, 20)),
        fields=["u"],
        equations=[lambda u, t, c, k: d(u, t, t) + c * d(u, t) + k * u],
        conditions=[pinn.Data(t=t, u=np.exp(-0.2 * t) * np.cos(2 * t) + noise)],
        parameters={"c": pinn.Unknown(1.0), "k": pinn.Unknown(1.0)},
    )


def misfit():
    """The oscillator's data with a law that cannot fit them, so local networks give up."""
    return pinn.Problem(
        pinn.Time(t=(0, 20)),
        fields=["u"],
        equations=[lambda u, t, c: d(u, t) + c * u],
        conditions=oscillator().conditions,
        parameters={"c": pinn.Unknown(1.0)},
    )


def gallery(name):
    return lambda: truth.load(name).problem


CASES = {  # the problem, max_time, and other settings
    "windows": (gallery("kuramoto_sivashinsky"), 40, DEEP),
    "flow": (gallery("cavity_400"), 40, DEEP),
    "rows": (rod, 25, DEEP),
    "short_rows": (rod, 10, DEEP),
    "range": (gallery("burgers_sweep"), 20, {}),
    "local": (gallery("bracket"), 10, {"tol": 1e-6}),
    "local_rows": (plate, 10, {"tol": 1e-10}),
    "short_local_rows": (plate, 5, {"tol": 1e-10}),
    "thermocouples": (thermocouples, 5, {"tol": 1e-10}),
    "history": (oscillator, 5, {"tol": 1e-10}),
    "fallback": (misfit, 10, {}),
    "marched": (gallery("kuramoto_sivashinsky_long"), 10, {}),
}


def measure(name):
    warnings.simplefilter("ignore")
    make, seconds, settings = CASES[name]
    problem, start = make(), time.perf_counter()
    solution = pinn.solve(problem, max_time=seconds, progress=False, **settings)
    wall = time.perf_counter() - start
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    ending = f"{solution.status} | {solution.error_estimate:.0e}"
    return f"| `{name}` | {seconds} | {wall:.1f} | {wall / seconds:.2f} | {memory:.1f} | {ending} |"


if __name__ == "__main__":
    serve(measure)
    print(hardware(), end="\n\n")
    print("| Case | `max_time` | Seconds | Over `max_time` | Peak GB | Status | Estimate |")
    print("|---" * 7 + "|", flush=True)
    for row in run_all(__file__, [[name] for name in sys.argv[1:] or CASES]):
        print(row, flush=True)
