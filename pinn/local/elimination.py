"""A system of the first order as one of the second, by putting in the fields that it defines.

Stresses and fluxes are often fields of their own, given by rows such as q + k∇u = 0, and so is an
optimal control. Weak rows are taken of what is left when they are put in, and they are computed
from its solution.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..analysis.structure import Structure
from ..notation.expression import Expression, degree_of
from ..problem import terms
from ..problem.fields import Clipped
from ..problem.lowering import Scope
from ..problem.lowering.rows import rows_of
from ..problem.lowering.scope import Names, flat_residual
from ..problem.problem import Problem

MOST_FIELDS = 12


@dataclasses.dataclass(frozen=True, eq=False)
class Elimination:
    whole: Problem
    fields: tuple[str, ...]  # that are put in
    owners: np.ndarray  # the term of each row of the equations
    rows: np.ndarray  # of the equations: those that define them
    inverse: np.ndarray  # takes these rows, where the fields are zero, to the fields' outputs

    @property
    def outputs(self) -> np.ndarray:
        """Whether each of the whole problem's is put in."""
        own = np.concatenate([self.whole.columns[name].ravel() for name in self.fields])
        return np.isin(np.arange(len(self.whole.outputs)), own)

    def reduced(self) -> Problem:
        whole = self.whole

        others = np.setdiff1d(np.arange(len(self.owners)), self.rows)

        def rest(name: str) -> terms.Equation:
            rows = others[self.owners[others] == name]
            return terms.Equation(
                lambda **names: self._equations(self.completed(names), rows), name=name
            )

        def restated(name: str, term: terms.Term) -> terms.Term:
            if isinstance(term, terms.Periodic):
                return terms.Periodic(term.coordinate)
            assert isinstance(term, terms.Boundary | terms.PrescribedOnBoundary)
            rows = rows_of(whole, term)
            return terms.Boundary(
                term.where, lambda **names: rows(self.completed(names)), name=name
            )

        named = [(name, term) for name, term in whole.terms.items() if term in whole.conditions]
        fields = [field for field in whole.fields if field.name not in self.fields]
        equations = [rest(name) for name in dict.fromkeys(self.owners[others].tolist())]
        return Problem(
            whole.domain,
            fields,
            equations,
            list(itertools.starmap(restated, named)),
            whole.parameters,
        )

    def definitions(self, reduced: Problem) -> Expression:
        """Their outputs, from the fields of the reduced problem."""
        scope = Scope(reduced)
        return scope.expression(scope.add(self._values))

    def _equations(self, names: Names, rows: np.ndarray) -> jax.Array:
        """The other terms are left out, or these rows would seem to read their derivatives."""
        needed = dict.fromkeys(self.owners[rows])
        parts = [flat_residual(rows_of(self.whole, self.whole.terms[n])(names)) for n in needed]
        return jnp.concatenate(parts)[np.isin(self.owners, list(needed)).cumsum()[rows] - 1]

    def _values(self, names: Names) -> jax.Array:
        zeros = np.zeros(len(self.inverse))
        return self.inverse @ self._equations(self._with(names, zeros), self.rows)

    def completed(self, names: Names) -> Names:
        return self._with(names, self._values(names))

    def _with(self, names: Names, outputs: Any) -> Names:
        fields = [field for field in self.whole.fields if field.name in self.fields]
        parts = jnp.split(outputs, np.cumsum([field.size for field in fields])[:-1])
        pairs = zip(fields, parts, strict=True)
        return {**names, **{f.name: f.value(part.reshape(f.real_shape)) for f, part in pairs}}


def eliminations(structure: Structure) -> Iterator[Elimination]:
    """Those that leave as many rows as outputs, with the most outputs put in first.

    Definitions by second derivatives come last, since they raise the order of what is left.
    """
    problem, system = structure.problem, structure.system
    if system.is_divided or len(problem.fields) > MOST_FIELDS:
        return
    response, orders = structure.responses[0], system.equations[0].expression.orders
    if () not in orders:
        return
    by_value = response.by_jet[:, :, 0, orders.index(())]
    enters = (response.by_jet[:, :, 0] != 0).any(axis=0)  # [row, order, output]
    differentiates = np.delete(enters, orders.index(()), 1).any(axis=1)
    degrees = (enters.any(axis=2) * list(map(degree_of, orders))).max(axis=1)
    names, found = list(problem.columns), []
    # Any other field that a clipped control's row defined would have a kink.
    clipped = {field.name for field in problem.fields if isinstance(field, Clipped)}
    every = (own for k in range(1, len(names)) for own in itertools.combinations(names, k))
    for fields in filter(clipped.issubset, every):
        own = np.concatenate([problem.columns[field].ravel() for field in fields])
        holds = by_value[:, :, own].any(axis=(0, 2)) & ~differentiates[:, own].any(axis=1)
        # A field may also be a source in rows of a higher order than those that define it.
        for degree in np.unique(degrees[holds]):
            rows = np.flatnonzero(holds & (degrees <= degree))
            if len(degrees) - len(rows) == len(problem.outputs) - len(own) and len(rows) >= len(
                own
            ):
                found.append((degree < 2, len(own), fields, own, rows))
    for *_, fields, own, rows in sorted(found, key=lambda each: each[:2])[::-1]:
        slopes = by_value[:, rows][:, :, own] * structure.scales.scale[own]
        if not np.allclose(slopes, slopes[0], rtol=1e-12, atol=0):
            continue
        sizes = np.abs(slopes[0]).max(axis=1)
        matrix, residuals = slopes[0] / sizes[:, None], response.residual[:, rows] / sizes
        inverse = np.linalg.pinv(matrix)
        left = residuals - residuals @ (matrix @ inverse).T  # rows may repeat, but must agree
        if (
            np.linalg.matrix_rank(matrix) == len(own)
            and np.abs(left).max() <= 1e-12 * np.abs(residuals).max()
        ):
            inverse = np.where(np.abs(inverse) > 1e-14, inverse, 0) / sizes
            inverse *= -structure.scales.scale[own, None]
            yield Elimination(problem, fields, np.array(system.equations[0].rows), rows, inverse)
