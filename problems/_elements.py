"""References by quadratic finite elements, with scikit-fem."""

import numpy as np
import skfem
from scipy.sparse.linalg import LinearOperator, eigsh, splu
from scipy.spatial import KDTree
from skfem.helpers import ddot, dot, eye, sym_grad, trace
from skfem.mapping import MappingIsoparametric


def graded(ends, towards, count, power=3):
    """`count` steps between each pair of `ends`, which shrink towards the listed ones."""
    lines, s = [], np.linspace(0, 1, count + 1)
    for a, b in zip(ends, ends[1:], strict=False):
        rise, fall = s ** (power if a in towards else 1), (1 - s) ** (power if b in towards else 1)
        lines.append(a + (b - a) * (rise / (rise + fall))[:-1])
    return np.append(np.concatenate(lines), ends[-1])


class _Boxes(MappingIsoparametric):
    """Its own inverse takes Newton steps, which rounding keeps from settling on thin boxes."""

    def invF(self, x, tind=None, **_):
        origin = np.zeros((len(x), 1))
        return np.einsum("ijkl,jkm->ikm", self.invDF(origin, tind), x - self.F(origin, tind))


def grid(lines, inside=lambda *x: True):
    """A mesh of the boxes between the lines, and what finds the boxes of points [axis, point]."""
    mesh = (skfem.MeshQuad if len(lines) == 2 else skfem.MeshHex).init_tensor(*lines)
    centres = mesh.p[:, mesh.t].mean(axis=1)
    mesh = mesh.restrict(np.flatnonzero(np.broadcast_to(inside(*centres), centres.shape[1])))

    mesh._cached_mapping = _Boxes(mesh, mesh.elem(), mesh.bndelem)

    def index(points, nudge=0.0):
        pairs = zip(lines, points, strict=True)
        return tuple(line[1:-1].searchsorted(x + nudge * np.ptp(line)) for line, x in pairs)

    table = np.full([len(line) - 1 for line in lines], -1)
    table[index(mesh.p[:, mesh.t].mean(axis=1))] = np.arange(mesh.nelements)
    return mesh, lambda points: np.maximum(*(table[index(points, n)] for n in (-1e-14, 1e-14)))


def nearest(mesh, points):
    """The tetrahedron that each point is deepest in, of those near it."""
    near = KDTree(mesh.p[:, mesh.t].mean(axis=1).T).query(points.T, 24)[1]
    depths = []
    for cells in near.T:
        unit = mesh.mapping().invF(points[:, :, None], tind=cells)[:, :, 0]
        depths.append(np.minimum(unit.min(axis=0), 1 - unit.sum(axis=0)))
    return near[np.arange(len(near)), np.argmax(depths, axis=0)]


def solved(matrix, load, fixed=None, product=None):
    """`product` applies the matrix with less rounding, if it can be had."""
    free = np.setdiff1d(np.arange(len(load)), [] if fixed is None else fixed)
    found, options = np.zeros(len(load)), {"SymmetricMode": True}
    factors = splu(matrix[free][:, free].tocsc(), "MMD_AT_PLUS_A", 0.0, options=options)
    for _ in range(6 if product else 2):
        found[free] += factors.solve((load - (product or matrix.dot)(found))[free])
    return found


def at(basis, weights, points, cells):
    """The values [..., point] and the gradients [..., axis, point]."""
    unit, values, slopes = basis.mapping.invF(points[:, :, None], tind=cells), 0, 0
    for k, dofs in enumerate(basis.element_dofs):
        shape = basis.elem.gbasis(basis.mapping, unit, k, tind=cells)[0]
        values = values + weights[dofs[cells]] * np.asarray(shape)[..., 0]
        slopes = slopes + weights[dofs[cells]] * shape.grad[..., 0]
    return values, slopes


def elasticity(basis, lame, shear):
    """The matrix, and its product by way of the stresses, in which large deflections cancel."""

    def work(u, v, _):
        strain = sym_grad(u)
        return ddot(2 * shear * strain + lame * eye(trace(strain), len(strain)), sym_grad(v))

    def product(weights):
        return skfem.LinearForm(lambda v, w: work(w.u, v, w)).assemble(basis, u=weights)

    return skfem.BilinearForm(work).assemble(basis), product


def _strip(length, depth, modulus, nu, count, power):
    """In plane stress, and graded towards the corners of a clamp at x = 0."""
    along = np.r_[
        graded([0, depth], [0], count, power)[:-1],
        np.linspace(depth, length - depth, 3 * count)[:-1],
        graded([length - depth, length], [], 1 + count // 4),
    ]
    across = graded([-depth / 2, depth / 2], [-depth / 2, depth / 2], count, power)
    mesh, find = grid([along, across])
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementQuad2()), intorder=4)
    shear = modulus / (2 * (1 + nu))
    return basis, find, *elasticity(basis, 2 * shear * nu / (1 - nu), shear)


def frequencies(length, depth, modulus, nu, density, number, count):
    """The lowest ones of a clamped strip, in hertz."""
    basis, _, matrix, _ = _strip(length, depth, modulus, nu, count, 3)
    mass = skfem.BilinearForm(lambda u, v, _: density * dot(u, v)).assemble(basis)
    free = basis.complement_dofs(basis.get_dofs(lambda x: x[0] == 0))
    matrix, mass = matrix[free][:, free], mass[free][:, free]
    factors = splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    inverse = LinearOperator(matrix.shape, factors.solve)
    return np.sort(eigsh(matrix, number, mass, 0.0, OPinv=inverse)[0]) ** 0.5 / (2 * np.pi)


def bent(length, depth, modulus, nu, shear_stress, count, power=3):
    """A clamped strip, with a shear stress of y on its end."""
    basis, find, matrix, product = _strip(length, depth, modulus, nu, count, power)
    tip = basis.boundary(lambda x: x[0] == length)
    load = skfem.LinearForm(lambda v, w: shear_stress(w.x[1]) * v[1]).assemble(tip)
    weights = solved(matrix, load, basis.get_dofs(lambda x: x[0] == 0).all(), product)
    return lambda x, y: at(basis, weights, np.array([x, y]), find([x, y]))
