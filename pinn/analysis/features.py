"""Narrow features of a term's coefficients, sources and given values, found before any solve."""

import functools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ..core.precision import precision
from ..notation.expression import (
    Expression,
    Read,
    ancestors,
    real_vector,
)
from ..notation.graph import LINEAR
from ..notation.interpreter import at_points
from ..notation.intervals import enclose
from ..notation.jaxprs import Operation
from ..notation.store import SIDES
from ..notation.switches import axes_of
from .search import SHARE, Features, Inside, Search

MOST_ENTRIES = 512  # of an array, each of which is watched
FEW_ENTRIES = 9  # the same beside an integral, whose nodes are checked by a finer rule
LOOKUPS = {"gather", "dynamic_slice"}
BUMPS = {"exp", "tanh", "logistic", "erf", "erfc", "and", *SIDES}
POLYNOMIAL = LINEAR - LOOKUPS | {"mul", "square"}


class Followed(NamedTuple):
    """Nodes of an expression that are constant between planes, at which boxes end anyway."""

    nodes: Collection[int] = ()
    planes: Sequence[tuple[int, float]] = ()  # axis and place


@precision("float64")
def survey(
    expression: Expression,
    values: Mapping[str, Any],
    lower: np.ndarray,
    upper: np.ndarray,
    inside: Inside | None = None,
    has_slack: bool = False,
    by_edge: bool = False,
    smooth: Collection[str] = (),
    followed: Followed | None = None,
) -> Features:
    """Within a box, which may be flat along some axes. `inside` tells the points that matter.

    With `has_slack`, a jump next to a side is taken to mean the side, as in y > 1 - 1e-9.
    `by_edge` takes each comparison alone, so a thin layer between two plain surfaces is none.
    What is made of the `smooth` parameters is not searched.
    """
    last, found = LOOKUPS.union(SIDES) if by_edge else LOOKUPS, []
    watched = {} if is_opaque(expression) else _watched(expression, last, smooth)
    steps, planes = followed or Followed()
    watched = {i: own for i, own in watched.items() if i not in steps}
    if watched:
        shared = Expression.of(expression.nodes, [*watched]), values
        bounds = functools.partial(at_points, _bounds, shared, size=512)
    sizes = [expression.nodes[node].real_size for node in watched]
    kinds = [tuple(a for a in sorted(own) if lower[a] < upper[a]) for own in watched.values()]
    for axes in dict.fromkeys(kinds):
        if len(axes) in SHARE:
            columns = np.flatnonzero(np.repeat([own == axes for own in kinds], sizes))
            is_whole = len(axes) == np.count_nonzero(lower < upper)
            search = Search(
                bounds, columns, lower, upper, axes, inside if is_whole else None, has_slack, planes
            )
            found.append(search.features())
    return Features.joined(found, len(lower))


def is_opaque(expression: Expression) -> bool:
    """Whether it has an operation on the point that cannot be bounded."""
    sources = (expression.nodes[i].source for i in _axes(expression))
    return any(isinstance(own, Operation) and own.is_opaque for own in sources)


def _axes(expression: Expression, smooth: Collection[str] = ()) -> dict[int, frozenset[int]]:
    """For each node that is a function of the point alone, the axes that it varies along."""
    return axes_of(expression.nodes, range(len(expression.nodes)), smooth)


def _watched(
    expression: Expression, last: set[str], smooth: Collection[str]
) -> dict[int, frozenset[int]]:
    """The functions that meet the fields, and their summands and factors.

    A bump is lost in the range of a sum, and a pulse made of two steps shows in neither. Nothing
    after the `last` operations is watched: bounds of a table's interpolation are too wide.
    """
    nodes, every = expression.nodes, _axes(expression, smooth)
    names = {i: getattr(nodes[i].source, "name", "") for i in every}
    axes = {
        i: own
        for i, own in every.items()
        if not any(names.get(j) in last for j in ancestors(nodes, nodes[i].inputs))
    }

    def is_polynomial(i: int) -> bool:
        is_scaled = names[i] == "div" and nodes[i].inputs[1] not in axes
        is_low = names[i] == "integer_pow" and 0 <= nodes[i].source.params["y"] <= 4  # type: ignore[union-attr]
        return names[i] in POLYNOMIAL or is_scaled or is_low or not names[i]

    users = (n for i, n in enumerate(nodes) if i not in axes and not isinstance(n.source, Read))
    tops = {j for node in users for j in node.inputs}.union(expression.outputs) & axes.keys()
    sums = [i for i in axes if names[i] in ("add", "sub") and set(nodes[i].inputs) <= axes.keys()]
    above = ancestors(nodes, [*tops, *sums], stop=lambda i: not (i in axes and is_polynomial(i)))
    parts = {j for i in above for j in nodes[i].inputs if j in axes and not is_polynomial(j)}
    tops = {i for i in tops if not all(map(is_polynomial, axes.keys() & ancestors(nodes, [i])))}
    # A bump or an edge may follow a table along other axes, as a spot does a tabulated path.
    lookups = [i for i in every if names[i] in LOOKUPS]
    for i in every.keys() - axes.keys():
        below = set(ancestors(nodes, [i])).intersection(lookups)
        if names[i] in BUMPS and below and all(every[j] < every[i] for j in below):
            parts.add(i)
    most = MOST_ENTRIES if expression.is_local else FEW_ENTRIES
    chosen = (i for i in sorted(tops | parts) if math.prod(nodes[i].shape) <= most)
    return {i: every[i] for i in chosen}


def _bounds(
    expression: Expression, values: Mapping[str, Any], lower: jax.Array, upper: jax.Array
) -> list[jax.Array]:
    found = enclose(expression, lower, upper, values)
    return [real_vector(ends) for ends in zip(*found, strict=True)]
