"""The unstable wave of plane Poiseuille flow at a Reynolds number of 10,000."""

import pinn
from pinn import d

REYNOLDS, ALPHA = 1e4, 1.0


def vorticity(phi, y):
    return d(phi, y, y) - ALPHA**2 * phi


def orr_sommerfeld(phi, y, c):
    carried = (1 - y**2 - c) * vorticity(phi, y) + 2 * phi
    return vorticity(vorticity(phi, y), y) / (1j * ALPHA * REYNOLDS) - carried


problem = pinn.Problem(
    pinn.Box(y=(-1, 1)),
    fields=[pinn.Field("phi", complex=True)],
    equations=[orr_sommerfeld],
    conditions=[pinn.Dirichlet(phi=0.0), pinn.Neumann(phi=0.0)],
    parameters={"c": pinn.Eigenvalue()},
)
count, tol = 1, 1e-6


def eigenvalues():
    """Orszag (1971)."""
    return [0.23752649 + 0.00373967j]
