"""A group of terms made local: each fractional operator's result is read as one more output."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from ..analysis.structure import Structure
from ..local.limits import Unsuited
from ..local.pointwise import Pointwise
from ..notation.expression import Expression, Order, Read, ancestors, real_vector
from ..notation.fractional import is_in_range
from ..problem.lowering import Group, Layout

TRIALS = 64


class OutOfRange(ValueError):
    """An unknown order has left the interval of its guess."""


class Operator(NamedTuple):
    kind: str
    order: Expression
    whole: int
    entries: slice  # of the operands' rows, and of the outputs that follow the fields'

    def part(self, values: Mapping[str, Any]) -> float:
        """The order that acts on the operand."""
        part = float(self.order(np.zeros(0), np.zeros(0), values)[0]) - self.whole
        if not is_in_range(self.kind, part):
            raise OutOfRange
        return part


@dataclasses.dataclass(frozen=True, eq=False)
class Terms:
    structure: Structure
    group: Group
    local: Group  # whose terms are those, and then the operands
    rows: Expression
    operands: Expression
    operators: list[Operator]
    layout: Layout

    @classmethod
    def of(cls, structure: Structure, group: Group) -> "Terms":
        graph, fields, first = group.graph, Layout.of(structure.problem).fields, 0
        used = set(ancestors(graph.nodes, group.outputs))
        reads, operands, operators = dict[int, int](), [], []
        for result, (kind, operand, order, whole) in group.fractional.items():
            if result in used:
                node, name = graph.nodes[result], f"<{len(reads)}>"
                leaf = graph.leaf(Read(name, ()), (size := node.real_size,))
                reads[result] = graph.apply(functools.partial(_shaped, node.shape), leaf)[0]
                fields += ((name, len(structure.problem.outputs) + first, (size,)),)
                operands += graph.apply(lambda value: real_vector([value]), operand)
                entries, first = slice(first, first + size), first + size
                operators.append(
                    Operator(kind, Expression.of(graph.nodes, [order]), whole, entries)
                )
        rows = [graph.substitute(output, reads) for output in group.outputs]
        both = Expression.of(graph.nodes, outputs := (*rows, *operands))
        if not both.is_local:
            raise Unsuited(
                f"{' or '.join(group.names)} uses at or integral, or takes a derivative of a "
                "fractional operator, which belongs inside that"
            )
        names = (
            *group.names,
            *(f"operand {i + 1} of {group.names[0]}" for i in range(len(operands))),
        )
        local = dataclasses.replace(group, names=names, expression=both, outputs=outputs)
        parts = (Expression.of(graph.nodes, own) for own in (rows, operands))
        return cls(structure, group, local, next(parts), next(parts), operators, Layout(fields))

    @functools.cached_property
    def orders(self) -> tuple[Order, ...]:
        """The value comes first."""
        return tuple(dict.fromkeys([(), *self.local.expression.orders]))

    @property
    def names(self) -> list[str]:
        """The term of each row."""
        pairs = zip(self.group.names, self.rows.shapes, strict=True)
        return [name for name, (size,) in pairs for _ in range(size)]

    @functools.cached_property
    def reads(self) -> list[tuple[int, int]]:
        """The outputs that it reads, each with the number of an order."""
        columns, sources = (
            self.structure.problem.columns,
            (n.source for n in self.local.expression.nodes),
        )
        found = (own for own in sources if isinstance(own, Read) and own.field in columns)
        return [
            (int(o), self.orders.index(own.order)) for own in found for o in columns[own.field].flat
        ]

    @property
    def width(self) -> int:
        """Of a jet."""
        extra = self.operators[-1].entries.stop if self.operators else 0
        return len(self.structure.problem.outputs) + extra

    def __call__(
        self, expression: Expression, values: Mapping[str, Any], *batches: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """From points, tags and jets: [point, row], and its slopes [point, row, output, order]."""
        if not expression.outputs:
            count = len(batches[0])
            return np.zeros((count, 0)), np.zeros((count, 0, self.width, len(self.orders)))
        return Pointwise(self.layout, values).rows(expression, self.orders, *batches)

    def entering(self, expression: Expression) -> np.ndarray:
        """[row, output, order]: whether it has a slope by that, for some made-up jets."""
        structure, scales = self.structure, self.structure.scales
        sample = self.group.region.spread(TRIALS, len(structure.problem.inputs))
        jets = np.random.default_rng(0).uniform(-1, 1, (TRIALS, len(self.orders), self.width))
        jets[..., : (count := len(scales.scale))] *= structure.probe.units_of(
            self.orders, scales.scale
        )
        jets[:, 0, :count] += scales.offset
        slopes = self(expression, structure.varied_parameters(0.3), *sample, jets)[1]
        return np.asarray(np.nan_to_num(slopes[:, :, :count]).any(axis=0))


def _shaped(shape: tuple[int, ...], entries: jax.Array) -> jax.Array:
    """Undoes `real_vector`."""
    parts = entries.reshape(-1, *shape)
    return parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]
