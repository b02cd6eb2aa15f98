"""Space: the units of each output, the nodes at which terms hold, and (−Δ)ˢ as a matrix."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
import scipy.linalg
from numpy.polynomial import legendre

from ..core import clock
from ..core.radau import units
from ..geometry.convex import Convex
from ..geometry.rules import gauss
from ..notation.expression import LAPLACIAN, Order
from ..notation.kernels import half_sphere, riesz_rule
from ..spaces.expansion import waves
from .plan import Plan

Rule = tuple[np.ndarray, np.ndarray]  # nodes and weights
LINE_NODES = {1: (2.0, 24), 2: (1.5, 12), 3: (1.0, 8)}  # of (−Δ)ˢ: for each row, and beside those


@dataclasses.dataclass(frozen=True, eq=False)
class Basis:
    """An equation has `counts` rows along the axes. Points and orders are of space alone.

    An output has one unit more along an axis for each of its boundary conditions there, which is
    rectangular collocation (Driscoll and Hale, 2016). In other shapes the total degree counts.
    """

    plan: Plan
    counts: tuple[int, ...]
    exponents: tuple[float, ...]  # by output

    @property
    def shape(self) -> Convex:
        return self.plan.shape

    @functools.cached_property
    def powers(self) -> list[np.ndarray]:
        """By output, [unit, axis]."""
        return list(map(self._powers, self.plan.extras))

    def _powers(self, extras: np.ndarray) -> np.ndarray:
        sizes = np.add(self.counts, extras).astype(int)
        every = np.array(list(itertools.product(*map(range, sizes))), int)
        if self.shape.is_box:
            return np.asarray(every[(every >= self.counts).sum(axis=1) < 2])
        return np.asarray(every[every.sum(axis=1) < sizes[0]])

    @functools.cached_property
    def rule(self) -> Rule:
        """Its weights add up to one."""
        shape, count = self.shape, max(self.counts, default=0)
        count += count * self.plan.breaks.is_rough // 2  # for the integrals over a curved jump
        if shape.is_box:
            nodes, weights = _product([self._pieces(axis) for axis in range(len(self.counts))])
        elif shape.corners is None:
            squares, radial = gauss(count // 2 + 2)
            directions, angles = half_sphere(size := len(self.counts), count + 2)
            nodes = np.sqrt(squares)[:, None, None] * np.vstack([directions, -directions])
            weights = np.outer(radial * squares ** (size / 2 - 1), np.tile(angles, 2))
        else:  # a fan of triangles
            (radii, sides), both = (own.T for own in _product([gauss(3 * count // 4 + 2)] * 2))
            first = shape.corners - shape.middle
            edges = np.roll(first, -1, axis=0) - first
            nodes = shape.middle + radii[:, None, None] * (first + sides[:, None, None] * edges)
            weights = np.outer(both * radii, np.linalg.det(np.stack([first, edges], axis=1)))
        return nodes.reshape(weights.size, len(self.counts)), weights.ravel() / weights.sum()

    def _pieces(self, axis: int) -> Rule:
        if not len(cuts := self.plan.breaks.cuts[axis]):
            return self._line(axis)
        ends, (nodes, weights) = np.r_[-1, cuts, 1], gauss(self.counts[axis] + 4)
        widths = np.diff(ends)[:, None]
        return (ends[:-1, None] + widths * nodes).ravel(), (widths * weights).ravel()

    def _line(self, axis: int) -> Rule:
        """Gauss–Jacobi nodes, at which collocation is Galerkin's method for the gated units."""
        from scipy.special import roots_jacobi  # slow to import

        count, exponent = self.counts[axis], max(self.exponents)
        if axis in self.plan.periodic:
            return (2 * np.arange(count) + 1) / count - 1, np.ones(count)
        nodes, weights = roots_jacobi(count, exponent, exponent)
        return nodes, weights / (1 - nodes**2) ** exponent

    @functools.cached_property
    def wall(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes of boundary conditions, and their normals."""
        size = len(self.counts)
        if not self.shape.is_box:
            angles = np.linspace(0, 2 * np.pi, 2 * self.counts[0] + 3, endpoint=False) + 0.1
            nodes = np.column_stack([np.cos(angles), np.sin(angles)])
            return (nodes, nodes) if self.plan.extras.any() else (np.zeros((0, size)),) * 2
        found = [(np.zeros((0, size)),) * 2]
        for axis, sign in itertools.product(np.flatnonzero(self.plan.extras.any(axis=0)), (-1, 1)):
            end = np.array([sign]), np.ones(1)
            nodes = _product([end if a == axis else self._line(a) for a in range(size)])[0]
            found.append((nodes, np.tile(sign * np.eye(size)[axis], (len(nodes), 1))))
        return np.vstack([own for own, _ in found]), np.vstack([own for _, own in found])

    @functools.cached_property
    def tests(self) -> np.ndarray | None:
        """[row, node]: from an equation's residuals to its rows, unless they are the same."""
        (nodes, weights), powers = self.rule, self._powers(0 * self.plan.extras[0])
        if len(nodes) == len(powers):
            return None
        roots = np.sqrt(weights * self._gate(nodes, max(self.exponents), ()))
        return np.asarray(
            np.linalg.qr(roots[:, None] * self._plain(powers, nodes, ()))[0].T * roots
        )

    def places(
        self, times: np.ndarray, nodes: np.ndarray, normals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """[time, node, axis]: the problem's own points, and their tags."""
        domain = self.plan.problem.domain
        points, tags = np.zeros((2, len(times), len(nodes), len(domain.axes)))
        points += times[:, None, None]
        points[..., list(domain.space)] = self.shape.centre + self.shape.half * nodes
        tags[..., list(domain.space)] = normals
        return points, tags

    def table(self, output: int, z: np.ndarray, order: Order = ()) -> np.ndarray:
        """[point, unit]: a derivative of an output's units."""
        if order == LAPLACIAN:
            return np.sum([self.table(output, z, (a, a)) for a in range(z.shape[1])], axis=0)
        total, exponent = np.zeros(()), self.exponents[output]
        for chosen in itertools.product((False, True)[: 1 + (exponent > 0)], repeat=len(order)):
            gated, rest = (tuple(itertools.compress(order, np.equal(chosen, k))) for k in (1, 0))
            plain = self._plain(self.powers[output], z, rest)
            total = total + self._gate(z, exponent, gated)[:, None] * plain
        return np.asarray(total / self.shape.half[list(order)].prod())

    def _plain(self, powers: np.ndarray, z: np.ndarray, order: Order) -> np.ndarray:
        found = np.ones((len(z), len(powers)))
        for axis, own in enumerate(powers.T):
            k, (rates, phases) = order.count(axis), waves(own.max() + 1)
            if axis in self.plan.periodic:
                found *= (rates**k * np.cos(rates * z[:, [axis]] + phases + k * np.pi / 2))[:, own]
            else:
                found *= units((z[:, axis] + 1) / 2, len(rates), k)[:, own] / 2**k
        return found

    def _gate(self, z: np.ndarray, exponent: float, order: Order) -> np.ndarray:
        """A derivative, of order two at most, of a power of the product of the gaps."""
        if not exponent:
            return np.ones(len(z))
        gaps, walls = self.shape.gaps(z), self.shape.walls
        gate = np.where(gaps > 1e-14, gaps, 0).prod(axis=1) ** exponent
        rates = [(-2 * z[:, [a]] if walls is None else -walls[:, a]) / gaps for a in order]
        factor = math.prod(exponent * own.sum(axis=1) for own in rates)
        if len(order) == 2:
            bends = -2 / gaps * (walls is None and order[0] == order[1])
            factor = factor + exponent * (bends - rates[0] * rates[1]).sum(axis=1)
        return np.asarray(gate * factor)

    def riesz(self, s: float, exponent: float) -> np.ndarray:
        """[node, node]: (−Δ)ˢ of the gated polynomial that fits some values best.

        The quadrature grows with the counts, so a richer basis also shows its error.
        """
        (nodes, weights), powers = self.rule, self._powers(0 * self.plan.extras[0])
        signs = np.where(self.shape.is_box & (nodes < 0), -1, 1)  # a box is its own mirror image
        _, firsts, places = np.unique((signs * nodes).round(13), True, True, axis=0)
        rows = [self._riesz_at(z, s, exponent) for z in clock.checked((signs * nodes)[firsts])]
        applied = np.array(rows)[(slice(None), *powers.T)][places]
        for own, degrees in zip(signs.T, powers.T, strict=True):
            applied *= np.where(degrees % 2, own[:, None], 1) * np.sqrt(2 * degrees + 1)
        gate = self._gate(nodes, exponent, ())
        roots = np.sqrt(weights / gate)
        q, r = np.linalg.qr((roots * gate)[:, None] * self._plain(powers, nodes, ()))
        return np.asarray(scipy.linalg.solve_triangular(r, applied.T, trans="T").T @ (q.T * roots))

    def _riesz_at(self, z: np.ndarray, s: float, exponent: float) -> np.ndarray:
        """Of the gated products of Legendre's own polynomials, by their degrees."""
        rate, least = LINE_NODES[len(z)]
        sites, weights, outside = riesz_rule(self.shape, z, s, int(rate * max(self.counts)) + least)
        sites, weights = np.vstack([z, sites]), np.r_[outside + weights.sum(), -weights]
        pairs = zip(sites.T, self.counts, strict=True)
        *others, last = (legendre.legvander(x, count - 1).T for x, count in pairs)
        front = weights * self._gate(sites, exponent, ())
        for table in others:
            front = front[..., None, :] * table
        return np.asarray(front @ last.T)


def _product(rules: Sequence[Rule]) -> Rule:
    nodes, weights = (np.array(list(itertools.product(*(own[k] for own in rules)))) for k in (0, 1))
    return nodes, weights.prod(axis=1)
