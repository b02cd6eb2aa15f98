"""An expression on and near the axis of a body of revolution, where it may divide by zero."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from ..notation.expression import Coordinate, Expression, Read, ancestors
from ..notation.jaxprs import Operation
from ..spaces.hosted import frames_at
from ..spaces.local import mosaics
from .regularity import NODES, Jets, Regularity, at_radii, cubic

# From points, normals and what is added to their jets, to the outputs of `Limits.extended`.
Run = Callable[[np.ndarray, np.ndarray, np.ndarray], list[np.ndarray]]
POLES = {"div": 1, "integer_pow": 0, "pow": 0, "rsqrt": 0, "log": 0}  # the operand that may be zero
REACH = 0.25  # of the radius, within which a deep network is made regular
VANISHING = 0.1  # a divisor on the axis, over its size half a reach away
SHRINKING = 0.95  # a rise towards the axis over that before it, if the limit is finite
SMOOTH = 1e-3  # of the outermost rise: how well two extrapolations then agree
ROUNDING = 256  # times the precision: the error of a jet


@dataclasses.dataclass(frozen=True, eq=False)
class Limits:
    expression: Expression
    regularity: Regularity

    @functools.cached_property
    def divisors(self) -> dict[int, int]:
        """By node that has a pole: its operand, if that varies."""
        varying, found = set[int](), {}
        for i, (source, inputs, *_) in enumerate(self.expression.nodes):
            if isinstance(source, Coordinate | Read) or varying.intersection(inputs):
                varying.add(i)
            has_pole = isinstance(source, Operation) and source.params.get("y", -1) < 0
            k = POLES.get(getattr(source, "name", ""))
            if has_pole and k is not None and inputs[k] in varying:
                found[i] = inputs[k]
        return found

    @functools.cached_property
    def extended(self) -> Expression:
        """With the divisors after its own outputs."""
        outputs = *self.expression.outputs, *dict.fromkeys(self.divisors.values())
        return Expression(self.expression.nodes, outputs)

    @np.errstate(all="ignore")
    def __call__(
        self, run: Run, jets: Jets, points: np.ndarray, normals: np.ndarray, blanks: np.ndarray
    ) -> list[np.ndarray]:
        """`blanks` [point, output] are NaN where a field does not exist."""
        count, radius = len(self.expression.outputs), self.regularity.radius
        blanks = blanks[:, None].repeat(len(self.expression.orders), axis=1)
        found = run(points, normals, blanks)[:count]
        rows, reach = self._near(points)

        def at(own: np.ndarray, radii: np.ndarray, shifts: np.ndarray | float) -> list[np.ndarray]:
            """By output, [point, radius, ...]."""
            places = at_radii(points[own], radius, radii)
            added = np.broadcast_to(blanks[own, None] + shifts, (*radii.shape, *blanks.shape[1:]))
            added = added.reshape(len(places), *blanks.shape[1:])
            values = run(places, normals[own].repeat(radii.shape[1], axis=0), added)
            return [each.reshape(*radii.shape, *each.shape[1:]) for each in values]

        if len(rows):
            pairs = map(np.abs, at(rows, np.outer(reach, [0, 0.5]), 0.0)[count:])
            small = [~(own[:, 0] > VANISHING * own[:, 1]).reshape(len(own), -1) for own in pairs]
            rows, reach = (own[np.hstack(small).any(axis=1)] for own in (rows, reach))
        if not len(rows):
            return found
        eps, r = np.finfo(blanks.dtype).eps, points[rows, radius].clip(0)
        steps = eps**0.25 * reach
        radii = np.column_stack([r, np.outer(steps, [*NODES, 1])])
        shifts = self.regularity.shifts(jets, points[rows], steps, radii)
        shifts *= ((1 - (radii / reach[:, None]) ** 8).clip(0) ** 3)[..., None, None]
        sizes = self.regularity.sizes
        shifts[:, -1] += (
            ROUNDING * eps * sizes * np.random.default_rng(0).uniform(1, 2, sizes.shape)
        )
        values, is_close = at(rows, radii[:, :1], shifts[:, :1]), r < steps
        beside = at(rows[is_close], radii[is_close, 1:], shifts[is_close, 1:])
        for k in self._singular:
            own = values[k][:, 0]
            own[is_close] = _limit(beside[k], own[is_close], (r / steps)[is_close], eps)
            found[k][rows] = own
        return found

    @functools.cached_property
    def _singular(self) -> list[int]:
        """The outputs that divide."""
        each = (ancestors(self.expression.nodes, [own]) for own in self.expression.outputs)
        return [k for k, own in enumerate(each) if self.divisors.keys() & own]

    def _near(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points in a box on the axis, and its width."""
        domain, radius = self.regularity.problem.domain, self.regularity.radius
        feet = points * (np.arange(points.shape[1]) != radius)
        reach = np.full(len(points), REACH * domain.upper[radius])
        if found := mosaics(self.regularity.model):
            frames = np.array([frames_at(own, feet)[..., radius] for own in found])
            is_on_axis = frames[..., 0] < frames[..., 1] / 2
            reach = np.where(is_on_axis, frames[..., 1], domain.upper[radius]).min(axis=0)
        rows = np.flatnonzero(points[:, radius] < reach)
        rows = rows[domain.contains(feet[rows]) | (points[rows, radius] <= 0)]
        return rows, reach[rows]


def _limit(values: np.ndarray, direct: np.ndarray, places: np.ndarray, eps: float) -> np.ndarray:
    """At places less than one step from the axis, from the values [point, node, ...] at the nodes,
    and at the first again with other rounding.

    The rises from node to node halve where it is smooth, and keep their size at a logarithm.
    """
    if values.dtype.kind == "c":
        parts = (_limit(f(values), f(direct), places, eps) for f in (np.real, np.imag))
        return np.stack(list(parts), axis=-1).astype(values.real.dtype).view(values.dtype)[..., 0]
    x = places.reshape(-1, *[1] * (direct.ndim - 1))
    if values.dtype.kind != "f":
        return np.where(x > 0, direct, values[:, 0])
    *nodes, again = values.swapaxes(0, 1)
    noise = np.abs(again - nodes[0]) + ROUNDING * eps * np.abs(nodes[0])
    rises = -np.diff(nodes, axis=0)
    ratios = rises[:-1] / rises[1:]
    inner, outer = (cubic(NODES[k : k + 4], nodes[k : k + 4], x) for k in (0, 2))
    is_smooth = np.abs(inner - outer) <= SMOOTH * np.abs(rises[-1]) + noise
    # A formula that cancels, as 1 − cos r does, has rounding errors of its own.
    is_level = np.abs(rises).max(axis=0) < eps**0.25 * np.abs(nodes[-1])
    settles = np.abs(rises[:2]).max(axis=0) < SHRINKING**3 * np.abs(rises[-2:]).max(axis=0)
    ratio = np.nan_to_num(ratios[0]) * (np.abs(ratios[0] - ratios[1]) < 0.1) * (ratios[0] < 1)
    on_axis = np.select(
        [(ratios > SHRINKING).all(axis=0), settles],
        [np.inf * rises[0], nodes[0] + rises[0] * ratio / (1 - ratio)],  # Aitken's, for a power
        np.nan,
    )
    return np.select([is_smooth, is_level, x > 0], [inner, outer, direct], on_axis)
