"""Parts of a residual that say little of the error by their size alone."""

import numpy as np

from .equation import ErrorEquation
from .maps import DIRECTIONS

SCATTERINGS = 4 * DIRECTIONS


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


def scattered(equation: ErrorEquation, left: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Changes of the weights that show where a residual that no step removes causes error.

    Each answers that residual with random signs, as in the wild bootstrap (Wu, 1986). Their size
    means little, since the residual is smooth and the signs are not.
    """
    signs = random.choice([-1.0, 1.0], (SCATTERINGS, len(left)))
    return np.stack([equation.solve(own * left)[0] for own in signs])
