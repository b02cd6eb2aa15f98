"""Where the functions in a problem's terms jump or kink, read from their traced programs.

A *switch* is a function of the point that changes sign there: a − b for a comparison, sin πx for
floor(x). Boxes follow the planes on which switches change, and are cut by the other surfaces.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..core.chunks import in_chunks
from ..core.errors import ProblemError
from ..core.quick_compile import quickly_compiled
from ..geometry import Domain
from ..notation.expression import Coordinate, Expression, Read, Tag, ancestors
from ..notation.formula import Formula
from ..problem.lowering import Group, Scope
from ..problem.problem import Problem
from .surfaces import LevelSet, roots

Level = Callable[[np.ndarray], np.ndarray]
JUMPS: dict[str, Callable[..., jax.Array]] = {
    **dict.fromkeys(("lt", "le", "gt", "ge"), jnp.subtract),
    **dict.fromkeys(("floor", "ceil", "convert_element_type"), lambda x: jnp.sin(np.pi * x)),
    "round": lambda x: jnp.cos(np.pi * x),
    "rem": lambda x, period: jnp.sin(np.pi * x / period),
    "sign": jnp.positive,
}
KINKS: dict[str, Callable[..., jax.Array]] = {
    **dict.fromkeys(("max", "min"), jnp.subtract),
    "abs": jnp.positive,
}
SAMPLES, LINES = 2**14, 12  # along a line; and lines, where a switch depends on several axes
MOST_SWITCHES, MOST_CURVED = 512, 56


@dataclasses.dataclass(frozen=True)
class Switches:
    planes: list[tuple[int, float]]  # axis and place
    curved: Formula | None  # gives a vector of those that the equations have and are not planes
    surfaces: list[LevelSet]

    @classmethod
    def of(cls, problem: Problem, groups: Sequence[Group]) -> "Switches":
        planes, curved = [], []
        for group, kinds in ((group, kinds) for group in groups for kinds in (JUMPS, KINKS)):
            if (expression := _switches(group, kinds)) is None:
                continue
            level, slope = _compiled(expression, problem.values)
            trials = problem.domain.box().spread(256, len(problem.inputs))[0]
            moves = np.nan_to_num(slope(trials)).any(axis=0)  # [switch, axis]
            for k, axes in enumerate(map(np.flatnonzero, moves)):
                for axis in axes.tolist():
                    own = [_entry(level, k)]
                    if len(axes) > 1 and kinds is JUMPS:  # the middle of a disc, so it is found
                        own.append(_entry(slope, k, axis))
                    lines, agreeing = (trials[:LINES], 2) if len(axes) > 1 else (trials[:1], 1)
                    for each in own:
                        planes += planes_of(problem.domain, each, lines, axis, agreeing)
            if kinds is JUMPS and group.kind == "interior":
                curved += [(expression, k) for k in np.flatnonzero(moves.sum(axis=1) > 1)]
        if (formula := _formula(problem, curved)) is None:
            return cls(planes, None, [])
        level, slope = _compiled(formula, {})
        return cls(
            planes,
            formula,
            [LevelSet(_entry(level, k), _entry(slope, k)) for k in range(len(curved))],
        )

    def sides(self, points: np.ndarray) -> np.ndarray:
        """For each point, a number whose bits say which curved switches are positive."""
        if self.curved is None:
            return np.zeros(len(points), int)
        return (_compiled(self.curved, {})[0](points) > 0) @ 2 ** np.arange(len(self.surfaces))


def planes_of(
    domain: Domain, level: Level, lines: np.ndarray, axis: int, agreeing: int
) -> list[tuple[int, float]]:
    """The places along an axis at which a function changes sign on so many of the lines."""
    ends = domain.lower[axis], domain.upper[axis]
    places = np.linspace(*ends, SAMPLES // max(len(lines) // 4, 1))
    found = np.sort(roots(level, lines, axis, np.tile(places, (len(lines), 1)))[1])
    later = found[agreeing - 1 :]
    found = later[later - found[: len(later)] < 1e-13 * (ends[1] - ends[0])]
    return [(axis, place) for place in np.unique(found).tolist()]


def _switches(group: Group, kinds: Mapping[str, Callable[..., jax.Array]]) -> Expression | None:
    """Those that depend on the point and on no field."""
    graph, moving, barred, found = group.graph, set[int](), set[int](), []
    for i in ancestors(graph.nodes, group.outputs):
        source, inputs, _, dtype, _ = graph.nodes[i]
        if isinstance(source, Read | Tag) or barred.intersection(inputs):
            barred.add(i)
        elif isinstance(source, Coordinate) or moving.intersection(inputs):
            moving.add(i)
            name = getattr(source, "name", "")
            is_real = all(graph.nodes[j].dtype.kind == "f" for j in inputs)
            if name in kinds and is_real and (name != "convert_element_type" or dtype.kind == "i"):
                found += graph.apply(kinds[name], *inputs)
    found = list(dict.fromkeys(found))
    if not 0 < sum(np.prod(graph.nodes[i].shape) for i in found) <= MOST_SWITCHES:
        return None
    return Expression.of(graph.nodes, found)


def _formula(problem: Problem, curved: list[tuple[Expression, int]]) -> Formula | None:
    """As plain data, since a network must tell its cells apart wherever it is loaded."""
    if not 0 < len(curved) <= MOST_CURVED:
        return None

    def levels(names: Mapping[str, Any]) -> jax.Array:
        point = jnp.hstack([names[name] for name in problem.domain.coordinates])
        every = {own: _levels(own, problem.values, point) for own, _ in curved}
        return jnp.stack([every[own][k] for own, k in curved])

    scope = Scope(problem, elementary=True)
    try:
        return Formula.of(scope.expression(scope.add(levels)), problem.values)
    except ProblemError:
        return None


def _levels(source: Expression | Formula, values: Mapping[str, Any], point: jax.Array) -> jax.Array:
    found = source(point) if isinstance(source, Formula) else source(point, point, values)
    return jnp.concatenate([jnp.ravel(each) for each in found])


def _compiled(source: Expression | Formula, values: Mapping[str, Any]) -> tuple[Level, Level]:
    """From points to [point, switch], and to the slopes [point, switch, axis]."""
    given = (source, None) if isinstance(source, Formula) else (None, source)

    def run(program: Callable[..., jax.Array]) -> Level:
        return functools.partial(in_chunks, functools.partial(program, given[0], values))

    level, slope = _programs(given[1])
    return run(level), run(slope)


@functools.lru_cache(64)
def _programs(expression: Expression | None) -> list[Callable[..., jax.Array]]:
    def one(formula: Formula, values: Mapping[str, Any], point: jax.Array) -> jax.Array:
        return _levels(expression or formula, values, point)

    return [
        quickly_compiled.__wrapped__(jax.vmap(each, (None, None, 0)))
        for each in (one, jax.jacfwd(one, 2))
    ]


def _entry(function: Level, *index: int) -> Level:
    return lambda points: function(points)[:, *index]
