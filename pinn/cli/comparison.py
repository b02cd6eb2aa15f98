"""A solution against the `reference` in the user's file."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..core.errors import ProblemError
from ..solution import Solution
from .scripts import as_users

SAMPLE = 2**15  # points at which a solution is compared with its reference


def true_errors(solution: Solution, reference: Callable[..., Any]) -> str:
    """A title, and a line for each field that the reference gives."""
    domain = solution.problem.domain
    points, _ = domain.interior().spread(SAMPLE, len(domain.axes))
    coordinates = {name: points[:, index] for name, index in domain.coordinates.items()}
    found, exact = solution(**coordinates), as_users(reference, **coordinates)
    if not isinstance(exact, Mapping) or not found.keys() & exact.keys():
        raise ProblemError(f"reference must return a dict by field: {', '.join(found)}.")
    lines = ["True error, against the reference"]
    for name in filter(exact.__contains__, found):
        kind = np.result_type(found[name], float)
        try:
            truth = np.broadcast_to(np.asarray(exact[name], kind), found[name].shape)
        except (TypeError, ValueError):
            raise ProblemError(
                f"reference must give {name} as numbers of shape {found[name].shape}, a row for "
                "each point."
            ) from None
        error, note = found[name] - truth, ""
        if name in solution.undetermined:
            # The first row comes off before the mean, so that a constant leaves exactly zero.
            error, truth = (a - a[0] - (a - a[0]).mean(axis=0) for a in (error, truth))
            note = ", less the mean"
        size, scale = (np.sqrt(np.mean(np.abs(a) ** 2)) for a in (error, truth))
        measure = f"{size / scale:.2e} (relative L2{note})" if scale else f"{size:.2e} (RMS{note})"
        lines.append(f"  {name:<{max(map(len, found))}}  {measure}")
    return "\n".join(lines)
