"""The error of a series, from two richer ones: one with more stages, and one with more units."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from ..core.trainable import pack
from ..estimate.errors import CONSTANT_SPREAD, NEARLY_CONSTANT
from ..local.unknowns import sizes_of
from ..spaces.model import Model
from .fitting import Fitted
from .plan import Plan
from .series import Series


class Change(NamedTuple):
    """Of a solution."""

    vector: np.ndarray  # of its model's flat weights
    samples: np.ndarray  # as `Series.sampled`
    positions: np.ndarray

    def plus(self, other: "Change", share: float = 1.0) -> "Change":
        return Change(*(a + share * b for a, b in zip(self, other, strict=True)))


@dataclasses.dataclass(frozen=True, eq=False)
class Estimate:
    fitted: Fitted
    richer: dict[str, Series]  # in "time" and in "space", where the domain has them
    margins: dict[str, float]  # the same: for the error that the richer ones still have

    @property
    def series(self) -> Series:
        return self.fitted.series

    @property
    def plan(self) -> Plan:
        return self.series.basis.plan

    @functools.cached_property
    def _room(self) -> np.ndarray:
        return np.max([own.weights.shape for own in (self.series, *self.richer.values())], axis=0)

    @functools.cached_property
    def model(self) -> Model:
        """With room for its changes."""
        return self.series.padded(self._room).model

    @property
    def _rule(self) -> tuple[np.ndarray, np.ndarray]:
        return self.richer.get("space", self.series).basis.rule

    def _whole(self, series: Series) -> Change:
        padded = series.padded(self._room)
        return Change(pack(padded.model)[0], padded.sampled(self._rule[0]), series.positions)

    @functools.cached_property
    def _own(self) -> Change:
        return self._whole(self.series)

    @functools.cached_property
    def _nudges(self) -> list[Change]:
        return [self._whole(own).plus(self._own, -1) for own in self.fitted.nudged]

    def along(self, move: np.ndarray) -> Change:
        """For a move of the positions."""
        found = self._own.plus(self._own, -1)
        for nudge, share in zip(self._nudges, move / self.fitted.steps, strict=True):
            found = found.plus(nudge, share)
        return found

    @functools.cached_property
    def parts(self) -> dict[str, Change]:
        """Of the error. Each richer solution is fitted again, and so is the answer itself."""
        inverse, misfits = self.fitted.influence[0], self.series.misfits
        found = {"fit": self.along(-inverse @ misfits)}
        for name, own in self.richer.items():
            refit = self.along(-inverse @ (own.misfits - misfits))
            found[name] = refit.plus(self._whole(own)).plus(self._own, -1)
        return found

    @functools.cached_property
    def errors(self) -> list[Change]:
        """The parts with their margins. They add in quadrature, so that none cancels another."""
        if self.series.failure:
            return [self._own]
        return [own.plus(own, self.margins.get(name, 1) - 1) for name, own in self.parts.items()]

    def _norms(self, samples: np.ndarray) -> dict[str, float]:
        """The RMS of each field."""
        widths = np.diff(edges := self.series.resolution.edges) / edges[-1]
        squares = np.einsum("ckpo,c,p->o", samples**2, widths, self._rule[1])
        return {n: float(squares[own].sum() ** 0.5) for n, own in self.plan.problem.columns.items()}

    @functools.cached_property
    def spreads(self) -> dict[str, float]:
        problem, scales, samples = (
            self.plan.problem,
            self.plan.structure.scales,
            self._own.samples.copy(),
        )
        widths = np.diff(edges := self.series.resolution.edges) / edges[-1]
        samples[:, 0] -= np.einsum("cpo,c,p->o", samples[:, 0], widths, self._rule[1])
        found, errors = (
            self._norms(samples),
            [self._norms(own.samples) for own in self.parts.values()],
        )
        for name, columns in problem.columns.items():
            scale = float(np.linalg.norm(scales.scale[columns].ravel()))
            noise = max(3 * max(own[name] for own in errors), 1e-11 * scale)
            if found[name] < min(noise, NEARLY_CONSTANT * scale):
                found[name] = CONSTANT_SPREAD * scale
        return found | {name: float(np.linalg.norm(own)) for name, own in self._sizes.items()}

    @functools.cached_property
    def _sizes(self) -> dict[str, np.ndarray]:
        """What each entry of an unknown is measured against."""
        scales, here, found = self.plan.structure.scales.unknowns, self.series.positions, {}
        others = [self.plan.fit.values(here + own.positions) for own in self.parts.values()]
        for name, value in self.plan.fit.values(here).items():
            error = np.max([np.abs(own[name] - value) for own in others], axis=0)
            found[name] = np.ravel(sizes_of(value, error, scales[name]))
        return found

    def relative(self, change: Change) -> dict[str, float]:
        """By field and unknown."""
        found = {
            name: own / self.spreads[name] for name, own in self._norms(change.samples).items()
        }
        here = self.series.positions
        before, after = map(self.plan.fit.values, (here, here + change.positions))
        for name, sizes in self._sizes.items():
            found[name] = float(np.max(np.abs(np.ravel(after[name] - before[name])) / sizes))
        return found

    @functools.cached_property
    def figures(self) -> dict[str, float]:
        each = list(map(self.relative, self.errors))
        return {name: float(np.linalg.norm([own[name] for own in each])) for name in each[0]}

    @functools.cached_property
    def shares(self) -> dict[str, float]:
        """By part, its worst figure with no margin."""
        return {name: max(self.relative(own).values()) for name, own in self.parts.items()}

    @functools.cached_property
    def persistence(self) -> float:
        """How many times larger the error in time is if it lasts, as that of a swing does.

        A cell that is too long for a fast swing damps it, in the richer solution too.
        """
        if not self._swings.any():
            return 1.0
        squares = self.parts["time"].samples[..., self._swings] / self._units[self._swings]
        peaks = np.maximum.accumulate(np.einsum("ckpo,p->c", squares**2, self._rule[1]))
        edges = self.series.resolution.edges
        return max(
            float(peaks @ np.diff(edges) / edges[-1]) ** 0.5 / (self.shares["time"] + 1e-300), 1.0
        )

    @property
    def _swings(self) -> np.ndarray:
        """By output."""
        return self.plan.rates > 1

    @property
    def _units(self) -> np.ndarray:
        """By output, the spread of its field."""
        return np.array(
            [self.spreads[n] for n, own in self.plan.problem.columns.items() for _ in own.flat]
        )

    def _tails(self, name: str) -> np.ndarray:
        """The squares of a richer series' weights over the spreads, times how long they last."""
        edges = self.series.resolution.edges
        squares = (self.richer[name].weights / self._units) ** 2
        lasts = np.where(self._swings, edges[-1] - edges[:-1, None], np.diff(edges)[:, None])
        return np.asarray(np.einsum("c...o,co->c...", squares, lasts))

    @property
    def by_cell(self) -> np.ndarray:
        """What the answer lacks in time. Unlike the error, that stays where it arises."""
        tails = self._tails("time")[:, self.series.resolution.stages :]
        return np.asarray(tails.reshape(len(tails), -1).sum(axis=1))

    @property
    def by_axis(self) -> np.ndarray:
        """The same in space."""
        tails, counts = self._tails("space").sum(axis=(0, 1)), self.series.resolution.counts
        return np.array([np.moveaxis(tails, a, 0)[count:].sum() for a, count in enumerate(counts)])
