"""Learning an operator: refine the discretisation or solve more members, whichever errs more."""

import dataclasses
import math
import time
from collections.abc import Callable

import numpy as np

from ..core.threads import all_threads, one_thread
from ..local.endings import EARLY, OUT_OF_STEPS, OUT_OF_TIME, STOPPED, Stop, converged, stop_for
from ..local.limits import Exhausted, Unsettled
from ..results.decisions import Row
from .dependence import has_thresholds, is_affine
from .ensemble import BATCH
from .inputs import Inputs
from .library import Fit, Library, upper_mean
from .sampler import Checked, Sampler

CHECKED = BATCH - 1  # members on which a discretisation is judged; a march adds one
AIM = 0.3  # of tol: for the discretisation
ENOUGH = 0.8  # of tol: an estimate that leaves room for the chance in it
FIRST_ERROR = 1e-2  # that is expected of a regression, so that the first members are cheap
FIRST, LEAST = 128, 16  # members; and those that are solved whatever the time
WARY = 640  # the first members if terms have a threshold, which few may reach
GROWTH = 1.3, 2.5  # of their number, in one round
MOST_MEMBERS, MOST_ENTRIES = 8000, 10**8
MOST_FAILURES = 4  # refinements in a row that leave a member with no solution
UNSOLVED = "some members have no solution that it can find, as when they blow up"
FAILED = 0.005  # the share of members that may have none
SLOWER = 2.0  # a larger fit, for each member
PATIENCE, GAIN = 4, 1.3  # so many refinements must lower the error so many times


