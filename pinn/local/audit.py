"""Checks of a trained network that do not rest on its own weights.

Its own estimate sees only the changes that those can make. So where weak rows suit the problem,
local networks solve it again from there, and the distance between the two is its error.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from ..analysis.structure import Structure
from ..core import clock
from ..core.chunks import in_chunks
from ..core.precision import cast
from ..core.quick_compile import quick_jit
from ..core.trainable import Skeleton
from ..estimate import ErrorMap
from ..notation.expression import Order, degree_of
from ..problem.laws import arrays_of
from ..problem.lowering import Layout
from ..results.evaluation import outputs_at
from ..spaces.model import Model
from . import conservation, loop
from .basis import orders_up_to
from .beginning import first_tree
from .conservation import Account, Reading
from .limits import Unsuited
from .linearisation import State
from .materials import Materials
from .network import model_of
from .outcome import map_of
from .passes import Pass
from .plan import Plan
from .planning import plans
from .pointwise import Pointwise
from .rules import Cells, Sites

NODES = {1: 64, 2: 24, 3: 8}  # along each side of a box, on a wall


class Opinion(NamedTuple):
    """By field and unknown, over the spreads that local networks find."""

    distances: dict[str, float]
    doubts: dict[str, float]  # the local networks' own errors
    spreads: dict[str, float]
    error_map: ErrorMap
    blind_spot: str | None
    is_stable: bool
    is_astray: bool  # the network is on an unstable branch, and this is the state from rest


def second_opinion(
    structure: Structure, model: Model, tol: float, deadline: float, is_from_rest: bool
) -> Opinion | None:
    """None if weak rows do not suit the problem."""
    try:
        plan = next(plans(structure, False, {}))
        last, is_astray = _solved(plan, model, tol, deadline), False
        if is_from_rest and not last.is_stable and not structure.system.guesses:
            last = _solved(plan, None, tol, deadline)
            is_astray = last.is_stable
    except Unsuited:
        return None
    found, mesh, columns = last.estimate, last.estimate.mesh, plan.problem.columns
    true = found.state.moved(found.error)
    plain, free = mesh.plain(true.weights), list(structure.free_parts)

    def gaps(cells: np.ndarray, points: np.ndarray, table: np.ndarray) -> np.ndarray:
        own = outputs_at(model, points.reshape(-1, points.shape[2])).reshape(*points.shape[:2], -1)
        gap = (table[:, :, 0] @ plain[cells, : table.shape[3]]).clip(*plan.limits) - own
        return np.concatenate([gap, gap**2], axis=2)

    shares = mesh.shares[:, plan.sources]
    gap, squares = np.split(mesh.projected(gaps) * np.tile(shares > 0, 2)[:, None], 2, axis=2)
    levels = (shares * gap[:, 0]).sum(axis=0) * np.isin(np.arange(shares.shape[1]), free)
    totals = ((shares * squares[:, 0]).sum(axis=0) - levels**2).clip(0)
    distances = {
        name: math.sqrt(totals[own].sum()) / found.spreads[name] for name, own in columns.items()
    }
    for name, value in plan.fit.values(true.positions).items():
        distances[name] = np.linalg.norm(value - model.parameters[name]) / found.spreads[name]
    change = State(gap, true.positions - plan.fit.positions(model.parameters))
    error_map = map_of(plan, mesh, model_of(plan, mesh, true), [change])
    return Opinion(
        distances,
        found.relative,
        found.spreads,
        error_map,
        plan.form.materials.blind_spot,
        last.is_stable,
        is_astray,
    )


def _solved(plan: Plan, start: Model | None, tol: float, deadline: float) -> Pass:
    clock.check(pauses=1)  # the first pass compiles
    ending = loop.adapt(plan, loop.begin(plan, None), start, tol, (math.inf, deadline))
    if ending.status == "interrupted":
        raise KeyboardInterrupt
    return ending.last


def accounts(structure: Structure, model: Model) -> dict[str, Account]:
    """There are none with more than three coordinates, a `Range` or a term that is not local."""
    problem, groups = structure.problem, structure.system.groups
    is_local = all(group.expression.is_local for group in groups)
    if (
        len(problem.inputs) not in NODES
        or problem.ranges
        or not (is_local and problem.domain.space)
    ):
        return {}
    clock.check()
    found = {name: arrays_of(v) if callable(v) else v for name, v in model.parameters.items()}
    pointwise = Pointwise(Layout.of(problem), problem.values | cast(found, "float64"))
    try:
        materials = Materials(structure)
        reader = _Reader(structure, model, pointwise, Cells.of(materials, first_tree(materials)))
        return conservation.accounts(
            structure, pointwise, *(functools.partial(reader, own) for own in (True, False))
        )
    except Unsuited:
        return {}


@dataclasses.dataclass(frozen=True, eq=False)
class _Reader:
    structure: Structure
    model: Model
    pointwise: Pointwise
    cells: Cells

    def __call__(
        self, is_corrected: bool, material: int, orders: tuple[Order, ...], on_walls: bool
    ) -> Iterator[Reading]:
        clock.check()
        sites, jets = self._walls if on_walls else self._inside
        kinds = self.cells.kinds_at(sites)
        jets = self._corrected if is_corrected and on_walls else jets
        for side in range(kinds.shape[1]):
            own = np.flatnonzero(kinds[:, side] == material)
            normals = (1 - 2 * side) * sites.normals[own]
            points = self.cells.materials.inset(sites.points[own, side], normals)
            found = jets[own][:, list(map(self._orders.index, orders))]
            yield from [Reading(material, points, normals, sites.weights[own], found)][: len(own)]

    @functools.cached_property
    def _orders(self) -> tuple[Order, ...]:
        groups = self.structure.system.groups
        read = [o for group in groups if group.kind != "data" for o in group.expression.orders]
        top = max(map(degree_of, read), default=0)
        return tuple(dict.fromkeys([*orders_up_to(self.cells.dimension, max(top - 1, 0)), *read]))

    @functools.cached_property
    def _counts(self) -> np.ndarray:
        tree = self.cells.tree
        return np.ceil(NODES[self.cells.dimension] * (tree.sizes / tree.sizes[0]) ** 0.5).astype(
            int
        )

    @functools.cached_property
    def _inside(self) -> tuple[Sites, np.ndarray]:
        return (sites := self.cells.inside(self._counts + 2)), self._jets(sites)

    @functools.cached_property
    def _walls(self) -> tuple[Sites, np.ndarray]:
        sites = self.cells.faces(2 * self._counts + 2)
        kinds = self.cells.kinds_at(sites)
        return (sites := sites.at(kinds[:, 0] != kinds[:, 1])), self._jets(sites)

    def _jets(self, sites: Sites) -> np.ndarray:
        clock.check()
        arrays, skeleton = Skeleton.of(cast(self.model, "float64"))
        program = functools.partial(_jets(self._orders), skeleton, arrays)
        return np.asarray(in_chunks(program, sites.points[:, 0], size=512))

    @functools.cached_property
    def _corrected(self) -> np.ndarray:
        """The jets on the walls, changed as little as makes the conditions hold."""
        (sites, jets), structure = self._walls, self.structure
        points, groups = sites.points[:, 0], structure.system.groups
        held = self.cells.materials.conditions(points, sites.normals, sites.cells[:, 1] < 0, groups)
        units, jets = structure.probe.units_of(self._orders, structure.scales.scale).T, jets.copy()
        for signs in np.unique(held[held.any(axis=1)], axis=0):
            own = np.flatnonzero((held == signs).all(axis=1))
            found = (
                self.pointwise.rows(
                    groups[g].expression,
                    self._orders,
                    points[own],
                    signs[g] * sites.normals[own],
                    jets[own],
                )
                for g in np.flatnonzero(signs)
            )
            rows, slopes = (np.concatenate(each, axis=1) for each in zip(*found, strict=True))
            slopes = np.nan_to_num(slopes * units).reshape(*rows.shape, -1)
            sizes = np.linalg.norm(slopes, axis=2, keepdims=True) + 1e-300
            change = np.linalg.pinv(slopes / sizes, 1e-8) @ (rows[..., None] / sizes)
            jets[own] -= (change.reshape(len(own), *units.shape) * units).mT
        return jets


@functools.lru_cache(64)
def _jets(orders: tuple[Order, ...]) -> Any:
    def at(skeleton: Skeleton, arrays: list[jax.Array], point: jax.Array) -> jax.Array:
        return jax.numpy.stack(skeleton.join(arrays).jet(point, orders))

    return quick_jit(jax.vmap(at, (None, None, 0)))
