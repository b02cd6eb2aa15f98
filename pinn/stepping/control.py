"""How large an error each step of a march may make, and how long the next one is."""

import dataclasses
import math

import numpy as np

from ..local.estimate import spreads_of
from ..local.outline import GRADING, PATCH_GRADING
from .indicators import Trial
from .plan import Evolution
from .records import Front, March, Step, moments
from .stages import Span

LONGEST = 1 / 8  # of the span: a step between whose stages only a narrow feature could hide
SAFETY, MOST_GROWTH, MOST_SHRINKING = 0.85, 4.0, 0.1
WORTH = 1.3  # the least growth of a step that pays for new factors
QUIET = 0.01  # of the squared error allowed: one that may be noise, which no step would lower
HARD = 14  # iterations, after which a step does not grow
EARLY = 6.0  # the span over the time after a jump in which diffusion may have larger errors
UNGIVEN = 10.0  # by which a first pressure has less, since that at the start is extrapolated
INHERITED = 1.5  # times the level: an error that no one step has made
FEW, MOST_POWER = 8, 2  # steps that tell no trend; and the fastest that is believed
GROWING = 2.0  # the ratio of a later spread to an earlier one
ROUNDING = 2e-14
SETTLED = 1e-2  # of a step's error: that of its iteration
CONSTRAINED = 1e-4  # of that, since a constraint of a higher index magnifies it


