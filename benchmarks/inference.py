"""Error bars against repeats, noisy Burgers, a forecast, a sweep, and 100,000 observations.

`python benchmarks/inference.py [coverage | burgers | forecast | sweep | large ...]`
"""

import resource
import sys

import numpy as np
import truth

import pinn
from pinn import d

TRUE = {"damping": 0.4, "stiffness": 4.04}


def oscillator(count, noise, seed):
    times = np.linspace(0, 5, count)
    values = np.exp(-0.2 * times) * np.cos(2 * times)
    values += noise * np.random.default_rng(seed).normal(size=count)
    return pinn.Problem(
        pinn.Time(t=(0, 5)),
        fields=["u"],
        equations=lambda u, t, damping, stiffness: d(u, t, t) + damping * d(u, t) + stiffness * u,
        conditions=pinn.Data(t=times, u=values),
        parameters={name: pinn.Unknown(1.0) for name in TRUE},
    )


def coverage(repeats=50):
    solutions = [
        pinn.solve(oscillator(40, 0.05, k), tol=1e-3, progress=False) for k in range(repeats)
    ]
    print(f"{sum(solution.converged for solution in solutions)} of {repeats} converged")
    for name, value in TRUE.items():
        found = np.array([solution.parameters[name] for solution in solutions])
        bars = np.array([solution.standard_errors[name] for solution in solutions])
        covered = np.mean(np.abs(found - value) < 1.96 * bars)
        print(
            f"{name}: {covered:.0%} covered, standard error {bars.mean():.4f}, "
            f"scatter {found.std(ddof=1):.4f}"
        )


def burgers():
    case = truth.load("burgers_inverse")
    for seed in range(3):
        solution = pinn.solve(case.with_noise(0.01, seed), progress=False)
        print(solution)
        for name, value in (("speed", 1.0), ("nu", case.NU)):
            gap = (solution.parameters[name] - value) / solution.standard_errors[name]
            print(f"{name} is {gap:+.1f} standard errors off")


def forecast():
    case = truth.load("predator_prey")
    times = np.linspace(0, 2 * case.SPAN, 1000)
    for seed in range(3):
        solution = pinn.solve(case.problem, seed=seed, progress=False)
        found = pinn.reference(case.problem, parameters=solution, until=times[-1])(t=times)
        gaps = [
            np.linalg.norm(found[n] - v) / np.linalg.norm(v)
            for n, v in case.reference(times).items()
        ]
        print(f"over twice the span: relative L2 error {max(gaps):.1e}")


def sweep():
    case = truth.load("burgers_sweep")
    solution = pinn.solve(case.problem, progress=False)
    print(solution)
    x, t = np.meshgrid(np.linspace(-1, 1, 401), np.linspace(0, 1, 101))
    for nu in (0.01, 0.02, 0.05, 0.1):
        exact = case.reference(x, t, nu)["u"]
        gap = np.linalg.norm(solution(x=x, t=t, nu=nu)["u"] - exact) / np.linalg.norm(exact)
        print(f"nu = {nu}: relative L2 error {gap:.1e}")


def large():
    print(pinn.solve(oscillator(100_000, 0.05, 0), progress=False))
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (coverage, burgers, forecast, sweep, large)}
    for name in sys.argv[1:] or parts:
        parts[name]()
