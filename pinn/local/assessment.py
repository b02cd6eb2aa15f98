"""The verdict on local networks as they are, with no step taken."""

import math

from ..core.errors import ProblemError, require_positive
from ..core.precision import precision
from ..problem.problem import Problem
from ..results.log import Log
from ..results.result import Result
from ..spaces.assembly import require_fields
from ..spaces.model import Model
from ..system.setup import set_up
from . import loop, outcome
from .limits import Unsuited
from .plan import plans


def assess(problem: Problem, model: Model, tol: float | None) -> Result:
    goal = math.ulp(0) if tol is None else require_positive("tol", tol)
    with precision("float64"), Log() as log:
        structure = set_up(problem, None, "float64").structure
        require_fields(structure.problem, model)
        try:
            plan = next(plans(structure, True, {}))
            ending = loop.adapt(plan, loop.begin(plan, model), model, goal, (0, math.inf))
        except Unsuited as error:
            raise ProblemError(
                f"Local networks cannot be judged on this problem: {error}."
            ) from None
        last = ending.last
        log.note(0, outcome.losses(plan, last.squares, last.misfits), last.estimate.worst)
        status, message = outcome.verdict(plan, ending._replace(status="unconverged"), goal)
        return outcome.result(plan, last, ending.progress, log, status, message if tol else "")
