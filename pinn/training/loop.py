"""A solve from start to end: train, examine, decide, act."""

import contextlib
import dataclasses
import functools
import math
import time
from collections.abc import Callable

from ..core import clock
from ..core.clock import Clock
from ..core.devices import Devices
from ..core.errors import ProblemError
from ..results.log import Log
from ..spaces.model import Model
from ..spaces.windows import Windows
from ..system.checks import first_bad_point
from ..system.state import State
from . import actions, marching
from .controller import decide
from .examination import estimated, examine
from .history import Action, Brief, Decision, History
from .optimizers import GaussNewton, Limit
from .optimizers.steppers import is_on_host
from .progress import Candidate, Progress, Task
from .starts import tuned

# Until an estimate has been timed, it is taken to need some seconds and some times as long as the
# start took, but at most a share of the solve's time.
FIRST_SECONDS, FIRST_STARTS, MOST_KEPT = 3.0, 3, 0.25
COMPILING = (Action.ENRICH, Action.NEXT_STAGE, Action.MARCH, Action.NEXT_WINDOW, Action.END_MARCH)


@dataclasses.dataclass
class Run:
    """What lies outside a solve's progress: its budget, its clock, and those who watch it."""

    max_steps: float
    deadline: float
    devices: Devices
    log: Log
    report: Callable[[Progress], bool]  # after each round; True stops the solve
    keep: Callable[[Progress, bool], Progress]  # between rounds, and told if it cannot wait
    starting: float  # the seconds that the first residuals took
    pace: float = 0.0  # seconds per unit of `_work`
    examining: float | None = None  # seconds, of the last round with an estimate

    @functools.cached_property
    def clock(self) -> Clock:
        """Several processes stop only between rounds, since one that stopped alone would hang."""
        is_alone = not self.devices.are_in_several_processes
        return Clock.of(self.log.started, self.deadline, rings=is_alone)

    def limit(self, task: Task, progress: Progress) -> Limit:
        """For the next round."""
        steps = min(min(progress.stage_end, self.max_steps) - progress.history.now.step, 2**30)
        is_newton = isinstance(task.stages[progress.stage].optimizer, GaussNewton)
        step = self.devices.agreed(self.pace * _work(progress.state)) if is_newton else 0
        limit = Limit(int(steps), self.deadline - self._finishing(progress, step), self.devices)
        if step and not is_on_host(self.devices):  # where a round cannot be abandoned
            return limit._replace(steps=math.ceil(min(steps, max(limit.seconds / step, 1))))
        return limit

    def _finishing(self, progress: Progress, step: float) -> float:
        """The seconds that it would take from the end of training, given those of a step."""
        if progress.history.brief.tol is None:
            return 0.0
        most = MOST_KEPT * (self.deadline - self.log.started)
        guess = min(FIRST_SECONDS + FIRST_STARTS * self.starting, most)
        estimate = max(2 * step, guess if self.examining is None else self.examining)
        # After a window, the rest of the time and then the whole have programs of their own.
        return 2 * (estimate + self.clock.pause) if progress.march else estimate


def train(task: Task, progress: Progress, run: Run) -> tuple[Progress, Decision]:
    """Returns how far it got, and why it stopped."""
    try:
        while not (stop := progress.history.last(Action.STOP)):
            limit = run.limit(task, progress)
            if limit.steps <= 0:
                return run.keep(progress, True), _stop("max_steps", "the steps ran out")
            if limit.seconds <= 0:
                raise TimeoutError
            progress = _round(task, progress, run, limit)
            if run.report(progress):
                return progress, _stop("stopped", "a callback asked for it")
            decision = decide(progress.history)
            with run.clock.until(limit.deadline):
                if decision.action in COMPILING:
                    clock.check(pauses=2)  # for the residuals and for their Jacobian
                progress = actions.apply(task, progress, decision)
            progress = run.keep(progress, decision.action == Action.STOP)
    except TimeoutError:
        return progress, _stop("max_time", "the time ran out")
    except KeyboardInterrupt:
        return progress, _stop("interrupted", "it was interrupted")
    return progress, stop


