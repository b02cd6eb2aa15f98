"""Adaptive quadrature, on fields that are closed forms."""

import jax.numpy as jnp
import numpy as np
import pytest
from test_solution import exact

import pinn
from pinn import Ball, Box, Time

PI = np.pi


@pytest.fixture(scope="module")
def bowl():
    return exact(Box(x=(0, 1), y=(0, 1)), "u", lambda x, y: (x - 0.45) ** 2 + (y - 0.52) ** 2)


@pytest.mark.parametrize("r", [0.2, 1e-6])
def test_small_shapes_have_their_areas(bowl, r):
    def shapes(u, x, y):
        square = (abs(x - 0.37) < r) & (abs(y - 0.58) < r)
        return [jnp.where(square, 1.0, 0.0), (x - 0.7) ** 2 + (y - 0.31) ** 2 < r**2, u < r**2]

    assert bowl.integrate(shapes) == pytest.approx(r**2 * np.array([4, PI, PI]), rel=1e-7, abs=0)


def test_a_narrow_bump_is_found_in_any_units(bowl):
    total = bowl.integrate(lambda x, y: 1e-20 * jnp.exp(-((x - 0.3) ** 2 + (y - 0.6) ** 2) / 1e-10))
    assert total == pytest.approx(PI * 1e-30, rel=1e-8, abs=0)


def test_a_short_pulse_and_a_ball_in_space_and_time():
    solution = exact(Box(x=(0, 1), y=(0, 2)) * Time(t=(0, 9)), "u", lambda x, y, t: x * t)
    pulse = solution.integrate(lambda u, t: u * jnp.exp(-(((t - 4) / 1e-5) ** 2)), y=[0, 1])
    assert pulse == pytest.approx([2e-5 * PI**0.5] * 2, rel=1e-8)
    ball = solution.integrate(lambda x, y, t: (x - 0.4) ** 2 + (y - 1) ** 2 + (t - 5) ** 2 < 0.01)
    assert ball == pytest.approx(4e-3 / 3 * PI, rel=1e-6)


def test_predicates_are_followed_on_flat_and_curved_faces(bowl):
    patch = bowl.integrate(lambda: 1.0, lambda x, y: (abs(x - 0.37) < 1e-6) & (y == 0))
    assert patch == pytest.approx(2e-6, rel=1e-8)
    plain = bowl.integrate(lambda: 1.0, lambda x, y: bool(x < 0.123 and y == 0))
    assert plain == pytest.approx(0.123, rel=1e-6)
    globe = exact(Ball(x=0, y=0, z=0, radius=1), "u", lambda x, y, z: z)
    assert globe.integrate(lambda: 1.0, lambda x: x > 0.7) == pytest.approx(0.6 * PI, rel=1e-8)


def test_a_pole_is_integrated_if_it_can_be(bowl):
    assert bowl.integrate(lambda x: 1 / jnp.sqrt(1 - x), y=0) == pytest.approx(2, rel=1e-6)
    with pytest.warns(pinn.ProblemWarning, match="not settled"):
        bowl.integrate(lambda x: 1 / x, y=0)
