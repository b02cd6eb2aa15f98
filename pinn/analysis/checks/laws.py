"""An unknown law that is not smooth enough for the derivatives taken through it."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...core.errors import ProblemError
from ...core.precision import precision
from ...core.quick_compile import UNOPTIMISED
from ...notation.expression import Expression, Parameter
from ...problem.laws import free_arrays, turned
from ...problem.lowering import Group, Layout
from ...problem.lowering.scope import flat_residual
from ..structure import Structure
from .jumps import STEPS, find_jumps, magnitudes, nodes_can_jump

LINES = 4
JUMP = 1e-4  # of the operand's size


def check_laws(structure: Structure) -> None:
    for group in structure.probe.groups[: len(structure.system.groups)]:
        for term, operand in dict.fromkeys(each[:2] for each in group.differentiated):
            used = {n.source.name for n in operand.nodes if isinstance(n.source, Parameter)}
            for name in sorted(used & structure.problem.laws.keys()):
                if nodes_can_jump(operand, STEPS) and _jumps(structure, group, operand, name):
                    raise ProblemError(
                        f"{term}: the law {name!r} is not smooth enough for the derivatives taken "
                        "through it. They miss its jumps, so a wrong answer would have no "
                        "residual. ReLU, the default of eqx.nn.MLP, suits only one derivative. "
                        "Pass a smooth activation, such as activation=jnp.tanh."
                    )


def _jumps(structure: Structure, group: Group, operand: Expression, name: str) -> bool:
    """The weights are swept and not the point, since training can move a jump into the domain."""
    problem, scales, probe = structure.problem, structure.scales, structure.probe
    points, tags = group.region.spread(LINES, len(problem.inputs))
    alone = dataclasses.replace(group, expression=operand)
    jets = np.random.default_rng(0).uniform(-1, 1, (LINES, *probe.shape(alone)))
    jets *= probe.units(alone, scales.scale)
    if () in operand.orders:
        jets[:, :, operand.orders.index(())] += scales.offset

    law = problem.laws[name]
    pairs = zip(turned(law, np.pi / 2), free_arrays(law), strict=True)
    across = {name: [array if is_free else None for array, is_free in pairs]}
    given = Layout.of(problem), operand, problem.values, across, (points, tags, jets)

    def measure(angles: np.ndarray, line: np.ndarray) -> np.ndarray:
        with precision("float64"):
            return np.asarray(_values(*given, angles[:, 0], line))

    starts, ends = np.zeros((LINES, 1)), np.full((LINES, 1), np.pi)
    size = np.quantile(magnitudes(measure, starts, ends), 0.99, axis=0)
    return bool(find_jumps(measure, starts, ends, np.where(size > 0, JUMP * size, np.inf)))


@functools.partial(jax.jit, compiler_options=UNOPTIMISED)
@functools.partial(jax.vmap, in_axes=(None, None, None, None, None, 0, 0))
def _values(
    layout: Layout,
    operand: Expression,
    parameters: dict[str, Any],
    across: dict[str, list[jax.Array | None]],
    lines: tuple[jax.Array, ...],
    angle: jax.Array,
    line: jax.Array,
) -> jax.Array:
    """With the arrays that train turned by the angle, towards those `across`."""

    def turn(array: jax.Array, other: jax.Array | None) -> jax.Array:
        return array if other is None else jnp.cos(angle) * array + jnp.sin(angle) * other

    moved = {name: list(map(turn, parameters[name], own)) for name, own in across.items()}
    point, tag, jet = (array[line] for array in lines)
    return flat_residual(layout.apply(operand, point, tag, parameters | moved, jet))
