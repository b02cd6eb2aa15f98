"""Vortices that a cylinder in a channel sheds at Reynolds number 100 (Schäfer–Turek 2D-2)."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d, div, dn, grad, laplacian

LENGTH, HEIGHT, CENTRE, RADIUS = 2.2, 0.41, 0.2, 0.05
NU, MEAN_SPEED, END = 1e-3, 1.0, 3.0


def inflow(y, t):
    """It is lopsided at first, so that shedding starts sooner."""
    tilt = 1.5 * (y / HEIGHT - 0.5) * jnp.exp(-((t / 0.3) ** 2))
    return 6 * MEAN_SPEED * y * (HEIGHT - y) / HEIGHT**2 * jnp.tanh(t / 0.1) ** 2 * (1 + tilt)


def momentum(u, v, p, t):
    velocity = jnp.array([u, v])
    return d(velocity, t) + grad(velocity) @ velocity + grad(p) - NU * laplacian(velocity)


def traction(u, v, p, normal):
    return NU * dn(jnp.array([u, v])) - p * normal


channel = pinn.Box(x=(0, LENGTH), y=(0, HEIGHT))
cylinder = pinn.Ball(x=CENTRE, y=CENTRE, radius=RADIUS, name="cylinder")
problem = pinn.Problem(
    (channel - cylinder) * pinn.Time(t=(0, END)),
    fields=["u", "v", "p"],
    equations=[momentum, lambda u, v: div([u, v])],
    conditions=[
        pinn.Initial(u=0.0, v=0.0),
        pinn.Dirichlet("x_min", u=inflow, v=0.0),
        pinn.Dirichlet(["y_min", "y_max", "cylinder"], u=0.0, v=0.0),
        pinn.Boundary("x_max", traction),
    ],
)
tol, max_time = 1e-2, 1800.0


def reference(x, y, t):
    from problems._shedding import Shedding

    return Shedding(inflow, END, cells=16, steps=8)(x, y, t)


def checks(solution):
    """From the last two periods of the cross-flow. Schäfer and Turek have 0.295 to 0.305."""
    times = np.linspace(END / 2, END, 3001)
    v = solution(x=CENTRE + 4 * RADIUS, y=CENTRE, t=times)["v"]
    rises = times[1:][(v[:-1] < 0) & (v[1:] >= 0)]
    return {"Strouhal number": (2 * RADIUS / MEAN_SPEED * 2 / (rises[-1] - rises[-3]), 0.3)}
