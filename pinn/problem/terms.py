"""Equations and conditions, as users state them.

Every term takes `name=`, for messages and the history, and `weight=`, which multiplies the
automatic weight of its mean square in the loss.
"""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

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
    """An equation with options. Without any, the function itself may be listed as the equation.

    Args:
        fn: A function of one point whose result, a scalar, an array or a list, is to vanish inside
            the domain. It is never evaluated on the boundary itself.
        where: The subdomain in which it holds, as a shape or a name. Left out, it holds wherever
            its fields all exist.
        name: What messages and `solution.history` call it.
        weight: A factor on its automatic weight in the loss.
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
    """A cost for optimal control: the sum of the costs' integrals is least, subject to the rest.

    The control is whatever the equations and conditions leave free, such as a field with no
    equation of its own. The solution also has the adjoint fields.

    Args:
        fn: The density of the cost, as a function of one point, in the problem's own units.
        where: Boundary parts, a predicate for them, or a `Box` inside the domain to integrate over.
            Left out, it is the whole domain.
        name: What messages and `solution.history` call it.
        weight: A factor on `fn`.
        **at: An end of time, as `t=1.0`, for a terminal cost. Left out, it is over all time.

    Example:
        ```python
        cost = pinn.Minimize(lambda T, q, x: (T - jnp.sin(jnp.pi * x)) ** 2 + 0.01 * q**2)
        ```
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
    """An energy, in place of equations: the fields make the sum of such integrals stationary.

    A side without a condition gets the natural one, such as no flux or no traction. So do the
    components that a condition leaves free.

    Args:
        fn: The density of the energy, as a function of one point. It may take first and second
            derivatives.
        where: Boundary parts, a predicate for them, or a subdomain to integrate over. Left out, it
            is the whole domain.
        name: What messages and `solution.history` call it.
        weight: A factor on `fn`.

    Example:
        ```python
        membrane = pinn.Energy(lambda u: grad(u) @ grad(u) / 2 - u)  # so −Δu = 1
        ```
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

    The equations still hold tightly. With no `Data`, the sum of weight · ∫ |fn|² over the penalties
    is least, in the problem's own units.

    Args:
        fn: A function of one point, such as the gradient of an unknown field.
        name: What messages and `solution.history` call it.
        weight: How much it counts against the data.

    Example:
        ```python
        smooth = pinn.Penalty(lambda q: grad(q), weight=1e-4)
        ```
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
    """Values of fields on the boundary.

    Args:
        where: A boundary part's name, a list of names, or a predicate such as `lambda y: y < 0.5`.
            Left out, it is the whole boundary, less any periodic sides.
        exact: Whether to build the values into the network, so that they hold to rounding whatever
            its weights.
        name: What messages and `solution.history` call it.
        weight: A factor on its automatic weight in the loss.
        **values: For each field by name, a number, an array, or a function of one point.

    Example:
        ```python
        walls = pinn.Dirichlet(["y_min", "y_max"], u=0.0, v=0.0)
        inlet = pinn.Dirichlet("x_min", u=lambda y: 4 * y * (1 - y), v=0.0)
        ```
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
    """Derivatives of fields along the outward normal of the boundary.

    The value is ∂u/∂n itself. For a flux with a coefficient, divide by that, or use `Boundary`.

    Args:
        where: A boundary part's name, a list of names, or a predicate such as `lambda y: y < 0.5`.
            Left out, it is the whole boundary, less any periodic sides.
        name: What messages and `solution.history` call it.
        weight: A factor on its automatic weight in the loss.
        **values: For each field by name, a number, an array, or a function of one point.

    Example:
        ```python
        insulated = pinn.Neumann("x_max", T=0.0)
        ```
    """


class PrescribedAtTime(Prescribed):
    def __init__(self, /, *, name: str | None = None, weight: float = 1.0, **values: Any) -> None:
        super().__init__(values, name, weight)


