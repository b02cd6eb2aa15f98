"""An eigenvalue problem as it is stated: whether it is one, and how its eigenvalue λ enters.

The slopes of the terms must be a polynomial in a power of λ. All that follows is in terms of
z = (λ / unit)^power, where `unit` is a value at which λ begins to matter.
"""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from ..analysis.structure import Structure
from ..core.errors import ProblemError
from ..notation.expression import LAPLACIAN, Order
from ..problem import terms
from ..problem.data import Data
from ..problem.fields import Eigenvalue
from ..problem.problem import Problem
from ..system.checks import check_problem
from ..system.setup import set_up

# The powers and degrees that are tried, the simplest first.
POLYNOMIALS = (1, 1), (2, 1), (3, 1), (4, 1), (-1, 1), (-2, 1), (1, 2), (2, 2), (1, 3), (1, 4)
MATTERS = 0.1  # the share of the slopes by which doubling the unit changes them
SHORT = 1e6  # waves across the domain, for which the highest derivatives rule
ALIGNED = 0.1  # radians


@dataclasses.dataclass(frozen=True, eq=False)
class Eigenproblem:
    structure: Structure  # with the unit as the eigenvalue
    name: str
    unit: float
    power: int
    degree: int

    @classmethod
    def of(cls, problem: Problem) -> "Eigenproblem":
        name = _eigenvalue_of(problem)
        structure = set_up(restated(problem, {name: 1.0}), None, "float64").structure
        nodes = (node for group in structure.system.groups for node in group.expression.nodes)
        is_complex = any(node.dtype.kind == "c" for node in nodes)
        unit = _unit(structure, name)
        setup = set_up(restated(problem, {name: unit}, is_complex), None, "float64")
        _require_linear(setup.structure)
        check_problem(setup)
        for each in (cls(setup.structure, name, unit, *own) for own in POLYNOMIALS):
            if each._is_faithful():
                return each
        raise ProblemError(
            f"The terms must be a polynomial in {name} of degree 4 at most, or linear in "
            f"1 / {name} or its square. Multiply them through, or make what they are linear in "
            "the Eigenvalue."
        )

    def eigenvalues(self, z: np.ndarray) -> np.ndarray:
        """Of several roots, the principal one."""
        with np.errstate(all="ignore"):
            return np.asarray(self.unit * (z + 0j) ** (1 / self.power))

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
        """By group, [k − 1, point, row, order, output]: the coefficients of its slopes."""
        base, *others = (_slopes(self.structure, self.name, v) for v in (self.unit, *self.nodes))
        return [
            np.tensordot(self.shares, np.array(each) - own, 1)
            for own, *each in zip(base, *others, strict=True)
        ]

    @functools.cached_property
    def reaches_faces(self) -> bool:
        """Whether λ is in a condition, or multiplies a derivative."""
        pairs = zip(self.structure.system.groups, self.parts, strict=True)
        return any(
            own[..., k, :].any()
            for group, own in pairs
            for k, order in enumerate(group.expression.orders)
            if order or group.kind != "interior"
        )

    @functools.cached_property
    @np.errstate(all="ignore")
    def heading(self) -> complex:
        """The way in which z goes as waves get shorter: ±1 or ±i, or zero if there is no one."""
        structure, found = self.structure, []
        domain, slopes = structure.problem.domain, _slopes(structure, self.name, self.unit)
        for g, group in enumerate(structure.system.equations if self.degree == 1 else ()):
            waves = np.random.default_rng(0).normal(size=(len(slopes[g]), len(domain.axes)))
            jets = _wave_jets(
                group.expression.orders, SHORT * waves / (domain.upper - domain.lower)
            )
            jets = jets / structure.probe.units(group, 1 + 0 * structure.scales.scale)[:, 0]
            a, b = (np.einsum("proj,po->prj", own, jets) for own in (slopes[g], self.parts[g][0]))
            used = a.any(axis=(0, 1))
            if a.shape[1] != used.sum() or not np.isfinite(a).all():
                return 0
            keep = holomorphic(structure.problem, np.eye(len(used)))[np.ix_(used, used)]
            times = np.linalg.eigvals(-np.linalg.solve(a[..., used], b[..., used]) @ keep)
            times = times[np.abs(times) > 1e-4 * np.abs(times).max(axis=1, keepdims=True)]
            found += list(np.abs(times) / times)
        ways = (
            way for way in (1, -1, 1j, -1j) if (np.abs(np.subtract(found, way)) < ALIGNED).all()
        )
        return next(ways, 0) if found else 0

    def _is_faithful(self) -> bool:
        base = _slopes(self.structure, self.name, self.unit)
        for ratio in np.array([0.013, 0.4, 7.3, 811.0, -1.7]):
            there = _slopes(self.structure, self.name, ratio * self.unit)
            growth = self.growth(ratio**self.power)
            for own, parts, true in zip(base, self.parts, there, strict=True):
                size = np.abs(own) + np.abs(growth).max() * np.abs(parts).sum(axis=0)
                miss = own + np.tensordot(growth, parts, 1) - true
                if not (np.abs(miss) <= 1e-8 * size.max(axis=(2, 3), keepdims=True)).all():
                    return False
        return True


def restated(problem: Problem, values: dict[str, object], is_complex: bool = False) -> Problem:
    """With other parameters, and with all its fields complex if that is asked for."""
    fields = [dataclasses.replace(f, complex=f.complex or is_complex) for f in problem.fields]
    given = problem.equations, problem.conditions, problem.parameters | values
    return Problem(problem.domain, fields, *given)


