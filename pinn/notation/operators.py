"""The differential operators that users write."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ..core.errors import ProblemError
from . import jaxprs
from .revolution import Revolution, padded

Operand: TypeAlias = ArrayLike | Sequence["Operand"]  # lists are stacked


class Frame(NamedTuple):
    """What the operators need to know of the domain."""

    dimension: int
    space: tuple[int, ...]
    on_boundary: bool
    coordinates: tuple[tuple[str, int | tuple[int, ...]], ...]  # each name, with its axes
    revolution: Revolution | None = None  # if the domain is axisymmetric


def d(expression: Operand, *coordinates: ArrayLike) -> jax.Array:
    """The total derivative of any expression along coordinates.

    Like the other operators, it works inside the functions that `pinn` calls: equations,
    conditions, and what is given to `evaluate` or `integrate`.

    Args:
        expression: A field or any expression of the point, of any shape.
        *coordinates: The scalar coordinates to differentiate along, as the function received them.
            Repeat one for a higher order. For a vector coordinate, give an entry, as `x[0]`.

    Returns:
        The derivative, with the shape of the expression.

    Example:
        ```python
        def burgers(u, x, t):
            return d(u, t) + d(u**2 / 2, x) - 0.01 * d(u, x, x)
        ```
    """
    frame = current_frame("d")
    if not coordinates:
        raise ProblemError("d needs a coordinate to differentiate along, as in d(u, x).")
    result = as_inexact(expression)
    if any(isinstance(order, int | np.integer) for order in coordinates[1:]):
        raise ProblemError(
            "d takes no order. Repeat the coordinate: the second derivative is d(u, x, x)."
        )
    for coordinate in coordinates:
        _check_coordinate(coordinate, frame)
        result = jaxprs.d_p.bind(result, jnp.broadcast_to(coordinate, result.shape))
    return result


def _check_coordinate(coordinate: ArrayLike, frame: Frame) -> None:
    if isinstance(coordinate, str):
        raise ProblemError(
            f"d takes the coordinate itself, not its name. Write d(u, {coordinate}), with "
            f"{coordinate} among the function's arguments."
        )
    is_traced = isinstance(coordinate, jax.core.Tracer)
    if isinstance(coordinate, float | np.ndarray | jax.Array) and not is_traced:
        names = " or ".join(name for name, _ in frame.coordinates)
        raise ProblemError(
            "d got fixed numbers for a coordinate, as from a variable outside the function. Add "
            f"the coordinate ({names}) to the function's arguments, as in lambda u, t: d(u, t)."
        )
    if jnp.ndim(coordinate):
        raise ProblemError("d takes one scalar coordinate. Use d(u, x[0]), or grad(u).")


def grad(expression: Operand) -> jax.Array:
    """The gradient in space, along a new last axis.

    `grad(u)[i, j]` is ∂uᵢ/∂xⱼ, so convection is `grad(u) @ u`. Time is not among the xⱼ. In an
    `Axisymmetric` domain this and the other operators are those of the body of revolution.

    Args:
        expression: A scalar, a vector, a tensor, or a list such as `[u, v]`.
    """
    if body := current_frame("grad").revolution:
        return body.grad(as_inexact(expression))
    return jaxprs.grad_p.bind(as_inexact(expression), size=len(_space("grad")))


def div(expression: Operand) -> jax.Array:
    """The divergence in space, which contracts the last axis: `div(s)[i]` is Σⱼ ∂sᵢⱼ/∂xⱼ.

    Args:
        expression: A vector or tensor whose last axis has an entry for each coordinate of space.

    Example:
        ```python
        def conduction(T):
            return div((1 + 0.1 * T) * grad(T)) + 1
        ```
    """
    space, value = _space("div"), as_inexact(expression)
    if body := current_frame("div").revolution:
        return body.div(value)
    if value.shape[-1:] != (len(space),):
        raise ProblemError(
            f"div needs a last axis of length {len(space)}, one entry per space coordinate, but "
            f"got shape {value.shape}. Pass a vector such as grad(u) or [u, v]."
        )
    return jaxprs.div_p.bind(value)


def curl(expression: Operand) -> jax.Array:
    """The curl, in two or three dimensions of space.

    Args:
        expression: A vector, or in two dimensions also a scalar.

    Returns:
        In three dimensions, a vector. In two, the scalar ∂v/∂x − ∂u/∂y of a vector (u, v), and the
            vector (∂ψ/∂y, −∂ψ/∂x) of a scalar ψ.
    """
    if body := current_frame("curl").revolution:
        return body.curl(as_inexact(expression))
    size, g = len(_space("curl")), grad(expression)
    if g.shape == (2,):
        return jnp.stack([g[1], -g[0]])
    if g.shape == (2, 2):
        return g[1, 0] - g[0, 1]
    if g.shape == (3, 3):
        return jnp.stack([g[2, 1] - g[1, 2], g[0, 2] - g[2, 0], g[1, 0] - g[0, 1]])
    raise ProblemError(
        f"curl got shape {g.shape[:-1]} in {size} space dimension(s). Pass a vector with one "
        "entry per coordinate, in 2 or 3 dimensions."
    )


def laplacian(expression: Operand) -> jax.Array:
    """The Laplacian in space, `div(grad(expression))`.

    Args:
        expression: A scalar, or an array, which is taken entry by entry. In an `Axisymmetric`
            domain a vector also gets the hoop terms, such as −u_r/r².
    """
    _space("laplacian")
    if body := current_frame("laplacian").revolution:
        return body.laplacian(as_inexact(expression))
    return jaxprs.laplacian_p.bind(as_inexact(expression))


def hessian(expression: Operand) -> jax.Array:
    """The second derivatives in space, along two new last axes: `grad(grad(expression))`."""
    _space("hessian")
    return grad(grad(expression))


def dn(expression: Operand) -> jax.Array:
    """The derivative along the outward normal, on a boundary or an interface.

    Args:
        expression: A scalar, or an array, which is taken entry by entry.

    Example:
        ```python
        cooled = pinn.Boundary("x_max", lambda T: 15 * dn(T) + 100 * (T - 293))
        ```
    """
    frame = current_frame("dn")
    if not frame.on_boundary:
        raise ProblemError("dn needs a normal, which only a boundary has. Use d or grad here.")
    slopes = jaxprs.grad_p.bind(as_inexact(expression), size=len(_space("dn")))
    return slopes @ jaxprs.normal_p.bind(jnp.zeros(len(frame.space)))


def as_normal(entries: Sequence[jax.Array]) -> jax.Array:
    """From its entries along the axes of space."""
    body = current_frame("normal").revolution
    return padded(jnp.stack(entries), body.size if body else 0)


def function(expression: Operand) -> Callable[[Operand], jax.Array]:
    """Turn an expression into a function of the point, for `jax.grad`, `jax.hessian` and the like.

    Args:
        expression: A field or any expression of the point.

    Returns:
        A function of one vector, which lists every coordinate in the order of `problem.inputs`.

    Example:
        ```python
        def poisson(u, x, y):
            return jnp.trace(jax.hessian(pinn.function(u))(jnp.array([x, y]))) + 1
        ```
    """
    size, value = current_frame("function").dimension, as_inexact(expression)

    def at_point(point: Operand) -> jax.Array:
        vector = jnp.atleast_1d(as_inexact(point))
        if vector.shape != (size,):
            raise ProblemError(
                f"function(u) takes the whole point, of shape ({size},), but got {vector.shape}. "
                "Pass jnp.array([...]) with every coordinate, in the order of problem.inputs."
            )
        return moved(value, dict(enumerate(vector)))

    return at_point


def moved(expression: Operand, values: Mapping[int, ArrayLike]) -> jax.Array:
    """An expression at the point whose given axes take other values."""
    positions = (as_inexact(value) for value in values.values())
    return jaxprs.at_p.bind(as_inexact(expression), *positions, axes=tuple(values))


def as_inexact(expression: Operand) -> jax.Array:
    value = jnp.asarray(expression)
    return value if jnp.issubdtype(value.dtype, jnp.inexact) else value.astype(float)


def current_frame(operator: str) -> Frame:
    if jaxprs.frame.value is None:
        raise ProblemError(
            f"{operator} only works inside a function that pinn calls. Use it in an equation, a "
            "condition, or solution.evaluate(lambda u, x: ...)."
        )
    return jaxprs.frame.value


def _space(operator: str) -> tuple[int, ...]:
    space = current_frame(operator).space
    if not space:
        raise ProblemError(f"{operator} acts in space, and this domain has none. Use d(u, t).")
    return space
