"""Incompressible flow of unit density, by Taylor–Hood elements of degrees 4 and 3 from scikit-fem.

`walls(x, y)` gives the fields on the boundary, by name. Where it gives NaN they are free, with
ν ∂u/∂n = p n or ∂T/∂n = 0. The elements have an error of order h⁵ in the velocity.
"""

import numpy as np
import skfem
from matplotlib.tri import Triangulation
from scipy import sparse
from scipy.sparse.linalg import splu


class Elements:
    """A state is the nodes' values of u, v, T if there is one, and p, end to end."""

    def __init__(self, mesh, carried="uv"):
        self.mesh, self.carried = mesh, list(carried)
        self.basis = skfem.Basis(mesh, skfem.ElementTriP4(), intorder=10)
        self.pressure = self.basis.with_element(skfem.ElementTriP3())
        self.size = len(carried) * self.basis.N + self.pressure.N
        self.boundary = self.basis.get_dofs().all()
        # Every form is a product of these, which take nodes' values to the quadrature's points.
        self.values = _table(self.basis, np.asarray)
        self.slopes = [_table(self.basis, lambda f, i=i: f.grad[i]) for i in range(2)]
        weights = sparse.diags(self.basis.dx.ravel())
        self.tested = (self.values.T @ weights).tocsr()
        self.mass = self.tested @ self.values
        self.stiffness = sum(slope.T @ weights @ slope for slope in self.slopes)
        levels = _table(self.pressure, np.asarray)
        self.sinks = [-levels.T @ weights @ slope for slope in self.slopes]
        self.areas = levels.T @ self.basis.dx.ravel()

    def split(self, state):
        return np.split(state, self.basis.N * np.arange(1, len(self.carried) + 1), axis=-1)

    def stokes(self, diagonal):
        """The blocks of a matrix, with `diagonal` for the carried fields."""
        blocks = np.full((len(diagonal) + 1,) * 2, None)
        for i, block in enumerate(diagonal):
            blocks[i, i] = block
        for i, sink in enumerate(self.sinks):
            blocks[-1, i], blocks[i, -1] = sink, sink.T
        return blocks

    def given(self, walls):
        """A state of the values on the boundary, with NaN for all others."""
        state = np.full(self.size, np.nan)
        values = walls(*self.basis.doflocs[:, self.boundary])
        for name, part in zip(self.carried, self.split(state), strict=False):
            part[self.boundary] = values[name]
        return state

    def solver(self, matrix, free):
        """A slight compressibility spares pivoting, and settles a closed flow's pressure level."""
        diagonal = self.split(abs(matrix.diagonal()))
        coupled = sum(sink.power(2) @ (1 / diagonal[i]) for i, sink in enumerate(self.sinks))
        slack = np.r_[np.zeros(self.size - len(coupled)), 1e-9 * coupled]
        matrix = (matrix - sparse.diags(slack)).tocsr()[free][:, free].tocsc()
        return splu(matrix, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}).solve

    def convection(self, state):
        """The rows of (u · ∇) f for each carried field f."""
        fields = np.column_stack(self.split(state)[:-1])
        speeds = self.values @ fields
        rates = sum(speeds[:, i, None] * (slope @ fields) for i, slope in enumerate(self.slopes))
        return np.r_[(self.tested @ rates).T.ravel(), self.pressure.zeros()]

    def advection(self, state):
        """The matrix of (u · ∇) f, with u held at this state's."""
        pairs = zip(self.split(state), self.slopes, strict=False)
        along = sum(self.weighted(self.values @ speed, slope) for speed, slope in pairs)
        return self.padded(sparse.block_diag([along] * len(self.carried)))

    def weighted(self, factor, trial):
        return self.tested @ sparse.diags(factor) @ trial

    def padded(self, matrix):
        matrix.resize(self.size, self.size)
        return matrix.tocsr()

    def probes(self, x, y):
        """For each field, the matrix that takes its part of a state to the points."""
        speed, pressure = probes(x, y, self.basis, self.pressure)
        return dict.fromkeys(self.carried, speed) | {"p": pressure}

    def at(self, state, x, y):
        x, y = np.broadcast_arrays(x, y)
        pairs = zip(self.probes(x, y).items(), self.split(state), strict=True)
        return {name: (probe @ part).reshape(x.shape) for (name, probe), part in pairs}


