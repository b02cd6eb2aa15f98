"""Equations and conditions, as users state them.

Every term takes `name=`, for messages and the history, and `weight=`, which multiplies the
automatic weight of its mean square in the loss.
"""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ..core.errors import ProblemError, require_count, require_positive
from .fields import Subdomain, check_subdomain

Residual = Callable[..., Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Remainder:
    """The piece of the boundary that is in all of some selections, and in none of some others."""

    within: Sequence["Where"]
    beyond: Sequence["Where"]

    def has_face(self, parts: Collection[str]) -> bool:
        """Whether a face that is in these parts is in it, as far as names can tell."""
        return all(
            any(name in parts for name in ([where] if isinstance(where, str) else where)) == holds
            for wheres, holds in ((self.within, True), (self.beyond, False))
            for where in wheres
            if isinstance(where, str | list | tuple)
        )

    def __str__(self) -> str:
        return "the rest of the boundary"


Where = str | Sequence[str] | Callable[..., Any] | Remainder | None


class Term:
    """Something that should vanish on a region."""

    def __init__(self, name: str | None, weight: float) -> None:
        kind = type(self).__name__
        if not isinstance(name, str | None):
            raise ProblemError(f"{kind}: name must be a string, not {name!r}.")
        self.name = name
        self.weight = require_positive(f"{kind}: weight", weight)

    def __repr__(self) -> str:
        return self.name or self.describe()

    def describe(self) -> str:
        return type(self).__name__


class Equation(Term):
    """`fn` = 0 inside the domain. It is never evaluated on the boundary itself.

    where: the subdomain in which it holds. Left out, it holds wherever its fields all exist.
    """

    def __init__(
        self,
        fn: Residual,
        where: Subdomain | None = None,
        *,
        name: str | None = None,
        weight: float = 1.0,
    ) -> None:
        super().__init__(name, weight)
        self.fn = require_function("An equation", fn)
        self.where = None if where is None else check_subdomain("Equation: where", where)

    def describe(self) -> str:
        name = getattr(getattr(self.fn, "func", self.fn), "__name__", "<lambda>")
        return "equation" if name == "<lambda>" else name


class Optimality(Equation):
    """An equation that was derived from a cost."""


class Variation(Equation):
    """An equation that was derived from an energy."""


class Minimize(Term):
    """A cost. The sum of the integrals of the costs is least, subject to the other terms.

    where: boundary parts or a predicate for them, or a `Box` inside. Left out, the whole domain.
    at: an end of time, as in `Minimize(fn, t=1.0)`. Left out, the integral is over all time.
    weight: multiplies `fn`.
    """

    def __init__(
        self,
        /,
        fn: Residual,
        where: Where | Subdomain = None,
        *,
        name: str | None = None,
        weight: float = 1.0,
        **at: float,
    ) -> None:
        super().__init__(name, weight)
        self.fn, self.where, self.at = require_function("The cost of Minimize(fn)", fn), where, at

    def describe(self) -> str:
        times = "".join(f" at {name}={value}" for name, value in self.at.items())
        return "Minimize" + _on(self.where) + times


class Energy(Term):
    """The fields make the sum of the integrals of the energies stationary.

    Sides without a condition get the natural one, and so do the components that one leaves free.

    where: boundary parts or a predicate for them, or a subdomain. Left out, the whole domain.
    weight: multiplies `fn`.
    """

    def __init__(
        self,
        fn: Residual,
        where: Where | Subdomain = None,
        *,
        name: str | None = None,
        weight: float = 1.0,
    ) -> None:
        super().__init__(name, weight)
        self.fn, self.where = require_function("The density of Energy(fn, where)", fn), where

    def describe(self) -> str:
        return "Energy" + _on(self.where)


class Penalty(Term):
    """A regulariser: the mean square of `fn` over the domain is kept small, but need not vanish.

    Its `weight` sets it against the data. The equations still hold tightly. With no data,
    the sum of weight · ∫ |fn|² over the penalties is least, in the problem's own units.
    """

    def __init__(self, fn: Residual, *, name: str | None = None, weight: float = 1.0) -> None:
        super().__init__(name, weight)
        self.fn = require_function("A penalty", fn)


class Prescribed(Term):
    """Values given to fields by keyword."""

    def __init__(self, values: dict[str, Any], name: str | None, weight: float) -> None:
        super().__init__(name, weight)
        kind = type(self).__name__
        if not values:
            raise ProblemError(f"{kind} gives no field a value. Add one, as in {kind}(u=0.0).")
        if "exact" in values:
            raise ProblemError(f"{kind} cannot be built into the network. Drop exact=.")
        self.values = values

    def describe(self) -> str:
        return f"{type(self).__name__}({', '.join(self.values)})"


class PrescribedOnBoundary(Prescribed):
    def __init__(
        self, /, where: Where = None, *, name: str | None = None, weight: float = 1.0, **values: Any
    ) -> None:
        super().__init__(values, name, weight)
        self.where = where

    def describe(self) -> str:
        return super().describe() + _on(self.where)


class Dirichlet(PrescribedOnBoundary):
    """`Dirichlet(where, u=g)`: u = g on a part of the boundary, or on all of it.

    exact: build it into the network, so that it holds to rounding whatever the weights.
    """

    def __init__(
        self,
        /,
        where: Where = None,
        *,
        exact: bool = False,
        name: str | None = None,
        weight: float = 1.0,
        **values: Any,
    ) -> None:
        super().__init__(where, name=name, weight=weight, **values)
        if not isinstance(exact, bool):
            raise ProblemError(f"Dirichlet: exact must be True or False, not {exact!r}.")
        self.exact = exact


class Neumann(PrescribedOnBoundary):
    """`Neumann(where, u=g)`: the derivative of u along the outward normal is g."""


class PrescribedAtTime(Prescribed):
    def __init__(self, /, *, name: str | None = None, weight: float = 1.0, **values: Any) -> None:
        super().__init__(values, name, weight)


class Initial(PrescribedAtTime):
    """`Initial(u=g, u_t=h)`: fields and their time derivatives at the start."""


class Final(PrescribedAtTime):
    """`Final(u=g)`: fields and their time derivatives at the end."""


class History(PrescribedAtTime):
    """`History(u=g)`: fields before the start, for delays. `Initial` defaults to where they end."""


class Integral(Term):
    """`Integral(fn, equals=1.0)`: the integral of fn over space, at every time.

    where: boundary parts to integrate over, in place of the whole of space.
    points: of the Gauss–Legendre rule along each axis; 64, 32 or 16 in 1, 2 or 3 dimensions.
    """

    def __init__(
        self,
        fn: Residual,
        equals: Any = 1.0,
        where: Where = None,
        *,
        points: int | None = None,
        name: str | None = None,
        weight: float = 1.0,
    ) -> None:
        super().__init__(name, weight)
        if points is not None:
            require_count("Integral: points", points)
        self.fn = require_function("The integrand of Integral(fn, equals)", fn)
        self.equals, self.where, self.points = equals, where, points

    def describe(self) -> str:
        return "Integral" + _on(self.where)


class Boundary(Term):
    """`Boundary(where, fn)`: fn = 0 there. `Boundary(fn)` holds on the whole boundary."""

    def __init__(
        self,
        where: Where = None,
        fn: Residual | None = None,
        *,
        name: str | None = None,
        weight: float = 1.0,
    ) -> None:
        super().__init__(name, weight)
        if fn is None and callable(where):
            where, fn = None, where
        self.where, self.fn = where, require_function("The residual of Boundary(where, fn)", fn)

    def describe(self) -> str:
        return "Boundary" + _on(self.where)


class Interface(Term):
    """`Interface(a, b, fn)`: fn = 0 where two subdomains meet. `normal` points out of `a`."""

    def __init__(
        self,
        a: Subdomain,
        b: Subdomain,
        fn: Residual,
        *,
        name: str | None = None,
        weight: float = 1.0,
    ) -> None:
        super().__init__(name, weight)
        self.a, self.b = (check_subdomain("Each side of an Interface", side) for side in (a, b))
        self.fn = require_function("The residual of Interface(a, b, fn)", fn)

    def describe(self) -> str:
        named = isinstance(self.a, str) and isinstance(self.b, str)
        return f"Interface({self.a}, {self.b})" if named else "Interface"


class Point(Term):
    """`Point({"x": 0.0}, fn)`: fn = 0 at a point, or on the slice that those coordinates fix."""

    def __init__(
        self, at: Mapping[str, Any], fn: Residual, *, name: str | None = None, weight: float = 1.0
    ) -> None:
        super().__init__(name, weight)
        if not isinstance(at, Mapping) or not at:
            raise ProblemError("Point takes coordinates by name, as in Point({'x': 0.0}, fn).")
        self.at, self.fn = dict(at), require_function("The residual of Point(at, fn)", fn)

    def describe(self) -> str:
        return f"Point({', '.join(f'{name}={value}' for name, value in self.at.items())})"


class Periodic(Term):
    """`Periodic("x")`: all fields, or the listed ones, repeat along a coordinate."""

    def __init__(
        self,
        coordinate: str,
        fields: str | Sequence[str] | None = None,
        *,
        name: str | None = None,
        weight: float = 1.0,
    ) -> None:
        super().__init__(name, weight)
        if not isinstance(coordinate, str):
            raise ProblemError("Periodic takes one coordinate's name. Write one Periodic for each.")
        self.coordinate = coordinate
        self.fields = [fields] if isinstance(fields, str) else fields

    def describe(self) -> str:
        return f"Periodic({self.coordinate})"


def require_function(label: str, fn: Any) -> Residual:
    if not callable(fn):
        raise ProblemError(
            f"{label} must be a function, such as lambda u, x: d(u, x) - u, not {fn!r}."
        )
    return fn


def _on(where: Where | Subdomain) -> str:
    if where is None:
        return ""
    if callable(where):
        return " where " + getattr(where, "__name__", "<lambda>").replace("<lambda>", "selected")
    return " on " + (", ".join(map(str, where)) if isinstance(where, list | tuple) else str(where))
