"""The Navier–Stokes cases, by the Taylor–Hood elements of problems/_flow.py."""

import numpy as np
import skfem
from numpy import cos, exp, ndarray, pi, sin
from scipy import sparse

from problems import _vessels
from problems._elements import graded
from problems._flow import Elements, steady
from problems._vessels import NEAR

NU = 0.01


def ns2d_c(cells: int, x: ndarray, y: ndarray) -> dict[str, ndarray]:
    def walls(x: ndarray, y: ndarray) -> dict[str, ndarray | float]:
        return {"u": (y > 1 - NEAR) * 4 * x * (1 - x), "v": 0.0}

    def mesh(cells: int) -> skfem.MeshTri:
        """The corner that sets the pressure's level is refined too."""
        return _vessels._towards(_vessels._square(cells), [(0, 0), (0, 1), (1, 1)], 0.02, 6)

    flow = steady(map(mesh, [8, cells]), walls, NU)
    fields = flow(x, y)
    return fields | {"p": fields["p"] - flow(0.0, 0.0)["p"]}


def ns2d_cg(cells: int, x: ndarray, y: ndarray) -> dict[str, ndarray]:
    """Where v = 0 on the outlet, u_x = 0 too, so the natural condition ν u_x = p is p = 0."""

    def walls(x: ndarray, y: ndarray) -> dict[str, ndarray | float]:
        outlet = (x > 4 - NEAR) & (abs(y - 1) < 1 - NEAR)
        return {"u": np.where(outlet, np.nan, (x < NEAR) * 4 * y * (1 - y)), "v": 0.0}

    def mesh(cells: int) -> skfem.MeshTri:
        along, across = (
            graded([0, 2, 4], [2, 4], 2 * cells, 1.3),
            graded([0, 1, 2], [1], cells, 1.3),
        )
        whole = skfem.MeshTri.init_tensor(along, across)
        fluid = whole.restrict(whole.elements_satisfying(lambda p: (p[0] > 2) | (p[1] < 1)))
        return _vessels._towards(fluid, [(2, 1)], 0.1, 8 + cells)

    return steady(map(mesh, [4, cells]), walls, NU)(x, y)


def _first_pressure(x: ndarray, y: ndarray) -> ndarray:
    """At rest it is harmonic, and accelerates the inflow by 9π sin πy."""
    k = 2 * pi * np.arange(1, 400)[:, None]
    decay = (exp(-k * x) - exp(k * (x - 4))) / (k * (1 + exp(-4 * k)))
    return 18 * (2 - x) - 36 * (cos(k * y) * decay / ((k / pi) ** 2 - 1)).sum(axis=0)


def ns2d_lt(size: tuple[int, float], x: ndarray, y: ndarray, t: ndarray) -> dict[str, ndarray]:
    """Backward differences of third order, with the convection extrapolated."""
    cells, step = size
    lines = graded([0, 2], [0, 2], 3 * cells // 2, 1.5), graded([0, 1], [0, 1], cells, 1.5)
    mesh = _vessels._towards(skfem.MeshTri.init_tensor(*lines), [(2, 0), (2, 1)], 0.01, cells // 4)
    space = Elements(mesh)
    blocks = space.stokes([11 / (6 * step) * space.mass + NU * space.stiffness] * 2)
    weights = sparse.diags(NU * space.basis.dx.ravel())
    # With the whole strain in the stress, the natural condition is that of no traction.
    transposed = [[other.T @ weights @ own for other in space.slopes] for own in space.slopes]
    matrix = sparse.bmat(blocks, "csr") + space.padded(sparse.bmat(transposed))
    inertia = space.padded(sparse.block_diag([space.mass / step] * 2))

    def walls(x: ndarray, y: ndarray) -> dict[str, ndarray]:
        held = np.where((x > 2 - NEAR) & (abs(y - 0.5) < 0.5 - NEAR), np.nan, 0.0)
        return {"u": held + (x < NEAR) * sin(pi * y), "v": held}

    given = space.given(walls)
    free, inflow, force = np.isnan(given), np.nan_to_num(given), np.zeros(space.size)
    space.split(force)[1][:] = -space.mass @ sin(pi * space.basis.doflocs).prod(axis=0)
    solve, pushed, probes = space.solver(matrix, free), matrix @ inflow, space.probes(x, y)
    past, path = np.zeros((3, space.size)), [[0 * x, 0 * x, _first_pressure(x, y)]]
    kept = set(np.round(t / step))
    for n in range(1, round(t[-1] / step) + 1):
        pulse = sin(pi * n * step * np.array([1, 3, 5]))
        load = inertia @ ([3, -3 / 2, 1 / 3] @ past) - space.convection([3, -3, 1] @ past)
        state = pulse.sum() * inflow
        state[free] = solve((load + pulse[0] * force - pulse.sum() * pushed)[free])
        past = np.array([state, *past[:2]])
        if n in kept:
            path.append([a @ b for a, b in zip(probes.values(), space.split(state), strict=True)])
    return dict(zip("uvp", np.stack(path, 1), strict=True))
