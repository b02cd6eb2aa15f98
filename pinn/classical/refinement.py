"""Solving again, on finer grids and with tighter steps, until two runs agree."""

import math

import numpy as np

from ..core.errors import ProblemError
from .evolution import Evolution
from .grids import GAUSS, Elements, Fourier, Grid, NoSpace, graded
from .lines import Lines
from .start import State, starting_values
from .trajectory import Trajectory, march

MODES = (16, 32, 64, 128, 192, 256, 384)
ELEMENTS = (4, 8, 16, 24, 36, 54, 80, 120)
TIGHTEST = 1e-14  # tolerance of a step
# A step factorises dense matrices, so its work is the cube of the state's size.
MOST_STEPS, MOST_WORK = 200_000, 3e11
NEARLY_CONSTANT, CONSTANT_SPREAD = 1e-10, 0.1  # of a field's scale


def refine(
    evolution: Evolution, tol: float, known: State | None
) -> tuple[Trajectory, dict[str, float]]:
    """The last run, and by field how far it lies from the one before."""
    grid: Grid | None = _first_grid(evolution)
    tighten = 30 if evolution.space is None else 3
    tolerance, spread = max(min(tol, 1e-4) / 3, tighten * TIGHTEST), evolution.scales.scale
    best, failed = None, list[Trajectory]()
    errors = dict.fromkeys(evolution.problem.axes, math.inf)
    while grid is not None:
        x = grid.rule(2)[0]
        start = grid.fit(x, starting_values(evolution, x, known))
        run = march(Lines.of(evolution, grid), grid, start, tolerance, spread, _most_steps(grid))
        if run.reached < 1:
            # A coarse grid can fail on its own, but a true blow-up comes at the same time on all.
            same = bool(failed) and abs(run.reached - failed[-1].reached) <= 0.01 * run.reached
            failed.append(run)
            if same or len(failed) > 3 or not 0 < len(run.knots) < _most_steps(grid):
                break
        else:
            spread, failed = _spread(evolution, run), []
            if best is not None:
                errors = _differences(evolution, best, run, spread)
            best = run
        if max(errors.values()) <= tol or (evolution.space is None and tolerance <= TIGHTEST):
            break
        tolerance = max(tolerance / tighten, TIGHTEST)
        grid = _next_grid(evolution, run, spread, tol)
    # A run that got through counts for nothing if finer ones do not, unless it was confirmed.
    if best is None or (failed and max(errors.values()) > 0.01):
        raise _failure(evolution, failed[-1])
    return best, errors


def _most_steps(grid: Grid) -> int:
    return max(100, min(MOST_STEPS, int(MOST_WORK / sum(grid.sizes) ** 3)))


def _first_grid(evolution: Evolution) -> Grid:
    domain, outputs = evolution.problem.domain, len(evolution.time_orders)
    if evolution.space is None:
        return NoSpace(outputs)
    lower, upper = domain.lower[evolution.space], domain.upper[evolution.space]
    if all(evolution.periodic):
        return Fourier(lower, upper, MODES[0], outputs)
    return _elements(evolution, np.linspace(lower, upper, ELEMENTS[0] + 1))


def _elements(evolution: Evolution, edges: np.ndarray) -> Elements:
    return Elements(edges, tuple(evolution.space_orders.tolist()), evolution.periodic)


def _next_grid(
    evolution: Evolution, run: Trajectory, spread: np.ndarray, tol: float
) -> Grid | None:
    """None if it would cost too much."""
    grid, (times, weights) = run.grid, run.rule()
    roots = np.sqrt(weights)[:, None]
    if isinstance(grid, Fourier):
        # If the spectrum falls too slowly, as with a kink or a thin layer, elements do better.
        reach = grid.tail(roots * run.states(times), spread) ** (MODES[-3] / grid.modes)
        if grid.modes < MODES[2] or (reach < 100 * tol and grid.modes < MODES[-1]):
            modes = MODES[MODES.index(grid.modes) + 1]
            return _affordable(Fourier(grid.lower, grid.upper, modes, grid.outputs), run)
        edges = np.linspace(grid.lower, grid.upper, grid.sizes[0] // GAUSS + 1)
    elif isinstance(grid, Elements):
        edges = grid.edges
    else:
        return grid
    # Grading takes a few rounds, which are cheapest on few elements.
    least = len(edges) if isinstance(grid, Elements) else ELEMENTS[2]
    if (count := next((n for n in ELEMENTS if n >= least), None)) is None:
        return None
    edges = graded(
        edges, lambda x: roots[..., None] * _bounded(run.table(times, x) / spread), count
    )
    return _affordable(_elements(evolution, edges), run)


def _affordable(grid: Grid, run: Trajectory) -> Grid | None:
    return grid if 1.3 * len(run.knots) < _most_steps(grid) else None


def _spread(evolution: Evolution, run: Trajectory) -> np.ndarray:
    """Each output's standard deviation, or a part of its scale if it is constant."""
    (x, across), (times, along) = run.grid.rule(), run.rule()
    values, weights = run.table(times, x), np.outer(along, across)
    mean = np.tensordot(weights, values)
    unit = np.abs(values).max(axis=(0, 1)) + 1e-300  # so that squares cannot overflow
    deviation = unit * np.sqrt(np.tensordot(weights, ((values - mean) / unit) ** 2))
    deviation, scale = evolution.problem.shared(deviation), evolution.scales.scale
    constant = deviation < NEARLY_CONSTANT * np.maximum(np.abs(mean), 1e-3 * scale)
    return np.where(constant, CONSTANT_SPREAD * np.maximum(scale, np.abs(mean)), deviation)


def _differences(
    evolution: Evolution, coarse: Trajectory, fine: Trajectory, spread: np.ndarray
) -> dict[str, float]:
    (x, across), (times, along) = fine.grid.rule(2), fine.rule()
    gaps = _bounded((fine.table(times, x) - coarse.table(times, x)) / spread)
    errors = spread * np.sqrt(np.tensordot(np.outer(along, across), gaps**2))
    return {
        name: math.hypot(*errors[own.ravel()]) / math.hypot(*spread[own.ravel()])
        for name, own in evolution.problem.columns.items()
    }


def _bounded(values: np.ndarray) -> np.ndarray:
    """Safe to square, even from a run that blew up."""
    return np.clip(values, -1e99, 1e99)


def _failure(evolution: Evolution, run: Trajectory) -> ProblemError:
    name = evolution.problem.inputs[evolution.time]
    place = f"{name} = {evolution.start + run.reached * evolution.span:.6g}"
    if not len(run.knots):
        return ProblemError(
            f"no step could be taken from {place}. Check that the equations are finite there, and "
            "that with the boundary conditions they fix the highest time derivatives. If they "
            "have several roots, choose one with Field(guess=...)."
        )
    if len(run.knots) >= _most_steps(run.grid):
        return ProblemError(
            f"it had only reached {place} after {len(run.knots):,} steps. Shorten the interval "
            "with until=, loosen tol, or smooth a term that switches back and forth."
        )
    largest = np.abs(run.table(run.ends[-1:], run.grid.rule()[0])).max()
    return ProblemError(
        f"the steps shrank to nothing at {place}, where the fields reach {largest:.3g}. The "
        "solution blows up, forms a shock or leaves the range in which the equations are defined. "
        "Check their signs, or stop earlier with until=."
    )
