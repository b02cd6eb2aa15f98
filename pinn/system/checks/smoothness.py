"""A network that is not smooth enough for the derivatives that the terms take of it."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from ...analysis.checks.dependence import nodes_by_term, reads
from ...analysis.checks.jumps import KINKS, Jump, can_jump, find_jumps, lines, magnitudes
from ...core.errors import ProblemError
from ...core.precision import precision
from ...core.quick_compile import UNOPTIMISED
from ...core.trainable import Skeleton
from ...notation.expression import LAPLACIAN
from ...notation.jaxprs import trace
from ...spaces.fusion import own_activations
from ...spaces.model import Branch, Model
from ..setup import Setup

LINES = 16
KINK = 1e-3  # of a derivative's size: the least jump that counts


@np.errstate(all="ignore")
def check_smoothness(setup: Setup, model: Model, threshold: float = 1e-4) -> str | None:
    """Refuse a network with a kink, where a term would need a derivative that does not exist.

    A network made of separate pieces is not refused. If the pieces fail to meet by more than
    `threshold` times the field's scale, in value or in a derivative that matters, the result
    says where. No residual sees such a gap, so no error estimate does.
    """
    problem = setup.problem
    with precision(setup.dtype):
        fields = [f for branch in model.branches if _may_kink(branch) for f in branch.fields]
        if not fields:
            return None
        needed, terms = _needed(setup, fields)
        if not needed.any():
            return None
        axes = np.resize(np.flatnonzero(needed.any(axis=1)), LINES)
        starts, ends = lines(problem.domain, axes.tolist())
        count, size = needed.max(), len(problem.outputs)
        derivatives = functools.partial(_derivatives, int(count), *Skeleton.of(model))
        # Columns are [derivative, output], and blank where a jump would do no harm.
        matters = np.arange(count)[:, None] < needed[axes, None]

        def measure(points: np.ndarray, line: np.ndarray) -> np.ndarray:
            given = (each.astype(setup.dtype) for each in (points, (ends - starts)[line]))
            values = np.asarray(derivatives(*given), float) / setup.scales.scale
            return np.where(matters[line], values, 0).reshape(len(points), -1)

        def search(least: np.ndarray) -> list[Jump]:
            return find_jumps(measure, starts, ends, least.ravel(), setup.dtype)

        typical = np.quantile(magnitudes(measure, starts, ends), 0.9, axis=0).reshape(count, size)
        eps = np.finfo(setup.dtype).eps
        rounding = np.sqrt(eps) + 16 * eps * typical[0]
        is_value = np.arange(count)[:, None] == 0
        kinks = search(np.where(is_value, np.inf, KINK * np.maximum(typical, 1e-2)))
        gaps = search(np.where(is_value, np.maximum(threshold, rounding), np.inf))

    for point, column, change in kinks:
        k, output = divmod(column, size)
        if change[output] < rounding[output]:
            raise ProblemError(
                f"{terms[output]}: it needs derivatives of {problem.outputs[output]} of order "
                f"{needed[:, output].max()}, but the network is not smooth enough. Its derivative "
                f"of order {k} jumps at {problem.domain.describe(point)}, which no residual can "
                "see. ReLU, the default of eqx.nn.MLP, suits only first order, and ELU only "
                "second. Pass a smooth activation, such as activation=jnp.tanh."
            )
    for point, column, change in gaps + kinks:
        k, output = divmod(column, size)
        name, place = problem.outputs[output], problem.domain.describe(point)
        if k:
            return f"the network's derivative of {name} of order {k} jumps at {place}"
        gap = change[column] * setup.scales.scale[output]
        return f"the network's {name} jumps by {gap:.2g} at {place}"
    return None


def _may_kink(branch: Branch) -> bool:
    activations = own_activations(branch.network)
    if activations is not None and all(f is jnp.tanh or f is jnp.sin for f in activations):
        return False
    return can_jump(trace(branch.__call__, branch.inputs.offset), KINKS)


def _needed(setup: Setup, fields: list[str]) -> tuple[np.ndarray, dict[int, str]]:
    """[axis, output]: the highest order that involves the axis; and the term that takes it."""
    problem, columns = setup.problem, setup.problem.columns
    needed = np.zeros((len(problem.inputs), len(problem.outputs)), int)
    terms: dict[int, str] = {}
    for group in setup.system.groups:
        for name, nodes in nodes_by_term(group).items():
            for read in (read for read in reads(nodes) if read.field in fields):
                is_laplacian = read.order == LAPLACIAN
                axes = list(problem.domain.space if is_laplacian else read.order)
                order = 2 if is_laplacian else len(read.order)
                for output in columns[read.field].ravel().tolist():
                    if order > needed[:, output].max():
                        terms[output] = name
                    needed[axes, output] = np.maximum(needed[axes, output], order)
    return needed, terms


@functools.partial(jax.jit, static_argnums=0, compiler_options=UNOPTIMISED)
@functools.partial(jax.vmap, in_axes=(None, None, None, 0, 0))
def _derivatives(
    count: int, arrays: list[jax.Array], skeleton: Skeleton, point: jax.Array, direction: jax.Array
) -> jax.Array:
    """[point, k, output]: the k-th derivative along each point's direction, for k < count."""
    model = skeleton.join(arrays)

    def along(k: int, point: jax.Array) -> jax.Array:
        if not k:
            return model(point)
        return jax.jvp(functools.partial(along, k - 1), (point,), (direction,))[1]

    return jnp.stack([along(k, point) for k in range(count)])
