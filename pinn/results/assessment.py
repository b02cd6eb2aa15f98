"""The fields of a `Solution`: after a solve, or of a model that was trained elsewhere."""

from typing import Any

import numpy as np

from ..core.errors import ProblemError, require_positive
from ..core.precision import cast, precision
from ..problem.problem import Problem
from ..spaces.model import Model
from ..spaces.weights import Weights
from ..spaces.windows import Windows
from ..system.sampling import Adaptive
from ..system.setup import set_up_for
from ..training.log import Log
from ..training.state import State, plan_for
from .result import Result
from .verdict import describe, judge, sizes


def report(state: State, log: Log, steps: int, status: str, message: str) -> dict[str, Any]:
    """The fields that `describe` leaves: the verdict, and what it took to get there."""
    stats = {"steps": steps} | sizes(state) | log.times
    return {"status": status, "message": message, "history": log.history, "stats": stats}


def assess(problem: Problem, model: Any, tol: float | None) -> Result:
    if isinstance(model, Windows):
        raise ProblemError(
            "This network is made of time windows. To judge it against a problem, use "
            "pinn.solve(problem, start=solution, max_steps=0)."
        )
    if not isinstance(model, Weights | Model):
        raise ProblemError(
            "from_model takes the model that pinn.loss returned, or a solution's network. For a "
            "module of your own, use pinn.solve(problem, network=module, max_steps=0)."
        )
    tol = None if tol is None else require_positive("tol", tol)
    whole = model.whole if isinstance(model, Weights) else model
    dtype = whole.branches[0].inputs.offset.dtype.name
    random = np.random.default_rng(0)
    with precision(dtype), Log(tol, np.inf, np.inf, progress=False) as log:
        whole = cast(whole, dtype)
        setup = set_up_for(problem, whole, dtype)
        state = State.of(setup, whole, plan_for(setup, Adaptive()), random).explored(random)
        state = state if tol is None else state.estimated(random)
        log.note(0, state)
        return Result(**describe(state), **report(state, log, 0, *judge(state, tol, "unconverged")))
