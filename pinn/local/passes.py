"""One pass of an adaptive solve: solve on a tree, estimate the error, and choose the next tree."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..results.evaluation import outputs_at
from ..spaces.model import Model
from .active_set import on_other_points, settle_on_obstacles
from .assembly import Assembler
from .basis import tabulate
from .conservation import Account
from .estimate import Estimate, estimate
from .linearisation import Jacobian, State, misfits_at, size_of
from .mesh import RICHER, Mesh
from .newton import settle
from .plan import Plan
from .readings import accounts_of
from .rules import Cells
from .smoothness import Record
from .stability import is_unstable, relaxed
from .tree import Tree

DISAGREEMENT = 5.0  # the ratio within which the two spaces respond alike to a load
MOST_GAIN = 1e13  # of that response, over what it would be if cells were held by their neighbours
NUDGE = 0.01  # of the fields: a change that is nearly linear, and far above rounding
LEVEL = 0.01  # of an error: a variation that leaves it level


class Pass(NamedTuple):
    estimate: Estimate
    squares: dict[int, np.ndarray]  # by group, the mean square of each row
    first: dict[int, np.ndarray]  # the same before its steps
    steps: int
    points: int
    is_cut: bool  # the time ran out before Newton's method had settled
    is_confirmed: bool
    is_doubtful: bool  # it may have no solution, or many
    is_stable: bool  # as far as is known
    misfits: np.ndarray
    responses: list[State]  # to each unknown, and each free initial value
    slopes: np.ndarray  # of the misfits, along those
    accounts: dict[str, Account] | None  # once it is confirmed

    @property
    def error(self) -> float:
        """The estimate, or the defect of a balance if that is worse."""
        return max([self.estimate.worst, *(own.leak for own in (self.accounts or {}).values())])

    def meets(self, tol: float) -> bool:
        return self.is_confirmed and not self.is_doubtful and self.error <= tol


def run_pass(
    plan: Plan,
    tree: Tree,
    start: "Carried | Model | None",
    record: Record | None,
    tol: float,
    enough: float,
    most_steps: float,
    watch: Callable[[], None],
    deadline: float = math.inf,
) -> Pass:
    """An estimate that is small `enough` is taken again, by the fine rule.

    After the `deadline` no step is begun, but the error is still estimated.
    """
    mesh = Mesh(Cells.of(plan.form.materials, tree))
    is_clipped = np.isfinite(plan.limits).any()  # and may be free only in a narrow stretch
    assemble = Assembler(plan, mesh, mesh.fine_rule(2**12) if is_clipped else mesh.rule, watch)
    state = start(mesh) if isinstance(start, Carried) else first_state(plan, start, mesh)
    state = state._replace(weights=state.weights * mesh.live(0))
    is_at_rest = start is None and not plan.whole.system.guesses
    if plan.has_branches and is_at_rest and most_steps and not plan.is_flow:
        state = relaxed(assemble, state)
    method = settle_on_obstacles if plan.obstacles else settle
    settled = method(assemble, state, tol, most_steps, deadline)
    state, at, first, coarse, richer, steps, is_cut = settled
    found, misfits = estimate(richer, state, at, record), misfits_at(assemble, state)
    is_doubtful, is_stable = found.worst > tol and _drifts(plan, found), True
    accounts = None
    if is_confirmed := found.worst <= enough and not is_cut:
        if plan.obstacles:
            richer, at = on_other_points(settled, tol)
        elif is_clipped:  # the slopes too may have missed some of that
            fine = Assembler(plan, mesh, mesh.fine_rule(), watch)
            _, at, _, coarse, richer, *_ = settle(fine, state, tol, 0)
        else:
            at = Assembler(plan, mesh, mesh.fine_rule(), watch)(*state)
        if (found := estimate(richer, state, at, record)).worst <= tol:
            accounts = accounts_of(Assembler(plan, mesh, mesh.fine_rule(1), watch), state)
        is_steady = plan.problem.domain.time is None and not plan.obstacles
        is_doubtful = is_steady and _is_resonant(assemble, state, coarse.jacobian, richer.jacobian)
        is_stable = (
            not plan.has_branches or is_doubtful or not is_unstable(plan, mesh, coarse.jacobian)
        )
    points = sum(len(sites.weights) for sites in mesh.rule)
    return Pass(
        found,
        at.squares,
        first,
        steps,
        points,
        is_cut,
        is_confirmed,
        is_doubtful,
        is_stable,
        misfits,
        coarse.responses,
        coarse.slopes,
        accounts,
    )


def first_state(plan: Plan, earlier: Model | None, mesh: Mesh) -> State:
    """An earlier solution, or else the fields' guesses and their usual levels."""
    structure, pointwise = plan.structure, plan.form.pointwise

    def values(cells: np.ndarray, points: np.ndarray, table: np.ndarray) -> np.ndarray:
        flat = points.reshape(-1, points.shape[2])
        found = np.tile(structure.scales.offset, (len(flat), 1))
        if earlier is not None:
            return outputs_at(earlier, flat)[:, plan.solved].reshape(*points.shape[:2], -1)
        for group in structure.system.guesses:
            rows, slopes = pointwise.rows(group.expression, ((),), flat, flat, 0 * found[:, None])
            found[:, slopes[0, :, :, 0].argmax(axis=1)] = -rows
        return found.reshape(*points.shape[:2], -1)

    positions = plan.fit.positions(earlier.parameters if earlier else {})
    if earlier is not None or structure.system.guesses:
        return State(np.nan_to_num(mesh.projected(values)), positions)
    return State(mesh.even(plan.rest), positions)


