"""Kirsch's plate for every radius of its hole from 4 to 20 mm, in one solve."""

import jax
import jax.numpy as jnp
import numpy as np

import pinn
from pinn import div, grad

E, NU, TENSION, SIDE = 210e9, 0.3, 100e6, 0.04
SHEAR = E / (2 * (1 + NU))


def stress(u, v):
    """Plane stress."""
    strain = (grad(jnp.array([u, v])) + grad(jnp.array([u, v])).T) / 2
    return 2 * SHEAR * (strain + NU / (1 - NU) * jnp.trace(strain) * jnp.eye(2))


def exact_stress(x, y, r):
    """In an infinite plate, whose tractions the outer edges carry."""
    angle, near = jnp.arctan2(y, x), r**2 / (x**2 + y**2)
    (c2, s2), (c4, s4) = ((jnp.cos(n * angle), jnp.sin(n * angle)) for n in (2, 4))
    xx = 1 - near * (1.5 * c2 + c4) + 1.5 * near**2 * c4
    yy = -near * (0.5 * c2 - c4) - 1.5 * near**2 * c4
    xy = -near * (0.5 * s2 + s4) + 1.5 * near**2 * s4
    return TENSION * jnp.array([[xx, xy], [xy, yy]])


def loaded(u, v, x, y, r, normal):
    return (stress(u, v) - exact_stress(x, y, r)) @ normal


problem = pinn.Problem(
    pinn.Box(x=(0, SIDE), y=(0, SIDE)) - pinn.Ball(x=0, y=0, radius="r", name="hole"),
    fields=["u", "v"],
    equations=[lambda u, v: div(stress(u, v))],
    conditions=[
        pinn.Dirichlet("x_min", u=0.0),
        pinn.Dirichlet("y_min", v=0.0),
        pinn.Boundary(["x_min", "y_min"], lambda u, v: stress(u, v)[0, 1], name="symmetry"),
        pinn.Boundary("hole", lambda u, v, normal: stress(u, v) @ normal, name="free"),
        pinn.Boundary(["x_max", "y_max"], loaded),
    ],
    parameters={"r": pinn.Range(0.004, 0.02)},
)
tol = 1e-3


def reference(x, y, r):
    angle, near, kappa = np.arctan2(y, x), r / np.hypot(x, y), (3 - NU) / (1 + NU)
    size, third = TENSION * r / (8 * SHEAR), 2 * (near - near**3)
    u = (kappa + 1) * (1 / near + 2 * near) * np.cos(angle) + third * np.cos(3 * angle)
    v = ((kappa - 3) / near + 2 * near * (1 - kappa)) * np.sin(angle) + third * np.sin(3 * angle)
    return {"u": size * u, "v": size * v}


def checks(solution):
    """By name, the measured value and the expected one."""
    radii, point = np.array([0.0045, 0.009, 0.018]), {"x": 0.0, "y": 0.02}
    peaks = solution.evaluate(stress, x=0.0, y=radii, r=radii)[:, 0, 0]
    found = jax.grad(lambda r: solution.evaluate(stress, r=r, **point)[0, 0])(0.012)
    expected = jax.grad(lambda r: exact_stress(r=r, **point)[0, 0])(0.012)
    return {
        "concentration factors": (peaks / TENSION, 3.0),
        "slope of the stress by the radius": (float(found), float(expected)),
    }
