"""How the eigenvalue λ enters a problem.

The slopes of the terms must be a polynomial in a power of λ. All that follows is in terms of
z = (λ / unit)^power, where `unit` is a value at which λ begins to matter.
"""

import dataclasses
import functools
import itertools
import math

import numpy as np

from ..analysis.structure import Structure
from ..core.errors import ProblemError
from ..local.basis import with_value
from ..notation.expression import LAPLACIAN
from ..problem.fields import Field
from ..problem.problem import Problem
from ..system.checks import check_problem
from ..system.setup import Setup, set_up
from .terms import Terms, eigenvalue_of, holomorphic

# The powers and degrees that are tried, the simplest first.
POLYNOMIALS = (1, 1), (2, 1), (3, 1), (4, 1), (-1, 1), (-2, 1), (1, 2), (2, 2), (1, 3), (1, 4)
MATTERS = 0.3  # the share of the slopes that the unit accounts for
SHORT = 1e6  # waves across the domain, for which the highest derivatives rule
ALIGNED = 0.1  # radians


@dataclasses.dataclass(frozen=True, eq=False)
class Eigenproblem:
    terms: Terms  # whose problem has the unit as its eigenvalue
    unit: float
    power: int
    degree: int

    @classmethod
    def of(cls, problem: Problem) -> "Eigenproblem":
        name, is_complex = eigenvalue_of(problem), False

        def with_value_of(value: float) -> Setup:
            return set_up(with_eigenvalue(problem, name, value, is_complex), None, "float64")

        groups = (setup := with_value_of(1.0)).system.groups
        if is_complex := any(n.dtype.kind == "c" for own in groups for n in own.expression.nodes):
            setup = with_value_of(1.0)
        setup = with_value_of(unit := _unit(Terms(setup.structure, name)))
        (terms := Terms(setup.structure, name)).require_linear(unit)
        check_problem(setup)
        for each in (cls(terms, unit, *own) for own in POLYNOMIALS):
            if each._is_faithful():
                return each
        raise ProblemError(
            f"The terms must be a polynomial in {name} of degree 4 at most, or linear in "
            f"1 / {name} or its square. Multiply them through, or make what they are linear in "
            "the Eigenvalue."
        )

    @property
    def name(self) -> str:
        return self.terms.name

    @property
    def structure(self) -> Structure:
        return self.terms.structure

    def eigenvalues(self, z: np.ndarray) -> np.ndarray:
        """Of several roots, a real one if there is any, and else the principal one."""
        signs = np.where((z.imag == 0) & (z.real < 0) & (self.power % 2 == 1), -1, 1)
        with np.errstate(all="ignore"):
            return np.asarray(signs * self.unit * (signs * z + 0j) ** (1 / self.power))

    @property
    def nodes(self) -> np.ndarray:
        """The values of λ at which z is 2, 3, and so on, one for each degree."""
        return self.eigenvalues(2.0 + np.arange(self.degree)).real

    @property
    def shares(self) -> np.ndarray:
        """[k − 1, node]: takes the changes from the unit to the nodes to the coefficient of zᵏ."""
        return np.linalg.inv(self.growth(2.0 + np.arange(self.degree)))

    def growth(self, z: np.ndarray) -> np.ndarray:
        """[..., k − 1]: by how much zᵏ exceeds its value at the unit."""
        return np.asarray(z[..., None] ** np.arange(1, self.degree + 1) - 1)

    @functools.cached_property
    def parts(self) -> list[np.ndarray]:
        """By group, [k − 1, point, row, output, order]: the coefficients of its slopes."""
        each = zip(*map(self.terms.slopes, (self.unit, *self.nodes)), strict=True)
        return [np.tensordot(self.shares, np.array(others) - own, 1) for own, *others in each]

    @functools.cached_property
    def reaches_faces(self) -> bool:
        """Whether λ is in a condition, or multiplies a derivative."""
        pairs = zip(self.structure.system.groups, self.parts, strict=True)
        return any(own[..., int(group.kind == "interior") :].any() for group, own in pairs)

    @np.errstate(all="ignore")
    def branches(self, g: int, points: np.ndarray, waves: np.ndarray) -> np.ndarray:
        """[point, branch]: the z at which equations have the solution exp(i k·x), if their
        coefficients were those at a point. It is infinite for a field that z does not move.
        """
        orders = with_value(self.structure.system.groups[g].expression)
        jets = [
            -(waves**2).sum(axis=1) if own == LAPLACIAN else (1j * waves[:, own]).prod(axis=1)
            for own in orders
        ]
        base, *others = (
            np.einsum("prjo,op->prj", self.terms.at(own, g, points, points)[1], jets)
            for own in (self.unit, *self.nodes)
        )
        if (used := base.any(axis=(0, 1))).sum() != base.shape[1]:
            return np.full((len(points), 1), np.inf)
        # The companion matrix, for 1 / (z − 1).
        powers = range(1, self.degree + 1)
        taylor = np.array([[math.comb(k, m) for k in powers] for m in powers]) @ self.shares
        parts = np.tensordot(taylor, np.array(others) - base, 1)[..., used]
        keep = holomorphic(self.structure.problem, np.eye(len(used)))[np.ix_(used, used)]
        first = np.concatenate(-np.linalg.solve(base[..., used], parts) @ keep, axis=2)
        companion = np.tile(
            np.eye(first.shape[2], k=-used.sum(), dtype=complex), (len(points), 1, 1)
        )
        companion[:, : used.sum()] = np.nan_to_num(first)
        times = np.linalg.eigvals(companion)
        is_finite = np.abs(times) > 1e-7 * np.abs(times).max(axis=1, keepdims=True)
        return np.where(is_finite, 1 + 1 / times, np.inf)

    def short_waves(self, count: int) -> np.ndarray:
        domain = self.structure.problem.domain
        waves = np.random.default_rng(0).normal(size=(count, len(domain.axes)))
        return np.asarray(SHORT * waves / (domain.upper - domain.lower))

    @functools.cached_property
    def heading(self) -> complex:
        """The way in which z goes as waves get shorter: ±1 or ±i, or zero if there is no one."""
        found = np.zeros(0)
        for g, (points, _) in enumerate(self.terms.places[: len(self.structure.system.equations)]):
            z = self.branches(g, points, self.short_waves(len(points))) - 1
            z = z[np.abs(z) < 1e4 * np.abs(z).min(axis=1, keepdims=True)]
            found = np.r_[found, z / np.abs(z)]
        ways = (way for way in (1, -1, 1j, -1j) if (np.abs(found - way) < ALIGNED).all())
        return next(ways, 0) if found.size and self.degree == 1 else 0

    @functools.cached_property
    def seems_real(self) -> bool:
        """Whether long waves have real eigenvalues too."""
        places = self.terms.places[: len(self.structure.system.equations)]
        for (g, (points, _)), share in itertools.product(enumerate(places), (1, 30)):
            z = self.branches(g, points, share / SHORT * self.short_waves(len(points)))
            if (np.abs(z.imag) > 1e-6 * np.abs(z - 1)).any():
                return False
        return True

    def _is_faithful(self) -> bool:
        base = self.terms.slopes(self.unit)
        for ratio in np.array([0.013, 0.4, 7.3, 811.0, -1.7]):
            there, growth = self.terms.slopes(ratio * self.unit), self.growth(ratio**self.power)
            for own, parts, true in zip(base, self.parts, there, strict=True):
                size = np.abs(own) + np.abs(growth).max() * np.abs(parts).sum(axis=0)
                miss = own + np.tensordot(growth, parts, 1) - true
                if not (np.abs(miss) <= 1e-8 * size.max(axis=(2, 3), keepdims=True)).all():
                    return False
        return True


