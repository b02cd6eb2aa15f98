"""How an experiment is stated again for each value of the unknowns that place something."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..analysis.optimality import optimality_system
from ..analysis.structure import Structure
from ..local.limits import Unsuited
from ..local.materials import Materials, end_of
from ..notation.expression import Coordinate, Parameter, Read, ancestors
from ..notation.switches import JUMPS, switch_at
from ..problem.data import Data
from ..problem.problem import Problem
from ..problem.terms import Equation, Point


class Drawing(NamedTuple):
    sizes: list[str]  # the unknowns that shapes name, or that place a jump
    points: Mapping[str, int]  # the rows of each `Point` that lies on an end, but fixes an unknown

    @classmethod
    def of(cls, sizes: list[str], structure: Structure) -> "Drawing":
        """The structure is of the problem with these sizes at their guesses."""
        return cls(sizes + _placing_jumps(structure), _surplus_points(structure))

    def drawn(self, problem: Problem, values: Mapping[str, np.ndarray]) -> Problem:
        """Those `Point`s become exact data, which are fitted and not imposed."""
        own = optimality_system(problem.given({name: values[name] for name in self.sizes}))
        if not self.points:
            return own
        conditions = [
            Data(term.fn, values=np.zeros((1, rows)), noise=0.0, name=name, **term.at)
            if isinstance(term, Point) and (rows := self.points.get(name))
            else term
            for name, term in own.terms.items()
            if not isinstance(term, Equation)
        ]
        return own.replace(conditions=conditions)


def _placing_jumps(structure: Structure) -> list[str]:
    """No Jacobian has the slope by one of these, since a comparison has none."""
    problem, found = structure.problem, set[str]()
    for group in structure.system.groups:
        for node in ancestors(group.graph.nodes, group.outputs):
            if not switch_at(group.graph, node, JUMPS):
                continue
            sources = [group.graph.nodes[i].source for i in ancestors(group.graph.nodes, [node])]
            names = {own.name for own in sources if isinstance(own, Parameter)} & {
                *problem.unknowns
            }
            if names and any(isinstance(own, Read) for own in sources):
                raise Unsuited(f"a term jumps where a field passes {min(names)}")
            found |= names if any(isinstance(own, Coordinate) for own in sources) else set()
    return sorted(found)


def _surplus_points(structure: Structure) -> dict[str, int]:
    """On a line: those at an end that has its conditions without them, as a free boundary does."""
    problem, groups, found = structure.problem, structure.system.groups, {}
    domain = problem.domain
    if len(problem.inputs) > 1 or structure.system.is_divided:
        return {}
    needed, counts = structure.orders[0].max(axis=0).clip(0).sum() / 2, np.zeros(2)
    if domain.time is None:
        walls = [group for group in groups if group.kind == "boundary"]
        ends = np.array([domain.lower, domain.upper]), np.array([[-1.0], [1.0]]), np.ones(2, bool)
        counts += Materials(structure).conditions(*ends, walls) @ [len(own.rows) for own in walls]
    else:
        counts[:] = -np.inf, np.inf  # all are needed at the start, and none at the end
    for group in groups:
        for name in group.names if (end := end_of(group)) else ():
            assert end
            side, rows = int(end[1] == domain.upper[0]), group.rows.count(name)
            if isinstance(problem.terms[name], Point) and counts[side] >= needed:
                found[name] = rows
            counts[side] += rows
    return found
