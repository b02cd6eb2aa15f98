"""A neo-Hookean block in plane strain, stretched by 30% between clamps, in millimetres and MPa."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import grad

LENGTH, HEIGHT, SHEAR, LAME, STRETCH = 20.0, 10.0, 0.6, 2.4, 0.3


def strain_energy(u):
    F = jnp.eye(2) + grad(u)
    log_volume = jnp.log(jnp.linalg.det(F))
    return SHEAR / 2 * (jnp.sum(F * F) - 2) - SHEAR * log_volume + LAME / 2 * log_volume**2


problem = pinn.Problem(
    pinn.Box(x=(0, LENGTH), y=(0, HEIGHT)),
    fields=[pinn.Field("u", shape=(2,))],
    equations=[pinn.Energy(strain_energy)],
    conditions=[pinn.Dirichlet("x_min", u=0.0), pinn.Dirichlet("x_max", u=[STRETCH * LENGTH, 0])],
)
tol = 1e-3


def reference(x, y, refinement=1):
    found = by_elements(LENGTH, HEIGHT, LAME / SHEAR, STRETCH, 24 * refinement)
    return {"u": found(x, y)}


def by_elements(length, height, lame, stretch, count):
    """Quadratic elements and Newton's method, with the stress and its slope derived by hand."""
    import skfem
    from skfem.helpers import ddot, det, eye, inv, transpose

    from problems._elements import at, graded, grid, solved

    mesh, find = grid([graded([0, end], [0, end], count, 2) for end in (length, height)])
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementQuad2()), intorder=4)

    def state(w):
        F = w.u.grad + eye(np.ones_like(w.u[0]), 2)
        return F, transpose(inv(F)), lame * np.log(det(F)) - 1

    def force(v, w):
        F, G, pressure = state(w)
        return -ddot(F + pressure * G, v.grad)

    def stiffness(u, v, w):
        _, G, pressure = state(w)
        turned = np.einsum("ik...,lk...,lj...->ij...", G, u.grad, G)
        return ddot(u.grad - pressure * turned + lame * ddot(G, u.grad) * G, v.grad)

    clamps, weights = basis.get_dofs(lambda x: x[0] % length == 0).all(), basis.zeros()
    along, stages = basis.split_indices()[0], int(np.ceil(abs(stretch) / 0.15))
    for stage in range(stages):
        weights[along] += stretch / stages * basis.doflocs[0, along]
        for _ in range(8 if stage == stages - 1 else 2):
            u = basis.interpolate(weights)
            matrix = skfem.BilinearForm(stiffness).assemble(basis, u=u)
            weights += (
                step := solved(matrix, skfem.LinearForm(force).assemble(basis, u=u), clamps)
            )
            if np.abs(step).max() < 1e-6 * length:
                break
    return lambda x, y: at(basis, weights, np.array([x, y]), find([x, y]))[0].T
