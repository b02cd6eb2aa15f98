"""The errors of the modes on one mesh, and each cell's part in them.

Each mode is compared with its partner in the space with two more degrees, and a repeated one with
all of its partners. As for a steady problem, the residual of a rough cell is enlarged by what that
space cannot show, and adjoints charge the cells (Heuveline and Rannacher, 2001).
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..estimate.errors import NEARLY_CONSTANT
from ..local.estimate import Estimate, charged, completed, lost_in_jumps
from ..local.goals import DOUBT
from ..local.linearisation import State
from ..local.mesh import RICHER
from ..local.smoothness import Record, smoothness
from ..local.walls import walls_of
from .pencil import Pencil
from .search import Spectrum

SAME = 3.0  # errors: within which two eigenvalues are one, or one is real
ZERO = 10.0  # errors: within which an eigenvalue is zero
ROUNDING = 1e-11  # of its distance from the shift: the least error of an eigenvalue
ROUGHLY = 0.05  # of that distance: the error that a spare eigenvalue may have
DEPENDENT = 1e-3  # the least angle between the modes of an eigenvalue, unless it is defective


class Mode(NamedTuple):
    """Its weights are of all the outputs of the user's problem, and complex unless it is real."""

    value: complex  # of z
    error: float
    yardstick: float  # that the error of z is measured against
    copies: int  # of its eigenvalue
    weights: np.ndarray
    changes: np.ndarray  # the error of those
    errors: dict[str, float]  # by field, the root mean square
    spreads: dict[str, float]


class Judged(NamedTuple):
    modes: list[Mode]
    estimate: Estimate  # of all of them, as if their fields were those of one problem
    loss: float  # the mean square of their residuals in the richer space, as changes of the fields


@np.errstate(all="ignore")
def judged(
    pencil: Pencil,
    coarse: Spectrum,
    richer: Spectrum,
    count: int,
    record: Record | None,
    tol: float,
) -> Judged:
    """The spectra are partners, mode by mode. Those beyond `count` are spare."""
    pairs = _Pairs(pencil, coarse, richer)
    mesh, plan = pencil.assemble.mesh, pencil.assemble.plan
    sizes = (np.diff(mesh.cells.frames, axis=1) / mesh.cells.tree.sizes[0]).max(axis=2)[..., None]
    alike = np.where(plan.structure.multipliers, sizes, 1) / plan.structure.scales.scale
    stacked = np.concatenate(pairs.weights(richer.columns[:, :count]) * alike, axis=2)
    found = smoothness(mesh, np.abs(stacked), record, plan.form.half_order)
    more = found.hidden / (1 - found.hidden)
    more = (more[:, None, None] * ~mesh.live(0))[mesh.live(RICHER)][:, None]

    shares = -pairs.left * pairs.rows
    values, reaches = coarse.values, np.abs(coarse.values - richer.shift)
    errors = np.abs(richer.values - values + (shares * more).sum(axis=0))
    errors = np.hypot(errors, DOUBT * np.linalg.norm(shares, axis=0))
    errors += 10 * np.finfo(float).eps * reaches
    slack = errors + (coarse.residuals + richer.residuals + ROUNDING) * reaches
    is_zero = np.abs(values) < ZERO * slack
    yardsticks = np.where(
        is_zero, min(np.abs(values[~is_zero]), default=reaches.max()), abs(values)
    )
    errors, values = np.hypot(errors, np.abs(values) * is_zero), values * ~is_zero
    values = np.where(np.abs(values.imag) < SAME * slack, values.real, values)
    together = _clusters(np.abs(values[:, None] - values) <= SAME * (slack[:, None] + slack))

    mixes = pairs.mixes(together, values.imag == 0)
    columns, rows = pairs.columns @ mixes, pairs.rows @ mixes
    changes = pairs.projected(columns, together) - columns - pairs.solve(rows * more, together)
    adjoints = pairs.solve(pairs.units**2 * changes.conj(), together, transposed=True)
    of_values, of_shapes = (
        [charged(own.sum(axis=2)) for own in pairs.weights(each * (1 + more))]
        for each in (shares, rows * adjoints)
    )
    weights, changes = pairs.weights(columns), pairs.weights(changes)
    # What is thinner than the cells shows in any mixture of the modes.
    mixture, better = (
        State((own[:count].real + own[:count].imag).sum(axis=0), np.zeros(0))
        for own in (weights, weights + changes)
    )
    lost = np.zeros(mesh.shares.shape)
    if mesh.has_layers(getattr(plan.form, "thinnest", np.inf)) and not pencil.stated.reaches_faces:
        lost = lost_in_jumps(pencil.assemble, mixture, better) / mesh.volumes[:, None] * mesh.shares
    doubts = np.hypot(coarse.doubts, richer.doubts)

    modes, relative, parts = [], {}, 0 * of_values[0]
    for j, size in enumerate(yardsticks[:count] * abs(pencil.stated.power)):
        whole, change, *figures = _shape(
            pencil, weights[j], changes[j], lost.sum(axis=0), doubts[j]
        )
        if values[j].imag == 0 and pairs.is_real:
            whole, change = whole.real, change.real
        copies = int(together[j].sum())
        modes.append(Mode(values[j], errors[j], yardsticks[j], copies, whole, change, *figures))
        own = {name: error / figures[1][name] for name, error in figures[0].items()}
        solved = sum(own[name] ** 2 for name in plan.structure.problem.axes)
        own[pencil.stated.name] = errors[j] / size
        # A field that was put in errs where the slopes do, and so does the eigenvalue.
        parts += _scaled(of_shapes[j], solved)
        parts += _scaled(of_values[j], sum(np.square(list(own.values()))) - solved)
        relative |= {f"{name} of mode {j + 1}": each for name, each in own.items()}
    for j in range(count, len(values)):
        relative["the next eigenvalues"] = max(
            spare := tol * errors[j] / reaches[j] / ROUGHLY, relative.get("the next eigenvalues", 0)
        )
        parts += _scaled(of_values[j], spare**2)
    worst = modes[int(np.argmax([max(np.divide(*_listed(own))) for own in modes]))]
    error, scale = State(np.abs(worst.changes), np.zeros(0)), plan.structure.scales.scale
    estimate = Estimate(
        mesh,
        mixture,
        State(worst.changes.real + worst.changes.imag, error.positions),
        better,
        relative,
        dict.fromkeys(relative, 1.0),
        plan.whole.scales.scale,
        np.nan_to_num(parts),
        found,
        {},
        walls_of(pencil.assemble, better, scale),
        [],
    )
    steps = pairs.units * richer.inverses[0](rows[:, :count])
    return Judged(modes, estimate, float(np.linalg.norm(steps) ** 2 / count))


