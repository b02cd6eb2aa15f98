"""A network from the positions of members to their modes, of which the hidden layers are kept.

It finds the few nonlinear functions of a position that matter, such as the time at which a front
arrives. In those a kernel needs far fewer members.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np

Layers = tuple[tuple[np.ndarray, np.ndarray], ...]  # a weight and a bias each

WIDTH, DEPTH, MODES = 96, 3, 128
BATCH, STEPS, MOST_STEPS = 64, 12, 40_000  # the second for each member
RATE, DECAY, WARM_UP = 6e-3, 0.03, 300


def hidden(layers: Layers, positions: np.ndarray) -> np.ndarray:
    """The last layer, which is empty if there are none."""
    for weight, bias in layers:
        positions = positions @ weight + bias
        positions *= (1 + np.tanh(positions / 2)) / 2  # SiLU
    return positions if layers else positions[:, :0]


def trained(positions: np.ndarray, values: np.ndarray, random: np.random.Generator) -> Layers:
    """By AdamW in single precision, on what an affine fit leaves."""
    table, values = np.c_[np.ones(len(positions)), positions], values[:, :MODES]
    values = values - table @ np.linalg.lstsq(table, values, 1e-3)[0]
    values /= np.sqrt((values**2).sum(axis=1).mean()).clip(1e-300)
    sizes = itertools.pairwise([positions.shape[1], *[WIDTH] * DEPTH, values.shape[1]])
    gains = [
        2.0,
        *[1.5 / WIDTH**0.5] * (DEPTH - 1),
        0.1 / WIDTH**0.5,
    ]  # a position has a norm of one
    layers = [
        (gain * random.normal(size=shape), np.zeros(shape[1]))
        for shape, gain in zip(sizes, gains, strict=True)
    ]
    steps = min(STEPS * len(values), MOST_STEPS)
    given = jax.tree.map(lambda own: own.astype(np.float32), (layers, positions, values))
    found = _descended(*given, random.integers(len(values), size=(steps, BATCH), dtype=np.int32))
    return tuple(jax.tree.map(functools.partial(np.asarray, dtype=float), found[:-1]))


@jax.jit
def _descended(layers: Layers, inputs: jax.Array, values: jax.Array, batches: jax.Array) -> Layers:
    import optax  # slow to import

    schedule = optax.warmup_cosine_decay_schedule(0, RATE, WARM_UP, len(batches))
    optimizer = optax.adamw(schedule, b2=0.99, weight_decay=DECAY)

    def loss(layers: Layers, batch: jax.Array) -> jax.Array:
        units = inputs[batch]
        for weight, bias in layers[:-1]:
            units = jax.nn.silu(units @ weight + bias)
        misses = units @ layers[-1][0] + layers[-1][1] - values[batch]
        return jnp.sqrt((misses**2).sum(axis=1) + 1e-12).mean()

    def step(carried: optax.Params, batch: jax.Array) -> tuple[optax.Params, None]:
        layers, state = carried
        updates, state = optimizer.update(jax.grad(loss)(layers, batch), state, layers)
        return (optax.apply_updates(layers, updates), state), None

    return jax.lax.scan(step, (layers, optimizer.init(layers)), batches)[0][0]
