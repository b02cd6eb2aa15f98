"""Which solution of a nonlinear steady problem is found, and whether it is stable.

The steady rows r(u) = 0 are taken as the end of a relaxation M u̇ + r(u) = 0, in which M makes each
field diffuse. Following that from rest, with implicit steps that lengthen as it settles, is
pseudo-transient continuation (Kelley and Keyes, 1998).
"""

import dataclasses

import numpy as np

from .assembly import Assembler
from .linearisation import Jacobian, State, size_of
from .matrix import Matrix
from .mesh import Mesh
from .newton import fronts_of
from .plan import Plan

MOST_STEPS = 120
LENGTHENING = 4.0  # of a step over the last, at most
LINEAR = 0.25  # of a step: the most that the next Newton correction may be
SETTLED = 0.2  # of the slowest mode: what is left after a step, once Newton's method can take over
ITERATIONS, MODES = 3, 6  # of the power method in each step; and eigenvalues that are examined


@np.errstate(all="ignore")
def relaxed(assemble: Assembler, start: State) -> State:
    """Where the relaxation ends, or else the start."""
    mesh, state, rate = assemble.mesh, start, _fastest_rate(assemble.plan)
    mass = _Mass.of(assemble.plan, mesh)
    mode = np.random.default_rng(0).normal(size=start.weights.shape) * mesh.live(0)
    at = assemble(*state, with_slopes=True)
    fronts = fronts_of(mesh, at.matrix)
    for _ in range(MOST_STEPS):
        jacobian = Jacobian.of(assemble, mass.added(at.matrix, rate), fronts, 0)
        step = State(-jacobian.solve(at.residual), 0 * state.positions)
        ahead = assemble(*(moved := state.moved(step)), with_slopes=True)
        left = jacobian.solve(ahead.residual + rate * mass(step.weights))
        size, missed = (size_of(assemble, moved, step._replace(weights=w)) for w in (step[0], left))
        if not missed <= LINEAR * size + 1e-9:
            rate *= LENGTHENING
            continue
        state, at = moved, ahead
        for _ in range(ITERATIONS):
            mode = jacobian.solve(rate * mass(mode / np.linalg.norm(mesh.norms(mode))))
        # A step multiplies a mode of growth rate λ by rate / (rate − λ). A longer one than 1 / λ
        # would damp it, and so end on an unstable state.
        if (gain := np.linalg.norm(mesh.norms(mode))) < SETTLED or size < 1e-13:
            return state
        rate = max(rate / LENGTHENING, 2 * rate * min(1 - 1 / gain, 1))
    return start


@np.errstate(all="ignore")
def is_unstable(plan: Plan, mesh: Mesh, jacobian: Jacobian) -> bool:
    """Whether any of the slowest modes of the relaxation grows."""
    from scipy.sparse import linalg  # slow to import

    live, mass = jacobian.live, _Mass.of(plan, mesh)

    def inverse(flat: np.ndarray) -> np.ndarray:
        weights = np.zeros(live.shape)
        weights[live] = flat
        return np.asarray(jacobian.solve(mass(weights))[live])

    operator = linalg.LinearOperator((size := live.sum(), size), inverse, dtype=float)
    first = np.random.default_rng(0).normal(size=size)
    try:
        times = linalg.eigs(operator, min(MODES, size - 2), v0=first, tol=1e-2, maxiter=20)[0]
    except linalg.ArpackNoConvergence as partial:
        times = partial.eigenvalues
    return bool((times.real < 0).any())


@dataclasses.dataclass(frozen=True)
class _Mass:
    mesh: Mesh
    blocks: np.ndarray  # [cell, row, output], for each of the cell's features

    @classmethod
    def of(cls, plan: Plan, mesh: Mesh) -> "_Mass":
        return cls(mesh, plan.capacities[mesh.cells.kinds] * mesh.volumes[:, None, None])

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        return np.asarray(weights @ self.blocks.mT)

    def added(self, matrix: Matrix, rate: float) -> Matrix:
        blocks, cells = dict(matrix.blocks), self.mesh.cells
        for cell, own in enumerate(cells.materials.outputs[kind] for kind in cells.kinds):
            features = np.eye(matrix.richer[cell] // len(own))
            mass = np.kron(features, rate * self.blocks[cell][np.ix_(own, own)])
            blocks[cell, cell] = blocks[cell, cell] + mass
        return dataclasses.replace(matrix, blocks=blocks)


def _fastest_rate(plan: Plan) -> float:
    """Well above those of diffusion across the domain, and of the terms with no derivative."""
    structure, domain = plan.structure, plan.problem.domain
    rates = [(2 / (domain.upper - domain.lower).max()) ** (2 * plan.form.half_order)]
    for g, own in enumerate(plan.form.materials.outputs):
        if () in (orders := structure.system.groups[g].expression.orders):
            slopes = structure.responses[g].by_jet[:, :, 0, orders.index(()), own]
            each = np.linalg.pinv(plan.capacities[g][np.ix_(own, own)]) @ slopes
            rates.append(np.quantile(np.abs(np.linalg.eigvals(np.nan_to_num(each))), 0.9))
    return LENGTHENING * float(max(rates))
