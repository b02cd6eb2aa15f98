"""A solid in its domain: which points it holds, its faces, and its inside or a cut through that."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np

from .corners import SMOOTH, on_edges, reentrant
from .faces import Face, faces_of, step_of
from .polytopes import Polytope
from .regions import SCATTERED_NODES, SLACK, low_discrepancy
from .rules import FINE, Fineness, Nested, between
from .solids import Combination, Primitive, Solid, Sphere

MOST_LINES = 2**21  # cast in search of the inside


@dataclasses.dataclass(frozen=True, eq=False)
class Body:
    """An axis of space whose bounds agree is fixed: the body is then a cross-section."""

    solid: Solid
    space: tuple[int, ...]
    lower: np.ndarray
    upper: np.ndarray
    inward: np.ndarray | float = 0.0  # a cut along a wall is judged this far inside

    @property
    def free(self) -> tuple[int, ...]:
        return tuple(axis for axis in self.space if self.lower[axis] != self.upper[axis])

    @functools.cached_property
    def primitives(self) -> list[Primitive]:
        return [primitive for primitive, _ in self.solid.leaves(self.lower, self.upper)]

    @functools.cached_property
    def faces(self) -> tuple[Face, ...]:
        found = faces_of(self.solid, self.space, self.lower, self.upper)
        return tuple(face for face in found if face.measure > 0)

    @property
    def walls(self) -> tuple[Face, ...]:
        """The faces, less those that part a subdomain from the rest."""
        if isinstance(solid := self.solid, Combination) and solid.is_subdomain:
            return tuple(face for face in self.faces if face.leaf < solid.operands[0].size)
        return self.faces

    @functools.cached_property
    def ends(self) -> tuple[np.ndarray, ...]:
        """In the plane, of each piece of the boundary: its ends, the way in, and the normal."""
        found = []
        for face in self.faces:
            cells, starts, ends, _ = face.pieces
            for end, other in ((starts, ends), (ends, starts)):
                places = (end + gap * (other - end) for gap in (0, 1e-5))
                (point, *_), (near, normal, _) = (face.at(cells, p[:, None]) for p in places)
                found.append((point, (near - point) / 1e-5, normal))
        return tuple(map(np.concatenate, zip(*found, strict=True)))

    @functools.cached_property
    def corners(self) -> np.ndarray:
        """The re-entrant ones in the plane; in three dimensions, points along such edges."""
        if self.free != self.space or len(self.space) not in (2, 3):
            return np.zeros((0, len(self.lower)))
        points = self.ends[0] if len(self.space) == 2 else on_edges(self.faces)
        size = self.upper - self.lower
        distinct = np.unique((points / size).round(7), True, axis=0)[1]
        reach = np.maximum(1e-5 * size, 100 * self.faces[0].step)[list(self.space)].min()
        return reentrant(self.solid, self.space, reach, points[distinct])

    def section(self, fixed: Mapping[int, float]) -> "Body":
        lower, upper = self.lower.copy(), self.upper.copy()
        inward = np.zeros(len(lower)) + self.inward
        steps = step_of(self.solid, lower, upper)
        for axis, value in fixed.items():
            slack, step = SLACK * (upper - lower)[axis], steps[axis]
            if lower[axis] - slack <= value <= upper[axis] + slack:
                inward[axis] = np.clip(value, lower[axis] + step, upper[axis] - step) - value
            lower[axis] = upper[axis] = value
        return Body(self.solid, self.space, lower, upper, inward)

    def _slack(self, primitive: Primitive) -> float:
        return SLACK * (self.upper - self.lower)[list(primitive.axes)].max()

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Its boundary included, with slack for rounding."""
        inside = self.solid.inside(points)
        rows = np.flatnonzero(~inside & np.isfinite(points).all(axis=1))
        touched = np.zeros(len(rows), int)

        def holds(solid: Solid, is_grown: bool) -> np.ndarray:
            if isinstance(solid, Combination):
                flips = [solid.operator == "-" and i > 0 for i in range(len(solid.operands))]
                pairs = zip(solid.operands, flips, strict=True)
                return solid.combine([holds(operand, is_grown != flip) for operand, flip in pairs])
            assert isinstance(solid, Primitive)
            near = np.unique(solid.touches(points[rows], self._slack(solid))[0])
            touched[near] += 1
            truth = solid.inside(points[rows])
            truth[near] = is_grown
            return truth

        inside[rows] = holds(self.solid, True)
        # Surfaces that coincide may have nothing between them, so look around such points.
        doubtful = rows[inside[rows] & (touched > 1)]
        reach, middle = 4 * SLACK * (self.upper - self.lower), (self.lower + self.upper) / 2
        around = points[doubtful, None] + reach * (2 * low_discrepancy(256, len(reach)) - 1)
        # In many dimensions, only a step towards the middle finds the inside of a corner.
        around[:, 0] = points[doubtful] + 8 * SLACK * (middle - points[doubtful])
        inside[doubtful] = self.solid.inside(around.reshape(-1, len(reach))).reshape(-1, 256).any(1)
        return inside

    def touching(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each face that a point is on: the point's row, the face's number, the normal."""
        found = [(np.zeros(0, int), np.zeros(0, int), np.zeros((0, points.shape[1])))]
        for leaf, primitive in enumerate(self.primitives):
            numbers = np.full(len(primitive.names), -1)
            for number, face in enumerate(self.faces):
                if face.leaf == leaf:
                    numbers[face.index] = number
            rows, indices, own = primitive.touches(points, slack := self._slack(primitive))
            normals = np.zeros((len(rows), points.shape[1]))
            normals[:, primitive.axes] = own
            behind, ahead = (self.contains(points[rows] + k * slack * normals) for k in (-16, 16))
            kept = (behind != ahead) & (numbers[indices] >= 0)
            normals = np.where(behind[:, None], normals, -normals) + 0.0
            found.append((rows[kept], numbers[indices[kept]], normals[kept]))
        rows, faces, normals = map(np.concatenate, zip(*found, strict=True))
        return rows, faces, normals

    def normals(self, points: np.ndarray) -> np.ndarray:
        """Outward, and zero where there is none. At a corner, that which all the points share."""
        rows, faces, normals = self.touching(points)
        for kinds in (faces, np.unique(normals.round(6) + 0.0, axis=0, return_inverse=True)[1]):
            counts = np.bincount(np.unique(np.column_stack([rows, kinds]), axis=0)[:, 1])
            if len(points) > 1 and (counts == len(points)).sum() == 1:
                kept = kinds == counts.argmax()
                rows, normals = rows[kept], normals[kept]
                break
        mean = np.zeros_like(points)
        np.add.at(mean, rows, normals)
        mean /= np.linalg.norm(mean, axis=1, keepdims=True).clip(1e-300)
        mean[rows[(mean[rows] * normals).sum(axis=1) < np.sqrt((1 + SMOOTH) / 2)]] = 0
        return mean

    def _breaks(self, lines: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        later, ends = self.free[self.free.index(axis) + 1 :], (self.lower[axis], self.upper[axis])
        found = [p.breaks(lines, axis, later) for p in self.primitives if axis in p.axes]
        found.append((np.arange(len(lines)).repeat(2), np.tile(ends, len(lines))))
        rows, places = map(np.concatenate, zip(*found, strict=True))
        return rows, places.clip(*ends)

    def chords(self, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, starts and ends of what lies inside, of lines along the last free axis."""
        axis, lines = self.free[-1], lines + self.inward
        rows, starts, ends = between(*self._breaks(lines, axis))
        middles = lines[rows]
        middles[:, axis] = (starts + ends) / 2
        kept = ends - starts > 1e-12 * (self.upper - self.lower)[axis]
        kept[kept] = self.solid.inside(middles[kept])
        return rows[kept], starts[kept], ends[kept]

    def sample(self, count: int) -> tuple[np.ndarray, float]:
        """Uniform points, and the volume. Lines are cast, so a thin body gets as many as any."""
        *across, axis = self.free
        if (self.lower > self.upper).any():
            return np.zeros((0, len(self.lower))), 0.0
        if len(across) > 2:
            return self._scattered(count)
        size, cast = self.upper - self.lower, max(count // 4, 1024) if across else 1
        most = MOST_LINES if count > 1 else MOST_LINES // 32 ** (2 - len(across)) // 4
        while True:
            lines = np.tile(self.lower, (cast, 1))
            lines[:, across] += low_discrepancy(cast, len(across)) * size[across]
            rows, starts, ends = self.chords(lines)
            if len(rows) >= count / 16 or 4 * cast > most or not across:
                break
            cast *= 4
        if not len(rows):
            return lines[:0], 0.0
        total = np.cumsum(ends - starts)
        # At even steps, chords of one length would all have their points at the same heights.
        place = (np.arange(count) + np.random.default_rng(1).random(count)) / count * total[-1]
        chord = np.searchsorted(total[:-1], place)
        points = lines[rows[chord]]
        back = ((total[chord] - place) / (ends - starts)[chord]).clip(SLACK, 1 - SLACK)
        points[:, axis] = ends[chord] - back * (ends - starts)[chord]
        return points, float(total[-1] / cast * size[across].prod())

    def _scattered(self, count: int) -> tuple[np.ndarray, float]:
        """By rejection: from the balls that surely hold it, since these fill little of a box."""
        random, free = np.random.default_rng(0), set(self.free)
        balls: list[Sphere] = []
        for ball in sorted(_holding_balls(self.solid), key=lambda ball: ball.radius):
            if set(ball.axes) <= free:
                balls.append(ball)
                free -= set(ball.axes)
        volume = np.prod((self.upper - self.lower)[list(free)])
        volume *= np.prod([b.cells(0)[1] * b.radius / len(b.axes) for b in balls])
        found: list[np.ndarray] = []
        tried, batch = 0, max(count, 1024)
        while sum(map(len, found)) < count and tried < max(MOST_LINES, count):
            points = random.uniform(self.lower, self.upper, (batch, len(self.lower)))
            for ball in balls:
                # The first d coordinates of a point of the sphere in d + 2 are uniform in the ball.
                normal = random.normal(size=(batch, len(ball.axes) + 2))
                normal /= np.linalg.norm(normal, axis=1, keepdims=True)
                points[:, ball.axes] = ball.centre + ball.radius * normal[:, :-2]
            found.append(points[self.solid.inside(points + self.inward)])
            tried += batch
        points = np.concatenate(found)
        return points[:count], float(volume * len(points) / tried)

    def quadrature(self, fineness: Fineness | None = None) -> tuple[np.ndarray, ...]:
        """Nodes, normals and weights: nested Gauss–Legendre, scattered past 3 dimensions."""
        if len(self.free) not in FINE:
            points, volume = self.sample(SCATTERED_NODES)
            return points, 0 * points, np.full(len(points), volume / max(len(points), 1))
        is_curved = any(primitive.is_curved for primitive in self.primitives)
        fineness, size = fineness or FINE[len(self.free)], self.upper - self.lower

        def breaks(lines: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
            return self._breaks(lines + self.inward, axis)

        nested = Nested(self.free, size, breaks, self.chords, fineness, is_curved)
        points, weights = nested.rule(self.lower[None])
        if isinstance(self.solid, Polytope) and self.free == self.space:
            weights *= self.solid.volume / weights.sum()  # it may have more edges than panels
        return points, 0 * points, weights


def _holding_balls(solid: Solid) -> list[Sphere]:
    if isinstance(solid, Combination) and solid.operator != "|":
        holding = solid.operands[: 1 if solid.operator == "-" else None]
        return [ball for operand in holding for ball in _holding_balls(operand)]
    return [solid] if isinstance(solid, Sphere) else []
