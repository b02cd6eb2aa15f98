"""The values at which to solve: a sparse grid of Leja points, grown where it is needed.

Each Leja point lies where the polynomial through those before it is least certain. So the solution
there tests that polynomial at its worst, and the miss, or *surplus*, is the next term of Newton's
form. With several ranges, terms are added next to the largest (Gerstner and Griebel, 2003; Narayan
and Jakeman, 2014).
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..geometry import Range
from ..geometry.regions import low_discrepancy
from ..problem.sweeps import values_at
from ..spaces.design import newton_terms

Index = tuple[int, ...]  # by range: the number of a point, and the degree of its term
Place = tuple[float, ...]  # from 0 to 1 along each range
LEVELS = 40  # points along one range
FIRST = 0.56  # off the middle, where a symmetric range would hide every odd or even term
TRIALS = 512


@functools.cache
def leja_points() -> np.ndarray:
    """In [0, 1]: each is where the product of its distances from the earlier ones is greatest."""
    trials, points = (1 - np.cos(np.linspace(0, np.pi, 8193))) / 2, [FIRST]
    while len(points) <= LEVELS:
        points.append(trials[np.abs(trials[:, None] - points).prod(axis=1).argmax()])
    return np.array(points)


@dataclasses.dataclass(frozen=True)
class Grid:
    ranges: Mapping[str, Range]
    indices: tuple[Index, ...]  # with each, all those below it

    @classmethod
    def of(cls, ranges: Mapping[str, Range]) -> "Grid":
        return cls(ranges, ((0,) * len(ranges),))

    @functools.cached_property
    def frontier(self) -> tuple[Index, ...]:
        """Those that lack a neighbour above."""
        known = set(self.indices)
        return tuple(own for own in self.indices if not known.issuperset(_above(own)))

    def values(self, index: Index) -> dict[str, float]:
        return values_at(self.ranges, leja_points()[list(index)])

    @property
    def knots(self) -> np.ndarray:
        """[range, level]: the values, or their logarithms."""
        levels = range(np.max(self.indices) + 1)
        table = np.array([list(self.values((k,) * len(self.ranges)).values()) for k in levels])
        return np.log(table, out=table, where=[own.log for own in self.ranges.values()]).T

    @property
    def probe(self) -> Index:
        """The next value of every range at once, so off all the lines of the grid."""
        return tuple((np.max(self.indices, axis=0) + 1).tolist())

    def grown(self, index: Index) -> "Grid":
        """With the neighbours above one of the frontier, and all below those."""
        boxes = (itertools.product(*(range(k + 1) for k in own)) for own in _above(index))
        return Grid(self.ranges, tuple(dict.fromkeys(itertools.chain(self.indices, *boxes))))

    def below(self, index: Index) -> "Grid":
        """All that the interpolant at its point depends on, were it not in the grid."""
        kept = tuple(
            own for own in self.indices if own != index and np.less_equal(own, index).all()
        )
        return Grid(self.ranges, kept)

    def terms(self, places: np.ndarray) -> np.ndarray:
        """[place, term], for places in the unit cube."""
        knots = np.tile(leja_points()[: np.max(self.indices) + 1], (len(self.ranges), 1))
        return np.array([newton_terms(z, knots, np.array(self.indices)) for z in places])  # type: ignore[arg-type]

    @functools.cached_property
    def combination(self) -> np.ndarray:
        """[term, member]: the surpluses, from the members."""
        return np.linalg.inv(self.terms(self.places(self.indices)))

    def place(self, index: Index) -> Place:
        return tuple(leja_points()[list(index)].tolist())

    def places(self, indices: Sequence[Index]) -> np.ndarray:
        return leja_points()[np.array(indices)]

    @property
    def trials(self) -> np.ndarray:
        """Places all over the ranges, and the more towards their ends."""
        spread = (1 - np.cos(np.pi * low_discrepancy(TRIALS, len(self.ranges)))) / 2
        return np.vstack([spread, self.places(self.indices)])


def at_level(index: Index, axis: int, level: int) -> Index:
    return (*index[:axis], level, *index[axis + 1 :])


def _above(index: Index) -> Iterator[Index]:
    return (at_level(index, axis, level + 1) for axis, level in enumerate(index))
