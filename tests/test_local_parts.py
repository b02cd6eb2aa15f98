"""The tree, rules, tables and factors of local networks, each against something else."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import pinn
from pinn import Ball, Box, Polygon
from pinn.analysis.structure import Structure
from pinn.core.frontal import Factors, dissection
from pinn.local.basis import orders_up_to, tabulate
from pinn.local.beginning import first_tree
from pinn.local.materials import Materials
from pinn.local.mesh import Mesh
from pinn.local.rules import Cells
from pinn.local.tree import Tree
from pinn.notation.expression import LAPLACIAN
from pinn.notation.jets import general_jet
from pinn.spaces.local import features, powers


def shuffled(tree, random, rounds):
    for _ in range(rounds):
        nodes = tree.leaves
        cuts = tree.lower[nodes] + tree.sizes[nodes] * random.uniform(
            0.2, 0.8, tree.sizes[nodes].shape
        )
        tree = tree.divided(nodes, np.where(random.random(cuts.shape) < 0.4, cuts, np.nan))
    return tree


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_contacts_cover_each_side_of_each_leaf_once(dimension):
    random = np.random.default_rng(dimension)
    tree = shuffled(Tree.root(np.zeros(dimension), 1.0 + np.arange(dimension), 4), random, 5)
    for axis, periodic in np.ndindex(dimension, 2):
        leaves, low, high = tree.contacts(axis, [axis] * periodic)
        areas, whole = (
            np.delete(own, axis, axis=1).prod(axis=1) for own in (high - low, tree.sizes)
        )
        for own in leaves.T:
            found = np.bincount(own[own >= 0], areas[own >= 0], len(tree))
            assert_allclose(found[tree.leaves], whole[tree.leaves])
    assert np.array_equal(tree.locate((tree.lower + tree.upper)[tree.leaves] / 2), tree.leaves)


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_tables_are_the_jets_of_the_modules_features(dimension):
    random, space = np.random.default_rng(0), range(dimension)
    frame = np.sort(random.uniform(-3, 3, (2, dimension)), axis=0)
    point, orders = random.uniform(*frame), [*orders_up_to(dimension, 3), LAPLACIAN]

    def hidden(x):
        return features((2 * x - frame.sum(axis=0)) / (frame[1] - frame[0]), powers(len(x), 4))

    jet = jax.jit(lambda x: general_jet(hidden, x, orders, space))(point)
    assert_allclose(
        tabulate(point[None, None], frame[None], 4, orders, space)[0, 0], jet, 1e-10, 1e-9
    )


SHAPES = {
    "holes": (
        Box(x=(0, 2), y=(0, 1)) - Ball(x=0.7, y=0.4, radius=0.3) - Ball(x=2, y=1, radius=0.01),
        2 - np.pi * (0.09 + 0.25e-4),
        1e-7,
    ),
    "dart": (Polygon([(0, 0), (3, 1), (0, 2.5), (1.2, 1)]), 2.25, 1e-8),
    "lens": (
        Ball(x=0, y=0, radius=1) & Ball(x=0.6, y=0.8, radius=1),
        2 * np.pi / 3 - 0.75**0.5,
        1e-7,
    ),
    "tube": (
        (Ball(x=0, y=0, radius=1) - Ball(x=0.1, y=0, radius=0.5)) * Box(z=(0, 2)),
        1.5 * np.pi,
        1e-6,
    ),
    "cap": (Ball(x=0, y=0, z=0, radius=1) & Box(z=(0.25, 2)), np.pi * 0.75**2 * 2.25 / 3, 1e-5),
}


def materials_of(shape):
    problem = pinn.Problem(shape, "u", lambda u: pinn.laplacian(u))
    return Materials(Structure.of(problem, (), "float64"))


@pytest.mark.parametrize("name", SHAPES)
def test_cut_cells_fill_the_shape_and_obey_the_divergence_theorem(name):
    shape, volume, accuracy = SHAPES[name]
    materials = materials_of(shape)
    mesh = Mesh(Cells.of(materials, shuffled(first_tree(materials), np.random.default_rng(1), 2)))
    (inside, faces), count = mesh.rule, len(mesh.cells)
    assert mesh.volumes.sum() == pytest.approx(volume, rel=accuracy)
    spread = np.bincount(
        inside.cells[:, 0], inside.weights * 3 * (inside.points[:, 0] ** 2).sum(axis=1)
    )
    fluxes = faces.weights * (faces.points[:, 0] ** 3 * faces.normals).sum(axis=1)
    out, into = (np.bincount(own + 1, fluxes, count + 1)[1:] for own in faces.cells.T)
    assert_allclose(out - into, spread, atol=300 * accuracy * spread.max())


def test_no_box_holds_both_sides_of_a_slanted_slit():
    slit = Polygon([(-2, -1.01), (0.3, 0.14), (0.3, 0.16), (-2, -0.99)])
    materials = materials_of(Box(x=(-1, 1), y=(-1, 1)) - slit)
    tree, x = first_tree(materials), np.linspace(-0.99, 0.29, 500)
    above, below = (tree.locate(np.column_stack([x, x / 2 + gap])) for gap in (0.011, -0.011))
    assert (above != below).mean() > 0.98


@pytest.mark.parametrize("seed", range(3))
def test_the_factors_solve_as_a_dense_matrix_does(seed):
    random, count = np.random.default_rng(seed), 40
    places = random.random((count, 2))
    near = np.linalg.norm(places - places[:, None], axis=2) < 0.1 + 0.1 * seed
    pairs = np.argwhere(np.triu(near, 1))
    sizes = np.r_[random.integers(5, 30, count), random.integers(0, 5, len(pairs))]
    links = [(count + joint, cell) for joint, pair in enumerate(pairs.tolist()) for cell in pair]
    nodes = [*((i, i) for i in range(len(sizes))), *links, *(link[::-1] for link in links)]
    blocks = {(i, j): random.normal(size=(sizes[i] + 2, sizes[j] + 2)) for i, j in nodes}
    spans = [slice(end - size, end) for end, size in zip(np.cumsum(sizes), sizes, strict=True)]
    dense = np.zeros((sizes.sum(),) * 2)
    for (i, j), block in blocks.items():
        dense[spans[i], spans[j]] = block[: sizes[i], : sizes[j]]
    factors, b = (
        Factors.of(blocks, dissection(pairs, places, sizes), sizes),
        random.normal(size=len(dense)),
    )
    assert_allclose(dense @ factors.solve(b), b, atol=1e-7)
    assert_allclose(dense.T @ factors.solve_transposed(b), b, atol=1e-7)
