"""Diffusion and reaction with any smooth source (Wang, Wang and Perdikaris, 2021)."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.interpolate import BarycentricInterpolator

import pinn
from pinn import d


def reaction(u, x, t, f):
    return d(u, t) - 0.01 * d(u, x, x) - 0.01 * u**2 - f


problem = pinn.Problem(
    pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 1)),
    fields=["u"],
    equations=[reaction],
    conditions=[pinn.Initial(u=0.0), pinn.Dirichlet(u=0.0)],
    parameters={"f": pinn.RandomFunction(of=["x"], length=0.2)},
)
tol = 5e-4


def members(functions=None, size=48):
    """Points, fresh functions, and the solution for each by Chebyshev collocation."""
    from problems._families import smooth_functions

    functions, nodes = (
        functions or smooth_functions(0.2),
        np.sin(np.linspace(0, np.pi / 2, size)) ** 2,
    )
    x, t = (np.arange(100) + 0.5) / 100, (np.arange(50) + 0.5) / 50
    basis = BarycentricInterpolator(nodes, np.eye(size)[:, 1:-1])
    bends, sources = basis.derivative(nodes, 2)[1:-1], np.array([f(nodes[1:-1]) for f in functions])

    def rates(_, flat):
        u = flat.reshape(sources.shape)
        return (0.01 * u @ bends.T + 0.01 * u**2 + sources).ravel()

    states = solve_ivp(rates, (0, 1), 0 * sources.ravel(), t_eval=t, rtol=1e-9, atol=1e-11).y
    return (
        {"x": x[:, None], "t": t},
        {"f": functions},
        basis(x) @ states.reshape(*sources.shape, -1),
    )
