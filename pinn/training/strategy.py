"""A solve from start to end: all of the domain at once, and in time windows if that stalls."""

import dataclasses
from typing import Any, NamedTuple

from ..core.errors import ProblemError
from ..spaces.model import Model
from ..spaces.windows import Windows
from .coach import UNRESOLVED, Liberty
from .loop import Training
from .optimizers import GaussNewton
from .remodelling import attuned, is_at_rounding
from .run import Run
from .splitting import anchor_of
from .state import State
from .stitching import Window, pooled, stitched, windows_of
from .windowing import Windowing

# Past this size, halving the time gains more for its cost than widening does.
MOST_WEIGHTS_UNSPLIT = 1300
UNSPLIT = Liberty(False, False, MOST_WEIGHTS_UNSPLIT, lost_rounds=4)


class Outcome(NamedTuple):
    state: State  # the best
    ending: str
    detail: str = ""
    windows: tuple[Window, ...] = ()  # if its model is made of them


def train(run: Run, state: State, tol: float | None, start: Model | Windows | None) -> Outcome:
    """`start` is the network of an earlier solution, or None. `state` may hold one window of it."""
    setup, newton = state.setup, isinstance(run.stages[-1].optimizer, GaussNewton)
    if start is None and not setup.system.guesses:
        state = attuned(state, run.random)
    anchor = anchor_of(setup) if newton and tol is not None else None
    if anchor is None or tol is None:
        if isinstance(start, Windows):
            raise ProblemError(
                "start is made of time windows, which need an initial-value problem, a tol and "
                "GaussNewton. Give those, or solve it afresh."
            )
        return _at_once(run, state, tol, Liberty(may_restart=start is None))
    axis = setup.problem.domain.time
    assert axis is not None
    lower, upper = setup.problem.domain.lower[axis], setup.problem.domain.upper[axis]
    whole = None
    if not isinstance(start, Windows):
        whole = _at_once(run, state, tol, UNSPLIT)
        if whole.ending not in ("stalled", "diverged") or is_at_rounding(whole.state):
            return whole
        start, setup = whole.state.model, whole.state.setup
    is_lost = whole is not None and not _error(whole) < UNRESOLVED
    length = (upper - lower) / (4 if is_lost else 2)
    assert start is not None
    guides = [w._replace(model=setup.pinned(w.model)) for w in windows_of(start, lower, upper)]
    windows, ending = Windowing(run, setup, anchor, tol, guides, not is_lost, length).solve()
    network: Any = stitched(windows, axis)  # which a state takes as it does a model
    state = State.of(setup, network, state.plan, run.random)
    split = Outcome(dataclasses.replace(state, estimate=pooled(windows)), ending, "", (*windows,))
    is_better = ending == "converged" or is_lost
    best = split if whole is None or is_better or _error(split) < _error(whole) else whole
    run.log.conclude(_error(best))
    return best._replace(ending=ending)


def _at_once(run: Run, state: State, tol: float | None, liberty: Liberty) -> Outcome:
    training = Training(run, state, tol, liberty)
    ending = training.train()
    return Outcome(training.result(), ending, training.detail)


def _error(outcome: Outcome) -> float:
    assert outcome.state.estimate is not None
    return outcome.state.estimate.worst
