"""From the members of a design to the module that users get, and the map of its error."""

import dataclasses
import math
from collections.abc import Sequence

import jax
import numpy as np

from ..analysis.freedom import CONSTANT
from ..core.errors import ProblemError
from ..core.trainable import pack
from ..problem.problem import Problem
from ..results.designs import DesignMap
from ..results.evaluation import outputs_at
from ..results.result import Result
from ..spaces.design import Design, stacked
from ..spaces.local import Mosaic, mosaics
from ..spaces.model import Branch, Model, Units
from ..spaces.morph import Morph
from ..spaces.wrappers import Physical
from .estimate import map_of
from .grid import Grid


def network_of(
    problem: Problem, grid: Grid, members: Sequence[Result], morph: Morph, doubts: np.ndarray
) -> tuple[Model, DesignMap]:
    """A member may have more outputs than the problem, as the adjoints of a control.

    Each of the `doubts` has multiples of the terms, whose sum is like the error of interpolating.
    """
    domain, first = problem.domain, members[0]
    columns = tuple(first.network.columns[first.problem.outputs.index(n)] for n in problem.outputs)
    values = np.array([list(grid.values(index).values()) for index in grid.indices])
    inputs = Units((domain.lower + domain.upper) / 2, (domain.upper - domain.lower) / 2)
    outputs = tuple(Units(*np.outer([0.0, 1.0], np.ones(field.size))) for field in problem.fields)
    axes, order = tuple(range(len(domain.axes))), tuple(range(len(columns)))

    def stacks_of(models: Sequence[Model]) -> tuple[Mosaic, ...]:
        return tuple(map(stacked, zip(*map(_levelled, members, models), strict=True)))

    def model(stacks: tuple[Mosaic, ...], combination: np.ndarray) -> Model:
        parts = combination, morph, values, grid.knots, np.array(grid.indices, np.int32)
        network = Physical(Design(stacks, *parts, columns))  # type: ignore[arg-type]
        branch = Branch(network, inputs, outputs, tuple(problem.axes), axes, ())
        return jax.device_put(Model((branch,), {}, {}, order, domain.space))

    found = model(stacks := stacks_of([own.network for own in members]), grid.combination)
    zeros = jax.tree.map(lambda own: 0 * own, stacks)
    errors = list(map(stacks_of, zip(*map(_errors, members), strict=True)))
    changes = [pack(model(own, 0 * grid.combination))[0] / math.sqrt(len(errors)) for own in errors]
    changes += [pack(model(zeros, own[:, None] * grid.combination))[0] for own in doubts]
    # A map is the root mean square of its directions.
    return found, DesignMap(domain, {}, found, math.sqrt(len(changes)) * np.array(changes))


def _errors(member: Result) -> list[Model]:
    found = map_of(member)
    return list(map(pack(found.model)[1].rebuild, found.directions))


def _levelled(member: Result, model: Model) -> list[Mosaic]:
    """With a mean of zero where a constant is free, since each solve takes any that comes."""
    free, levels = map_of(member).free, np.zeros(len(model.columns))
    for domain, outputs in member.problem.outputs_by_domain.items():
        if chosen := [own for own in outputs if free.get(own) == CONSTANT]:
            points, _, weights = domain.interior().quadrature()
            means = np.average(outputs_at(model, points)[:, chosen], 0, weights)
            levels[np.array(model.columns)[chosen]] = means
    found = jax.device_get(mosaics(model))
    parts = np.split(levels, np.cumsum([own.weights.shape[2] for own in found])[:-1])
    return [
        dataclasses.replace(own, weights=own.weights - np.eye(own.width, 1) * part)
        for own, part in zip(found, parts, strict=True)
    ]


def require_alike(first: Result, member: Result) -> None:
    def kind(own: Result) -> object:
        return [(type(m), jax.tree.structure(m.switches)) for m in mosaics(own.network)]

    is_clipped = any(np.isfinite(branch.limits).any() for branch in member.network.branches)
    faults = {
        "has a fractional operator": not mosaics(member.network),
        "has shocks": "cells" in member.stats,
        "has a bounded control": is_clipped,
        "is of another kind than for the other values": kind(member) != kind(first),
    }
    for fault in filter(faults.__getitem__, faults):
        raise ProblemError(
            f"the solution {fault}, so it cannot be interpolated over a Range of sizes. Solve "
            "problem.given(values) for each size."
        )
