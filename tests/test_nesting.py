"""Every nesting of JAX's modes gives the same parameter gradient of a loss on derivatives."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, quickly

import pinn
from pinn.notation.jets import fused_jet, general_jet
from pinn.spaces.fusion import fused_form

POINTS = np.random.default_rng(0).uniform(-1, 1, (3, 2))
ORDERS = [(0,), (1,), (0, 0), (0, 1), (0, 0, 1), (0, 1, 1)]


@functools.cache
def network():
    return pinn.flatten(eqx.nn.MLP(2, 1, 12, 3, jnp.tanh, key=jax.random.key(0)))


def forward(function, x, direction):
    _, slope, lower = jax.jvp(function, (x,), (direction,), has_aux=True)
    return slope, [*lower, slope]


def reverse(function, x, direction):
    gradient, lower = jax.grad(function, has_aux=True)(x)
    return gradient @ direction, [*lower, gradient @ direction]


def by_jax(mode):
    def jet(mlp, point):
        def along(directions):
            def function(x):
                return mlp(x)[0], []  # with the lower derivatives, of which there are none yet

            for direction in directions:
                function = functools.partial(mode, function, direction=direction)
            return function(point)[1]

        return jax.vmap(along)(np.eye(2)[np.array([[0, 0, 1], [1, 0, 1]])])

    return jet


JETS = {
    "forward": by_jax(forward),
    "reverse": by_jax(reverse),
    "general": lambda mlp, point: general_jet(mlp, point, ORDERS, (0, 1)),
    "fused": lambda mlp, point: fused_jet(fused_form(mlp), point, ORDERS, (0, 1)),
}


def losses(inner, vector):
    """One for each order of derivative, so that none can hide behind another."""
    mlp = network()[1](vector)
    jets = jax.vmap(lambda point: jnp.hstack(JETS[inner](mlp, point)))(POINTS)
    return (jets**2).reshape(len(POINTS), 3, 2).sum(axis=(0, 2))


@functools.cache
def gradients(outer, inner):
    mode = {"forward": jax.jacfwd, "reverse": jax.jacrev}[outer]
    return np.asarray(quickly(mode(functools.partial(losses, inner)))(network()[0]))


@pytest.mark.parametrize(
    "outer, inner",
    [
        ("forward", "forward"),
        ("forward", "reverse"),
        ("reverse", "reverse"),
        ("reverse", "general"),
        ("reverse", "fused"),
    ],
)
def test_every_nesting_agrees(outer, inner):
    pairs = zip(gradients(outer, inner), gradients("reverse", "forward"), strict=True)
    for actual, expected in pairs:
        assert_close(actual, expected)
        # Only the last bias drops out of a derivative.
        assert np.flatnonzero(actual == 0).tolist() == [actual.size - 1]


def test_the_gradient_matches_finite_differences():
    vector, step = np.asarray(network()[0]), 1e-5
    loss = quickly(functools.partial(losses, "forward"))
    shifts = step * np.eye(vector.size)
    changes = [np.subtract(loss(vector + shift), loss(vector - shift)) for shift in shifts]
    for actual, expected in zip(
        gradients("reverse", "forward"), np.transpose(changes), strict=True
    ):
        assert_close(actual, expected / (2 * step), 1e-7)
