"""From the weights on a mesh to the module that users get, and back."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ..analysis.scales import Scales
from ..core.precision import cast
from ..problem.problem import Problem
from ..spaces.assembly import Blueprint, frame
from ..spaces.deep import Deep
from ..spaces.local import Mosaic
from ..spaces.model import Branch, Model
from ..spaces.wrappers import Physical
from .linearisation import State
from .mesh import RICHER, Mesh
from .plan import Plan
from .tree import Tree


def model_of(plan: Plan, mesh: Mesh, state: State) -> Model:
    return model_with(plan, mesh, state._replace(weights=mesh.plain(state.weights)), Mosaic)


def model_with(plan: Plan, mesh: Mesh, state: State, kind: Callable[..., Mosaic]) -> Model:
    """From weights by the plain features."""
    model = fields_model(plan.problem, plan.whole.scales, mesh, state.weights, plan.sources, kind)
    return cast(dataclasses.replace(model, unknowns=plan.fit.unknowns(state.positions)), "float64")


def fields_model(
    problem: Problem,
    scales: Scales,
    mesh: Mesh,
    plain: np.ndarray,
    sources: np.ndarray,
    kind: Callable[..., Mosaic] = Mosaic,
) -> Model:
    """With a branch for the fields of each subdomain. Each output lives where its source does."""
    branches, order, present = [], list[int](), mesh.live(0)[:, 0][:, sources]
    for domain, outputs in problem.outputs_by_domain.items():
        fields = tuple(name for name in problem.axes if problem.domain_of(name) is domain)
        cells = np.flatnonzero(present[:, outputs[0]])
        network = _mosaic(mesh, cells, plain[cells][..., outputs], kind)
        branches.append(branch_of(problem, scales, fields, network))
        order += outputs
    return Model(tuple(branches), {}, {}, tuple(np.argsort(order).tolist()), problem.domain.space)


def branch_of(problem: Problem, scales: Scales, fields: tuple[str, ...], mosaic: Mosaic) -> Branch:
    blueprint = Blueprint(Deep(), fields, problem.axes[fields[0]], ())  # for its units alone
    return dataclasses.replace(frame(problem, blueprint, scales), network=Physical(mosaic))


def _mosaic(
    mesh: Mesh, chosen: np.ndarray, weights: np.ndarray, kind: Callable[..., Mosaic]
) -> Mosaic:
    cells, materials = mesh.cells, mesh.cells.materials
    tree, leaves, frames = cells.tree, cells.leaves[chosen], cells.frames[chosen]
    first, last = (leaves.searchsorted(np.arange(len(tree)), side) for side in ("left", "right"))
    slots = np.minimum(first[:, None] + np.arange((last - first).max()), last[:, None] - 1)
    slots[first == last] = 0
    if len(empty := tree.leaves[(first == last)[tree.leaves]]):
        from scipy.spatial import KDTree  # slow to import

        centres = (tree.lower + tree.upper)[empty] / 2
        slots[empty] = KDTree(frames.mean(axis=1)).query(centres)[1][:, None]
    sides = cells.labels[chosen, None] // len(materials.outputs)
    bits = sides >> np.arange(len(materials.switches.surfaces))
    axes, cuts, children = tree.branches()
    arrays: dict[str, Any] = {
        "axes": axes,
        "cuts": cuts,
        "children": children,
        "cells": slots.astype(np.int32),
        "bounds": np.stack([tree.lower[0], tree.upper[0]]),
        "frames": frames,
        "sides": bits % 2 > 0,
        "degrees": tree.degrees.astype(np.int32),
        "weights": weights,
    }
    return kind(
        **jax.device_put(arrays),
        switches=materials.switches.curved,
        degree=int(mesh.degrees.max()) + RICHER,
        depth=tree.depth,
        periodic=materials.periodic,
    )


def tree_of(mosaic: Mosaic) -> Tree:
    """Its boxes and their degrees."""
    axes, cuts, children = map(np.asarray, (mosaic.axes, mosaic.cuts, mosaic.children))
    lower, upper = np.tile(np.asarray(mosaic.bounds)[:, None], (1, len(axes), 1))
    parents = np.full(len(axes), -1)
    for node in np.flatnonzero(children[:, 0] != children[:, 1]):  # parents come first
        below, above = pair = children[node]
        lower[pair], upper[pair], parents[pair] = lower[node], upper[node], node
        upper[below, axes[node]] = lower[above, axes[node]] = cuts[node]
    return Tree(lower, upper, parents, np.array(mosaic.degrees, int))
