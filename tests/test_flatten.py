"""`flatten` round-trips any model, and holds exactly what trains."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, quickly

import pinn
from pinn.core.trainable import Skeleton, pack, partition

KEY = jax.random.key(0)
X = np.array([0.3, -0.7])


def mlp():
    return eqx.nn.MLP(2, 1, 3, 1, jnp.tanh, key=KEY)


def assortment():
    random = np.random.default_rng(0)
    return {
        "double": jnp.asarray(random.normal(size=(2, 3))),
        "single": jnp.asarray(random.normal(size=4), jnp.float32),
        "half": jnp.asarray(random.normal(size=2), jnp.bfloat16),
        "complex": jnp.asarray([1 / 3 + 2j, -1j / 7], jnp.complex64),
        "scalars": (jnp.asarray(0.1), jnp.asarray(0.1 + 0.2j)),
        "empty": jnp.zeros((0, 2)),
        "left alone": [jnp.arange(3) + 2**60, jnp.array([True]), KEY, 0.5, "text", jnp.sin, None],
        "frozen": pinn.freeze(mlp(), lambda n: n.layers[0]),
    }


@pytest.mark.parametrize("convert", [jnp.asarray, np.asarray])
def test_round_trip(convert):
    model = assortment()
    vector, rebuild = pinn.flatten(model)
    assert (vector.shape, vector.dtype) == ((6 + 4 + 2 + 4 + 3 + 4,), np.float64)
    rebuilt = rebuild(convert(vector))
    assert eqx.tree_equal(rebuilt, model, typematch=True)
    np.testing.assert_array_equal(pack(model)[0], vector)


def test_only_what_trains_changes():
    model = assortment()
    vector, rebuild = pinn.flatten(model)
    moved = rebuild(np.asarray(vector) + 1)
    before, after = (jax.tree.leaves(partition(each)[1]) for each in (model, moved))
    assert len(before) >= 8 and all(a is b for a, b in zip(before, after, strict=True))
    assert_close(moved["double"], model["double"] + 1)
    assert_close(moved["scalars"][1], 1.1 + 1.2j)


def test_the_rebuilt_model_does_not_share_memory_with_the_vector():
    vector, rebuild = np.zeros(64), pinn.flatten(jnp.ones(64))[1]
    rebuilt = rebuild(vector)
    vector += 1  # as SciPy's optimisers do
    assert not np.asarray(rebuilt).any()


def test_a_model_with_nothing_to_train():
    vector, rebuild = pinn.flatten({"count": 3})
    assert (vector.shape, rebuild(vector)) == ((0,), {"count": 3})


def test_float32_stays_float32():
    assert pinn.flatten(eqx.nn.Linear(2, 1, dtype=jnp.float32, key=KEY))[0].dtype == np.float32


def test_a_vector_of_the_wrong_size_is_refused():
    with pytest.raises(ValueError, match=r"shape \(13,\), not \(12,\)"):
        pinn.flatten(mlp())[1](np.zeros(12))


@pytest.mark.parametrize("where", [None, lambda n: n.layers[0].bias])
def test_gradients_by_the_vector_equal_those_by_the_pytree(where):
    model = pinn.freeze(mlp(), where) if where else mlp()
    vector, rebuild = pinn.flatten(model)

    def loss(model):
        return (jax.jacfwd(model)(X) ** 2).sum() + model(X)[0]

    flat = quickly(jax.grad(lambda vector: loss(rebuild(vector))))(vector)
    arrays, rest = eqx.partition(model, eqx.is_array)
    by_tree = quickly(jax.grad(lambda arrays: loss(eqx.combine(arrays, rest))))(arrays)
    assert np.asarray(flat).all()
    assert_close(flat, pinn.flatten(eqx.combine(by_tree, rest))[0])
    assert not where or not where(by_tree.network).any()


def test_the_gradient_of_a_complex_array_is_by_its_real_and_imaginary_parts():
    vector, rebuild = pinn.flatten(jnp.array([1 + 2j, 3 - 4j]))
    assert_close(jax.grad(lambda v: (abs(rebuild(v)) ** 2).sum())(vector), [2, 6, 4, -8])


def test_a_skeleton_is_an_argument_of_jit():
    traces = []

    @jax.jit
    def output(skeleton, vector):
        traces.append(skeleton)
        return skeleton.rebuild(vector)(X)

    for seed in range(2):
        model = pinn.freeze(eqx.nn.Linear(2, 1, key=jax.random.key(seed)), lambda n: n.bias)
        assert_close(output(Skeleton.of(model)[1], pack(model)[0]), model(X))
    assert len(traces) == 1


def test_freezing_accumulates_and_passes_through_wrappers_and_factories():
    def size(model):
        return pinn.flatten(model)[0].size

    once = pinn.freeze(mlp(), lambda n: [n.layers[0].weight, n.layers[1].bias])
    assert size(once) == 13 - 7
    assert size(pinn.freeze(once, lambda n: n.layers[0])) == 3
    assert size([once, pinn.freeze(eqx.nn.Sequential([once, mlp()]), lambda n: n.layers[1])]) == 12
    assert size(pinn.freeze(pinn.nn.Physical(mlp()), lambda n: n.network.layers[0])) == 4
    assert size(pinn.freeze(pinn.nn.MLP(3, 1), lambda n: n.layers[0])(2, 1, KEY)) == 4
    assert size(pinn.nn.FourierFeatures(4, 1)(2, 1, KEY)) == 20 + 5


@pytest.mark.parametrize(
    "where, message", [(lambda n: n.layer, "selector failed"), (lambda n: n.depth, "no array")]
)
def test_a_bad_selector_is_refused(where, message):
    with pytest.raises(pinn.ProblemError, match=f"freeze: .*{message}"):
        pinn.freeze(mlp(), where)
