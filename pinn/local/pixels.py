"""Values that are looked up by whole numbers made of the coordinates, as in an image.

An *index* is such a number, from `floor`, `round`, a cast or `searchsorted`. If each depends on one
coordinate, what is computed from indices alone is constant on the cells of a grid, the *pixels*.
All of them are read, so that boxes follow just the edges across which a value changes.
"""

import dataclasses
import functools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from ..analysis.features import LOOKUPS, Followed
from ..geometry import Domain
from ..notation.expression import JOINS, Expression, Node, ancestors
from ..notation.graph import MOVES
from ..notation.intervals import DOMAINS
from ..notation.switches import Level, axes_of, levels_of
from ..problem.lowering import Group
from ..problem.problem import Problem
from .cutting import placed
from .limits import MOST_LEAVES, MOST_PIXELS, MOST_STEPS, Exhausted
from .outline import Mark
from .surfaces import HALVINGS

ROUNDINGS = {"floor", "ceil", "round"}
MONOTONE = (MOVES - LOOKUPS).union(
    ROUNDINGS, DOMAINS, ("add", "sub", "neg", "mul", "div", "max", "min", "clamp", "exp")
)
REMAINDERS = {"rem", "sign", "lt", "ne", "and", "select_n"}  # what % and // are made of
DISTANCES = {"abs", "square", "integer_pow"}  # from the nearest node
MOST_ENTRIES = 16  # of an index
SAMPLES = 2**14  # along a line. Between two, all the steps of a monotone index are found
MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
BLOCK = 2**18  # pixels that are read at once
TOO_FINE = "Take fewer pixels, or fewer distinct values, or interpolate smoothly with pinn.Table"

Axes = Mapping[int, frozenset[int]]  # by node


@dataclasses.dataclass(frozen=True, eq=False)
class Image:
    """The values that share their indices."""

    lines: list[np.ndarray]  # by axis, between the pixels and at both ends
    read: Level

    @functools.cached_property
    def changes(self) -> list[np.ndarray]:
        """By axis: whether the values differ between each pixel and the next along it."""
        middles = [(own[:-1] + own[1:]) / 2 for own in self.lines]
        shape = tuple(map(len, middles))
        if (count := math.prod(shape)) > MOST_PIXELS:
            raise Exhausted(f"a term looks up more than {MOST_PIXELS:,} pixels. {TOO_FINE}")
        keys = np.zeros(count, np.uint64)
        for start in range(0, count, BLOCK):
            places = np.unravel_index(np.arange(start, min(start + BLOCK, count)), shape)
            points = np.stack([own[k] for own, k in zip(middles, places, strict=True)], axis=1)
            keys[start : start + BLOCK] = _hashed(self.read(points))
        return [np.diff(keys.reshape(shape), axis=axis) != 0 for axis in range(len(shape))]

    @property
    def planes(self) -> Iterator[tuple[int, float]]:
        """The axis and the place of each that has an edge."""
        for axis, changes in enumerate(self.changes):
            is_used = changes.any(axis=tuple(a for a in range(changes.ndim) if a != axis))
            yield from ((axis, place) for place in self.lines[axis][1:-1][is_used].tolist())

    def edges(self, axes: Collection[int]) -> list[Mark]:
        """Those across some axes, joined where they go on in a line."""
        # A pixel that differs from the one before it along every axis is the corner of a box.
        is_corner = np.ones([len(own) - 1 for own in self.lines], bool)
        for axis in axes:
            is_corner &= np.insert(self.changes[axis], 0, True, axis)
        others = tuple(axis for axis in range(len(self.lines)) if axis not in axes)
        if is_corner.any(axis=others).sum() > MOST_LEAVES:
            raise Exhausted(f"a term's pixels need more than {MOST_LEAVES:,} boxes. {TOO_FINE}")
        return [edge for axis in axes for edge in self._edges(axis)]

    def _edges(self, axis: int) -> list[Mark]:
        changes = self.changes[axis]
        others = (a for a in range(changes.ndim) if a != axis)
        along = max(others, key=changes.shape.__getitem__, default=None)
        if along is None:
            first, last = np.argwhere(changes), np.argwhere(changes) + 1
        else:
            steps = np.diff(changes.view(np.int8), axis=along, prepend=0, append=0)
            runs = np.moveaxis(steps, along, -1)
            order = np.insert(np.arange(changes.ndim - 1), along, changes.ndim - 1)
            first, last = (np.argwhere(runs == sign)[:, order] for sign in (1, -1))
            last += np.arange(changes.ndim) != along
        first[:, axis] = last[:, axis]
        lower, upper = (
            np.stack([own[k] for own, k in zip(self.lines, ends.T, strict=True)], axis=1)
            for ends in (first, last)
        )
        return [Mark(*ends, axis) for ends in zip(lower, upper, strict=True)]


