"""Error bars against repeats, noisy Burgers, a forecast, a sweep, and 100,000 observations.

`python benchmarks/inference.py [PART ...]`, where the parts are listed at the end.
"""

import resource
import sys
import warnings

import numpy as np
import truth
from scipy.integrate import solve_ivp

import pinn
from pinn import d
from pinn.estimate.correlation import span
from pinn.estimate.widening import Series, widening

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


def autoregressive(random, shape, likeness):
    """AR(1) noise along the last axis, of unit variance."""
    noise = random.normal(size=shape)
    for i in range(1, shape[-1]):
        noise[..., i] = likeness * noise[..., i - 1] + np.sqrt(1 - likeness**2) * noise[..., i]
    return noise


def linear_cases():
    """By name: the domain, the points, the slopes by the unknowns and by a condition, the error."""
    time, line = pinn.Time(t=(0, 4)), pinn.Box(x=(0, 1))

    def cooling(count, likeness, off=0.0):
        t = np.linspace(0, 4, count)
        slopes, start = np.stack([-t * np.exp(-t), 1 - np.exp(-t)], 1), 30 * np.exp(-t)
        shift = off * np.exp(-t)
        return (
            time,
            t[:, None],
            slopes,
            start,
            lambda r: autoregressive(r, (count,), likeness) + shift,
        )

    def rod(draw):
        x, t = (
            a.ravel()
            for a in np.meshgrid(np.linspace(0.1, 0.9, 5), np.linspace(0, 4, 80), indexing="ij")
        )
        mode = np.sin(np.pi * x) * np.exp(-t / 2)
        slopes = np.stack([-t * mode, x * (1 - np.exp(-t))], 1)
        return line * time, np.stack([x, t], 1), slopes, 30 * mode, lambda r: draw(r).ravel()

    def plate(length, power):
        points = np.random.default_rng(0).random((300, 2))
        apart = np.linalg.norm(points[:, None] - points, axis=2) / length
        root = np.linalg.cholesky(0.8 * np.exp(-(apart**power)) + 0.2 * np.eye(300))
        slopes = np.stack([np.sin(np.pi * points).prod(axis=1), points[:, 0]], 1)
        square = pinn.Box(x=(0, 1), y=(0, 1))
        return square, points, slopes, 30 * points[:, 1], lambda r: root @ r.normal(size=300)

    return {
        "white, 40 values": cooling(40, 0),
        "white, 1,000 values": cooling(1000, 0),
        "white, 5 sensors": rod(lambda r: r.normal(size=(5, 80))),
        "AR(1) 0.5, 40 values": cooling(40, 0.5),
        "AR(1) 0.8, 40 values": cooling(40, 0.8),
        "AR(1) 0.8, 200 values": cooling(200, 0.8),
        "AR(1) 0.95, 200 values": cooling(200, 0.95),
        "AR(1) 0.9, 5,000 values": cooling(5000, 0.9),
        "AR(1) 0.8, 5 sensors": rod(lambda r: autoregressive(r, (5, 80), 0.8)),
        "5 sensors with common noise": rod(lambda r: r.normal(size=(5, 80)) + r.normal(size=80)),
        "5 sensors with offsets": rod(lambda r: r.normal(size=(5, 80)) + r.normal(size=(5, 1))),
        "rough noise in a plane": plate(0.15, 1),
        "smooth noise in a plane": plate(0.15, 2),
        "a start off by 1 sigma, 200 values": cooling(200, 0, 1.0),
        "a start off by 4 sigma, 200 values": cooling(200, 0, 4.0),
        "a start off by 8 sigma, AR(1) 0.8": cooling(200, 0.8, 8.0),
    }


