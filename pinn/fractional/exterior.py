"""What `fractional_laplacian` asks of the walls: all that it acts on must be zero there."""

import numpy as np

from ..core.errors import ProblemError
from ..notation.expression import Expression
from ..notation.fractional import RIESZ
from .terms import TRIALS, Terms

ZERO = 1e-9  # of the change that fields of the usual size make
SHIFT = "For a constant c outside, solve for v = u − c."


def rows_beyond_gates(wall: Terms, is_gated: np.ndarray) -> np.ndarray:
    """The rows of a boundary group, less those that only say that *gated* outputs are zero."""
    used = wall.entering(wall.rows)
    is_own = ~used[:, ~is_gated].any(axis=(1, 2)) & used.any(axis=(1, 2))
    sample = wall.group.region.spread(TRIALS, len(wall.structure.problem.inputs))
    is_wrong = used[:, is_gated, 1:].any(axis=(1, 2)) | is_own & _is_off(wall, wall.rows, *sample)
    for row in np.flatnonzero(is_wrong):
        raise ProblemError(
            f"{wall.names[row]}: fractional_laplacian extends its field by zero outside the "
            f"domain, so the only condition that it can take is a Dirichlet value of 0. {SHIFT}"
        )
    return np.flatnonzero(~is_own)


def require_vanishing(equations: Terms) -> None:
    """Each operand of a fractional Laplacian must be zero on the walls where its fields are."""
    domain = equations.structure.problem.domain
    if not (operators := [own for own in equations.operators if own.kind == RIESZ]):
        return
    in_space = [bool(set(order) - {domain.time}) for order in equations.orders]
    is_wrong = equations.entering(equations.operands)[..., in_space].any(axis=(1, 2))
    is_wrong |= _is_off(
        equations, equations.operands, *domain.boundary().spread(TRIALS, len(domain.axes))
    )
    if any(is_wrong[own.entries].any() for own in operators):
        raise ProblemError(
            "In an equation, fractional_laplacian takes an expression that is zero where its "
            f"fields are, and that has no derivative in space, such as u or k * u. {SHIFT}"
        )


def _is_off(
    terms: Terms, expression: Expression, points: np.ndarray, tags: np.ndarray
) -> np.ndarray:
    """By row: whether it is not zero for fields that are."""
    structure, jets = terms.structure, np.zeros((len(points), len(terms.orders), terms.width))
    values, scale = structure.varied_parameters(0.3), structure.scales.scale
    at_rest = np.nan_to_num(terms(expression, values, points, tags, jets)[0])
    jets[..., : len(scale)] = scale
    inner = terms.group.region.spread(len(points), points.shape[1])
    usual = np.nan_to_num(terms(expression, values, *inner, jets)[0])
    return np.asarray(np.abs(at_rest).max(axis=0) > ZERO * np.abs(usual).max(axis=0))
