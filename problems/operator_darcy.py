"""Darcy flow in a disc whose log-permeability is any smooth function."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import div, grad

problem = pinn.Problem(
    pinn.Ball(x=0, y=0, radius=1.0),
    fields=["u"],
    equations=[lambda u, f: div(jnp.exp(f) * grad(u)) + 1],
    conditions=[pinn.Dirichlet(u=0.0)],
    parameters={"f": pinn.RandomFunction(of=["x", "y"], length=0.5, scale=0.5)},
)
tol = 1e-2


def members():
    """Points, fresh functions, and the solution for each by curved quadratic finite elements."""
    from skfem import Basis, ElementTriP2, MeshTri2

    from problems._families import diffused, smooth_functions

    functions = [lambda x, y, v=v: v(x, y) / 2 for v in smooth_functions(0.5, dimension=2)]
    basis = Basis(MeshTri2.init_circle(4), ElementTriP2())
    inner = basis.complement_dofs(basis.get_dofs())
    exact = [diffused(basis, lambda x, y, f=f: np.exp(f(x, y)), None)[inner] for f in functions]
    return dict(zip("xy", basis.doflocs[:, inner], strict=True)), {"f": functions}, np.array(exact)
