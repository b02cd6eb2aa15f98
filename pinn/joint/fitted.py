"""All the experiments at one set of values: the Gauss–Newton step from there, and the errors."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from ..estimate.noise_floor import NEGLIGIBLE
from ..local.linearisation import DISTINCT
from ..local.passes import Pass
from ..local.regression import Part, Regression
from ..local.uncertainty import has_noise, is_within, uncertainty_of
from .experiment import Experiment, Trial
from .responses import Responses
from .shared import Shared

FAINT = 1e-3  # of the usual size: an effect on the misfits that counts as no smaller
FELT = 1e-3  # of a change that no misfit notices: a share that leaves a number undetermined
PRESSED = 1e3  # times its distance from a bound: a step past that, which holds an unknown there


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    """Its columns are the positions of all the unknowns, and then each experiment's free values."""

    shared: Shared
    positions: np.ndarray
    experiments: Sequence[Experiment]
    trials: Sequence[Trial]
    responses: Sequence[Responses]

    @functools.cached_property
    def regression(self) -> Regression:
        parts, count = [], len(self.positions)
        for experiment, trial, own in zip(
            self.experiments, self.trials, self.responses, strict=True
        ):
            start, count = count, count + len(own.coarse.responses) - len(experiment.places)
            parts.append(Part(trial.plan, own.coarse, np.r_[experiment.places, start:count]))
        weights = np.concatenate([plan.fit.weights(last.misfits) for plan, last, _ in parts])
        whole = Regression(parts, np.eye(count), weights)
        return dataclasses.replace(whole, basis=_complement(_unnoticed(whole)))

    @functools.cached_property
    def free(self) -> np.ndarray:
        """[column, change]: those that no misfit notices."""
        return _complement(self.regression.basis)

    @property
    def undetermined(self) -> list[str]:
        return self.shared.names(np.linalg.norm(self.free, axis=1) > FELT)

    def left_free(self, i: int) -> list[str]:
        """The fields and the unknowns of an experiment that are undetermined."""
        (plan, last, _), along = self.regression.parts[i], self.regression.parts[i].along
        changes = (last.estimate.mesh.norms(along(own).weights) for own in self.free.T)
        moves = np.max([0 * last.estimate.units, *changes], axis=0) / last.estimate.units
        fields = [name for name, own in plan.problem.columns.items() if moves[own].max() > FELT]
        return fields + [name for name in self.undetermined if name in plan.fit.units]

    @functools.cached_property
    def is_on_bound(self) -> np.ndarray:
        """By position."""
        step = -(self.regression.inverse @ self.regression.misfits)[: len(self.positions)]
        return self.shared.passes_bound(self.positions, step / PRESSED)

    @functools.cached_property
    def moving(self) -> Regression:
        """Without the unknowns that are on their bounds."""
        whole = self.regression
        if not self.is_on_bound.any():
            return whole
        kept = np.eye(len(whole.basis))[:, np.flatnonzero(self.is_on_bound)]
        return dataclasses.replace(whole, basis=_complement(np.hstack([self.free, kept])))

    @functools.cached_property
    def richer(self) -> Regression:
        pairs = zip(self.moving.parts, self.responses, strict=True)
        return dataclasses.replace(self.moving, parts=[p._replace(last=r.richer) for p, r in pairs])

    @functools.cached_property
    def step(self) -> np.ndarray:
        """By column: to the best fit of these fields, also of any that had values of their own."""
        gaps = (
            self.positions[e.places] - t.positions
            for e, t in zip(self.experiments, self.trials, strict=True)
        )
        changes = [
            p.last.slopes[:, : len(gap)] @ gap
            for p, gap in zip(self.moving.parts, gaps, strict=True)
        ]
        return np.asarray(-self.moving.inverse @ (self.moving.misfits + np.concatenate(changes)))

    @functools.cached_property
    def error(self) -> np.ndarray:
        """By column: the step to the best fit of fields that have no numerical error."""
        return np.asarray(-self.richer.inverse @ self.richer.misfits)

    @functools.cached_property
    def shares(self) -> np.ndarray:
        """[experiment, column]: the part of the `error` that comes from each one's fields."""
        changes, inverse = self.richer.misfits - self.moving.misfits, self.richer.inverse
        return np.array([-inverse[:, rows] @ changes[rows] for rows in self.richer.rows])

    @functools.cached_property
    def judged(self) -> Regression:
        """Its estimates hold the error of the unknowns, and what that does to the fields."""
        parts = [p._replace(last=self._judged(i)) for i, p in enumerate(self.regression.parts)]
        return dataclasses.replace(self.regression, parts=parts)

    def _judged(self, i: int) -> Pass:
        (plan, last, columns), change = (
            self.regression.parts[i],
            self.richer.parts[i].along(self.error),
        )
        found, positions = last.estimate, last.estimate.state.positions
        error, richer = found.error.weights + change.weights, found.richer.weights + change.weights
        gains = found.mesh.norms(error) ** 2 - found.mesh.norms(found.error.weights) ** 2
        errors, spreads = plan.fit.errors(positions, positions + change.positions)
        for name, own in plan.problem.columns.items():
            gain = np.maximum(gains[own].sum(), 0 if name in found.singular else -np.inf)
            errors[name] = float(np.sqrt(max(found.errors[name] ** 2 + gain, 0)))
        for name, slopes in self.responses[i].goals.items():
            errors[name] = found.errors[name] + float(np.linalg.norm(slopes @ self.error[columns]))
        found = dataclasses.replace(
            found,
            error=change._replace(weights=error),
            richer=found.state.moved(change)._replace(weights=richer),
            errors=found.errors | errors,
            spreads=found.spreads | spreads,
        )
        return last._replace(estimate=found)

    def effect(self, shares: np.ndarray) -> float:
        """The most that a change of the columns moves a field, a goal or an unknown, relatively."""
        found = [0.0]
        for part, own in zip(self.regression.parts, self.responses, strict=True):
            change, known = part.along(shares), part.last.estimate
            errors, spreads = part.plan.fit.errors(known.state[1], known.state[1] + change[1])
            found += [errors[name] / spreads[name] for name in errors]
            found += list(known.mesh.norms(change.weights) / known.units)
            for name, slopes in own.goals.items():
                found.append(np.linalg.norm(slopes @ shares[part.columns]) / known.spreads[name])
        return float(np.max(found))

    @functools.cached_property
    def is_noisy(self) -> bool:
        """Whether any misfit is more than the numerical error makes."""
        pairs = zip(self.judged.parts, self.judged.noises, strict=True)
        return any(
            has_noise(plan, last, list(plan.fit.columns(last.misfits, noise.found)))
            for (plan, last, _), noise in pairs
        )

    def meets(self, i: int, tol: float, share: float = NEGLIGIBLE) -> bool:
        """Whether each error of an experiment meets `tol`, or is under a share of the noise's."""
        plan, last, _ = self.judged.parts[i]
        if last.meets(tol) or not (self.is_noisy and last.meets(last.error)):
            return last.meets(tol)
        return is_within(plan, last, uncertainty_of(self.judged, i), tol, share)

    def shortened(self, radius: float) -> tuple[np.ndarray, float]:
        """The best step of at most this length (Levenberg and Marquardt), and its length."""
        fit, strides = self.moving, np.ones(len(self.step))
        strides[: len(self.positions)] = self.shared.strides(self.positions)
        if (length := float(np.linalg.norm(self.step / strides))) <= radius:
            return self.step, length
        basis = np.linalg.qr(fit.basis / strides[:, None])[0]
        _, values, modes = np.linalg.svd(fit.slopes * strides @ basis * fit.weights[:, None], False)
        whole, low, high = modes @ basis.T @ (self.step / strides), -100.0, 100.0
        for _ in range(40):
            parts = whole * values**2 / (values**2 + np.exp(middle := (low + high) / 2))
            low, high = (middle, high) if np.linalg.norm(parts) > radius else (low, middle)
        return strides * (basis @ modes.T @ parts), radius


def _unnoticed(fit: Regression) -> np.ndarray:
    """[column, change]. Exact rows outweigh the others by far, so the weights are left out."""
    pairs = zip(fit.parts, fit.rows, strict=True)
    even = np.vstack([part.plan.fit.evened(fit.slopes[rows], 1.0) for part, rows in pairs])
    sizes = np.abs(even).max(axis=0, initial=FAINT)
    _, values, modes = np.linalg.svd(np.vstack([even / sizes, 0 * fit.basis]), False)
    return np.asarray(modes[values < DISTINCT * values.max(initial=1)] / sizes).T


def _complement(vectors: np.ndarray) -> np.ndarray:
    """Orthonormal columns that are orthogonal to these."""
    return np.asarray(np.linalg.qr(vectors, "complete")[0][:, vectors.shape[1] :])
