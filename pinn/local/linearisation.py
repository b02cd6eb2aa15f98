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
from .tau import Tau

NUDGE = 1e-4  # of an unknown's scale, for the central differences by it
FLAT = 1e-6  # of a field's scale
DISTINCT = 1e-6  # the least share of an unknown's effect that no other has


@dataclasses.dataclass(frozen=True, eq=False)
class Jacobian:
    """Factorised, by the weights that cells have with some degrees more."""

    live: np.ndarray
    factors: Factors | LineFactors

    @classmethod
    def of(cls, assemble: Assembler, matrix: Matrix, fronts: list[Front], extra: int) -> "Jacobian":
        sizes = np.array(matrix.richer if extra else matrix.coarse)
        with np.errstate(all="ignore"):
            if isinstance(assemble.plan.form, Tau):  # a cell's own block may be singular
                return cls(assemble.mesh.live(extra), LineFactors.of(matrix.blocks, sizes))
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
        return State(*(own + share * step for own, step in zip(self, change, strict=True)))


@dataclasses.dataclass(frozen=True, eq=False)
class Linearisation:
    """The fields follow the unknowns so that the rows hold, and those follow the data."""

    assemble: Assembler
    jacobian: Jacobian
    responses: list[State]  # to a change of each unknown
    slopes: np.ndarray  # of the misfits, along those
    weights: np.ndarray  # of the misfits
    is_flat: bool  # the fields, where it was taken

    @classmethod
    def of(
        cls, assemble: Assembler, jacobian: Jacobian, state: State, by_unknown: list[np.ndarray]
    ) -> "Linearisation":
        units, misfits = np.eye(len(by_unknown)), functools.partial(misfits_at, assemble)
        responses = list(map(State, (-jacobian.solve(own) for own in by_unknown), units))
        here, each = misfits(state), [slope(misfits, state, own) for own in responses]
        slopes = np.reshape(each, (len(units), len(here)))
        weights, is_flat = (
            assemble.plan.fit.weights(here),
            bool(responses) and _is_flat(assemble, state),
        )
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
        slopes = np.nan_to_num(self.slopes * self.weights[:, None])
        # Rows that are exact outweigh the others by far, so the rank is found without weights.
        even = slopes / np.abs(slopes).max(axis=1, keepdims=True, initial=1e-300)
        if np.linalg.matrix_rank(even, rtol=DISTINCT) < len(self.responses):
            raise Unsuited("its data do not tell its unknowns apart")
        return np.linalg.pinv(slopes, rtol=0)


def _is_flat(assemble: Assembler, state: State) -> bool:
    scales = assemble.plan.structure.scales.scale
    return bool((assemble.mesh.deviations(state.weights) < FLAT * scales).all())


def misfits_at(assemble: Assembler, state: State) -> np.ndarray:
    plan = assemble.plan
    return plan.fit.misfits(plan.form_at(state.positions).pointwise, assemble.mesh, state.weights)


def slope(function: Callable[[State], np.ndarray], state: State, change: State) -> np.ndarray:
    ahead, behind = (function(state.moved(change, own)) for own in (NUDGE, -NUDGE))
    return (ahead - behind) / (2 * NUDGE)
