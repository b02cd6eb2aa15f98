"""The error of a solution on one mesh, and each cell's part in it.

The error is one Newton step in the space with two more degrees, in which the residual of each
rough cell is enlarged by what that space cannot show. The parts come from the adjoint of the
error's own norm, as in the dual-weighted residual method (Becker and Rannacher, 2001), so a corner
is charged with the error that it causes far away.
"""

import dataclasses
import math

import numpy as np

from ..analysis.scales import balancing_scale
from ..estimate.errors import CONSTANT_SPREAD, NEARLY_CONSTANT
from .assembly import Assembled, Assembler
from .basis import jets_of, with_value
from .clipping import clipped, shown
from .contact import Contact, Touch
from .goals import Aim, aim
from .linearisation import Linearisation, State
from .mesh import Mesh
from .plan import Plan
from .smoothness import Record, Smoothness, smoothness
from .walls import Walls, walls_of

UNRESOLVED = 0.1  # an error at which the fields have not even the right shape
CANCELLED = 0.2  # the share with which a cell is charged of what cancels in it
AT_JUMP = 0.6  # the hidden share of an error that falls as h/p², with no effect far away
LEAK = 4.0  # least squares smooths a singularity at the cost of flux, in the richer space too
MOST_SPREAD = 2.0  # mean absolute deviations: the yardstick of a mean absolute error, at most
ROUNDING = 1e-11  # of a field's scale and level: a spread that is none


@dataclasses.dataclass(frozen=True, eq=False)
class Estimate:
    """Its weights are of all the outputs of the user's problem."""

    mesh: Mesh
    state: State
    error: State
    richer: State  # the solution in the richer space, of the outputs that are solved for
    errors: dict[str, float]  # by field, unknown and goal, the root mean square
    spreads: dict[str, float]
    units: np.ndarray  # by output, the spread of its field
    parts: np.ndarray  # [cell, feature]: of the squares of the relative errors
    smoothness: Smoothness
    aims: dict[str, Aim]  # by goal
    walls: Walls
    singular: list[str]  # the fields with no mean square, whose figures are mean absolute values

    @property
    def relative(self) -> dict[str, float]:
        return {name: error / self.spreads[name] for name, error in self.errors.items()}

    @property
    def worst(self) -> float:
        return max(math.inf if math.isnan(own) else own for own in self.relative.values())


@np.errstate(all="ignore")  # failed factors give an infinite estimate
def estimate(linear: Linearisation, state: State, at: Assembled, record: Record | None) -> Estimate:
    plan, mesh = linear.assemble.plan, linear.assemble.mesh
    columns, solved, is_coarse = plan.problem.columns, plan.solved, mesh.live(0)
    richer = state.moved(step := linear.step(state, at.residual))
    whole = completed(plan, mesh, state.weights) * is_coarse.any(axis=2, keepdims=True)
    shares = mesh.shares[:, plan.sources]
    better = completed(plan, mesh, richer.weights)
    spreads = spreads_of(plan, shares, *(clipped(plan, mesh, own) for own in (whole, better)))
    units = np.repeat(list(spreads.values()), [own.size for own in columns.values()])

    walls, multipliers = walls_of(linear.assemble, richer, units[solved]), plan.whole.multipliers
    singular = plan.pressures * bool(walls.has_jump.any())
    # A pressure is as rough as the slopes of the velocity are.
    sizes = (np.diff(mesh.cells.frames, axis=1) / mesh.cells.tree.sizes[0]).max(axis=2)[..., None]
    alike = np.where(multipliers[solved], sizes, 1) / units[solved]
    found = smoothness(mesh, richer.weights * alike, record, plan.form.half_order)
    if touch := isinstance(own := linear.assemble, Contact) and Touch.of(own, richer.weights):
        found = touch.smoothness(found)
    hidden = np.where(walls.slips, np.minimum(found.hidden, AT_JUMP), found.hidden)
    residual = np.where(is_coarse, at.residual, at.residual / (1 - hidden[:, None, None]))
    residual *= touch.gain if touch else 1
    if at.loss:  # what least squares cannot remove is taken to cause error at the same rate
        removed = np.clip(-(at.residual * step.weights).sum(), 1e-12 * at.loss, at.loss)
        residual *= math.sqrt(at.loss / removed) * (1 if found.is_smooth.all() else LEAK)
    true = state.moved(linear.step(state, residual))
    error = completed(plan, mesh, true.weights) - whole
    kept = error * shown(plan, mesh, whole, error)
    squares, lost = shares[:, None] * kept**2, np.zeros(shares.shape)
    lost[:, solved] = (
        lost_in_jumps(linear.assemble, state, richer) / mesh.volumes[:, None] * mesh.shares
    )

    loads = (shares[:, None] * kept / units**2)[..., solved]
    totals = (squares + shares[:, None] * (np.finfo(float).eps * whole) ** 2).sum(axis=(0, 1))
    if singular:
        means, slopes = _mean_size(mesh, error)
        deviations = _mean_size(mesh, mesh.centred(whole))[0]
        yardsticks = np.minimum(units, MOST_SPREAD * deviations)
        spreads |= {name: float(yardsticks[columns[name]].max()) for name in singular}
        totals = np.where(multipliers, means**2, totals)
        loads = np.where(multipliers, means * slopes / yardsticks**2, loads)
    parts = charged((residual * linear.jacobian.solve(loads, transposed=True)).sum(axis=2))
    aims = {name: aim(own, linear, state, true, residual) for name, own in plan.targets.items()}
    parts = sum((charged(own.parts) for own in aims.values()), parts)
    if touch:
        parts, doubts = touch.charged(parts, linear.jacobian, error, units)
        lost += doubts
    # A field that was put in errs where the others' slopes do, and a jump is made by them.
    finest = ((richer.weights / units[solved]) ** 2 * ~is_coarse).sum(axis=2)
    derived = (squares / units**2)[..., ~solved].sum(axis=(1, 2)) + (lost / units**2).sum(axis=1)
    parts += (derived / (finest.sum(axis=1) + 1e-300))[:, None] * finest

    totals += lost.sum(axis=0)
    errors = {name: float(np.sqrt(totals[own].sum())) for name, own in columns.items()}
    of_unknowns, sizes_of_unknowns = plan.fit.errors(state.positions, true.positions)
    errors, spreads = errors | of_unknowns, spreads | sizes_of_unknowns
    errors |= {name: own.error for name, own in aims.items()}
    spreads |= {name: own.spread for name, own in aims.items()}
    both = State(whole, state.positions), State(error, true.positions - state.positions)
    parts = np.nan_to_num(parts)
    return Estimate(
        mesh, *both, richer, errors, spreads, units, parts, found, aims, walls, singular
    )


