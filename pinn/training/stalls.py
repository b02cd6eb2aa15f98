"""The controller's rules for when training has stalled, and for what to try then."""

import math
from collections.abc import Sequence

from ..local.estimate import UNRESOLVED
from .history import NEW_PROBLEM, Action, Decision, History

STALL, EARLY_STALL = 1.3, 2.5  # gains over half a phase, below which it stalls
LOST_ROUNDS = 4  # to wait for a shape, where the time can be cut
MOST_WEIGHTS_UNSPLIT = 660  # past these, halving the time gains more than enriching does
LEAST_GAIN = 1.5  # in the error, for a remedy to count as having helped
HALVING_GAIN = 3.0  # for a window to be halved again rather than enriched
SHORTEST = 2.0**-10  # of the time
EASY_STEPS = 40  # a window that took no more is followed by a longer one
PASSES = 3
BELOW_NOISE = "the error is well below that from the noise, and falls slowly"

REFINEMENTS = (Action.ENRICH, Action.SHORTEN)
SECOND_TRIES = (Action.RESTART, Action.ENRICH)
NEW_WINDOW = (Action.MARCH, Action.NEXT_WINDOW)


def has_levelled(values: Sequence[float], gain: float, least: int) -> bool:
    """Whether the later half of a falling series gained less than a factor on the earlier half."""
    half = len(values) // 2
    return len(values) >= least and not min(values[half:]) * gain < min(values[:half])


def has_long_been_level(history: History) -> bool:
    """Whether the later half of the training, remedies and all, has gained next to nothing."""
    rounds = history.since(*NEW_PROBLEM)
    is_level = (has_levelled(rounds.series(name), 1.1, 8) for name in ("residual", "loss"))
    # A schedule may gain late, and a stage that follows is another method.
    return history.now.is_newton and history.now.is_last_stage and all(is_level)


def is_lost(history: History) -> bool:
    """Whether the fields are still far off. Without an estimate, the residual must tell."""
    if last := history.phase.estimated:
        return min(last.error, last.field_error) > UNRESOLVED
    return min(history.phase.series("loss"), default=math.inf) > 1e-2


def has_stalled(history: History) -> str | None:
    """Why training is not worth going on with as it is, if so."""
    now, phase = history.now, history.phase
    losses, residuals, errors = map(phase.series, ("loss", "residual", "error"))
    if is_lost(history) and min(losses) > 1e-6:
        can_cut = now.window or history.brief.marching == "split"
        has_waited = can_cut and len(losses) >= LOST_ROUNDS
        is_level = has_levelled(losses, 1.05, 3) or has_levelled(losses, STALL, 6)
        return "the fields have found no shape" if has_waited or is_level else None
    gain = EARLY_STALL if now.can_enrich else STALL
    if has_levelled(residuals, gain, 6) and has_levelled(errors, gain, 6):
        return f"the residual and the error fell less than {gain:.2g} times in half the rounds"
    return None


def remedy(history: History, reason: str, status: str) -> Decision | None:
    """The next thing to try, or else a stop with this status."""
    now, brief, tol = history.now, history.brief, history.tol
    if now.window:
        return _remedy_in_a_window(history, reason, status)
    if status == "stalled" and not now.is_last_stage:
        return Decision(Action.NEXT_STAGE, reason)
    # A richer space is not worth its cost for the sake of the aim alone.
    if tol and sum(bound <= tol for bound in history.since(*NEW_PROBLEM).series("bound")) >= 2:
        return solved(history, f"the estimate meets {tol:.2g}, and {reason}")
    if status == "stalled" and (last := history.estimated) and last.is_below_noise:
        return solved(history, BELOW_NOISE)
    if tol and status == "stalled" and now.is_unbalanced and history.made(*SECOND_TRIES):
        return Decision(Action.STOP, "the fluxes and sources do not add up", status=status)
    lost, splits = is_lost(history), brief.marching == "split"
    if status == "stalled" and now.is_newton:
        restarts = history.made(Action.RESTART) + (not brief.relaxes)
        if lost and brief.marching == "grow" and not history.made(Action.MARCH):
            return Decision(Action.MARCH, reason, 1 / 4)
        if (
            lost
            and not (brief.marching or history.made(Action.ENRICH))
            and restarts < brief.restarts
        ):
            return Decision(Action.RESTART, reason, restarts)
        is_better_split = splits and (lost or now.weights > MOST_WEIGHTS_UNSPLIT)
        if now.can_enrich and not (now.is_at_rounding or is_better_split) and _has_helped(history):
            return Decision(Action.ENRICH, reason)
    if splits and status != "undetermined" and not now.is_at_rounding:
        return Decision(Action.MARCH, reason, 1 / 2 if now.best_error < UNRESOLVED else 1 / 4)
    return None if tol is None and status == "stalled" else Decision(Action.STOP, reason, 0, status)


