"""The factorised Jacobian of the rows, and the step that it gives the weights and the unknowns."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.banded import LineFactors
from ..core.frontal import Factors, Front
from .assembly import Assembler
from .limits import Unsuited
from .matrix import Matrix
from .mesh import Mesh
from .plan import Plan
from .shooting import LeastFactors, Shooting
from .tau import Tau

NUDGE = 1e-4  # of an unknown's scale, for the central differences by it
FLAT = 1e-6  # of a field's scale
DISTINCT = 1e-6  # the least share of an unknown's effect that no other has


@dataclasses.dataclass(frozen=True, eq=False)
class Jacobian:
    """Factorised, by the weights that cells have with some degrees more."""

    live: np.ndarray
    factors: Factors | LineFactors | LeastFactors
    floating: np.ndarray | None = None  # [cell, output]: the shares in a mean that is kept

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls,
        assemble: Assembler,
        matrix: Matrix,
        fronts: list[Front],
        extra: int,
        units: np.ndarray | float = 1.0,
    ) -> "Jacobian":
        """Where the rows leave the weights some freedom, a solution is least in these `units`."""
        sizes, live = np.array(matrix.richer if extra else matrix.coarse), assemble.mesh.live(extra)
        if isinstance(assemble.plan.form, Shooting):
            return cls(live, LeastFactors.of(matrix.blocks, sizes, (live * units)[live]))
        if isinstance(assemble.plan.form, Tau):  # a cell's own block may be singular
            return cls(live, LineFactors.of(matrix.blocks, sizes))
        factors = Factors.of(matrix.blocks, fronts, sizes, assemble.watch)
        floating = assemble.plan.floating
        return cls(live, factors, assemble.mesh.shares * floating if floating.any() else None)

    def kernel(self) -> np.ndarray:
        """The changes of the weights that no row notices."""
        if not isinstance(self.factors, LeastFactors):
            return np.zeros((0, *self.live.shape))
        found = np.zeros((len(changes := self.factors.kernel()), *self.live.shape))
        found[:, self.live] = changes
        return found

    def solve(self, rows: np.ndarray, transposed: bool = False) -> np.ndarray:
        solve = self.factors.solve_transposed if transposed else self.factors.solve
        if transposed and self.floating is not None:
            rows = rows.copy()
            rows[:, 0] -= self.floating * rows[:, 0].sum(axis=0)
        found, given = np.zeros_like(rows), rows[self.live]
        with np.errstate(all="ignore"):
            padded = np.pad(given, (0, len(self.factors.scales) - len(given)))
            found[self.live] = solve(padded)[: len(given)]
        if not transposed and self.floating is not None:
            found[:, 0] -= (self.floating > 0) * (self.floating * found[:, 0]).sum(axis=0)
        return found


class State(NamedTuple):
    """Or a change of one."""

    weights: np.ndarray
    positions: np.ndarray  # of the unknowns

    def moved(self, change: "State", share: float = 1.0) -> "State":
        return State(*(own + share * step for own, step in zip(self, change, strict=True)))

    def times(self, factor: float) -> "State":
        return State(factor * self.weights, factor * self.positions)


@dataclasses.dataclass(frozen=True, eq=False)
class Linearisation:
    """The fields follow the unknowns so that the rows hold, and those follow the data."""

    assemble: Assembler
    jacobian: Jacobian
    responses: list[State]  # of size one: to each unknown, and each free initial value
    slopes: np.ndarray  # of the misfits, along those
    weights: np.ndarray  # of the misfits
    is_flat: bool  # the fields, where it was taken

    @classmethod
    def of(
        cls, assemble: Assembler, jacobian: Jacobian, state: State, by_unknown: list[np.ndarray]
    ) -> "Linearisation":
        units, misfits = np.eye(len(by_unknown)), functools.partial(misfits_at, assemble)
        responses = list(map(State, (-jacobian.solve(own) for own in by_unknown), units))
        responses += [State(own, 0 * state.positions) for own in jacobian.kernel()]
        responses = [own.times(1 / (size_of(assemble, state, own) or 1)) for own in responses]
        here, each = misfits(state), [slope(misfits, state, own) for own in responses]
        slopes = np.reshape(each, (len(responses), len(here)))
        weights = assemble.plan.fit.weights(here)
        is_flat = bool(by_unknown) and _is_flat(assemble, state)
        return cls(assemble, jacobian, responses, slopes.T, weights, is_flat)

    def step(self, state: State, residual: np.ndarray) -> State:
        step = State(-self.jacobian.solve(residual), 0 * state.positions)
        # Flat fields do not feel a diffusivity, so the unknowns wait until they have a shape.
        waits = self.is_flat and not _is_flat(self.assemble, state.moved(step))
        if self.responses and not waits:
            misfits = misfits_at(self.assemble, state.moved(step)) * self.weights
            for response, share in zip(self.responses, -self._inverse @ misfits, strict=True):
                step = step.moved(response, share)
        return step

    @functools.cached_property
    def _inverse(self) -> np.ndarray:
        # Rows that are exact outweigh the others by far, so the rank is found without weights.
        even = self.assemble.plan.fit.evened(np.nan_to_num(self.slopes))
        if np.linalg.matrix_rank(even, rtol=DISTINCT) < len(self.responses):
            raise Unsuited("its data do not tell its unknowns apart")
        return np.linalg.pinv(np.nan_to_num(self.slopes * self.weights[:, None]), rtol=0)


def units_of(plan: Plan, mesh: Mesh, weights: np.ndarray) -> np.ndarray:
    """By output: the spread of the field, or a little of its scale if it has none."""
    return np.maximum(mesh.deviations(weights), 1e-3 * plan.structure.scales.scale)


@np.errstate(all="ignore")
def size_of(assemble: Assembler, state: State, step: State) -> float:
    fields = assemble.mesh.norms(step.weights) / units_of(assemble.plan, assemble.mesh, state[0])
    return float(np.linalg.norm([*fields, *step.positions / (1 + np.abs(state.positions))]))


def _is_flat(assemble: Assembler, state: State) -> bool:
    scales = assemble.plan.structure.scales.scale
    return bool((assemble.mesh.deviations(state.weights) < FLAT * scales).all())


def misfits_at(assemble: Assembler, state: State) -> np.ndarray:
    plan = assemble.plan
    return plan.fit.misfits(plan.form_at(state.positions).pointwise, assemble.mesh, state.weights)


def slope(function: Callable[[State], np.ndarray], state: State, change: State) -> np.ndarray:
    ahead, behind = (function(state.moved(change, own)) for own in (NUDGE, -NUDGE))
    return (ahead - behind) / (2 * NUDGE)
