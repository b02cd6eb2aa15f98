"""What is said of each experiment of a joint fit.

A fault of one that has data is a fault of the unknowns, and so of all the experiments.
"""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from ..core.errors import warn
from ..estimate.noise_floor import BELOW
from ..estimate.widening import NO_CAUSES
from ..local.endings import Stop, opening, sentences
from ..local.limits import Unsuited
from ..local.minima import require_explained
from ..local.uncertainty import UNTESTED, Uncertainty
from ..results.advice import BY_ENDING, UNBOUNDED, on_leak
from ..results.inference import WRONG_MODEL, misfit_verdict
from ..results.verdict import figure_of, met, on_norms, unseen
from .fitted import Fitted

UNSETTLED = "The unknowns have not settled, so do not rely on them or on their standard errors."
ON_BOUND = (
    "has ended on its bound, so its standard error means little and the best fit may lie beyond. "
    "Widen the bounds, or check the model."
)
APART = (
    "apart from other values: they can change without any misfit changing. Fix one as a plain "
    "parameter, infer only their combination, or add data that depend on them separately."
)


@dataclasses.dataclass(frozen=True)
class Verdicts:
    fitted: Fitted
    tol: float
    ending: Stop  # of the search
    noises: Sequence[Uncertainty]  # by experiment
    disagreement: str

    def all(self) -> list[tuple[str, str]]:
        """The status and the message of each. This also gives the warnings."""
        misfit, notes = self._misfit(), self._notes()
        each = [self._of(i, misfit) for i in range(len(self.noises))]
        return [(status, " ".join([message, *notes])) for status, message in each]

    def _of(self, i: int, misfit: str | None) -> tuple[str, str]:
        fitted, (_, last, _) = self.fitted, self.fitted.judged.parts[i]
        norms = on_norms(last.estimate.singular, UNBOUNDED)
        figure = f"{figure_of(last.estimate.relative, self.tol)} {norms}".strip()
        counted = [i, *(k for k, own in enumerate(fitted.experiments) if not own.is_prediction)]
        spots = ((k, fitted.trials[k].plan.form.materials.blind_spot) for k in counted)
        if unmet := [k for k in counted if not self._is_met[k]]:
            return self._unmet(unmet[0], figure)
        if faults := [self._labels[k] + unseen(spot) for k, spot in spots if spot]:
            return "unconverged", f"{figure} {faults[0]}"
        if (free := fitted.left_free(i)) and not misfit:
            names = " and ".join(fitted.undetermined or free)
            return "undetermined", f"The data cannot tell {names} {APART}"
        return met(figure, last.meets(self.tol), misfit, NO_CAUSES)

    @property
    def _labels(self) -> list[str]:
        return [f"In {own.label}: " * bool(own.label) for own in self.fitted.experiments]

    @property
    def _is_late(self) -> bool:
        return any(own.causes == UNTESTED for own in self.noises)

    @functools.cached_property
    def _is_met(self) -> list[bool]:
        every = range(len(self.noises))
        return [not self._is_late and self.fitted.meets(i, self.tol, BELOW) for i in every]

    def _unmet(self, i: int, figure: str) -> tuple[str, str]:
        fitted, (status, reason), label = self.fitted, self.ending, self._labels[i]
        plan, last, _ = fitted.judged.parts[i]
        found = last.estimate
        if fitted.effect(fitted.step) > max(self.tol, fitted.trials[i].last.error):
            cause = UNSETTLED
        elif found.worst <= self.tol < last.error:
            cause = label + on_leak({n: own.leak for n, own in (last.accounts or {}).items()})
        elif found.worst <= self.tol:
            cause = "" if last.is_confirmed else "But that has not been confirmed on other points."
        else:
            middle = found.mesh.cells.frames[found.parts.sum(axis=1).argmax()].mean(axis=0)
            cause = f"{label}The fields are worst near {plan.problem.domain.describe(middle)}."
        status = "max_time" if self._is_late and status in ("converged", "stalled") else status
        advice = (
            "Try other guesses, or raise tol." if status == "stalled" else BY_ENDING.get(status)
        )
        return status, sentences(opening(status, reason, "The fit"), figure, cause, advice)

    def _misfit(self) -> str | None:
        """Warns of misfits that are not noise. This is the message, if one is also gross."""
        found, minima, tol = [], [], self.tol
        each = zip(self.fitted.judged.parts, self._labels, self.noises, strict=True)
        for (plan, last, _), label, own in each:
            columns = [column._replace(term=label + column.term) for column in own.columns]
            error = last.estimate.worst
            found.append(misfit_verdict(plan.problem, columns, error, tol, own.causes))
            try:
                plan.fit.check(last.misfits, max(tol, error))
            except Unsuited:
                found.append(f"{label}The exact data or Points do not hold. State their noise=.")
            try:
                if plan.problem.domain.time is not None:
                    require_explained(plan, last, tol)
            except Unsuited as failure:
                minima.append(f"{label}The networks fall short: {failure}. {WRONG_MODEL}")
        # One experiment may show little but noise, while others hold the unknowns.
        is_lost = len(minima) == sum(bool(own.columns) for own in self.noises)
        return next(filter(None, found + minima * is_lost), None)

    def _notes(self) -> list[str]:
        bound = self.fitted.shared.names(self.fitted.is_on_bound)
        warnings = [*filter(None, [self.disagreement]), *(f"{name} {ON_BOUND}" for name in bound)]
        for message in warnings:
            warn(message)
        return [*self._on_noise(), *warnings]

    def _on_noise(self) -> Iterator[str]:
        for label, own in zip(self._labels, self.noises, strict=True):
            yield from (label + cause for cause in own.causes if cause)
            if np.isnan(own.noise).any():
                yield f"{label}The fit uses up the data, which hides their noise. State noise=."
