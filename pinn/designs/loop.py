"""Solve at more values of the ranges, or more closely, until the estimate meets `tol`."""

import dataclasses
import functools
import itertools
import math
import time
import warnings
from collections.abc import Callable, Mapping

import numpy as np

from ..core.errors import ConvergenceWarning, ProblemError
from ..geometry.sketches import shown
from ..local.confirmation import with_goals
from ..local.endings import ADVICE, sentences
from ..problem.lowering import blame
from ..problem.problem import HISTORY_COLUMNS, Problem
from ..problem.sweeps import values_at
from ..results.advice import UNSTABLE
from ..results.decisions import Decisions, Row
from ..results.designs import shown_shape
from ..results.goals import Goal, Target, targets_of
from ..results.points import require_coordinates
from ..results.result import Result
from ..results.verdict import REASONS, RUNNING, figure_of
from ..training.watchers import Watchers
from .estimate import Estimate, doubts, estimate, miss
from .grid import LEVELS, Grid, Index, Place
from .outcome import network_of, require_alike
from .survey import Survey
from .walls import morph_of

SHARE = 0.2  # of the error aimed at: the tolerance of a member
# A derivative by a range loses a digit, and a stress another. So while they are cheap, one more is
# sought of the interpolant, and then one more still of its members.
MARGIN, CHEAP_WEIGHTS, CHEAP_MEMBERS = 0.1, (10_000, 3000), 20
MOST_MEMBERS, MOST_WEIGHTS = 400, 2**25
ENDINGS = ("max_time", "max_steps", "interrupted")
NEEDS_LOCAL = "A size with a Range needs them. Solve problem.given(values) for each size."
ROUGH = (
    "The solution may not be smooth in {}, as at a resonance or where a wall passes a jump in a "
    "coefficient. Narrow the Range, use log=True if it is wide, or raise tol."
)


class Ended(Exception):
    """With a status, and what to say of it."""


