"""Linear problems in the plane, by Lagrange elements from scikit-fem, exactly in time."""

from collections.abc import Callable

import inputs
import numpy as np
import skfem
from numpy import cos, exp, ndarray, pi, sin
from scipy.linalg import eigh_tridiagonal
from scipy.sparse import spmatrix
from scipy.sparse.linalg import splu
from scipy.spatial import Delaunay, KDTree
from skfem.helpers import dot
from skfem.models import mass

from problems._elements import solved
from problems._flow import probes

ELEMENTS = {2: skfem.ElementTriP2, 3: skfem.ElementTriP3, 4: skfem.ElementTriP4}


def modes(
    stiffness: spmatrix, masses: spmatrix, start: ndarray, probe: spmatrix, shift: float, count: int
) -> tuple[ndarray, ndarray]:
    """Eigenvalues λ and shapes [mode, point], such that f(A) start is about f(λ) @ shapes.

    A is the stiffness over the mass. These are the Ritz pairs of Lanczos' method on 1/(A + shift).
    """
    shifted = (stiffness + shift * masses).tocsc()
    solve = splu(shifted, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}).solve
    last, vector, norms, diagonal, values = 0.0, start, [], [], []
    for _ in range(count):
        weighted = masses @ vector
        norms.append(norm := np.sqrt(vector @ weighted))
        vector, weighted = vector / norm, weighted / norm
        values.append(probe @ vector)
        following = solve(weighted) - norm * last
        diagonal.append(following @ weighted)
        last, vector = vector, following - diagonal[-1] * vector
    inverses, vectors = eigh_tridiagonal(diagonal, norms[1:])
    shapes = norms[0] * vectors[0][:, None] * (vectors.T @ values)
    return np.maximum(1 / inverses - shift, 0), shapes


def conduction(basis: skfem.Basis, by_cell: ndarray | float = 1.0) -> spmatrix:
    form = skfem.BilinearForm(lambda u, v, _: dot(u.grad, v.grad) * np.reshape(by_cell, (-1, 1)))
    return form.assemble(basis)


def _centres(mesh: skfem.Mesh) -> ndarray:
    return mesh.p[:, mesh.t].mean(axis=1)


def _towards(mesh: skfem.MeshTri, corners: ndarray, levels: int) -> skfem.MeshTri:
    """With the triangles at the corners [corner, axis] halved so many times."""
    for _ in range(levels):
        singular = KDTree(mesh.p.T).query(corners)[1]
        mesh = mesh.refined(np.flatnonzero(np.isin(mesh.t, singular).any(axis=0)))
    return mesh


