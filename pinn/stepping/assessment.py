"""The verdict on a model as it is: its distance from a march that is made afresh."""

import contextlib
import copy
import dataclasses
import math

import numpy as np

from ..core.errors import ProblemError, require_positive
from ..core.precision import precision
from ..core.radau import units
from ..geometry.rules import gauss
from ..local import assessment
from ..local.limits import Unsuited
from ..local.mesh import RICHER
from ..problem.problem import Problem
from ..results.decisions import Row
from ..results.evaluation import outputs_at
from ..results.log import Log
from ..results.result import Result
from ..spaces.assembly import require_fields
from ..spaces.model import Model
from ..system.setup import set_up
from . import loop, outcome
from .estimate import Estimate
from .march import Marcher
from .plan import Evolution, evolution_of
from .records import Step

LOOSEST, USUAL = 1e-2, 1e-6  # tol of the march; the latter if none is given


def assess_locally(problem: Problem, model: Model, tol: float | None) -> Result:
    """For local networks of either kind."""
    tol = None if tol is None else require_positive("tol", tol)
    with precision("float64"), Log() as log:
        structure = set_up(problem, None, "float64").structure
        require_fields(structure.problem, model)
        try:
            with contextlib.suppress(Unsuited):
                return assess(evolution_of(structure, {}), model, tol, log)
            return assessment.assess(structure, model, tol, log)
        except Unsuited as error:
            reason = f"Local networks cannot be judged on this problem: {error}."
            raise ProblemError(reason) from None


def assess(
    plan: Evolution, model: Model, tol: float | None, log: Log, deadline: float = math.inf
) -> Result:
    aim = min(tol or USUAL, LOOSEST)
    found, progress, status = loop.solve(plan, loop.begin(plan, aim), aim, (math.inf, deadline))
    marcher = copy.copy(found.marcher)
    steps = [_compared(marcher, step, model) for step in marcher.march.steps]
    marcher.march = dataclasses.replace(marcher.march, steps=steps)
    judged = dataclasses.replace(Estimate.of(marcher), accounts={} if found.meets(aim) else None)
    progress = loop.Progress(marcher.march, [Row(0, "stop", "it was compared with a new march")])
    log.note(0, outcome.losses(marcher), judged.worst)
    ending = loop.Ending(judged, progress, "max_time" if status == "max_time" else "unconverged")
    status, message = outcome.verdict(ending, tol or math.ulp(0))
    result = outcome.result(judged, progress, log, status, message if tol else "")
    return dataclasses.replace(result, network=model)


def _compared(marcher: Marcher, step: Step, model: Model) -> Step:
    """The step with the model in place of its solution."""
    mesh, (nodes, weights) = marcher.meshes[step.tree], gauss(step.error.shape[2] + 1)
    true, size = step.widened + step.error, step.upper - step.lower
    in_time = units(nodes, true.shape[2])
    plain = mesh.plain((in_time @ true).reshape(*true.shape[:2], -1))

    def gaps(cells: np.ndarray, points: np.ndarray, table: np.ndarray) -> np.ndarray:
        every = points[:, :, None].repeat(len(nodes), axis=2)
        every[..., marcher.plan.time] = step.lower + size * nodes
        own = outputs_at(model, every.reshape(-1, points.shape[2])).reshape(*points.shape[:2], -1)
        gap = table[:, :, 0] @ plain[cells] - own
        return np.concatenate([gap, gap**2], axis=2)

    both = mesh.projected(gaps).reshape(*true.shape[:2], 2, len(nodes), -1)
    error = (in_time.T * weights) @ both[:, :, 0] * mesh.live(RICHER)[:, :, None]
    rest = weights @ both[:, 0, 1] - (error**2).sum(axis=(1, 2))
    unseen = step.unseen + (mesh.shares * rest.clip(0)).sum(axis=0)
    return Step.of(step[:2], step.tree, mesh, true - error, error, unseen, step.squares)
