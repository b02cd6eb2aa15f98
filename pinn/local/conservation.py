"""Balances of the equations that are in divergence form, from the fields at the nodes of a rule.

A row is Σ C ∂ₐO − s, where the C are its slopes by the derivatives as they were written. It is in
divergence form if each C is constant along its own axis, and then its flux along a is Σ C O. In
a body of revolution, it is r C that must be constant for a plain derivative along the radius.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..analysis.structure import Structure
from ..core.errors import ProblemError
from ..notation.expression import Order, degree_of
from ..results.balances import Balance, balance_names
from .basis import with_value
from .fluxes import Fluxes, Summands
from .pointwise import Pointwise

LEAST_FLOW = 1e-3  # of what fields of the usual size would carry


class Reading(NamedTuple):
    """The fields at some nodes in one material. On a wall, they meet its conditions."""

    material: int
    points: np.ndarray
    normals: np.ndarray
    weights: np.ndarray
    jets: np.ndarray


class Account(NamedTuple):
    balance: Balance
    flow: float  # the size of the fluxes and sources, against which the defect is measured

    @property
    def leak(self) -> float:
        return abs(self.balance.defect) / self.flow


# Those of a material with jets of some orders: inside it, or on all of its walls in space and time.
Reader = Callable[[int, tuple[Order, ...], bool], Iterable[Reading]]


@np.errstate(all="ignore")
def accounts(
    structure: Structure, pointwise: Pointwise, read: Reader, plain: Reader | None = None
) -> dict[str, Account]:
    """By row. If the fields are smooth, `plain` may give them uncorrected. Then what is made comes
    from the divergence theorem, and the rule inside need not be accurate.
    """
    found = dict[str, Account]()
    for g, group in enumerate(structure.system.equations if structure.problem.domain.space else ()):
        try:
            law = _Law(structure, pointwise, g, Fluxes.of(group, 1))
        except ProblemError:  # no flux can be read
            continue
        names = balance_names(group.rows)
        found |= {names[i]: account for i, account in law.accounts(read, plain)}
    return found


@dataclasses.dataclass(frozen=True, eq=False)
class _Law:
    structure: Structure
    pointwise: Pointwise
    material: int
    fluxes: Fluxes

    def accounts(self, read: Reader, plain: Reader | None) -> Iterator[tuple[int, Account]]:
        residual, parts, is_kept, is_used, volume = self._inside(read)
        # A derivative that is not in divergence form may only be of another field, as a source.
        own = (is_kept & is_used) @ self.fluxes.fields
        is_sound = ~((~is_kept & is_used) @ self.fluxes.fields & own).any(axis=1)
        # Radial momentum is not conserved: a hoop stress or a pressure stands beside its flux.
        is_beside = ~is_kept | (is_used & self.fluxes.are_radial).any(axis=1, keepdims=True)
        is_sound &= ~(is_beside & is_used & self._along_radius).any(axis=1)
        rows = np.flatnonzero(is_sound & (is_kept & is_used & ~self._in_time).any(axis=1))
        if not len(rows):
            return
        factors = is_kept * self._signs[:, None]
        enters, leaves, stored, flow = self._walls(read, factors)
        outflow = (parts * factors).sum(axis=1)
        if plain:
            outflow = np.array([-1, 1, 1, 0]) @ self._walls(plain, factors)
        made = outflow - residual * self._signs
        least = LEAST_FLOW * volume * self.structure.usual_sizes(self.material)
        totals, flow = np.stack([enters, leaves, made, stored], axis=1), flow + np.abs(made) + least
        yield from ((i, Account(Balance(*totals[i].tolist()), flow[i])) for i in rows.tolist())

    @functools.cached_property
    def _orders(self) -> tuple[Order, ...]:
        return with_value(self.fluxes.expression)

    @functools.cached_property
    def _in_time(self) -> np.ndarray:
        """By summand."""
        return np.asarray(self.fluxes.axes == self.structure.problem.domain.time)

    @functools.cached_property
    def _along_radius(self) -> np.ndarray:
        """By summand: whether it is a plain derivative along the radius of a body of revolution."""
        radius = self.structure.problem.domain.radius
        return np.asarray((self.fluxes.axes == radius) & ~self.fluxes.are_radial)

    @functools.cached_property
    def _signs(self) -> np.ndarray:
        """By row: so that a field is stored as it rises, and flows down its gradient."""
        orders = self.structure.system.groups[self.material].expression.orders
        slopes = np.nan_to_num(self.structure.responses[self.material].by_jet[:, :, 0]).mean(axis=0)
        in_time = np.array([self.structure.problem.domain.time in order for order in orders])
        degrees = np.array(list(map(degree_of, orders)))
        ranks = (degrees + 100 * in_time) * [len(set(order)) == 1 for order in orders]
        ranks = (slopes != 0) * ranks[:, None]
        leading = slopes * (ranks == ranks.max(axis=(1, 2), keepdims=True))
        leading = (leading * np.where(in_time, 1, (-1) ** (degrees // 2))[:, None]).sum(axis=1)
        return np.where(leading.max(axis=1) < -leading.min(axis=1), -1, 1)

    def _summands(self, points: np.ndarray, jets: np.ndarray) -> Summands:
        return self.pointwise.summands(self.fluxes, self._orders, points, jets)

    def _inside(self, read: Reader) -> tuple[np.ndarray, ...]:
        """The integrals of the rows, and of their summands; which of these are in divergence form,
        and which there at all; and the volume.
        """
        domain, first, totals, flags = self.structure.problem.domain, None, [], []
        for _, points, _, weights, jets in read(self.material, self._orders, False):
            rows, slopes, _, shares = self._summands(points, jets)
            parts = np.einsum("p,pre,pe->re", weights, slopes, shares)
            slopes = slopes * domain.circumference(points)[:, None, None] ** self._along_radius
            first = slopes[0] if first is None else first
            usual = np.broadcast_to(first, slopes.shape)
            if self._in_time.any():  # a capacity may vary in space
                start = np.where(np.arange(points.shape[1]) == domain.time, domain.middle, points)
                usual = np.where(self._in_time, self._summands(start, jets[::-1]).slopes, usual)
            totals.append((weights @ rows, parts, weights.sum()))
            flags.append((~np.isclose(slopes, usual, 1e-12, 0).all(axis=0), slopes.any(axis=0)))
        residual, parts, volume = (np.sum(each, axis=0) for each in zip(*totals, strict=True))
        varies, is_used = np.any(flags, axis=0)
        return residual, parts, ~varies, is_used, volume

    def _walls(self, read: Reader, factors: np.ndarray) -> np.ndarray:
        """[kind, row]: what enters, what leaves, what is stored, and the size of the flux."""
        found, time = np.zeros((4, len(factors))), self.structure.problem.domain.time
        for _, points, normals, weights, jets in read(self.material, self._orders, True):
            _, slopes, operands, _ = self._summands(points, jets)
            along = self.fluxes.axes[:, None] == np.arange(points.shape[1])
            flux = np.where(factors != 0, factors * slopes * operands[:, None], 0) @ along
            out, in_time = (flux * normals[:, None]).sum(axis=2), np.arange(along.shape[1]) == time
            is_end = np.abs(normals @ in_time)[:, None] == 1
            size = np.linalg.norm(flux * (is_end == in_time)[:, None], axis=2)
            kinds = (-out).clip(0) * ~is_end, out.clip(0) * ~is_end, out * is_end, size
            found += weights @ np.array(kinds)
        return found