def pixel_mesh(image: ndarray, widest: float, levels: int) -> tuple[skfem.MeshTri, ndarray]:
    """Triangles of the unit square, none across two phases of a square image, and their phases.

    They are at most `widest` pixels wide, and are graded towards the corners of the phases.
    """
    size = len(image)
    mesh = skfem.MeshTri.init_tensor(*[np.linspace(0, size, round(size / widest) + 1)] * 2)
    sums = np.pad(image.cumsum(axis=0).cumsum(axis=1), (1, 0))
    while True:
        (left, low), (right, high) = np.sort(mesh.p[:, mesh.t], axis=1)[:, ::2].swapaxes(0, 1)
        left, low, right, high = np.array([left // 1, low // 1, -(-right // 1), -(-high // 1)], int)
        inside = sums[high, right] - sums[high, left] - sums[low, right] + sums[low, left]
        if not (mixed := inside % ((right - left) * (high - low))).any():
            break
        mesh = mesh.refined(np.flatnonzero(mixed))
    twist = abs(np.diff(np.diff(image.astype(int), axis=0), axis=1)).T
    mesh = _towards(mesh, np.argwhere(twist) + 1, levels)
    mesh = _towards(mesh, np.argwhere(twist == 2) + 1, 2 * levels)  # chequers are far more singular
    phases = image[*_centres(mesh)[::-1].astype(int)]
    # The image's outer pixels are halves, since their centres are on the boundary.
    edges = np.clip((np.arange(size + 1) - 0.5) / (size - 1), 0, 1)
    return skfem.MeshTri(np.interp(mesh.p, np.arange(size + 1), edges), mesh.t), phases


def heat2d_vc(size: tuple[int, int], x: ndarray, y: ndarray, t: ndarray) -> dict[str, ndarray]:
    degree, levels = size
    mesh, phases = pixel_mesh(inputs.phases(), 4, levels)
    basis = skfem.Basis(mesh, ELEMENTS[degree]())
    free = basis.complement_dofs(basis.get_dofs())
    matrices = conduction(basis, np.where(phases, 2.0, 1.0)), mass.assemble(basis)
    source = 200 * sin(pi * basis.doflocs[0, free]) * sin(5 * pi * basis.doflocs[1, free])
    probe = probes(x, y, basis)[0][:, free]
    rates, shapes = modes(*(m[free][:, free] for m in matrices), source, probe, 50, 8 * degree)
    t = t[:, None]
    response = (rates * sin(pi * t) - pi * cos(pi * t) + pi * exp(-rates * t)) / (rates**2 + pi**2)
    return {"u": response @ shapes}


def _drilled(half: ndarray, discs: ndarray, spacing: float, count: int) -> skfem.MeshTri2:
    """A centred rectangle less discs, each with `count` curved sides and a ring of nodes."""
    lines = [np.linspace(-end, end, round(2 * end / spacing) + 1) for end in half]
    nodes, centres = np.add.outer(lines[0], 1j * lines[1]).ravel(), discs[:, :2] @ [1, 1j]
    for centre, radius in zip(centres, discs[:, 2], strict=True):
        turns = np.arange(count) + np.c_[[0, 0.5]]
        rings = radius * np.c_[[1, 1 + 5 / count]] * exp(2j * pi * turns / count)
        clear = abs(nodes - centre) > abs(rings).max() + spacing / 2
        nodes = np.r_[nodes[clear], centre + rings.ravel()]
    points = np.array([nodes.real, nodes.imag])
    mesh = skfem.MeshTri(points, np.ascontiguousarray(Delaunay(points.T).simplices.T))
    solid = abs([1, 1j] @ _centres(mesh) - centres[:, None]) > discs[:, 2:]
    mesh = skfem.MeshTri2.from_mesh(mesh.restrict(np.flatnonzero(solid.all(axis=0))))
    for *centre, radius in discs:
        offsets = mesh.p - np.c_[centre]
        mesh.p[:] += offsets * np.maximum(radius / np.hypot(*offsets) - 1, 0)  # chords become arcs
    return mesh


def _plate(
    half: float,
    discs: list,
    count: int,
    screening: float,
    source: Callable,
    rim: float,
    holes: float,
) -> Callable:
    """The function (x, y) of −Δu + screening · u = source, given on a square and on its holes."""
    mesh = _drilled(np.array([half, half]), np.array(discs), 2 * half / count, 2 * count)
    basis = skfem.Basis(mesh, ELEMENTS[4]())
    matrix, walls = conduction(basis) + screening * mass.assemble(basis), basis.get_dofs().all()
    given = basis.zeros()
    given[walls] = np.where(abs(basis.doflocs[:, walls]).max(axis=0) > half - 1e-9, rim, holes)
    load = skfem.LinearForm(lambda v, w: source(*w.x) * v).assemble(basis)
    weights = given + solved(matrix, load - matrix @ given, walls)
    return lambda x, y: {"u": probes(x, y, basis)[0] @ weights}


def poisson2d_c(count: int, x: ndarray, y: ndarray) -> dict[str, ndarray]:
    return _plate(0.5, inputs.FOUR_DISCS, count, 0, lambda x, y: 0, rim=1, holes=0)(x, y)


def poisson2d_cg(count: int, x: ndarray, y: ndarray) -> dict[str, ndarray]:
    def source(x: ndarray, y: ndarray) -> ndarray:
        return 10 * (17 + x**2 + y**2) * sin(pi * x) * sin(4 * pi * y)

    return _plate(1, inputs.UNEVEN_DISCS, count, 64, source, rim=0.2, holes=1)(x, y)


def heat2d_cg(spacing: float, x: ndarray, y: ndarray, t: ndarray) -> dict[str, ndarray]:
    discs = np.array(inputs.HOT_PIPES + inputs.COLD_PIPES)
    basis = skfem.Basis(
        _drilled(np.array([8, 12]), discs, spacing, round(12 / spacing)), ELEMENTS[4]()
    )
    walls, (probe,) = basis.boundary(), probes(x, y, basis)
    gaps, disc = KDTree(discs[:, :2]).query(np.moveaxis(walls.global_coordinates(), 0, -1))
    ambient = np.where(gaps > 2, 0.1, np.where(disc < len(inputs.HOT_PIPES), 5.0, 1.0))
    stiffness = conduction(basis) + mass.assemble(walls)
    steady = solved(stiffness, skfem.LinearForm(lambda v, _: ambient * v).assemble(walls))
    rates, shapes = modes(stiffness, mass.assemble(basis), steady, probe, 10, round(20 / spacing))
    return {"u": (1 - exp(-np.outer(t, rates))) @ shapes}


def poisson2d_ms(
    size: tuple[int, int], x: ndarray, y: ndarray, tables: tuple[ndarray, ...]
) -> dict[str, ndarray]:
    """On triangles graded towards the corners of the cells."""
    count, levels = size
    mesh = skfem.MeshTri.init_tensor(*[np.linspace(-10, 10, 5 * count + 1)] * 2)
    mesh = _towards(mesh, np.mgrid[-10:11:4, -10:11:4].reshape(2, -1).T, levels)
    basis = skfem.Basis(skfem.MeshTri(mesh.p, mesh.t), ELEMENTS[4]())
    conductivity, level, amplitude = (a[*((_centres(mesh) + 10) // 4).astype(int)] for a in tables)
    bumps = abs(sin(pi * (basis.global_coordinates() + 10) / 4)).prod(axis=0)
    load = skfem.LinearForm(lambda v, _: (level[:, None] + amplitude[:, None] * bumps) * v)
    walls = basis.boundary()  # where the flux is a ∂ₙu = −a u
    losses = skfem.BilinearForm(lambda u, v, _: conductivity[walls.tind, None] * u * v)
    stiffness = conduction(basis, conductivity) + losses.assemble(walls)
    return {"u": probes(x, y, basis)[0] @ solved(stiffness, load.assemble(basis))}