@dataclasses.dataclass
class Designs:
    problem: Problem
    solve: Callable[..., Result]  # one member
    tol: float
    budget: tuple[float, float]  # steps, and the deadline
    goals: Mapping[str, Goal] | None
    watchers: Watchers

    def __post_init__(self) -> None:
        self.grid, self.fields = Grid.of(self.problem.ranges), list(self.problem.axes)
        self.solved: dict[Place, Result] = {}  # the members, and the tests
        self.misses: dict[Index, np.ndarray] = {}
        self.tests: dict[Place, np.ndarray] = {}  # how the present grid misses those not in it
        self.stuck: set[Place] = set()  # where the solve gets no closer
        self.decisions, self.steps, self.solves = list[Row](), 0, 0
        self.aim, self.limit = self.tol, self.tol  # the error sought, and the most that will do
        self.share = SHARE
        self.targets = _targets(self.problem, {} if self.goals is None else self.goals)
        self.morph = morph_of(self.problem)
        self.found = Estimate(np.full(len(self.fields), np.inf), np.ones(1), np.ones(1), np.inf, 0)

    @property
    def members(self) -> dict[Index, Result]:
        return {index: self.solved[self.grid.place(index)] for index in self.grid.indices}

    def run(self) -> Result:
        try:
            self._add(first := self.grid.place(self.grid.indices[0]), "the first member")
            if self.solved[first].stats["weights"] <= CHEAP_WEIGHTS[0]:
                self.aim *= MARGIN
                self._tighten(first, self.share * self.aim)
            if self.solved[first].stats["weights"] <= CHEAP_WEIGHTS[1] and not self.stuck:
                self._tighten(first, MARGIN * self.share * self.aim)
                self.share *= 1 if self.stuck else MARGIN
            self.survey = Survey(self.problem, self.morph, self.grid, self.solved[first])
            while True:
                self._adapt()
                result = self.result("converged")
                if (excess := result.error_estimate / self.tol) <= 1:
                    return result
                self.aim = self.limit = self.found.worst / (3 * excess)  # for a goal
        except Ended as ending:
            return self.result(*ending.args)
        except KeyboardInterrupt:
            if not self.solved:
                raise
            return self.result("interrupted")

    def _adapt(self) -> None:
        """Returns once the estimate is small enough, and fresh solves have confirmed it."""
        tested = None
        while True:
            grid, found = self.grid, self._estimate(self.grid)
            if len(grid.indices) > CHEAP_MEMBERS:
                self.aim = self.limit
            largest = grid.frontier[int(found.terms.argmax())]
            counts = itertools.compress(grid.indices, found.members > found.members.max() / 4)
            loose = [own for own in map(grid.place, counts) if own not in self.stuck]
            is_noisy = found.solves > max(self.aim, found.interpolation) / 2
            obstacle = self._obstacle(largest, is_noisy and not loose)
            if found.worst <= (self.limit if obstacle else self.aim):
                if tested is grid:
                    return
                self._test(tested := grid)
            elif obstacle:
                raise Ended("stalled", f"Refining stopped, since {obstacle}")
            elif is_noisy:
                for place in loose:
                    self._tighten(place, self.solved[place].error_estimate / 10)
            else:
                # If a test alone shows the error, nothing says which term leads to it.
                is_hidden = found.interpolation > 2 * np.linalg.norm(found.terms)
                grid = functools.reduce(Grid.grown, grid.frontier if is_hidden else [largest], grid)
                for index in grid.indices[len(self.grid.indices) :]:
                    self._add(grid.place(index), f"interpolating leaves {found.interpolation:.1e}")
                self._estimate(grid)

    def _test(self, grid: Grid) -> None:
        self._add(grid.place(grid.probe), "a test of the interpolant")
        place, gap = self.survey.worst(grid)
        if gap > self.tol:
            self._add(tuple(place.tolist()), f"a test where a term is missed by {gap:.1e}")

    def _obstacle(self, largest: Index, is_stuck: bool) -> str | None:
        grid, members = self.grid, self.solved.values()
        if is_stuck:
            return "the solves for single values get no closer. Raise tol."
        if len(members) * max(own.stats["weights"] for own in members) > MOST_WEIGHTS:
            return f"the members have more than {MOST_WEIGHTS:,} weights. Raise tol."
        if max(grid.probe) >= LEVELS or len(members) >= MOST_MEMBERS:
            rough = list(grid.ranges)[int(np.argmax(largest))]
            return f"{len(members)} values have been solved for. {ROUGH.format(rough)}"
        return None

    def _estimate(self, grid: Grid) -> Estimate:
        members = {index: self.solved[grid.place(index)] for index in grid.indices}

        def missed(by: Grid, place: Place) -> np.ndarray:
            return miss(by, members, self.morph, place, self.solved[place], self.fields)

        for index in grid.indices:
            if index not in self.misses:
                self.misses[index] = missed(grid.below(index), grid.place(index))
        known = self.tests if grid is self.grid else {}
        others = sorted(set(self.solved) - set(map(grid.place, grid.indices)))
        tests = {own: known[own] if own in known else missed(grid, own) for own in others}
        found = estimate(grid, members, self.misses, tests, self.fields)
        self.grid, self.tests, self.found = grid, tests, found
        return found

    def _add(self, place: Place, reason: str) -> None:
        if place in self.solved:  # it has served as a test
            return
        member = self._solve(place, self.share * self.aim, None, "solve", reason)
        if member.status == "stalled" and member.error_estimate < self.limit / 2:
            member = self._solve(place, self.limit / 2, member, "solve", "it stalled below that")
            self.stuck.add(place)
        if member.converged or not self.solved:
            self.solved[place] = member
        if not member.converged:
            raise self._ending(place, member)
        self._report(member)

    def _tighten(self, place: Place, tol: float) -> None:
        if (earlier := self.solved[place]).error_estimate <= tol:
            return
        member = self._solve(place, tol, earlier, "tighten", "its own error counts")
        if member.status in ENDINGS:
            raise self._ending(place, member)
        if not member.converged:
            return self.stuck.add(place)
        self.solved[place], self.misses, self.tests = member, {}, {}
        self._report(member)

    def _solve(self, place: Place, tol: float, start: Result | None, *decision: str) -> Result:
        values, (steps, deadline) = values_at(self.grid.ranges, np.array(place)), self.budget
        steps, seconds = steps - self.steps, deadline - time.perf_counter()
        if self.solved and min(steps, seconds) <= 0:
            raise Ended("max_steps" if steps <= 0 else "max_time")
        self.decisions.append(Row(self.steps, decision[0], f"{shown(values)}: {decision[1]}"))
        budget = {
            "max_steps": None if steps == math.inf else int(steps),
            "max_time": max(seconds, 1e-3),
        }
        with warnings.catch_warnings():
            # The first member has said what there is to say of the problem.
            warnings.simplefilter("ignore", UserWarning if self.solved else ConvergenceWarning)
            try:
                member = self.solve(self.problem.given(values), tol=tol, start=start, **budget)
                require_alike(next(iter(self.solved.values()), member), member)
            except ProblemError as error:
                cause = str(error).replace("Leave out network=.", NEEDS_LOCAL)
                raise ProblemError(f"With {shown(values)}: {cause}") from error.__cause__
        self.steps, self.solves = self.steps + member.stats["steps"], self.solves + 1
        return member

    def _ending(self, place: Place, member: Result) -> Ended:
        if member.status in ENDINGS:
            return Ended(member.status)
        values = shown(values_at(self.grid.ranges, np.array(place)))
        return Ended(member.status, f"The solve for {values} did not converge: {member.message}")

    def _report(self, member: Result) -> None:
        history = member.history.items()
        losses = {n: own[-1] for n, own in history if n not in HISTORY_COLUMNS and len(own)}
        log, error = self.watchers.log, self.found.worst
        log.note(self.steps, losses, error if error < np.inf else np.nan)
        if bar := self.watchers.bar:
            bar.show(log.elapsed, self.steps, sum(losses.values()), error)
        if self.watchers.stops(lambda: self.result("running", RUNNING)):
            raise Ended("stopped")

    def result(self, status: str, detail: str = "") -> Result:
        members = list(self.members.values())
        given = members, self.morph, doubts(self.grid, self.misses)
        network, error_map = network_of(self.problem, self.grid, *given)
        stats = {
            "steps": self.steps,
            "space": "local",
            "members": len(members),
            "solves": self.solves,
        }
        stats |= {
            key: sum(own.stats[key] for own in members) for key in ("boxes", "weights", "points")
        }
        stats |= {key: members[0].stats[key] for key in ("windows", "engine", "dtype", "noise")}
        stats["spreads"] = {n: max(own.stats["spreads"][n] for own in members) for n in self.fields}
        stats["norms"] = {n: kind for own in members for n, kind in own.stats["norms"].items()}
        errors = dict(zip(self.fields, self.found.errors.tolist(), strict=True))
        free = {name: what for own in members for name, what in own.undetermined.items()}
        result = Result(
            self.problem, network, status, detail, errors, free, self.watchers.log.history, stats,
            decisions=Decisions(self.decisions), _error_map=error_map,
        )  # fmt: skip
        for name, (shaped, target) in self.targets.items():
            own = with_goals(dataclasses.replace(result, problem=shaped), {name: target})
            result = dataclasses.replace(own, problem=self.problem, goals=result.goals | own.goals)
        figure = figure_of(result.error_estimates, self.tol)
        if status != "converged" and result.error_estimate <= self.tol:
            figure += " But that has not been confirmed."
        parts = [detail or REASONS.get(status), figure, ADVICE.get(status)]
        parts.append(UNSTABLE * any(UNSTABLE in own.message for own in members))
        message, stats = sentences(*parts), result.stats | self.watchers.log.times
        return dataclasses.replace(result, message=message, stats=stats)


def _targets(problem: Problem, goals: Mapping[str, Goal]) -> dict[str, tuple[Problem, Target]]:
    """Each with the problem that has the shape at its values."""
    if not isinstance(goals, Mapping) or not all(isinstance(g, Goal) for g in goals.values()):
        targets_of(problem, goals)  # which refuses them
    found = {}
    for name, goal in goals.items():
        with blame(f"Goal {name!r}"):
            require_coordinates(problem.domain, goal.coordinates, problem.domain.ranges)
            shaped = shown_shape(problem, goal.coordinates, is_picture=False)
            if shaped is problem:
                raise ProblemError("each size takes one number. Make a Goal for each value.")
        found[name] = shaped, targets_of(shaped, {name: goal})[name]
    return found
