"""What the terms depend on.

The nodes of an expression tell what it may depend on, and the probe what it surely does.
"""

import copy
from collections.abc import Iterable, Sequence

import numpy as np

from ...notation.expression import Node, Order, Read, ancestors
from ...problem.lowering import Group
from ...problem.lowering.orders import ABSENT, order_along
from ...problem.problem import Problem
from ..probe import Probe, Response
from ..structure import Structure


def nodes_by_term(group: Group) -> dict[str, list[Node]]:
    nodes, outputs = group.expression.nodes, group.expression.outputs
    return {
        name: [nodes[i] for i in ancestors(nodes, [output])]
        for name, output in zip(group.names, outputs, strict=True)
    }


def reads(nodes: Iterable[Node]) -> list[Read]:
    return [node.source for node in nodes if isinstance(node.source, Read)]


def by_degree(
    problem: Problem, orders: Sequence[Order], slopes: np.ndarray, axis: int
) -> np.ndarray:
    """From [..., order, output] to [..., degree, output]: sums by the degree along one axis."""
    degrees = np.array([order_along(order, axis, problem.domain.space) for order in orders], int)
    return (degrees == np.arange(degrees.max(initial=0) + 1)[:, None]) @ slopes


def rank(rows: np.ndarray) -> np.ndarray:
    """Of [..., row, column], whatever the size of each row."""
    size = np.abs(rows).max(axis=-1, keepdims=True)
    return np.linalg.matrix_rank(rows / np.where(size > 0, size, 1), tol=1e-9)


def probe_at(probe: Probe, samples: dict[int, tuple[np.ndarray, np.ndarray]]) -> Probe:
    """With other points and tags for some groups. Their number is kept, so nothing compiles."""
    moved = copy.copy(probe)
    moved.samples = [samples.get(g, sample) for g, sample in enumerate(probe.samples)]
    return moved


def trials(structure: Structure, probe: Probe) -> list[tuple[Response, ...]]:
    """For each group, its responses to fields of many sizes, of either sign."""
    offset, scale = structure.scales.offset, structure.scales.scale
    one = np.ones_like(scale)
    fields = [(offset, scale), (offset + scale / 2, scale / 100), (offset - scale / 2, scale / 100)]
    fields += [(size * one, size * one / 2) for size in (1e-6, 0.5, 1e6)]
    responses = [probe(probe.jets(*field), structure.problem.values) for field in fields]
    responses.append(probe(probe.jets(offset, scale), structure.varied_parameters(0.3)))
    return list(zip(*responses, strict=True))


def matching(orders: np.ndarray) -> np.ndarray | None:
    """Each output's order when it has an equation of its own, at the greatest total order.

    That total is the number of conditions that a system takes (Pryce, 2001). `orders` is
    [row, output]. None if some output is left without an equation.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    cost = np.where(orders == ABSENT, orders.clip(0).sum() + 1, -orders)
    outputs, rows = linear_sum_assignment(cost.T)
    matched = orders[rows, outputs]
    return matched if (matched != ABSENT).sum() == orders.shape[1] else None