@dataclasses.dataclass(frozen=True)
class Carried:
    """The richer solution of the last pass, by its cells."""

    count: int  # of the nodes that the tree had
    leaves: np.ndarray
    labels: np.ndarray
    frames: np.ndarray
    degrees: np.ndarray
    weights: np.ndarray  # by the plain features
    positions: np.ndarray

    @classmethod
    def of(cls, found: Estimate) -> "Carried":
        return cls.at(found.mesh, found.richer)

    @classmethod
    def at(cls, mesh: Mesh, state: State) -> "Carried":
        cells = mesh.cells
        places = len(cells.tree), cells.leaves, cells.labels, cells.frames
        return cls(*places, mesh.degrees, mesh.plain(state.weights), state.positions)

    def __call__(self, mesh: Mesh) -> State:
        new = mesh.cells
        old = dataclasses.replace(new, leaves=self.leaves, labels=self.labels, frames=self.frames)
        parents = old.find(new.tree.ancestors(new.leaves, self.count), new.labels)

        def values(cells: np.ndarray, points: np.ndarray, _: np.ndarray) -> np.ndarray:
            own = parents[cells]
            table = tabulate(points, self.frames[own], self.degrees[own].max() + RICHER)[:, :, 0]
            found = table @ self.weights[own, : table.shape[2]]
            # A sliver that the last rule missed has no parent.
            return np.where(own[:, None, None] < 0, self.weights[:, 0].mean(axis=0), found)

        return State(mesh.projected(values), self.positions)


def _drifts(plan: Plan, found: Estimate) -> bool:
    """Whether the error is all in the level of a field, as when its fluxes do not add up."""
    free, mesh, error = list(plan.structure.free_parts), found.mesh, found.error.weights
    return bool(free) and bool((mesh.deviations(error) < LEVEL * mesh.norms(error))[free].any())


@np.errstate(all="ignore")
def _is_resonant(assemble: Assembler, state: State, coarse: Jacobian, richer: Jacobian) -> bool:
    """Whether the Jacobian seems singular, which a symmetric problem need not show by its error.

    An arbitrary load then has a far larger response in one space, or one that only rounding bounds.
    """
    mesh, load = assemble.mesh, np.zeros(coarse.live.shape)
    load[:, 0] = mesh.volumes[:, None] * np.random.default_rng(0).uniform(0, 1, load[:, 0].shape)
    low, high = mesh.norms(coarse.solve(load)), mesh.norms(response := richer.solve(load))
    direct = np.zeros(load.shape)
    direct[richer.live] = load[richer.live] * richer.factors.scales[: richer.live.sum()]
    is_sound = (high < DISAGREEMENT * low) & (low < DISAGREEMENT * high)
    is_sound &= high < MOST_GAIN * np.linalg.norm(mesh.norms(direct))
    return not is_sound.all() or _is_lost_in_rounding(assemble, state, richer, response)


def _is_lost_in_rounding(
    assemble: Assembler, state: State, jacobian: Jacobian, mode: np.ndarray
) -> bool:
    """Whether the factors fail to give a mode back from its rows. The estimate then misses it too.

    That is tried only if rounding of the matrix could matter, by Skeel's condition number.
    """
    live, rows = jacobian.live, np.zeros(mode.shape)
    rows[live] = mode[live] / jacobian.factors.scales[: live.sum()]

    def size(weights: np.ndarray) -> float:
        return size_of(assemble, state, State(weights, 0 * state.positions))

    if not size(jacobian.solve(rows)) > MOST_GAIN * size(mode):
        return False
    mode = NUDGE * mode / size(mode)
    rows = assemble(state.weights + mode, state.positions).residual - assemble(*state).residual
    return not size(jacobian.solve(rows) - mode) < NUDGE / 2
