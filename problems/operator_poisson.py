"""Poisson's equation on an L-shaped plate, with any smooth source."""

import numpy as np

import pinn
from pinn import laplacian

problem = pinn.Problem(
    pinn.Polygon([(-1, -1), (1, -1), (1, 0), (0, 0), (0, 1), (-1, 1)]),
    fields=["u"],
    equations=[lambda u, f: laplacian(u) + f],
    conditions=[pinn.Dirichlet(u=0.0)],
    parameters={"f": pinn.RandomFunction(of=["x", "y"], length=0.4)},
)
tol = 1e-3


def members():
    """Points, fresh functions, and the solution for each by cubic finite elements."""
    from skfem import Basis, ElementTriP3, MeshTri

    from problems._families import diffused, smooth_functions

    mesh, functions = MeshTri.init_lshaped().refined(3), smooth_functions(0.4, dimension=2)
    for k in range(2, 10):
        mesh = mesh.refined(np.flatnonzero(np.hypot(*mesh.p[:, mesh.t].mean(axis=1)) < 2.0**-k))
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 2000))
    points = np.array([x, y])[:, (x < 0) | (y < 0)]
    basis = Basis(mesh, ElementTriP3())
    exact = basis.probes(points) @ np.transpose([diffused(basis, None, f) for f in functions])
    return dict(zip("xy", points, strict=True)), {"f": functions}, exact.T
