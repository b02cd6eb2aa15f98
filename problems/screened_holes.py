"""A screened Poisson equation with a wavy source, on a square with four holes (PINNacle)."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import laplacian

DISCS = [(0.5, 0.5, 0.2), (0.4, -0.4, 0.4), (-0.2, -0.7, 0.1), (-0.6, 0.5, 0.3)]

plate = pinn.Box(x=(-1, 1), y=(-1, 1), name="rim")
for x, y, radius in DISCS:
    plate -= pinn.Ball(x=x, y=y, radius=radius, name="holes")


def screened(u, x, y):
    source = 10 * (17 + x**2 + y**2) * jnp.sin(jnp.pi * x) * jnp.sin(4 * jnp.pi * y)
    return -laplacian(u) + 64 * u - source


problem = pinn.Problem(
    plate,
    fields=["u"],
    equations=[screened],
    conditions=[pinn.Dirichlet("rim", u=0.2), pinn.Dirichlet("holes", u=1.0)],
)
tol = 1e-4


def particular(z):
    """The source is two plane waves times a quadratic, and so is this solution."""
    total, square = 0.0, 17 * np.pi**2
    gain = square + 64
    for sign in (1, -1):
        phase = np.pi * (z.real - 4 * sign * z.imag)
        factor = (17 + abs(z) ** 2) / gain + 4 * (1j * phase + 1) / gain**2 - 8 * square / gain**3
        total = total + 5 * sign * (factor * np.exp(1j * phase)).real
    return total


def reference(x, y):
    from scipy.special import k0

    from problems._sources import fitted

    rest = fitted(
        lambda distance: k0(8 * distance),
        [1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j],
        [(complex(a, b), radius) for a, b, radius in DISCS],
        lambda z: 0.2 - particular(z),
        lambda z: 1 - particular(z),
        accuracy=1e-6,
    )
    return {"u": rest(x + 1j * y) + particular(x + 1j * y)}
