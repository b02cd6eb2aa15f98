"""The fields that one march found: their weights, their norms, and the module that users get."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ..local.network import branch_of
from ..results.evaluation import Quantity
from ..spaces.expansion import Expansion
from ..spaces.model import Model
from .basis import Basis


class Resolution(NamedTuple):
    edges: np.ndarray  # of the cells, in the time since the start
    stages: int
    counts: tuple[int, ...]  # along each axis of space


@dataclasses.dataclass(frozen=True, eq=False)
class Series:
    basis: Basis
    resolution: Resolution
    positions: np.ndarray  # of the unknowns
    weights: np.ndarray  # as an `Expansion` has them
    failure: str = ""  # why it stopped short; its last cell then repeats the state

    @classmethod
    def of(
        cls,
        basis: Basis,
        resolution: Resolution,
        positions: np.ndarray,
        cells: Sequence[Sequence[np.ndarray]],
        failure: str,
    ) -> "Series":
        """From [unit of time, unit] by cell and output."""
        sizes = np.vstack(basis.powers).max(axis=0) + 1
        weights = np.zeros((len(cells), len(cells[0][0]), *sizes, len(basis.powers)))
        for output, powers in enumerate(basis.powers):
            own = np.array([cell[output] for cell in cells])
            weights[(slice(None), slice(None), *powers.T, output)] = (
                own if sizes.size else own[..., 0]
            )
        is_steady = basis.plan.problem.domain.time is None
        return cls(basis, resolution, positions, weights[:, :1] if is_steady else weights, failure)

    def padded(self, shape: np.ndarray) -> "Series":
        """With room for more units."""
        room = [(0, more) for more in np.subtract(shape, self.weights.shape)]
        return dataclasses.replace(self, weights=np.pad(self.weights, room))

    def sampled(self, nodes: np.ndarray) -> np.ndarray:
        """[cell, unit of time, node, output]"""
        found = []
        for output, powers in enumerate(self.basis.powers):
            own = self.weights[(slice(None), slice(None), *powers.T, output)]
            found.append(own.reshape(*own.shape[:2], -1) @ self.basis.table(output, nodes).T)
        return np.stack(found, axis=-1)

    @functools.cached_property
    def model(self) -> Model:
        plan, shape = self.basis.plan, self.basis.shape
        domain = plan.problem.domain
        arrays: dict[str, Any] = {
            "start": np.asarray(domain.lower[domain.time or 0]),
            "edges": self.resolution.edges,
            **{name: getattr(shape, name) for name in ("centre", "half", "walls", "middle")},
            "weights": self.weights,
            "exponents": np.array(self.basis.exponents, float),
        }
        network: Any = Expansion(**arrays, time=domain.time, periodic=plan.periodic)
        branch = branch_of(plan.problem, plan.structure.scales, tuple(plan.problem.axes), network)
        columns, unknowns = tuple(range(len(plan.rates))), plan.fit.unknowns(self.positions)
        return jax.device_put(Model((branch,), {}, unknowns, columns, domain.space))

    @functools.cached_property
    def misfits(self) -> np.ndarray:
        """Of the data, column by column."""
        plan, found = self.basis.plan, [np.zeros(0)]
        for group, sample in zip(plan.fit.groups, plan.fit.samples, strict=True):
            rows = Quantity(plan.problem, self.model, group.expression, None)(*sample)
            found.append(np.hstack(rows).T.ravel())
        return np.concatenate(found)
