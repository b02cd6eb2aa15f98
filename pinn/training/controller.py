"""`decide`: what a solve does next, as a pure function of its history.

The rules are tried in order, and the first that applies decides. They see no clock, no weights and
no random numbers, so a seed fixes a solve. They are heuristics, and `benchmarks/ablation.py`
measures what each is worth.
"""

import math
from collections.abc import Callable

from .history import NEW_PROBLEM, Action, Decision, History
from .stalls import BELOW_NOISE, EARLY_STALL, has_levelled, has_stalled, is_lost, remedy, solved

RETREATS = 5  # within twenty rounds
AIM = 0.5  # of tol, since an estimate has its own error
OVERFIT = 3.0  # the residual on fresh points, over that on the trained ones
NOISE_ROUNDS = 4
MISMATCH, RESCALINGS = 8.0, 4
DOMINANT, MOST_CONDITION_WEIGHT = 0.6, 16.0


def decide(history: History) -> Decision:
    return next(filter(None, (rule(history) for rule in RULES)), Decision(Action.CONTINUE))


def is_estimate_due(history: History) -> bool:
    """An estimate costs two Gauss–Newton steps, or hundreds of gradient steps."""
    now, last, tol = history.now, history.estimated, history.tol
    if tol is None:
        return False
    if last is None:
        return now.is_newton or now.residual < 10 * tol
    expected = last.error * now.residual / (last.residual or 1.0)
    if not now.is_newton:
        return expected < tol or now.step >= 2 * last.step
    is_awaited = last.determined_error < math.inf or last.is_biased or last.is_below_noise
    is_awaited |= is_lost(history) and (now.window > 0 or history.brief.marching == "split")
    return is_awaited or expected < 4 * tol or now.step >= last.step + 20


def recover(history: History) -> Decision | None:
    if math.isfinite(history.now.loss):
        return None
    recent = history.since(*NEW_PROBLEM, Action.NEXT_STAGE, Action.RESTART).observations[-20:]
    if sum(not math.isfinite(each.loss) for each in recent) <= RETREATS:
        return Decision(Action.RETREAT, "the round ended in NaN")
    return remedy(history, "NaN keeps returning", "diverged")


def finish(history: History) -> Decision | None:
    now, tol = history.now, history.tol
    if tol is None:
        return None
    if now.bound <= AIM * tol:
        return solved(history, f"the estimated error, {now.error:.1e}, meets {tol:.2g}")
    if now.is_below_noise and now.is_negligible and now.bound > tol:
        return solved(history, "the error is negligible beside that from the noise")
    rest = history.since(*NEW_PROBLEM).series("determined_error")[-3:]
    if len(rest) == 3 and max(rest) < math.inf and rest[-1] <= tol:
        reason = "three estimates in a row find a change that no term notices"
        return remedy(history, reason, "undetermined")
    return None


def end_stage(history: History) -> Decision | None:
    now = history.now
    if now.steps_left <= 0:
        action = Action.STOP if now.is_last_stage else Action.NEXT_STAGE
        return Decision(action, "the stage has taken its steps", status="max_steps")
    if now.is_newton:
        return None
    # A schedule may gain late, so given steps are all taken.
    is_open_ended = now.steps_left == math.inf and not history.brief.has_step_limit
    if is_open_ended and has_levelled(history.phase.series("loss"), 1.1, 20):
        return remedy(history, "the loss has levelled off", "stalled")
    return Decision(Action.CONTINUE)  # the rules that follow are for Gauss–Newton


def add_points(history: History) -> Decision | None:
    recent = history.phase.since(Action.ADD_POINTS)
    pairs = zip(recent.series("residual")[-2:], recent.series("trained")[-2:], strict=True)
    if history.now.can_add_points and sum(fresh > OVERFIT * own for fresh, own in pairs) == 2:
        return Decision(Action.ADD_POINTS, "the residual is far larger between the points")
    return None


def tighten_conditions(history: History) -> Decision | None:
    """With light conditions a fit moves among solutions of the equations, as shooting does.

    That passes by the local minima in which the conditions hold and the equations do not.
    """
    if history.now.condition_weight < history.brief.condition_weight:
        return Decision(Action.WEIGH_CONDITIONS, "they were light for a restart")
    return None


def lighten_data(history: History) -> Decision | None:
    now, before = history.now, history.before(Action.LIGHTEN_DATA)
    if not (now.is_biased and has_levelled(history.phase.series("loss")[-2:], 1.1, 2)):
        return None
    # Too light, data would let the fields drift to whatever the network represents best.
    if now.can_lighten and (before is None or 1.5 * now.error < before.now.error):
        return Decision(Action.LIGHTEN_DATA, "the fit gives up the equations to follow them")
    return None


def reach_noise(history: History) -> Decision | None:
    """Below the noise in the data, `tol` is followed only for as long as the error falls fast."""
    recent = history.since(*NEW_PROBLEM).observations[-NOISE_ROUNDS:]
    errors = [each.error for each in recent if each.is_below_noise]
    if has_levelled(errors, EARLY_STALL, NOISE_ROUNDS):
        return solved(history, BELOW_NOISE)
    return None


def refine(history: History) -> Decision | None:
    return remedy(history, reason, "stalled") if (reason := has_stalled(history)) else None


def rescale(history: History) -> Decision | None:
    factor = history.now.scale_mismatch
    if factor > MISMATCH and history.since(*NEW_PROBLEM).made(Action.RESCALE) < RESCALINGS:
        return Decision(
            Action.RESCALE, f"a field or an unknown is {factor:.2g} times off its scale"
        )
    return None


def weigh_conditions(history: History) -> Decision | None:
    """A misfit of given values is an error of its own size; a fine residual causes far less."""
    now = history.now
    # At a re-entrant corner the equations are light already, and the fit would give way there.
    if history.brief.has_corners or now.condition_weight >= MOST_CONDITION_WEIGHT:
        return None
    if now.value_misfit > DOMINANT * now.error and not is_lost(history):
        return Decision(Action.WEIGH_CONDITIONS, "their misfit is as large as the error")
    return None


RULES: list[Callable[[History], Decision | None]] = [
    recover,
    finish,
    end_stage,
    add_points,
    tighten_conditions,
    lighten_data,
    reach_noise,
    refine,
    rescale,
    weigh_conditions,
]
