"""The greatest or least value of a quantity, with its place and its error."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..core.errors import ProblemError
from ..geometry import Region
from ..geometry.charts import Chart, charts_of
from ..problem.lowering import blame
from ..problem.problem import Problem
from ..problem.terms import Where
from .bars import Errors
from .designs import by_shape
from .evaluation import dtype_of
from .extents import Extent
from .integration import PLACES
from .search import Search, Summits
from .singularities import is_unbounded, smoothed_corners

SUSPECTS, MOST_CORNERS = 8, 16  # points of one place at which a singularity is sought


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Peak:
    """What `Solution.maximum` and `Solution.minimum` return.

    Each attribute has the shape of the coordinates that were held fixed.

    Attributes:
        value: The greatest or least value; infinite if the peak is `unbounded`.
        error: The estimated absolute error of the value; NaN if the solution has no estimate.
        at: The coordinates by name, so that `solution(**peak.at)` gives the fields there.
    """

    value: Any
    error: Any
    at: dict[str, Any]

    @property
    def unbounded(self) -> Any:
        """Whether the quantity grows without limit towards that point."""
        return np.isinf(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __repr__(self) -> str:
        place = ", ".join(f"{name} = {figures(own)}" for name, own in self.at.items())
        if np.size(self.value) and np.all(self.unbounded):
            return (
                f"Peak: unbounded at {place}, a singular point. Round off a corner there, or ask "
                "for an integral or for a value at some distance."
            )
        with np.errstate(all="ignore"):
            digits = np.log10(np.abs(self.value)) // 1 - np.log10(self.error) // 1 + 2
        digits = np.max(np.nan_to_num(digits, nan=6).clip(2, 12), initial=2)
        error = "" if np.isnan(self.error).all() else f" ± {figures(self.error, 2)}"
        return f"Peak: {figures(self.value, int(digits))}{error} at {place}"


def peak(errors: Errors, fn: Any, where: Where, given: Mapping[str, Any], sign: int) -> Peak:
    label = "maximum" if sign > 0 else "minimum"
    if errors.problem.sweeps:

        def parts(problem: Problem, at: Mapping[str, Any]) -> dict[str, Any]:
            return vars(peak(errors.of(problem), fn, where, at, sign))

        each = by_shape(errors.problem, label, given, parts)
        at = {name: each["at"][name][()] for name in errors.problem.domain.coordinates}
        return Peak(each["value"][()], each["error"][()], at)
    with blame(label):
        extent = Extent.of(errors.problem, errors.network, fn, where, given)
        expression = extent.quantity.expression
        output = expression.nodes[expression.outputs[0]]
        if extent.quantity.keys or np.prod(output.shape) != 1 or output.dtype.kind == "c":
            raise ProblemError(
                "the function must return one real number. Take a component, abs() or "
                "jnp.linalg.norm() of it."
            )
        search, domain = Search(extent, sign), extent.domain
        found = [_highest(search, *each, errors) for each in extent.regions(PLACES)]
    table = np.vstack([np.zeros((0, 2 + len(domain.axes))), *found])
    if errors.error_map is None:
        table[np.isfinite(table[:, 0]), 1] = np.nan
    table = table.reshape(*extent.shape, table.shape[1])
    value, error = (table[..., k].astype(dtype_of(errors.network))[()] for k in (0, 1))
    # The search ends within rounding of a corner, and 0 reads better than 1e-13.
    table[..., 2:][np.abs(table[..., 2:]) < 1e-11 * (domain.upper - domain.lower)] = 0
    at = {name: table[..., 2 + index][()] for name, index in domain.coordinates.items()}
    return Peak(sign * value, error, at)


def _highest(search: Search, region: Region, places: np.ndarray, errors: Errors) -> np.ndarray:
    """For each place: the height, its error, and the point."""
    if not (found := search.summits(region, places)):
        if search.extent.selection:
            search.extent.selection.region()  # refuses a predicate that selects nothing
        raise ProblemError("the function has no value there. Check where, and the coordinates.")
    models, shares = zip((None, 0.0), *errors.variants, strict=True)
    groups = np.concatenate([own.groups for _, own in found])
    points = np.concatenate([chart.place(own.rows)[0] for chart, own in found])
    heights = np.hstack([[search.heights(c, own.rows, m) for m in models] for c, own in found])
    table = np.full((len(places), 2 + points.shape[1]), np.nan)
    for group in np.unique(groups):
        own = heights[:, groups == group]
        best = own[0].argmax()
        # With the error, another summit may be the highest.
        with np.errstate(invalid="ignore"):
            changes = np.abs([own[1:, best], own[1:].max(axis=1)] - own[0, best]).max(axis=0)
        error = np.sqrt(changes**2 @ shares[1:]) + np.finfo(float).eps * abs(own[0, best])
        table[group] = own[0, best], error, *points[groups == group][best]
    for chart, suspects in _suspects(search, region, places, found):
        # Noise in the data changes the strength of a singularity, and blurs nothing.
        singular = suspects.at(is_unbounded(search, chart, suspects.rows, errors.numerical))
        for row, group in zip(singular.rows, singular.groups, strict=True):
            if np.isfinite(table[group, 0]):
                table[group] = np.inf, np.inf, *chart.place(row[None])[0][0]
    corners = smoothed_corners(search.extent, table[:, 2:])
    table[is_near := ~np.isnan(corners[:, 0]), 0] = np.inf
    table[is_near, 2:] = corners[is_near]
    table[:, 1] += errors.floors(search.extent.quantity)[0]
    table[np.isinf(table[:, 0]), 1] = np.inf
    return table


def _suspects(
    search: Search, region: Region, places: np.ndarray, found: list[tuple[Chart, Summits]]
) -> Iterator[tuple[Chart, Summits]]:
    """The highest summits, and the re-entrant corners, since a weak singularity may not be one."""
    extent, most = search.extent, max(SUSPECTS // len(places), 2)
    if not extent.selection:
        inside, domain = next(charts_of(region)), extent.domain
        parts = [own._replace(rows=chart.place(own.rows)[0]) for chart, own in found]
        found = [(inside, Summits(*map(np.concatenate, zip(*parts, strict=True))))]
    for chart, own in found:
        own = own.at(np.argsort(-own.heights, kind="stable"))
        cells = np.nan_to_num(own.rows / (chart.upper - chart.lower)[0].clip(1e-300)).round(5)
        keys = np.c_[own.groups, cells[:, chart.axes]]
        own = own.at(np.sort(np.unique(keys, True, axis=0)[1]))
        ranks = (own.groups[:, None] == own.groups).cumsum(axis=1).diagonal()
        if chart.axes:
            yield chart, own.at(ranks <= most)
    if extent.selection or domain.is_box or not set(domain.space) <= set(inside.axes):
        return
    corners = domain.body.corners[:: 1 + len(domain.body.corners) // MOST_CORNERS]
    if len(corners):
        own = own.at(ranks == 1)
        own = own.at(np.arange(len(own.rows)).repeat(len(corners)))
        own.rows[:, domain.space] = np.resize(corners, own.rows.shape)[:, domain.space]
        yield inside, own


def figures(value: Any, digits: int = 6) -> str:
    return np.array2string(
        np.asarray(value), formatter={"all": f"{{:.{digits}g}}".format}, threshold=8
    )
