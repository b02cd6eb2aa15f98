"""Paths along which points move with the walls of a shape, as its sizes change.

Each wall asks that a point's velocity along its normal be its own. The velocity is the least
squares answer, with weights that are the inverse distances from the walls (Shepard, 1968). So on a
wall it is that wall's, at a corner it is both, and no point crosses a wall. A distance is from what
survives of the wall, by a smooth trimming (after Biswas and Shapiro, 2004).
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..core.trainable import PartlyFixed
from ..notation.formula import Formula

# An operator and its operands, or a kind of primitive, its axes and its place among the numbers.
Outline: TypeAlias = "tuple[str, tuple[Outline, ...]] | tuple[str, tuple[int, ...], int]"
Vector = dict[int, jax.Array]  # by axis
STEPS = 12  # crowded towards the ends, where a gap may be nearly closed
KNOTS = (1 - np.cos(np.linspace(0, np.pi, STEPS + 1))) / 2
# The classical Runge–Kutta method: where each stage is, and its weight.
STAGES = np.array([[0, 1 / 6], [0.5, 1 / 3], [0.5, 1 / 3], [1, 1 / 6]])
TINY = 1e-300


class Walls(NamedTuple):
    """One wall, or an array of them, as seen from a point."""

    distance: jax.Array
    velocity: Vector
    normal: Vector | None  # None if it asks for its velocity along every axis
    share: float = 1.0


class Morph(PartlyFixed):
    """A point has its coordinates, and then the values of the ranges."""

    numbers: tuple[jax.Array, ...]  # by primitive [1 + range, size]: at zero, and the slopes
    switches: Formula | None  # these change sign where the terms jump
    floor: jax.Array  # the least distance from a wall
    outlines: tuple[Outline, ...] = eqx.field(static=True)  # the domain, and its subdomains
    space: tuple[int, ...] = eqx.field(static=True)
    logs: tuple[bool, ...] = eqx.field(static=True)  # by range
    fixed_fields = ("numbers", "switches", "floor")

    def __call__(self, point: jax.Array, target: jax.Array) -> jax.Array:
        """The coordinates to which the point is carried when the ranges go to these values."""
        x, start = jnp.split(point, [len(point) - len(self.logs)])
        logs, knots = np.array(self.logs), KNOTS[:, None]
        ratio = jnp.where(logs, target / start, 1)
        path = jnp.where(logs, start * ratio**knots, start + knots * (target - start))

        def step(x: jax.Array, ends: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
            change = ends[1] - ends[0]

            def stage(
                found: tuple[jax.Array, jax.Array], row: jax.Array
            ) -> tuple[tuple[jax.Array, jax.Array], None]:
                move = self.velocity(x + row[0] * found[0], ends[0] + row[0] * change, change)
                return (move, found[1] + row[1] * move), None

            return jax.lax.scan(stage, (0 * x, x), jnp.array(STAGES))[0][1], None

        return jax.lax.scan(step, x, (path[:-1], path[1:]))[0]

    def velocity(self, x: jax.Array, values: jax.Array, change: jax.Array) -> jax.Array:
        rates = [(change[:, None] * own[1:]).sum(axis=0) for own in self.numbers]
        sizes = [own[0] + (values[:, None] * own[1:]).sum(axis=0) for own in self.numbers]
        found = [*self._jumps(x, values, change)]
        for k, outline in enumerate(self.outlines):
            found += _trimmed(_seen(outline, x, sizes, rates), is_sure=not k)
        matrix = dict.fromkeys(itertools.product(self.space, (*self.space, -1)), jnp.zeros(()))
        for distance, velocity, normal, share in found:
            weight = share / jnp.maximum(distance, self.floor)
            for row in [{a: jnp.ones(())} for a in velocity] if normal is None else [normal]:
                columns = row | {-1: sum(row[a] * velocity[a] for a in row)}
                for a, b in itertools.product(row, columns):
                    matrix[a, b] += jnp.sum(weight * row[a] * columns[b])
        # Gauss–Jordan, written out, since LAPACK would be called once for each point.
        for pivot, a in itertools.permutations(self.space, 2):
            factor = matrix[a, pivot] / matrix[pivot, pivot]
            matrix |= {(a, b): matrix[a, b] - factor * matrix[pivot, b] for b in (*self.space, -1)}
        moves = {a: matrix[a, -1] / matrix[a, a] for a in self.space}
        return jnp.stack([moves.get(a, 0.0) for a in range(len(x))])

    def _jumps(self, x: jax.Array, values: jax.Array, change: jax.Array) -> Iterator[Walls]:
        if (switches := self.switches) is None:
            return
        space = np.array(self.space)

        def levels(place: jax.Array, values: jax.Array) -> jax.Array:
            return switches(jnp.concatenate([x.at[space].set(place), values]))[0]

        level, rate = jax.jvp(functools.partial(levels, x[space]), (values,), (change,))
        slopes = jax.jacfwd(levels)(x[space], values)
        bends = jax.jacfwd(jax.jacfwd(levels))(x[space], values)
        # The second part keeps the normal smooth where the slope vanishes, as in a disc's middle.
        squares = (slopes**2).sum(axis=1) + jnp.abs(level) * jnp.linalg.norm(bends, axis=(1, 2))
        length = jnp.sqrt(squares + TINY)
        normal = {a: jnp.nan_to_num(slopes[:, i] / length) for i, a in enumerate(self.space)}
        velocity = {a: jnp.nan_to_num(-own * rate / length) for a, own in normal.items()}
        yield Walls(jnp.nan_to_num(jnp.abs(level) / length, nan=np.inf), velocity, normal)


class Seen(NamedTuple):
    """An outline from a point: a primitive, or the intersection of its `parts`."""

    walls: list[Walls]
    depth: jax.Array | None  # of the point inside a primitive
    parts: Sequence["Seen"] = ()
    is_inverted: bool = False

    def inverted(self) -> "Seen":
        return self._replace(is_inverted=not self.is_inverted)


def _seen(
    outline: Outline, x: jax.Array, sizes: Sequence[jax.Array], rates: Sequence[jax.Array]
) -> Seen:
    if len(outline) == 3:
        kind, axes, k = outline
        return PRIMITIVES[kind](axes, x, sizes[k], rates[k])
    operator, parts = outline[0], [_seen(own, x, sizes, rates) for own in outline[1]]
    kept = {"&": len(parts), "-": 1, "|": 0}[operator]
    parts = parts[:kept] + [own.inverted() for own in parts[kept:]]
    return Seen(_walls_of(parts), None, parts, operator == "|")


def _walls_of(parts: Sequence[Seen]) -> list[Walls]:
    return [wall for own in parts for wall in own.walls]


def _trimmed(seen: Seen, is_sure: bool) -> list[Walls]:
    """With the distances from what survives. If the point `is_sure` to be inside, so it is in
    each part of an intersection, and those need not trim each other.
    """
    distances = jnp.concatenate([jnp.ravel(own.distance) for own in seen.walls])
    trims = jnp.zeros_like(distances)

    def misses(own: Seen, start: int, is_inside: bool | None) -> tuple[jax.Array, jax.Array]:
        """For each wall, how far the point is outside this part, and how far inside."""
        nonlocal trims
        if own.is_inverted:
            flipped = None if is_inside is None else not is_inside
            return misses(own.inverted(), start, flipped)[::-1]
        if own.depth is not None:
            return _shortfall(own.depth, distances), _shortfall(-own.depth, distances)
        counts = [sum(wall.distance.size for wall in part.walls) for part in own.parts]
        ends = start + np.cumsum([0, *counts])
        found = [misses(p, a, is_inside or None) for p, a in zip(own.parts, ends, strict=False)]
        outside = functools.reduce(jnp.add, (each[0] for each in found))
        for (part, _), (a, b) in zip(
            found * (not is_inside), itertools.pairwise(ends), strict=False
        ):
            trims += jnp.where(np.isin(np.arange(len(trims)), range(a, b)), outside - part, 0)
        return outside, 1 / functools.reduce(jnp.add, (1 / (each[1] + TINY) for each in found))

    misses(seen, 0, is_sure or None)
    ends = np.cumsum([own.distance.size for own in seen.walls])
    parts = jnp.split(jnp.sqrt(distances**2 + trims**2), ends[:-1])
    pairs = zip(seen.walls, parts, strict=True)
    return [own._replace(distance=part.reshape(own.distance.shape)) for own, part in pairs]


def _shortfall(depth: jax.Array, distance: jax.Array) -> jax.Array:
    """max(−depth, 0) on a wall, and smooth at any distance from it."""
    return (jnp.sqrt(depth**2 + distance**2) - depth) / 2


def _slab(axes: tuple[int, ...], x: jax.Array, ends: jax.Array, rates: jax.Array) -> Seen:
    (a,) = axes
    depths = x[a] - ends[0], ends[1] - x[a]
    sides = [Seen([Walls(jnp.abs(depths[k]), {a: rates[k]}, None)], depths[k]) for k in (0, 1)]
    return Seen(_walls_of(sides), None, sides)


def _ball(axes: tuple[int, ...], x: jax.Array, sizes: jax.Array, rates: jax.Array) -> Seen:
    """Its sizes are the centre, the radius, and one if points must be free to slide along it."""
    arms, radius = [x[a] - sizes[i] for i, a in enumerate(axes)], sizes[-2]
    square = sum(own**2 for own in arms)
    mean = jnp.sqrt((square + radius**2) / 2)
    depth = (radius**2 - square) / (2 * mean)
    normal = {a: own / mean for a, own in zip(axes, arms, strict=True)}
    velocity = {a: rates[i] + rates[-2] * normal[a] for i, a in enumerate(axes)}
    along = Walls(jnp.abs(depth) + sizes[-1] * radius, velocity, None, 0.5)
    return Seen([Walls(jnp.abs(depth), velocity, normal, 0.5), along], depth)


def _polygon(axes: tuple[int, ...], x: jax.Array, sizes: jax.Array, rates: jax.Array) -> Seen:
    """Its sizes are by edge: the two coordinates of each end, and whether points must slide."""
    starts, ends, slides = jnp.split(sizes.reshape(5, -1), [2, 4])
    first, last, _ = jnp.split(rates.reshape(5, -1), [2, 4])
    arms, beyond = ([x[a] - own[i] for i, a in enumerate(axes)] for own in (starts, ends))
    edges, share = ends - starts, min(1.0, 4 / starts.shape[1])
    length = jnp.sqrt(edges[0] ** 2 + edges[1] ** 2)
    along = (arms[0] * edges[0] + arms[1] * edges[1]) / length
    height = (arms[1] * edges[0] - arms[0] * edges[1]) / length
    past = _shortfall(along, height) + _shortfall(length - along, height)
    distance = jnp.sqrt(height**2 + past**2)
    near, far = (jnp.sqrt(own[0] ** 2 + own[1] ** 2) for own in (arms, beyond))
    velocity = {a: (far * first[i] + near * last[i]) / (near + far) for i, a in enumerate(axes)}
    normal = dict(zip(axes, (edges[1] / length, -edges[0] / length), strict=True))
    crosses = ((arms[1] >= 0) != (beyond[1] >= 0)) & (height * edges[1] > 0)
    depth = (crosses.sum() % 2 * 2 - 1) / jnp.sqrt((1 / (distance**2 + TINY)).sum())
    # Even so a vertex holds its point, since a condition may change there on a straight side.
    tangents = Walls(distance + slides[0] * near * far / length, velocity, None, share / 2)
    return Seen([Walls(distance, velocity, normal, share / 2), tangents], depth)


PRIMITIVES = {"slab": _slab, "ball": _ball, "polygon": _polygon}
