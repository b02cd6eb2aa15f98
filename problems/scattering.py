"""A plane wave scattered by a soft cylinder twenty wavelengths across.

The field is the scattered wave. The outer circle absorbs it (Bayliss and Turkel, 1980).
"""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import dn, laplacian

K, INNER, OUTER = 20 * np.pi, 1.0, 1.5
ABSORPTION = 1j * K - 1 / (2 * OUTER)

problem = pinn.Problem(
    pinn.Ball(x=0, y=0, radius=OUTER, name="far") - pinn.Ball(x=0, y=0, radius=INNER, name="wall"),
    fields=[pinn.Field("p", complex=True)],
    equations=[lambda p: laplacian(p) + K**2 * p],
    conditions=[
        pinn.Dirichlet("wall", p=lambda x: -jnp.exp(1j * K * x)),
        pinn.Boundary("far", lambda p: dn(p) - ABSORPTION * p),
    ],
)
tol = 1e-4


def reference(x, y):
    """By separation of variables, with the same outer condition."""
    from scipy.interpolate import CubicSpline
    from scipy.special import h1vp, h2vp, hankel1, hankel2, jv

    n, radii = np.arange(int(K * INNER) + 40)[:, None], np.linspace(INNER, OUTER, 1500)
    outgoing = K * h1vp(n, K * OUTER) - ABSORPTION * hankel1(n, K * OUTER)
    incoming = K * h2vp(n, K * OUTER) - ABSORPTION * hankel2(n, K * OUTER)
    modes = hankel1(n, K * radii) - outgoing / incoming * hankel2(n, K * radii)
    modes *= -np.where(n, 2, 1) * 1j**n * jv(n, K * INNER) / modes[:, :1]
    along = CubicSpline(radii, modes, axis=1)(np.hypot(x, y))
    return {"p": (along * np.cos(n * np.arctan2(y, x))).sum(axis=0)}
