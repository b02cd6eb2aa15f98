"""`solve`, for a list of problems or for unknown sizes."""

import copy
import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Any

from .core.errors import ConvergenceWarning, ProblemError, warn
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
from .results.axis import with_axis_checked
from .settings import Settings
from .solution import Solution

MOST_EXPERIMENTS = 256


def solve_jointly(
    solve: Callable[[Problem, Settings], Solution],
    problems: Sequence[Problem],
    settings: Settings,
    is_list: bool = True,
) -> list[Solution]:
    """A problem that shares no unknown is left to `solve`, whatever network it takes."""
    _require_experiments(problems)
    starts, goals = (_for_each(name, settings, len(problems)) for name in ("start", "goals"))
    if not all(isinstance(own, Solution | None) for own in starts):
        raise ProblemError("start must be a Solution, or a list with one for each experiment.")
    subject = "A list of experiments" if is_list else "An Unknown size"
    if settings.checkpoint is not None:
        raise ProblemError(
            f"{subject} does not go with checkpoint=. Save the solution, and go on with start=."
        )
    found, deadline = dict[int, Solution](), time.perf_counter() + settings.seconds

    def left(shown: Callable[[Any], object]) -> Settings:
        """With the time that is left, and callbacks that get what is `shown` of a solve."""
        callbacks = [lambda own: settings.stops(lambda: shown(own))] * bool(settings.callbacks)
        seconds = max(deadline - time.perf_counter(), 1e-3)
        return dataclasses.replace(settings, seconds=seconds, callbacks=callbacks)

    for group in groups_of(problems):
        if len(group) > 1 or unknown_sizes(problems[group[0]]):
            runs = [
                Run(f"experiment {i + 1}" * is_list, problems[i], goals[i], starts[i])
                for i in group
            ]
            tol = settings.local_tol(subject)
            fitted = _fitted(runs, tol, left(lambda own: own if is_list else own[0]))
            found |= dict(zip(group, fitted, strict=True))
    for i in sorted(set(range(len(problems))) - set(found)):
        alone = dataclasses.replace(left(lambda own: [own]), start=starts[i], goals=goals[i])
        found[i] = solve(problems[i], alone)
    return [found[i] for i in range(len(problems))]


def _require_experiments(problems: Sequence[object]) -> None:
    if not 0 < len(problems) <= MOST_EXPERIMENTS:
        raise ProblemError(
            f"solve takes from 1 to {MOST_EXPERIMENTS} experiments, not {len(problems)}."
        )
    for i, own in enumerate(problems):
        if not isinstance(own, Problem):
            raise ProblemError(f"experiment {i + 1} must be a pinn.Problem, not {own!r}.")
        for name in (n for n, each in own.unknowns.items() if isinstance(each, Eigenvalue)):
            raise ProblemError(f"{name!r} is an Eigenvalue. Call pinn.modes(problem, count).")


def _for_each(name: str, settings: Settings, count: int) -> list[Any]:
    if not isinstance(given := getattr(settings, name), list | tuple):
        return [given] * count
    if len(given) != count:
        raise ProblemError(
            f"{name} has {len(given)} entries, for {count} experiments. Give one for each, or one "
            "for all."
        )
    return list(given)


def _fitted(runs: list[Run], tol: float, settings: Settings) -> list[Solution]:
    with settings.running() as watchers:
        log, bar = watchers.log, watchers.bar
        shared, experiments = experiments_of(runs)
        order = sorted(range(len(runs)), key=lambda i: experiments[i].is_prediction)
        earlier = [fitting_network(experiments[i], runs[i].start) for i in order]
        search = Search(shared, [experiments[i] for i in order], earlier, tol, settings.budget(log))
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
            return settings.stops(lambda: solutions(fitted, "running"))

        try:
            fitted, status = search.run(report)
        except Unsuited as error:
            raise ProblemError(
                f"Local networks cannot begin this fit: {error}. Try other guesses, "
                "or give conditions that fix the fields for any values of the unknowns."
            ) from None
        if not all(own.rows for own in logs):
            settings = dataclasses.replace(settings, callbacks=())
            report(fitted)
        found = [Solution(**vars(with_axis_checked(own))) for own in solutions(fitted, status)]
    for message in dict.fromkeys(own.message for own in found if not own.converged):
        warn(message, ConvergenceWarning)
    return found
