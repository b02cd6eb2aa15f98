"""Levenberg–Marquardt, with each step bent to follow the curved valley of the loss."""

import dataclasses
from typing import Any

import jax
import numpy as np

from ..errors import ProblemError, require_positive
from ..evaluator import Evaluator
from ..horizon import Horizon
from ..least_squares import LeastSquares, least_squares
from ..objective import Block
from ..sampling import Evidence, blocks_of, host_uniforms
from .base import Limit, Optimizer, Round, Trainer

ROUND = 10
TRIALS = 24  # dampings tried on one Jacobian
CORRECTIONS = 5
LEVERAGE_PROBES = 8
MOST_ENTRIES = 2**28  # of the Jacobian, which is 2 GiB in float64


@dataclasses.dataclass(frozen=True)
class GaussNewton(Optimizer):
    """Damped Gauss–Newton steps, starting from the given `damping`."""

    damping: float = 1e-2

    def __post_init__(self) -> None:
        require_positive("GaussNewton: damping", self.damping)

    def start(self, random: np.random.Generator) -> Trainer:
        return _Trainer(self.damping, random)


class _Trainer(Trainer):
    def __init__(self, damping: float, random: np.random.Generator) -> None:
        self._damping, self._random = damping, random
        self._blocks: list[Block] = []
        self._age = 0  # of the points, in steps
        self._horizon: Horizon | None = None

    def retreat(self) -> None:
        self._damping *= 1e3
        self._blocks = []

    def advance(self, evaluator: Evaluator, vector: np.ndarray, limit: Limit) -> Round:
        plan = evaluator.plan
        if plan.horizon != self._horizon:
            self._blocks, self._horizon = [], plan.horizon
        with np.errstate(all="ignore"):  # a trial step may overflow, and is then rejected
            for steps in range(1, min(ROUND, limit.steps) + 1):
                if len(self._blocks) != plan.blocks or self._age >= plan.sampler.period(ROUND):
                    self._sample = plan.draw(host_uniforms(self._random, vector.dtype))
                    self._blocks, self._age = jax.device_put(blocks_of(self._sample.batch)), 0
                model: Any = None  # frees the last Jacobian before the next is built
                model = least_squares(evaluator.jacobians(vector, self._blocks))
                moved, loss = self._step(evaluator, model, vector)
                self._age += 1
                if moved is None:
                    self._age += ROUND * (plan.sampler.every == "auto")
                    return Round(vector, steps, loss)
                vector = moved
                if limit.seconds <= 0:
                    break
        return Round(vector, steps, loss, self._leverage(evaluator, model, vector))

    def _leverage(
        self, evaluator: Evaluator, model: LeastSquares, vector: np.ndarray
    ) -> tuple[Evidence, ...]:
        """How far the fit rests on each point. Drawing by that keeps it from overfitting."""
        if model.wide:
            return ()
        noise = self._random.normal(size=(LEVERAGE_PROBES, vector.size)).astype(vector.dtype)
        rows = (model.times(model.root_inverse_times(z)) for z in noise)
        masses = evaluator.by_group(sum(np.asarray(row) ** 2 for row in rows))
        return (Evidence(self._sample.units, [mass.sum(axis=-1) for mass in masses]),)

    def _step(
        self, evaluator: Evaluator, model: LeastSquares, vector: np.ndarray
    ) -> tuple[np.ndarray | None, float]:
        """The next vector, or None if no damping lowers the loss."""

        def residuals(change: Any) -> Any:
            return model.join(evaluator.residuals(vector + np.asarray(change), self._blocks))

        rows = residuals(0 * vector)
        loss = float(rows @ rows)
        if not np.isfinite([loss, model.trace]).all():
            return None, float("nan")
        firm = np.tile(
            ~np.take(evaluator.soft, evaluator.row_numbers, mode="clip"), len(self._blocks)
        )
        floor = 1e-3 * float(np.finfo(vector.dtype).eps) * model.trace
        damping = min(max(self._damping, floor), model.trace) or 1.0
        for trial in range(TRIALS):
            if model.factor(damping):
                change, reached = _bent_step(model, residuals, rows, firm)
                if reached < loss:
                    self._damping = damping / 3
                    return vector + np.asarray(change), reached
            damping *= 2.5 if trial < 4 else 10
            if damping > 1e3 * model.trace:
                break
        return None, loss


def _bent_step(model: LeastSquares, residuals: Any, rows: Any, firm: Any) -> tuple[Any, float]:
    """Solve again, with the same factors, for what the linear model missed at the step's end.

    The first correction is geodesic acceleration (Transtrum and Sethna, 2012). Each one costs a
    residual, which is cheap beside a Jacobian.
    """
    change, loss = None, np.inf
    for _ in range(1 + CORRECTIONS):
        trial = model.solve(rows if change is None else rows - model.times(change))
        rows = residuals(trial)
        previous, reached = loss, float(rows @ rows)
        if reached < loss:
            change, loss = trial, reached
        if not previous - reached > 0.1 * float((rows * firm) @ rows):
            break
    return change, loss


def check_size(rows: int, weights: int) -> None:
    if rows * weights > MOST_ENTRIES:
        raise ProblemError(
            f"GaussNewton: {rows:,} residuals and {weights:,} weights make a Jacobian past the "
            f"limit of {MOST_ENTRIES:,} entries. Use a smaller network, fewer points, or "
            "optimizer=pinn.LBFGS() or an Optax optimiser."
        )
