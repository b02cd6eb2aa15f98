"""The residuals on fresh points, as a linear function of a change of the weights."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from ..core import least_squares
from ..core.precision import precision
from ..system.evaluator import Evaluator, Survey
from ..system.sampling import Adaptive, Plan, blocks_of
from ..system.setup import Setup

DAMPING = {"float64": 1e-15, "float32": 1e-13}  # of the trace of JᵀJ
MOST_ENTRIES = 2**26  # of the Jacobian, where fewer points would do
COLUMNS = 1500  # past this many weights, a random choice of them spans the step


def fresh_plan(plan: Plan, weights: int) -> Plan:
    """The points for an estimate: twice those trained on, and enough to pin every column."""
    columns = _columns(plan, weights)
    rows = max(min(2 * plan.equation_rows, MOST_ENTRIES / columns), 3 * columns, 3000)
    return dataclasses.replace(plan, sampler=Adaptive()).with_equation_rows(rows)


def _columns(plan: Plan, weights: int) -> int:
    return min(weights, int(np.clip(plan.equation_rows / 2, COLUMNS, 4 * COLUMNS)))


class Linearised:
    """Its algebra is in float64, since JᵀJ squares the condition number."""

    def __init__(
        self,
        setup: Setup,
        evaluator: Evaluator,
        vector: np.ndarray,
        survey: Survey,
        random: np.random.Generator,
    ) -> None:
        self._vector, self._random, self._evaluator = vector, random, evaluator
        self.batch = survey.sample.batch
        self.kept = _kept_columns(setup, vector.size, _columns(evaluator.plan, vector.size), random)
        # For each residual: the row of the system that it belongs to, and its weight.
        rows = evaluator.row_numbers
        weights = evaluator.flat([points.weights[..., None] for points in survey.sample.batch])
        self._live = live = weights > 0
        self.rows = np.broadcast_to(rows, live.shape)[live]
        self.soft = setup.softness.soft[self.rows]
        self.weights = (weights * np.concatenate(evaluator.objective.weights)[rows])[live]
        self.residuals = evaluator.flat(survey.residuals)[live].astype(float)
        blocks = jax.device_put(blocks_of(survey.sample.batch))
        self._pieces = [self._trimmed(piece) for piece in evaluator.jacobians(vector, blocks)]
        with precision("float64"):
            matrix, self.damping = least_squares.gram(self._pieces), math.nan
            for damping in DAMPING[setup.dtype] * float(matrix.trace()) * 10.0 ** np.arange(6):
                self._factor = least_squares.cholesky(matrix, float(damping))
                if np.isfinite(self._factor[-1, -1]):
                    self.damping = float(damping)
                    break

    @precision("float64")
    def _trimmed(self, piece: Any) -> Any:
        piece = piece.take(self.kept, axis=1) if len(self.kept) < self._vector.size else piece
        return piece if piece.dtype == float else piece.astype(float)

    def by_group(self, residuals: np.ndarray) -> list[np.ndarray]:
        """[block, point, row] for each group."""
        return self._evaluator.by_group(self._padded(residuals))

    def _padded(self, residuals: np.ndarray) -> np.ndarray:
        rows = np.zeros(self._live.shape)
        rows[self._live] = residuals
        return rows

    def _times(self, change: Any) -> np.ndarray:
        return np.stack([least_squares.times(piece, change) for piece in self._pieces])[self._live]

    @precision("float64")
    def step(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The change of the weights that best cancels the residuals, and what it leaves of them."""
        slope = least_squares.transposed_times(self._pieces, self._padded(-residuals))
        change = least_squares.inverse_times(self._factor, slope)
        return self._whole(change), residuals + self._times(change)

    @precision("float64")
    def blind_change(self) -> np.ndarray:
        """A random change of the kind that only damping holds back, worth a unit of residual."""
        noise = self._random.normal(size=len(self.kept))
        noise = least_squares.root_inverse_times(self._factor, noise)
        return self._whole(self.damping * least_squares.inverse_times(self._factor, noise))

    @precision("float64")
    def influence(self, column: int) -> np.ndarray:
        """How much the step's entry for one weight depends on each residual."""
        return self._times(least_squares.inverse_times(self._factor, 1.0 * (self.kept == column)))

    def _whole(self, change: Any) -> np.ndarray:
        whole = np.zeros_like(self._vector)
        whole[self.kept] = np.asarray(change) if self.damping > 0 else math.nan
        return whole


def _kept_columns(setup: Setup, size: int, count: int, random: np.random.Generator) -> np.ndarray:
    unknowns = sum(unknown.guess.size for unknown in setup.problem.unknowns.values())
    weights = size - unknowns  # the unknowns come last in the vector
    chosen = np.sort(random.permutation(weights)[: max(count - unknowns, count // 2)])
    return np.concatenate([chosen, np.arange(weights, size)])
