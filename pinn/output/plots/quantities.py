"""Expressions that are drawn beside the fields."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from ...core.errors import ProblemError
from ...problem.lowering import blame
from ...results.evaluation import Quantity
from ...results.result import Result

LONGEST_NAME = 80


@dataclasses.dataclass(frozen=True, eq=False)
class Derived:
    """A named expression, as real columns."""

    name: str
    quantity: Quantity

    @property
    def axes(self) -> list[int]:
        """A constant is drawn over the whole domain."""
        return sorted(self.quantity.axes or range(len(self.quantity.problem.inputs)))

    @property
    def labels(self) -> list[str]:
        expression = self.quantity.expression
        node = expression.nodes[expression.outputs[0]]
        names = [self.name + (str(list(i)) if i else "") for i in np.ndindex(node.shape)]
        endings = (".real", ".imag") if np.dtype(node.dtype).kind == "c" else ("",)
        return [name + ending for ending in endings for name in names]

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """[point, label]"""
        values = self.quantity(points, points)[0].reshape(len(points), -1)
        return np.hstack([values.real, values.imag]) if np.iscomplexobj(values) else values


def derive(solution: Result, quantities: object) -> list[Derived]:
    if not isinstance(quantities, Mapping | None):
        raise ProblemError(
            "quantities must be a dict of functions by name, as {'flux': lambda u: grad(u)}."
        )
    found = []
    for name, fn in (quantities or {}).items():
        if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= LONGEST_NAME):
            raise ProblemError(
                f"{name!r} cannot name a quantity. Use up to {LONGEST_NAME} printable characters."
            )
        with blame(f"quantity {name!r}"):
            quantity = Quantity.of(solution.problem, solution.network, fn)
            if quantity.keys is not None:
                raise ProblemError("it returns a dict. Give each entry a function of its own.")
            if quantity.needs_normal:
                raise ProblemError(
                    "only a boundary has a normal. Use d or grad, or evaluate it at points there."
                )
        found.append(Derived(name, quantity))
    return found
