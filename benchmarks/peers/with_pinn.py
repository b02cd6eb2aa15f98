"""`pinn` with its deep network, as the peers have, and otherwise its default settings."""

import warnings

import cases
import jax.numpy as jnp
import numpy as np
import stopwatch

import pinn
from pinn import d, div, grad, laplacian
from pinn.core.precision import precision

TOL = 1e-10  # out of reach, so that the curve goes on; the estimates are made and paid for


def poisson():
    def equation(u, x, y):
        return laplacian(u) + cases.poisson_source(x, y, jnp)

    x, y = cases.BOXES["poisson"]
    return pinn.Problem(pinn.Box(x=x, y=y), ["u"], [equation], [pinn.Dirichlet(u=0.0)])


def kovasznay():
    def momentum(u, v, p):
        velocity = jnp.array([u, v])
        return grad(velocity) @ velocity + grad(p) - laplacian(velocity) / cases.RE

    def given(field):
        return lambda x, y: cases.kovasznay(x, y, jnp)[field]

    x, y = cases.BOXES["kovasznay"]
    walls = pinn.Dirichlet(u=given(0), v=given(1), p=given(2))
    equations = [momentum, lambda u, v: div([u, v])]
    return pinn.Problem(pinn.Box(x=x, y=y), ["u", "v", "p"], equations, [walls])


def burgers():
    def equation(u, x, t):
        return d(u, t) + u * d(u, x) - cases.NU * d(u, x, x)

    x, t = cases.BOXES["burgers"]
    conditions = [pinn.Initial(u=lambda x: -jnp.sin(jnp.pi * x)), pinn.Dirichlet(u=0.0)]
    return pinn.Problem(pinn.Box(x=x) * pinn.Time(t=t), ["u"], [equation], conditions)


def solve(case, seed, watch):
    problem = {"poisson": poisson, "kovasznay": kovasznay, "burgers": burgers}[case]()

    def score(solution):
        def predict(points):
            fields = solution(**dict(zip(problem.inputs, points.T, strict=True)))
            return np.stack(list(fields.values()), axis=-1)

        return watch.score(predict)

    pinn.solve(
        problem, tol=TOL, optimizer=pinn.GaussNewton(), seed=seed, progress=False, callbacks=[score]
    )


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
