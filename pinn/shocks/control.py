"""Whether a solve by finite volumes ends, and if not, on which grid it goes on."""

import math

import numpy as np

from ..local.endings import Stop, converged
from . import estimate
from .answer import Answer, Progress
from .estimate import APART, Level
from .grid import Grid
from .history import MOST_WEIGHTS
from .plan import Plan
from .suitability import Refused

AIM = 0.9  # of tol
# How many times finer than the last a grid is: at least, after a near miss, otherwise, and at most.
LEAST_RATIO, NEAR_MISS, GOOD_RATIO, MOST_RATIO = 1.2, 1.8, 2.8, 8.0
SECOND = {1: 4.0, 2: 2.5, 3: 2.0}  # the same for the second grid, by the dimension of space
MOST_CELLS = {1: 2**18, 2: 2**22, 3: 2**22}
HOPELESS = 2.0  # times tol: the error that the finest grid would have at best
SMOOTH = 0.75  # the order at which the largest difference between cells falls, if nothing jumps


def first_grid(plan: Plan, progress: Progress) -> Grid:
    grid, most = _grid(plan, progress, 1), MOST_CELLS[len(plan.materials.axes)]
    if math.prod(grid.counts) * APART ** (2 * len(grid.counts)) > most:
        raise Refused(
            f"its narrowest feature or gap would need more than {most:,} equal cells. Widen that, "
            "or make the domain smaller."
        )
    return grid


def decide(plan: Plan, progress: Progress, tol: float, marches_left: float) -> Grid | Stop:
    """`marches_left` is how many like the last there is time for."""
    levels, answer, dimension = progress.levels, progress.answer, len(plan.materials.axes)
    if not (levels and answer):
        return first_grid(plan, progress)
    if (is_measured := len(levels) > 2) and answer.worst <= tol and levels[-1].stiffness <= 1:
        return converged(answer.worst, tol)
    least, fitting = LEAST_RATIO if is_measured else APART, _fitting(answer, dimension)
    is_stiff = levels[-1].stiffness > 1  # LeVeque and Yee (1990)
    if is_stiff and max(levels[-1].stiffness, least) > fitting:
        return "stalled", "its source acts faster than a wave crosses the smallest cell allowed"
    if fitting < least or is_measured and not is_stiff and answer.worst / fitting > HOPELESS * tol:
        best = answer.worst / max(fitting, 1)
        return "stalled", f"the largest grid that it may have would reach {best:.0e} at best"
    # A march that cannot end in time is wasted.
    if (affordable := (0.7 * marches_left) ** (1 / (dimension + 1))) < least:
        return "max_time", "a finer grid would take more than the time that is left"
    ratio = min(_wanted(levels, answer, tol, dimension), fitting, affordable)
    grid = _grid(plan, progress, levels[-1].fineness * ratio)
    figure = f"the estimate is {answer.worst:.1e}" if levels[1:] else "an estimate takes more grids"
    progress.decide("refine", f"{figure}; it marches again on {grid}")
    return grid


def is_smooth(plan: Plan, levels: list[Level]) -> bool:
    if len(levels) < 2:
        return False
    before, last = levels[-2:]
    is_level = last.steepest < 1e-6 * estimate.spreads_of(plan.structure, levels)
    falls = last.steepest < before.steepest * (last.spacing / before.spacing) ** SMOOTH
    return bool((falls | is_level).all())


def _grid(plan: Plan, progress: Progress, fineness: float) -> Grid:
    """A lone field needs no margin, since no wave of it goes back."""
    margins = progress.margins * (len(plan.structure.problem.outputs) > 1)
    reach = progress.speed * (plan.ends[1] - plan.ends[0]) / 2
    return Grid(plan.outline, fineness, margins, reach, progress.busy)


def _fitting(answer: Answer, dimension: int) -> float:
    """How many times finer a grid is within the limits. Leaves lie on surfaces alone."""
    cells = MOST_CELLS[dimension] / math.prod(answer.counts)
    leaves, blocks = (MOST_WEIGHTS / 2 / own for own in (answer.tiling.weights.size, answer.blocks))
    return float(min(min(cells, leaves) ** (1 / dimension), blocks ** (1 / (dimension + 1))))


def _wanted(levels: list[Level], answer: Answer, tol: float, dimension: int) -> float:
    """How many times finer the next grid should be. Small or uneven ratios blur the order."""
    if len(levels) < 2:
        return SECOND[dimension]
    aim = AIM * tol + 1e-30
    if levels[-1].stiffness > 1:
        needed = max(levels[-1].stiffness / AIM, GOOD_RATIO)
    elif len(levels) < 3:  # it hopes for nearly the first order
        ratio = levels[0].spacing / levels[1].spacing
        needed = max(
            (levels[1].distances / answer.spreads).max() / (ratio**0.8 - 1) / aim, GOOD_RATIO
        )
    else:
        orders = np.maximum(estimate.orders_of(levels) + estimate.DRIFT / 3, estimate.CONTACT)
        needed = max(*(answer.errors / aim) ** (1 / orders), answer.worst / aim, LEAST_RATIO)
    ratio = needed ** (1 / math.ceil(math.log(needed, MOST_RATIO)))
    return float(ratio if ratio < NEAR_MISS else max(ratio, min(GOOD_RATIO, SECOND[dimension])))
