"""A solve by marching: again with a smaller error in each step, until the whole meets `tol`."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.threads import one_thread
from ..local.endings import EARLY, OUT_OF_STEPS, STOPPED, converged, stop_for
from ..local.estimate import UNRESOLVED
from ..local.limits import Exhausted
from ..results.decisions import Row
from .estimate import Estimate
from .march import Marcher
from .meshes import Mesher
from .plan import Evolution
from .records import TIGHTEST, March

# Of tol: the first level, the error that a later march aims at, and one that is small enough.
FIRST, AIM, ENOUGH = 0.3, 0.4, 0.9
LOOSEST = 1e-3  # level; a march with a larger one may lose its way
EXPECTED = 0.3  # of a field's scale: its spread, until that is known
SLIGHT_PRESSURE = 0.1  # of that, since most of a flow may be slower than what drives it
MOST_TIGHTENING, LEAST_TIGHTENING = 1e-3, 0.5
GAIN = 1.5  # by which two more marches must lower the estimate
ROUND_SHARE, ROUND_STEPS = 0.1, 50  # of the span, or else so many
TELLING = 0.2  # of the span: enough to judge the sizes of the fields by
HOPELESS = 2.0  # times tol
LATE = 0.6  # of the span: a march that is worth finishing, whatever its error
CROWD = 600  # boxes of a plane, before any is halved for its error
MOST_WEIGHTS = 10**8  # of one march, which take about 5 GB while they become a network
# Of those: the share after which a march foretells the rest, and one that leaves no room to refine.
SPENT, FULL = 0.01, 0.25
LAST_RESORT = 1e-2  # the level past which a march is not loosened to fit

Report = Callable[[Marcher, Estimate | None], bool]


@dataclasses.dataclass
class Progress:
    """All that a checkpoint needs."""

    march: March
    decisions: list[Row]
    best: March | None = None  # of the whole ones before it
    errors: list[float] = dataclasses.field(default_factory=list)  # of each of those
    steps: int = 0
    is_loosened: bool = False  # so that the first whole march fits into `MOST_WEIGHTS`

    def decide(self, action: str, reason: str) -> None:
        self.decisions.append(Row(self.steps, action, reason))


class Ending(NamedTuple):
    found: Estimate
    progress: Progress
    status: str


def begin(plan: Evolution, tol: float) -> Progress:
    scales = plan.by_output(np.sqrt(plan.by_field(plan.structure.scales.scale**2)))
    for *_, velocities in plan.structure.saddles:  # a cross-flow may grow from nothing
        scales = np.where(velocities, scales.max(initial=0, where=velocities), scales)
    scales = scales * np.where(plan.structure.multipliers, SLIGHT_PRESSURE, 1)
    level = float(np.clip(FIRST * tol, TIGHTEST, LOOSEST))
    march = March(level, EXPECTED * scales, len(plan.materials.axes), plan.is_flow)
    if march.dimension == 2 and not plan.is_flow:
        march.is_crowded = len(Mesher(plan, march.degree).first.leaves) > CROWD
        march.has_fronts = not (plan.form.is_linear or plan.has_switches or march.is_crowded)
    return Progress(march, [Row(0, "start", f"local networks, marched in time {_how(march)}")])


@one_thread()
def solve(
    plan: Evolution,
    progress: Progress,
    tol: float,
    budget: tuple[float, float],
    report: Report = lambda *_: False,
) -> Ending:
    """`budget` is the most steps and the deadline. After each round `report` gets the present march
    and the best of the whole ones, and stops the solve by returning True.
    """

    def watch() -> None:
        if time.perf_counter() > budget[1]:
            raise TimeoutError

    best = Estimate.of(Marcher(plan, progress.best, watch)) if progress.best else None
    marcher = Marcher(plan, progress.march, watch)
    try:
        while not (stop := _marched(marcher, best, progress, tol, budget[0], report)):
            if progress.march is marcher.march:
                before, best = best, _better(found := Estimate.of(marcher), best, tol)
                best = _better(found := found.with_totals(tol, watch), before, tol)
                if stop := STOPPED if report(marcher, best) else decide(progress, found, tol):
                    break
                _tighten(progress, found, best, tol)
            marcher = Marcher(plan, progress.march, watch)
    except EARLY as error:
        place = plan.when(marcher.march.fronts[-1].time)
        stop = stop_for(error, f" at {place}")
        # No other method would see a switch on the fields that has stopped the steps.
        is_final = (
            marcher.has_blown_up or marcher.has_parted or plan.has_switches and progress.steps
        )
        if isinstance(error, Exhausted) and not (best or is_final):
            raise Exhausted(f"a march ends early: {stop[1]}") from None
    progress.decide("stop", stop[1])
    return Ending(best or Estimate.of(marcher), progress, stop[0])


def _marched(
    marcher: Marcher,
    best: Estimate | None,
    progress: Progress,
    tol: float,
    most_steps: float,
    report: Report,
) -> tuple[str, str] | None:
    """The status and the reason, if the solve ends. It may give up this march for a new one."""
    march, count = marcher.march, len(marcher.march.steps)
    share = float(np.ptp(marcher.reached)) / marcher.plan.span
    while not marcher.is_done:
        if progress.steps >= most_steps:
            return OUT_OF_STEPS
        if marcher.weights > MOST_WEIGHTS:
            return "stalled", f"its history would need more than {MOST_WEIGHTS:,} weights"
        reached = float(np.ptp(marcher.reached)) / marcher.plan.span
        if best is None and reached <= LATE and (factor := _loosening(marcher, reached)) > 1:
            progress.is_loosened = True
            _restart(progress, factor, False, f"it would need over {MOST_WEIGHTS:,} weights")
            break
        # A report costs as much as all the steps so far, so they grow rarer.
        if reached - share >= ROUND_SHARE or len(march.steps) >= 1.2 * count + ROUND_STEPS:
            share, count = reached, len(march.steps)
            is_early = ROUND_SHARE <= share <= LATE and not _is_tightest(march)
            is_early &= best is not None or not progress.is_loosened
            if is_early and (expected := marcher.control.forecast()) > tol:
                factor = max(AIM * tol / expected, MOST_TIGHTENING)
                _restart(progress, factor, False, "its error is adding up")
                break
            is_telling = is_early and share >= TELLING and not progress.errors
            if is_telling and march.dimension > 1 and _rescaled(progress, marcher, tol):
                break
            if report(marcher, best):
                return STOPPED
        try:
            marcher.step()
        except Exhausted:
            if marcher.has_blown_up or not marcher.has_parted or _is_tightest(march):
                raise
            _restart(progress, MOST_TIGHTENING, True, "it has lost its way")
            break
        progress.steps += 1
    return None


def _rescaled(progress: Progress, marcher: Marcher, tol: float) -> bool:
    """Whether it starts again, since a field that is far smaller than expected will miss `tol`."""
    march, (spreads, errors) = progress.march, marcher.control.outlook()
    loose = np.fmin(spreads / march.spreads, 1)
    if not ((errors > HOPELESS * tol) & (loose < 1 / HOPELESS)).any():
        return False
    loose = np.where(errors > 0, loose, 1)
    factor = float(np.clip(AIM * tol / (errors * loose).max(), MOST_TIGHTENING, 1))
    progress.march = march.tightened(factor, loose * march.spreads, False)
    reason = "a field is smaller than expected"
    progress.decide("restart", f"{reason}; it marches again {_how(progress.march)}")
    return True


def _loosening(marcher: Marcher, reached: float) -> float:
    """By which the level must rise for all of the time to fit, since a rough answer for the whole
    is worth more than a fine one for the start. Waves keep their detail, and so their cost.
    """
    march, plan = marcher.march, marcher.plan
    if plan.structure.is_diffusive or marcher.weights < SPENT * MOST_WEIGHTS:
        return 1.0
    size = max(abs(march.fronts[-1].size), march.steps[-1].upper - march.steps[-1].lower)
    rest = (1 - reached) * plan.span / size * march.steps[-1].error.size
    excess = min(marcher.weights + rest, marcher.weights / reached) / MOST_WEIGHTS
    return min(2 * excess**2, 10, LAST_RESORT / march.level) if excess > 1 else 1.0


def _restart(progress: Progress, factor: float, was_lost: bool, reason: str) -> None:
    progress.march = progress.march.tightened(factor, progress.march.spreads, was_lost)
    progress.decide("restart", f"{reason}; it marches again {_how(progress.march)}")


def _better(new: Estimate, old: Estimate | None, tol: float) -> Estimate:
    """Of two that have both lost their way, as in chaos, the later keeps it for longer."""
    return min(new, old or new, key=lambda own: (not own.meets(tol), min(own.error, UNRESOLVED)))


def decide(progress: Progress, found: Estimate, tol: float) -> tuple[str, str] | None:
    """The status and the reason, if the solve ends."""
    errors = [*progress.errors, found.error]
    if found.meets(tol if min(progress.errors, default=math.inf) <= tol else ENOUGH * tol):
        return converged(found.error, tol)
    if progress.is_loosened and found.marcher.weights > FULL * MOST_WEIGHTS:
        return "stalled", f"a finer history would need more than {MOST_WEIGHTS:,} weights"
    if _is_tightest(progress.march):
        return "stalled", "its steps are as accurate as rounding allows"
    if len(errors) > 2 and max(errors[-3:]) < UNRESOLVED and errors[-3] < GAIN * min(errors[-2:]):
        return "stalled", "two more marches have hardly lowered the estimate"
    return None


def _tighten(progress: Progress, found: Estimate, best: Estimate, tol: float) -> None:
    """A field whose spread was less than expected has been too loose by as much already."""
    plan, march = found.marcher.plan, progress.march
    spreads = plan.by_output(np.array(list(found.spreads.values())))
    loose = np.fmin(spreads / march.spreads, 1)
    fields = plan.by_output(np.array([found.relative[name] for name in found.spreads]))
    others = found.error * loose.min() if found.error > fields.max() else 0
    factor = AIM * tol / max(np.nan_to_num(fields * loose, nan=math.inf).max(), others)
    most = LEAST_TIGHTENING if progress.errors else 1
    factor = float(np.clip(factor, MOST_TIGHTENING, most))
    progress.march = march.tightened(factor, loose * march.spreads, found.worst > UNRESOLVED)
    progress.best, progress.errors = best.marcher.march, [*progress.errors, found.error]
    progress.decide(
        "refine", f"the estimate is {found.error:.1e}; it marches again {_how(progress.march)}"
    )


def _is_tightest(march: March) -> bool:
    return march.level <= 10 * TIGHTEST


def _how(march: March) -> str:
    return f"with {march.stages} stages and an error of {march.level:.0e} a step"
