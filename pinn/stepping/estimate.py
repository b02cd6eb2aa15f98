"""The error of a march: the distance to the richer solution, which has had its own history."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from ..local.conservation import Account
from ..local.estimate import MOST_SPREAD, spreads_of
from ..local.goals import Aim
from ..local.mesh import RICHER
from .march import Marcher
from .records import Step
from .totals import Totals


@dataclasses.dataclass(frozen=True, eq=False)
class Estimate:
    marcher: Marcher
    steps: list[Step]  # in the order of time. Any that was not reached holds the nearest state
    spreads: dict[str, float]
    squares: np.ndarray  # [step, field]: of the relative errors
    aims: dict[str, Aim] = dataclasses.field(default_factory=dict)
    accounts: dict[str, Account] | None = None  # once it is confirmed

    @classmethod
    def of(cls, marcher: Marcher) -> "Estimate":
        plan, march = marcher.plan, marcher.march
        known = march.steps or _rests(marcher, 0 * march.spreads)
        durations = np.array([[own.upper - own.lower] for own in known])
        each = np.array([own.moments for own in known])
        shares = np.tile(durations / durations.sum(), len(march.spreads))
        spreads = spreads_of(plan, shares, each[:, 0], each[:, 1])
        units = np.array(list(spreads.values()))
        steps = sorted(
            march.steps + _rests(marcher, plan.by_output(units)), key=lambda own: own.lower
        )
        each = (np.array([own.moments for own in steps]) ** 2).sum(axis=2)
        squares = each[:, 2] + np.finfo(float).eps ** 2 * each[:, 0]
        if march.has_jump:
            sizes, deviations = _mean_sizes(marcher, steps)
            squares = np.where(plan.structure.multipliers, sizes, squares)
            most = dict(
                zip(spreads, MOST_SPREAD * np.sqrt(plan.by_field(deviations**2)), strict=True)
            )
            spreads |= {name: min(spreads[name], float(most[name])) for name in plan.pressures}
        squares = squares + [own.unseen for own in steps]
        squares = plan.by_field(squares) / np.array(list(spreads.values())) ** 2
        return cls(marcher, steps, spreads, np.nan_to_num(squares, nan=math.inf))

    @property
    def singular(self) -> list[str]:
        """The fields with no mean square, whose figures are mean absolute values."""
        return self.marcher.plan.pressures * self.marcher.march.has_jump

    @property
    def relative(self) -> dict[str, float]:
        errors = np.sqrt(self._durations @ self.squares / self.marcher.plan.span).tolist()
        goals = {name: own.error / own.spread for name, own in self.aims.items()}
        return dict(zip(self.spreads, errors, strict=True)) | goals

    @property
    def worst(self) -> float:
        return max(math.inf if math.isnan(own) else own for own in self.relative.values())

    @property
    def error(self) -> float:
        """The estimate, or the defect of a balance if that is worse."""
        return max([self.worst, *(own.leak for own in (self.accounts or {}).values())])

    def meets(self, tol: float) -> bool:
        return self.accounts is not None and self.error <= tol

    def with_totals(self, tol: float, watch: Callable[[], None]) -> "Estimate":
        """With its goals; and with its balances, unless it misses `tol` anyway."""
        totals, targets = Totals(self.marcher, watch), self.marcher.plan.targets
        found = dataclasses.replace(
            self, aims={name: totals.aim(own) for name, own in targets.items()}
        )
        return dataclasses.replace(
            found, accounts=totals.accounts() if found.worst <= tol else None
        )

    def good(self, tol: float) -> tuple[float, float]:
        """The times between which it meets `tol`, both in the mean and at the last step."""
        plan, tols = self.marcher.plan, np.full(len(self.spreads), tol)
        if self.marcher.has_blown_up:  # then the spreads are of the last moments alone
            usual = np.sqrt(plan.by_field(plan.structure.scales.scale**2))
            tols *= np.minimum(usual / list(self.spreads.values()), 1)
        origin, ends = self.marcher.plan.origin, []
        lower, upper = np.transpose([own[:2] for own in self.steps])
        for rows, edges in (
            (np.flatnonzero(upper <= origin)[::-1], lower),
            (np.flatnonzero(lower >= origin), upper),
        ):
            durations, squares = self._durations[rows, None], self.squares[rows]
            means = np.cumsum(durations * squares, axis=0) / np.cumsum(durations, axis=0)
            is_good = (np.maximum(means, squares / 4) <= tols**2).all(axis=1)
            ends.append(float(np.r_[origin, edges[rows][is_good]][-1]))
        return ends[0], ends[1]

    @property
    def _durations(self) -> np.ndarray:
        return np.array([own.upper - own.lower for own in self.steps])


def _mean_sizes(marcher: Marcher, steps: list[Step]) -> tuple[np.ndarray, np.ndarray]:
    """[step, output]: what has the squared mean size of the error as its mean, or a little more.
    And by output, the mean size of the deviations, or a little less.
    """
    durations = np.array([own.upper - own.lower for own in steps]) / marcher.plan.span
    pairs = [(marcher.meshes[own.tree].shares, own) for own in steps]
    mean = durations @ [own.moments[0, 0] for own in steps]
    deviations = [(shares * np.abs(own.weights[:, 0, 0] - mean)).sum(0) for shares, own in pairs]
    sizes = [(shares * np.sqrt((own.error**2).sum(axis=(1, 2)))).sum(0) for shares, own in pairs]
    return sizes * (durations @ sizes), durations @ deviations


def _rests(marcher: Marcher, spreads: np.ndarray) -> list[Step]:
    """For the times that were not reached. Their error is as large as the spreads."""
    march, found = marcher.march, []
    fronts = sorted(march.fronts, key=lambda front: front.time)
    for front, end in zip((fronts[0], fronts[-1]), marcher.plan.ends, strict=True):
        (state, richer), mesh = front.states, marcher.meshes[front.tree]
        error = np.zeros((*richer.shape[:2], march.stages + RICHER, len(spreads)))
        error[:, 0, 0] = spreads * mesh.live(0)[:, 0]
        given = state[:, :, :1], error, 0 * spreads
        found += [Step.of((front.time, end), front.tree, mesh, *given, {})] * (front.time != end)
    return found
