"""Residuals that are NaN or infinite."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...analysis.checks.dependence import probe_at, trials
from ...analysis.probe import POINTS
from ...core.arrays import Array
from ...core.errors import ProblemError
from ..sampling import Batch
from ..setup import Setup


class _Fault(NamedTuple):
    group: int
    row: int
    point: np.ndarray
    tag: np.ndarray
    description: str


def first_bad_point(setup: Setup, batch: Batch, residuals: Sequence[Array]) -> str | None:
    """The term and the point of a residual that is not finite, as a sentence with no full stop."""
    fault = _first_fault(setup, batch, residuals)
    return None if fault is None else fault.description


def check_finite(setup: Setup, batch: Batch, residuals: Sequence[Array]) -> None:
    """`residuals` are the starting model's on the batch: [block, point, row] for each group."""
    if (fault := _first_fault(setup, batch, residuals)) is None:
        return
    points, tags = (np.tile(array.astype(float), (POINTS, 1)) for array in (fault.point, fault.tag))
    responses = trials(
        setup.structure, probe_at(setup.structure.probe, {fault.group: (points, tags)})
    )[fault.group]
    finite = np.isfinite([response.residual[:, fault.row] for response in responses])
    if finite.all():
        advice = (
            "The formula is finite for other fields. Check that the network and its derivatives "
            f"are finite there, and that no number overflows {setup.dtype}."
        )
    elif finite.any():
        advice = (
            "The starting value of a field or an unknown is one that the formula cannot take, as "
            "in log(u), sqrt(u) or 1 / u. Keep it in range with Field(name, bounds=(0, None)), or "
            "start it elsewhere with guess=."
        )
    else:
        advice = (
            "No value of the fields that was tried makes it finite. Look for a division by zero, "
            "or a root or logarithm of a negative number, in the coordinates and parameters."
        )
    raise ProblemError(f"{fault.description}, before any training. {advice}")


def _first_fault(setup: Setup, batch: Batch, residuals: Sequence[Array]) -> _Fault | None:
    for g, group in enumerate(setup.system.groups):
        residual = np.asarray(residuals[g])
        for block, index, row in np.argwhere(~np.isfinite(residual))[:1]:
            point, tag = (np.asarray(array)[block, index] for array in batch[g][:2])
            what = "NaN" if np.isnan(residual[block, index, row]) else "infinite"
            place = setup.problem.domain.describe(point)
            description = f"{group.rows[row]}: the residual is {what} at {place}"
            return _Fault(g, row, point, tag, description)
    return None
