"""Unknown numbers, and the data and `Point`s that determine them.

The rows of the equations are constraints: they fix the fields for any value of the unknowns, and
the data are fitted among those solutions alone. So no weight sets one against the other.
"""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..analysis.structure import Structure
from ..estimate.freedom import degrees_of_freedom
from ..problem.data import Data
from ..problem.lowering import Group
from ..problem.lowering.observations import stated_noise
from ..results.inference import Column
from ..spaces.assembly import inferred
from ..spaces.model import Units
from .gauges import Gauges
from .limits import Unsuited
from .mesh import Mesh
from .pointwise import Pointwise
from .series import Series
from .unknowns import Unknowns

EXACT = 1e-10  # of a row's usual size: the noise of one that has none
MOST_KEPT = 2**25  # numbers in the tables of all the rows


class Noise(NamedTuple):
    """By column of the data."""

    found: np.ndarray  # what the misfits suggest
    taken: np.ndarray  # the same, but as stated where it is
    freedom: np.ndarray  # the degrees of it in that, which are infinite if it is stated


@dataclasses.dataclass(frozen=True, eq=False)
class Fit(Unknowns):
    structure: Structure
    numbers: tuple[int, ...]  # of the groups that are fitted
    is_frozen: bool = False  # so that the unknowns stay at their guesses
    shared: Mapping[str, Units] | None = None  # the unknowns, if they are fitted from outside
    _kept: dict[Mesh, list[Gauges]] = dataclasses.field(default_factory=dict, init=False)

    @property
    def groups(self) -> list[Group]:
        return [self.structure.system.groups[g] for g in self.numbers]

    @functools.cached_property
    def units(self) -> Mapping[str, Units]:
        problem, scales = self.structure.problem, self.structure.scales
        names = () if self.is_frozen else problem.unknowns
        return self.shared or {name: inferred(problem, name, scales).units for name in names}

    def misfits(self, pointwise: Pointwise, mesh: Mesh, weights: np.ndarray) -> np.ndarray:
        """All the rows, column by column."""
        found = [np.zeros(0)]
        for group, sample, own in zip(self.groups, self.samples, self._gauges(mesh), strict=True):
            rows = pointwise.rows(group.expression, own.orders, *sample, own.jets(weights))[0]
            found.append(rows.T.ravel())
        return np.concatenate(found)

    def _gauges(self, mesh: Mesh) -> list[Gauges]:
        """By group. Only those of the latest mesh are kept."""
        if mesh not in self._kept:
            self._kept.clear()
            total = sum(len(points) for points, _ in self.samples)
            self._kept[mesh] = [
                Gauges(mesh, points, group.expression.orders, MOST_KEPT * len(points) / total)
                for group, (points, _) in zip(self.groups, self.samples, strict=True)
            ]
        return self._kept[mesh]

    def noise(self, misfits: np.ndarray, used: np.ndarray | float = 0.0) -> Noise:
        """The fit has `used` a share of each misfit's degree of freedom."""
        columns, present, stated, _ = self._rows
        freedom = np.bincount(columns, present * (1 - used), len(stated))
        found = np.sqrt(np.bincount(columns, misfits**2, len(stated)) / freedom.clip(1))
        taken = np.where(np.isnan(stated), np.where(freedom < 0.5, np.nan, found), stated)
        return Noise(found, taken, np.where(np.isnan(stated), freedom, np.inf))

    def by_group(self, columns: np.ndarray) -> dict[int, np.ndarray]:
        ends = np.cumsum([len(group.rows) for group in self.groups], dtype=int)
        return dict(zip(self.numbers, np.split(columns, ends), strict=False))

    def weights(self, misfits: np.ndarray) -> np.ndarray:
        """By row: one over its noise."""
        columns, _, _, least = self._rows
        chosen = [self.structure.problem.terms[name].weight for g in self.groups for name in g.rows]
        return (np.sqrt(chosen) / np.fmax(self.noise(misfits).taken, least))[columns]

    def influence(
        self, slopes: np.ndarray, misfits: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """[position, row]: of a misfit, from the misfits' slopes by them; and the `noise`."""
        weights = self.weights(misfits)
        inverse = np.linalg.pinv(slopes * weights[:, None]) * weights
        return inverse, *self.noise(misfits, (slopes * inverse.T).sum(axis=1))[:2]

    def freedom(self, slopes: np.ndarray, misfits: np.ndarray) -> np.ndarray:
        """By position: the degrees of it in its variance."""
        inverse = self.influence(slopes, misfits)[0]
        noise = self.noise(misfits, (slopes * inverse.T).sum(axis=1))
        variances = self.by_column((inverse * self.by_row(noise.taken)) ** 2)
        return degrees_of_freedom(variances, noise.freedom)

    def by_column(self, rows: np.ndarray) -> np.ndarray:
        """The sums [..., column] of [..., row]."""
        columns, _, stated, _ = self._rows
        return np.add.reduceat(rows, columns.searchsorted(np.arange(len(stated))), axis=-1)

    def by_row(self, columns: np.ndarray) -> np.ndarray:
        """Zero where a value is missing."""
        return np.where(self._rows[1], columns[self._rows[0]], 0)

    def columns(self, misfits: np.ndarray, found: np.ndarray) -> Iterator[Column]:
        """Those of noisy data."""
        columns, present, stated, _ = self._rows
        pairs = zip(self.groups, self.samples, strict=True)
        places = [(g.names[0], k, *own) for g, own in pairs for k in range(len(g.rows))]
        for i, (name, k, points, tags) in enumerate(places):
            if stated[i] != 0:
                live, own = present[columns == i], misfits[columns == i]
                yield Column(name, points[live], tags[live, k], own[live], found[i], stated[i])

    @functools.cached_property
    def series(self) -> dict[tuple[int, int], Series]:
        """By the place among the `groups` and the row, each column of data along the first axis."""
        return {
            (i, k): Series.of(points[live, 0], tags[live, k])
            for i, (group, (points, tags)) in enumerate(zip(self.groups, self.samples, strict=True))
            if group.kind == "data"
            for k, live in enumerate(tags[:, len(group.rows) :].T > 0)
        }

    def evened(self, slopes: np.ndarray, floor: float = 0.0) -> np.ndarray:
        """[row, ...], over the largest of its column, or a `floor` times its usual size."""
        columns, *_, least = self._rows
        sizes = floor * least / EXACT + 1e-300
        np.maximum.at(sizes, columns, np.abs(slopes).max(axis=1, initial=0))
        return slopes / sizes[columns, None]

    def check(self, misfits: np.ndarray, tol: float) -> None:
        *_, stated, least = self._rows
        if (self.noise(misfits).found > tol * least / EXACT)[stated == 0].any():
            raise Unsuited("its exact data or Points do not hold for any solution of the rest")

    @functools.cached_property
    def samples(self) -> list[tuple[np.ndarray, np.ndarray]]:
        dimension = len(self.structure.problem.inputs)
        return [group.region.spread(group.region.count or 0, dimension) for group in self.groups]

    @functools.cached_property
    def _rows(self) -> tuple[np.ndarray, ...]:
        """By row, its column and whether it is there; by column, the stated and the least noise."""
        problem, present, stated, least = self.structure.problem, [], [], []
        for g, group, (_, tags) in zip(self.numbers, self.groups, self.samples, strict=True):
            term, width = problem.terms[group.names[0]], len(group.rows)
            if isinstance(term, Data):
                present += list(tags[:, width:].T > 0)
                stated += list(stated_noise(problem, term))
            else:
                present += list(np.ones((width, len(tags)), bool))
                stated += [0.0] * width
            least += list(EXACT * self.structure.usual_sizes(g))
        columns = np.arange(len(present)).repeat(list(map(len, present)) or 0)
        is_present = np.concatenate([np.zeros(0, bool), *present])
        return columns, is_present, np.array(stated), np.array(least)


class Held(Fit):
    """At values of the unknowns that may be wrong, so that its misfit is not judged."""

    def columns(self, misfits: np.ndarray, found: np.ndarray) -> Iterator[Column]:
        return iter(())

    def check(self, misfits: np.ndarray, tol: float) -> None:
        pass
