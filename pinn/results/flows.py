"""Which fields of a solution are the velocity of a flow."""

from collections.abc import Sequence

import numpy as np

from ..core.errors import ProblemError, choices
from ..problem.problem import Problem
from ..spaces.model import Model
from .evaluation import outputs_at

COMPONENTS, PRESSURES = {"x": "u", "y": "v", "z": "w"}, ("p", "P", "pressure")
SOLENOIDAL = 0.05  # the largest divergence of a flow without a pressure, over its gradient


def velocity(problem: Problem, model: Model) -> list[int] | None:
    """The output along each axis of space: of u, v and w if they flow, else of the first vector."""
    dimension = len(problem.domain.space)
    vectors = [f.name for f in problem.fields if f.shape == (dimension,) and not f.complex]
    if dimension not in (2, 3):
        return None
    return loose_velocity(problem, model) or (components(problem, vectors[:1]) if vectors else None)


def loose_velocity(problem: Problem, model: Model) -> list[int] | None:
    """Of u, v and w, unless they look like something else, such as two concentrations."""
    domain = problem.domain
    names = [COMPONENTS.get(domain.labels[axis], "") for axis in domain.space]
    if not set(names) <= set(problem.outputs):  # other axes take them in order
        names = list(COMPONENTS.values())[: len(domain.space)]
    if len(domain.space) not in (2, 3) or not set(names) <= set(problem.outputs):
        return None
    columns = components(problem, names)
    points = domain.interior().spread(128, len(domain.axes))[0]
    absent = problem.absent(points)[:, columns]
    if (absent != absent[:, :1]).any():  # one quantity in two materials
        return None
    if set(PRESSURES) & set(problem.outputs):
        return columns
    lengths = 1e-3 * (domain.upper - domain.lower)
    slopes = []
    for axis in domain.space:
        step = lengths * (np.arange(len(lengths)) == axis)
        change = outputs_at(model, points + step) - outputs_at(model, points - step)
        slopes.append(change[:, columns] / lengths[axis])
    divergence = np.einsum("ipi->p", slopes)
    return columns if np.linalg.norm(divergence) < SOLENOIDAL * np.linalg.norm(slopes) else None


def components(problem: Problem, names: Sequence[str]) -> list[int]:
    """The outputs that these fields or components stand for, one for each axis of space."""
    known = {name: [i] for i, name in enumerate(problem.outputs)}
    known |= {name: columns.ravel().tolist() for name, columns in problem.columns.items()}
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise ProblemError(f"{name!r} is not a field. {choices(name, known)}")
    columns = [column for name in names for column in known[name]]
    if len(columns) != len(problem.domain.space):
        raise ProblemError(
            f"a velocity needs a component for each of the {len(problem.domain.space)} axes of "
            f"space, but {', '.join(names)} has {len(columns)}. Name a vector, or as in ('u', 'v')."
        )
    return columns
