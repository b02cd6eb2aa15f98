"""Solving an initial-value problem window by window in time.

Trained on all of its time at once, a network often settles on a steady state that meets the
equation but not the start. A short window stays near the true solution (Wight and Zhao, 2021).
Where the state at one time decides all that follows, each window has a network of its own, which
starts where the one before ended. Otherwise one network serves a window that grows.

A window's error has two parts: its own, and what it inherits. The second comes from solving the
error equation against the start that the window before would hand over without its error. That is
first order in the error, so after chaos has made it large it is only an order of magnitude.
"""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import clock
from ..core.precision import cast
from ..core.trainable import pack
from ..estimate import ErrorEquation, ErrorMap, Estimate, WindowedMap, estimate_error
from ..local.estimate import UNRESOLVED
from ..problem.laws import arrays_of
from ..results.verdict import Answer
from ..spaces.model import Model
from ..spaces.windows import Windows
from ..system.evaluator import Validation
from ..system.sampling import blocks_of
from ..system.setup import Setup
from ..system.state import State
from .history import Observation
from .progress import Candidate, March, Progress, Task, Window
from .splitting import EARLIER, Earlier, window_problem

GROWING_TOL = 0.02  # a growing window is trained again, so it need only have the right shape


def begun(setup: Setup, network: Model | Windows, estimate: Estimate | None, splits: bool) -> March:
    """After an attempt at the whole, or from the windows of an earlier solution."""
    if isinstance(network, Windows):
        spans = itertools.pairwise(np.asarray(network.edges).tolist())
        models = map(setup.pinned, network.models)
        return March(splits, tuple(Window(*s, m) for s, m in zip(spans, models, strict=True)), True)
    whole = Window(*_ends(setup), network)
    if estimate is None or not estimate.worst < UNRESOLVED:
        return March(splits, (whole,), False)
    return March(splits, (whole,), True, (whole._replace(estimate=estimate),))


def again(march: March, last: Candidate) -> March:
    """Another pass, guided by the one that this window ends."""
    done = closed(march, last).done
    return March(march.splits, done, True, _better(done, march.fallback))


def closed(march: March, best: Candidate) -> March:
    assert march.window is not None
    window = march.window._replace(model=best.state.model, estimate=best.total)
    return march._replace(done=(*march.done, window), window=None)


def opened(march: March, setup: Setup, share: float) -> March:
    """With a next window of about this share of the time, or as in the guides if they are many."""
    start, goal, before = _frontier(march.done, setup) or (0.0, 0.0, None)
    direction, left = math.copysign(1, goal - start), abs(goal - start)
    guide = _nearest(march.guides, start + direction * 1e-6 * left)
    reach = max(direction * (time - start) for time in guide.span)
    is_guided = reach > 1e-6 * left
    # The division leaves no sliver at the end.
    length = left / max(1, math.ceil(left / (share * _duration(setup)) - 0.25))
    length = reach if is_guided and len(march.guides) > 1 else length
    end = start + direction * length if length < left * (1 - 1e-6) else goal
    # Otherwise the window before, read beyond its end, at least starts right.
    follows = not before or (
        is_guided and march.trusts_guides and _size(guide.model) >= _size(before.model)
    )
    return march._replace(window=Window(start, end, (guide if follows else before or guide).model))


def shortened(march: March, setup: Setup, share: float, model: Model | None) -> March:
    assert march.window is not None
    start, end, first, _ = march.window
    end = start + math.copysign(share * _duration(setup), end - start)
    return march._replace(window=Window(start, end, model or first))


def setup_of(march: March, whole: Setup) -> Setup:
    """Of the window in training."""
    assert march.window is not None
    (start, end), earlier = march.window[:2], None
    if not march.splits:
        times = [time for window in (*march.done, march.window) for time in window.span]
        start, end = min(times), max(times)
    elif before := _before(march):
        earlier = Earlier.of(before.model)
    problem = window_problem(whole.structure, start, end, earlier)
    return Setup.of(problem, whole.blueprints, whole.dtype)


def inherited(march: March, state: State) -> Validation | None:
    """The residuals that the window would have if the one before it had no error."""
    if not (march.splits and (before := _before(march)) and before.estimate):
        return None
    exact = cast(arrays_of(Earlier.of(before.model, before.estimate.step)), state.setup.dtype)
    evaluator, sample = state.evaluator, state.validation.sample
    parameters = evaluator.objective.parameters | {EARLIER: exact}
    objective = dataclasses.replace(evaluator.objective, parameters=parameters)
    evaluator = dataclasses.replace(evaluator, objective=objective)
    rows = evaluator.residuals(state.vector, blocks_of(sample.batch))
    return Validation(sample, evaluator.by_group(rows))


def total(march: March, best: Candidate) -> Estimate:
    """Over the windows so far."""
    return _pooled(closed(march, best).done) if march.splits else best.total


def observed(seen: Observation, march: March, setup: Setup, tol: float | None) -> Observation:
    """With the window's share of the time and of the tolerance."""
    window = march.window
    assert window is not None
    share = window.length / _duration(setup)
    if not march.splits or tol is None:
        aim = acceptable = GROWING_TOL
    elif last := _nearest(march.guides, (window.start + window.end) / 2).estimate:
        # The error must fall by one factor all along, also where it is still tiny.
        allowed = min(min(1.0, tol / _pooled(march.guides).worst) * last.worst, tol)
        aim, acceptable = 0.2 * allowed, 0.5 * allowed
    else:
        if march.done:
            # A window is judged against its own spreads, which a decay makes far smaller.
            whole, latest = _pooled(march.done).spreads, _pooled(march.done[-1:]).spreads
            ratio = min(whole[name] / spread for name, spread in latest.items())
            tol *= float(np.clip(ratio, 1, max(1, 1e-3 / tol)))
        aim, acceptable = 0.5 * tol * math.sqrt(share), 0.7 * tol
    is_last = _frontier((*march.done, window), setup) is None
    return seen._replace(
        window=share, window_tol=aim, acceptable=acceptable, is_last_window=is_last
    )


