"""What users differentiate themselves keeps the solver's precision, in either of JAX's modes."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from cases import sagging, small_mlp, solve
from jax.extend.core import jaxprs_in_params

import pinn
from pinn.spaces.windows import Windows

FEW, KEY = pinn.Uniform(interior=16, boundary=2), jax.random.key(0)
FULL = {(jax.lax.Precision.HIGHEST,) * 2}


class Own(eqx.Module):
    inner: jax.Array
    outer: jax.Array

    def __call__(self, x):
        def layer(h, _):
            return jnp.tanh(self.inner @ h + x), None

        return self.outer @ jax.lax.scan(layer, jnp.ones(3), length=2)[0]


NETWORKS = {
    "default": None,
    "equinox": small_mlp(),
    "own": Own(jnp.linspace(-1, 1, 9).reshape(3, 3), jnp.ones((1, 3))),
}


def precisions(function, *arguments):
    """Of every matrix product."""

    def within(jaxpr):
        for step in jaxpr.eqns:
            if step.primitive.name == "dot_general":
                yield step.params["precision"]
            for inner in jaxprs_in_params(step.params):
                yield from within(inner)

    return set(within(jax.make_jaxpr(function)(*arguments).jaxpr))


@pytest.mark.parametrize("name", NETWORKS)
def test_the_loss_and_its_gradient_have_full_products(name):
    model, loss = pinn.loss(sagging(), NETWORKS[name], FEW, "float32")
    assert precisions(loss, model, KEY) == FULL
    assert precisions(jax.grad(loss), model, KEY) == FULL
    assert precisions(jax.grad(lambda model: model(0.5)[0]), model) == FULL


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_has_full_products_however_it_is_transformed(name):
    options = {"dtype": "float32", "tol": None, "max_steps": 0}
    model = solve(sagging(), network=NETWORKS[name], sampler=FEW, **options).network
    stacked = jax.tree.map(lambda a: jnp.stack([a, a]) if eqx.is_array(a) else a, model)
    windows = Windows(jnp.array([0, 0.5, 1], "float32"), stacked, 0)
    point = np.array([0.3], "float32")
    for network in [model] if name == "equinox" else [model, windows]:
        assert precisions(network, point) == FULL
        assert precisions(jax.vmap(jax.hessian(jax.jit(network))), point[None]) == FULL
        assert precisions(lambda x, network=network: network.jet(x, [(0, 0)]), point) == FULL


@jax.custom_jvp
def product(matrix, vector):
    return matrix @ vector


product.defjvps(lambda dm, _, m, v: dm @ v, lambda dv, _, m, v: m @ dv)


class Ruled(Own):
    def __call__(self, x):
        return product(self.outer, jnp.tanh(self.inner[0] * x))


def test_a_derivative_rule_of_ones_own_has_full_products():
    network = Ruled(NETWORKS["own"].inner, NETWORKS["own"].outer)
    model, loss = pinn.loss(sagging(), network, FEW, "float32")
    assert precisions(jax.grad(loss), model, KEY) == FULL
    assert precisions(jax.jit(jax.hessian(model.whole)), np.float32(0.3)) == FULL


def test_without_64_bits_a_loop_of_ones_own_trains_in_float32():
    with jax.enable_x64(False):
        model, loss = pinn.loss(sagging(), small_mlp(), FEW)
        adam = optax.adam(3e-2)

        def step(carry, _):
            value, slopes = jax.value_and_grad(loss)(carry[0], KEY)
            updates, state = adam.update(slopes, carry[1])
            return (optax.apply_updates(carry[0], updates), state), value

        values = jax.lax.scan(step, (model, adam.init(model)), length=300)[1]
        assert values.dtype == "float32" and values[-1] < values[0] / 10


def test_without_64_bits_a_loss_in_float64_says_what_to_change():
    model, loss = pinn.loss(sagging(), small_mlp(), FEW)
    assert loss(model, KEY).dtype == "float64"
    with jax.enable_x64(False), pytest.raises(pinn.ProblemError, match="JAX_ENABLE_X64=1"):
        jax.grad(loss)(model, KEY)
