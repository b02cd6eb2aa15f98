"""Local networks beside scikit-fem at equal error, and their factors beside SuperLU's.

`python benchmarks/elements.py` needs Linux and an idle core. `pinn` is timed on the first solve of
a fresh process with no cache, and on a second. The elements are quadratic, on the coarsest of a
series of meshes that is as accurate. `--patience 3 --no-factors` leaves out the slow parts.
"""

import argparse
import os
import time

import first_solve
import numpy as np
import scipy.sparse
import skfem
import truth
from scipy.sparse.linalg import splu
from skfem.models import laplace
from workers import hardware, run_all

from pinn.core.frontal import Factors, dissection, entries
from pinn.core.threads import one_thread
from pinn.local.assembly import Assembler
from pinn.local.beginning import first_tree
from pinn.local.mesh import Mesh
from pinn.local.planning import plans
from pinn.local.rules import Cells
from pinn.system.setup import set_up
from problems import cantilever, heat_sink
from problems._elements import at, bent, graded, grid, solved


def membrane(lines, load, inside=lambda x, y: True):
    mesh, find = grid([lines] * 2, inside)
    basis = skfem.Basis(mesh, skfem.ElementQuad2(), intorder=4)
    loads = skfem.LinearForm(lambda v, w: load(*w.x) * v).assemble(basis)
    weights = solved(laplace.assemble(basis), loads, basis.get_dofs().all())
    return lambda x, y: {"u": at(basis, weights, np.array([x, y]), find([x, y]))[0]}


def square(count, power):
    def load(x, y):
        return 2 * np.pi**2 * np.sin(np.pi * x) * np.sin(np.pi * y)

    return membrane(graded([0, 1], [], count), load)


def corner(count, power):
    return membrane(
        graded([-1, 0, 1], [0], count, power), lambda x, y: 1, lambda x, y: (x < 0) | (y < 0)
    )


def beam(count, power):
    field = bent(
        1.0, 0.05, cantilever.E, cantilever.NU, lambda y: -cantilever.LOAD / 0.05, count, power
    )
    return lambda x, y: {"u": field(x, y)[0].T}


RACES = [  # with the powers by which the meshes are graded
    ("poisson", 1e-5, square, [1]),
    ("poisson", 1e-7, square, [1]),
    ("cantilever", 1e-5, beam, [1, 3]),
    ("heat_sink", 1e-3, heat_sink.elements, [1, 3]),
    ("l_corner", 1e-6, corner, [1, 3]),
]


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def race(name, tol, elements, powers, patience):
    case = truth.load(name)
    points = truth.grid(case.problem)
    ((field, exact),) = case.reference(**points).items()

    def error(values):
        return np.linalg.norm(values - exact) / np.linalg.norm(exact - exact.mean(0))

    ((first, second, values),) = run_all(first_solve.__file__, [(name, tol, field)])
    goal, cells = error(np.array(values)), ["", ""]
    for k, power in enumerate(powers):
        for count in np.unique(np.geomspace(2, 1000, 28).astype(int)).tolist():
            found, seconds = timed(elements, count, power)
            if (reached := error(found(**points)[field])) <= goal or seconds > patience:
                break
        hit = f"{seconds:.2f} ({first / seconds:.2g}×, {second / seconds:.2g}×)"
        cells[k] = hit if reached <= goal else f"over {seconds:.1f}, at {reached:.0e}"
    return [f"`{name}`", f"{goal:.0e}", f"{first:.2f}", f"{second:.2f}", *cells]


def growth(halvings):
    """Poisson's equation on equal boxes of the first degree, in the richer space."""
    plan = next(plans(set_up(truth.load("poisson").problem, None, "float64").structure, True))
    tree = first_tree(plan.form.materials)
    for _ in range(halvings):
        tree = tree.divided(tree.leaves, (tree.lower + tree.upper)[tree.leaves] / 2)
    mesh = Mesh(Cells.of(plan.form.materials, tree))
    assemble = Assembler(plan, mesh, mesh.rule, lambda: None)
    found, assembling = timed(assemble, np.zeros(mesh.live(0).shape), np.zeros(0), True)
    matrix, sizes = found.matrix, np.array(found.matrix.richer)
    fronts, ordering = timed(dissection, np.array(matrix.pairs), mesh.cells.frames.mean(1), sizes)
    ours = ordering + timed(Factors.of, matrix.blocks, fronts, sizes)[1]
    starts, parts = np.cumsum(sizes) - sizes, []
    for (i, j), block in matrix.blocks.items():
        rows, columns = np.indices(block.shape).reshape(2, -1)
        parts.append((block.ravel(), starts[i] + rows, starts[j] + columns))
    values, *places = map(np.concatenate, zip(*parts, strict=True))
    sparse = scipy.sparse.csc_array((values, places))
    theirs = timed(splu, sparse, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})[1]
    memory = entries(fronts, sizes) * 8e-6
    return [
        f"{len(mesh.cells):,}",
        f"{assembling:.2f}",
        f"{ours:.2f}",
        f"{memory:.0f}",
        f"{theirs:.2f}",
    ]


def table(heads, rows):
    print("|", " | ".join(heads), "|\n" + "|---" * len(heads) + "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)


def main():
    parser, names = argparse.ArgumentParser(description=__doc__), {own[0]: None for own in RACES}
    parser.add_argument("--problems", nargs="*", choices=names, default=list(names))
    reason = "seconds of one solve by elements, after which no finer mesh is tried"
    parser.add_argument("--patience", type=float, default=20, help=reason)
    parser.add_argument("--no-factors", action="store_true", help="leave out the second table")
    options = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # the same core for both
    with one_thread():
        heads = ["Problem", "Error", "`pinn`, first solve", "Second solve", "Even mesh"]
        rows = (race(*own, options.patience) for own in RACES if own[0] in options.problems)
        table([*heads, "Mesh graded by hand"], rows)
        print("\nSeconds; in brackets, `pinn`'s two times over that of the elements.\n")
        if not options.no_factors:
            table(["Boxes", "Assembly", "Factors", "MB", "SuperLU"], map(growth, (3, 4, 5, 6)))
    print(hardware())


if __name__ == "__main__":
    main()
