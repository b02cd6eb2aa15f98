"""Air in a square cavity of 10 cm that is heated from the side, in SI units (Boussinesq).

The walls differ by 11 K, for a Rayleigh number of 1e6. The pressure is less the hydrostatic one.
"""

import jax.numpy as jnp

import pinn
from pinn import div, dn, grad, laplacian

RAYLEIGH, PRANDTL = 1e6, 0.71
SIDE, AIR, G = 0.1, 300.0, 9.81
RHO, NU, BETA = 1.18, 1.6e-5, 1 / AIR
KAPPA = NU / PRANDTL
RISE = RAYLEIGH * NU * KAPPA / (G * BETA * SIDE**3)


def momentum(u, v, p, T):
    velocity, buoyancy = jnp.array([u, v]), jnp.array([0, G * BETA * (T - AIR)])
    return grad(velocity) @ velocity + grad(p) / RHO - NU * laplacian(velocity) - buoyancy


def energy(u, v, T):
    return jnp.array([u, v]) @ grad(T) - KAPPA * laplacian(T)


problem = pinn.Problem(
    pinn.Box(x=(0, SIDE), y=(0, SIDE)),
    fields=["u", "v", "p", "T"],
    equations=[momentum, lambda u, v: div([u, v]), energy],
    conditions=[
        pinn.Dirichlet(u=0.0, v=0.0),
        pinn.Dirichlet("x_min", T=AIR + RISE / 2),
        pinn.Dirichlet("x_max", T=AIR - RISE / 2),
        pinn.Neumann(["y_min", "y_max"], T=0.0),
    ],
)
goals = {"nusselt": pinn.Goal(lambda T: dn(T) / RISE, "x_min")}
tol = 1e-3


def reference(x, y, refinement=1):
    from problems._vessels import heated_cavity

    found = heated_cavity(RAYLEIGH, PRANDTL, refinement)(x / SIDE, y / SIDE)
    speed = (G * BETA * RISE * SIDE) ** 0.5
    return {
        "u": speed * found["u"],
        "v": speed * found["v"],
        "p": RHO * speed**2 * found["p"],
        "T": AIR + RISE * found["T"],
    }


def checks(solution):
    """The value of Le Quéré, Computers & Fluids 20 (1991)."""
    return {"mean Nusselt number": (solution.goals["nusselt"], 8.825)}
