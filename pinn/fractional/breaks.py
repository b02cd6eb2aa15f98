"""Where the terms jump, kink or have narrow features, so that cells and rules can end there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..analysis.narrows import blind_spot, described, features_of
from ..analysis.search import Features
from ..geometry.convex import Convex
from ..local.switches import Switches
from ..notation.expression import Parameter, Read, ancestors
from ..notation.switches import switches
from ..problem.lowering import Group
from ..problem.problem import Problem

MOST_PIECES = {1: 16, 2: 4, 3: 2}  # along an axis of space, by the dimension
AT_END = 1e-3  # of an axis: the nodes crowd towards a feature that near a wall or the start


class Breaks(NamedTuple):
    switches: np.ndarray  # in the time since the start
    features: np.ndarray  # the same, for their ends
    cuts: list[np.ndarray]  # along each axis of space, in (−1, 1)
    is_rough: bool  # whether something jumps in space where no rule ends
    fault: str | None  # why no estimate can be trusted

    @classmethod
    def of(cls, problem: Problem, groups: Sequence[Group], shape: Convex) -> "Breaks":
        domain, found = problem.domain, features_of(problem, groups)
        size, in_space = domain.upper - domain.lower, np.isin(range(len(domain.axes)), domain.space)
        lower, upper = (found.lower - domain.lower) / size, (found.upper - domain.lower) / size
        is_inner = ~((upper < AT_END) | (lower > 1 - AT_END) & in_space).any(axis=1)
        found, lower, upper = (
            Features(*(own[is_inner] for own in found)),
            lower[is_inner],
            upper[is_inner],
        )
        known, fault = Switches.of(problem, groups, found), blind_spot(problem, groups, found)

        def along(axis: int) -> tuple[np.ndarray, np.ndarray]:
            """The shares of the axis at which there are planes, and the ends of features."""
            planes = np.array([place for own, place in known.planes if own == axis])
            is_narrow = upper[:, axis] - lower[:, axis] < 0.5
            ends = _outline(lower[is_narrow, axis], upper[is_narrow, axis])
            return _inner((planes - domain.lower[axis]) / size[axis]), _inner(ends)

        cuts, is_rough = [], known.curved is not None or _moves(problem, groups[0])
        is_rough &= bool(domain.space)
        for axis in domain.space:
            planes, ends = along(axis)
            both = _inner(np.r_[planes, ends])
            if len(both) and (not shape.is_box or len(both) >= MOST_PIECES[len(domain.space)]):
                if len(ends) and not fault:
                    fault = f"{described(problem, found, 0)}, which may fall between the nodes"
                both, is_rough = both[:0], True
            cuts.append(2 * both - 1)
        if domain.time is None:
            return cls(np.zeros(0), np.zeros(0), cuts, is_rough, fault)
        planes, ends = along(domain.time)
        return cls(planes * size[domain.time], ends * size[domain.time], cuts, is_rough, fault)


def _moves(problem: Problem, group: Group) -> bool:
    """Whether it has a jump or a kink whose place depends on a field or an unknown."""
    nodes = group.graph.nodes
    sources = (
        nodes[i].source for i in ancestors(nodes, list(switches(group.graph, group.outputs)))
    )
    return any(
        isinstance(own, Read) or isinstance(own, Parameter) and own.name in problem.unknowns
        for own in sources
    )


def _outline(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The ends of a union of intervals."""
    lower, upper = np.sort(lower), np.sort(upper)
    is_apart = lower[1:] > upper[:-1] + 1e-12
    return np.r_[lower[:1], lower[1:][is_apart], upper[:-1][is_apart], upper[-1:]]


def _inner(shares: np.ndarray) -> np.ndarray:
    """Sorted, and apart from each other and from 0 and 1."""
    shares = np.sort(shares[shares < 1 - 1e-10])
    return np.asarray(shares[(np.diff(shares, prepend=0) > 1e-10) & (shares > 1e-10)])
