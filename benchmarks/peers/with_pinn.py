"""`pinn` as a user calls it: `tol` is the target, and all else is left to its defaults."""

import functools

import cases
import jax.numpy as jnp
import numpy as np
import stopwatch

import pinn
from pinn import d, div, grad, laplacian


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


PROBLEMS = {"poisson": poisson, "kovasznay": kovasznay, "burgers": burgers}


def predict(solution, points):
    fields = solution(**dict(zip(solution.problem.inputs, points.T, strict=True)))
    return np.stack(list(fields.values()), axis=-1)


def solve(case, seed, watch):
    """The clock is read once, when `solve` has returned with its estimate."""
    solution = pinn.solve(PROBLEMS[case](), tol=cases.TARGETS[case], seed=seed)
    watch.score(functools.partial(predict, solution))
    print(solution)


if __name__ == "__main__":
    stopwatch.serve("pinn", solve)
