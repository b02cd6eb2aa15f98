"""20 W into an aluminium base with five fins, cooled by air, in SI units."""

import numpy as np

import pinn
from pinn import dn, laplacian

K, H, AIR, POWER = 200.0, 25.0, 300.0, 20.0
SIDE, BASE, TOP = 0.04, 0.005, 0.03

sink = pinn.Box(x=(0, SIDE), y=(0, SIDE), z=(0, BASE), name="base")
for i in range(5):
    sink |= pinn.Box(x=(0.001 + 0.009 * i, 0.003 + 0.009 * i), y=(0, SIDE), z=(BASE, TOP))


def in_air(z):
    return z > 1e-9


problem = pinn.Problem(
    sink,
    fields=["T"],
    equations=[lambda T: laplacian(T)],
    conditions=[
        pinn.Boundary("base.z_min", lambda T: K * dn(T) - POWER / SIDE**2),
        pinn.Boundary(in_air, lambda T: K * dn(T) + H * (T - AIR)),
    ],
)
tol = 1e-3


def reference(x, y, z, refinement=1):
    """On a quarter, by symmetry."""
    half = SIDE / 2
    return elements(10 * refinement, 3, half)(half - np.abs(x - half), half - np.abs(y - half), z)


def elements(count, power, side=SIDE):
    import skfem
    from skfem.models import laplace, mass, unit_load

    from problems._elements import at, graded, grid, solved

    flanks = [x for i in range(5) for x in (0.001 + 0.009 * i, 0.003 + 0.009 * i) if x < side]
    lines = [
        graded([0, *flanks, side], flanks, count, power),
        graded([0, side], [], max(1, round(count / 3 * side / SIDE))),
        graded([0, BASE, TOP], [BASE], count + count // 2, power),
    ]
    mesh, find = grid(lines, lambda x, y, z: (z < BASE) | (np.searchsorted(flanks, x) % 2 == 1))
    basis = skfem.Basis(mesh, skfem.ElementHex2(), intorder=4)
    heated = mesh.facets_satisfying(lambda p: p[2] == 0)
    mirror = side - 1e-12 if side < SIDE else np.inf
    cooled = mesh.facets_satisfying(lambda p: (p[2] > 0) & (p[:2].max(axis=0) < mirror), True)
    matrix = K * laplace.assemble(basis) + H * mass.assemble(basis.boundary(cooled, intorder=4))
    rise = solved(matrix, POWER / SIDE**2 * unit_load.assemble(basis.boundary(heated, intorder=4)))
    return lambda x, y, z: {"T": AIR + at(basis, rise, np.array([x, y, z]), find([x, y, z]))[0]}


def checks(solution):
    return {"heat out, in W": (float(solution.integrate(lambda T: H * (T - AIR), in_air)), POWER)}
