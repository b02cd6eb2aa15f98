"""Networks and optimisers side by side, each for the same time after compiling."""

import warnings

import equinox as eqx
import jax
import optax
import truth
from workers import run_all, serve

import pinn

SECONDS = 10
PROBLEMS = ("poisson", "burgers", "standing_wave")
CHOICES = {
    "the default": {},
    "`MLP(16, 3)`": {"network": pinn.nn.MLP(16, 3)},
    "`Siren(16, 3)`": {"network": pinn.nn.Siren(16, 3)},
    "`FourierFeatures(16, 3)`": {"network": pinn.nn.FourierFeatures(16, 3)},
    "`PirateNet(12, 1)`": {"network": pinn.nn.PirateNet(12, 1)},
    "`LBFGS()`": {"optimizer": pinn.LBFGS()},
    "`SSBroyden()`": {"optimizer": pinn.SSBroyden()},
    "`optax.adam(1e-3)`": {"optimizer": optax.adam(1e-3)},
}


def error_of(case, solution):
    points = truth.grid(case.problem)
    rows = truth.errors(solution, points, case.reference(**points))
    return max(error / size for error, size, _ in rows.values())


def measure(name, choice):
    warnings.simplefilter("ignore")
    case = truth.load(name)
    options = (
        {"optimizer": pinn.GaussNewton()} | CHOICES[choice] | {"tol": 1e-12, "progress": False}
    )
    pinn.solve(case.problem, max_steps=1, **options)
    return error_of(case, pinn.solve(case.problem, max_time=SECONDS, **options))


def the_plain_way():
    """A ready-made module and Adam, as other libraries would have it."""
    case = truth.load("poisson_system")
    solution = pinn.solve(
        case.problem,
        network=eqx.nn.MLP(2, 3, 15, 4, activation=jax.nn.sigmoid, key=jax.random.key(0)),
        optimizer=optax.adam(0.01),
        sampler=pinn.Uniform(interior=1000, every=1),
        max_steps=5000,
        progress=False,
    )
    print(solution, f"\nrelative L2 error {error_of(case, solution):.1e}")


def recurrent():
    case = truth.load("oscillator_forecast")
    adam = optax.adam(optax.cosine_decay_schedule(1e-2, 20_000, 1e-3))
    for options in ({}, {"optimizer": adam, "max_steps": 20_000, "sampler": pinn.QuasiRandom(64)}):
        solution = pinn.solve(case.problem, **truth.settings(case), **options)
        print(solution, f"\nrelative L2 error {error_of(case, solution):.1e}")


if __name__ == "__main__":
    serve(measure)
    errors = run_all(__file__, [(name, choice) for choice in CHOICES for name in PROBLEMS])
    print("| | " + " | ".join(f"`{name}`" for name in PROBLEMS) + " |\n" + "|---" * 4 + "|")
    for choice in CHOICES:
        print(f"| {choice} | " + " | ".join(f"{next(errors):.0e}" for _ in PROBLEMS) + " |")
    the_plain_way()
    recurrent()
