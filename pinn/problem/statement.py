"""A problem as it was stated, before the sizes of its shapes had values."""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import TypeVar, cast

import numpy as np

from ..core.errors import ProblemError, choices
from ..geometry import Domain, Range
from ..geometry.sketches import CONSTANTS, Sketch, Values, names_in, resolved, shown, sized
from .fields import Field, Unknown
from .terms import Energy, Equation, Minimize, Point, Term

Item = TypeVar("Item")
Equations = list[Callable[..., object] | Equation | Energy | Minimize]
Parts = tuple[Domain, list[str | Field], Equations, list[Term]]


@dataclasses.dataclass(frozen=True, eq=False)
class Statement:
    domain: Domain | Sketch
    fields: list[str | Field]
    equations: Equations
    conditions: list[Term]
    parameters: Values

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """The parameters that sizes name."""
        items = [*self.fields, *self.equations, *self.conditions]
        found = names_in([self.domain, *map(self._sized_parts, items)])
        return tuple(name for name in found if name in self.parameters or name not in CONSTANTS)

    def _sized_parts(self, item: object) -> dict[str, object]:
        """The attributes of a field or a term that name sizes."""
        parts = vars(item) if isinstance(item, Field | Term) else {}
        found: dict[str, object] = {n: own for n, own in parts.items() if isinstance(own, Sketch)}
        if isinstance(item, Point):
            at = {name: sized(own) for name, own in item.at.items()}
            with contextlib.suppress(ProblemError):  # other text is refused as any bad place is
                found |= {"at": at} if set() < set(names_in(at)) <= set(self.parameters) else {}
        return found

    @property
    def swept(self) -> list[str]:
        """The sizes that have a `Range`, in the order of the parameters."""
        return [
            n for n, own in self.parameters.items() if isinstance(own, Range) and n in self.names
        ]

    def drawn(self, sizes: Values | None = None) -> Parts:
        """But for these `sizes`, an `Unknown` is at its guess and a `Range` at its middle."""
        values = {name: _typical(own) for name, own in self.parameters.items()} | dict(sizes or {})
        # A subdomain is known by its identity, so each sketch is drawn once.
        draw = functools.cache(lambda sketch: sketch.given(values))

        def part(own: object) -> object:
            if isinstance(own, dict):
                return {name: resolved(each, values) for name, each in own.items()}
            return draw(own) if isinstance(own, Sketch) else own

        def item(own: Item) -> Item:
            return _with(own, {name: part(each) for name, each in self._sized_parts(own).items()})

        try:
            lists = (list(map(item, own)) for own in (self.fields, self.equations, self.conditions))
            return cast(Parts, (part(self.domain), *lists))
        except ProblemError as error:
            if not set() < set(self.names) <= set(values):
                raise
            place = shown({name: values[name] for name in self.names})
            raise ProblemError(f"With {place}: {error}") from None

    def given(self, values: Values) -> tuple[*Parts, Values]:
        """The arguments of the problem in which some parameters have other values."""
        if not isinstance(values, Mapping):
            raise ProblemError(f"given takes a dict, as given({{'r': 0.2}}), not {values!r}.")
        for name in values:
            if name not in self.parameters:
                advice = choices(name, self.parameters) if self.parameters else "There are none."
                raise ProblemError(f"{name!r} is not a parameter. {advice}")
        fixed = {name for name, value in values.items() if not isinstance(value, Range)}
        fields = [
            dataclasses.replace(own, of=[name for name in own.of if name not in fixed])
            if isinstance(own, Field) and own.of
            else own
            for own in self.fields
        ]
        domain = cast(Domain, self.domain)
        return domain, fields, self.equations, self.conditions, {**self.parameters, **values}

    def require_fixed_shape(self) -> None:
        """For whatever would take the shape at the guess, or at the middle, for the only one."""
        for name in self.names:
            if isinstance(value := self.parameters[name], Range | Unknown):
                kind = "a Range" if isinstance(value, Range) else "an Unknown"
                raise ProblemError(
                    f"The size {name!r} is {kind}, and this needs one shape. Use "
                    f"problem.given({{{name!r}: value}})."
                )


def _with(item: Item, parts: dict[str, object]) -> Item:
    """A term keeps its name, which might otherwise show the values."""
    if not parts:
        return item
    other = copy.copy(item)
    vars(other).update(parts, **({"name": repr(item)} if isinstance(item, Term) else {}))
    return other


def _typical(value: object) -> object:
    if isinstance(value, Range):
        ends = np.array([value.lower, value.upper])
        return np.sqrt(ends).prod(axis=0) if value.log else ends.mean(axis=0)
    return value.guess if isinstance(value, Unknown) else value
