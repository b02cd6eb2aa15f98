"""The controller decides from plain numbers, so its rules are tested without any solve."""

import math

import numpy as np
import pytest

from pinn.training.controller import decide
from pinn.training.history import Action, Brief, Decision, History, Observation

PLAIN = Brief(tol=1e-4, restarts=6)
TIMED = PLAIN._replace(marching="split")


def play(brief, rounds, first=Action.START):
    """The decisions other than to continue. Each round is an error, or a dict with one."""
    history = History(brief).observed(Observation(0, math.nan, 1.0)).decided(Decision(first))
    for number, seen in enumerate(rounds, 1):
        seen = seen if isinstance(seen, dict) else {"error": seen}
        size = seen["error"]
        usual = dict.fromkeys(["loss", "residual", "trained", "bound", "best_error"], size)
        history = history.observed(Observation(10 * number, **usual | {"can_enrich": True} | seen))
        if (decision := decide(history)).action != Action.CONTINUE:
            history = history.decided(decision)
        if decision.action == Action.STOP:
            break
    return history.decisions[1:]


def actions(*arguments):
    return [each.status or each.action for each in play(*arguments)]


def window(error, share=0.25, **more):
    return {"error": error, "window": share, "window_tol": 1e-5, "acceptable": 5e-5} | more


def test_steady_progress_is_left_alone_until_it_meets_the_tolerance():
    [stop] = play(PLAIN, 0.05 * 0.4 ** np.arange(20))
    assert (stop.status, stop.step) == ("converged", 90)


def test_a_stall_enriches_for_as_long_as_that_helps():
    assert actions(PLAIN, [1e-2] * 6 + [1e-3] * 12) == ["enrich", "enrich", "stalled"]
    assert actions(PLAIN, [{"error": 1e-2, "can_enrich": False}] * 6) == ["stalled"]


def test_a_stall_just_under_the_tolerance_has_converged():
    assert actions(PLAIN, [9e-5] * 6) == ["converged"]


def test_without_a_shape_each_restart_is_tried_once():
    decisions = play(PLAIN._replace(relaxes=True), [0.9] * 100)
    assert [each.amount for each in decisions if each.action == "restart"] == [0, 1, 2, 3, 4, 5]
    assert decisions[-1].status == "stalled"


def test_fields_have_a_shape_even_if_an_unknown_is_far_off():
    assert actions(PLAIN, [{"error": 0.3, "field_error": 0.05}] * 6) == ["enrich"]


def test_an_initial_value_problem_is_marched_instead():
    assert actions(TIMED, [0.9] * 3) == ["march"]
    assert actions(TIMED, [{"error": 1e-2, "weights": 1100}] * 6) == ["march"]
    assert actions(PLAIN._replace(marching="grow"), [0.9] * 3) == ["march"]


def test_a_window_is_halved_and_then_enriched_if_that_gains_little():
    rounds = [window(1e-2)] * 6 + [window(5e-3, 0.125)] * 6 + [window(1e-6, 0.125)]
    decisions = play(TIMED, rounds, Action.MARCH)
    assert [each.action for each in decisions] == ["shorten window", "enrich", "next window"]
    assert decisions[0].amount == 0.125


@pytest.mark.parametrize(
    ("total", "expected"), [(9e-5, ["converged"]), (1e-3, ["march", "march", "stalled"])]
)
def test_the_windows_together_must_meet_the_tolerance(total, expected):
    last = window(1e-6, is_last_window=True, total_bound=total)
    assert actions(TIMED, [last] * 9, Action.MARCH) == expected


def test_nan_is_retreated_from_until_it_keeps_returning():
    assert actions(PLAIN, [math.nan] * 9) == ["retreat"] * 5 + ["diverged"]


def test_overfitting_adds_points():
    rounds = [{"error": e, "trained": e / 10, "can_add_points": True} for e in (1e-2, 1e-3)]
    assert actions(PLAIN, rounds) == ["add points"]


def test_below_the_noise_it_goes_on_only_while_the_error_falls_fast():
    def below(errors, **more):
        return play(PLAIN, [{"error": e, "is_below_noise": True} | more for e in errors])

    assert [(each.status, each.step) for each in below([1e-3] * 9)] == [("converged", 40)]
    assert "meets" in below(1e-2 * 0.3 ** np.arange(9))[0].reason
    assert below(1e-2 * 0.3 ** np.arange(9), is_negligible=True)[0].step == 10


def test_fluxes_that_do_not_add_up_get_one_more_try():
    assert actions(PLAIN, [{"error": 0.9, "is_unbalanced": True}] * 99) == ["restart", "stalled"]


@pytest.mark.parametrize("seed", range(30))
def test_it_never_calls_converged_what_no_estimate_has_met(seed):
    random = np.random.default_rng(seed)
    errors = 1.01e-4 + np.exp(np.cumsum(random.normal(-0.2, 1, 200)))
    flags = ["can_enrich", "can_add_points", "can_lighten", "is_biased", "is_unbalanced"]
    rounds = [{"error": e} | dict(zip(flags, random.random(5) < 0.5, strict=True)) for e in errors]
    brief = PLAIN._replace(marching=random.choice([None, "split", "grow"]))
    assert "converged" not in actions(brief, rounds)