@dataclasses.dataclass(eq=False)
class Learner:
    """A step is one refinement, or one fit."""

    inputs: Inputs
    sampler: Sampler
    random: np.random.Generator
    budget: tuple[float, float]  # the most steps, and the deadline
    report: Callable[["Learner"], bool]  # after each fit; it stops the solve by returning True

    def __post_init__(self) -> None:
        self.steps, self.solved, self.failures = 0, 0, 0
        self.decisions = [Row(0, "start", f"local networks for {self.inputs.count} modes")]
        self.best: Fit | None = None
        self._limit = ""  # that has ended the refinement
        self._checking = self._fitting = 0.0  # seconds, for each member

    @one_thread()
    def learn(self) -> str:
        """The status. There is a `best` fit, whatever the budget."""
        try:
            status, reason = self._rounds()
        except EARLY as error:
            if self.best is None:
                raise
            status, reason = stop_for(error)
        self._decide("stop", reason)
        is_met = self.best and self.best.errors.max() <= self.sampler.tol and not self._has_failed
        return "converged" if is_met else status

    @property
    def _has_failed(self) -> bool:
        return self.failures > FAILED * self.solved + 1

    def _rounds(self) -> Stop:
        tol = self.sampler.tol
        is_linear = is_affine(structure := self.sampler.plan.whole, self.inputs.processes)
        self._adapt(AIM * (tol if is_linear else max(tol, FIRST_ERROR)))
        count = LEAST if is_linear else WARY if has_thresholds(structure) else FIRST
        library, errors = self._library(is_linear), []
        while True:
            fit = self._fitted(library, count)
            error, branch = fit.errors.max(), fit.of_branch.max()
            errors.append((len(library), branch))
            if self.report(self):
                return STOPPED
            if self._has_failed:
                return "stalled", f"{self.failures} of {self.solved:,} members have no solution"
            if error <= ENOUGH * tol:
                return converged(error, tol)
            if self.steps >= self.budget[0]:
                return OUT_OF_STEPS
            if not self._has_time(len(library), 2 * BATCH):
                return OUT_OF_TIME
            if fit.of_discretisation.max() > max(branch / 2, 1.5 * AIM * tol):
                if self._limit:
                    return "stalled", self._limit
                if not self._has_time(len(library), self._overhead + len(library)):
                    return OUT_OF_TIME
                self._adapt(min(AIM * max(tol, branch / 3), fit.of_discretisation.max() / 3))
                library, errors = self._library(is_linear), []
            elif is_linear:
                return "stalled", "the modes of its functions are as many as they can be"
            elif (more := _next_count(errors, tol, library.size)) <= len(library):
                return "stalled", f"{len(library):,} members are as many as it can fit"
            else:
                count = more

    def _adapt(self, aim: float) -> None:
        """Each discretisation is tried on fresh members."""
        errors, failures = list[float](), 0
        while True:
            started = time.perf_counter()
            checked = self.sampler.check(self.inputs.draw(self.sampler.pilots, self.random))
            self._checking = (time.perf_counter() - started) / self.sampler.pilots
            spreads, error = self._measured(checked)
            failures = (failures + 1) * math.isnan(error)
            errors += [error] * (not failures)
            is_late = self.steps + 1 >= self.budget[0] or not self._has_time(0, self._overhead)
            if not failures and (error <= aim or is_late):
                return
            before, since = errors[:-PATIENCE] or [math.inf], errors[-PATIENCE:] or [0]
            try:
                if failures > MOST_FAILURES or min(before) < GAIN * min(since):
                    raise Exhausted("smaller boxes have hardly lowered the error")
                self.sampler = self.sampler.refined(spreads, error / aim)
            except Exhausted as limit:
                if failures:
                    raise Unsettled(UNSOLVED) from None
                self._limit = str(limit)
                return
            self.steps += 1
            self._decide("refine", f"the error of the members is {error:.1e}")

    def _measured(self, checked: Checked) -> tuple[np.ndarray, float]:
        spreads = self.sampler.spreads(checked.weights)
        return spreads, float(
            (upper_mean(self.sampler.squares(checked.errors)) ** 0.5 / spreads).max()
        )

    def _library(self, is_linear: bool) -> Library:
        for _ in range(MOST_FAILURES):
            checked = self.sampler.check(draws := self.inputs.draw(CHECKED, self.random))
            if np.isfinite(checked.errors).all():
                places = self.inputs.positions(draws)
                if (
                    found := Library(self.inputs, self.sampler, is_linear, checked, places)
                ).is_finite:
                    return found
                break
            self.sampler = self.sampler.refined(np.ones(0), 1)
        raise Unsettled(UNSOLVED)

    def _fitted(self, library: Library, count: int) -> Fit:
        is_first = not len(library)
        while len(library) < count and library.failures <= LEAST + FAILED * count:
            if len(library) >= LEAST and not self._has_time(len(library), BATCH):
                break
            before, size = library.failures, min(BATCH, count - len(library))
            library.add(self.inputs.draw(size, self.random))
            self.solved, self.failures = (
                self.solved + size,
                self.failures + library.failures - before,
            )
        if len(library) < LEAST and is_first:
            raise Unsettled(UNSOLVED)
        started = time.perf_counter()
        with all_threads():
            fit = library.fit(self.random)
        self._fitting, self.steps = (time.perf_counter() - started) / len(library), self.steps + 1
        if not self.best or fit.errors.max() < self.best.errors.max():
            self.best = fit
        how = "superposition" if library.is_linear else "kernel regression"
        self._decide("fit", f"{how}, with {len(library):,} members, errs by {fit.errors.max():.1e}")
        return fit

    @property
    def _overhead(self) -> int:
        """The members that another discretisation needs before any fit. They cost twice as much."""
        return 2 * (self.sampler.pilots + CHECKED + self.inputs.count + LEAST)

    def _has_time(self, fitted: int, solved: int) -> bool:
        """For a fit to so many members, after so many more are solved, which is half of a check."""
        seconds = SLOWER * self._fitting * fitted + self._checking * solved / 2
        return time.perf_counter() + seconds < self.budget[1]

    def _decide(self, action: str, reason: str) -> None:
        self.decisions.append(Row(self.steps, action, reason))


def _next_count(errors: list[tuple[int, float]], tol: float, size: int) -> int:
    """The error is taken to go on falling as a power of the number of members."""
    (before, earlier), (count, error) = errors[max(len(errors) - 2, 0)], errors[-1]
    rate = math.log(earlier / error) / math.log(count / before) if count > before else 1.0
    growth = np.clip((error / (0.9 * ENOUGH * tol)) ** (1 / max(rate, 0.3)), *GROWTH)
    return min(int(growth * count), MOST_MEMBERS, MOST_ENTRIES // size)
