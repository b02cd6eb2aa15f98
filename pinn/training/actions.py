"""Carrying out the controller's decisions."""

import dataclasses
import math

import numpy as np

from ..local.estimate import UNRESOLVED
from ..spaces.model import Model
from ..system.setup import Setup
from ..system.state import State
from . import marching, remodelling
from .history import Action, Decision
from .progress import March, Progress, Task
from .rescaling import measured_scales, rescaled
from .starts import fitted_to_guesses, tuned

RELAXING = -4  # steps of the conditions' weight


def apply(task: Task, progress: Progress, decision: Decision) -> Progress:
    if decision.action == Action.CONTINUE:
        return progress
    progress = progress._replace(history=progress.history.decided(decision))
    state, estimate, random = progress.state, progress.estimate, task.random
    march, best, setup = progress.march, progress.best, task.setup
    match decision.action:
        case Action.RETREAT:
            memory = task.stages[progress.stage].optimizer.retreat(progress.memory)
            return progress._replace(state=progress.safest, memory=memory)
        case Action.ADD_POINTS:
            return progress._replace(state=remodelling.with_more_rows(state))
        case Action.RESCALE if estimate:
            return _at(progress, rescaled(state, measured_scales(state, estimate)[0], random))
        case Action.WEIGH_CONDITIONS:
            return _at(progress, remodelling.with_conditions_weighed(state, 1, random))
        case Action.LIGHTEN_DATA if estimate:
            return _at(progress, remodelling.with_lighter_data(state, estimate, random))
        case Action.ENRICH:
            return progress._replace(state=remodelling.enriched(state, random), estimate=None)
        case Action.RESTART:
            return _restarted(task, progress, int(decision.amount))
        case Action.NEXT_STAGE:
            return in_stage(task, progress, progress.stage + 1)
        case Action.MARCH:
            if march and best:
                march = marching.again(march, best)
            else:
                model, found = (best.state.model, best.estimate) if best else (state.model, None)
                march = marching.begun(
                    setup, model, found, progress.history.brief.marching == "split"
                )
            return in_window(task, progress, marching.opened(march, setup, decision.amount))
        case Action.SHORTEN if march:
            known = best.state.model if best and best.estimate.worst < UNRESOLVED else None
            march = marching.shortened(march, setup, decision.amount, known)
            return in_window(task, progress, march, known is not None)
        case Action.NEXT_WINDOW if march and best:
            march = marching.opened(marching.closed(march, best), setup, decision.amount)
            return in_window(task, progress, march)
        case Action.END_MARCH:
            return off_march(task, progress)
    assert decision.action in (Action.START, Action.STOP)
    return progress


def in_stage(task: Task, progress: Progress, stage: int) -> Progress:
    old, end = progress.state, progress.history.now.step + (task.stages[stage].steps or math.inf)
    state = task.state(stage, old.setup, old.model, old.plan)
    return _afresh(task, progress._replace(stage=stage, stage_end=end), state)


def in_window(task: Task, progress: Progress, march: March, is_known: bool = False) -> Progress:
    """From the window's model, or from random weights if nothing is known of the solution."""
    assert march.window is not None
    setup, random = marching.setup_of(march, task.setup), task.random
    is_known = is_known or march.trusts_guides or bool(march.done)
    # A window that grows needs the units of the whole.
    model = (
        march.window.model if is_known else _fresh(setup if march.splits else task.setup, random)
    )
    state = task.state(progress.stage, setup, setup.adopted(model))
    state = remodelling.with_enough_rows(state if is_known else tuned(state, random))
    return _afresh(task, progress._replace(march=march, best=None, lowest=None), state)


def off_march(task: Task, progress: Progress) -> Progress:
    """On all of the time again, with the network of a window that grew."""
    setup, model = task.setup, (progress.best.state if progress.best else progress.state).model
    state = remodelling.with_enough_rows(task.state(progress.stage, setup, setup.adopted(model)))
    return _afresh(task, progress._replace(march=None, best=None, lowest=state), state)


def _restarted(task: Task, progress: Progress, number: int) -> Progress:
    """With the guesses and the data's weight as at first, not as a lost fit has left them."""
    old, first, random = progress.state, task.setup, task.random
    scales = dataclasses.replace(
        first.scales, offset=old.setup.scales.offset, scale=old.setup.scales.scale
    )
    setup = dataclasses.replace(old.setup, scales=scales, data_fit=first.data_fit)
    state = State.of(setup, _fresh(setup, random, number), old.plan, random)
    if number == 0:
        state = remodelling.with_conditions_weighed(state, RELAXING, random)
    return _afresh(task, progress, state) if math.isfinite(state.loss) else progress


def _fresh(setup: Setup, random: np.random.Generator, restart: int | None = None) -> Model:
    return fitted_to_guesses(setup, setup.model(random, restart), random)


def _afresh(task: Task, progress: Progress, state: State) -> Progress:
    """With an optimiser that has learnt nothing yet."""
    memory = task.stages[progress.stage].optimizer.init(task.random)
    return progress._replace(state=state, safest=state, estimate=None, memory=memory)


def _at(progress: Progress, state: State) -> Progress:
    """Losses before a change of the terms' weights do not compare with those after."""
    return progress._replace(state=state, estimate=None, lowest=None)
