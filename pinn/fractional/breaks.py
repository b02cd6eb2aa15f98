"""Where the terms jump, kink or have narrow features, so that cells and rules can end there."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..analysis.narrows import blind_spot, described, features_of
from ..analysis.search import Features
from ..geometry.convex import Convex
from ..local.limits import Unsuited
from ..local.switches import Switches
from ..notation.expression import Coordinate, Parameter, ancestors
from ..notation.switches import JUMPS, switch_at, switches
from ..problem.lowering import Group
from ..problem.problem import Problem

MOST_PIECES = {1: 16, 2: 4, 3: 2}  # along an axis of space, by the dimension
RIM, LINING = 0.2, 16  # a gap to the walls, and so many features within it


class Breaks(NamedTuple):
    switches: np.ndarray  # in the time since the start
    features: np.ndarray  # the same, for their ends
    cuts: list[np.ndarray]  # along each axis of space, in (−1, 1)
    is_rough: bool  # whether something jumps in space where no rule ends
    fault: str | None  # why no estimate can be trusted

    @classmethod
    def of(
        cls, problem: Problem, shape: Convex, inner: Sequence[Group], walls: Sequence[Group]
    ) -> "Breaks":
        """The equations come first among the `inner` groups. Only their rules can be cut."""
        domain, space = problem.domain, problem.domain.space
        cuts, times, is_rough, fault = [np.zeros(0)] * len(space), [], False, None
        for groups in inner, walls:
            found = _less_lining(problem, shape, features_of(problem, groups))
            for group in groups:
                _require_fixed_jumps(problem, group)
            fault = fault or blind_spot(problem, groups, found)
            # As any other kind, they are searched for planes alone.
            known = Switches.of(problem, [dataclasses.replace(g, kind="") for g in groups], found)
            each = [_along(problem, found, known, axis) for axis in range(len(domain.axes))]
            times += [each[domain.time]] if domain.time is not None else []
            is_rough |= any(_has_loose_switch(problem, own) for own in groups)
            for k, (planes, ends) in enumerate(each[axis] for axis in space):
                both = _inner(np.r_[planes, ends])
                if groups is inner and shape.is_box and len(both) < MOST_PIECES[len(space)]:
                    cuts[k] = 2 * both - 1
                elif len(both) and (groups is inner or len(space) > 1):
                    is_rough = True
                    if len(ends) and not fault:
                        fault = f"{described(problem, found, 0)}, which may fall between the nodes"
        is_rough |= len(space) > 1 and any(
            own.selection and own.selection.predicate for own in walls
        )
        span = (domain.upper - domain.lower)[domain.time or 0]
        planes, ends = (
            span * _inner(np.concatenate([[], *(own[k] for own in times)])) for k in (0, 1)
        )
        return cls(planes, ends, cuts, is_rough and bool(space), fault)


def _along(
    problem: Problem, found: Features, known: Switches, axis: int
) -> tuple[np.ndarray, np.ndarray]:
    """The shares of an axis at which there are planes, and at which the union of features ends."""
    start, end = problem.domain.lower[axis], problem.domain.upper[axis]
    planes = np.array([place for own, place in known.planes if own == axis])
    widths = (found.upper - found.lower)[:, axis]
    lower, upper = (
        np.sort(own[(widths > 0) & (2 * widths < end - start), axis]) for own in found[:2]
    )
    is_apart = lower[1:] > upper[:-1] + 1e-12 * (end - start)
    ends = np.r_[lower[:1], lower[1:][is_apart], upper[:-1][is_apart], upper[-1:]]
    return _inner((planes - start) / (end - start)), _inner((ends - start) / (end - start))


def _less_lining(problem: Problem, shape: Convex, found: Features) -> Features:
    """A power of the distance to the walls shows as features all around them. Nodes crowd there."""
    if len(space := list(problem.domain.space)) < 2:
        return found
    z = ((found.lower + found.upper)[:, space] / 2 - shape.centre) / shape.half
    is_near = (shape.gaps(z).min(axis=1) < RIM) & found.is_resolved
    is_lining = is_near.sum() >= LINING and (np.ptp(z[is_near], axis=0) > 1).all()
    return Features(*(own[~is_near] for own in found)) if is_lining else found


def _has_loose_switch(problem: Problem, group: Group) -> bool:
    """Whether it has a jump or a kink that is curved, or moves with time, a field or an unknown."""
    nodes = group.graph.nodes
    for level in list(switches(group.graph, group.outputs)):
        sources = [nodes[i].source for i in ancestors(nodes, [level])]
        names = {own.name for own in sources if isinstance(own, Parameter)}
        axes = sum(isinstance(own, Coordinate) for own in sources)  # a field has them all
        if axes > 1 or group.graph.reads(level) or names & problem.unknowns.keys():
            return True
    return False


def _require_fixed_jumps(problem: Problem, group: Group) -> None:
    """The rows would not notice a small move of one."""
    graph = group.graph
    for node in ancestors(graph.nodes, group.outputs):
        sources = [
            graph.nodes[i].source for i in ancestors(graph.nodes, switch_at(graph, node, JUMPS))
        ]
        names = {
            own.name for own in sources if isinstance(own, Parameter)
        } & problem.unknowns.keys()
        if names and any(isinstance(own, Coordinate) for own in sources):
            raise Unsuited(f"the Unknown {min(names)} moves a jump. Smooth that, as jnp.tanh does")


def _inner(shares: np.ndarray) -> np.ndarray:
    """Sorted, and apart from each other and from 0 and 1."""
    shares = np.sort(shares[shares < 1 - 1e-10])
    return np.asarray(shares[(np.diff(shares, prepend=0) > 1e-10) & (shares > 1e-10)])