def begin(
    task: Task,
    state: State,
    start: Model | Windows | None,
    tol: float | None,
    steps: float,
    origin: str = "",
) -> Progress:
    """`start` is the network of an earlier solution, or None. `state` may hold one window of it."""
    setup, brief = task.setup, _brief(task, start is None, tol, steps)
    state = tuned(state, task.random) if start is None else state
    memory, end = task.stages[0].optimizer.init(task.random), task.stages[0].steps or math.inf
    progress = Progress(History(brief), state, memory, state, stage_end=end, lowest=state)
    progress = examine(task, progress, 0, math.nan)
    if not isinstance(start, Windows):
        return actions.apply(task, progress, Decision(Action.START, _origin(task, start) + origin))
    if brief.marching != "split":
        raise ProblemError(
            "start is made of time windows, which need an initial-value problem, a tol and "
            "GaussNewton. Give those, or solve it afresh."
        )
    history = progress.history.decided(Decision(Action.MARCH, "the start is made of windows"))
    progress = actions.in_stage(task, progress._replace(history=history), len(task.stages) - 1)
    march = marching.opened(marching.begun(setup, start, None, splits=True), setup, 1 / 2)
    return actions.in_window(task, progress, march)


def settle(task: Task, progress: Progress, status: str, run: Run) -> Progress:
    """Once it has stopped: with the last state estimated, in case that is the best."""
    if progress.march and not progress.march.splits:
        progress = actions.off_march(task, progress)
    if status == "undetermined" and (estimate := progress.estimate):
        return progress._replace(best=Candidate(progress.state, estimate, estimate))
    unjudged = progress.lowest or (None if progress.best else progress.state)
    if (tol := progress.history.brief.tol) is not None and unjudged and status != "converged":
        with (
            contextlib.suppress(KeyboardInterrupt, TimeoutError),
            run.clock.until(run.clock.closing),
        ):
            return estimated(task, progress, unjudged, tol)
    return progress


def _round(task: Task, progress: Progress, run: Run, limit: Limit) -> Progress:
    before, optimizer = progress.state, task.stages[progress.stage].optimizer
    if isinstance(optimizer, GaussNewton) or before.loss < progress.safest.loss:
        progress = progress._replace(safest=before)
    running = run.log.times["run_time"]
    with run.clock.until(limit.deadline):
        done, memory = optimizer.advance(
            progress.memory, before.evaluator, before.vector, limit, task.random
        )
    run.pace = (run.log.times["run_time"] - running) / done.steps / _work(before)
    begun, loss = time.perf_counter(), done.loss
    state = before.moved(done.vector, task.random, done.evidence)
    if not math.isfinite(state.loss + loss):
        place = first_bad_point(
            state.setup, state.validation.sample.batch, state.validation.residuals
        )
        state, loss, progress = before, math.nan, progress._replace(fault=place or progress.fault)
    progress = progress._replace(state=state, estimate=None, memory=memory)
    with run.clock.until(run.clock.closing):
        progress = examine(task, progress, progress.history.now.step + done.steps, loss)
    run.examining = time.perf_counter() - begun if progress.estimate else run.examining
    return progress


def _brief(task: Task, is_fresh: bool, tol: float | None, steps: float) -> Brief:
    setup, structure = task.setup, task.setup.structure
    is_newton = isinstance(task.stages[-1].optimizer, GaussNewton)
    splits = structure.is_markovian and all(space.splits_in_time for space in setup.spaces)
    marches = is_newton and structure.initial_time is not None
    return Brief(
        tol,
        has_step_limit=steps < math.inf,
        marching=("split" if splits and tol is not None else "grow") if marches else None,
        restarts=min(len(space.restarts) for space in setup.spaces) * is_fresh,
        relaxes=not (setup.system.guesses or structure.is_linear),
        condition_weight=setup.condition_weight,
        has_corners=structure.has_reentrant_corners,
    )


def _origin(task: Task, start: Model | None) -> str:
    if start is not None:
        return "from an earlier solution"
    return "from the guesses" if task.setup.system.guesses else "from the first weights"


def _stop(status: str, reason: str) -> Decision:
    return Decision(Action.STOP, reason, status=status)


def _work(state: State) -> float:
    """Of a Gauss–Newton step, which is mostly its Gram matrix."""
    rows, weights = state.plan.rows, state.vector.size
    return float(rows * weights * min(rows, weights))
