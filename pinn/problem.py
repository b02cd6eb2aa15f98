"""A problem: a domain, fields, equations, conditions and parameters."""

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .errors import ProblemError, choices
from .fields import Field, Unknown, brief, numbers
from .geometry import Domain, Range
from .laws import arrays_of
from .names import check_name
from .terms import Equation, Periodic, Term

HISTORY_COLUMNS = ("step", "time", "loss", "error_estimate")  # so no term may take these names


class Problem:
    """A differential problem, in its own units.

    domain: a `Box`, a `Time`, or their product.
    fields: names, or `Field`s.
    equations: functions of one point, or `Equation`s, whose results should vanish inside.
    conditions: `Dirichlet`, `Neumann`, `Boundary`, `Initial`, `Final`, `Periodic`, `Point`, `Data`.
    parameters: numbers, arrays, functions, `Unknown`s or `Range`s by name, for functions to take.
        Each `Range` becomes an axis of `problem.domain`, after the coordinates.
    """

    def __init__(
        self,
        domain: Domain,
        fields: Sequence[str | Field] | str | Field,
        equations: Sequence[Callable[..., Any] | Equation] | Callable[..., Any] | Equation,
        conditions: Sequence[Term] | Term = (),
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(domain, Domain):
            raise ProblemError(f"The domain must be a Box, a Time or a product, not {domain!r}.")
        if not isinstance(parameters, Mapping | None):
            raise ProblemError(f"parameters must be a dict, as {{'k': 1.0}}, not {parameters!r}.")
        self.domain = domain.swept({})
        self.fields = tuple(f if isinstance(f, Field) else Field(f) for f in _listed(fields))
        self.equations = tuple(map(_equation, _listed(equations)))
        self.conditions = tuple(map(_condition, _listed(conditions)))
        self.parameters = {name: _parameter(name, v) for name, v in (parameters or {}).items()}
        if not self.fields or not self.equations:
            raise ProblemError("A problem needs at least one field and one equation.")
        self._check_names()
        self.domain = self.domain.swept(self.ranges)
        self.terms = _by_name([*self.equations, *self.conditions])
        # For each field, the axes that it depends on and those along which it is periodic.
        self.axes = {field.name: self._axes(field) for field in self.fields}
        self.periodic: dict[str, set[int]] = {field.name: set() for field in self.fields}
        for name, term in self.terms.items():
            if isinstance(term, Periodic):
                for field, axis in self.repeats(name):
                    self.periodic[field].add(axis)

    @property
    def inputs(self) -> tuple[str, ...]:
        """What each entry of a network's input is."""
        return self.domain.labels

    @property
    def outputs(self) -> tuple[str, ...]:
        """What each entry of a network's output is."""
        return tuple(label for field in self.fields for label in field.labels)

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """Indexing the outputs by an entry gives that field, in its `real_shape`."""
        ends = np.cumsum([field.size for field in self.fields])
        return {
            field.name: np.arange(end - field.size, end).reshape(field.real_shape)
            for field, end in zip(self.fields, ends, strict=True)
        }

    @property
    def unknowns(self) -> dict[str, Unknown]:
        """The numbers and arrays to infer."""
        given = self.parameters.items()
        return {n: v for n, v in given if isinstance(v, Unknown) and not callable(v.guess)}

    @property
    def laws(self) -> dict[str, Any]:
        """The modules to infer, as they start."""
        given = self.parameters.items()
        return {n: v.guess for n, v in given if isinstance(v, Unknown) and callable(v.guess)}

    @property
    def ranges(self) -> dict[str, Range]:
        return {name: v for name, v in self.parameters.items() if isinstance(v, Range)}

    @property
    def stated(self) -> dict[str, Any]:
        """The parameters that have one value, with each unknown at its guess."""
        single = ((n, v) for n, v in self.parameters.items() if not isinstance(v, Range))
        return {name: v.guess if isinstance(v, Unknown) else v for name, v in single}

    @property
    def values(self) -> dict[str, Any]:
        """As `stated`, but arrays alone: a function stands as the list of those that it holds."""
        return {name: arrays_of(v) if callable(v) else v for name, v in self.stated.items()}

    def shared(self, sizes: np.ndarray) -> np.ndarray:
        """Sizes by output, with the larger of its two for both parts of a complex number."""
        sizes = sizes.copy()
        for columns in (self.columns[field.name] for field in self.fields if field.complex):
            sizes[columns] = sizes[columns].max(axis=0)
        return sizes

    def repeats(self, name: str) -> list[tuple[str, int]]:
        """The (field, axis) pairs that a `Periodic` term speaks of."""
        term = self.terms[name]
        assert isinstance(term, Periodic)
        try:
            axes = self.domain.index(term.coordinate).ravel().tolist()
        except ProblemError as error:
            raise ProblemError(f"{name}: {error}") from None
        if term.coordinate in self.ranges:
            raise ProblemError(f"{name}: {term.coordinate!r} is a Range. Name a coordinate.")
        fields = list(self.axes) if term.fields is None else term.fields
        for field in fields:
            if field not in self.axes:
                raise ProblemError(f"{name}: {field!r} is not a field. {choices(field, self.axes)}")
        return [(field, axis) for field in fields for axis in axes if axis in self.axes[field]]

    def __repr__(self) -> str:
        rows = {
            "domain": repr(self.domain),
            "fields": ", ".join(self.outputs),
            "terms": "; ".join(self.terms),
            "parameters": ", ".join(f"{n} = {brief(v)}" for n, v in self.parameters.items()),
        }
        return "\n".join(["Problem", *(f"  {k:<11}{v}" for k, v in rows.items() if v)])

    def _check_names(self) -> None:
        for name in self.parameters:
            check_name("Range" if name in self.ranges else "parameter", name)
        names = [*self.domain.coordinates, *(f.name for f in self.fields), *self.parameters]
        for name, count in collections.Counter(names).items():
            if count > 1:
                raise ProblemError(
                    f"{name!r} names more than one coordinate, field or parameter. Rename one."
                )

    def _axes(self, field: Field) -> tuple[int, ...]:
        names = self.domain.coordinates if field.of is None else field.of
        try:
            return tuple(sorted({int(i) for name in names for i in self.domain.index(name).flat}))
        except ProblemError as error:
            raise ProblemError(f"Field {field.name!r}: {error}") from None


def _listed(items: Any) -> list[Any]:
    return list(items) if isinstance(items, list | tuple) else [items]


def _parameter(name: str, value: Any) -> Any:
    if isinstance(value, Unknown | Range) or callable(value):
        return value
    return numbers(f"Parameter {name!r}", value)


def _equation(item: Any) -> Equation:
    if isinstance(item, Term) and not isinstance(item, Equation):
        raise ProblemError(f"{item} is listed among the equations. Move it to conditions=.")
    return item if isinstance(item, Equation) else Equation(item)


def _condition(item: Any) -> Term:
    if not isinstance(item, Term) or isinstance(item, Equation):
        raise ProblemError(
            f"{item!r} is not a condition. Wrap a function in Boundary(where, fn) or "
            "Point(at, fn), or move it to equations=."
        )
    return item


def _by_name(terms: Sequence[Term]) -> dict[str, Term]:
    named: dict[str, Term] = {}
    for term in terms:
        name, copy = repr(term), 1
        while name in named or name in HISTORY_COLUMNS:
            copy += 1
            name = f"{term!r} ({copy})"
        named[name] = term
    return named