def _listed(mode: Mode) -> tuple[list[float], list[float]]:
    return list(mode.errors.values()), list(mode.spreads.values())


def _scaled(parts: np.ndarray, total: float) -> np.ndarray:
    return np.asarray(np.nan_to_num(parts / parts.sum() * total))


def _clusters(is_near: np.ndarray) -> np.ndarray:
    """[mode, mode]: whether a chain of near ones joins them."""
    return np.asarray(np.linalg.matrix_power(is_near, len(is_near)))


def _shape(
    pencil: Pencil, weights: np.ndarray, change: np.ndarray, lost: np.ndarray, doubt: float
) -> tuple[np.ndarray, np.ndarray, dict[str, float], dict[str, float]]:
    """With the fields that were put in; and by field, the size of the change and the spread."""
    plan, mesh = pencil.assemble.plan, pencil.assemble.mesh
    shares, scale = mesh.shares[:, plan.sources], plan.whole.scales.scale
    is_free = np.isin(np.arange(weights.shape[2]), list(plan.structure.free_parts)) | plan.floating

    def whole_of(own: np.ndarray) -> np.ndarray:
        own = mesh.centred(own, is_free)
        return completed(plan, mesh, own.real) + 1j * (
            own.imag.any() and completed(plan, mesh, own.imag)
        )

    def squares(own: np.ndarray) -> np.ndarray:
        return np.asarray((shares[:, None] * np.abs(own) ** 2).sum(axis=(0, 1)))

    def variances(own: np.ndarray) -> np.ndarray:
        own = own.copy()
        own[:, 0] -= (shares * own[:, 0]).sum(axis=0)
        return squares(own)

    whole, true = (
        whole_of(weights) * mesh.live(0).any(axis=2, keepdims=True),
        whole_of(weights + change),
    )
    totals = squares(true - whole) + (doubt**2 + np.finfo(float).eps ** 2) * squares(whole)
    totals[plan.solved] += lost
    errors, spreads, both = {}, {}, (variances(whole), variances(true))
    for name, own in plan.problem.columns.items():
        before, after, usual = (np.sqrt(each[own].sum()) for each in (*both, scale**2))
        is_flat = 2 * after < before < NEARLY_CONSTANT * usual or after < NEARLY_CONSTANT**2 * usual
        errors[name], spreads[name] = (
            float(np.sqrt(totals[own].sum())),
            float(usual if is_flat else after),
        )
    return whole, true - whole, errors, spreads


