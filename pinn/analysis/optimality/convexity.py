"""Whether a stationary point of the costs can be trusted to be their least."""

import jax
import numpy as np

from ...core.errors import ProblemError, warn
from ...problem.lowering import Layout
from ..probe import QUICK_COMPILE
from .lagrangian import Lagrangian
from .variation import Integrand

POINTS = 64


def check_convexity(
    lagrangian: Lagrangian, costs: list[Integrand], points: np.ndarray, normals: np.ndarray
) -> None:
    """Of the sum of the costs that hold at these points, by its Hessian at made-up jets."""
    problem, layout = lagrangian.problem, Layout.of(lagrangian.problem)
    if not (orders := sorted({order for each in costs for order in each.expression.orders})):
        return
    shape = len(orders), len(problem.outputs)

    def total(flat: jax.Array, point: jax.Array, normal: jax.Array) -> jax.Array:
        jet, found = flat.reshape(shape), 0 * flat[0]
        for expression in (each.expression for each in costs):
            own = [[jet[orders.index(order)] for order in expression.orders]]
            found += layout.rows(expression, point, normal, problem.values, own)[0]
        return found

    chosen = np.linspace(0, len(points) - 1, POINTS).astype(int)
    jets = np.random.default_rng(0).uniform(-1, 1, (POINTS, shape[0] * shape[1]))
    program = jax.jit(jax.vmap(jax.hessian(total)), compiler_options=QUICK_COMPILE)
    hessians = np.asarray(program(jets, points[chosen], normals[chosen]))
    hessians = hessians[np.isfinite(hessians).all(axis=(1, 2))]
    diagonal, names = np.einsum("pii->pi", hessians), " + ".join(each.name for each in costs)
    for output in lagrangian.algebraic:
        own = diagonal.reshape(-1, *shape)[:, :, output]
        if (own < 0).any() and (own <= 0).all():
            raise ProblemError(
                f"{names} is concave in the control {problem.outputs[output]}, so where it is "
                "stationary it is not least. Check its sign."
            )
    sizes = np.sqrt(np.where(diagonal == 0, 1, np.abs(diagonal)))
    if (np.linalg.eigvalsh(hessians / sizes[:, None] / sizes[..., None]) < -1e-8).any():
        warn(
            f"{names} is not convex in the fields. The solution makes the cost stationary, which "
            "may be a saddle or a maximum. Compare its cost with that of another control."
        )
