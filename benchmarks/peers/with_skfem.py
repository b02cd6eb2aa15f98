"""scikit-fem on Poisson's equation: quartic triangles, on ever finer meshes."""

import functools

import cases
import numpy as np
import skfem
import stopwatch
from skfem.models.poisson import laplace


@skfem.LinearForm
def load(v, w):
    return cases.poisson_source(*w.x) * v


def predict(basis, values, points):
    chunks = np.array_split(points, 100)  # probing takes memory as points times elements
    return np.concatenate([basis.probes(chunk.T) @ values for chunk in chunks])


def solve(case, seed, watch):
    """The time to an error includes the coarser meshes before it."""
    for halvings in range(1, 7):
        basis = skfem.Basis(skfem.MeshTri().refined(halvings), skfem.ElementTriP4())
        system = skfem.condense(laplace.assemble(basis), load.assemble(basis), D=basis.get_dofs())
        if watch.score(functools.partial(predict, basis, skfem.solve(*system))):
            return


if __name__ == "__main__":
    stopwatch.serve("scikit-fem", solve)
