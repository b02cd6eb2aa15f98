"""Errors of non-local terms that no residual shows: points outside the domain, and coarse rules."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from ...analysis.checks import check_sites
from ...core.errors import ProblemError
from ...core.precision import cast, precision
from ...core.quick_compile import UNOPTIMISED
from ...core.trainable import Skeleton
from ...notation.jaxprs import refinement
from ...problem.lowering import lower
from ...spaces.model import Model
from ..objective import Objective
from ..setup import Setup

FINER = 1.5  # times the points of every rule
TRIALS = 32
SHARE = 0.3  # of the tolerance: what the rules may add to an error that just meets it


def nonlocal_error(setup: Setup, model: Model, tol: float) -> str | None:
    """Why a trained model may miss `tol` whatever its estimate says. None if there is no cause."""
    if any(group.fractional for group in setup.system.groups):
        return (
            "a fractional operator makes the solution singular at the start or at the walls, where "
            "a trained network and its residual both mislead. Solve with the default settings."
        )
    try:
        if model.parameters:
            check_sites(setup.structure, setup.problem.values | model.parameters)
    except ProblemError as error:
        return f"With the unknowns as found, {error} Or give the Unknown bounds."
    name, change = _quadrature_error(setup, model)
    if not change > SHARE * tol:
        return None
    return (
        f"{name}: a finer quadrature rule changes it by {change:.1e} of its size, an error that "
        "the estimate cannot see. Raise points=, or split the integral where its integrand is "
        "not smooth."
    )


def _quadrature_error(setup: Setup, model: Model) -> tuple[str, float]:
    """The term whose scaled residual changes most under finer rules, and by how much."""
    worst, groups = ("", 0.0), setup.system.groups
    if not any(group.integrates for group in groups):
        return worst
    coarse = dataclasses.replace(setup.objective(), profiles=(None,) * len(groups))
    with precision(setup.dtype):
        with refinement(FINER):
            finer = lower(setup.problem, setup.structure.periodic_by_design).groups
        fine = dataclasses.replace(coarse, expressions=tuple(g.expression for g in finer))
        arrays, skeleton = Skeleton.of(model)
        for g, group in enumerate(groups):
            if not group.integrates:
                continue
            sample = group.region.spread(
                min(group.region.count or TRIALS, TRIALS), len(setup.problem.inputs)
            )
            gaps = np.asarray(_gaps(g, coarse, fine, skeleton, arrays, *cast(sample, setup.dtype)))
            for name, size in zip(group.rows, np.sqrt((gaps**2).mean(axis=0)), strict=True):
                change = float(size) / setup.problem.terms[name].weight ** 0.5
                worst = max(worst, (name, change), key=lambda pair: pair[1])
    return worst


@functools.partial(jax.jit, static_argnums=0, compiler_options=UNOPTIMISED)
def _gaps(
    g: int, coarse: Objective, fine: Objective, skeleton: Skeleton, arrays: Any, *sample: Any
) -> jax.Array:
    model = skeleton.join(arrays)
    return jax.vmap(lambda *at: fine.at(g, model, *at) - coarse.at(g, model, *at))(*sample)
