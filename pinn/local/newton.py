"""The solution on one mesh, by Newton's method with block-sparse factors."""

import functools
import math
import time
from typing import NamedTuple

import numpy as np

from ..core.frontal import Front, dissection, entries
from ..problem.terms import Variation
from .assembly import Assembled, Assembler
from .limits import MOST_ENTRIES, Exhausted, Unsettled, Unsuited
from .linearisation import Jacobian, Linearisation, State, size_of, slope, units_of
from .matrix import Matrix
from .mesh import RICHER, Mesh

MOST_STEPS, SHORTEST = 40, 1 / 256
IN_FLOW = 12, 1 / 8  # the same, where continuation is the better way and keeps to one branch
SETTLED = 1e-7  # a relative step that may fail to shrink through rounding alone
NEAR = 0.01  # a relative step
LONGEST = 2.0  # step of an unknown, over its scale and its distance from the guess


class Settled(NamedTuple):
    state: State
    at: Assembled  # the rows there
    first: dict[int, np.ndarray]  # the squares of the terms at the start
    coarse: Linearisation  # at the start of the last step
    richer: Linearisation
    steps: int
    is_cut: bool  # the time allowed no more of them


def settle(
    assemble: Assembler, state: State, tol: float, most_steps: float, deadline: float = math.inf
) -> Settled:
    """Steps are shortened until the next, by the same factors, is smaller (Deuflhard, 2004)."""
    mesh, plan, first = assemble.mesh, assemble.plan, dict[int, np.ndarray]()
    require_room(mesh, 4 * mesh.sizes @ mesh.sizes)
    most, shortest = IN_FLOW if plan.is_flow and not plan.fit.size else (MOST_STEPS, SHORTEST)
    has_energy = any(isinstance(term, Variation) for term in plan.problem.equations)
    if has_energy and most_steps and not state.weights[:, 1:].any():
        state = _off_rest(assemble, state)
    for steps in range(1, most):
        at, start = assemble(*state, with_slopes=True), state
        first = first or at.squares
        matrix, fronts = at.matrix, fronts_of(mesh, at.matrix)
        changes = (State(0 * state.weights, unit) for unit in np.eye(len(state.positions)))
        by_unknown = [slope(lambda own: assemble(*own).residual, state, own) for own in changes]
        units = units_of(plan, mesh, state.weights)
        jacobian = Jacobian.of(assemble, matrix, fronts, 0, units)
        coarse = Linearisation.of(assemble, jacobian, start, by_unknown)
        step = coarse.step(state, at.residual)
        measure = functools.partial(size_of, assemble, state.moved(step))
        if not np.isfinite(size := measure(step)):
            raise Unsuited("its terms are not finite at the start, or have no slope there")
        lengths = np.abs(step.positions) / (LONGEST * (1 + np.abs(state.positions)))
        share, is_done = 1 / lengths.max(initial=1.0), most_steps < 1
        while not is_done:
            at = assemble(*(state := start.moved(step, share)))
            left = measure(coarse.step(state, at.residual))
            is_exact = plan.form.is_linear and not coarse.responses or size < SETTLED
            if is_exact or left <= (1 - share / 4) * size:
                # The same factors do not show how the slopes of a misfit turn, nor its noise.
                is_short = size < (tol if coarse.responses else 0.1)
                is_done = is_exact or left < tol / 100 and is_short
                break
            if (share := share / 2) < shortest:
                # The slopes leave out how the penalties change with the strain, which can spoil
                # the last steps at a corner. What is left of those counts in the estimate.
                if not (is_done := has_energy and size < NEAR):
                    raise Unsettled("Newton's method found no solution near the start")
                at = assemble(*(state := start))
        is_cut = not is_done and time.perf_counter() > deadline
        if is_done or is_cut or steps >= most_steps:
            jacobian = Jacobian.of(assemble, matrix, fronts, RICHER, units)
            richer = Linearisation.of(assemble, jacobian, start, by_unknown)
            return Settled(state, at, first, coarse, richer, int(min(steps, most_steps)), is_cut)
    raise Unsettled(f"Newton's method did not settle in {most} steps")


def _off_rest(assemble: Assembler, flat: State) -> State:
    """A flat field, tilted if it has no stiffness, as under the energy |∇u|⁴."""
    if np.isfinite(assemble(*flat).residual).all():
        return flat
    structure, domain = assemble.plan.structure, assemble.plan.problem.domain
    tilts = np.outer(1 / (domain.upper - domain.lower), structure.scales.scale)
    change = assemble.mesh.projected(lambda _, points, __: (points - domain.middle) @ tilts)
    return flat._replace(weights=flat.weights + change * assemble.mesh.live(0))


def fronts_of(mesh: Mesh, matrix: Matrix) -> list[Front]:
    """Refuses a mesh whose factors would pass the limit, before any are made."""
    sizes, pairs = np.array(matrix.richer), np.array(matrix.pairs, int).reshape(-1, 2)
    fronts = dissection(pairs, mesh.cells.frames.mean(axis=1), sizes)
    held = sum(block.size for block in matrix.blocks.values())
    require_room(mesh, held + entries(fronts, sizes) + entries(fronts, np.array(matrix.coarse)))
    return fronts


def require_room(mesh: Mesh, count: int, most: int | None = None) -> None:
    if count > (most := most or MOST_ENTRIES):
        raise Exhausted(f"{len(mesh.cells):,} boxes would need more than {most * 8e-9:g} GB")