@dataclasses.dataclass(frozen=True, eq=False)
class Pixels:
    """Of one group's terms."""

    nodes: Collection[int]  # of its graph: constant on each pixel, or only serving such
    images: list[Image]

    @classmethod
    def of(cls, problem: Problem, group: Group) -> "Pixels":
        nodes, domain = group.graph.nodes, problem.domain
        targets = [*group.outputs, *(node for node, _ in group.graph.differentiated)]
        axes = axes_of(nodes, targets, problem.unknowns)
        made = _made_of(nodes, axes, {i for i in axes if _is_index(nodes, axes, i)})
        indices = [i for i in made if made[i] == {i} and not _is_knot(nodes, axes, made, i)]

        def reader(chosen: Sequence[int]) -> Level:
            return levels_of(Expression.of(nodes, chosen), problem.values)[0]

        indices = [i for i in indices if len(axes[i]) == 1 or _is_straight(domain, reader([i]))]
        steps = {i: {a: _steps(domain, reader([i]), a) for a in axes[i]} for i in indices}
        made, images = _made_of(nodes, axes, indices), []
        rest = ancestors(nodes, targets, stop=made.__contains__)
        values = sorted(set(targets).union(*(nodes[i].inputs for i in rest)) & made.keys())
        for own in dict.fromkeys(made[i] for i in values):
            lines = [
                _lines(domain, axis, [steps[i][axis] for i in own if axis in axes[i]])
                for axis in range(len(domain.axes))
            ]
            images.append(Image(lines, reader([i for i in values if made[i] == own])))
        return cls(axes.keys() - rest, images)

    def followed(self, group: Group) -> Followed:
        """For the search of its expression, whose nodes are numbered anew."""
        kept = enumerate(ancestors(group.graph.nodes, group.outputs))
        planes = [plane for image in self.images for plane in image.planes]
        return Followed({new for new, old in kept if old in self.nodes}, planes)


def searches(nodes: Sequence[Node], axes: Axes) -> dict[int, tuple[int, int]]:
    """By the loop of each `searchsorted` that picks a layer: what it seeks, and in which edges."""
    loops = {i for i in axes if _name(nodes[i]) == "scan" and nodes[i].dtype.kind in "iu"}
    made, found = _made_of(nodes, axes, loops), {}
    for i in loops:
        reals = {(j in axes, len(nodes[j].shape)): j for j in nodes[i].inputs}
        reals = {key: j for key, j in reals.items() if nodes[j].dtype.kind == "f"}
        if reals.keys() == {(True, 0), (False, 1)} and not _is_knot(nodes, axes, made, i):
            found[i] = reals[True, 0], reals[False, 1]
    return found


