"""The rows of a group of terms on one cell of time, and their Jacobian."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..notation.expression import LAPLACIAN, Expression
from ..notation.fractional import CAPUTO
from .basis import Basis
from .terms import Terms

# By output: its units' weights [stage, unit], and then those of each of its rates.
Levels = Sequence[Sequence[np.ndarray]]


class Reading(NamedTuple):
    """Arrays are [stage, node, row], and slopes have [output, order] after that."""

    residuals: np.ndarray
    slopes: np.ndarray
    operands: np.ndarray
    operand_slopes: np.ndarray


@dataclasses.dataclass(eq=False)
class Rows:
    """It remembers its operands over the cells that have been solved."""

    terms: Terms
    basis: Basis
    values: Mapping[str, Any]
    nodes: np.ndarray
    normals: np.ndarray
    kept: np.ndarray | slice = dataclasses.field(default_factory=lambda: slice(None))
    tests: np.ndarray | None = None
    # By operator: its matrix over the nodes, or for `caputo` over the present cell's stages.
    matrices: dict[int, np.ndarray] = dataclasses.field(default_factory=dict)
    _pasts: dict[int, np.ndarray] = dataclasses.field(default_factory=dict)
    _changes: list[np.ndarray] = dataclasses.field(default_factory=list)
    _last: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(()))

    @functools.cached_property
    def _tables(self) -> dict[tuple[int, int], tuple[int, np.ndarray]]:
        """By output and order, if that is read: the derivative in time, and the table in space."""
        domain, found = self.basis.plan.problem.domain, {}
        table = functools.cache(lambda output, order: self.basis.table(output, self.nodes, order))
        for output, k in self.terms.reads:
            order = self.terms.orders[k]
            in_space = tuple(domain.space.index(a) for a in order if a in domain.space)
            own = table(output, LAPLACIAN if order == LAPLACIAN else in_space)
            found[output, k] = sum(axis == domain.time for axis in order), own
        return found

    def _given(self, times: np.ndarray, levels: Levels) -> list[np.ndarray]:
        """Points, tags and jets, by stage and node."""
        points, tags = self.basis.places(times, self.nodes, self.normals)
        jets = np.zeros((*points.shape[:2], len(self.terms.orders), self.terms.width))
        for (output, k), (rate, table) in self._tables.items():
            if rate < len(levels[output]):
                jets[..., k, output] = levels[output][rate] @ table.T
        return [points, tags, jets]

    def _run(self, expression: Expression, given: list[np.ndarray]) -> list[np.ndarray]:
        flat = (own.reshape(-1, *own.shape[2:]) for own in given)
        found = self.terms(expression, self.values, *flat)
        return [own.reshape(*given[0].shape[:2], *own.shape[1:]) for own in found]

    def begin(self, time: float, levels: Levels) -> None:
        self._last = self._run(self.terms.operands, self._given(np.array([time]), levels))[0][0]

    def enter(self, weights: Callable[[float], np.ndarray], parts: Sequence[float]) -> None:
        """A new cell, with its `caputo_weights` by the order."""
        for i, (own, part) in enumerate(zip(self.terms.operators, parts, strict=True)):
            if own.kind == CAPUTO:
                changes = np.array([each[..., own.entries] for each in self._changes])
                self.matrices[i] = weights(part)[:, -1]
                self._pasts[i] = (
                    np.tensordot(weights(part)[:, :-1], changes) if len(changes) else np.zeros(())
                )

    def leave(self, reading: Reading) -> None:
        self._changes.append(reading.operands - self._last)
        self._last = reading.operands[-1]

    def read(self, times: np.ndarray, levels: Levels) -> Reading:
        given = self._given(times, levels)
        operands, slopes = self._run(self.terms.operands, given)
        results = given[2][:, :, 0, len(levels) :]
        for i, (kind, _, _, entries) in enumerate(self.terms.operators):
            if kind == CAPUTO:
                changes = (operands - self._last)[..., entries]
                results[..., entries] = self._pasts[i] + np.tensordot(self.matrices[i], changes, 1)
            else:
                results[..., entries] = self.matrices[i] @ operands[..., entries]
        rows, row_slopes = (own[:, :, self.kept] for own in self._run(self.terms.rows, given))
        return Reading(rows, row_slopes, operands, slopes)

    def residual(self, reading: Reading) -> np.ndarray:
        """In the order of node, stage and row."""
        return self._tested(reading.residuals.swapaxes(0, 1)).ravel()

    def jacobian(self, reading: Reading, output: int, maps: Mapping[int, np.ndarray]) -> np.ndarray:
        """By an output's unknowns [stage, unit]. `maps` [stage, stage] take those to its rates."""
        stages, count, width = reading.residuals.shape
        by_results = reading.slopes[:, :, :, len(self.basis.powers) :, 0]
        total = np.zeros((count, stages, width, stages, len(self.basis.powers[output])))
        for (own, k), (rate, table) in self._tables.items():
            if own != output or rate not in maps:
                continue
            factors = np.einsum("ipr,ij->pirj", reading.slopes[..., output, k], maps[rate])
            for i, (kind, _, _, entries) in enumerate(self.terms.operators):
                outer, inner = (
                    by_results[..., entries],
                    reading.operand_slopes[:, :, entries, output, k],
                )
                if kind == CAPUTO:
                    through = np.einsum("il,lpe->pile", self.matrices[i], inner)
                    factors = factors + np.einsum("ipre,pile->pirl", outer, through) @ maps[rate]
                for e in np.flatnonzero(inner.any(axis=(0, 1)) & (kind != CAPUTO)):
                    applied = (self.matrices[i] @ (inner[..., [e]] * table)).swapaxes(0, 1)
                    spread = np.einsum("ipr,ij->pirj", outer[..., e], maps[rate])
                    total += spread[..., None] * applied[:, :, None, None]
            total += factors[..., None] * table[:, None, None, None]
        return self._tested(total).reshape(-1, stages * total.shape[-1])

    def _tested(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.tests is None else np.tensordot(self.tests, rows, 1)
