"""How far a change of the weights moves the fields, apart from what the problem leaves free."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping

import jax
import numpy as np

from ..analysis.freedom import FOR_EACH, free_axes
from ..core.arrays import Array
from ..core.precision import Tree, cast, precision
from ..core.quick_compile import quickly_compiled
from ..core.trainable import Skeleton, pack
from ..geometry import Domain
from ..geometry.regions import low_discrepancy, stratified
from ..spaces.model import Model
from ..system.setup import Setup
from .variants import Change, Level, Variant, WindowedChange

POINTS, CHUNK, LEVELS = 8192, 2048, 64
DIRECTIONS = 4  # that one compiled program takes

Levels = Mapping[int, np.ndarray]  # for each free output, the level of each point


def sample(domain: Domain, free: Mapping[int, str]) -> tuple[np.ndarray, Levels]:
    """Even points. Those of one level share the coordinates along which a free part varies."""
    along = {output: free_axes(domain, part) for output, part in free.items()}
    unit, index = low_discrepancy(POINTS, len(domain.axes)), np.arange(POINTS)
    per_place = 1
    if axes := sorted(set().union(*along.values())):
        # The same points at every level, so that their means compare.
        count = max(2, round(LEVELS ** (1 / len(axes))))
        per_place = count ** len(axes)
        unit = unit[index // per_place]
        unit[:, axes] = (index[:, None] // count ** np.arange(len(axes)) % count + 0.5) / count
    levels = {
        output: np.unique(unit[:, own], axis=0, return_inverse=True)[1] if own else 0 * index
        for output, own in along.items()
    }
    # A shape's points are chosen by the pick, so that too repeats from level to level.
    pick = stratified(-(-POINTS // per_place))[index // per_place]
    points = domain.interior().place(pick, unit)[0]
    if domain.radius is not None:  # even in the body of revolution
        volumes = np.cumsum(domain.circumference(points[::per_place]))
        places = volumes.searchsorted(pick * volumes[-1]) * per_place
        points = points.take(places + index % per_place, axis=0, mode="clip")
    return points, levels


def modulo(values: np.ndarray, free: Mapping[int, str], levels: Levels) -> np.ndarray:
    """[..., point, output], less the parts that the problem leaves free."""
    values = values.copy()
    for output in free:
        column = values[..., output]
        for part in levels[output] == np.unique(levels[output])[:, None]:
            column[..., part] -= column[..., part].mean(axis=-1, keepdims=True)
    return values


@dataclasses.dataclass(frozen=True, eq=False)
class ErrorMap:
    """From points to [point, output]: the RMS, over the directions, of the fields' change."""

    domain: Domain
    free: Mapping[int, str]
    model: Model
    directions: np.ndarray

    @classmethod
    def of(cls, setup: Setup, model: Model, directions: np.ndarray) -> "ErrorMap":
        return cls(setup.problem.domain, setup.structure.free_parts, model, directions)

    def variants(self, network: Model) -> Iterator[Variant]:
        """What the solution might be instead. A quantity's error is the RMS of its changes to them.

        Another kind of map needs only this method, and may give plain models.
        """
        return (Variant(network, change) for change in self.changes())

    def changes(self) -> Iterator[Change]:
        dtype = self.model.branches[0].inputs.offset.dtype.name
        for direction in self.directions:
            levels = tuple(self._levels(direction)) if self.free else ()
            yield Change(self.model, *cast((direction, levels), dtype))

    def _levels(self, direction: np.ndarray) -> Iterator[Level]:
        (vector, skeleton), (points, levels) = pack(self.model), sample(self.domain, self.free)
        with precision(vector.dtype.name):
            change = field_changes(skeleton, vector, direction[None], points)[1][0]
        for output, part in self.free.items():
            axes, own = sorted(free_axes(self.domain, part)), levels[output]
            grid = tuple(np.unique(points[:, axis]) for axis in axes)
            means = np.bincount(own, change[:, output]) / np.bincount(own)
            table = means.reshape(*map(len, grid), 1) * (np.arange(change.shape[1]) == output)
            yield Level(grid, table, tuple(axes))  # type: ignore[arg-type]

    def __call__(self, points: np.ndarray) -> np.ndarray:
        domain, directions = self.domain, self.directions
        vector, skeleton = pack(self.model)
        # A picture shows one value of each Range, so the free parts are found there.
        free = {output: part.removesuffix(FOR_EACH) for output, part in self.free.items()}
        known, levels = sample(domain, free)
        ranges = list(domain.ranges)
        known[:, ranges] = np.median(points[:, ranges], axis=0)
        everywhere = np.concatenate([known, points]) if free else points
        time = domain.time or 0
        order, total = np.argsort(known[:, time]), np.zeros(())
        batches = np.resize(
            directions, (-(-len(directions) // DIRECTIONS), DIRECTIONS, vector.size)
        )
        for batch in batches:
            with precision(vector.dtype.name):
                changes = field_changes(skeleton, vector, batch, everywhere)[1]
            there, wanted = np.split(changes, [len(everywhere) - len(points)], axis=1)
            for change, shifts in zip(wanted, there - modulo(there, free, levels), strict=True):
                for output in free:
                    shift = shifts[order, output]
                    change[:, output] -= np.interp(points[:, time], known[order, time], shift)
            total = total + np.mean(wanted**2, axis=0) / len(batches)
        return np.sqrt(total)


@dataclasses.dataclass(frozen=True, eq=False)
class WindowedMap:
    """The same, with each point taken by the time window that holds it."""

    parts: tuple[ErrorMap, ...]  # in the order of time

    def variants(self, network: Model) -> Iterator[Variant]:
        axis, dtype = self.parts[0].domain.time or 0, network.branches[0].inputs.offset.dtype
        edges = np.array([part.domain.lower[axis] for part in self.parts[1:]], dtype)
        for changes in zip(*(part.changes() for part in self.parts), strict=True):
            with precision(dtype.name):
                change = WindowedChange.joining(changes, edges, axis)
            yield Variant(network, change)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        axis = self.parts[0].domain.time
        edges = [part.domain.lower[axis] for part in self.parts[1:]]
        index = np.searchsorted(edges, points[:, axis])
        found = [self.parts[i](points[index == i]) for i in np.unique(index)]
        return np.concatenate(found)[np.argsort(np.argsort(index, kind="stable"))]


def field_changes(
    skeleton: Skeleton, vector: np.ndarray, directions: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The fields [point, output], and their change [direction, point, output]."""
    count = len(points)
    chunks = np.resize(points.astype(vector.dtype), (-(-count // CHUNK), CHUNK, points.shape[1]))
    results = [
        quickly_compiled(_chunk_changes)(skeleton, vector, directions, chunk) for chunk in chunks
    ]
    values, changes = (np.concatenate(r, axis=-2, dtype=float) for r in zip(*results, strict=True))
    return values[:count], changes[:, :count]


@jax.jit
def _chunk_changes(
    skeleton: Skeleton, vector: Array, directions: Array, points: Array
) -> tuple[jax.Array, jax.Array]:
    def fields(vector: Array) -> jax.Array:
        return jax.vmap(skeleton.rebuild(vector))(points)

    if skeleton.rebuild(vector).engine == "fused":
        return _along(fields, vector, directions)
    # Reverse mode twice, since a user's module may have a `custom_vjp`.
    values, backward = jax.vjp(fields, vector)
    forward = jax.vjp(backward, values)[1]
    return values, jax.vmap(lambda direction: forward((direction,))[0])(directions)


@jax.jit
def unknown_changes(
    skeleton: Skeleton, vector: Array, directions: Array
) -> tuple[dict[str, jax.Array], dict[str, jax.Array]]:
    return _along(lambda v: skeleton.rebuild(v).values, vector, directions)


def _along(
    function: Callable[[Array], Tree], vector: Array, directions: Array
) -> tuple[Tree, Tree]:
    slope = functools.partial(jax.jvp, function, (vector,))
    return jax.vmap(lambda direction: slope((direction,)), out_axes=(None, 0))(directions)
