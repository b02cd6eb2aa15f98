"""What only a GPU can show. On one, the other tests run there too."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from cases import XS, sagging, small_mlp, solve, true_error

import pinn
from pinn.core.devices import memory_advice

pytestmark = pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")


def test_a_solve_converges_on_the_gpu_with_an_honest_estimate():
    solution = solve(sagging(), tol=1e-6)
    assert solution.converged and true_error(solution) < 1e-6
    assert {d.platform for a in jax.tree.leaves(solution.network) for d in a.devices()} == {"gpu"}


def test_float32_products_keep_all_their_bits():
    network = eqx.nn.MLP(1, 1, 128, 3, jnp.tanh, dtype=jnp.float32, key=jax.random.key(0))
    options = {"network": network, "optimizer": optax.sgd(1), "tol": None, "max_steps": 0}
    single, double = (solve(sagging(), dtype=t, **options) for t in ("float32", "float64"))
    assert np.allclose(single(x=XS)["u"], double(x=XS)["u"], rtol=2e-6, atol=0)


def test_a_round_of_gauss_newton_reads_the_device_no_more_often_than_one_step(monkeypatch):
    reads, kind = [], type(jnp.zeros(1))
    value = kind._value
    monkeypatch.setattr(kind, "_value", property(lambda a: reads.append(1) or value.fget(a)))

    def count(steps):
        reads.clear()
        solve(sagging(), network=small_mlp(), tol=None, max_steps=steps)
        return len(reads)

    count(1)  # compiling reads too
    assert 0 < count(10) <= count(1)


def test_a_real_shortage_of_memory_gives_advice():
    with pytest.raises(MemoryError, match="smaller network"), memory_advice():
        jnp.ones(2**38).block_until_ready()


def test_adam_trains_on_the_gpu():
    adam, few = optax.adam(optax.cosine_decay_schedule(3e-2, 2000)), pinn.Uniform(64, 2)
    options = {"network": small_mlp(), "optimizer": adam, "sampler": few}
    assert true_error(solve(sagging(), tol=None, max_steps=2000, **options)) < 1e-2
