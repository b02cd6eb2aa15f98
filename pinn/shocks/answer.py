"""The finest history so far, and the `Result` that it makes."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np

from ..core.precision import cast
from ..estimate import ErrorMap
from ..local.network import branch_of
from ..results.balances import Balance, balance_names
from ..results.decisions import Decisions, Row
from ..results.result import Result
from ..results.verdict import MEAN_ABSOLUTE
from ..spaces.local import Mosaic, powers
from ..spaces.model import Model
from .estimate import Level
from .grid import Side
from .history import Tiling
from .plan import Plan


class Answer(NamedTuple):
    tiling: Tiling
    changes: np.ndarray  # [cell, output]: the mean of the error
    sizes: np.ndarray  # and that of its absolute value
    spreads: np.ndarray  # by field
    errors: np.ndarray  # over those
    reached: float  # the time
    totals: np.ndarray | None = None  # [kind, row], as in a `Balance`
    counts: tuple[int, ...] = ()  # of the grid's cells
    blocks: int = 0  # the weights of the history's blocks
    goals: dict[str, tuple[np.ndarray, float]] | None = None  # each one's value and error

    @property
    def worst(self) -> float:
        goals = (error / size_of(value) for value, error in (self.goals or {}).values())
        return float(max([*self.errors, *goals]))


@dataclasses.dataclass
class Progress:
    """All that a checkpoint needs."""

    decisions: list[Row]
    is_convex: bool
    margins: list[Side]  # the open sides that a wave may reach
    speed: float = 0.0  # of the fastest wave
    busy: np.ndarray | None = None  # the box in which anything happens
    levels: list[Level] = dataclasses.field(default_factory=list)
    answer: Answer | None = None
    before: Tiling | None = None  # that the answer was compared with
    steps: int = 0

    @property
    def error(self) -> float:
        return self.answer.worst if self.answer else 1.0

    def decide(self, action: str, reason: str) -> None:
        self.decisions.append(Row(self.steps, action, reason))


def size_of(value: np.ndarray) -> float:
    return float(np.linalg.norm(value)) + 1e-300


def goals_of(plan: Plan, answer: Answer) -> dict[str, tuple[np.ndarray, float]]:
    if not plan.targets:
        return {}
    plain = result_of(plan, answer, [], 0)
    each = plan.targets.items()
    return {name: (np.asarray(own.value(plain)), own.error(plain)) for name, own in each}


def result_of(plan: Plan, answer: Answer, decisions: list[Row], steps: int) -> Result:
    """As yet without a verdict or a history."""
    problem, tiling, goals = plan.structure.problem, answer.tiling, answer.goals or {}
    model, names = _model(plan, tiling), list(problem.columns)
    # A map is the root mean square of its directions. In the second nothing cancels at a point,
    # and most does in an integral.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], tiling.rest.shape)
    directions = np.zeros((2, *tiling.weights.shape))
    directions[:, :, 0] = answer.changes, signs * np.hypot(answer.sizes, tiling.rest)
    directions[0, :, len(problem.inputs) - plan.law.time] = tiling.lags  # as `powers` has them
    directions *= 2**0.5
    spreads = dict(zip(names, answer.spreads.tolist(), strict=True))
    spreads |= {name: size_of(value) for name, (value, _) in goals.items()}
    errors = dict(zip(names, answer.errors.tolist(), strict=True))
    stats = {
        "steps": steps,
        "space": "local",
        "boxes": len(tiling.leaves),
        "cells": answer.counts,
        "weights": tiling.weights.size,
        "windows": 1,
        "points": int(np.prod(answer.counts or 0)),
        "engine": model.engine,
        "dtype": "float64",
        "spreads": spreads,
        "norms": dict.fromkeys(names, MEAN_ABSOLUTE),
        "noise": {},
    }
    return Result(
        problem,
        model,
        "running",
        "",
        errors | {name: error / spreads[name] for name, (_, error) in goals.items()},
        undetermined={},
        history={},
        stats=stats,
        decisions=Decisions(decisions),
        goals={name: value if value.ndim else value.item() for name, (value, _) in goals.items()},
        balances={} if answer.totals is None else _balances(plan, answer.totals),
        _error_map=ErrorMap(problem.domain, {}, model, directions.reshape(2, -1)),
    )


def _balances(plan: Plan, totals: np.ndarray) -> dict[str, Balance]:
    names = balance_names(plan.law.group.rows)
    return {name: Balance(*own) for name, own in zip(names, totals.T.tolist(), strict=True)}


def _model(plan: Plan, tiling: Tiling) -> Model:
    problem, (tree, leaves, weights, *_) = plan.structure.problem, tiling
    count, (axes, cuts, children) = len(problem.inputs), tree.branches()
    arrays = {
        "axes": axes,
        "cuts": cuts,
        "children": children,
        "cells": tiling.numbers[:, None],
        "bounds": np.stack([tree.lower[0], tree.upper[0]]),
        "frames": np.stack([tree.lower[leaves], tree.upper[leaves]], axis=1),
        "sides": np.zeros((len(leaves), 1), bool),  # a file may not hold a long, empty array
        "degrees": tree.degrees.astype(np.int32),
        "weights": weights[:, powers(count, 1) @ np.arange(1, count + 1)],
    }
    periodic = plan.materials.periodic
    mosaic = Mosaic(
        **jax.device_put(arrays), switches=None, degree=1, depth=tree.depth, periodic=periodic
    )
    branches = (branch_of(problem, plan.structure.scales, tuple(problem.axes), mosaic),)
    columns = tuple(range(len(problem.outputs)))
    return cast(Model(branches, {}, {}, columns, problem.domain.space), "float64")
