"""Unknown numbers, and the data and `Point`s that determine them.

The rows of the equations are constraints: they fix the fields for any value of the unknowns, and
the data are fitted among those solutions alone. So no weight sets one against the other.
"""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..analysis.structure import Structure
from ..problem.data import Data
from ..problem.fields import Unknown
from ..problem.lowering import Group
from ..problem.lowering.observations import stated_noise
from ..results.inference import Column
from ..spaces.assembly import inferred
from ..spaces.model import Inferred
from .gauges import Gauges
from .limits import Unsuited
from .mesh import Mesh
from .pointwise import Pointwise
from .series import Series

EXACT = 1e-10  # of a row's usual size: the noise of one that has none
MOST_KEPT = 2**25  # numbers in the tables of all the rows


@dataclasses.dataclass(frozen=True, eq=False)
class Fit:
    """`positions` are the unknowns' entries as one vector of order one, zero at the guesses."""

    structure: Structure
    numbers: tuple[int, ...]  # of the groups that are fitted
    is_frozen: bool = False  # so that the unknowns stay at their guesses
    _kept: dict[Mesh, list[Gauges]] = dataclasses.field(default_factory=dict, init=False)

    @property
    def groups(self) -> list[Group]:
        return [self.structure.system.groups[g] for g in self.numbers]

    @property
    def _sought(self) -> Mapping[str, Unknown]:
        return {} if self.is_frozen else self.structure.problem.unknowns

    @property
    def size(self) -> int:
        return sum(unknown.guess.size for unknown in self._sought.values())

    def unknowns(self, positions: np.ndarray) -> dict[str, Inferred]:
        problem, found, end = self.structure.problem, {}, 0
        for name, unknown in self._sought.items():
            start, end = end, end + unknown.guess.size
            own: Any = positions[start:end].reshape(unknown.guess.shape)
            found[name] = Inferred(own, inferred(problem, name, self.structure.scales).units)
        return found

    def positions(self, earlier: Mapping[str, Any]) -> np.ndarray:
        """Those of any earlier values that fit, by bisection, and otherwise of the guesses."""
        values = {name: own.guess for name, own in self._sought.items()}
        values |= {n: v for n, v in earlier.items() if n in values and v.shape == values[n].shape}
        wanted = np.concatenate([[], *map(np.ravel, values.values())])
        low, high = np.outer([-30.0, 30.0], np.ones(self.size))
        for _ in range(60 if earlier and self.size else 0):
            is_below = self.entries(np.sinh(middle := (low + high) / 2)) < wanted
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        return np.sinh((low + high) / 2)

    def values(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        return {name: np.asarray(own.value) for name, own in self.unknowns(positions).items()}

    def entries(self, positions: np.ndarray) -> np.ndarray:
        return np.concatenate([[], *map(np.ravel, self.values(positions).values())])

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

    def noise(
        self, misfits: np.ndarray, used: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """By column: what the misfits suggest, of which the fit `used` some, and what is taken."""
        columns, present, stated, _ = self._rows
        freedom = np.bincount(columns, present * (1 - used), len(stated))
        found = np.sqrt(np.bincount(columns, misfits**2, len(stated)) / freedom.clip(1))
        return found, np.where(np.isnan(stated), np.where(freedom < 0.5, np.nan, found), stated)

    def by_group(self, columns: np.ndarray) -> dict[int, np.ndarray]:
        ends = np.cumsum([len(group.rows) for group in self.groups], dtype=int)
        return dict(zip(self.numbers, np.split(columns, ends), strict=False))

    def weights(self, misfits: np.ndarray) -> np.ndarray:
        """By row: one over its noise."""
        columns, _, _, least = self._rows
        chosen = [self.structure.problem.terms[name].weight for g in self.groups for name in g.rows]
        return (np.sqrt(chosen) / np.fmax(self.noise(misfits)[1], least))[columns]

    def influence(
        self, slopes: np.ndarray, misfits: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """[position, row]: of a misfit, from the misfits' slopes by them; and the `noise`."""
        weights = self.weights(misfits)
        inverse = np.linalg.pinv(slopes * weights[:, None]) * weights
        return inverse, *self.noise(misfits, (slopes * inverse.T).sum(axis=1))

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

    def evened(self, slopes: np.ndarray) -> np.ndarray:
        """[row, ...], over the largest of its column."""
        columns, _, stated, _ = self._rows
        sizes = np.full(len(stated), 1e-300)
        np.maximum.at(sizes, columns, np.abs(slopes).max(axis=1))
        return slopes / sizes[columns, None]

    def check(self, misfits: np.ndarray, tol: float) -> None:
        *_, stated, least = self._rows
        if (self.noise(misfits)[0] > tol * least / EXACT)[stated == 0].any():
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
