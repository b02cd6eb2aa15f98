"""A corner between a flat face and a curved one must leave no box of next to no width."""

import pytest

import pinn
from pinn.local import outline
from pinn.local.tree import Tree


@pytest.mark.parametrize("size", [1e-3, 0.9666e-3, 1.0, 37.0])
@pytest.mark.parametrize("half_width", [1.0, 3.0, 6.0])
def test_a_stem_on_a_disc(size, half_width):
    stem = pinn.Box(x=(-half_width * size, half_width * size), y=(-100 * size, 0))
    shape = pinn.Ball(x=0, y=0, radius=8 * size) | stem
    assert len(shape.body.corners) == 2
    root = Tree.root(shape.lower, shape.upper, 4)
    tree = outline.following(root, list(outline.planes(shape)), shape.body.faces[0].step)
    assert tree.sizes[tree.leaves].min() > 0.1 * size