def _mean_size(mesh: Mesh, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By output, the mean absolute value; and its slopes by the weights."""
    plain = mesh.plain(weights)
    signs = mesh.projected(lambda c, _, table: np.sign(table[:, :, 0] @ plain[c, : table.shape[3]]))
    slopes = signs * mesh.shares[:, None]
    return (slopes * weights).sum(axis=(0, 1)), slopes


def charged(signed: np.ndarray) -> np.ndarray:
    """A cell's net part, and a little of what cancels, which may be chance."""
    parts = np.abs(signed)
    return parts * (CANCELLED + np.abs(signed.sum(axis=1)) / (parts.sum(axis=1) + 1e-300))[:, None]


def lost_in_jumps(assemble: Assembler, coarse: State, richer: State) -> np.ndarray:
    """Where the richer space loses far less than the coarse one, it shows that loss itself."""
    before, after = assemble.lost(*coarse), assemble.lost(*richer)
    return np.asarray(after * np.fmin(after / before, 1) ** 4)


def completed(plan: Plan, mesh: Mesh, weights: np.ndarray) -> np.ndarray:
    """With those of the fields that were put in."""
    if plan.elimination is None:
        return weights
    orders, plain = with_value(plan.definitions), mesh.plain(weights)

    def values(cells: np.ndarray, points: np.ndarray, table: np.ndarray) -> np.ndarray:
        flat, jets = points.reshape(-1, points.shape[2]), jets_of(table, plain[cells])
        found = plan.form.pointwise.rows(plan.definitions, orders, flat, flat, jets)[0]
        return found.reshape(*points.shape[:2], -1)

    whole = np.zeros((*weights.shape[:2], len(plan.solved)))
    whole[..., plan.solved], whole[..., ~plan.solved] = weights, mesh.projected(values, orders)
    return whole


def spreads_of(
    plan: Plan, shares: np.ndarray, coarse: np.ndarray, richer: np.ndarray
) -> dict[str, float]:
    """A field that is constant, or far flatter in the richer space, gets a share of its scale."""
    found, guessed = {}, plan.whole.scales
    means = (shares * richer[:, 0]).sum(axis=0)
    sizes = np.sqrt((shares[:, None] * richer**2).sum(axis=(0, 1)))
    seen = dataclasses.replace(guessed, offset=means, scale=2 * sizes)
    for name, own in plan.problem.columns.items():
        share, own = shares[:, own.ravel()], own.ravel()
        before, after = (_deviation(share, each[..., own]) for each in (coarse, richer))
        scale, level = float(np.linalg.norm(guessed.scale[own])), np.abs(richer[:, 0, own]).max()
        limit = (after - ROUNDING * level / 100) / ROUNDING  # beside a larger scale it is flat
        if len(plan.problem.fields) > 1:
            if 2 * after < before:
                limit = min(limit, before / NEARLY_CONSTANT)
            # The pressure may bear a force, such as a weight, that would drive a far faster flow.
            speeds = [sizes[each].max() for *_, each in plan.whole.saddles if each[own].any()]
            if after < NEARLY_CONSTANT**2 * min(speeds, default=math.inf):
                limit = min(limit, after / NEARLY_CONSTANT**2)
        if scale > limit:  # an overrated scale would pass a wrong field as flat, so weigh it again
            rival = max(balancing_scale(plan.whole.probe, seen, each) for each in own.tolist())
            scale = min(scale, max(10 * rival, level))
        found[name] = float(CONSTANT_SPREAD * scale if scale > limit else after)
    return found


def _deviation(shares: np.ndarray, weights: np.ndarray) -> float:
    about = weights[:, 0] - (shares * weights[:, 0]).sum(axis=0)
    return math.sqrt((shares * (about**2 + (weights[:, 1:] ** 2).sum(axis=1))).sum())
