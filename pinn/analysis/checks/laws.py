"""An unknown law that is not smooth enough for the derivatives taken through it."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np

from ...core.errors import ProblemError
from ...core.precision import precision
from ...notation.expression import Expression, Parameter
from ...problem.laws import turned
from ...problem.lowering import Group, Layout
from ...problem.lowering.scope import flat_residual
from ..probe import QUICK_COMPILE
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

    @functools.partial(jax.jit, compiler_options=QUICK_COMPILE)
    @jax.vmap
    def values(angle: jax.Array, line: jax.Array) -> jax.Array:
        parameters = problem.values | {name: turned(problem.laws[name], angle[0])}
        point, tag, jet = (jnp.asarray(array)[line] for array in (points, tags, jets))
        return flat_residual(Layout.of(problem).apply(operand, point, tag, parameters, jet))

    def measure(angles: np.ndarray, line: np.ndarray) -> np.ndarray:
        with precision("float64"):
            return np.asarray(values(angles, line))

    starts, ends = np.zeros((LINES, 1)), np.full((LINES, 1), np.pi)
    size = np.quantile(magnitudes(measure, starts, ends), 0.99, axis=0)
    return bool(find_jumps(measure, starts, ends, np.where(size > 0, JUMP * size, np.inf)))
