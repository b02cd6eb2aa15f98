"""The errors that one step makes, from the solution and the richer one beside it.

In time they show as the jump from the last state to the start of the step's polynomial. In space
they show in the features that only the richer solution has.
"""

import dataclasses
import functools

import numpy as np

from ..core.radau import radau
from ..local.evolving import RESOLVED
from ..local.mesh import RICHER, Mesh
from ..spaces.local import powers
from .plan import Evolution
from .stages import Stages

BRIEF = 1e-4  # of the span: a step in which a field that has no rate may have a larger error
MISSED = 10.0  # the weight of a switch between the stages, whose error neither solution shows
MOST_DECAY = 0.5  # of the squares of the weights over two degrees, as it is taken to go on


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """Its errors are mean squares over the step, and by output."""

    plan: Evolution
    mesh: Mesh
    size: float
    states: tuple[np.ndarray, np.ndarray]  # before it
    solved: tuple[Stages, Stages]
    is_held: np.ndarray  # [level, output]: whether it must go on from the state
    skipped: np.ndarray  # [cell, output]: what is known to be beyond the richer space
    missed: np.ndarray | None  # see `Stepper.missed`
    room: float  # how many times as long it could be, and not damp what grows
    is_singular: np.ndarray  # by output: a pressure whose error counts by its mean absolute value

    @functools.cached_property
    def series(self) -> list[np.ndarray]:
        """Of both, [cell, feature, unit of time, output], with time rising."""
        found = []
        for own in self.solved:
            rule = radau(own.weights.shape[3])
            signs = np.sign(self.size) ** np.arange(rule.stages)[:, None]
            found.append(signs * rule.series @ own.weights[:, :, 0])
        return found

    @functools.cached_property
    def squares(self) -> np.ndarray:
        """[cell, feature, output]: of the richer weights, as parts of the domain's mean."""
        return np.asarray((self.series[1] ** 2).sum(axis=2) * self.mesh.shares[:, None])

    @functools.cached_property
    def in_space(self) -> np.ndarray:
        """[cell, feature, output]"""
        fine = self.squares * (self._above > 0)[:, None] + 1e-300 * (self._above > 0)[:, None]
        more = self.skipped * self.mesh.shares / fine.sum(axis=1).clip(1e-300)
        found = fine + fine * more.clip(0, 1e250)[:, None]
        return np.asarray(found * self._emphasis(found.sum(axis=1))[:, None])

    @functools.cached_property
    def in_time(self) -> np.ndarray:
        stages, (coarse, richer) = self.series[0].shape[2], self._jumps
        found = coarse / (2 * stages) + richer * (not self.plan.structure.is_diffusive)
        if self.missed is not None:
            found += MISSED * self._mean(self.missed) / self.missed.shape[2] * (self.plan.rates > 0)
        # A field with no rate may jump, so its finest weights in time stand in.
        share = min(1, abs(self.size) / (BRIEF * self.plan.span)) * (self.plan.rates == 0)
        return np.asarray(found + share * self._mean(self.series[1][:, :, stages:]))

    @property
    def lost(self) -> np.ndarray:
        """Both damp what is too fast for the step. If the richer loses far less, it shows that."""
        coarse, richer = self._jumps
        lost = richer * np.fmin(richer / (coarse + 1e-300), 1) ** 4
        # Diffusion would have taken it anyway, early in the step.
        return np.asarray(lost / self.series[1].shape[2] ** (2 * self.plan.structure.is_diffusive))

    @property
    def unseen(self) -> np.ndarray:
        """Beyond the richer space, if the weights go on falling as they do. Those of a pressure
        with no mean square do not fall.
        """
        fine, before = self._tails
        decays = np.fmin(fine / (before + 1e-300), MOST_DECAY) * ~self.is_singular
        return np.asarray(
            (fine * decays / (1 - decays) + self.skipped * self.mesh.shares).sum(axis=0)
        )

    @property
    def error(self) -> np.ndarray:
        """The richer solution less the other."""
        coarse, error = self.series[0], self.series[1].copy()
        error[:, : coarse.shape[1], : coarse.shape[2]] -= coarse
        return error

    @functools.cached_property
    def _above(self) -> np.ndarray:
        """By feature, its degree less that of the solution."""
        degree = self.mesh.degrees[0]
        return np.asarray(powers(self.mesh.cells.dimension, degree + RICHER).sum(axis=1) - degree)

    @functools.cached_property
    def _tails(self) -> tuple[np.ndarray, np.ndarray]:
        """[cell, output]: of the richer degrees, and of as many below them."""
        is_before = (self._above <= 0) & (self._above > -RICHER)
        return (self._above > 0) @ self.squares, is_before @ self.squares

    @functools.cached_property
    def _jumps(self) -> list[np.ndarray]:
        """Of both. That of a rate counts as one of a wave that is too fast for the step."""
        lags = self.is_held * (self.size / RESOLVED) ** np.arange(len(self.is_held))[:, None]
        pairs = zip(self.solved, self.states, strict=True)
        return [self._mean((own.start - state) * lags) for own, state in pairs]

    def _mean(self, weights: np.ndarray) -> np.ndarray:
        parts = (weights**2).sum(axis=(1, 2)) * self.mesh.shares
        return np.asarray((parts * self._emphasis(parts)).sum(axis=0))

    def _emphasis(self, parts: np.ndarray) -> np.ndarray:
        """What makes parts [cell, output] of a mean square those of a squared mean size."""
        shares = self.mesh.shares
        sizes = np.sqrt(parts / shares.clip(1e-300)).clip(1e-300)
        return np.where(self.is_singular, (shares * sizes).sum(axis=0) / sizes, 1)
