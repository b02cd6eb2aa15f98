"""One Adam step on 2D Poisson (tanh 4×64, 4,096 points, float32), against `trace(jax.hessian)`.

Both sides draw fresh points, take the gradient and update the weights. They run in turns, and the
median of each is reported.
"""

import time

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from truth import load

import pinn

INTERIOR, BOUNDARY, TURNS = 4096, 256, 7
network = eqx.nn.MLP(2, 1, 64, 4, jnp.tanh, dtype=jnp.float32, key=jax.random.key(0))
adam = optax.adam(1e-3)


def plain_loss(network, key):
    def residual(x):
        source = 2 * jnp.pi**2 * jnp.prod(jnp.sin(jnp.pi * x))
        return jnp.trace(jax.hessian(lambda x: network(x)[0])(x)) + source

    first, second = jax.random.split(key)
    inside = jax.random.uniform(first, (INTERIOR, 2), jnp.float32)
    along, side = jax.random.uniform(second, (BOUNDARY,), jnp.float32), np.arange(BOUNDARY) % 4
    end = (side % 2).astype("float32")
    edge = jnp.where(side[:, None] < 2, jnp.stack([along, end], 1), jnp.stack([end, along], 1))
    return jnp.mean(jax.vmap(residual)(inside) ** 2) + jnp.mean(jax.vmap(network)(edge) ** 2)


@eqx.filter_jit
def plain_step(network, state, key):
    updates, state = adam.update(eqx.filter_grad(plain_loss)(network, key), state)
    return eqx.apply_updates(network, updates), state


def time_plain(steps=5):
    model, state = network, adam.init(eqx.filter(network, eqx.is_array))
    start = time.perf_counter()
    for step in range(steps):
        model, state = plain_step(model, state, jax.random.key(step))
    jax.block_until_ready(state)
    return (time.perf_counter() - start) / steps


def time_solve(steps=100):
    """Through `solve`, so its bookkeeping between rounds is counted too."""
    history = pinn.solve(
        load("poisson").problem,
        network=network,
        optimizer=adam,
        sampler=pinn.Uniform(INTERIOR, BOUNDARY),
        dtype="float32",
        tol=None,
        max_steps=steps,
        progress=False,
    ).history
    return (history["time"][-1] - history["time"][0]) / steps


if __name__ == "__main__":
    times = np.array([(time_plain(), time_solve()) for _ in range(1 + TURNS)])[1:]
    plain, ours = 1e3 * np.median(times, axis=0)
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    print(f"trace(hessian): {plain:.1f} ms   pinn.solve: {ours:.1f} ms   ratio: {plain / ours:.1f}")
