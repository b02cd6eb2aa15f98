"""A start for the fit of a history, from guesses that may be far off.

The equations are at first only a light penalty on a smoothing of the data, as in generalised
profiling (Ramsay, Hooker, Campbell and Cao, 2007). An error in the fields is then forgotten within
a short time, its *memory*, so the misfit has few minima. Their weight rises until the memory spans
all of the time.
"""

import contextlib
import dataclasses
import time

import numpy as np

from ..results.inference import GROSS_MISFIT
from ..spaces.model import Model
from .assembly import Assembler
from .limits import Unsuited
from .linearisation import Jacobian, State, units_of
from .mesh import Mesh
from .minima import FAR, missed
from .newton import LONGEST
from .passes import Carried, first_state
from .penalised import Penalised
from .plan import Plan
from .rules import Cells
from .series import halved
from .tree import Tree

FIRST, SECOND = 0.03, 0.5  # of a cell: the memory to start from, and that if the start fails
LENGTHENING = 4.0  # of the memory, from stage to stage
MOST_STAGES, MOST_STEPS = 40, 40
LEVEL = 1e-3  # of the sum of squares: a gain that ends a stage
CLOSE = 0.03  # of the data's spread: a misfit that is as good as none, for a start
MOST_GROWTH, FEW = 8, 64  # of the cells, or of so many if they are fewer
CORRECTIONS = 3  # by one Jacobian, for the rows to hold


def profiled(
    plan: Plan, tree: Tree, earlier: Model | None, deadline: float
) -> tuple[Tree, Carried]:
    tree = dataclasses.replace(tree, degrees=np.full(len(tree), tree.degrees.max()))
    with contextlib.suppress(Unsuited):
        return _continued(plan, tree, earlier, FIRST, deadline)
    return _continued(plan, tree, None, SECOND, deadline)


def _continued(
    plan: Plan, tree: Tree, earlier: Model | None, first: float, deadline: float
) -> tuple[Tree, Carried]:
    """A stage is repeated if the fields prove far off their units, or cells too long."""
    mesh, span = Mesh(Cells.of(plan.form.materials, tree)), tree.sizes[0, 0]
    state = first_state(plan, earlier, mesh)
    state = state._replace(weights=state.weights * mesh.live(0))
    width, most = span / len(mesh.cells), MOST_GROWTH * max(len(mesh.cells), FEW)
    memory, units = first * width, plan.structure.scales.scale
    if time.perf_counter() > deadline:
        return tree, Carried.at(mesh, state)
    for _ in range(MOST_STAGES):
        if memory > span:
            break
        state = _least(stage := Penalised(plan, mesh, state, units, width, memory), deadline)
        if time.perf_counter() > deadline:
            return tree, Carried.at(mesh, state)
        units = units_of(plan, mesh, state.weights)
        if np.abs(np.log(units / stage.units)).max() > np.log(LENGTHENING):
            continue
        coarse = mesh.cells.leaves[stage.unresolved(state) > CLOSE**2 / len(mesh.cells)]
        if 0 < len(coarse) <= most - len(mesh.cells):
            carried, tree = Carried.at(mesh, state), halved(tree, coarse)
            state = carried(mesh := Mesh(Cells.of(plan.form.materials, tree)))
        else:
            _require_followed(stage, state)
            memory *= LENGTHENING
    return tree, Carried.at(mesh, _corrected(plan, mesh, state))


@np.errstate(all="ignore")
def _least(stage: Penalised, deadline: float) -> State:
    """By the method of Levenberg and Marquardt."""
    from scipy import sparse  # slow to import
    from scipy.sparse.linalg import splu

    state, damping, move = stage.start, 1e-4, 0.0
    if not np.isfinite(rows := stage.residual(state)).all():
        raise Unsuited("its terms are not finite at the start")
    for _ in range(MOST_STEPS):
        if time.perf_counter() > deadline:
            break
        slopes, loss, last = stage.slopes(state), rows @ rows, move
        square, metric = slopes.T @ slopes, sparse.diags_array(stage.metric(state))
        while damping < 1e8:
            with contextlib.suppress(RuntimeError):  # it is singular
                factors = splu((square + damping * metric).tocsc(), "NATURAL", 0.0)
                step = stage.state(-factors.solve(slopes.T @ rows))
                move = (np.abs(step.positions) / (1 + np.abs(state.positions))).max(initial=0)
                if move <= LONGEST and (new := stage.residual(state.moved(step))) @ new <= loss:
                    break
            damping *= 10
        else:
            break
        state, rows, damping = state.moved(step), new, damping / 10
        # An unknown whose guess is far too small gains nothing until it has grown.
        if move <= min(2 * last, 0.1) and loss - rows @ rows < LEVEL * (loss + CLOSE**2):
            break
    return state


def _require_followed(stage: Penalised, state: State) -> None:
    """Fields that have left the data do not come back under a higher weight."""
    misfits, fit = stage.misfits(state), stage.plan.fit
    for (i, k), own in fit.series.items():
        if (share := misfits[i][k]) > GROSS_MISFIT and share * own.spread > FAR * own.noise:
            raise missed(fit.groups[i].names[0], share)


def _corrected(plan: Plan, mesh: Mesh, state: State) -> State:
    """So that the rows hold: only then do slopes show which unknowns the data cannot tell apart."""
    assemble, weights = Assembler(plan, mesh, mesh.rule, lambda: None), state.weights
    matrix = assemble(*state, with_slopes=True).matrix
    jacobian = Jacobian.of(assemble, matrix, [], 0, units_of(plan, mesh, weights))
    for _ in range(CORRECTIONS):
        weights = weights - jacobian.solve(assemble(weights, state.positions).residual)
    return State(weights, state.positions)
