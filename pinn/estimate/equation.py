"""The linearised equation for a model's error, on the validation points."""

import math

import jax
import numpy as np

from ..core import clock
from ..core.precision import precision
from ..system.evaluator import Validation
from ..system.linearisation import Selection
from ..system.sampling import blocks_of
from ..system.state import State, validation_columns
from .merging import fitted_slope, merged
from .waves import Waves

DAMPING = {"float64": 1e-15, "float32": 1e-13}  # of the trace of JᵀJ
SMOOTH = 0.1  # the share of a residual in long waves, from which waves are added


class ErrorEquation:
    """A linearisation with next to no damping, for residuals in one list without the padding.

    rows: for each residual, the row of the system that it belongs to.
    fitted, weights: whether it is of noisy data or a penalty, and what it was multiplied by.
    state, scatter: the given one, with long tables `merged`, and what that leaves out of each.
    """

    def __init__(self, whole: State, random: np.random.Generator) -> None:
        state, scatter = merged(whole)
        self.state, evaluator, batch = state, state.evaluator, state.validation.sample.batch
        rows = evaluator.row_numbers
        weights = evaluator.flat([points.weights[..., None] for points in batch])
        self._live = live = weights > 0
        self.rows = np.broadcast_to(rows, live.shape)[live]
        self.fitted = evaluator.fitted[self.rows]
        self.weights = (weights * np.concatenate(evaluator.objective.weights)[rows])[live]
        self.scatter = evaluator.flat(scatter)[live].astype(float)
        self._blocks, self.waves = jax.device_put(blocks_of(batch)), Waves.of(state.setup)
        pieces = evaluator.jacobians(state.vector, self._blocks)
        linear = Selection.of(pieces, _kept_columns(state, random))
        with precision("float64"):
            least = DAMPING[state.setup.dtype] * float(linear.matrix.trace())
            for damping in least * 10.0 ** np.arange(6):
                self._linear = linear.damped(float(damping))
                if is_factored := self._linear.is_factored:
                    break
        self.damping = float(damping) if is_factored else math.nan
        self._lacking = np.zeros(state.vector.size)
        if state is not whole:
            # Noise pulls on the fit through the small differences between neighbours too.
            slope, own = fitted_slope(whole), self.listed(state.validation) * self.fitted
            with precision("float64"):
                self._lacking = self._linear.step_for(slope) - self._linear.step(self._padded(own))

    def listed(self, validation: Validation) -> np.ndarray:
        return self.state.evaluator.flat(validation.residuals)[self._live].astype(float)

    def by_group(self, residuals: np.ndarray) -> list[np.ndarray]:
        """[block, point, row] for each group."""
        return self.state.evaluator.by_group(self._padded(residuals))

    @precision("float64")
    def solve(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The change of the weights that best cancels the residuals, and what it leaves of them."""
        clock.check()
        change = np.asarray(self._linear.step(self._padded(residuals)))
        return self._checked(change), residuals + np.stack(self._linear.image(change))[self._live]

    @precision("float64")
    def solve_misfit(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same for residuals with the data's own misfit, of which merging has lost some."""
        change, left = self.solve(residuals)
        if not self._lacking.any():
            return change, left
        more = np.stack(self._linear.image(self._lacking))[self._live]
        return self._checked(change + self._lacking), left + more

    def enriched(self, left: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For what a step has left: the coefficients of the waves that best cancel it, the change
        of the weights that goes with them, and what is left then.

        Their slopes are costly, and useless against a residual that is finer than they are.
        """
        state, count = self.state, len(self.state.setup.system.equations)
        pairs = zip(state.residuals[:count], self.by_group(left), strict=False)
        parts = (own._replace(rows=rows.reshape(own.rows.shape)) for own, rows in pairs)
        if not (self.damping > 0 and max(map(self.waves.share_of, parts)) > SMOOTH):
            return np.zeros(self.waves.phases.size), self._checked(0 * state.vector), left
        columns = self.waves.slopes(state, self._blocks)
        coefficients, change, after = self._linear.extended(columns, self._padded(left))
        return coefficients, self._checked(change), after[self._live]

    @precision("float64")
    def null_vector(self, random: np.random.Generator) -> np.ndarray:
        return self._checked(self._linear.null_vector(random))

    @precision("float64")
    def influence(self, column: int) -> np.ndarray:
        """How much the solution's entry for one weight depends on each residual."""
        gradient = 1.0 * (np.arange(self.state.vector.size) == column)
        return np.stack(self._linear.adjoint(gradient))[self._live]

    def _padded(self, residuals: np.ndarray) -> np.ndarray:
        rows = np.zeros(self._live.shape)
        rows[self._live] = residuals
        return rows

    def _checked(self, change: np.ndarray) -> np.ndarray:
        return np.where(self.damping > 0, change, math.nan).astype(self.state.vector.dtype)


def _kept_columns(state: State, random: np.random.Generator) -> np.ndarray:
    size, count = state.vector.size, validation_columns(state.plan, state.vector.size)
    unknowns = sum(unknown.guess.size for unknown in state.setup.problem.unknowns.values())
    is_kept = np.arange(size) >= size - unknowns  # they come last in the vector
    is_kept[random.permutation(size - unknowns)[: max(count - unknowns, count // 2)]] = True
    return is_kept
