"""Equations such as min(a, b) = 0, where a has second derivatives in space and the *gap* b none.

They say that a ≥ 0, that b ≥ 0 and that one of the two is zero. So a positive factor on either
changes nothing, and a solver may choose its own.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from ..core.errors import ProblemError
from ..notation.expression import Expression, degree_of
from ..notation.graph import MOVES, Graph
from ..problem.lowering import Group
from .probe import Probe
from .structure import Structure

SIDES = {"min": 1.0, "max": -1.0, "reduce_min": 1.0, "reduce_max": -1.0}
TESTS = {"lt": 1.0, "le": 1.0, "gt": -1.0, "ge": -1.0}
SLIGHT = 0.01  # of the fields' scales: made-up jets at which any material law is defined
Bound = tuple[int, int]  # the nodes of a gap and of its side, which is zero in rows without one


class Obstacles(NamedTuple):
    free: Structure  # of the equations without their obstacles
    # By group of equations: its free rows, and then the gaps and the sides of each obstacle, the
    # innermost first. A side is positive where the row is a minimum, and negative for a maximum.
    branches: list[Expression]


def has_obstacles(structure: Structure) -> bool:
    groups = structure.system.equations
    return any(_Parted(structure, own.graph)(node)[1] for own in groups for node in own.outputs)


def obstacles_of(structure: Structure) -> Obstacles:
    system, count = structure.system, len(structure.system.equations)
    free, branches = zip(*(_freed(structure, own) for own in system.equations), strict=True)
    for group, own in zip(free, branches, strict=True):
        _require_alike(structure, group, own)
    system = dataclasses.replace(system, groups=(*free, *system.groups[count:]))
    probe = Probe(structure.problem, system.groups + system.guesses)
    return Obstacles(dataclasses.replace(structure, system=system, probe=probe), list(branches))


def _freed(structure: Structure, group: Group) -> tuple[Group, Expression]:
    graph = group.graph
    parted = _Parted(structure, graph)
    free = tuple(parted(node)[0] for node in group.outputs)
    (joined,) = graph.apply(lambda *rows: jnp.concatenate(rows), *group.outputs)
    rows, bounds = parted(joined)
    branches = Expression.of(graph.nodes, [rows, *(node for bound in bounds for node in bound)])
    expression = Expression.of(graph.nodes, free)
    return dataclasses.replace(group, expression=expression, outputs=free), branches


@np.errstate(all="ignore")
def _require_alike(structure: Structure, group: Group, branches: Expression) -> None:
    """A bump in the field must raise both arguments, or lower both. Otherwise an obstacle pulls."""
    problem, scales = structure.problem, structure.scales
    probe = Probe(problem, [dataclasses.replace(group, expression=branches)])
    (response,) = probe(probe.jets(scales.offset, SLIGHT * scales.scale), problem.values)
    by_jet = response.by_jet[:, :, 0]
    free, *others = np.split(by_jet, len(branches.outputs), axis=1)  # [point, row, order, output]
    orders, time = branches.orders, problem.domain.time
    degrees = np.array([degree_of(o) * (time not in o and len(set(o)) == 1) for o in orders])
    top = degrees.max()
    bumps = (-1) ** (top // 2) * free[:, :, degrees == top].sum(axis=2) * (top % 2 == 0)
    for gap in others[::2]:
        signs = np.nan_to_num(bumps * gap[:, :, orders.index(())]).sum(axis=2)
        for row in np.flatnonzero((signs < 0).any(axis=0) & (signs <= 0).all(axis=0)):
            raise ProblemError(
                f"{group.rows[row]}: the arguments of its minimum or maximum have opposite signs, "
                "so it has no solution or many. Beside u - floor, the highest derivative must "
                "come as in -laplacian(u) - f."
            )


@dataclasses.dataclass(frozen=True)
class _Parted:
    """Follows a row down through whatever only moves or multiplies it."""

    structure: Structure
    graph: Graph

    def __call__(self, i: int) -> tuple[int, list[Bound]]:
        """The node without its obstacles, and those in its shape."""
        graph, node = self.graph, self.graph.nodes[i]
        name = getattr(node.source, "name", "")
        if name in SIDES and node.dtype.kind == "f":
            choices = self._listed(i) if name.startswith("reduce") else node.inputs
            return self._chosen(i, choices, SIDES[name])
        if name == "select_n" and len(node.inputs) == 3:  # as from jnp.where(a < b, a, b)
            test, *choices = node.inputs
            source, compared, *_ = graph.nodes[test]
            if (side := TESTS.get(getattr(source, "name", ""))) and set(compared) == set(choices):
                return self._chosen(i, choices, side if compared[0] == choices[1] else -side)
        carriers = [k for k, j in enumerate(node.inputs) if graph.reads(j)]
        is_scaled = name == "mul" and len(carriers) == 1 or name == "div" and carriers == [0]
        if not (is_scaled or name in MOVES or name == "neg"):
            return i, []
        parts = {k: self(node.inputs[k]) for k in carriers}

        def with_inputs(inputs: dict[int, int]) -> int:
            given = dict(enumerate(node.inputs)) | inputs
            return graph.add(node._replace(inputs=tuple(given.values())))

        def alone(k: int, part: int) -> int:
            others = (m for m, j in enumerate(node.inputs) if graph.nodes[j].dtype.kind == "f")
            zeros = {m: self._even(node.inputs[m], 0.0) for m in others if not is_scaled}
            return with_inputs(zeros | {k: part})

        bounds = [(alone(k, a), alone(k, b)) for k, (_, own) in parts.items() for a, b in own]
        return with_inputs({k: free for k, (free, _) in parts.items()}), bounds

    def _chosen(self, i: int, choices: Sequence[int], side: float) -> tuple[int, list[Bound]]:
        graph, space = self.graph, self.structure.problem.domain.space
        terms = {own: Expression.of(graph.nodes, [own]) for own in choices}
        gaps = [j for j, own in terms.items() if own.orders == ((),) and own.is_local]
        in_space = [j for j, own in terms.items() if self._diffuses(own)]
        if not (space and len(in_space) == 1 and len(gaps) == len(choices) - 1 > 0):
            return i, []
        spread = functools.partial(self._spread, graph.nodes[i].shape)
        free, bounds = self(spread(in_space[0]))
        return free, bounds + [(spread(gap), self._even(i, side)) for gap in gaps]

    def _diffuses(self, term: Expression) -> bool:
        """Whether it has a second derivative in space, or may stand for one."""
        time = self.structure.problem.domain.time
        return not term.is_local or any(degree_of(o) > 1 and time not in o for o in term.orders)

    def _listed(self, i: int) -> list[int]:
        """The scalars that were stacked, as in jnp.min(jnp.array([a, b]))."""
        nodes = self.graph.nodes
        stack = nodes[nodes[i].inputs[0]]
        is_stack = getattr(stack.source, "name", "") in ("stack", "concatenate")
        return list(stack.inputs) if is_stack and stack.shape == (len(stack.inputs),) else []

    def _spread(self, shape: tuple[int, ...], i: int) -> int:
        def spread(value: jnp.ndarray) -> jnp.ndarray:
            return jnp.broadcast_to(value.reshape(()) if value.size == 1 else value, shape)

        return i if self.graph.nodes[i].shape == shape else self.graph.apply(spread, i)[0]

    def _even(self, like: int, value: float) -> int:
        return self.graph.constant(np.full(self.graph.nodes[like].shape, value))
