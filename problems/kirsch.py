"""A quarter of a steel plate with a hole, under tension, in metres and pascals (Kirsch).

The outer edges carry the tractions of the infinite plate, so its solution is exact here.
"""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import div, grad

E, NU, TENSION = 210e9, 0.3, 100e6
RADIUS, SIDE = 0.01, 0.04
SHEAR = E / (2 * (1 + NU))


def stress(u, v):
    """Plane stress."""
    strain = (grad(jnp.array([u, v])) + grad(jnp.array([u, v])).T) / 2
    return 2 * SHEAR * (strain + NU / (1 - NU) * jnp.trace(strain) * jnp.eye(2))


def exact_stress(x, y):
    angle, near = jnp.arctan2(y, x), RADIUS**2 / (x**2 + y**2)
    (c2, s2), (c4, s4) = ((jnp.cos(n * angle), jnp.sin(n * angle)) for n in (2, 4))
    xx = 1 - near * (1.5 * c2 + c4) + 1.5 * near**2 * c4
    yy = -near * (0.5 * c2 - c4) - 1.5 * near**2 * c4
    xy = -near * (0.5 * s2 + s4) + 1.5 * near**2 * s4
    return TENSION * jnp.array([[xx, xy], [xy, yy]])


def loaded(u, v, x, y, normal):
    return (stress(u, v) - exact_stress(x, y)) @ normal


problem = pinn.Problem(
    pinn.Box(x=(0, SIDE), y=(0, SIDE)) - pinn.Ball(x=0, y=0, radius=RADIUS, name="hole"),
    fields=["u", "v"],
    equations=[lambda u, v: div(stress(u, v))],
    conditions=[
        pinn.Dirichlet("x_min", u=0.0),
        pinn.Dirichlet("y_min", v=0.0),
        pinn.Boundary(["x_min", "y_min"], lambda u, v: stress(u, v)[0, 1], name="symmetry"),
        pinn.Boundary("hole", lambda u, v, normal: stress(u, v) @ normal, name="free"),
        pinn.Boundary(["x_max", "y_max"], loaded),
    ],
)
tol = 1e-4


def reference(x, y):
    angle, near, kappa = np.arctan2(y, x), RADIUS / np.hypot(x, y), (3 - NU) / (1 + NU)
    size, third = TENSION * RADIUS / (8 * SHEAR), 2 * (near - near**3)
    return {
        "u": size
        * ((kappa + 1) * (1 / near + 2 * near) * np.cos(angle) + third * np.cos(3 * angle)),
        "v": size
        * (
            ((kappa - 3) / near + 2 * near * (1 - kappa)) * np.sin(angle)
            + third * np.sin(3 * angle)
        ),
    }


def checks(solution):
    """By name, the measured value and the expected one."""
    gap = solution.integrate(lambda u, v, x, y: ((stress(u, v) - exact_stress(x, y)) ** 2).sum())
    size = solution.integrate(lambda x, y: (exact_stress(x, y) ** 2).sum())
    peak = solution.evaluate(stress, x=0.0, y=RADIUS)[0, 0]
    return {
        "relative error of the stress": (float(np.sqrt(gap / size)), 0.0),
        "concentration factor": (float(peak / TENSION), 3.0),
    }
