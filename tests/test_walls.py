"""A wall with no condition is refused at once, unless the equations need none there."""

import jax.numpy as jnp
import pytest

import pinn
from pinn import Box, Dirichlet, Initial, Neumann, Problem, Time, d, div, grad, laplacian
from pinn.analysis.checks import shortage
from pinn.analysis.structure import Structure

SQUARE, LEFT = Box(x=(0, 1), y=(0, 1)), Dirichlet("x_min", u=1.0)
SIDES = Dirichlet(["x_min", "y_min", "y_max"], u=lambda y: y)
SOIL = Box(x=(-60, 60), y=(-12, 0)) - Box(x=(-0.01, 0.01), y=(-6, 1), name="pile")


def laplace(u):
    return laplacian(u)


def stress(u):
    return 8e10 * (grad(u) + grad(u).T) + 1e11 * div(u) * jnp.eye(2)


REFUSED = {
    "x_max, y_max, y_min": Problem(SQUARE, ["u"], [laplace], [LEFT]),
    "of y_max,": Problem(
        SQUARE, ["u"], [laplace], [Dirichlet(lambda x, y: (y < 1) | (x < 0.5), u=lambda x: x)]
    ),
    "pile": Problem(
        SOIL,
        ["u"],
        [laplace],
        [Dirichlet("y_max", u=lambda x: 1.0 * (x < 0)), Neumann(["x_min", "x_max", "y_min"], u=0)],
    ),
    "of x_max,": Problem(
        Box(x=(0, 0.05)) * Time(t=(0, 60)),
        ["u"],
        [lambda u, x, t: d(u, t) - 1e-5 * d(u, x, x)],
        [Initial(u=1.0), LEFT],
    ),
    "y_max, y_min": Problem(
        Box(x=(0, 1), y=(0, 0.02)),
        [pinn.Field("u", shape=2)],
        [lambda u: div(stress(u)) - jnp.array([0, 8e4])],
        [Dirichlet(["x_min", "x_max"], u=0.0)],
    ),
}
ACCEPTED = {
    "an axis": Problem(
        SQUARE,
        ["u"],
        [lambda u, x: laplacian(u) + d(u, x) / x],
        [Dirichlet(["x_max", "y_min", "y_max"], u=lambda y: y)],
    ),
    "a body of revolution": Problem(
        pinn.Axisymmetric(Box(r=(0, 1), z=(0, 1))), ["u"], [laplace], [Dirichlet(u=lambda z: z)]
    ),
    "a coefficient that vanishes": Problem(
        SQUARE, ["u"], [lambda u, x: div((1 - x) * grad(u)) + 1], [SIDES]
    ),
    "one that vanishes but for rounding": Problem(
        SQUARE, ["u"], [lambda u, x: jnp.cos(jnp.pi * x / 2) * laplacian(u) - u], [SIDES]
    ),
    "a guarded axis": Problem(
        SQUARE,
        ["u"],
        [lambda u, x: laplacian(u) + jnp.where(x > 0, d(u, x) / (x + (x == 0)), d(u, x, x))],
        [Dirichlet(["x_max", "y_min", "y_max"], u=lambda y: y)],
    ),
    "a fast outflow": Problem(SQUARE, ["u"], [lambda u, x: 1e3 * d(u, x) - laplacian(u)], [SIDES]),
    "a wave along x": Problem(SQUARE, ["u"], [lambda u, x, y: d(u, x, x) - d(u, y, y)], [SIDES]),
    "a march along x": Problem(SQUARE, ["u"], [lambda u, x, y: d(u, x) - d(u, y, y)], [SIDES]),
    "a Cauchy problem": Problem(SQUARE, ["u"], [laplace], [SIDES, Neumann("x_min", u=0.0)]),
    "data": Problem(SQUARE, ["u"], [laplace], [LEFT, pinn.Data(x=[0.5], y=[0.5], u=[1.0])]),
    "a seam": Problem(
        SQUARE, ["u"], [laplace], [LEFT, Neumann("x_max", u=1.0), pinn.Periodic("y")]
    ),
    "a line inside": Problem(
        SQUARE, ["u"], [laplace], [SIDES, pinn.Point({"x": 0.9}, lambda u, y: u - y)]
    ),
}


@pytest.mark.parametrize("named", REFUSED)
def test_a_bare_wall_is_named(named):
    with pytest.raises(pinn.ProblemError, match=f"No condition holds on .*{named}.*Neumann"):
        pinn.solve(REFUSED[named], max_steps=1, progress=False)


@pytest.mark.parametrize("name", ACCEPTED)
def test_a_wall_that_needs_none_is_let_be(name):
    assert shortage(Structure.of(ACCEPTED[name], (), "float64")) is None