def holomorphic(
    problem: Problem, columns: np.ndarray, outputs: np.ndarray | None = None
) -> np.ndarray:
    """Rows take a complex field h by its two real parts, and so have each eigenvalue's conjugate
    too. This keeps of some columns what has the form (h, −ih). `outputs` are those of its rows.
    """
    if not problem.fields[0].complex:
        return columns
    outputs = np.arange(len(columns)) if outputs is None else outputs
    found = columns.astype(complex)
    for real, imaginary in problem.columns.values():
        first, second = np.isin(outputs, real), np.isin(outputs, imaginary)
        found[first] = (columns[first] + 1j * columns[second]) / 2
        found[second] = -1j * found[first]
    return found


def _eigenvalue_of(problem: Problem) -> str:
    if not isinstance(problem, Problem):
        raise ProblemError(f"The first argument must be a pinn.Problem, not {problem!r}.")
    names = [name for name, own in problem.parameters.items() if isinstance(own, Eigenvalue)]
    if len(names) != 1:
        raise ProblemError(
            f"modes needs one Eigenvalue, and this problem has {len(names)}. Write "
            "parameters={'lam': pinn.Eigenvalue()}, and take lam as an argument of the equation."
        )
    if names[0] in problem.shape_parameters:
        raise ProblemError(
            f"The Eigenvalue {names[0]!r} cannot be a size. Solve on a shape of a fixed size, with "
            "the coordinates scaled by it."
        )
    if problem.domain.time is not None:
        raise ProblemError(
            f"Modes have no time. Leave out Time, and write {names[0]} * u for d(u, t), or "
            f"-{names[0]}**2 * u for d(u, t, t)."
        )
    for name in [*problem.unknowns, *problem.laws, *problem.ranges]:
        if name not in names:
            raise ProblemError(f"modes needs a value for the parameter {name!r}. Give it one.")
    for name, term in problem.terms.items():
        if isinstance(term, terms.Integral | terms.Penalty | terms.Minimize | Data):
            raise ProblemError(
                f"{name}: modes takes equations and boundary conditions alone, and normalises "
                "each mode itself. Leave this out."
            )
    return names[0]


def _slopes(structure: Structure, name: str, value: float) -> list[np.ndarray]:
    """By group, [point, row, order, output], for jets of the usual size."""
    probe, scale = structure.probe, structure.scales.scale
    found = probe(probe.jets(0 * scale, scale), structure.problem.values | {name: np.array(value)})
    pairs = zip(structure.system.groups, found, strict=False)
    return [own.by_jet[::8].sum(axis=2) * probe.units(group, scale) for group, own in pairs]


@np.errstate(all="ignore")
def _unit(structure: Structure, name: str) -> float:
    """A power of ten, times a number that is unlikely to be an eigenvalue."""

    def share(value: float) -> float:
        pairs = zip(*(_slopes(structure, name, own) for own in (value, 2 * value)), strict=True)
        rows = [np.abs(b - a).sum(axis=(0, 2, 3)) / np.abs(a).sum(axis=(0, 2, 3)) for a, b in pairs]
        each = np.concatenate(rows)
        return float(np.median(each[each > 0])) if (each > 0).any() else 0.0

    values = 0.7311 * 10.0 ** np.arange(-40, 41)
    misses = np.abs(np.log(np.array([share(own) for own in values]) / MATTERS))
    if not np.isfinite(misses).any():
        raise ProblemError(
            f"The Eigenvalue {name!r} multiplies no field in any term. Take it as an argument, as "
            f"in lambda u, {name}: laplacian(u) + {name} * u."
        )
    return float(values[np.nanargmin(misses + 1e-6 * np.abs(np.log(values)))])


def _require_linear(structure: Structure) -> None:
    problem, probe, scale = structure.problem, structure.probe, structure.scales.scale
    rests = probe(probe.jets(0 * scale, 0 * scale), problem.values)
    for group, rest, usual in zip(
        structure.system.groups, rests, structure.responses, strict=False
    ):
        if (rows := np.flatnonzero(np.nan_to_num(rest.residual).any(axis=0))).size:
            raise ProblemError(
                f"{group.rows[rows[0]]} is not met by fields that are zero, so no multiple of a "
                "mode would meet it. Set its sources, loads and given values to zero."
            )
        if problem.fields[0].complex and not _is_holomorphic(problem, usual.by_jet[0] * scale):
            raise ProblemError(
                f"{', '.join(group.names)}: a conjugate, or a real or an imaginary part, is not "
                "linear over the complex numbers. Write the parts as real fields."
            )
    if not structure.is_linear:
        raise ProblemError(
            "modes needs terms that are linear in the fields. For small motions about a steady "
            "state, solve for that first, and state the linearised equations."
        )


def _is_holomorphic(problem: Problem, slopes: np.ndarray) -> bool:
    """Then the rows come in pairs, and fields of the form (h, −ih) excite half as many."""
    rows = np.nan_to_num(slopes / np.abs(slopes).max(axis=(1, 2, 3), keepdims=True))
    halves = rows @ holomorphic(problem, np.eye(rows.shape[3]))
    whole, half = (np.linalg.matrix_rank(own.reshape(len(own), -1)) for own in (rows, halves))
    return bool(whole == 2 * half)


def _wave_jets(orders: Sequence[Order], waves: np.ndarray) -> np.ndarray:
    """[point, order]: of exp(i k·x)."""
    each = (
        -(waves**2).sum(axis=1) if order == LAPLACIAN else (1j * waves[:, order]).prod(axis=1)
        for order in orders
    )
    return np.column_stack(list(each))
