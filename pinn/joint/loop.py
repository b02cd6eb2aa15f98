"""The Gauss–Newton method on the unknowns alone, with each experiment solved for their values.

That is variable projection (Golub and Pereyra, 1973): the fields never leave the solutions of their
equations. They are coarse until the fit is near its end, and then each experiment is refined for as
long as its error counts, in its own fields or in the unknowns.
"""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..core import clock
from ..core.threads import one_thread
from ..estimate.noise_floor import NEGLIGIBLE
from ..local.endings import EARLY, OUT_OF_STEPS, STOPPED, Stop, stop_for
from ..local.limits import Exhausted, Unsuited
from ..local.loop import AIM, SECOND_AIM
from ..local.newton import LONGEST
from ..results.decisions import Row
from ..spaces.model import Model
from .experiment import Experiment, Trial, refined
from .fitted import Fitted
from .responses import responses_of, true_misfits
from .shared import Shared

COARSE = 1e-2  # the first level of the fields' errors, and a step that is near the end
SETTLED = 0.1  # of tol: a step that is not worth taking
TIGHTENING = 100.0  # of a level, at once
SHORTENING, MOST_SHORTENINGS = 3.0, 8
MOST_STEPS = 100


@dataclasses.dataclass
class Search:
    """The experiments that have data come first."""

    shared: Shared
    experiments: Sequence[Experiment]
    earlier: Sequence[Model | None]
    tol: float
    budget: tuple[float, float]  # the most steps, and the deadline
    steps: int = 0
    decisions: list[Row] = dataclasses.field(default_factory=list)
    _radius: float = LONGEST / 2  # of the region in which steps are trusted
    _levels: np.ndarray = dataclasses.field(init=False)  # by experiment, of its fields' error
    _is_near: bool = False  # its end

    def __post_init__(self) -> None:
        self._levels = np.full(len(self.experiments), max(self.tol, COARSE))

    @one_thread()
    def run(self, report: Callable[[Fitted], bool]) -> tuple[Fitted, str]:
        """The last fit and the status. `report` stops it by returning True."""
        count, positions = (
            sum(not e.is_prediction for e in self.experiments),
            np.zeros(self.shared.size),
        )
        self.decide(
            "start", f"local networks, with the data of {count} experiment{'s' * (count > 1)}"
        )
        fitted = self._joined(Fitted(self.shared, positions, [], [], []), count)
        if any(own.positions.any() for own in fitted.trials):
            fitted = self._agreed(fitted)
        try:
            while not (stop := STOPPED if report(fitted) else self._ending(fitted)):
                with clock.Clock().until(self.budget[1]):
                    clock.check()
                    fitted = self._next(fitted)
        except EARLY as error:
            stop = stop_for(error)
        self.decide("stop", stop[1])
        return self._joined(fitted, len(self.experiments)), stop[0]

    def decide(self, action: str, reason: str) -> None:
        self.decisions.append(Row(self.steps, action, reason))

    def _ending(self, fitted: Fitted) -> Stop | None:
        every = range(len(self.experiments))
        is_whole = len(fitted.trials) == len(every) and self._is_settled(fitted)
        if is_whole and all(fitted.meets(i, SECOND_AIM * self.tol) for i in every):
            return "converged", f"the errors meet {self.tol:g}, or are far below the noise"
        return OUT_OF_STEPS if self.steps >= self.budget[0] else None

    def _is_settled(self, fitted: Fitted) -> bool:
        """Whether the step is small beside `tol`, the numerical error or the standard errors."""
        fit, step = fitted.moving, fitted.step
        least = max(SETTLED * self.tol, fitted.effect(fitted.error - step) / 2)
        gain = np.linalg.norm(fit.slopes @ step * fit.weights)
        return fitted.effect(step) <= least or bool(gain < SETTLED * NEGLIGIBLE)

    def _next(self, fitted: Fitted) -> Fitted:
        if fitted.effect(fitted.step) < COARSE or self._is_settled(fitted):
            if len(fitted.trials) < len(self.experiments):
                fitted = self._joined(fitted, len(self.experiments))
            self._tighten(fitted)
        if self.steps >= MOST_STEPS:
            raise Exhausted(f"the unknowns have not settled in {self.steps} steps")
        for _ in range(MOST_SHORTENINGS):
            step, length = fitted.shortened(self._radius)
            try:
                moved = self._moved(fitted, step, must_gain=not self._is_settled(fitted))
            except Unsuited as error:
                self._radius, reason = length / SHORTENING, str(error)
                self.decide("shorten", reason)
                continue
            self._radius, self.steps = min(max(self._radius, 2 * length), LONGEST), self.steps + 1
            return moved
        raise Exhausted(f"even the shortest step failed: {reason}")

    def _tighten(self, fitted: Fitted) -> None:
        """The levels of the experiments that cause most of the numerical error."""
        tol, levels = self.tol, self._levels.copy()
        own = np.array([trial.last.error for trial in fitted.trials])
        blame = np.maximum(own, [fitted.effect(share) for share in fitted.shares])
        is_met = all(fitted.meets(i, SECOND_AIM * tol) for i in range(len(own)))
        if self._is_near and not is_met and self._is_settled(fitted) and (levels <= tol).all():
            is_stalled = np.array([trial.is_stalled for trial in fitted.trials])
            is_chosen = (blame >= min(blame.max() / 3, AIM * tol)) & ~is_stalled
            if not is_chosen.any():
                raise Exhausted("refining no longer lowers the error of the fields")
            lower = np.minimum(levels, own / AIM) / (blame / (AIM * tol)).clip(2, TIGHTENING**0.5)
            levels[is_chosen] = lower[is_chosen]
        elif not is_met:
            levels = np.minimum(levels, np.maximum(tol, levels / TIGHTENING))
        if (levels < self._levels).any():
            self.decide(
                "refine",
                f"the fields' errors are to be under {levels.min():.1e} to {levels.max():.1e}",
            )
        self._levels, self._is_near = levels, True

    def _moved(self, fitted: Fitted, step: np.ndarray, must_gain: bool) -> Fitted:
        positions, trials = fitted.positions + step[: len(fitted.positions)], []
        for (experiment, old), part, level in zip(
            _pairs(fitted), fitted.moving.parts, self._levels, strict=False
        ):
            shares = step.copy()
            shares[experiment.places] = positions[experiment.places] - old.positions
            given = positions[experiment.places], part.along(shares).weights, level
            with _named(experiment):
                trials.append(experiment.tried(old, *given, math.inf if self._is_near else 0.0))
        if must_gain and not _has_gained(fitted, step, trials):
            raise Unsuited("the misfit would grow")
        responses = []
        for i, experiment in enumerate(fitted.experiments):
            with _named(experiment):
                trials[i] = refined(trials[i], self._levels[i], self.budget[1])
                responses.append(responses_of(experiment, trials[i]))
        return Fitted(self.shared, positions, fitted.experiments, trials, responses)

    def _joined(self, fitted: Fitted, count: int) -> Fitted:
        """With so many of the experiments."""
        trials, responses = list(fitted.trials), list(fitted.responses)
        for i, experiment in list(enumerate(self.experiments))[len(trials) : count]:
            given = fitted.positions[experiment.places], self.earlier[i], self._levels[i]
            with _named(experiment):
                trials.append(experiment.started(*given, self.budget[1]))
                responses.append(responses_of(experiment, trials[-1]))
        return Fitted(self.shared, fitted.positions, self.experiments[:count], trials, responses)

    def _agreed(self, fitted: Fitted) -> Fitted:
        """From the values that experiments found alone, to those that suit them all."""
        places = np.concatenate([own.places for own in fitted.experiments])
        totals = np.bincount(
            places, np.concatenate([own.positions for own in fitted.trials]), self.shared.size
        )
        counts = np.bincount(places, minlength=self.shared.size)
        fitted = dataclasses.replace(
            fitted, positions=np.where(counts, totals / counts.clip(1), fitted.positions)
        )
        self.decide("agree", "each history was first fitted alone")
        with contextlib.suppress(Unsuited):
            return self._moved(fitted, fitted.shortened(self._radius)[0], must_gain=False)
        return self._moved(fitted, 0 * fitted.step, must_gain=False)


def _has_gained(fitted: Fitted, step: np.ndarray, trials: Sequence[Trial]) -> bool:
    """In the sum of squares; or, for a whole step, in the length of the next (Deuflhard, 2004)."""
    fit = fitted.moving
    before, after = fitted.richer.misfits, np.concatenate([*map(true_misfits, trials)])
    if np.linalg.norm(after * fit.weights) < np.linalg.norm(before * fit.weights):
        return True
    left = fit.inverse @ np.concatenate([own.last.misfits for own in trials])
    return step is fitted.step and fitted.effect(left) < fitted.effect(step) / 2


def _pairs(fitted: Fitted) -> list[tuple[Experiment, Trial]]:
    return list(zip(fitted.experiments, fitted.trials, strict=True))


@contextlib.contextmanager
def _named(experiment: Experiment) -> Iterator[None]:
    try:
        yield
    except Unsuited as error:
        raise Unsuited(f"in {experiment.label}, {error}" if experiment.label else error) from None
