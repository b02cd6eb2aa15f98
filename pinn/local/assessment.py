"""The verdict on local networks as they are, with no step taken."""

import math

from ..analysis.structure import Structure
from ..results.log import Log
from ..results.result import Result
from ..spaces.model import Model
from . import loop, outcome
from .planning import plans


def assess(structure: Structure, model: Model, tol: float | None, log: Log) -> Result:
    plan, goal = next(plans(structure, True, {})), tol or math.ulp(0)
    ending = loop.adapt(plan, loop.begin(plan, model), model, goal, (0, math.inf))
    last = ending.last
    log.note(0, outcome.losses(plan, last.squares, last.misfits), last.estimate.worst)
    status, message = outcome.verdict(plan, ending._replace(status="unconverged"), goal)
    return outcome.result(plan, last, ending.progress, log, status, message if tol else "")
