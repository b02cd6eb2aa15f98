"""The solve of a problem with a `RandomFunction`, joined to those who watch it."""

import functools

import numpy as np

from ..core.errors import ProblemError
from ..core.trainable import Skeleton
from ..local.estimate import UNRESOLVED
from ..local.limits import Unsuited
from ..operators.inputs import Expansion, Inputs
from ..operators.loop import Learner
from ..operators.samplers import first_sampler
from ..problem.problem import Problem
from ..results.decisions import Decisions
from ..results.log import Log
from ..results.result import Result
from ..results.verdict import REASONS, RUNNING, figure_of, unseen
from .watchers import Watchers

ADVICE = {
    "max_time": "Raise max_time or tol.",
    "max_steps": "Allow more steps.",
    "stalled": "Raise tol, or narrow the family by a greater length or a smaller scale.",
}
POSITIVE = "If a coefficient must be positive, write it as jnp.exp(f), or give minimum=."
BY_CAUSE = {
    "no solution, or many": "If a source must have a mean of zero, give it a spectrum that is zero "
    "at k = 0 along periodic= coordinates, or make it the derivative of a function that is zero on "
    f"the boundary. {POSITIVE}",
    "blow up": "Give the family a smaller scale, or end the time sooner.",
    "elliptic": POSITIVE,
    "about to break": "Add a viscosity, or end the time sooner.",
}


def solve_family(
    problem: Problem, tol: float, budget: tuple[float, float], watchers: Watchers, seed: int
) -> Result:
    random, log = np.random.default_rng([seed, 1]), watchers.log  # not the members that users draw
    processes = problem.functions
    inputs = Inputs(processes, {n: Expansion.of(own, tol, random) for n, own in processes.items()})

    def report(learner: Learner) -> bool:
        assert learner.best
        loss, error = float((learner.best.of_branch**2).sum()), float(learner.best.errors.max())
        watchers.note(learner.steps, {"members": loss}, error)
        return watchers.stops(functools.partial(_result, problem, learner, log, "running"))

    try:
        sampler = first_sampler(problem, inputs, inputs.draw(1, random), tol, budget[1])
        status = (learner := Learner(inputs, sampler, random, budget, report)).learn()
    except Unsuited as error:
        advice = [own for clause, own in BY_CAUSE.items() if clause in str(error)]
        cause = f"A RandomFunction needs local networks, which cannot solve this problem: {error}."
        raise ProblemError(" ".join([cause, *advice])) from None
    return _result(problem, learner, log, status)


def _result(problem: Problem, learner: Learner, log: Log, status: str) -> Result:
    assert learner.best
    operator, sampler, spreads, *_, members = fit = learner.best
    errors = dict(zip(problem.columns, fit.errors.tolist(), strict=True))
    model = Skeleton.of(sampler.template)[1].rebuild(operator.trunk[0])
    parts = [
        REASONS.get(status, ""),
        figure_of(errors, sampler.tol),
        "It is the RMS over the family.",
    ]
    if status == "stalled":
        parts[0] = f"Learning stopped, since {learner.decisions[-1].reason}."
    elif learner.failures:
        parts.append(f"{learner.failures} of {learner.solved:,} members had no solution.")
    if status == "converged" and (fault := sampler.plan.form.materials.blind_spot):
        status, parts = "unconverged", [*parts, unseen(fault)]
    steps = np.count_nonzero(sampler.slots[1] == 0)
    stats = {
        "steps": learner.steps,
        "space": "local",
        "boxes": len(sampler.mesh.cells) * int(steps),
        "weights": operator.trunk.size,
        "windows": int(steps),
        "points": sum(len(own.weights) for own in sampler.mesh.rule) * len(sampler.slots[0]),
        "engine": model.engine,
        "dtype": "float64",
        "spreads": dict(zip(problem.columns, spreads.tolist(), strict=True)),
        "noise": {},
        "tol": sampler.tol,
        "modes": learner.inputs.count,
        "members": members,
    }
    is_lost = fit.of_discretisation.max() > UNRESOLVED
    message = " ".join(filter(None, [*parts, ADVICE.get(status), POSITIVE * bool(is_lost)]))
    return Result(
        problem,
        model,
        status,
        RUNNING if status == "running" else message,
        errors,
        undetermined=sampler.plan.whole.free_fields,
        history=log.history,
        stats=stats | log.times,
        decisions=Decisions(learner.decisions),
        _operator=operator,
    )