def _is_index(nodes: Sequence[Node], axes: Axes, i: int) -> bool:
    """It must be a monotone function of a coordinate, or of its remainder, so that no step hides
    between two samples.
    """
    is_of_real = any(j in axes and nodes[j].dtype.kind == "f" for j in nodes[i].inputs)
    is_whole = _name(nodes[i]) in ROUNDINGS or nodes[i].dtype.kind in "iu"
    if not (is_of_real and is_whole) or nodes[i].real_size > MOST_ENTRIES:
        return False
    below = [j for j in ancestors(nodes, nodes[i].inputs) if j in axes and nodes[j].inputs]
    allowed = MONOTONE | (DISTANCES if _name(nodes[i]) == "argmin" else set())
    if any(_name(nodes[j]) == "rem" for j in below):
        return all(_name(nodes[j]) in allowed | REMAINDERS for j in below)

    def is_chained(node: Node) -> bool:
        moving = (j for j in node.inputs if j in axes and _name(nodes[j]) not in ROUNDINGS)
        return _name(node) in allowed and (_name(node) in JOINS or len([*moving]) < 2)

    return all(is_chained(nodes[j]) for j in below)


def _name(node: Node) -> str:
    return getattr(node.source, "name", "")


def _made_of(nodes: Sequence[Node], axes: Axes, indices: Collection[int]) -> Axes:
    """For each node that depends on the point through these alone, the first of them."""
    found = dict[int, frozenset[int]]()
    for i in axes:
        moving = [j for j in nodes[i].inputs if j in axes]
        if moving and all(j in found for j in moving):
            found[i] = frozenset().union(*(found[j] for j in moving))
        elif i in indices:
            found[i] = frozenset([i])
    return found


def _is_knot(nodes: Sequence[Node], axes: Axes, made: Axes, i: int) -> bool:
    """Whether it is a search for the knot from which x − knot is taken, to interpolate."""
    if _name(nodes[i]) in {*ROUNDINGS, "convert_element_type"}:
        return False
    pairs = (nodes[j].inputs for j in axes if _name(nodes[j]) == "sub")
    return any(
        i in made.get(knot, ()) and x not in made and axes.get(x) == axes[knot]
        for pair in pairs
        for x, knot in (pair, pair[::-1])
    )


def _is_straight(domain: Domain, index: Level) -> bool:
    """Whether each of its entries depends on one coordinate."""
    trials = np.vstack([domain.lower, domain.box().spread(256, len(domain.axes))[0], domain.upper])
    moved = (placed(trials, axis, trials[::-1, axis]) for axis in range(trials.shape[1]))
    moves = np.array([(index(own) != index(trials)).any(axis=0) for own in moved])
    return bool((moves.sum(axis=0) == 1).all())


def _steps(domain: Domain, index: Level, axis: int) -> np.ndarray:
    """The places along an axis at which it changes. Each half in which it does is halved again."""

    def at(places: np.ndarray) -> np.ndarray:
        points = placed(np.tile(domain.middle, (places.size, 1)), axis, places.ravel())
        return _hashed(index(points)).reshape(places.shape)

    places = np.linspace(domain.lower[axis], domain.upper[axis], SAMPLES)[None]
    for _ in range(HALVINGS):
        rows, steps = np.nonzero(np.diff(at(places), axis=1))
        if len(rows) > MOST_STEPS:
            raise Exhausted(f"an index in a term has more than {MOST_STEPS:,} steps. {TOO_FINE}")
        low, high = places[rows, steps], places[rows, steps + 1]
        places = np.stack([low, (low + high) / 2, high], axis=1)
    return high


def _lines(domain: Domain, axis: int, steps: list[np.ndarray]) -> np.ndarray:
    """With the ends of the axis, and apart by more than rounding."""
    start, end = domain.lower[axis], domain.upper[axis]
    slack = max(1e-13 * (end - start), 4 * np.spacing(max(abs(start), abs(end))))
    places = np.sort(np.concatenate([[], *steps]))
    is_kept = (np.diff(places, prepend=start) > slack) & (places < end - slack)
    return np.asarray(np.r_[start, places[is_kept], end])


def _hashed(values: np.ndarray) -> np.ndarray:
    """A key for each row, from all its bits, so that no contrast is too small or too large."""
    keys = np.zeros(len(values), np.uint64)
    for column in np.hstack([values.real, values.imag]).T if np.iscomplexobj(values) else values.T:
        keys = (keys ^ (column.astype(float) + 0.0).view(np.uint64)) * MIXER
        keys ^= keys >> np.uint64(32)
    return keys
