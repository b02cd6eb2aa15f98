"""Solves the problems of held_out.py with each rule of training and the estimate off in turn.

Work is counted and not timed, so the load of the machine does not matter. Each rule acts through
one function, which the first solve also calls with the rule off. A problem is solved again only
for the rules that changed what their function returned.
"""

import argparse
import contextlib
import json
import math
import warnings
from statistics import geometric_mean
from unittest.mock import patch

import numpy as np
import truth
from held_out import CASES
from workers import run_all, serve

import pinn
from pinn.estimate import ErrorEquation, errors, findings
from pinn.spaces import deep
from pinn.system import setup
from pinn.system.sampling import Plan
from pinn.training import controller, examination, loop, marching, remodelling, rescaling, stalls
from pinn.training.history import Observation
from pinn.training.progress import Task

MOST_WORK = 3  # times that with every rule on, after which a solve counts as lost
NEVER = 10**9


def without(rule):
    return patch.object(controller, "RULES", [each for each in controller.RULES if each != rule])


def unaware(**entries):
    """A controller that is told these entries of the brief, or of every observation."""
    seen = {name: entries.pop(name) for name in Observation._fields if name in entries}

    def decide(history):
        rounds = tuple(each._replace(**seen) for each in history.observations)
        brief = history.brief._replace(**entries)
        return controller.decide(history._replace(brief=brief, observations=rounds))

    return patch.object(loop, "decide", decide)


def without_waves(equation, left):
    return np.zeros(equation.waves.phases.size), 0 * equation.state.vector, left


DECIDING = {
    "aim at half of tol": patch.object(controller, "AIM", 1.0),
    "retreat from NaN": patch.object(controller, "RETREATS", 0),
    "stop when undetermined": unaware(determined_error=math.inf),
    "add points on overfitting": patch.object(controller, "OVERFIT", NEVER),
    "lighten data": without(controller.lighten_data),
    "rescale": without(controller.rescale),
    "weigh conditions": without(controller.weigh_conditions),
    "but not at a corner": unaware(has_corners=False),
    "enrich": unaware(can_enrich=False),
    "stall early if it can enrich": patch.object(stalls, "EARLY_STALL", stalls.STALL),
    "stop when enriching fails": patch.object(stalls, "_has_helped", bool),
    "stop at rounding": unaware(is_at_rounding=False),
    "stop below the noise": unaware(is_below_noise=False),
    "restart": unaware(restarts=0),
    "restart with light conditions": unaware(relaxes=False),
    "march": unaware(marching=None),
    "march soon when lost": patch.object(stalls, "LOST_ROUNDS", NEVER),
    "march before a large network": patch.object(stalls, "MOST_WEIGHTS_UNSPLIT", NEVER),
    "enrich when halving gains little": patch.object(stalls, "HALVING_GAIN", 0),
    "lengthen easy windows": patch.object(stalls, "EASY_STEPS", 0),
    "march again": patch.object(stalls, "PASSES", 1),
}
ESTIMATING = {
    "margin if little is explained": patch.object(findings, "TRUSTED_SHARE", 1 / NEVER),
    "spikes explain nothing": patch.object(errors, "without_spikes", lambda _, r: r @ r),
    "add waves": patch.object(ErrorEquation, "enriched", without_waves),
    "follow an initial defect": patch.object(errors, "initial_defect", lambda *_: 0.0),
    "weigh a flat field again": patch.object(
        errors, "_scales_as_found", lambda setup, *_: setup.scales.scale
    ),
}
# A function, what counts of its result (to within a tenth), and the rules that act through it.
WATCHED = [
    (loop, "decide", lambda d: (d.action, d.amount, d.status), DECIDING),
    (examination, "estimate_error", lambda e: (e.bound, e.worst), ESTIMATING),
    (examination, "is_estimate_due", lambda due: [bool(due)], {"skip estimates": bool}),
    (deep, "fast_waves", lambda waves: [len(waves)], {"tune to waves": lambda *_: []}),
    (setup, "usual_condition_weight", np.ravel, {"heavy conditions if steady": lambda _: 1.0}),
    (Plan, "adapted", lambda plan: [object()], {"adapt the points": lambda plan, *_: plan}),
    (rescaling, "_is_far_larger", np.ravel, {"rescale from the first step": lambda *_: False}),
    (marching, "inherited", lambda v: [v is None], {"count inherited error": lambda *_: None}),
    (
        *(remodelling, "with_enough_rows", lambda state: [state.plan.blocks]),
        {"points to match the weights": lambda state: state},
    ),
    (
        *(examination, "better", lambda best: [best.estimate.worst]),
        {"estimate a refuted best again": patch.object(examination, "REFUTING", NEVER)},
    ),
    (
        *(examination, "estimated", lambda progress: [progress.estimate.worst]),
        {"repeat a doubtful estimate": patch.object(examination, "DOUBTFUL", NEVER)},
    ),
]
SWITCHES = {
    rule: off if hasattr(off, "start") else patch.object(owner, name, off)
    for owner, name, _, rules in WATCHED
    for rule, off in rules.items()
}