class Initial(PrescribedAtTime):
    """Values of fields, and of their derivatives in time, at the start of time.

    Args:
        name: What messages and `solution.history` call it.
        weight: A factor on its automatic weight in the loss.
        **values: For each field by name, a number, an array, or a function of one point. If the
            time is called t, `u_t` gives the rate of u.

    Example:
        ```python
        plucked = pinn.Initial(u=lambda x: x * (1 - x), u_t=0.0)
        ```
    """


class Final(PrescribedAtTime):
    """Values of fields, and of their derivatives in time, at the end of time.

    Args:
        name: What messages and `solution.history` call it.
        weight: A factor on its automatic weight in the loss.
        **values: As for `Initial`.
    """


class History(PrescribedAtTime):
    """Values of fields before the start of time, for equations with a delay.

    Initial values that the equations need and no `Initial` gives are taken from where these end.

    Args:
        name: What messages and `solution.history` call it.
        weight: A factor on its automatic weight in the loss.
        **values: For each field by name, a number or a function of coordinates and parameters.

    Example:
        ```python
        past = pinn.History(u=lambda t: jnp.cos(t))
        ```
    """


class Integral(Term):
    """A condition on an integral over space. It holds at every time.

    Args:
        fn: The integrand, as a function of one point.
        equals: The value of the integral: a number, or a function of the time and parameters.
        where: Boundary parts to integrate over, in place of the whole of space.
        points: The number of Gauss–Legendre nodes along each axis. Left out, it is 64, 32 or 16 in
            one, two or three dimensions.
        name: What messages and `solution.history` call it.
        weight: A factor on its automatic weight in the loss.

    Example:
        ```python
        level = pinn.Integral(lambda p: p, equals=0.0)  # fixes the constant in a pressure
        ```
    """

    def __init__(
        self,
        fn: Residual,
        equals: ArrayLike | Residual = 1.0,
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
    """Any condition on the boundary, such as Robin's or a traction: `fn` is to vanish there.

    `Boundary(fn)` alone holds on the whole boundary.

    Args:
        where: A boundary part's name, a list of names, or a predicate such as `lambda y: y < 0.5`.
            Left out, it is the whole boundary, less any periodic sides.
        fn: A function of one point. It may take the outward `normal`, and use `dn`.
        name: What messages and `solution.history` call it.
        weight: A factor on its automatic weight in the loss.

    Example:
        ```python
        cooled = pinn.Boundary("x_max", lambda T: 15 * dn(T) + 100 * (T - 293))
        slip = pinn.Boundary("y_min", lambda u, normal: u @ normal)
        ```
    """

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
    """A condition where two subdomains meet: `fn` is to vanish on their common boundary.

    Args:
        a: One subdomain, as a shape or a name.
        b: The other. The two must touch, and not overlap.
        fn: A function of one point. `normal` and `dn` point out of `a`, for the fields of both.
        name: What messages and `solution.history` call it.
        weight: A factor on its automatic weight in the loss.

    Example:
        ```python
        glass, copper = pinn.Box(y=(0, 0.5)), pinn.Box(y=(0.5, 1))
        joint = pinn.Interface(glass, copper, lambda T1, T2: [T1 - T2, 1.4 * dn(T1) - 400 * dn(T2)])
        ```
    """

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
    """A condition at one point, or on the slice that some of the coordinates fix.

    Args:
        at: The values of those coordinates, by name.
        fn: A function of one point, which is to vanish there.
        name: What messages and `solution.history` call it.
        weight: A factor on its automatic weight in the loss.

    Example:
        ```python
        level = pinn.Point({"x": 0.0, "y": 0.0}, lambda p: p)
        ```
    """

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
    """Fields repeat along a coordinate, with every derivative that matters.

    Args:
        coordinate: The name of the coordinate. The period is the length of its interval.
        fields: The fields that repeat; all of them if left out.
        name: What messages and `solution.history` call it.
        weight: A factor on its automatic weight in the loss.
    """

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


def require_function(label: str, fn: object) -> Residual:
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