@dataclasses.dataclass(frozen=True, eq=False)
class _Pairs:
    """Its columns are of the richer space's weights, one for each mode."""

    pencil: Pencil
    coarse: Spectrum
    richer: Spectrum

    @property
    def is_real(self) -> bool:
        return not self.pencil.assemble.plan.problem.fields[0].complex

    @functools.cached_property
    def units(self) -> np.ndarray:
        return self.pencil.units(RICHER)

    @functools.cached_property
    def columns(self) -> np.ndarray:
        """The coarse modes."""
        mesh = self.pencil.assemble.mesh
        found = np.zeros((len(self.units), len(self.coarse.values)), complex)
        found[mesh.live(0)[mesh.live(RICHER)]] = self.coarse.columns
        return found

    @functools.cached_property
    def rows(self) -> np.ndarray:
        """Their residuals."""
        return self.pencil.rows(self.coarse.values, self.columns)

    @functools.cached_property
    def slopes(self) -> np.ndarray:
        return self.pencil.slopes(self.coarse.values, self.columns)

    @functools.cached_property
    def left(self) -> np.ndarray:
        """Nearly the adjoint modes y, with yᵢᵀ T′ xⱼ = δᵢⱼ."""
        found = self.richer.inverses[1](self.units**2 * self.columns.conj())
        products = found.T @ self.slopes
        if len(self.pencil.parts) > 1:  # then two eigenvalues may have one shape
            products = np.diag(products.diagonal())
        return np.asarray(found @ np.linalg.pinv(products, rtol=1e-8).T)

    def weights(self, columns: np.ndarray) -> np.ndarray:
        """[mode, cell, feature, output]"""
        live = self.pencil.assemble.mesh.live(RICHER)
        found = np.zeros((columns.shape[1], *live.shape), columns.dtype)
        found[:, live] = columns.T
        return found

    def solve(
        self, loads: np.ndarray, together: np.ndarray, transposed: bool = False
    ) -> np.ndarray:
        """About T(zⱼ)⁻¹ of each, apart from its own modes: T(σ)⁻¹, but for the modes at hand."""
        values, (along, across) = (
            self.coarse.values,
            (self.columns, self.left)[:: 1 - 2 * transposed],
        )
        gains = np.where(together, 0, 1 / (values - values[:, None]))
        gains -= 1 / (self.richer.shift - values[:, None])
        return np.asarray(
            self.richer.inverses[transposed](loads) + along @ (gains * (across.T @ loads))
        )

    def projected(self, columns: np.ndarray, together: np.ndarray) -> np.ndarray:
        """The nearest richer modes."""
        found = np.zeros_like(columns)
        for own in np.unique(together, axis=0):
            better = self.richer.columns[:, own]
            shares = np.linalg.lstsq(better * self.units, columns[:, own] * self.units)[0]
            found[:, own] = better @ shares
        return found

    def mixes(self, together: np.ndarray, is_real: np.ndarray) -> np.ndarray:
        """Takes the coarse modes of each eigenvalue to orthogonal ones, and real ones if it can."""
        found = np.eye(len(together), dtype=complex)
        for own in np.unique(together, axis=0):
            columns, mix = self.columns[:, own] * self.units, np.eye(own.sum())
            if self.is_real and is_real[own].all():
                parts = np.linalg.svd(np.hstack([columns.real, columns.imag]), full_matrices=False)
                if parts.S[len(mix) - 1] < DEPENDENT:
                    found[own, own] = (
                        np.abs(square := (columns**2).sum(axis=0)) ** 0.5 / square**0.5
                    )
                    continue
                mix = np.linalg.lstsq(columns, parts.U[:, : len(mix)])[0]
            # In the mass, if the rows have one.
            mass = (self.columns[:, own] @ mix).conj().T @ self.slopes[:, own] @ mix
            mass = mass / np.trace(mass)
            if (
                not np.allclose(mass, mass.conj().T, atol=1e-6)
                or np.linalg.eigvalsh(mass)[0] < DEPENDENT**2
            ):
                mass = (columns @ mix).conj().T @ columns @ mix
            squares, turns = np.linalg.eigh(mass)
            if squares[0] > DEPENDENT**2 * squares[-1]:
                mix = mix @ turns / squares**0.5 @ turns.conj().T
            found[np.ix_(own, own)] = mix / np.linalg.norm(columns @ mix, axis=0)
        return found
