"""Fields from which Newton's method can solve all of a history at once."""

import dataclasses
import math

import numpy as np

from ..analysis.structure import Structure
from ..local.beginning import FIRST_DEGREE, first_tree
from ..local.limits import Unsuited
from ..local.mesh import Mesh
from ..local.network import tree_of
from ..local.passes import Carried, first_state
from ..local.plan import Plan
from ..local.profiling import profiled
from ..local.rules import Cells
from ..local.tree import Tree
from ..problem.data import Data
from ..spaces.local import mosaics
from ..spaces.model import Model
from ..stepping import loop
from ..stepping.network import network_of
from ..stepping.plan import evolution_of
from ..system.setup import set_up

NEAR_BOUND = 1e-5  # of its guess's distance: nearer to a bound, an unknown would have no slope
ROUGH = 1e-3  # the tolerance of a march that is only a start


def by_profiling(
    plan: Plan, tree: Tree, earlier: Model | None, deadline: float
) -> tuple[Tree, Carried]:
    """With the values of the unknowns that suit this history's own data."""
    tree, carried = profiled(plan, tree, earlier, deadline)
    positions, least = carried.positions, NEAR_BOUND * plan.fit.rates(0 * carried.positions)
    while (is_lost := plan.fit.rates(positions) < least).any():
        positions = np.where(is_lost, 0.9 * positions, positions)
    return tree, dataclasses.replace(carried, positions=positions)


def without_data(plan: Plan, positions: np.ndarray) -> Structure:
    """Of the forward problem, for these values of the unknowns."""
    own = plan.problem
    conditions = [term for term in own.conditions if not isinstance(term, Data)]
    values = own.parameters | plan.fit.values(positions)
    problem = own.replace(conditions=conditions, parameters=values)
    return set_up(problem, None, "float64").structure


def by_marching(plan: Plan, positions: np.ndarray, deadline: float) -> tuple[Tree, Carried]:
    """Raises `Unsuited` unless the problem, less its data, can be marched to its end."""
    structure = without_data(plan, positions)
    if structure.initial_time is None:
        raise Unsuited("it is not an initial-value problem")
    evolution = evolution_of(structure, {})
    ending = loop.solve(evolution, loop.begin(evolution, ROUGH), ROUGH, (math.inf, deadline))
    if not (marcher := ending.found.marcher).is_done:
        raise Unsuited(f"its march ends early, since {ending.progress.decisions[-1].reason}")
    model = network_of(marcher, ending.found.steps)[0]
    tree = tree_of(mosaics(model)[0])
    degrees = np.maximum(tree.degrees, FIRST_DEGREE[len(plan.problem.inputs)] + 2)
    tree = first_tree(plan.form.materials, dataclasses.replace(tree, degrees=degrees))
    mesh = Mesh(Cells.of(plan.form.materials, tree))
    return tree, Carried.at(mesh, first_state(plan, model, mesh)._replace(positions=positions))
