"""The verdict on a model that was trained elsewhere."""

from typing import Any

import numpy as np

from ..core.errors import ProblemError, require_positive
from ..core.precision import cast, precision
from ..estimate import ErrorEquation, estimate_error
from ..problem.problem import Problem
from ..spaces.model import Model
from ..spaces.weights import Weights
from ..spaces.windows import Windows
from ..system.sampling import Adaptive
from ..system.setup import set_up_for
from ..system.state import State, plan_for
from .log import Log
from .result import Result
from .verdict import Answer, describe, judge


def assess(problem: Problem, model: Any, tol: float | None) -> tuple[Result, State]:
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
    with precision(dtype), Log() as log:
        whole = cast(whole, dtype)
        setup = set_up_for(problem, whole, dtype)
        state = State.of(setup, whole, plan_for(setup, Adaptive()), random).explored(random)
        estimate = None if tol is None else estimate_error(ErrorEquation(state, random), random)
        log.note(0, state.losses, np.nan if estimate is None else estimate.worst)
        status, message = judge(answer := Answer(state, estimate), tol, "unconverged")
        return Result(**describe(answer, log, 0), status=status, message=message), state