def watched(owner, name, summary, idle, rules):
    """Takes from the set `idle` each of these rules that changes the function's result."""
    usual = getattr(owner, name)

    def function(*arguments):
        found = (each.random if isinstance(each, Task) else each for each in arguments)
        sources = [each.bit_generator for each in found if isinstance(each, np.random.Generator)]
        states, others = [source.state for source in sources], {}
        for rule in idle & set(rules):
            with patch.object(owner, name, usual), SWITCHES[rule]:
                others[rule] = summary(getattr(owner, name)(*arguments))
            for source, state in zip(sources, states, strict=True):
                source.state = state
        result = usual(*arguments)
        idle.difference_update(r for r, s in others.items() if not is_close(s, summary(result)))
        return result

    return patch.object(owner, name, function)


def is_close(first, second):
    return all(
        math.isclose(a, b, rel_tol=0.1) if isinstance(a, float) else a == b
        for a, b in zip(first, second, strict=True)
    )


def solve(case, most_work=math.inf):
    work, advance = [], loop._round

    def counted(task, before, *rest):
        after = advance(task, before, *rest)
        steps = after.history.now.step - before.history.now.step + 2 * bool(after.estimate)
        work.append(steps * loop._work(before.state))
        return after

    with patch.object(loop, "_round", counted):
        solution = pinn.solve(
            case.problem,
            **truth.settings(case),
            optimizer=pinn.GaussNewton(),  # the rules are those of a deep network
            max_time=None,
            callbacks=lambda _: sum(work) > most_work,
        )
    error = truth.over_spread(solution, truth.scored(solution, case))
    outcome = {"converged": solution.converged, "work": sum(work), "error": error / case.tol}
    return outcome | {"estimate": solution.error_estimate / case.tol}


def measure(name, rules):
    warnings.simplefilter("ignore")
    case, idle = CASES[name]() if name in CASES else truth.load(name), set(rules)
    with contextlib.ExitStack() as stack:
        for owner, function, summary, own in WATCHED:
            stack.enter_context(watched(owner, function, summary, idle, own))
        outcomes = dict.fromkeys(["", *rules], usual := solve(case))
    for rule in sorted(set(rules) - idle):
        with SWITCHES[rule]:
            outcomes[rule] = solve(case, MOST_WORK * usual["work"])
    return outcomes


def row(rule, results):
    pairs = {name: (each[""], each[rule]) for name, each in results.items()}
    changed = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
    alike = [(on, off) for on, off in changed.values() if on["converged"] == off["converged"]]
    ratios = [off["work"] / on["work"] for on, off in alike]
    work = ratios and f"{geometric_mean(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})"

    def names(test):
        return ", ".join(name for name, (on, off) in changed.items() if test(on) and not test(off))

    cells = [
        rule,
        str(len(changed)),
        work or "",
        names(lambda outcome: outcome["converged"]),
        names(lambda outcome: not (outcome["converged"] and outcome["error"] > 1)),
    ]
    return "| " + " | ".join(cells) + " |"


if __name__ == "__main__":
    serve(measure)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), help="or of problems/")
    parser.add_argument("--rules", nargs="*", default=list(SWITCHES))
    options = parser.parse_args()
    results = {}
    jobs = [(name, options.rules) for name in options.names]
    for name, outcomes in zip(options.names, run_all(__file__, jobs), strict=True):
        results[name] = outcomes
        print(name, json.dumps(outcomes[""]), flush=True)
    print("| Rule off | Problems changed | Their work, if not lost | Lost | Wrongly converged |")
    print("|---|---|---|---|---|")
    print("\n".join(row(rule, results) for rule in options.rules))
