"""The solution on one mesh, by Newton's method with block-sparse factors."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.frontal import Factors, Front, dissection, entries
from .assembly import Assembled, Assembler
from .limits import MOST_ENTRIES, Exhausted, Unsuited
from .matrix import Matrix
from .mesh import RICHER, Mesh

MOST_STEPS, SHORTEST = 40, 1 / 256
SETTLED = 1e-7  # a relative step that may fail to shrink through rounding alone
NUDGE = 1e-4  # of an unknown's scale, for the central differences by it
LONGEST = 2.0  # step of an unknown, over its scale and its distance from the guess
DISTINCT = 1e-6  # the least share of an unknown's effect that no other has


@dataclasses.dataclass(frozen=True, eq=False)
class Jacobian:
    """Factorised, by the weights that cells have with some degrees more."""

    live: np.ndarray
    factors: Factors

    @classmethod
    def of(cls, assemble: Assembler, matrix: Matrix, fronts: list[Front], extra: int) -> "Jacobian":
        sizes = np.array(matrix.richer if extra else matrix.coarse)
        with np.errstate(all="ignore"):
            factors = Factors.of(matrix.blocks, fronts, sizes, assemble.watch)
        return cls(assemble.mesh.live(extra), factors)

    def solve(self, rows: np.ndarray, transposed: bool = False) -> np.ndarray:
        solve = self.factors.solve_transposed if transposed else self.factors.solve
        found, given = np.zeros_like(rows), rows[self.live]
        with np.errstate(all="ignore"):
            padded = np.pad(given, (0, len(self.factors.scales) - len(given)))
            found[self.live] = solve(padded)[: len(given)]
        return found


class State(NamedTuple):
    """Or a change of one."""

    weights: np.ndarray
    positions: np.ndarray  # of the unknowns

    def moved(self, change: "State", share: float = 1.0) -> "State":
        return State(
            self.weights + share * change.weights, self.positions + share * change.positions
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Linearisation:
    """The fields follow the unknowns so that the rows hold, and those follow the data."""

    assemble: Assembler
    jacobian: Jacobian
    responses: list[State]  # to a change of each unknown
    slopes: np.ndarray  # of the misfits, along those
    weights: np.ndarray  # of the misfits

    @classmethod
    def of(
        cls, assemble: Assembler, jacobian: Jacobian, state: State, by_unknown: list[np.ndarray]
    ) -> "Linearisation":
        units, misfits = np.eye(len(by_unknown)), functools.partial(misfits_at, assemble)
        responses = [
            State(-jacobian.solve(own), unit) for own, unit in zip(by_unknown, units, strict=True)
        ]
        here = misfits(state)
        slopes = np.reshape(
            [_slope(misfits, state, each) for each in responses], (len(units), len(here))
        )
        return cls(assemble, jacobian, responses, slopes.T, assemble.plan.fit.weights(here))

    def step(self, state: State, residual: np.ndarray) -> State:
        step = State(-self.jacobian.solve(residual), 0 * state.positions)
        if self.responses:
            misfits = misfits_at(self.assemble, state.moved(step)) * self.weights
            for response, share in zip(self.responses, -self._inverse @ misfits, strict=True):
                step = step.moved(response, share)
        return step

    @functools.cached_property
    def _inverse(self) -> np.ndarray:
        slopes = np.nan_to_num(self.slopes * self.weights[:, None])
        # Rows that are exact outweigh the others by far, so the rank is found without weights.
        even = slopes / np.abs(slopes).max(axis=1, keepdims=True, initial=1e-300)
        if np.linalg.matrix_rank(even, rtol=DISTINCT) < len(self.responses):
            raise Unsuited("its data do not tell its unknowns apart")
        return np.linalg.pinv(slopes, rtol=0)


def misfits_at(assemble: Assembler, state: State) -> np.ndarray:
    plan = assemble.plan
    return plan.fit.misfits(plan.form_at(state.positions).pointwise, assemble.mesh, state.weights)


def _slope(function: Callable[[State], np.ndarray], state: State, change: State) -> np.ndarray:
    ahead, behind = (function(state.moved(change, own)) for own in (NUDGE, -NUDGE))
    return (ahead - behind) / (2 * NUDGE)


class Settled(NamedTuple):
    state: State
    at: Assembled  # the rows there
    first: dict[int, np.ndarray]  # the squares of the terms at the start
    coarse: Linearisation  # at the start of the last step
    richer: Linearisation
    steps: int


def settle(assemble: Assembler, state: State, tol: float, most_steps: float) -> Settled:
    """Steps are shortened until the next, by the same factors, is smaller (Deuflhard, 2004)."""
    mesh, plan, first = assemble.mesh, assemble.plan, dict[int, np.ndarray]()
    _require_room(mesh, 4 * mesh.sizes @ mesh.sizes)
    for steps in range(1, MOST_STEPS):
        at, start = assemble(*state, with_slopes=True), state
        first = first or at.squares
        matrix, fronts = at.matrix, _fronts(mesh, at.matrix)
        changes = (State(0 * state.weights, unit) for unit in np.eye(len(state.positions)))
        by_unknown = [_slope(lambda own: assemble(*own).residual, state, own) for own in changes]
        coarse = Linearisation.of(
            assemble, Jacobian.of(assemble, matrix, fronts, 0), start, by_unknown
        )
        step = coarse.step(state, at.residual)
        measure = functools.partial(_size, assemble, state.moved(step))
        if not np.isfinite(size := measure(step)):
            raise Unsuited("its terms are not finite at the start, or have no slope there")
        is_done = most_steps < 1
        share = (LONGEST * (1 + np.abs(state.positions)) / np.abs(step.positions).clip(1e-300)).min(
            initial=1.0
        )
        while not is_done:
            at = assemble(*(state := start.moved(step, share)))
            left = measure(coarse.step(state, at.residual))
            is_exact = plan.form.is_linear or size < SETTLED
            if is_exact or left <= (1 - share / 4) * size:
                is_done = is_exact or left < tol / 100 and size < 0.1
                break
            if (share := share / 2) < SHORTEST:
                raise Unsuited("Newton's method found no solution near the start")
        if is_done or steps >= most_steps:
            jacobian = Jacobian.of(assemble, matrix, fronts, RICHER)
            richer = Linearisation.of(assemble, jacobian, start, by_unknown)
            return Settled(state, at, first, coarse, richer, int(min(steps, most_steps)))
    raise Unsuited(f"Newton's method did not settle in {MOST_STEPS} steps")


@np.errstate(all="ignore")
def _size(assemble: Assembler, state: State, step: State) -> float:
    """Over the spread of the fields, or a little of their scale if they have none."""
    mesh, scales = assemble.mesh, assemble.plan.structure.scales.scale
    sizes = np.maximum(mesh.deviations(state.weights), 1e-3 * scales)
    return float(np.linalg.norm([*mesh.norms(step.weights) / sizes, *step.positions]))


def _fronts(mesh: Mesh, matrix: Matrix) -> list[Front]:
    """Refuses a mesh whose factors would pass the limit, before any are made."""
    sizes, pairs = np.array(matrix.richer), np.array(matrix.pairs, int).reshape(-1, 2)
    fronts = dissection(pairs, mesh.cells.frames.mean(axis=1), sizes)
    held = sum(block.size for block in matrix.blocks.values())
    _require_room(mesh, held + entries(fronts, sizes) + entries(fronts, np.array(matrix.coarse)))
    return fronts


def _require_room(mesh: Mesh, count: int) -> None:
    if count > MOST_ENTRIES:
        size = MOST_ENTRIES * 8e-9
        raise Exhausted(f"{len(mesh.cells):,} boxes would need more than {size:g} GB")
