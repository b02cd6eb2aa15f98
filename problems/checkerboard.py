"""Four squares with conductivities of 1 and 1,000 in turn, and a uniform source."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import div, grad


def conduction(u, x, y):
    return div(jnp.where(x * y > 0, 1000.0, 1.0) * grad(u)) + 1


problem = pinn.Problem(pinn.Box(x=(-1, 1), y=(-1, 1)), ["u"], [conduction], [pinn.Dirichlet(u=0.0)])
tol = 1e-4


def reference(x, y, refinement=1):
    import skfem
    from skfem.helpers import dot
    from skfem.models import unit_load

    from problems._elements import at, graded, grid, solved

    def form(u, v, w):
        return np.where(w.x[0] * w.x[1] > 0, 1000.0, 1.0) * dot(u.grad, v.grad)

    mesh, find = grid([graded([-1, 0, 1], [-1, 0, 1], 48 * refinement, 1.5)] * 2)
    basis = skfem.Basis(mesh, skfem.ElementQuad2(), intorder=4)
    matrix = skfem.BilinearForm(form).assemble(basis)
    weights = solved(matrix, unit_load.assemble(basis), basis.get_dofs().all())
    return {"u": at(basis, weights, np.array([x, y]), find([x, y]))[0]}
