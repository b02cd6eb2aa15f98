"""An expression of a model, integrated over the domain or a part of it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core.errors import warn
from ..core.precision import precision
from ..geometry import Region
from ..geometry.charts import Chart, Inside, charts_of
from ..geometry.cubature import EXTRA_NODES, FINE, Cubature, Sums
from ..notation.switches import levels_of
from ..problem.lowering import blame
from ..problem.problem import Problem
from ..problem.terms import Where
from ..spaces.design import design_of
from ..spaces.local import mosaics
from ..spaces.model import Model
from .designs import ROUGH, by_shape
from .evaluation import dtype_of
from .extents import Extent

PLACES = 16  # that are integrated at once, and share what refining may take
UNSETTLED = 1e-3  # the estimated error over the integral of the absolute value
FEW_SITES = 32  # for each node, past which refining adds fewer nodes
SHARES = 7  # of scattered nodes, whose sums differ by about their error


def integrate(
    problem: Problem, model: Model, fn: Any, where: Where, given: Mapping[str, Any]
) -> Any:
    """Over every coordinate that is not given, once for each value of those that are."""
    if problem.sweeps:
        return by_shape(
            problem, "integrate", given, lambda p, at: integrate(p, model, fn, where, at)
        )
    with blame("integrate"):
        integrand = Integrand(Extent.of(problem, model, fn, where, given))
    return integrand.arranged(integrand.integrals().values[:, 0])


class Integrand:
    """A quantity of the solution, and of any other models, as real columns with their levels."""

    def __init__(self, extent: Extent, others: Sequence[Any] = ()) -> None:
        self.extent, quantity = extent, extent.quantity
        self._quantities = [quantity, *map(quantity.of_model, others)]
        self._outputs = [quantity.expression.nodes[i] for i in quantity.expression.outputs]
        self.sizes = [node.real_size for node in self._outputs]
        self._dtype = dtype_of(quantity.model)
        self._jumps = [own.switches for own in mosaics(quantity.model)[:1] if quantity.fields]
        self.is_empty = True  # so far, no point has been selected

    def __call__(self, points: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The last column is one where the point is selected, and all are zero elsewhere."""
        chosen, count = self.extent.chooses(points, normals), len(self._outputs)
        self.is_empty &= not chosen.any()
        values, levels = [], [np.zeros((len(points), 0))]
        for quantity in self._quantities:
            found = [own.reshape(len(own), -1) for own in quantity(points, normals)]
            for own in found[:count]:
                values += [own.real, own.imag] if np.iscomplexobj(own) else [own]
            levels += [own for own in found[count:] if own.dtype.kind == "f"]
        for formula in filter(None, self._jumps):
            with precision(self._dtype):
                given = points.astype(self._dtype)
                levels.append(levels_of(formula, {})[0](given))
        columns = np.hstack([*values, np.ones((len(points), 1))])
        return np.where(chosen[:, None], columns, 0), np.hstack(levels)

    def integrals(self) -> Sums:
        """Each is [place, model, column]."""
        models, width = len(self._quantities), sum(self.sizes)
        found = [self.over(*each) for each in self.extent.regions(PLACES)]
        sums = np.concatenate([np.zeros((3, 0, models * width + 1)), *found], axis=1)
        if self.is_empty and self.extent.selection:
            with blame("integrate"):
                self.extent.selection.region()  # refuses a predicate that selects nothing
        return Sums(*sums[..., :-1].reshape(3, -1, models, width))

    def weighted(self, points: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As in a body of revolution, unless a single point of its section is meant."""
        (columns, levels), domain = self(points, normals), self.extent.domain
        if not set(domain.space) <= set(self.extent.fixed):
            columns = columns * domain.circumference(points)[:, None]
        return columns, levels

    def cubature(self, count: int, is_weighted: bool = False) -> Cubature:
        columns = len(self._quantities) * sum(self.sizes) + 1
        integrand = self.weighted if is_weighted else self
        if design_of(self.extent.quantity.model):
            return Cubature(integrand, count, columns, *ROUGH)
        budget = EXTRA_NODES * FEW_SITES / max(self.extent.quantity.expression.count, FEW_SITES)
        return Cubature(integrand, count, columns, float(np.finfo(self._dtype).eps), budget)

    def over(self, region: Region, places: np.ndarray) -> np.ndarray:
        """[3, place, column], as in `Sums`."""
        charts = list(charts_of(region))
        if any(len(chart.axes) >= len(FINE) for chart in charts):
            return np.stack([self._scattered(region.quadrature(), own) for own in places], axis=1)
        cubature = self.cubature(len(places), is_weighted=True)
        total = np.zeros((3, len(places), cubature.columns))
        for chart in charts:
            sums = np.array(cubature.over(chart, self.extent.tiles(chart, places)))
            total += sums * _correction(chart, sums[0, :, -1:])
        _, sizes, errors = total
        shares = errors / (sizes + cubature.rounding**0.5 * sizes[:, :-1].max() + 1e-300)
        if shares.max() > max(UNSETTLED, 30 * cubature.rounding**0.5):
            warn(
                f"integrate: the rule has not settled, and may be off by {shares.max():.1g} of "
                "the integral of the absolute value. The expression may have a pole, or very many "
                "waves or edges, or be rounding error alone. Integrate over smaller parts."
            )
        return total

    def _scattered(self, rule: tuple[np.ndarray, ...], place: np.ndarray) -> np.ndarray:
        points, normals, weights = rule
        points[:, self.extent.fixed] = place[self.extent.fixed]
        terms = self.weighted(points, normals)[0] * weights[:, None]
        shares = [SHARES * terms[k::SHARES].sum(axis=0) for k in range(SHARES)]
        error = np.std(shares, axis=0) / math.sqrt(SHARES - 1)
        return np.stack([terms.sum(axis=0), np.abs(terms).sum(axis=0), error])

    def arranged(self, columns: np.ndarray, is_size: bool = False) -> Any:
        """From [place, column] to the shapes and types of the quantity."""
        found = []
        parts = np.split(columns, np.cumsum(self.sizes)[:-1], axis=1)
        for own, node in zip(parts, self._outputs, strict=True):
            dtype = np.dtype(self._dtype)
            if node.dtype.kind == "c":
                real, imaginary = np.split(own, 2, axis=1)
                own = np.hypot(real, imaginary) if is_size else real + 1j * imaginary
                dtype = dtype if is_size else node.dtype
            found.append(own.astype(dtype).reshape(len(own), *node.shape))
        return self.extent.quantity.arrange(found, self.extent.shape)


def _correction(chart: Chart, measures: np.ndarray) -> np.ndarray | float:
    """The factor with which a mesh gets its exact volume."""
    return chart.volume / measures if isinstance(chart, Inside) and chart.volume else 1.0