def probes(x, y, *bases):
    """For each basis on a mesh of triangles, the matrix that takes its weights to the points."""
    mesh = bases[0].mesh
    points = np.array([np.ravel(x), np.ravel(y)], float)
    corners = mesh.p[:, : mesh.t.max() + 1]
    find, cells = Triangulation(*corners, mesh.t.T).get_trifinder(), -1
    for nudge in 1e-12 * np.ptp(corners) * np.array([0, 1 + 2j, -2 + 1j, -1 - 2j, 2 - 1j]):
        cells = np.where(cells < 0, find(points[0] + nudge.real, points[1] + nudge.imag), cells)
    if (cells < 0).any():
        raise ValueError("A point is outside the mesh.")
    nodes, shape = mesh.p[:, mesh.dofs.element_dofs[:, cells]], mesh.elem()
    unit = np.full(points.shape, 1 / 3)
    for _ in range(5):  # Newton's method, for the curved cells
        values, slopes = zip(*(shape.lbasis(unit, k) for k in range(nodes.shape[1])), strict=True)
        gap = points - np.einsum("ikn,kn->in", nodes, values)
        jacobian = np.einsum("ikn,kjn->nij", nodes, slopes)
        unit += np.linalg.solve(jacobian, gap.T[..., None])[..., 0].T
    return [
        _rows(basis, [basis.elem.lbasis(unit, k)[0] for k in range(basis.Nbfun)], cells)
        for basis in bases
    ]


def _table(basis, part):
    cells = np.arange(basis.nelems).repeat(len(basis.W))
    return _rows(basis, [part(shape[0]).ravel() for shape in basis.basis], cells)


def _rows(basis, shapes, cells):
    starts = basis.Nbfun * np.arange(len(cells) + 1)
    entries = np.ravel(shapes, "F"), basis.element_dofs[:, cells].ravel("F"), starts
    return sparse.csr_matrix(entries, (len(cells), basis.N))


def steady(meshes, walls, viscosity, diffusivity=None):
    """The function (x, y) that gives the fields on the last of the ever finer `meshes`.

    With a `diffusivity` there is a temperature T, which is also the force upwards.
    """
    diffusion = [viscosity, viscosity, diffusivity][: 3 if diffusivity else 2]
    # From a flow that is nearly Stokes'. Newton's method needs no such help on the finer meshes.
    stages, space, state = np.geomspace(64, 1, 10), None, None
    for mesh in meshes:
        coarser, space = space, Elements(mesh, "uvT"[: len(diffusion)])
        given = space.given(walls)
        free = np.isnan(given)
        if coarser:
            carried = coarser.at(state, *space.basis.doflocs)
            state = np.concatenate([*map(carried.get, space.carried), space.pressure.zeros()])
        state = np.where(free, state if coarser else 0.0, given)
        for factor in [1] if coarser else stages:
            _newton(space, state, free, factor * np.array(diffusion), 1e-5 if factor == 1 else 0.1)
    if not space.split(free)[0][space.boundary].any():  # closed, so the level is free
        pressure = space.split(state)[-1]
        pressure -= np.average(pressure, weights=space.areas)
    return lambda x, y: space.at(state, x, y)


def _newton(space, state, free, diffusion, last_step):
    blocks = space.stokes([each * space.stiffness for each in diffusion])
    if "T" in space.carried:
        blocks[1, 2] = -space.mass
    linear = sparse.bmat(blocks, "csr")
    for _ in range(12):
        fields = space.split(state)[:-1]
        by_speed = [[space.weighted(d @ f, space.values) for d in space.slopes] for f in fields]
        jacobian = linear + space.padded(sparse.bmat(by_speed)) + space.advection(state)
        step, residual = np.zeros(space.size), linear @ state + space.convection(state)
        step[free] = space.solver(jacobian, free)(residual[free])
        state -= step
        if abs(np.r_[*space.split(step)[:2]]).max() < last_step * abs(np.r_[*fields[:2]]).max():
            return
    raise RuntimeError("Newton's method did not converge for the reference.")
