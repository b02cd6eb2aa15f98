"""Allowances for what the step misses, as it sees only the changes that the weights can make."""

import numpy as np

from .equation import ErrorEquation

SMOOTH_RATE = 1 / 3  # error per unit of a smooth scaled residual: 0.2 for Poisson, 0.6 for u′ = f


def smooth_leftover(equation: ErrorEquation, left: np.ndarray) -> float:
    """The least error, over the fields' scales, that goes with the residuals that the step left.

    The step's own rate of error per residual is no guide if what it leaves is smooth. Then the
    network cannot make the missing field: it is tiny, say, or the field is that of a thin wire.
    """
    count = len(equation.state.setup.system.equations)
    parts = zip(equation.state.residuals[:count], equation.by_group(left), strict=False)
    smooth = [_smooth_part(points, weights, rows) for (points, weights, _), rows in parts]
    return SMOOTH_RATE * float(np.linalg.norm(smooth))


def _smooth_part(points: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> float:
    """The size of the part that is quadratic along the axes, times its share of the squares."""
    points, rows = (array.reshape(weights.size, -1).astype(float) for array in (points, rows))
    if not 0 < (total := np.sum(rows**2)) < np.inf:
        return 0.0
    x = (points - points.mean(axis=0)) / np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1)
    basis = np.hstack([np.ones((len(x), 1)), x, x**2]) * weights.reshape(-1, 1)
    size = np.linalg.norm(basis @ np.linalg.lstsq(basis, rows)[0])
    return float(size**3 / total)


def without_spikes(equation: ErrorEquation, residuals: np.ndarray) -> float:
    """The sum of squares. A spike between the points is easy to remove, and proves nothing."""
    kinds, groups = ("interior", "boundary", "interface"), equation.state.setup.system.groups
    sampled = np.array([g.kind in kinds and not g.region.count for g in groups for _ in g.rows])
    squares, is_sampled = residuals**2, sampled[equation.rows]
    most = np.quantile(squares[is_sampled], 0.995)
    return float(np.where(is_sampled, np.minimum(squares, most), squares).sum())


def initial_defect(
    equation: ErrorEquation, left: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """A change of the weights that stands for initial values too fine for the step to mend.

    Diffusion soon forgets such a defect, but waves keep it. Noise in the initial values, as fine
    as the weights can follow and scaled to the size of the defect, shows what becomes of it.
    """
    setup = equation.state.setup
    groups, time = setup.system.groups, setup.problem.domain.time
    starts = [g.kind == "section" and time in g.region.fixed for g in groups for _ in g.rows]
    defect = np.where(np.array(starts)[equation.rows], left, 0)
    if not defect.any() or setup.structure.is_diffusive:
        return np.zeros(())
    sizes = np.sqrt(
        np.bincount(equation.rows, defect**2) / np.bincount(equation.rows, equation.weights**2)
    )
    noise = (
        random.choice([-1.0, 1.0], len(left))
        * np.nan_to_num(sizes)[equation.rows]
        * equation.weights
    )
    change, after = equation.solve(noise)
    return change * np.linalg.norm(defect) / np.linalg.norm((after - noise)[noise != 0])
