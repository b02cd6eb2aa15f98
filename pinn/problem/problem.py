"""A problem: a domain, fields, equations, conditions and parameters."""

import collections
import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..core.display import problem_html
from ..core.errors import ProblemError, brief, choices, require_count
from ..core.names import check_name
from ..geometry import Domain, Range, Region
from ..geometry.regions import SLACK
from ..geometry.sketches import Sketch
from ..geometry.sweeps import Swept
from .data import Data
from .fields import Field, Subdomain, Unknown, numbers
from .laws import arrays_of
from .random_functions import Process, RandomFunction
from .statement import Statement
from .sweeps import places_of, sweeps_of
from .terms import Energy, Equation, Minimize, Periodic, Term
from .waves import Waves

HISTORY_COLUMNS = ("step", "time", "loss", "error_estimate")  # so no term may take these names


class Problem:
    """A differential problem: its domain, fields, equations, conditions and parameters.

    State it in any consistent units. Each of its functions describes one point, and its arguments
    are matched by name to the coordinates, the fields, the parameters and, on a boundary, `normal`.
    They are JAX values, so use `jax.numpy` and `jnp.where`, not NumPy and `if`.

    Args:
        domain: A shape, a `Time`, or their product.
        fields: The functions to solve for, as names or as `Field`s.
        equations: Functions or `Equation`s whose results are to vanish inside the domain, or
            `Energy` terms.
        conditions: Terms such as `Dirichlet`, `Neumann`, `Boundary`, `Initial` and `Data`.
        parameters: What else the functions may take, by name: a number, an array, a function, an
            `Unknown`, an `Eigenvalue`, a `Range` or a `RandomFunction`. The sizes of shapes may
            name them too.

    Example:
        ```python
        problem = pinn.Problem(
            pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 1)),
            fields=["u"],
            equations=[lambda u, x, t, alpha: d(u, t) - alpha * d(u, x, x)],
            conditions=[pinn.Initial(u=lambda x: jnp.sin(jnp.pi * x)), pinn.Dirichlet(u=0.0)],
            parameters={"alpha": 0.1},
        )
        ```
    """

    def __init__(
        self,
        domain: Domain,
        fields: Sequence[str | Field] | str | Field,
        equations: Sequence[Callable[..., Any] | Equation | Energy | Minimize]
        | Callable[..., Any]
        | Energy
        | Equation,
        conditions: Sequence[Term] | Term = (),
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(domain, Domain | Sketch):
            raise ProblemError(f"The domain must be a shape, a Time or a product, not {domain!r}.")
        if not isinstance(parameters, Mapping | None):
            raise ProblemError(f"parameters must be a dict, as {{'k': 1.0}}, not {parameters!r}.")
        self.parameters = {name: _parameter(name, v) for name, v in (parameters or {}).items()}
        parts = _listed(fields), _listed(equations), _listed(conditions)
        self.statement = Statement(domain, *parts, self.parameters)
        # What a sketch is drawn with; and if sizes have ranges, the shapes that change with them.
        self.known = {n: v for n, v in self.parameters.items() if isinstance(v, np.ndarray)}
        self.sweeps: list[Swept] = []
        if sizes := self.statement.swept:
            self.sweeps = sweeps_of(lambda own: self.shaped(own)._shapes(), self.ranges, sizes)
        domain, fields, equations, conditions = self.statement.drawn()
        self.domain = domain.swept({})
        self.fields = tuple(f if isinstance(f, Field) else Field(f) for f in _listed(fields))
        costs = [item for item in _listed(equations) if isinstance(item, Energy | Minimize)]
        self.equations = tuple(
            _equation(item)
            for item in _listed(equations)
            if not isinstance(item, Energy | Minimize)
        )
        self.conditions = tuple(map(_condition, _listed(conditions) + costs))
        has_energy = any(isinstance(term, Energy) for term in self.conditions)
        if not self.fields or not (self.equations or has_energy):
            raise ProblemError("A problem needs at least one field and one equation.")
        self._check_names()
        self.domain = self.domain.swept(self.ranges)
        self.terms = _by_name([*self.equations, *self.conditions])
        # For each field, the axes that it depends on and those along which it is periodic.
        self.axes = {field.name: self._axes(field) for field in self.fields}
        self._pieces: dict[Subdomain, Domain] = {}
        self.subdomains = {f.name: self._subdomain(f) for f in self.fields if f.where is not None}
        self.periodic: dict[str, set[int]] = {field.name: set() for field in self.fields}
        for name, term in self.terms.items():
            if isinstance(term, Periodic):
                for field, axis in self.repeats(name):
                    self.periodic[field].add(axis)
        named = self.parameters.items()
        self.functions = {
            n: self._process(n, v) for n, v in named if isinstance(v, RandomFunction | Process)
        }
        if self.sweeps:
            swept = dict(zip(self._shapes(), self.sweeps, strict=True))
            self.subdomains = {name: swept[own] for name, own in self.subdomains.items()}
            self.domain = self.sweeps[0]

    def draw(self, name: str, count: int | None = None, *, seed: int = 0) -> Waves | list[Waves]:
        """Draw members of a `RandomFunction`, other than those that a solve is fitted to.

        Args:
            name: The parameter that is the `RandomFunction`.
            count: How many to draw. Left out, there is one, and no list.
            seed: The seed of the draw.

        Returns:
            A function of the coordinates, or a list of `count` of them.
        """
        if name not in self.functions:
            advice = choices(name, self.functions) if self.functions else "There is none."
            raise ProblemError(f"{name!r} is not a RandomFunction of this problem. {advice}")
        require_count("count", 1 if count is None else count)
        require_count("seed", seed, least=0)
        process, place = self.functions[name], list(self.functions).index(name)
        draws = process.draw(count or 1, np.random.default_rng([seed, 2 + place]))
        found = list(map(process.mean.with_weights, draws))
        return found[0] if count is None else found

    def _process(self, name: str, function: RandomFunction | Process) -> Process:
        try:
            return function.on(self.domain, set[int]().union(*self.periodic.values()))
        except ProblemError as error:
            raise ProblemError(f"RandomFunction {name!r}: {error}") from None

    def shaped(self, sizes: Mapping[str, float]) -> "Problem":
        """With the shapes for these values of the sizes, which stay `Range`s."""
        problem = Problem(*self.statement.drawn(sizes), self.parameters)
        problem.known |= {name: np.asarray(value) for name, value in sizes.items()}
        return problem

    def _shapes(self) -> list[Domain]:
        places = places_of([*self.fields, *self.terms.values()], self.domain)
        return [self.domain, *dict.fromkeys(map(self.piece, places))]

    def given(self, values: Mapping[str, Any]) -> "Problem":
        """The same problem with other values of some parameters.

        Args:
            values: The new values by name. One may take the place of an `Unknown`, a `Range` or a
                `RandomFunction`. A shape whose size names such a parameter changes with it.

        Returns:
            A new problem; this one is not changed.

        Example:
            ```python
            variants = [problem.given({"alpha": alpha}) for alpha in (0.1, 0.2, 0.5)]
            ```
        """
        for name in (n for n in self.functions if isinstance(values, Mapping) and n in values):
            values = {**values, name: self.functions[name].standing_for(values[name])}
        return Problem(*self.statement.given(values))

    def replace(self, **parts: Any) -> "Problem":
        """With other arguments of the constructor. Its shapes stay as they have been drawn."""
        names = "domain", "fields", "equations", "conditions", "parameters"
        return Problem(**{name: getattr(self, name) for name in names} | parts)

    @property
    def shape_parameters(self) -> tuple[str, ...]:
        """The parameters that sizes name."""
        return self.statement.names

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of a network's inputs, in order: the coordinates, then any `Range`s."""
        return self.domain.labels

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of a network's outputs, in order: each real component of each field."""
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
        single = ((n, v) for n, v in single if not isinstance(v, RandomFunction | Process))
        return {name: v.guess if isinstance(v, Unknown) else v for name, v in single}

    @property
    def values(self) -> dict[str, Any]:
        """As `stated`, but arrays alone: a function stands as the list of those that it holds."""
        return {name: arrays_of(v) if callable(v) else v for name, v in self.stated.items()}

    def piece(self, where: Subdomain) -> Domain:
        """The part of the domain that `where` names: always the same object for the same one."""
        if where not in self._pieces:
            self._pieces[where] = self.domain.within(self._in_time(where))
        return self._pieces[where]

    def interface(self, a: Subdomain, b: Subdomain) -> Region:
        return self.domain.interface(self._in_time(a), self._in_time(b))

    def _in_time(self, where: Subdomain) -> Subdomain:
        """A shape times a longer `Time` serves too, as it must in a window of time."""
        if isinstance(where, str) or where.time is None or (axis := self.domain.time) is None:
            return where
        start, end = self.domain.lower[axis], self.domain.upper[axis]
        covers = where.lower[where.time] <= start and end <= where.upper[where.time]
        return where.during(start, end) if covers else where

    def domain_of(self, field: str) -> Domain:
        return self.subdomains.get(field, self.domain)

    @property
    def outputs_by_domain(self) -> dict[Domain, list[int]]:
        found: dict[Domain, list[int]] = {}
        for field, columns in self.columns.items():
            found.setdefault(self.domain_of(field), []).extend(columns.ravel().tolist())
        return found

    def absent(self, points: np.ndarray) -> np.ndarray:
        """[point, output]: whether the point is outside the subdomain of that field."""
        absent = np.zeros((len(points), len(self.outputs)), bool)
        for domain, outputs in self.outputs_by_domain.items():
            if domain is not self.domain:
                absent[:, outputs] = ~domain.contains(points)[:, None]
        return absent

    def confined(self, domain: Domain) -> "Problem":
        """A view in which a piece of the domain stands for all of it."""
        view = copy.copy(self)
        view.domain = domain
        return view

    def ends_reached(self, field: str, axis: int) -> int:
        """How many ends of an axis the field's subdomain reaches."""
        own, whole = self.domain_of(field), self.domain
        gaps = np.array([own.lower - whole.lower, whole.upper - own.upper])[:, axis]
        return int((gaps <= SLACK * (whole.upper - whole.lower)[axis]).sum())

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
        pairs = [(field, axis) for field in fields for axis in axes if axis in self.axes[field]]
        for field, axis in pairs:
            if self.ends_reached(field, axis) == 1:
                raise ProblemError(
                    f"{name}: the subdomain of {field} reaches only one end of "
                    f"{self.inputs[axis]}, so it cannot repeat. Leave it out of fields=, and tie "
                    "it to the field at the other end with Boundary and at()."
                )
        return [pair for pair in pairs if self.ends_reached(*pair)]

    @property
    def sizes(self) -> tuple[dict[str, int], dict[str, int]]:
        """How many numbers each coordinate has, and each field."""
        coordinates = {name: index.size for name, index in self.domain.coordinates.items()}
        return coordinates, {field.name: field.size for field in self.fields}

    def data_summaries(self) -> list[str]:
        """For each table that was read: its units, and the lines that were skipped."""
        terms = (term for term in self.conditions if isinstance(term, Data))
        return [line for term in terms if (line := term.summary(*self.sizes))]

    def __repr__(self) -> str:
        rows = {
            "domain": repr(self.domain),
            "fields": ", ".join(self.outputs),
            "terms": "; ".join(self.terms),
            "data": ("\n" + 13 * " ").join(self.data_summaries()),
            "parameters": ", ".join(f"{n} = {brief(v)}" for n, v in self.parameters.items()),
        }
        return "\n".join(["Problem", *(f"  {k:<11}{v}" for k, v in rows.items() if v)])

    def _repr_html_(self) -> str:
        return problem_html(self)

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

    def _subdomain(self, field: Field) -> Domain:
        assert field.where is not None
        try:
            if not set(self.domain.space) <= set(self.axes[field.name]):
                raise ProblemError(
                    "with where= it must depend on every coordinate of space. Drop of= or where=."
                )
            return self.piece(field.where)
        except ProblemError as error:
            raise ProblemError(f"Field {field.name!r}: {error}") from None


def require_problem(problem: object) -> Problem:
    if not isinstance(problem, Problem):
        raise ProblemError(f"The first argument must be a pinn.Problem, not {problem!r}.")
    return problem


def _listed(items: Any) -> list[Any]:
    return list(items) if isinstance(items, list | tuple) else [items]


def _parameter(name: str, value: object) -> Any:
    if isinstance(value, Unknown | Range | RandomFunction | Process) or callable(value):
        return value
    return numbers(f"Parameter {name!r}", value)


def _equation(item: Any) -> Equation:
    if isinstance(item, Term) and not isinstance(item, Equation):
        raise ProblemError(f"{item} is listed among the equations. Move it to conditions=.")
    return item if isinstance(item, Equation) else Equation(item)


def _condition(item: object) -> Term:
    if not isinstance(item, Term) or isinstance(item, Equation):
        raise ProblemError(
            f"{item!r} is not a condition. Wrap a function in Boundary(where, fn) or "
            "Point(at, fn), or move it to equations=."
        )
    return item


def _by_name(terms: Sequence[Term]) -> dict[str, Term]:
    named: dict[str, Term] = {}
    for term in terms:
        name, count = repr(term), 1
        while name in named or name in HISTORY_COLUMNS:
            count += 1
            name = f"{term!r} ({count})"
        named[name] = term
    return named
