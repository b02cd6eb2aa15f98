"""The data and the equations as one sum of squares, in which the equations are a penalty."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from ..notation.expression import Order, degree_of
from ..problem.lowering import Group
from .basis import jets_of, tabulate, with_value
from .linearisation import NUDGE, State
from .mesh import Mesh
from .plan import Plan
from .pointwise import Pointwise
from .tau import Tau

STIFF = 10.0  # how much more a jump between cells weighs than a residual with the same effect


class _Term(NamedTuple):
    """A group at some points."""

    group: Group
    orders: tuple[Order, ...]
    points: np.ndarray
    tags: np.ndarray
    shares: np.ndarray  # of each point in a mean
    cells: np.ndarray
    table: np.ndarray  # [point, 1, order, feature]

    def rows(self, pointwise: Pointwise, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        jets = jets_of(self.table, weights[self.cells])
        return pointwise.rows(self.group.expression, self.orders, self.points, self.tags, jets)


@dataclasses.dataclass(frozen=True, eq=False)
class Penalised:
    """Each row adds its mean square. One of data is over their spread, and any other over its size
    for fields that vary by their `units` within a `width` of time. The equations count
    (memory / width)² times. A vector has the weights that are not richer, and then the positions.
    """

    plan: Plan
    mesh: Mesh
    start: State  # at which the sizes are taken
    units: np.ndarray
    width: float
    memory: float

    def residual(self, state: State) -> np.ndarray:
        jumps = self._jumps @ state.weights[:, : self._features].ravel()
        return np.concatenate([*map(np.ravel, self._weighed(state)), jumps])

    def slopes(self, state: State) -> Any:
        """Sparse, of the residual by the vector."""
        from scipy import sparse  # slow to import

        pointwise, parts = self.plan.form_at(state.positions).pointwise, []
        for term, factors in zip(self._terms, self._factors, strict=True):
            by_jet = term.rows(pointwise, state.weights)[1] * factors[..., None, None]
            parts.append(self._sparse(term.table.mT @ by_jet.mT, term.cells))
        here, nudges = self.residual(state), NUDGE * (1 + np.abs(state.positions))
        ahead = [self.residual(State(state[0], state[1] + own)) for own in np.diag(nudges)]
        by_unknown = (np.reshape(ahead, (len(nudges), len(here))) - here).T / nudges
        blocks = sparse.vstack([*parts, self._jumps]), sparse.csr_array(by_unknown)
        return sparse.hstack(blocks, "csr")

    def metric(self, state: State) -> np.ndarray:
        """What gives a vector's squares their parts in its relative size."""
        weights = (self.mesh.shares[:, None] / self.units**2).repeat(self._features, axis=1)
        return np.concatenate([weights.ravel(), (1 + np.abs(state.positions)) ** -2])

    def state(self, vector: np.ndarray) -> State:
        weights, positions = np.split(vector, [len(vector) - len(self.start.positions)])
        found = np.zeros_like(self.start.weights)
        found[:, : self._features] = weights.reshape(len(found), self._features, -1)
        return State(found, positions)

    def misfits(self, state: State) -> list[np.ndarray]:
        """By group of the fit and row, the root of its part in the sum."""
        return [np.linalg.norm(own, axis=0) for own in self._weighed(state)[1:]]

    def unresolved(self, state: State) -> np.ndarray:
        """By cell, the part in the sum of a residual that is too fine for it to remove."""
        rows, inside = self._weighed(state)[0], self._terms[0]
        finest = inside.table[:, 0, 0, -self._rates.max() :] * np.sqrt(inside.shares)[:, None]
        left = np.zeros((len(self.mesh.cells), rows.shape[1], finest.shape[1]))
        np.add.at(left, inside.cells, rows[..., None] * finest[:, None])
        return np.asarray((left**2).sum(axis=(1, 2)) / self.mesh.shares[:, 0])

    def _weighed(self, state: State) -> list[np.ndarray]:
        pointwise = self.plan.form_at(state.positions).pointwise
        pairs = zip(self._terms, self._factors, strict=True)
        return [term.rows(pointwise, state.weights)[0] * factors for term, factors in pairs]

    @property
    def _rates(self) -> np.ndarray:
        assert isinstance(self.plan.form, Tau)
        return self.plan.form.rates

    @functools.cached_property
    def _features(self) -> int:
        return int(self.mesh.degrees.max()) + 1

    @functools.cached_property
    def _terms(self) -> list[_Term]:
        """The equations, and then those of the fit."""
        inside, fit, cells = self.mesh.rule.inside, self.plan.fit, self.mesh.cells
        shares = inside.weights / inside.weights.sum()
        places = [(inside.points[:, 0], inside.normals, shares)]
        places += [(*own, np.full(len(own[0]), 1 / len(own[0]))) for own in fit.samples]
        found, groups = [], [self.plan.structure.system.groups[0], *fit.groups]
        for group, (points, tags, shares) in zip(groups, places, strict=True):
            orders, own = with_value(group.expression), cells.locate(points, ~cells.is_cut)
            table = tabulate(points[:, None], cells.frames[own], self._features - 1, orders)
            found.append(_Term(group, orders, points, tags, shares, own, table))
        return found

    @functools.cached_property
    def _factors(self) -> list[np.ndarray]:
        """By term, [point, row]."""
        pointwise, fit, sizes = self.plan.form_at(self.start.positions).pointwise, self.plan.fit, []
        for g, term in zip((0, *fit.numbers), self._terms, strict=True):
            units = self.units[:, None] / self.width ** np.array([*map(degree_of, term.orders)])
            effects = np.nan_to_num(term.rows(pointwise, self.start.weights)[1]) * units
            own = np.sqrt(term.shares @ (effects**2).sum(axis=(2, 3)))
            sizes.append(np.where(own > 0, own, self.plan.structure.usual_sizes(g)))
        sizes[0] *= self.width / self.memory
        for (i, k), series in fit.series.items():
            sizes[1 + i][k] = series.spread or sizes[1 + i][k]
        pairs = zip(self._terms, sizes, strict=True)
        return [np.sqrt(term.shares)[:, None] / own for term, own in pairs]

    @functools.cached_property
    def _jumps(self) -> Any:
        """The sparse matrix from the weights to the weighed jumps of the state."""
        from scipy import sparse  # slow to import

        rates, frames = self._rates, self.mesh.cells.frames
        order, orders = np.argsort(frames[:, 0, 0]), [(0,) * k for k in range(rates.max())]
        table = tabulate(frames, frames, self._features - 1, orders)  # [cell, end, order, feature]
        outputs, ks = np.nonzero(np.arange(rates.max()) < rates[:, None])
        volumes = self.mesh.volumes[order]
        widths = np.minimum(volumes[1:], volumes[:-1])[:, None]
        sizes = self.units[outputs] * (widths / self.width) ** rates[outputs] / widths**ks
        factors = STIFF * self.memory / self.width * np.sqrt(widths / volumes.sum()) / sizes
        picks = np.eye(len(rates))[outputs, None] * factors[..., None, None]
        before = self._sparse(table[order[:-1], 1][:, ks, :, None] * picks, order[:-1])
        after = self._sparse(table[order[1:], 0][:, ks, :, None] * picks, order[1:])
        return sparse.csr_array(after - before)

    def _sparse(self, blocks: np.ndarray, cells: np.ndarray) -> Any:
        """From the slopes [point, row, feature, output] by the weights of each point's cell."""
        from scipy import sparse  # slow to import

        blocks = blocks.reshape(*blocks.shape[:2], -1)
        shape = len(cells) * blocks.shape[1], len(self.mesh.cells) * blocks.shape[2]
        return sparse.bsr_array((blocks, cells, np.arange(len(cells) + 1)), shape).tocsr()
