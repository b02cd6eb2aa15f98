"""One Adam step on Poisson's equation (tanh 4×64, float32), as ratios measured in one run.

    python benchmarks/adam_step.py [--points N] [--dimensions 2 10 100] [--cpu-time]

Every side draws fresh points, takes the gradient and updates the weights, many steps to a call.
They run in turns, and the median of each is reported. `pinn` runs the rounds that `solve` runs.
folx is measured if it is installed. On a GPU, pass `--points 65536`.
"""

import argparse
import importlib.util
import math
import time

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

import pinn
from pinn.core.precision import precision
from pinn.system.sampling import host_uniforms
from pinn.system.setup import set_up
from pinn.system.state import State
from pinn.training.optimizers import Limit, gradient, stages_of

WIDTH, DEPTH, TURNS, SECONDS = 64, 4, 5, 0.3
FEWER = {2: 1, 10: 4, 100: 16}  # points than in two dimensions
ADAM = optax.adam(1e-3)


def network_for(size):
    return eqx.nn.MLP(size, 1, WIDTH, DEPTH, jnp.tanh, dtype=jnp.float32, key=jax.random.key(0))


def source(x):
    return jnp.pi**2 * jnp.sin(jnp.pi * x).sum()


def by_hessian(function, x):
    return jnp.trace(jax.hessian(function)(x))


def by_folx(function, x):
    import folx

    return folx.forward_laplacian(function)(x).laplacian


def plain(laplacian, size, points):
    """The loop that one would write by hand. Returns a function that takes so many steps."""
    weights, rest = eqx.partition(network_for(size), eqx.is_array)

    def loss(weights, key):
        network, edge = eqx.combine(weights, rest), points // 16
        x = jax.random.uniform(key, (points + edge, size), jnp.float32)
        face = np.arange(edge)[:, None] % (2 * size)
        walls = jnp.where(face // 2 == np.arange(size), (face % 2).astype("float32"), x[:edge])
        inside = jax.vmap(lambda x: laplacian(lambda x: network(x)[0], x) + source(x))(x[edge:])
        return jnp.mean(inside**2) + jnp.mean(jax.vmap(network)(walls) ** 2)

    def step(number, carry):
        weights, state = carry
        updates, state = ADAM.update(jax.grad(loss)(weights, jax.random.key(number)), state)
        return optax.apply_updates(weights, updates), state

    run = jax.jit(lambda steps, carry: jax.lax.fori_loop(0, steps, step, carry))
    start = weights, ADAM.init(weights)
    return lambda steps: jax.block_until_ready(run(steps, start))


class Ours:
    def __init__(self, size, points):
        problem = pinn.Problem(
            pinn.Box(x=[(0, 1)] * size),
            ["u"],
            [lambda u, x: pinn.laplacian(u) + source(x)],
            [pinn.Dirichlet(u=0.0)],
        )
        random = np.random.default_rng(0)
        (stage,) = stages_of(ADAM, pinn.Uniform(points, points // 16))
        setup = set_up(problem, network_for(size), "float32")
        model = setup.model(random)
        self.optimizer, self.random = stage.optimizer, random
        plan = self.optimizer.plan(setup, stage.sampler, model)
        self.state = State.of(setup, model, plan, random)
        self.memory = self.optimizer.init(random)

    def __call__(self, steps):
        evaluator, vector = self.state.evaluator, self.state.vector
        while steps:
            done, self.memory = self.optimizer.advance(
                self.memory, evaluator, vector, Limit(steps, math.inf), self.random
            )
            steps -= done.steps

    def footprint(self):
        """Bytes: the compiled step's temporaries, and the points with their tags and weights."""
        evaluator, method, carry = self.state.evaluator, self.optimizer._method, self.memory.carry
        fixed = evaluator.objective, evaluator.skeleton, evaluator.plan, self.memory.seed
        carry = carry._replace(state=gradient._start(method, carry.arrays))
        rest = np.float32(1), np.zeros(2, "int32"), carry
        program = gradient._run.lower(method, *fixed, *rest).compile()
        batch = evaluator.plan.draw(host_uniforms(np.random.default_rng(0), "float32")).batch
        points = sum(array.nbytes for array in jax.tree.leaves(batch))
        return np.array([program.memory_analysis().temp_size_in_bytes, points])


def products(size):
    """Square matrix products, as a function that takes so many, and the operations of one."""
    matrix = jnp.full((size, size), 1 / size, jnp.float32)
    run = jax.jit(lambda steps, a: jax.lax.fori_loop(0, steps, lambda _, b: b @ a, a))
    return (lambda steps: run(steps, matrix).block_until_ready()), 2 * size**3


def operations(size, points):
    """Of the hidden layers: value, gradient and Laplacian, once forward and twice backward."""
    return 3 * 2 * WIDTH**2 * (DEPTH - 1) * (points * (size + 2) + points // 16)


def race(clock, **runners):
    """Seconds per step, by name."""

    def pace(run, steps):
        start = clock()
        run(steps)
        return (clock() - start) / steps

    counts = {}
    for name, run in runners.items():
        run(1)  # compiles
        counts[name] = math.ceil(SECONDS / max(pace(run, 2), 1e-5))
    turns = [[pace(run, counts[name]) for name, run in runners.items()] for _ in range(TURNS)]
    return dict(zip(runners, np.median(turns, axis=0), strict=True))


def report(size, points, clock):
    gemm, work = products(1024 if jax.default_backend() == "cpu" else 8192)
    runners = {"pinn": Ours(size, points), "gemm": gemm, "hessian": plain(by_hessian, size, points)}
    if importlib.util.find_spec("folx"):
        runners["folx"] = plain(by_folx, size, points)
    if size == 2:
        runners["tenfold"] = Ours(size, 10 * points)
    times = race(clock, **runners)
    ours, rate = times["pinn"], work / times["gemm"]
    print(f"\n{size} dimensions, {points:,} points: {1e3 * ours:.2f} ms a step")
    floor = operations(size, points) / rate
    print(f"  {ours / floor:.2f}× its matrix products at {rate / 1e9:,.0f} GFLOP/s")
    for name in [name for name in ("hessian", "folx") if name in times]:
        print(f"  {times[name] / ours:.1f}× faster than {name} ({1e3 * times[name]:.1f} ms)")
    if "tenfold" in times:
        working, held = (runners["tenfold"].footprint() - runners["pinn"].footprint()) / 2**20
        print(f"  ten times the points: {times['tenfold'] / ours:.1f}× the time")
        print(f"  and {working:.2f} MiB more working memory, where the points add {held:.2f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=int, default=4096, help="in 2D; 1/4 in 10D, 1/16 in 100D")
    parser.add_argument("--dimensions", type=int, nargs="+", choices=FEWER, default=list(FEWER))
    parser.add_argument("--cpu-time", action="store_true", help="for one core of a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    with precision("float32"):
        for size in options.dimensions:
            report(size, max(16, options.points // FEWER[size]), clock)
