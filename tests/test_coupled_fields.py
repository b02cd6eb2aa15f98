"""Fields that drive each other strongly, whose sizes no one row of their equations can tell."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import jv

import pinn
from pinn import d, div, grad, laplacian

TOL = 1e-4


def oscillator():
    problem = pinn.Problem(
        pinn.Time(t=(0, 1)),
        ["u", "v"],
        [lambda u, v, t: [d(u, t) - 300 * v, d(v, t) + 300 * u]],
        [pinn.Initial(u=1.0, v=0.0)],
    )
    t = np.linspace(0, 1, 2000)
    return problem, {"t": t}, {"u": np.cos(300 * t), "v": -np.sin(300 * t)}


def ekman_layer():
    coriolis, wind, depth = 1e-4, 10.0, 3000.0
    problem = pinn.Problem(
        pinn.Box(z=(0, depth)),
        ["u", "v"],
        [lambda u, v, z: [d(u, z, z) + coriolis * v, d(v, z, z) - coriolis * (u - wind)]],
        [pinn.Dirichlet("z_min", u=0.0, v=0.0), pinn.Dirichlet("z_max", u=wind, v=0.0)],
    )
    z, rate = np.linspace(0, depth, 2000), np.sqrt(1j * coriolis)
    exact = wind * (1 - np.sinh(rate * (depth - z)) / np.sinh(rate * depth))
    return problem, {"z": z}, {"u": exact.real, "v": exact.imag}


def skin_effect():
    radius, square = 0.02, -4.6e5j  # copper at 1 kHz
    problem = pinn.Problem(
        pinn.Ball(x=0, y=0, radius=radius),
        [pinn.Field("J", complex=True)],
        [lambda J: laplacian(J) + square * J],
        [pinn.Dirichlet(J=1e6)],
    )
    r, angle = radius * np.sqrt(np.linspace(0, 0.9999, 2000)), np.arange(2000.0)
    exact = 1e6 * jv(0, square**0.5 * r) / jv(0, square**0.5 * radius)
    return problem, {"x": r * np.cos(angle), "y": r * np.sin(angle)}, {"J": exact}


@pytest.mark.parametrize("case", [oscillator, ekman_layer, skin_effect])
def test_each_is_measured_against_its_own_spread(case):
    problem, points, exact = case()
    solution = pinn.solve(problem, tol=TOL, progress=False)
    assert solution.converged
    for name, values in solution(**points).items():
        assert solution.stats["spreads"][name] == pytest.approx(exact[name].std(), rel=0.02)
        assert np.sqrt(np.mean(np.abs(values - exact[name]) ** 2)) < 2 * TOL * exact[name].std()


def test_the_product_of_a_very_fast_reaction_is_not_taken_for_a_constant():
    problem = pinn.Problem(
        pinn.Time(t=(0, 5)),
        ["a", "b"],
        [lambda a, b, t: [d(a, t) + 1e10 * a, d(b, t) - 1e10 * a + b]],
        [pinn.Initial(a=1.0, b=0.0)],
    )
    spreads = pinn.solve(problem, tol=TOL, progress=False).stats["spreads"]
    assert spreads["b"] == pytest.approx(np.exp(-np.linspace(0, 5, 2000)).std(), rel=0.02)


def test_fields_that_are_truly_flat_still_converge():
    problem = pinn.Problem(
        pinn.Box(x=(0, 3), y=(0, 1)),
        ["u", "v", "p"],
        [lambda u, v, p, x, y: [laplacian(u) - d(p, x), laplacian(v) - d(p, y), d(u, x) + d(v, y)]],
        [pinn.Dirichlet(u=0.7, v=0.0)],
    )
    solution = pinn.solve(problem, tol=TOL, progress=False)
    assert solution.converged and solution.stats["steps"] == 1


def test_the_weight_of_a_slow_flow_changes_neither_it_nor_its_yardstick():
    def solved(weight):
        def stokes(q, p):
            return [grad(p) - 1e-3 * laplacian(q) + jnp.array([0, weight]), div(q)]

        def lid(x, y):
            return jnp.array([1e-4 * jnp.sin(10 * jnp.pi * x) ** 8 * y / 0.1, 0.0])

        fields, box = [pinn.Field("q", shape=2), "p"], pinn.Box(x=(0, 0.1), y=(0, 0.1))
        problem = pinn.Problem(box, fields, [stokes], [pinn.Dirichlet(q=lid)])
        return pinn.solve(problem, tol=1e-3, progress=False)

    light, heavy = solved(0.0), solved(9810.0)
    spread, side = light.stats["spreads"]["q"], np.linspace(0, 0.1, 40)
    gap = heavy(x=side, y=side[:, None])["q"] - light(x=side, y=side[:, None])["q"]
    assert heavy.converged and heavy.stats["spreads"]["q"] == pytest.approx(spread, rel=0.01)
    assert np.sqrt((gap**2).sum(axis=-1).mean()) < 2e-3 * spread


def test_an_unknown_far_below_its_guess_is_measured_against_itself():
    x, true = np.linspace(0.05, 0.95, 12), 1e-5
    data = pinn.Data(x=x, u=np.sinh(10 * (1 - x)) / np.sinh(10))
    problem = pinn.Problem(
        pinn.Box(x=(0, 1)),
        ["u"],
        [lambda u, x, k: 1e-3 * u - k * d(u, x, x)],
        [pinn.Dirichlet(u=lambda x: 1 - x), data],
        {"k": pinn.Unknown(1.0)},
    )
    solution = pinn.solve(problem, tol=TOL, progress=False)
    error = abs(solution.parameters["k"] / true - 1)
    assert solution.converged and error / 3 < solution.error_estimates["k"] < TOL
