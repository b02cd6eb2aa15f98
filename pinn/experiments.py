"""`solve`, for a list of problems or for unknown sizes."""

import contextlib
import copy
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .core.cache import cached_compilation
from .core.devices import memory_advice
from .core.errors import ConvergenceWarning, ProblemError, warn
from .core.precision import precision
from .core.quick_compile import quick_start
from .joint.experiment import unknown_sizes
from .joint.fitted import Fitted
from .joint.loop import Search
from .joint.outcome import results
from .joint.setup import Run, experiments_of, fitting_network
from .joint.shared import groups_of
from .local.limits import Unsuited
from .local.outcome import losses
from .problem.fields import Eigenvalue
from .problem.problem import Problem
from .results.log import Log
from .solution import Solution
from .spaces.local import Local
from .training.bars import ProgressBar

MOST_EXPERIMENTS = 256
Callback = Callable[[Any], Any]


def is_joint(problem: object) -> bool:
    is_sized = isinstance(problem, Problem) and bool(unknown_sizes(problem))
    return is_sized or isinstance(problem, list | tuple)


def solve_jointly(
    solve: Callable[..., Solution],
    given: Mapping[str, Any],
    budget: tuple[float, float],
    callbacks: Sequence[Callback],
    trained: Mapping[str, bool],
) -> Solution | list[Solution]:
    """`given` are the arguments of `solve`, and `budget` is in steps and seconds.

    A problem that shares no unknown is left to `solve`, whatever network it takes.
    """
    is_one = isinstance(given["problem"], Problem)
    problems = _checked([given["problem"]] if is_one else given["problem"])
    starts, goals = (_for_each(name, given[name], len(problems)) for name in ("start", "goals"))
    if not all(isinstance(own, Solution | None) for own in starts):
        raise ProblemError("start must be a Solution, or a list with one for each experiment.")
    groups = groups_of(problems)
    joint = [own for own in groups if len(own) > 1 or unknown_sizes(problems[own[0]])]
    refused = {"checkpoint=": given["checkpoint"] is not None}
    if joint:
        refused |= {"network=": not isinstance(given["network"], Local | None), **trained}
    for setting in filter(refused.__getitem__, refused):
        subject = "an Unknown size" if is_one else "a list of experiments"
        fix = "Save the solution, and go on with start=." if "check" in setting else "Leave it out."
        raise ProblemError(f"{setting} does not go with {subject}, which local networks fit. {fix}")

    def stops(present: list[Solution]) -> bool:
        answers = [callback(present[0] if is_one else present) for callback in callbacks]
        return any(np.ndim(answer) == 0 and answer == True for answer in answers)  # noqa: E712

    found, deadline = dict[int, Solution](), time.perf_counter() + budget[1]
    for group in joint:
        labels = ["" if is_one else f"experiment {i + 1}" for i in group]
        own = [
            Run(label, problems[i], goals[i], starts[i])
            for label, i in zip(labels, group, strict=True)
        ]
        fitted = _fitted(own, given, (budget[0], deadline), stops if callbacks else None)
        found |= dict(zip(group, fitted, strict=True))
    for i in sorted(set(range(len(problems))) - set(found)):
        options = {"problem": problems[i], "start": starts[i], "goals": goals[i]}
        options["max_time"] = max(deadline - time.perf_counter(), 1e-3)
        options["callbacks"] = [lambda present: stops([present])] * bool(callbacks)
        found[i] = solve(**{**given, **options})
    return found[0] if is_one else [found[i] for i in range(len(problems))]


def _checked(problems: Sequence[object]) -> list[Problem]:
    if not 0 < len(problems) <= MOST_EXPERIMENTS:
        raise ProblemError(
            f"solve takes from 1 to {MOST_EXPERIMENTS} experiments, not {len(problems)}."
        )
    for i, own in enumerate(problems):
        if not isinstance(own, Problem):
            raise ProblemError(f"experiment {i + 1} must be a pinn.Problem, not {own!r}.")
        for name in (n for n, each in own.unknowns.items() if isinstance(each, Eigenvalue)):
            raise ProblemError(f"{name!r} is an Eigenvalue. Call pinn.modes(problem, count).")
    return [own for own in problems if isinstance(own, Problem)]


def _for_each(name: str, given: Any, count: int) -> list[Any]:
    if not isinstance(given, list | tuple):
        return [given] * count
    if len(given) != count:
        raise ProblemError(
            f"{name} has {len(given)} entries, for {count} experiments. Give one for each, or one "
            "for all."
        )
    return list(given)


def _fitted(
    runs: list[Run],
    given: Mapping[str, Any],
    budget: tuple[float, float],
    stops: Callable[[list[Solution]], bool] | None,
) -> list[Solution]:
    tol, seconds = float(given["tol"]), budget[1] - time.perf_counter()
    bar = ProgressBar(tol, max(seconds, 1e-3), budget[0]) if given["progress"] else None
    with (
        precision("float64"),
        memory_advice(),
        cached_compilation(),
        quick_start(),
        Log() as log,
        contextlib.closing(bar) if bar else contextlib.nullcontext(),
    ):
        shared, experiments = experiments_of(runs)
        order = sorted(range(len(runs)), key=lambda i: experiments[i].is_prediction)
        earlier = [fitting_network(experiments[i], runs[i].start) for i in order]
        search = Search(shared, [experiments[i] for i in order], earlier, tol, budget)
        logs = [copy.copy(log) for _ in order]
        for own in logs:
            own.rows = []

        def solutions(fitted: Fitted, status: str) -> list[Solution]:
            pairs = zip(order, results(search, fitted, status, logs), strict=False)
            return [Solution(**vars(own)) for _, own in sorted(pairs, key=lambda pair: pair[0])]

        def report(fitted: Fitted) -> bool:
            for own, (plan, last, _) in zip(logs, fitted.judged.parts, strict=False):
                own.note(
                    search.steps, losses(plan, last.squares, last.misfits), last.estimate.worst
                )
            if bar:
                rows = [own.rows[-1] for own in logs if own.rows]
                error = max(row["error_estimate"] for row in rows)
                bar.show(log.elapsed, search.steps, sum(row["loss"] for row in rows), error)
            return bool(stops and stops(solutions(fitted, "running")))

        try:
            fitted, status = search.run(report)
        except Unsuited as error:
            raise ProblemError(
                f"Local networks cannot solve this at the guesses: {error}. Try other guesses, "
                "or give conditions that fix the fields for any values of the unknowns."
            ) from None
        if not all(own.rows for own in logs):
            stops = None
            report(fitted)
        found = solutions(fitted, status)
    for message in dict.fromkeys(own.message for own in found if not own.converged):
        warn(message, ConvergenceWarning)
    return found
