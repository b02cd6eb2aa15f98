"""The series of each output, and the place of its weights in one vector."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from numpy.polynomial import legendre

from ..notation.expression import Order
from ..spaces.assembly import frame
from ..spaces.expansion import Expansion, waves
from ..spaces.model import Model
from .plan import Output, Plan, partials


@dataclasses.dataclass(frozen=True, eq=False)
class Series:
    """Products of Legendre polynomials, or of waves where an axis repeats, whose degrees lie in an
    ellipsoid. They are in falling order, and the constant comes once more as the `level`."""

    plan: Plan
    output: Output
    counts: tuple[int, ...]  # of degrees along each of the problem's axes; one if it lacks that
    first: int  # its place in the vector

    @functools.cached_property
    def degrees(self) -> np.ndarray:
        """[unit, axis]"""
        every = np.indices(self.counts).reshape(len(self.counts), -1).T
        return np.vstack([every[self.reach(every) <= 1][::-1], every[:1]])

    def reach(self, degrees: np.ndarray) -> np.ndarray:
        """One on the ellipsoid."""
        return np.linalg.norm(degrees / (np.array(self.counts) - 0.5), axis=-1)

    @property
    def span(self) -> slice:
        return slice(self.first, self.first + len(self.degrees))

    @property
    def repeats(self) -> np.ndarray:
        return np.isin(range(len(self.counts)), self.output.blueprint.periodic_axes)

    def table(self, points: np.ndarray, order: Order = ()) -> np.ndarray:
        """[point, unit]"""
        domain, total = self.plan.setup.problem.domain, np.zeros((len(points), len(self.degrees)))
        half = (domain.upper - domain.lower) / 2
        z = (points - domain.lower) / half - 1
        for part in partials(order, domain.space):
            factors = (
                _table(z[:, a], count, part.count(a), self.repeats[a]) / half[a] ** part.count(a)
                for a, count in enumerate(self.counts)
            )
            pairs = zip(factors, self.degrees.T, strict=True)
            total += functools.reduce(np.multiply, (own.take(k, axis=1) for own, k in pairs))
        return total

    def tensor(self, vector: np.ndarray, counts: Sequence[int]) -> np.ndarray:
        """Its weights, by the degree along each axis, in an array of that shape."""
        found = np.zeros(counts)
        np.add.at(found, tuple(self.degrees.T), vector[self.span])
        return found


@dataclasses.dataclass(frozen=True, eq=False)
class Basis:
    """The vector holds the series of each output, and then the unknown numbers."""

    plan: Plan
    counts: tuple[int, ...]

    @functools.cached_property
    def series(self) -> list[Series]:
        """An unknown field has no more degrees than the equations are tested with, or the last of
        them would be left to the prior alone."""
        plan, found = self.plan, list[Series]()
        orders = np.vstack([plan.shifts(row) for row in range(len(plan.matched))]).max(axis=0)
        for output in plan.outputs:
            axes, periodic = output.blueprint.axes, output.blueprint.periodic_axes
            counts = tuple(
                max(n - int(orders[a]) * (not output.is_state and a not in periodic), 2)
                if a in axes
                else 1
                for a, n in enumerate(self.counts)
            )
            found.append(Series(plan, output, counts, found[-1].span.stop if found else 0))
        return found

    @functools.cached_property
    def numbers(self) -> dict[str, slice]:
        sizes = [own.position.size for own in self.plan.numbers.values()]
        ends = itertools.accumulate(sizes, initial=self.series[-1].span.stop)
        spans = itertools.starmap(slice, itertools.pairwise(ends))
        return dict(zip(self.plan.numbers, spans, strict=True))

    @property
    def size(self) -> int:
        return max([self.series[-1].span.stop, *(span.stop for span in self.numbers.values())])

    def positions(self, vector: np.ndarray) -> dict[str, np.ndarray]:
        shapes = {name: own.position.shape for name, own in self.plan.numbers.items()}
        return {name: vector[span].reshape(shapes[name]) for name, span in self.numbers.items()}

    def taken(self, coarser: "Basis", vector: np.ndarray) -> np.ndarray:
        """The same functions."""
        parts = []
        for old, new in zip(coarser.series, self.series, strict=True):
            parts += [old.tensor(vector, new.counts)[tuple(new.degrees[:-1].T)], [0.0]]
        return np.concatenate([*parts, vector[coarser.series[-1].span.stop :]])

    def model(self, vector: np.ndarray) -> Model:
        setup, branches = self.plan.setup, []
        for blueprint in setup.blueprints:
            indices = (i for name in blueprint.fields for i in setup.problem.columns[name].flat)
            counts = [n if a in blueprint.axes else 1 for a, n in enumerate(self.counts)]
            weights = np.stack([self.series[i].tensor(vector, counts) for i in indices], axis=-1)
            shape = 1, 1, *(weights.shape[a] for a in blueprint.axes), -1
            periodic = tuple(map(blueprint.axes.index, blueprint.periodic_axes))
            plain = dataclasses.replace(blueprint, periodic_axes=())
            network = _expansion(weights.reshape(shape), periodic)
            branches.append(
                dataclasses.replace(frame(setup.problem, plain, setup.scales), network=network)
            )
        numbers = {
            name: dataclasses.replace(self.plan.numbers[name], position=jax.device_put(own))
            for name, own in self.positions(vector).items()
        }
        order = np.argsort(
            [i for b in branches for f in b.fields for i in setup.problem.columns[f].flat]
        )
        return Model(
            tuple(branches), {}, numbers, tuple(order.tolist()), setup.problem.domain.space
        )


def _expansion(weights: np.ndarray, periodic: Sequence[int]) -> Expansion:
    """On [−1, 1]ᵈ, with time as an axis like any other."""
    size = weights.ndim - 3
    zeros, walls = np.zeros(size), np.vstack([-np.eye(size), np.eye(size)])
    arrays = np.zeros(()), np.arange(2.0), zeros, zeros + 1, walls, zeros, weights
    parts: list[Any] = jax.device_put([*arrays, np.zeros(weights.shape[-1])])
    parts += [None, (*periodic,)]
    return Expansion(*parts)


def _table(z: np.ndarray, count: int, times: int, repeats: bool) -> np.ndarray:
    """[point, degree]: the units of an `Expansion`, differentiated so many times."""
    if repeats:
        rates, phases = waves(count)
        return rates**times * np.cos(rates * z[:, None] + phases + times * np.pi / 2)
    slopes = legendre.legder(np.diag(np.sqrt(2 * np.arange(count) + 1)), times)
    return legendre.legvander(z, len(slopes) - 1) @ slopes
