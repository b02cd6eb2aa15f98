"""What an error in the sizes of a shape does to an integral, by moving its walls."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from ..core.errors import ProblemError, warn
from ..core.precision import precision
from ..estimate.variants import Variant
from ..problem.terms import Where
from .extents import Extent
from .integration import Integrand

SIZES = "sizes"  # in stats: the unknowns that shapes name
SHARE = 0.01  # of a change of the sizes, for the difference along it


def by_moved_walls(
    extent: Extent,
    variants: Sequence[Variant],
    sizes: Sequence[str],
    asked: tuple[Any, Where, Mapping[str, Any]],
    values: np.ndarray,
) -> np.ndarray | float:
    """[place, variant, column]: the change of the `values` of the solution's own fields.

    With the change of those fields, that is Reynolds's transport theorem.
    """
    problem, model = extent.quantity.problem, extent.quantity.model
    if not set(sizes) <= set(problem.shape_parameters):
        warn(
            f"error.integrate leaves out how the errors of {', '.join(sizes)} move the walls, "
            "since this shape no longer names them, as after load. Take the error before saving."
        )
        return 0.0
    found, now = np.zeros((len(values), len(variants), values.shape[1])), model.values
    for i, variant in enumerate(variants if sizes else ()):
        with precision("float64"):
            moved = jax.device_get(variant.with_parameters(lambda own: [own[n] for n in sizes]))
        given = {n: now[n] + SHARE * (v - now[n]) for n, v in zip(sizes, moved, strict=True)}
        if all(np.array_equal(given[name], now[name]) for name in sizes):
            continue
        try:
            other = Extent.of(problem.given(given), model, *asked)
            found[:, i] = (Integrand(other).integrals().values[:, 0] - values) / SHARE
        except ProblemError:  # the error is so large that it leaves no shape
            found[:, i] = np.inf
    return found
