"""Steady flow past a disc in a channel, by Taylor–Hood elements from scikit-fem."""

import functools

import numpy as np
import skfem
from matplotlib.tri import Triangulation
from scipy.spatial import Delaunay
from skfem.helpers import ddot, div, dot, grad, mul


@functools.cache
def flow(length, height, centre, radius, viscosity, inflow, cells=40):
    """The fields as a function of x and y. `cells` is their number across the channel."""
    mesh = _mesh(length, height, centre, radius, cells)
    speed = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTriP2()), intorder=5)
    pressure = speed.with_element(skfem.ElementTriP1())
    friction = skfem.BilinearForm(lambda u, v, _: viscosity * ddot(grad(u), grad(v))).assemble(
        speed
    )
    sources = skfem.BilinearForm(lambda u, q, _: -div(u) * q).assemble(speed, pressure)
    carried = skfem.BilinearForm(lambda u, v, w: dot(mul(grad(u), w.u) + mul(grad(w.u), u), v))
    walls = speed.get_dofs(mesh.facets_satisfying(lambda p: p[0] < length - 1e-9, True))
    inlet = speed.get_dofs(mesh.facets_satisfying(lambda p: p[0] < 1e-9)).all("u^1")
    state = np.zeros(speed.N + pressure.N)
    state[inlet] = inflow(speed.doflocs[1, inlet])
    for _ in range(12):  # Newton's method
        velocity = state[: speed.N]
        slope = carried.assemble(speed, u=speed.interpolate(velocity))
        matrix = skfem.bmat([[friction + slope, sources.T], [sources, None]], "csr")
        load = np.r_[slope @ velocity / 2, pressure.zeros()]
        state, before = skfem.solve(*skfem.condense(matrix, load, state, D=walls.all())), state
        if abs(state - before).max() < 1e-4 * abs(state).max():
            break
    else:
        raise RuntimeError("The reference did not converge.")
    (u, scalar), (v, _) = speed.split(state[: speed.N])
    find = Triangulation(*mesh.p, mesh.t.T).get_trifinder()

    def at(x, y):
        x, y = np.broadcast_arrays(x, y)
        inside = np.clip([x.ravel(), y.ravel()], 1e-12, [[length - 1e-12], [height - 1e-12]])
        cell = find(*inside)
        local = scalar.mapping.invF(inside[:, :, None], tind=cell)[..., 0]
        fields = {"u": (scalar, u), "v": (scalar, v), "p": (pressure, state[speed.N :])}
        return {
            name: sum(
                basis.elem.lbasis(local, i)[0] * values[dofs[cell]]
                for i, dofs in enumerate(basis.element_dofs)
            ).reshape(x.shape)
            for name, (basis, values) in fields.items()
        }

    return at


def _mesh(length, height, centre, radius, cells):
    """Rings that coarsen away from the disc, in a grid that coarsens downstream."""
    step, middle = height / cells, complex(centre, centre)
    distance, count, rings = radius, 8 * cells, []
    while distance < 0.8 * centre:
        rings.append(distance * np.exp(2j * np.pi * (np.arange(count) + len(rings) / 2) / count))
        spacing = min(1.2 * 2 * np.pi * distance / count, step)
        distance += spacing
        count = round(2 * np.pi * distance / spacing)
    xs = length * np.sinh(1.8 * np.linspace(0, 1, round(0.6 * length / step))) / np.sinh(1.8)
    grid = (xs[:, None] + 1j * np.linspace(0, height, cells + 1)).ravel()
    nodes = np.r_[middle + np.concatenate(rings), grid[abs(grid - middle) > distance - step / 3]]
    points = np.array([nodes.real, nodes.imag])
    triangles = Delaunay(points.T).simplices
    triangles = triangles[triangles.max(axis=1) >= len(rings[0])]
    return skfem.MeshTri(points, np.ascontiguousarray(triangles.T))