def with_eigenvalue(problem: Problem, name: str, value: object, is_complex: bool) -> Problem:
    """A complex one makes all the fields complex."""
    stated = (f if isinstance(f, Field) else Field(f) for f in problem.statement.fields)
    fields: list[str | Field] = [
        dataclasses.replace(f, complex=f.complex or is_complex) for f in stated
    ]
    return Problem(*dataclasses.replace(problem.statement, fields=fields).given({name: value}))


@np.errstate(all="ignore")
def _unit(terms: Terms) -> float:
    """A power of ten, times a number that is unlikely to be an eigenvalue."""

    def miss(before: list[np.ndarray], after: list[np.ndarray]) -> float:
        rows = (
            np.abs(b - a).sum(axis=(0, 2, 3)) / np.maximum(abs(a), abs(b)).sum(axis=(0, 2, 3))
            for a, b in zip(before, after, strict=True)
        )
        shares = np.concatenate(list(rows))
        return abs(np.log(np.median(shares[shares > 0]) / MATTERS)) if any(shares > 0) else np.inf

    values = 0.7311 * 10.0 ** np.arange(-40, 41)
    misses = np.array(list(itertools.starmap(miss, itertools.pairwise(map(terms.slopes, values)))))
    if not np.isfinite(misses).any():
        raise ProblemError(
            f"The Eigenvalue {terms.name!r} multiplies no field in any term. Take it as an "
            f"argument, as in lambda u, {terms.name}: laplacian(u) + {terms.name} * u."
        )
    return float(values[np.nanargmin(misses + 1e-6 * np.abs(np.log(values[:-1])))])