@dataclasses.dataclass(eq=False)
class Control:
    plan: Evolution
    march: March

    def __post_init__(self) -> None:
        self._sums = np.zeros((3, len(self.march.spreads)))  # of 1, u and u² over the time
        for step in self.march.steps:
            self.count(step)

    def count(self, step: Step) -> None:
        self._sums += self._sum(step.upper - step.lower, *step.moments[0])

    def end(self, front: Front) -> float:
        """Of the next step. Those up to a break are alike, so that they share their factors."""
        plan, way = self.plan, math.copysign(1, front.size)
        ahead = plan.breaks[way * plan.breaks > way * front.time]
        stop = float(ahead[0 if way > 0 else -1])
        # Steps are graded towards narrow features, as boxes are.
        first, last = (own[:, plan.time] for own in plan.materials.uncut[:2])
        widths, gaps = last - first, np.maximum(first - front.time, front.time - last).clip(0)
        is_ahead = way * (first - front.time) > 0
        near = (PATCH_GRADING * widths + GRADING * gaps) / (1 + GRADING * is_ahead)
        limits = np.maximum(near, PATCH_GRADING * widths)[widths > 0]
        size = min(abs(front.size), limits.min(initial=LONGEST * plan.span))
        count = math.ceil(abs(stop - front.time) / size - 1e-6)
        return stop if count <= 1 else front.time + (stop - front.time) / count

    def of_iteration(self, span: Span, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By output, the error that is wanted of it, and one that will do if it stalls.

        Unlike the errors of the rule, these add up over the steps.
        """
        rates, level = self.plan.rates, self.march.level
        is_constrained = not (rates + self.plan.structure.multipliers).all()
        levels = SETTLED * level * np.where((rates > 0) & is_constrained, CONSTRAINED, 1)
        noise = np.maximum(levels * self._units(sizes, self._sums), ROUNDING * sizes)
        share = np.clip(abs(span.size) / self.plan.span / SETTLED, 1e-6, 1)
        return noise * np.where(rates, share, 1), noise

    def allowed(self, front: Front, end: float, trial: Trial) -> np.ndarray:
        """By output, the mean square of a step's error."""
        mean, deviation = moments(trial.mesh, trial.series[1])
        sizes, sums = np.hypot(mean, deviation), self._sum(abs(trial.size), mean, deviation)
        usual = (self.march.level * self._units(sizes, self._sums + sums)) ** 2
        # A flow carries its errors on, and may magnify them, but not those of its pressure. A mean
        # absolute error has more room.
        is_forgetful = trial.is_singular.any() or not self.plan.is_flow
        is_forgetful |= self.plan.structure.multipliers
        slack = self._slack(front, end) ** (is_forgetful + 1 * trial.is_singular)
        if front.time in self.plan.breaks and not trial.is_singular.any():
            slack = np.maximum(slack / np.where(self.plan.structure.multipliers, UNGIVEN, 1), 1)
        return np.asarray(np.maximum(slack * usual, (5 * ROUNDING * sizes) ** 2))

    def growth(self, trial: Trial, allowed: np.ndarray) -> float:
        """The next step over this one."""
        excess = np.nan_to_num((trial.in_time / allowed).sum(), nan=np.inf) + 1e-300
        growth = np.clip(SAFETY * excess ** (-0.5 / self.march.stages), MOST_SHRINKING, MOST_GROWTH)
        growth = max(growth, WORTH * (excess < QUIET))
        is_hard = max(own.iterations for own in trial.solved) > HARD
        is_kept = excess <= 1 and growth > (1 + SAFETY) / 2 and (growth < WORTH or is_hard)
        # A flow's shear may bound every step, and each that passed the bound would be done twice.
        most = max(SAFETY * trial.room, 1.0) if self.plan.is_flow else math.inf
        return min(1.0 if is_kept else float(growth), most)

    def forecast(self) -> float:
        """The error of the whole, if it is adding up and goes on as a power of the time; else 0."""
        steps = self.march.steps
        durations = np.array([own.upper - own.lower for own in steps])
        shares = np.cumsum(durations) / self.plan.span
        units = self._spreads(self._sums)
        squares = ((np.array([own.moments[2] for own in steps]) / units) ** 2).sum(axis=(1, 2))
        ends = shares[-1] * np.array([0, 0.25, 0.5, 1])
        totals = np.interp(ends, np.r_[0, shares], np.cumsum(np.r_[0, squares * durations]))
        first, before, now = np.sqrt(np.diff(totals) / np.diff(ends) / self.plan.span)
        # A flow's grows only until its eddies have their full size.
        if (
            len(steps) < FEW
            or self.plan.is_flow
            or not now > max(INHERITED * self.march.level, first, before)
        ):
            return 0.0
        power = math.log2(min(now / (before + 1e-300), 2**MOST_POWER))
        return float(now * (0.75 * shares[-1]) ** -power / math.sqrt(2 * power + 1))

    def outlook(self) -> tuple[np.ndarray, np.ndarray]:
        """By output, its field's spread and relative error in the whole march, if the later half of
        the time so far is like the rest. The error is zero for a field that is still growing.
        """
        plan, steps = self.plan, self.march.steps
        durations = np.array([own.upper - own.lower for own in steps]) / plan.span
        each, share = np.array([own.moments for own in steps]), durations.sum()
        late = np.diff((np.cumsum(durations) - share / 2).clip(0), prepend=0) / (share / 2)

        def spreads(shares: np.ndarray) -> np.ndarray:
            shares = np.tile(shares[:, None], each.shape[3])
            return np.array(list(spreads_of(plan, shares, each[:, 0], each[:, 1]).values()))

        found = spreads(whole := durations + (1 - share) * late)
        errors = np.sqrt(plan.by_field(whole @ (each[:, 2] ** 2).sum(axis=1))) / found
        errors *= found < GROWING * spreads(2 * durations / share - late)
        return plan.by_output(found), plan.by_output(errors) * ~plan.structure.multipliers

    def _slack(self, front: Front, end: float) -> float:
        """Diffusion soon forgets the detail of a jump, and the time just after one counts little.

        So a squared error may then go as one over that time, which adds only a logarithm to the
        total.
        """
        plan, behind = self.plan, (end - self.plan.breaks) * math.copysign(1, front.size)
        if not plan.structure.is_diffusive:
            return 1.0
        since = behind[behind > 0].min() * (1 if front.time in plan.breaks else EARLY)
        return float(max(1, plan.span / ((len(plan.breaks) - 1) * since)))

    def _units(self, sizes: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """By output, what its error is measured against. A small value may yet grow."""
        units = self._spreads(sums)
        return units if self.plan.materials.axes else sizes.clip(self.march.small * units, units)

    def _spreads(self, sums: np.ndarray) -> np.ndarray:
        """As expected, or else the least that they can be after the time so far."""
        plan, (duration, first, second) = self.plan, sums
        least = plan.by_field((second - first**2 / duration.clip(1e-300)).clip(0) / plan.span)
        return np.maximum(self.march.spreads, plan.by_output(np.sqrt(least)))

    def _sum(self, duration: float, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        about = mean - self.plan.structure.scales.offset
        return duration * np.array([1 + 0 * about, about, about**2 + deviation**2])
