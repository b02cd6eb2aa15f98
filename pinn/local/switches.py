"""Where the functions in a problem's terms jump or kink, read from their traced programs.

A *switch* is a function of the point that changes sign there: a − b for a comparison, sin πx for
floor(x). Boxes follow the planes on which switches change, and are cut by the other surfaces.
"""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from ..analysis.features import LOOKUPS
from ..analysis.search import Features
from ..core.errors import ProblemError
from ..geometry import Domain
from ..notation.expression import Expression, ancestors
from ..notation.formula import Formula
from ..notation.graph import Graph
from ..notation.switches import JUMPS, KINKS, Kinds, Level, axes_of, levels_of, switch_at
from ..problem.lowering import Group, Scope
from ..problem.lowering.rows import rows_of
from ..problem.lowering.scope import flat_residual
from ..problem.problem import Problem
from .cutting import placed
from .pixels import Image, Pixels, searches
from .surfaces import LevelSet, roots

KNOTS: Kinds = dict.fromkeys(LOOKUPS, lambda _, *indices: jnp.cos(np.pi * jnp.hstack(indices)))
MOST_KNOTS = 256  # boxes between those of all tables, past which refinement is left to find them
SAMPLES, LINES = 2**14, 12  # along a line; and lines, where a switch depends on several axes
MOST_SWITCHES, MOST_CURVED = 512, 56


@dataclasses.dataclass(frozen=True)
class Switches:
    whole: list[tuple[int, float]]  # the axis and the place of planes that cross the domain
    images: list[Image]
    curved: Formula | None  # gives a vector of those that the equations have and are not planes
    surfaces: list[LevelSet]

    @classmethod
    def of(
        cls,
        problem: Problem,
        groups: Sequence[Group],
        features: Features,
        pixels: Mapping[Group, Pixels] | None = None,
    ) -> "Switches":
        pixels = pixels or {group: Pixels.of(problem, group) for group in groups}
        images = [image for own in pixels.values() for image in own.images]
        planes, knots = list[tuple[int, float]](), list[tuple[int, float]]()
        curved, domain = list[str](), problem.domain
        trials = domain.box().spread(256, len(problem.inputs))[0]
        for group, kinds in itertools.product(groups, (JUMPS, KINKS, KNOTS)):
            given = group.graph, group.outputs, kinds, problem.unknowns, pixels[group].nodes
            if not (nodes := switches_in(*given)):
                continue
            level, slope = levels_of(Expression.of(group.graph.nodes, nodes), problem.values)
            moves = np.array(np.nan_to_num(slope(trials)).any(axis=0))  # [switch, axis]
            for axis in range(trials.shape[1]) if kinds is KNOTS else ():  # an index has no slope
                moved = placed(trials, axis, trials[::-1, axis])
                moves[:, axis] = (level(moved) != level(trials)).any(axis=0)
            is_oblique = moves.sum(axis=1) > 1
            for k, axis in np.argwhere(moves).tolist():
                lines, agreeing = (trials[:LINES], 2) if is_oblique[k] else (trials[:1], 1)
                found = planes_of(domain, features, _entry(level, k), lines, axis, agreeing)
                (knots if kinds is KNOTS else planes).extend(found)
                if is_oblique[k] and kinds is JUMPS:  # through the middle of a disc, so it is found
                    slopes = _entry(slope, k, axis)
                    planes += planes_of(domain, features, slopes, lines, axis, agreeing)
            curved += group.names * (
                kinds is JUMPS and group.kind == "interior" and bool(is_oblique.any())
            )
        if math.prod(np.bincount([axis for axis, _ in set(knots)]) + 1) <= MOST_KNOTS:
            planes += knots
        if (formula := _formula(problem, curved)) is None:
            return cls(planes, images, None, [])
        level, slope = levels_of(formula, {})
        count = level(trials).shape[1]
        surfaces = [LevelSet(_entry(level, k), _entry(slope, k)) for k in range(count)]
        return cls(planes, images, formula, surfaces)

    @functools.cached_property
    def planes(self) -> list[tuple[int, float]]:
        """All on some part of which a term switches."""
        return [*self.whole, *(plane for image in self.images for plane in image.planes)]

    def sides(self, points: np.ndarray) -> np.ndarray:
        """For each point, a number whose bits say which curved switches are positive."""
        if self.curved is None:
            return np.zeros(len(points), int)
        return (levels_of(self.curved, {})[0](points) > 0) @ 2 ** np.arange(len(self.surfaces))


def planes_of(
    domain: Domain, features: Features, level: Level, lines: np.ndarray, axis: int, agreeing: int
) -> list[tuple[int, float]]:
    """The places along an axis at which a function changes sign on so many of the lines."""
    ends = domain.lower[axis], domain.upper[axis]
    places = np.linspace(*ends, SAMPLES // max(len(lines) // 4, 1))
    inner = np.linspace(features.lower[:, axis], features.upper[:, axis], 3).ravel()
    places = np.union1d(places, inner)
    found = np.sort(roots(level, lines, axis, np.tile(places, (len(lines), 1)))[1])
    later = found[agreeing - 1 :]
    found = later[later - found[: len(later)] < 1e-13 * (ends[1] - ends[0])]
    return [(axis, place) for place in np.unique(found).tolist()]


def switches_in(
    graph: Graph,
    outputs: Sequence[int],
    kinds: Kinds,
    unknowns: Collection[str],
    followed: Collection[int] = (),
) -> list[int]:
    """The nodes of those that depend on the point, and on no field or unknown.

    They are sought under derivatives too, which drop an added step, but not under what is
    `followed` already.
    """
    targets = [*outputs, *(node for node, _ in graph.differentiated)]
    moving = axes_of(graph.nodes, targets, unknowns)
    nodes = [i for i in ancestors(graph.nodes, targets, followed.__contains__) if i in moving]
    found = [own for i in nodes for own in switch_at(graph, i, kinds)]
    for i, (sought, edges) in searches(graph.nodes, moving).items() if kinds is JUMPS else ():
        # digitize searches its edges in both directions
        is_turned = getattr(graph.nodes[edges].source, "name", "") == "rev"
        pair = sought, graph.nodes[edges].inputs[0] if is_turned else edges
        found += graph.first(*graph.apply(jnp.subtract, *pair)) * (i in nodes)
    found = list(dict.fromkeys(found))
    return found * (sum(math.prod(graph.nodes[i].shape) for i in found) <= MOST_SWITCHES)


def _formula(problem: Problem, names: Sequence[str]) -> Formula | None:
    """Those of some terms as plain data, with which a loaded network tells its cells apart."""
    scope = Scope(problem, elementary=True)
    graph, kept = scope.graph, []
    rows = (rows_of(problem, problem.terms[name]) for name in names)
    outputs = [scope.add(lambda names, own=own: flat_residual(own(names))) for own in rows]  # type: ignore[misc]
    for node in switches_in(graph, outputs, JUMPS, problem.unknowns):
        with contextlib.suppress(ProblemError):
            Formula.of(scope.expression(node), problem.values)
            kept += [node] * (len(set(graph.point) & set(ancestors(graph.nodes, [node]))) > 1)
    if not 0 < sum(math.prod(graph.nodes[i].shape) for i in kept) <= MOST_CURVED:
        return None
    (levels,) = graph.apply(lambda *each: jnp.concatenate(list(map(jnp.ravel, each))), *kept)
    return Formula.of(scope.expression(levels), problem.values)


def _entry(function: Level, *index: int) -> Level:
    key: Any = (slice(None), *index)
    return lambda points: function(points)[key]