def widened(repeats=200):
    """Linear fits, so that the statistics are tried on many draws with no solve."""
    for name, (domain, points, slopes, effect, draw) in linear_cases().items():
        inverse, rows, found = np.linalg.pinv(slopes), np.arange(len(points)), []
        for seed in range(repeats if points.shape[1] == 1 else repeats // 2):
            error = inverse @ (noise := draw(np.random.default_rng(seed)))
            misfit = slopes @ error - noise
            size = np.linalg.norm(misfit) / np.sqrt(len(rows) - len(error))
            series, effects = [Series("data", rows, points)], effect[:, None] / size
            more = widening(domain, series, misfit / size, span(slopes), effects, ["start"])
            errors = [*more.data * size, *(effect * own for own in more.offsets.values())]
            white = size**2 * (inverse**2).sum(axis=1)
            wide = white + sum((inverse @ own) ** 2 for own in errors)
            covered = [np.mean(error**2 < 1.96**2 * own) for own in (white, wide)]
            named = ["correlated" in " ".join(more.causes), bool(more.offsets)]
            found.append([*covered, *named, np.sqrt(wide[0]), error[0]])
        before, after, noise, start, _, _ = np.mean(found, axis=0)
        bars, errors = np.transpose(found)[-2:]
        print(
            f"{name}: {before:.0%} covered, widened {after:.0%}; the noise is named in {noise:.0%} "
            f"and the condition in {start:.0%}; the median bar is "
            f"{np.median(bars) / np.sqrt(np.mean(errors**2)):.2f} of the RMS error"
        )


def fin(repeats=100):
    """Whole solves by local networks: u″ = k u with k = 4, from 200 values."""
    x = np.linspace(0.01, 0.99, 200)
    clean = np.cosh(2 * x - 1) / np.cosh(1)

    def solved(likeness, end, seed):
        noise = 0.01 * autoregressive(np.random.default_rng(seed), x.shape, likeness)
        problem = pinn.Problem(
            pinn.Box(x=(0, 1)),
            fields=["u"],
            equations=lambda u, x, k: d(u, x, x) - k * u,
            conditions=[
                pinn.Dirichlet(u=lambda x, end: 1 + (end - 1) * x),
                pinn.Data(x=x, u=clean + noise),
            ],
            parameters={"k": pinn.Unknown(2.0), "end": end},
        )
        with warnings.catch_warnings(action="ignore"):
            own = pinn.solve(problem, progress=False)
        band = own._band_map(np.array([[0.5]]))[0, 0]
        return (
            abs(own.parameters["k"] - 4) < 1.96 * own.standard_errors["k"],
            abs(own(x=0.5)["u"] - 1 / np.cosh(1)) < 1.96 * band,
            "correlated" in own.message,
            "disagree" in own.message,
            own.converged,
        )

    for likeness, end in (0, 1.0), (0.8, 1.0), (0, 1.02), (0.8, 1.05):
        shares = np.mean([solved(likeness, end, seed) for seed in range(repeats)], axis=0)
        print(
            "AR(1) {}, an end at {}: k is covered in {:.0%} and u(0.5) in {:.0%}; the noise is "
            "named in {:.0%} and the condition in {:.0%}; {:.0%} converged".format(
                likeness, end, *shares
            )
        )


def long(repeats=30):
    """Long histories, from guesses of 1."""
    lorenz = truth.load("lorenz_long")
    cases = {
        "Lorenz": (lorenz.drawn, lorenz.TRUE),
        "100 periods": (ringing, {"damping": 0.02, "stiffness": 40.0001}),
        "an epidemic": (epidemic, {"beta": 0.3, "gamma": 0.1}),
    }
    for label, (drawn, true) in cases.items():
        solutions = [pinn.solve(drawn(seed), progress=False) for seed in range(repeats)]
        scores = np.array(
            [[(s.parameters[n] - true[n]) / s.standard_errors[n] for n in true] for s in solutions]
        )
        print(
            f"{label}: {sum(s.converged for s in solutions)} of {repeats} converged; the z-scores "
            f"have means {scores.mean(axis=0).round(2)} and deviations "
            f"{scores.std(axis=0, ddof=1).round(2)}; {np.mean(np.abs(scores) < 1.96):.0%} covered"
        )


def ringing(seed):
    times, usual = np.linspace(0, 100, 1000), oscillator(2, 0, 0)
    values = np.exp(-0.01 * times) * np.cos(40**0.5 * times)
    data = pinn.Data(t=times, u=values + 0.05 * np.random.default_rng(seed).normal(size=1000))
    return pinn.Problem(pinn.Time(t=(0, 100)), "u", usual.equations, data, usual.parameters)


def epidemic(seed):
    """Only the infected are counted, and there is no initial condition."""

    def rates(S, N, beta, gamma):
        return [-beta * S * N / 1e6, beta * S * N / 1e6 - gamma * N]

    def equations(S, N, t, beta, gamma):
        return [d(u, t) - rate for u, rate in zip((S, N), rates(S, N, beta, gamma), strict=True)]

    days = np.arange(161.0)
    path = solve_ivp(
        lambda _, y: rates(*y, 0.3, 0.1), (0, 160), [1e6, 100], t_eval=days, rtol=1e-10
    )
    data = pinn.Data(t=days, N=path.y[1] + 3000 * np.random.default_rng(seed).normal(size=161))
    unknowns = {"beta": pinn.Unknown(1.0), "gamma": pinn.Unknown(1.0)}
    return pinn.Problem(pinn.Time(t=(0, 160)), ["S", "N"], equations, data, unknowns)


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
    every = coverage, widened, fin, long, burgers, forecast, sweep, large
    parts = {part.__name__: part for part in every}
    for name in sys.argv[1:] or parts:
        parts[name]()