def solved(march: March, setup: Setup) -> float:
    """The share of the time that is done."""
    return sum(window.length for window in march.done) / _duration(setup)


def draft(march: March, setup: Setup, model: Model) -> Model | Windows:
    """For all of the time, given the present model of the window in training."""
    if not march.splits or march.window is None:
        return setup.pinned(model)
    return _stitched([march.window._replace(model=model), *march.done, *march.guides], setup)


def best_pass(task: Task, march: March, last: Candidate | None) -> tuple[Window, ...]:
    """Over all of the time, with estimates; empty if there is none.

    If the last is unfinished, the guides stand for the rest, and are judged as far as time allows.
    """
    setup, random = task.setup, task.random
    earlier = march.fallback if len(march.fallback) > 1 else ()
    if last is None:
        return earlier
    march = closed(march, last)
    with contextlib.suppress(TimeoutError):
        while _frontier(march.done, setup) and not earlier:
            clock.check(pauses=2)  # one is for the answer
            window = opened(march, setup, 1.0).window
            assert window is not None
            guide = _nearest(march.guides, (window.start + window.end) / 2)
            march = march._replace(window=window)
            part = setup_of(march, setup)
            state = task.state(-1, part, part.adopted(guide.model))
            found = estimate_error(ErrorEquation(state, random), random, inherited(march, state))
            march = closed(march, Candidate(state, found, found))
    return earlier if _frontier(march.done, setup) else _better(march.done, march.fallback)


def reach(progress: Progress, setup: Setup) -> str:
    """How far in time the answer is good, if it stopped in the midst of a march."""
    if (march := progress.march) is None:
        return ""
    best = progress.best
    is_solved = best and best.estimate.worst <= progress.history.now.acceptable
    done = closed(march, best).done if best and is_solved else march.done
    if not done:
        return "No window of time was finished, so do not rely on the answer at any time."
    if not _frontier(done, setup):
        return ""
    time = setup.problem.inputs[setup.problem.domain.time or 0]
    edges = [edge for window in done for edge in window.span]
    start = f"from {time} = {min(edges):.4g} " * (min(edges) > _ends(setup)[0])
    span = f"{start}up to {time} = {max(edges):.4g}"
    if not march.splits:
        return f"The answer has its shape {span}; do not rely on it at other times."
    return (
        f"The answer is good {span}, with an estimated error of {_pooled(done).worst:.1e} there; "
        "do not rely on it at other times."
    )


def answer(task: Task, windows: Sequence[Window]) -> Answer:
    """From a pass over all of the time."""
    setup, random = task.setup, task.random
    if len(windows) == 1:
        return Answer(task.state(-1, setup, windows[0].model).explored(random), windows[0].estimate)
    maps = [
        ErrorMap(
            setup.problem.domain.during(*w.span), setup.structure.free_parts, w.model, e.step[None]
        )
        for w in sorted(windows, key=lambda window: window.span)
        if (e := w.estimate)
    ]
    network: Any = _stitched(windows, setup)  # which a state takes as it does a model
    return Answer(task.state(-1, setup, network), _pooled(windows), WindowedMap(tuple(maps)))


def _frontier(done: Sequence[Window], setup: Setup) -> tuple[float, float, Window | None] | None:
    """Where the next window starts, the end of time that it heads for, and the one before."""
    anchor = setup.structure.initial_time
    assert anchor is not None
    for goal in reversed(_ends(setup)):
        side = [w for w in done if (w.end - w.start) * (goal - anchor) > 0]
        if (start := side[-1].end if side else anchor) != goal:
            return start, goal, next(iter(side[-1:] or done), None)
    return None


def _before(march: March) -> Window | None:
    """The solved window that the one in training starts from."""
    start = march.window and march.window.start
    return next((window for window in reversed(march.done) if start in window.span), None)


def _ends(setup: Setup) -> tuple[float, float]:
    domain = setup.problem.domain
    return float(domain.lower[domain.time]), float(domain.upper[domain.time])


def _duration(setup: Setup) -> float:
    return _ends(setup)[1] - _ends(setup)[0]


def _size(model: Model) -> int:
    return pack(model)[0].size


def _nearest(windows: Sequence[Window], time: float) -> Window:
    """The first of them, where several hold that time."""
    return min(windows, key=lambda window: max(window.span[0] - time, time - window.span[1], 0))


def _stitched(windows: Sequence[Window], setup: Setup) -> Windows:
    """Where they overlap, the earlier in the list counts."""
    edges = sorted({time for window in windows for time in window.span})
    models = [_nearest(windows, (a + b) / 2).model for a, b in itertools.pairwise(edges)]
    return Windows.of(models, edges, setup.problem.domain.time or 0, setup.spaces)


def _pooled(windows: Sequence[Window]) -> Estimate:
    estimates = [window.estimate for window in windows if window.estimate]
    return Estimate.pooled(estimates, np.array([window.length for window in windows]))


def _better(new: tuple[Window, ...], old: tuple[Window, ...]) -> tuple[Window, ...]:
    return min(filter(None, (new, old)), key=lambda windows: _pooled(windows).bound)
