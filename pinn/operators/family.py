"""The result of a problem with a `RandomFunction`, whose methods take the functions by name."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from ..core.errors import ProblemError, by_name
from ..core.precision import precision
from ..core.trainable import Skeleton
from ..estimate import ErrorMap
from ..estimate.maps import DIRECTIONS
from ..problem.lowering import blame
from ..problem.terms import Where
from ..results.evaluation import Quantity, fields_of
from ..results.peaks import Peak
from ..results.points import gather_points
from ..results.result import Result
from ..results.verdict import figure_of
from ..spaces.hosted import combinations
from .inputs import Expanded, Inputs
from .operator import Operator

FARTHEST = 0.5  # of a member's size: an excess whose effect the slopes cannot tell
POINTS = 4096  # at which the error of one member is measured
BY_NAME = "Give the coordinates and the functions by name, as in solution(x=..., f=...)."


class Family(Result):
    """A batch of functions adds its axes in front of what one function gives."""

    _operator: Operator

    @by_name(BY_NAME)
    def __call__(self, /, **given: Any) -> dict[str, np.ndarray]:
        with blame("solution"):
            expanded, batch, coordinates = self._split(given)
            return self._fields(self._operator.factors(expanded), batch, coordinates)

    @by_name(BY_NAME)
    def evaluate(self, fn: Callable[..., Any], /, **given: Any) -> Any:
        with blame("evaluate"):
            expanded, batch, coordinates = self._split(given)
            first = next(self._members(expanded))
            quantity = Quantity.of(first.problem, first.network, fn)
            points, normals, shape = quantity.located(coordinates)
        members = self._members(expanded)
        each = (dataclasses.replace(quantity, problem=m.problem, model=m.network) for m in members)
        return _stacked([quantity.arrange(own(points, normals), shape) for own in each], batch)

    def integrate(self, fn: Callable[..., Any], /, where: Where = None, **given: Any) -> Any:
        return _stacked(*self._each(given, lambda own, at: own.integrate(fn, where, **at), False))

    def maximum(self, fn: Callable[..., Any], /, where: Where = None, **given: Any) -> Peak:
        found = self._each(given, lambda own, at: vars(own.maximum(fn, where, **at)))
        return Peak(**_stacked(*found))

    def minimum(self, fn: Callable[..., Any], /, where: Where = None, **given: Any) -> Peak:
        found = self._each(given, lambda own, at: vars(own.minimum(fn, where, **at)))
        return Peak(**_stacked(*found))

    @property
    def error(self) -> "FamilyErrors":  # type: ignore[override]
        return FamilyErrors(self)

    def _one(self, given: Mapping[str, Any]) -> tuple[Result, dict[str, Any]]:
        """The result for one function, with its own estimate; and the rest of what is given."""
        expanded, batch, coordinates = self._split(given)
        if batch:
            raise ProblemError("it takes one function at a time, and not a batch. Choose one.")
        domain, tol, operator = self.problem.domain, self.stats["tol"], self._operator
        points = domain.interior().spread(POINTS, len(domain.axes))[0]
        factors = np.vstack([operator.factors(expanded), operator.error_factors(expanded)[:, 0]])
        values = self._outputs(factors, points)
        variances, squares = np.nanvar(values[0], axis=0), np.nanmean((values[1:] ** 2).sum(0), 0)
        columns, spreads, errors = self.problem.columns, {}, {}
        for name, own in columns.items():
            spreads[name] = float(variances[own].sum() ** 0.5) or self.stats["spreads"][name]
            errors[name] = float(squares[own].sum() ** 0.5 / spreads[name])
        found = dataclasses.replace(
            next(self._members(expanded, True)),
            status="converged" if max(errors.values()) <= tol else "unconverged",
            message=f"This is one member of a family. {figure_of(errors, tol)}",
            error_estimates=errors,
            stats=self.stats | {"spreads": spreads},
        )
        return found, coordinates

    def _split(self, given: Mapping[str, Any]) -> tuple[Expanded, tuple[int, ...], dict[str, Any]]:
        expanded, batch = self._inputs.expanded(given)
        for name, span in self._inputs.spans.items():
            excess = np.linalg.norm(expanded.excess[:, span], axis=1) * self._operator.doubt
            for i in np.flatnonzero(excess > FARTHEST)[:1]:
                raise ProblemError(
                    f"{name}{f'[{i}]' * bool(batch)} is too rough or too large for the family that "
                    "was solved for, since the solution is not linear in it. Solve with a shorter "
                    "length, a greater scale or another level."
                )
        return expanded, batch, {n: v for n, v in given.items() if n not in self.problem.functions}

    def _each(
        self,
        given: Mapping[str, Any],
        ask: Callable[[Result, dict[str, Any]], Any],
        with_errors: bool = True,
    ) -> tuple[list[Any], tuple[int, ...]]:
        with blame("solution"):
            expanded, batch, coordinates = self._split(given)
        return [ask(own, coordinates) for own in self._members(expanded, with_errors)], batch

    def _members(self, expanded: Expanded, with_errors: bool = False) -> Iterator[Result]:
        operator, skeleton = self._operator, Skeleton.of(self.network)[1]
        own = {field.name: getattr(self, field.name) for field in dataclasses.fields(Result)}
        plain = dataclasses.replace(Result(**own), _operator=None)
        draws = self._inputs.at(expanded.usual + expanded.excess)
        changes = operator.error_factors(expanded) if with_errors else None
        if changes is not None:  # a map is the root mean square over whole batches of directions
            changes = np.pad(changes, [(0, -len(changes) % DIRECTIONS), (0, 0), (0, 0)])
        for k, factors in enumerate(operator.factors(expanded)):
            with precision("float64"):
                model, errors = skeleton.rebuild(factors @ operator.trunk), None
            if changes is not None:
                directions = len(changes) ** 0.5 * changes[:, k] @ operator.trunk
                errors = ErrorMap(self.problem.domain, {}, model, directions)
            problem = self.problem.given(self._inputs.functions(draws, k))
            yield dataclasses.replace(plain, problem=problem, network=model, _error_map=errors)

    def _fields(
        self, factors: np.ndarray, batch: tuple[int, ...], coordinates: Mapping[str, Any]
    ) -> dict[str, np.ndarray]:
        """From factors [member, row]; or the root sum of squares, from [change, member, row]."""
        problem, columns = self.problem, self.problem.columns
        points, shape = gather_points(problem, coordinates, fields_of(problem, coordinates))
        if factors.ndim == 2:
            values = self._outputs(factors, points)
        else:
            values = np.sqrt(self._outputs(factors, points))
        values = values.reshape(*batch, *shape, values.shape[-1])
        found = {f.name: np.asarray(f.value(values[..., columns[f.name]])) for f in problem.fields}
        return found if factors.ndim == 2 else {name: np.abs(own) for name, own in found.items()}

    def _outputs(self, factors: np.ndarray, points: np.ndarray) -> np.ndarray:
        """[member, point, output]. Over any axis of changes, the squares are summed."""
        used = factors.any(axis=tuple(range(factors.ndim - 1)))
        factors, trunk = factors[..., used], self._operator.trunk[used]
        if factors[..., 0].size <= len(trunk):
            flat = combinations(self.network, factors.reshape(-1, len(trunk)) @ trunk, points)
            parts: Any = flat.reshape(-1, factors.shape[-2], *flat.shape[1:])
        else:
            rows = combinations(self.network, trunk, points)
            parts = (_summed(own, rows) for own in factors.reshape(-1, *factors.shape[-2:]))
        found = np.asarray(next(iter(parts)) if factors.ndim == 2 else sum(own**2 for own in parts))
        found[:, self.problem.absent(points)] = np.nan
        return found

    @functools.cached_property
    def _inputs(self) -> Inputs:
        return Inputs(self.problem.functions, self._operator.expansions)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class FamilyErrors:
    """`solution.error`: the estimated absolute error for each function that is given."""

    family: Family

    @by_name(BY_NAME)
    def __call__(self, /, **given: Any) -> dict[str, np.ndarray]:
        with blame("error"):
            expanded, batch, coordinates = self.family._split(given)
            factors = self.family._operator.error_factors(expanded)
            return self.family._fields(factors, batch, coordinates)

    @by_name(BY_NAME)
    def evaluate(self, fn: Callable[..., Any], /, **given: Any) -> Any:
        return _stacked(*self.family._each(given, lambda own, at: own.error.evaluate(fn, **at)))

    def integrate(self, fn: Callable[..., Any], /, where: Where = None, **given: Any) -> Any:
        found = self.family._each(given, lambda own, at: own.error.integrate(fn, where, **at))
        return _stacked(*found)

    def __repr__(self) -> str:
        return "<the errors of a solution: call it with coordinates and functions>"


def _summed(factors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    used = factors.any(axis=0)
    return (
        np.tensordot(factors, rows, 1)
        if used.all()
        else np.tensordot(factors[:, used], rows[used], 1)
    )


def _stacked(results: list[Any], batch: tuple[int, ...]) -> Any:
    if not batch:
        return results[0]
    return jax.tree.map(lambda *each: np.reshape(each, (*batch, *np.shape(each[0]))), *results)
