"""How the terms depend on the fields, the functions and the time, read from their programs."""

import itertools
from collections.abc import Collection

from ..analysis.structure import Structure
from ..notation.expression import Coordinate, Parameter, Read
from ..notation.graph import LINEAR
from ..stepping.plan import Evolution, field_switches

SUMS = {"add", "add_any", "sub", "concatenate", "stack", "complex"}
WEIGHTS = 2  # their place among the arrays of a member


def is_affine(structure: Structure, functions: Collection[str]) -> bool:
    """In the fields and the functions together. No trial would show a threshold that is rare."""
    weights = [Parameter(name, WEIGHTS) for name in functions]
    for group in structure.system.groups:
        varying = set[int]()
        for i, (source, inputs, *_) in enumerate(group.expression.nodes):
            places, name = (
                [k for k, j in enumerate(inputs) if j in varying],
                getattr(source, "name", ""),
            )
            if isinstance(source, Read) or source in weights:
                varying.add(i)
            elif places:
                varying.add(i)
                is_scaled = name in ("mul", "dot_general") and len(places) == 1
                is_scaled |= (
                    name == "div" and places == [0] or name == "select_n" and 0 not in places
                )
                if not (is_scaled or name in LINEAR or name == "pad"):
                    return False
    return True


def has_thresholds(structure: Structure) -> bool:
    """Whether a term jumps or kinks with the fields."""
    return any(map(field_switches, structure.system.groups))


def has_constant_jacobian(plan: Evolution) -> bool:
    """Whether it is linear, and no function of the time multiplies or selects a field."""
    for group in (own for own in plan.structure.system.groups if plan.time not in own.region.fixed):
        timed, fields = set[int](), set[int]()
        for i, (source, inputs, *_) in enumerate(group.expression.nodes):
            is_read, is_sum = isinstance(source, Read), getattr(source, "name", "") in SUMS
            pairs = itertools.permutations(() if is_read or is_sum else inputs, 2)
            if any(a in timed and b in fields for a, b in pairs):
                return False
            if source == Coordinate(plan.time) or not is_read and timed.intersection(inputs):
                timed.add(i)
            if is_read or fields.intersection(inputs):
                fields.add(i)
    return plan.structure.is_linear
