"""After a round: the estimate if one is due, the best state so far, and the observation."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from ..estimate import ErrorEquation, estimate_error
from ..estimate.noise_floor import NEGLIGIBLE
from ..local.estimate import UNRESOLVED
from ..results.advice import unbalanced_term
from ..system.setup import CONDITIONS
from ..system.state import State
from . import marching
from .controller import is_estimate_due
from .history import Observation
from .optimizers import GaussNewton
from .progress import Candidate, Progress, Task
from .remodelling import can_enrich, can_lighten, with_more_rows
from .rescaling import measured_scales

DOUBTFUL = 0.1  # of tol: an estimate that meets tol with less to spare is repeated
REFUTING = 10  # an estimate this much worse than the best has the best looked at again


def examine(task: Task, progress: Progress, step: int, trained: float) -> Progress:
    """`trained` is the loss on the training points, and NaN if the round was undone."""
    state, history = progress.state, progress.history
    seen = _of_training(task, progress, step, trained)
    if math.isnan(trained):
        pass
    elif (tol := (present := history.observed(seen)).tol) and is_estimate_due(present):
        try:
            progress = estimated(task, progress, state, tol)
            seen = _of_estimate(seen, progress, tol)
        except TimeoutError:
            progress = progress._replace(lowest=state)
    elif progress.lowest is None or state.loss <= progress.lowest.loss:
        progress = progress._replace(lowest=state)
    if best := progress.best:
        seen = seen._replace(best_error=best.estimate.worst)
        if progress.march:
            seen = seen._replace(total_bound=marching.total(progress.march, best).bound)
    return progress._replace(history=history.observed(seen))


def estimated(task: Task, progress: Progress, state: State, tol: float) -> Progress:
    """At this state and its estimate, with the better of it and the best so far."""

    def judged(state: State) -> Candidate:
        equation = ErrorEquation(state, task.random)
        own, inherited = estimate_error(equation, task.random), None
        if progress.march and own.worst < math.inf:
            inherited = marching.inherited(progress.march, state)
        total = estimate_error(equation, task.random, inherited) if inherited else own
        return Candidate(state, own, total)

    new = judged(state)
    # Of many estimates, the one that ends a solve may be low by chance.
    if new.estimate.bound <= tol and new.estimate.worst > DOUBTFUL * tol:
        again = judged(state.moved(state.vector, task.random))
        new = again if _error(again, new) > _error(new, new) else new
    best = better(new, progress.best, tol, judged, task.random) if progress.best else new
    return progress._replace(state=new.state, estimate=new.estimate, best=best, lowest=None)


def better(
    new: Candidate,
    old: Candidate,
    tol: float,
    judged: Callable[[State], Candidate],
    random: np.random.Generator,
) -> Candidate:
    if REFUTING * _error(old, new) < min(_error(new, new), 1):
        # The newer points may have found something that the older estimate missed.
        plan = dataclasses.replace(old.state.plan, densities=new.state.plan.densities)
        again = judged(old.state.with_plan(plan).moved(old.state.vector, random))
        old = again if _error(again, new) > 2 * _error(old, new) else old

    def rank(each: Candidate) -> tuple[bool, bool, bool, float]:
        own = each.estimate
        return own.bound > tol, not own.meets(tol), not own.worst < UNRESOLVED, _error(each, new)

    return min(new, old, key=rank)


def value_misfit(state: State) -> float:
    """The worst, over the rows of conditions that involve no derivative, of the usual misfit."""
    setup, worst = state.setup, 0.0
    parts = setup.system.groups, setup.structure.responses, state.residuals
    for group, response, (_, weights, rows) in zip(*parts, strict=False):
        if group.kind not in CONDITIONS:
            continue
        used = (response.by_jet != 0).any(axis=(0, 2, 4))  # [row, order]
        has_derivative = used[:, np.flatnonzero(list(map(len, group.expression.orders)))].any(1)
        rows, weights = rows[weights > 0], weights[weights > 0]
        chosen = np.sqrt([setup.problem.terms[name].weight for name in group.rows])
        misfits = np.abs(rows) / weights[:, None] / chosen
        # The quartile leaves out the misfit at a jump or a kink, which no weight would mend.
        usual = np.quantile(misfits, 0.75, axis=0, weights=weights**2, method="inverted_cdf")
        worst = usual[~has_derivative].max(initial=worst)
    return float(worst) / setup.condition_weight


def _error(candidate: Candidate, yardstick: Candidate) -> float:
    error, own = candidate.estimate.against(yardstick.estimate), candidate.estimate.worst
    # Fields without the right shape may be far too small, and their estimated errors with them.
    return error if own < UNRESOLVED else max(error, min(own, 1.0))


def _of_training(task: Task, progress: Progress, step: int, trained: float) -> Observation:
    state = progress.state
    seen = Observation(
        step,
        loss=math.sqrt(state.loss) + 0 * trained,
        residual=state.residual,
        trained=math.sqrt(max(trained - state.loss + state.residual**2, 0)),
        is_at_rounding=bool(state.residual < 1e3 * np.finfo(state.vector.dtype).eps),
        is_unbalanced=unbalanced_term(state) is not None,
        weights=state.vector.size,
        can_enrich=can_enrich(state),
        can_add_points=with_more_rows(state).plan.blocks > state.plan.blocks,
        condition_weight=state.setup.condition_weight,
        is_newton=isinstance(task.stages[progress.stage].optimizer, GaussNewton),
        is_last_stage=progress.stage == len(task.stages) - 1,
        steps_left=progress.stage_end - step,
    )
    march, tol = progress.march, progress.history.brief.tol
    return marching.observed(seen, march, task.setup, tol) if march else seen


def _of_estimate(seen: Observation, progress: Progress, tol: float) -> Observation:
    state, estimate = progress.state, progress.estimate
    assert estimate is not None
    rest = [e for name, e in estimate.relative.items() if name not in estimate.undetermined]
    return seen._replace(
        error=estimate.worst,
        field_error=estimate.field_error,
        bound=estimate.bound,
        determined_error=max(rest, default=0.0) if estimate.is_undetermined else math.inf,
        is_biased=estimate.is_biased,
        can_lighten=can_lighten(state, estimate),
        is_below_noise=estimate.is_below_noise(tol),
        is_negligible=estimate.is_below_noise(tol, NEGLIGIBLE),
        scale_mismatch=measured_scales(state, estimate)[1],
        value_misfit=value_misfit(state),
    )
