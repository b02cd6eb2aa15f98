"""A solve in either kind of space, with those who watch it: the bar, callbacks and a checkpoint."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from ..core.devices import Devices
from ..core.errors import warn
from ..local import loop, outcome
from ..local.confirmation import Confirmation
from ..local.limits import Unsuited
from ..local.passes import Carried, Pass
from ..local.plan import Plan, Targets, plans
from ..local.smoothness import Record
from ..local.tree import Tree
from ..output.files.codec import Form, Reader, Writer
from ..results.advice import FLOAT32_REACH
from ..results.decisions import Row
from ..results.log import Log
from ..results.result import Result
from ..results.verdict import REASONS, RUNNING
from ..spaces.model import Model
from ..spaces.windows import Windows
from ..stepping import loop as marching
from ..stepping import outcome as marched
from ..stepping.estimate import Estimate
from ..stepping.march import Marcher
from ..stepping.plan import Evolution, evolution_of
from ..stepping.records import Front, March, Step
from ..system.checks import check_finite
from ..system.setup import Setup
from . import marching
from .bars import ProgressBar
from .checkpoints import Checkpoint
from .fingerprints import LOCAL, fingerprint, local_fingerprint
from .history import Action, Decision
from .keeper import Keeper
from .loop import Run, begin, settle, train
from .progress import Progress, Task
from .records import Encoded, forms_of
from .reporter import Reporter
from .stalls import LEAST_GAIN

FORMS = forms_of([loop.Progress, Tree, Row, Carried, Record])
MARCH_FORMS = forms_of([marching.Progress, Tree, Row, March, Front, Step])


@dataclasses.dataclass(frozen=True)
class Watchers:
    log: Log
    bar: ProgressBar | None
    checkpoint: Checkpoint | None
    stops: Callable[[Callable[[], Result]], bool]  # shows the callbacks the present solution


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
        fingerprint, state, task.stages, earlier, **_settings(tol, seed, targets)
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


def _settings(tol: float | None, seed: int, targets: Targets) -> dict[str, Any]:
    """Those that a checkpoint must have been made with."""
    goals = [(name, own.group.expression.nodes, own.fixed) for name, own in targets.items()]
    return {"tol": tol, "seed": seed, "goals": goals}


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


def solve_locally(
    setup: Setup,
    is_forced: bool,
    earlier: Model | None,
    tol: float,
    budget: tuple[float, float],
    watchers: Watchers,
    seed: int,
    targets: Targets,
) -> Result:
    """Raises `Unsuited`, with the history and the checkpoint left as if it had not begun."""
    log, file = watchers.log, watchers.checkpoint
    if file and file.network not in (None, LOCAL) and not is_forced:
        raise Unsuited("the checkpoint is of another network")
    digests = functools.partial(local_fingerprint, setup, earlier, **_settings(tol, seed, targets))
    failures = list[Unsuited]()

    def give_up(error: Unsuited) -> None:
        failures.append(error)
        log.rows.clear()
        if file:
            file.forget()

    try:
        if setup.structure.initial_time is not None and not setup.problem.unknowns:
            return _marched(evolution_of(setup.structure, targets), tol, budget, watchers, digests)
    except Unsuited as error:
        give_up(error)
    try:
        for plan in plans(setup.structure, is_forced, targets):
            try:
                return _adapted(plan, earlier, tol, budget, watchers, digests)
            except Unsuited as error:
                if log.rows:
                    raise
                give_up(error)
    except Unsuited as error:
        give_up(error)
    raise failures[-1 if is_forced else 0]


def _marched(
    plan: Evolution,
    tol: float,
    budget: tuple[float, float],
    watchers: Watchers,
    digests: Callable[[], dict[str, str]],
) -> Result:
    log, file = watchers.log, watchers.checkpoint
    progress = _resumed(watchers, digests, MARCH_FORMS) or marching.begin(plan, tol)

    def note(found: Estimate, marcher: Marcher) -> dict[str, float]:
        log.note(progress.steps, losses := marched.losses(marcher), found.worst)
        return losses

    def report(answer: Callable[[], Estimate], marcher: Marcher) -> bool:
        losses = note(found := answer(), marcher)
        if watchers.bar:
            watchers.bar.show(log.elapsed, progress.steps, sum(losses.values()), found.worst)

        def draft() -> Result:
            return marched.result(found, progress, log, "running", RUNNING)

        if file:
            file.save(lambda: (draft(), _encoded(MARCH_FORMS, progress, log.history)), log, False)
        return watchers.stops(draft)

    ending = marching.solve(plan, progress, tol, budget, report)
    if not log.rows or log.rows[-1]["step"] != progress.steps:
        note(ending.found, ending.found.marcher)
    result = marched.result(ending.found, progress, log, *marched.verdict(ending, tol))
    if file:
        saved = dataclasses.replace(progress, decisions=progress.decisions[:-1])
        file.save(lambda: (result, _encoded(MARCH_FORMS, saved, log.history)), log, True)
    return dataclasses.replace(result, stats=result.stats | log.times)


def _resumed(watchers: Watchers, digests: Callable[[], dict[str, str]], forms: list[Form]) -> Any:
    """The progress that the checkpoint holds, if any. The log goes on from its history."""
    if not (file := watchers.checkpoint) or not (saved := file.resume(digests())):
        return None
    try:
        progress, history = Reader(forms, saved.data)(saved.tree)
    except (KeyError, TypeError, ValueError) as error:
        raise file.of_another_version(error) from error
    if history:
        watchers.log.resume(history)
    return progress


def _encoded(forms: list[Form], progress: Any, history: dict[str, Any]) -> Encoded:
    writer = Writer(forms)
    return Encoded(writer((progress, history)), b"".join(writer.blocks))


def _adapted(
    plan: Plan,
    earlier: Model | None,
    tol: float,
    budget: tuple[float, float],
    watchers: Watchers,
    digests: Callable[[], dict[str, str]],
) -> Result:
    """A checkpoint holds what the last pass began from, so resuming repeats that pass."""
    log, file = watchers.log, watchers.checkpoint
    progress = _resumed(watchers, digests, FORMS) or loop.begin(plan, earlier)

    def report(last: Pass, before: loop.Progress, after: loop.Progress) -> bool:
        if not log.rows and last.steps:
            log.note(0, outcome.losses(plan, last.first, last.misfits))
        history, error = log.history, last.estimate.worst
        losses = outcome.losses(plan, last.squares, last.misfits)
        log.note(after.steps, losses, error)
        if watchers.bar:
            watchers.bar.show(log.elapsed, after.steps, sum(losses.values()), error)

        def draft() -> Result:
            return outcome.result(plan, last, after, log, "running", RUNNING)

        def present() -> tuple[Result, Encoded]:
            return draft(), _encoded(FORMS, before, history)

        if file:
            file.save(present, log, is_urgent=error <= tol or after.steps >= budget[0])
        return watchers.stops(draft)

    ending = loop.adapt(plan, progress, earlier, tol, budget, report)
    verdict = outcome.verdict(plan, ending, tol)
    result = outcome.result(plan, ending.last, ending.progress, log, *verdict)
    return dataclasses.replace(result, stats=result.stats | log.times)
