"""The effective conductivity of a micrograph, 64 pixels a side, of two phases. In SI units."""

import jax.numpy as jnp
import numpy as np
from scipy.ndimage import gaussian_filter

import pinn
from pinn import d, div, grad

PIXELS, PITCH = 64, 0.5e-6
SIDE = PIXELS * PITCH
grains = gaussian_filter(np.random.default_rng(3).normal(size=(PIXELS, PIXELS)), 4) > 0
IMAGE = np.where(grains, 30.0, 6.0)


def conductivity(x, y):
    return jnp.asarray(IMAGE)[(y / PITCH).astype(int), (x / PITCH).astype(int)]


problem = pinn.Problem(
    pinn.Box(x=(0, SIDE), y=(0, SIDE)),
    ["T"],
    [lambda T, x, y: div(conductivity(x, y) * grad(T))],
    [
        pinn.Dirichlet("x_min", T=301.0),
        pinn.Dirichlet("x_max", T=300.0),
        pinn.Neumann(["y_min", "y_max"], T=0.0),
    ],
)
tol = 1e-3


def _elements(refinement):
    """Quadratic ones, graded in each pixel. Their energy is the effective conductivity."""
    import skfem
    from skfem.helpers import dot

    from problems._elements import at, graded, grid, solved

    def form(u, v, w):
        return IMAGE[w.x[1].astype(int), w.x[0].astype(int)] * dot(u.grad, v.grad)

    edges = np.arange(PIXELS + 1)
    mesh, find = grid([graded(edges, edges, 3 * refinement)] * 2)
    basis = skfem.Basis(mesh, skfem.ElementQuad2(), intorder=4)
    matrix, weights = skfem.BilinearForm(form).assemble(basis), 1 - basis.doflocs[0] / PIXELS
    weights += solved(matrix, -matrix @ weights, np.flatnonzero(basis.doflocs[0] % PIXELS == 0))
    return lambda points: at(basis, weights, points, find(points))[0], weights @ matrix @ weights


def reference(x, y, refinement=1):
    return {"T": 300 + _elements(refinement)[0](np.array([x, y]) / PITCH)}


def checks(solution):
    found = solution.integrate(lambda T, x, y: -conductivity(x, y) * d(T, x)) / SIDE
    return {"effective conductivity": (float(found), _elements(1)[1])}
