"""One discretisation by local networks, on which every member of a family is solved.

Weights are [member, cell, feature, slot, output], in the richer space. A *slot* is a unit of time
in one step, and there is a single one if nothing is marched.
"""

import abc
import dataclasses
import functools
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from ..core.trainable import pack
from ..estimate.errors import CONSTANT_SPREAD
from ..local.estimate import ROUNDING
from ..local.mesh import RICHER, Mesh
from ..local.plan import Plan
from ..spaces.model import Model
from .ensemble import Ensemble
from .inputs import Draws

SomePlan = TypeVar("SomePlan", bound=Plan)


class Checked(NamedTuple):
    """Members that were solved with an estimate of their errors. A failed one is NaN."""

    weights: np.ndarray
    errors: np.ndarray


def for_members(plan: SomePlan) -> SomePlan:
    own = plan.form.pointwise
    form = dataclasses.replace(plan.form, pointwise=Ensemble(own.layout, own.parameters, True))
    return dataclasses.replace(plan, form=form)


def count_of(draws: Draws) -> int:
    return len(next(iter(draws.values())))


@dataclasses.dataclass(eq=False)
class Sampler(abc.ABC):
    plan: Plan
    mesh: Mesh
    tol: float
    pilots: ClassVar[int] = 8  # members to which it is adapted

    @abc.abstractmethod
    def solve(self, draws: Draws) -> np.ndarray:
        """The weights, which are NaN for a member that has failed."""

    @abc.abstractmethod
    def enrich(self, draws: Draws) -> Checked:
        """With the change to the richer solution, which is linear in the members if they are."""

    @abc.abstractmethod
    def check(self, draws: Draws) -> Checked:
        """With the whole estimate. It notes where the errors arise."""

    @abc.abstractmethod
    def refined(self, spreads: np.ndarray, gain: float) -> "Sampler":
        """For the errors of the last check to fall so many times. Raises `Exhausted`."""

    @abc.abstractmethod
    def model(self, plain: np.ndarray) -> Model:
        """From one member's weights, by the plain features."""

    @property
    def slots(self) -> tuple[np.ndarray, np.ndarray]:
        """The share of the time that each slot's step has, and the degree of its unit."""
        return np.ones(1), np.zeros(1, int)

    @property
    def is_live(self) -> np.ndarray:
        """[cell, feature, slot, 1]: whether a member has that weight."""
        degrees = self.slots[1]
        is_coarse = degrees <= max(degrees.max() - RICHER, 0)
        in_space = np.asarray(self.mesh.live(0).any(axis=2))
        return np.asarray(in_space[:, :, None, None] & is_coarse[:, None])

    @property
    def ensemble(self) -> Ensemble:
        assert isinstance(self.plan.form.pointwise, Ensemble)
        return self.plan.form.pointwise

    @functools.cached_property
    def shares(self) -> np.ndarray:
        """[cell, 1, slot, output]: of a squared weight in the mean square of its output."""
        return self.mesh.shares[:, None, None, self.plan.sources] * self.slots[0][:, None]

    @functools.cached_property
    def owners(self) -> np.ndarray:
        """By output, the number of its field."""
        sizes = [own.size for own in self.plan.problem.fields]
        return np.arange(len(sizes)).repeat(sizes)

    def squares(self, weights: np.ndarray) -> np.ndarray:
        """[member, field]: the mean squares."""
        by_output = (weights**2 * self.shares).sum(axis=(1, 2, 3))
        return np.asarray(by_output @ np.eye(self.owners[-1] + 1)[self.owners])

    def spreads(self, weights: np.ndarray) -> np.ndarray:
        """By field: its standard deviation over the members and the domain."""
        is_level, about = self.slots[1] == 0, weights.copy()
        means = (weights[:, :, 0] * self.shares[:, 0])[:, :, is_level].sum(axis=(1, 2)).mean(axis=0)
        about[:, :, 0, is_level] -= means
        found = np.sqrt(self.squares(about).mean(axis=0))
        scales = np.sqrt(np.bincount(self.owners, self.plan.whole.scales.scale**2))
        is_flat = found < ROUNDING * (scales + np.bincount(self.owners, np.abs(means)))
        return np.where(is_flat, CONSTANT_SPREAD * scales, found)

    def enlarged(self, errors: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """So that they have these mean squares [member, field]."""
        factors = np.sqrt(squares / self.squares(errors).clip(1e-300))
        return np.asarray(errors * factors[:, None, None, None, self.owners])

    def packed(self, weights: np.ndarray) -> np.ndarray:
        """[member, entry], as the flat vectors of their models."""
        across = np.moveaxis(weights, 0, -1)
        plain = self.mesh.plain(across.reshape(*across.shape[:2], -1))
        return plain.reshape(-1, len(weights))[self._order].T

    @functools.cached_property
    def _order(self) -> np.ndarray:
        return pack(self.template)[0].astype(int)

    @functools.cached_property
    def template(self) -> Model:
        """A model whose weights are their own places among those of a member."""
        shape = (*self.mesh.live(0).shape[:2], *self.shares.shape[2:])
        return self.model(np.arange(float(np.prod(shape))).reshape(shape))
