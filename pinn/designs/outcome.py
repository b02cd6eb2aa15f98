"""From the members of a family to the module that users get, and the map of its error."""

import math
from collections.abc import Sequence

import jax
import numpy as np

from ..core.errors import ProblemError
from ..core.trainable import pack
from ..estimate import ErrorMap
from ..problem.problem import Problem
from ..results.families import FamilyMap
from ..results.result import Result
from ..spaces.family import Family, stacked
from ..spaces.local import mosaics
from ..spaces.model import Branch, Model, Units
from ..spaces.morph import Morph
from ..spaces.wrappers import Physical
from .grid import Grid


def network_of(
    problem: Problem, grid: Grid, members: Sequence[Result], morph: Morph
) -> tuple[Model, FamilyMap]:
    """A member may have more outputs than the problem, as the adjoints of a control."""
    domain, first = problem.domain, members[0]
    columns = tuple(first.network.columns[first.problem.outputs.index(n)] for n in problem.outputs)
    values = np.array([list(grid.values(index).values()) for index in grid.indices])
    inputs = Units((domain.lower + domain.upper) / 2, (domain.upper - domain.lower) / 2)
    outputs = tuple(Units(*np.outer([0.0, 1.0], np.ones(field.size))) for field in problem.fields)
    axes, order = tuple(range(len(domain.axes))), tuple(range(len(columns)))

    def model(models: Sequence[Model], combination: np.ndarray) -> Model:
        stacks = tuple(map(stacked, zip(*map(mosaics, models), strict=True)))
        parts = combination, morph, values, grid.knots, np.array(grid.indices, np.int32)
        network = Physical(Family(stacks, *parts, columns))  # type: ignore[arg-type]
        branch = Branch(network, inputs, outputs, tuple(problem.axes), axes, ())
        return jax.device_put(Model((branch,), {}, {}, order, domain.space))

    found = model([own.network for own in members], grid.combination)
    errors = list(zip(*map(_errors, members), strict=True))
    changes = [pack(model(own, 0 * grid.combination))[0] / math.sqrt(len(errors)) for own in errors]
    # Without the terms of the frontier, which is the error of interpolating.
    is_kept = np.array([index not in grid.frontier for index in grid.indices])
    coarse = model([own.network for own in members], grid.combination * is_kept[:, None])
    changes.append(pack(coarse)[0] - pack(found)[0])
    # A map is the root mean square of its directions.
    return found, FamilyMap(domain, {}, found, math.sqrt(len(changes)) * np.array(changes))


def _errors(member: Result) -> list[Model]:
    assert isinstance(found := member._error_map, ErrorMap)
    return list(map(pack(found.model)[1].rebuild, found.directions))


def require_alike(first: Result, member: Result) -> None:
    def kind(own: Result) -> object:
        return [(type(m), jax.tree.structure(m.switches)) for m in mosaics(own.network)]

    if "cells" in member.stats or kind(member) != kind(first):
        raise ProblemError(
            "the solution has shocks, or is of another kind than for the other values, so it "
            "cannot be interpolated. Solve problem.given(values) for each size."
        )
