"""A problem with its exact answers, and the quantities that are derived from them."""

import dataclasses
import typing

import jax
import jax.numpy as jnp
import numpy as np

import pinn

from . import quadrature

CHUNK = 1024


class Quantity(typing.NamedTuple):
    """What the solution is asked for, and a function that works out the right answer."""

    fn: typing.Callable
    exact: typing.Callable[[], float]
    where: str | None = None


@dataclasses.dataclass
class Case:
    """`fields` are functions of one point's coordinates. The quantities concern the field `u`."""

    problem: pinn.Problem
    fields: dict[str, typing.Callable]
    patches: list[quadrature.Patch]
    flux: Quantity
    peak: Quantity

    def coordinates(self, points):
        return dict(zip(self.problem.inputs, points.T, strict=True))

    def random_point(self, random):
        points, weights = quadrature.interior(self.patches)
        return random.choice(points, p=weights / weights.sum())


def at_points(function):
    """A function of one point's coordinates, for rows of them. Equal chunks compile once."""
    compiled = jax.jit(jax.vmap(lambda point: function(*point)))

    def evaluate(points):
        padded = np.pad(points, ((0, -len(points) % CHUNK), (0, 0)), mode="edge")
        chunks = padded.reshape(-1, CHUNK, points.shape[1])
        return np.concatenate([compiled(chunk) for chunk in chunks])[: len(points)]

    return evaluate


def _of_exact(law, exact):
    """`law(u, du)` of the exact field. Time, if any, is the last entry of `du`."""

    def value(*point):
        return law(exact(*point), jax.jacfwd(lambda p: exact(*p))(jnp.stack(point)))

    return at_points(value)


def flux(law, exact, part, wall):
    """The integral over a part of the outward component of the vector `law(u, grad(u))`."""

    def value():
        vectors = _of_exact(law, exact)(wall.points)[:, : wall.normals.shape[-1]]
        return wall.weights @ np.sum(vectors * wall.normals, axis=-1)

    return Quantity(lambda u, normal: law(u, pinn.grad(u)) @ normal, value, part)


def total(rate, exact, times):
    """The integral of `rate(u)` over the one coordinate of an ODE."""
    nodes, weights = quadrature.gauss(times, quadrature.WALL_ORDER)
    return Quantity(lambda u: rate(u), lambda: weights @ rate(at_points(exact)(nodes[:, None])))


def highest(exact, patches):
    return Quantity(lambda u: u, lambda: quadrature.maximum(at_points(exact), patches))


def peak(law, exact, patches):
    """The maximum of `law(u, grad(u))` in a steady problem."""
    return Quantity(
        lambda u: law(u, pinn.grad(u)), lambda: quadrature.maximum(_of_exact(law, exact), patches)
    )
