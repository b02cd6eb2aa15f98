"""The weighted residuals of a model on a block of points."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..analysis.probe import Probe, Response, jacobian
from ..analysis.scales import Scales
from ..core.arrays import Array
from ..core.precision import cast
from ..notation.expression import Expression
from ..problem.lowering import Group, Layout
from ..spaces.model import Model
from .sampling import Block

WEAKEST = 1e-2  # of a row's usual size: the most that a point is weighted up for being weak


class Profile(NamedTuple):
    """For a group whose coefficients vary much in space: what measures a row's local size."""

    jet: Array
    units: Array  # of each jet entry, times each row's weight
    least: Array  # by row


@functools.partial(
    jax.tree_util.register_dataclass,
    data_fields=["expressions", "parameters", "weights", "profiles"],
    meta_fields=["layout"],
)
@dataclasses.dataclass(frozen=True)
class Objective:
    """Each row is divided by how much it changes when the jets change by their typical size."""

    layout: Layout
    expressions: tuple[Expression, ...]
    parameters: dict[str, Any]
    weights: tuple[Array, ...]  # by group and row
    profiles: tuple[Profile | None, ...]

    @classmethod
    def of(
        cls, groups: Sequence[Group], probe: Probe, scales: Scales, dtype: str, first: int = 0
    ) -> "Objective":
        """`groups` match the probe's from the `first` on, but are lowered in `dtype`."""
        jets = probe.jets(scales.offset, scales.scale)
        steady = [np.broadcast_to(jet.mean(axis=0) / 2 + jet[0] / 2, jet.shape) for jet in jets]
        typical, local = probe(jets, scales.parameters), probe(steady, scales.parameters)
        weights, profiles = [], []
        # With no data to be set against, penalties keep their ratio: one scale serves them all.
        kinds = [group.kind for group in groups]
        are_alone, penalties = "data" not in kinds, list[tuple[float, float]]()
        for g, group in enumerate(groups, first):
            units = probe.reach(group, scales.scale)
            terms = probe.problem.terms
            chosen = np.sqrt([terms[name].weight if name in terms else 1 for name in group.rows])
            weights.append(chosen / _usual(_sizes(typical[g], units, scales)))
            if is_cost := are_alone and group.kind == "penalty":
                penalties += zip(chosen**2 / weights[-1], chosen / weights[-1], strict=True)
                weights[-1] = chosen
            sizes = _sizes(local[g], units, scales)
            varies = group.kind != "data" and not is_cost and (sizes > 3 * sizes.min(axis=0)).any()
            per_row = units / _usual(sizes)[:, None, None, None]
            least = WEAKEST * _weakest_end(sizes, probe.samples[g][0], probe.problem.domain.ranges)
            profiles.append(Profile(steady[g][0], per_row, least) if varies else None)
        if penalties:
            pairs, common = zip(weights, kinds, strict=True), max(penalties)[1]
            weights = [own / common if kind == "penalty" else own for own, kind in pairs]
        expressions = tuple(group.expression for group in groups)
        layout = Layout.of(probe.problem)
        return cast(cls(layout, expressions, scales.parameters, (*weights,), (*profiles,)), dtype)

    def at(self, g: int, model: Model, point: jax.Array, tag: jax.Array) -> jax.Array:
        """The scaled rows of a group at one point."""
        expression, parameters = self.expressions[g], self.parameters | model.parameters
        jet = expression.jet(model.jet, point, tag, parameters)
        rows = self.layout.rows(expression, point, tag, parameters, jet) * self.weights[g]
        if (profile := self.profiles[g]) is None:
            return rows
        residual = functools.partial(self.layout.rows, expression, point, tag, self.parameters)
        slopes = jacobian(expression)(residual)(profile.jet)
        size = jnp.sqrt(((slopes * profile.units) ** 2).sum((1, 2, 3)))
        return rows / jnp.where(jnp.isfinite(size), jnp.maximum(size, profile.least), 1)

    def residuals(self, model: Model, block: Block) -> list[jax.Array]:
        """[point, row] for each group. The loss is the sum of their squares over a batch."""
        return [
            jax.vmap(functools.partial(self.at, g, model))(points, tags) * weights[:, None]
            for g, (points, tags, weights) in enumerate(block)
        ]


def _sizes(response: Response, units: np.ndarray, scales: Scales) -> np.ndarray:
    """[point, row]: the change for a typical change of the jet, or else of the unknowns."""
    with np.errstate(all="ignore"):
        shape = (*response.residual.shape, -1)
        sizes = np.hypot.reduce((response.by_jet * units).reshape(shape), axis=2, initial=0.0)
        for name, slope in response.by_unknown.items():
            alone = np.abs(slope * scales.unknowns[name]).reshape(shape).sum(axis=2)
            sizes = np.where((sizes > 0).any(axis=0), sizes, alone)
    return np.where(np.isfinite(sizes), sizes, 0)


def _weakest_end(sizes: np.ndarray, points: np.ndarray, ranges: Sequence[int]) -> np.ndarray:
    """By row: how far its usual size falls towards the ends of the Ranges, which count in full."""
    factor, count = np.ones(sizes.shape[1]), len(points) // 16
    for axis in ranges:
        ordered = sizes[np.argsort(points[:, axis])]
        ends = np.minimum(_usual(ordered[:count]), _usual(ordered[-count:]))
        factor *= np.minimum(ends / _usual(sizes), 1)
    return factor


def _usual(sizes: np.ndarray) -> np.ndarray:
    return np.array([np.median(row[row > 0]) if row.any() else 1.0 for row in sizes.T])
