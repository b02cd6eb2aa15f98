"""The terms of an eigenvalue problem at sample points, and what makes them no such problem."""

import dataclasses
import functools

import numpy as np

from ..analysis.structure import Structure
from ..core.errors import ProblemError
from ..local.basis import with_value
from ..local.beginning import first_tree
from ..local.limits import Unsuited
from ..local.pointwise import Pointwise
from ..local.rules import Cells
from ..local.suitability import materials_of
from ..problem import terms
from ..problem.data import Data
from ..problem.fields import Eigenvalue
from ..problem.lowering import Layout
from ..problem.problem import Problem, require_problem

POINTS = 1024  # of a group, about


@dataclasses.dataclass(frozen=True, eq=False)
class Terms:
    structure: Structure
    name: str  # of the eigenvalue

    @functools.cached_property
    def places(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """By group, points and their normals. Inside, every cell of the first tree has some, since
        the eigenvalue may be in a small part alone.
        """
        system, dimension = self.structure.system, len(self.structure.problem.inputs)
        if not all(group.expression.is_local for group in system.groups):
            raise Unsuited("a term reads the fields elsewhere")
        tree = first_tree(materials := materials_of(self.structure, {}))
        cells = Cells.of(materials, tree)
        count = int(np.ceil((POINTS / len(cells)) ** (1 / dimension)))
        sites = cells.inside(np.full(tree.lower.shape, min(count, 32)))
        kinds = cells.kinds_at(sites)[:, 0]
        inside = [(sites.points[kinds == g, 0],) * 2 for g in range(len(system.equations))]
        return inside + [
            own.region.spread(POINTS, dimension) for own in system.groups[len(inside) :]
        ]

    def at(
        self, value: float, g: int, points: np.ndarray, tags: np.ndarray, size: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """A group's rows, and their slopes [point, row, output, order], for jets of this size."""
        problem, expression = self.structure.problem, self.structure.system.groups[g].expression
        units = self.structure.probe.units_of(with_value(expression), self.structure.scales.scale)
        jets = size * units * np.random.default_rng(0).uniform(-1, 1, (len(points), *units.shape))
        pointwise = Pointwise(Layout.of(problem), problem.values | {self.name: np.array(value)})
        return pointwise.rows(expression, with_value(expression), points, tags, jets)

    def slopes(self, value: float, size: float = 0.0) -> list[np.ndarray]:
        """By group, at its places, and in units in which all orders compare."""
        probe, scale, found = self.structure.probe, self.structure.scales.scale, []
        for g, group in enumerate(self.structure.system.groups):
            units = probe.units_of(with_value(group.expression), scale)
            found.append(self.at(value, g, *self.places[g], size)[1] * units.T)
        return found

    def require_linear(self, value: float) -> None:
        problem, groups = self.structure.problem, self.structure.system.groups
        for g, (group, own) in enumerate(zip(groups, self.slopes(value), strict=True)):
            if (rows := np.nan_to_num(self.at(value, g, *self.places[g])[0]).any(axis=0)).any():
                raise ProblemError(
                    f"{group.rows[rows.argmax()]} is not met by fields that are zero, so no "
                    "multiple of a mode would meet it. Set its sources and given values to zero."
                )
            if problem.fields[0].complex and not _is_holomorphic(problem, own[0].mT):
                raise ProblemError(
                    f"{', '.join(group.names)}: a conjugate, or a real or an imaginary part, is "
                    "not linear over the complex numbers. Write the parts as real fields."
                )
        pairs = zip(self.slopes(value, 1.0), self.slopes(value, 1e12), strict=True)
        if not all(np.allclose(a, b, rtol=1e-9, atol=0) for a, b in pairs):
            raise ProblemError(
                "modes needs terms that are linear in the fields. For small motions about a "
                "steady state, solve for that first, and state the linearised equations."
            )


def eigenvalue_of(problem: Problem) -> str:
    require_problem(problem)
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


def _is_holomorphic(problem: Problem, slopes: np.ndarray) -> bool:
    """Then the rows come in pairs, and fields of the form (h, −ih) excite half as many."""
    rows = np.nan_to_num(slopes / np.abs(slopes).max(axis=(1, 2), keepdims=True))
    halves = rows @ holomorphic(problem, np.eye(rows.shape[2]))
    whole, half = (np.linalg.matrix_rank(own.reshape(len(own), -1)) for own in (rows, halves))
    return bool(whole == 2 * half)
