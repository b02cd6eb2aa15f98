"""A solve by training, joined to those who watch it."""

import dataclasses
import functools

from ..core.devices import Devices
from ..core.errors import warn
from ..local.confirmation import Confirmation
from ..local.plan import Targets
from ..results.advice import FLOAT32_REACH
from ..results.result import Result
from ..results.verdict import REASONS
from ..spaces.model import Model
from ..spaces.windows import Windows
from ..system.checks import check_finite
from . import marching
from .fingerprints import fingerprint, settings
from .history import Action, Decision
from .keeper import Keeper
from .loop import Run, begin, settle, train
from .progress import Progress, Task
from .reporter import Reporter
from .stalls import LEAST_GAIN
from .watchers import Watchers


def solve_by_training(
    task: Task,
    model: Model,
    earlier: Model | Windows | None,
    tol: float | None,
    budget: tuple[float, float],
    watchers: Watchers,
    team: Devices,
    seed: int,
    origin: str,
    targets: Targets,
) -> Result:
    """`budget` is the most steps and the deadline, and `origin` is added to the first decision."""
    setup, log = task.setup, watchers.log
    if setup.dtype == "float32" and tol is not None and tol < FLOAT32_REACH:
        warn(
            f"tol={tol:g} is beyond float32, which reaches about {FLOAT32_REACH:g} at best. "
            "Use dtype='float64', or raise tol."
        )
    begun = log.elapsed
    state, reporter = task.state(0, setup, model), Reporter(task, log, watchers.bar)
    for stage in task.stages:
        stage.optimizer.check(state.vector.size)
    check_finite(setup, state.validation.sample.batch, state.validation.residuals)

    def report(present: Progress) -> bool:
        return reporter.note(present) and watchers.stops(lambda: reporter.draft(present))

    reporter.note_start(state)
    keeper = Keeper(task, team, log, watchers.checkpoint, reporter.draft)
    digests = functools.partial(
        fingerprint, state, task.stages, earlier, **settings(tol, seed, targets)
    )
    first = begin(task, state, earlier, tol, budget[0], origin)
    run = Run(*budget, team, log, report, keeper.keep, starting=log.elapsed - begun)
    last = keeper.keep(keeper.resumed(first, digests), False)
    confirm = Confirmation(targets, tol, run.clock, earlier is None)
    refuted = None
    while True:
        last, stop = train(task, last, run)
        reach = marching.reach(last, setup)
        last = keeper.shared(settle(task, last, stop.status, run))
        result, excess, is_unchecked = confirm(*reporter.result(last, stop, tol, run.clock, reach))
        if refuted and is_unchecked:  # its own estimate has been found too low before
            message = f"{REASONS['max_time']} {refuted.message}"
            result = dataclasses.replace(refuted, status="max_time", message=message)
        excess, before = team.agreed(excess), last.history.last(Action.TIGHTEN)
        is_hopeless = before and LEAST_GAIN * excess > before.amount
        if not excess or is_hopeless or not last.history.last(Action.STOP):
            return dataclasses.replace(result, stats=result.stats | log.times)
        last, refuted = _tightened(last, excess), result


def _tightened(progress: Progress, excess: float) -> Progress:
    """To train until its own estimate has fallen by as much as the checks ask."""
    history = progress.history
    own = min(
        history.brief.tol or 1,
        2 * (history.now.total_bound if progress.march else history.now.best_error),
    )
    reason = f"a check of the answer finds {excess:.2g} times the error that is allowed"
    decision = Decision(Action.TIGHTEN, reason, excess)
    return progress._replace(history=history.tightened(own / (2 * excess), decision))