def solved(history: History, reason: str) -> Decision:
    """What follows once the problem in training is as good as it need be, or will get."""
    now, tol = history.now, history.brief.tol
    if not now.window:
        return Decision(Action.STOP, reason, status="converged")
    if not now.is_last_window:
        return Decision(Action.NEXT_WINDOW, reason, now.window * _growth(history))
    if tol is None or history.brief.marching == "grow":
        return Decision(Action.END_MARCH, reason)
    if now.total_bound <= tol:
        return Decision(Action.STOP, f"the windows together meet {tol:.2g}", status="converged")
    this_pass = history.since(Action.MARCH)
    ends = {each.step for each in this_pass.decisions if each.action == Action.NEXT_WINDOW}
    kept = [each for each in this_pass.observations if each.step in ends | {now.step}]
    if history.made(Action.MARCH) < PASSES and all(o.best_error <= o.acceptable for o in kept):
        reason = f"errors grew on the way, to {now.total_bound:.1e}, so earlier ones must be less"
        return Decision(Action.MARCH, reason, now.window)
    return Decision(Action.STOP, f"the windows together miss {tol:.2g}", status="stalled")


def _remedy_in_a_window(history: History, reason: str, status: str) -> Decision:
    now, tries = history.now, history.since(*NEW_WINDOW)
    if now.best_error <= now.acceptable and status != "undetermined":
        return solved(history, f"the error is acceptable, and {reason}")
    lost, can_shorten = not now.best_error < UNRESOLVED, now.window > SHORTEST
    if lost and can_shorten:
        is_first = not history.since(Action.MARCH).made(Action.NEXT_WINDOW)
        return Decision(Action.SHORTEN, reason, now.window / (4 if is_first else 2))
    last, before = tries.last(*REFINEMENTS), tries.before(*REFINEMENTS)
    has_failed_twice = before and max(_gain(tries), _gain(before)) < LEAST_GAIN
    if not (has_failed_twice or now.is_at_rounding):
        was_halved = last and last.action == Action.SHORTEN
        if can_shorten and (not was_halved or _gain(tries) > HALVING_GAIN):
            return Decision(Action.SHORTEN, reason, now.window / 2)
        if now.can_enrich:
            return Decision(Action.ENRICH, reason)
    if not lost:
        return solved(history, f"nothing more helps, and {reason}")
    action = Action.END_MARCH if history.brief.marching == "grow" else Action.STOP
    return Decision(action, reason, status="stalled")


def _has_helped(history: History) -> bool:
    """Whether the last enrichment lowered the residual or the error, if there was one."""
    if not (before := history.since(Action.RESCALE, *NEW_PROBLEM).before(Action.ENRICH)):
        return True
    return any(
        gain * min(history.phase.series(name)) < min(before.phase.series(name))
        for name, gain in [("residual", 1.2), ("error", LEAST_GAIN)]
    )


def _gain(tries: History) -> float:
    """In a window's error, from its last refinement."""
    before = tries.before(*REFINEMENTS)
    return before.now.best_error / tries.now.best_error if before else math.inf


def _growth(history: History) -> float:
    """Of the next window. Shortening that did not help is undone."""
    start, tries = history.last(*NEW_WINDOW), history.since(*NEW_WINDOW)
    steps = history.now.step - (start.step if start else 0)
    if steps <= EASY_STEPS / 2 or (
        tries.now.bound > tries.now.window_tol and _gain(tries) < LEAST_GAIN
    ):
        return 2.0
    return 1.4 if steps <= EASY_STEPS else 1.0
