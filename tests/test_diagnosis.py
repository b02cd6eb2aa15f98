"""Parameters that cannot receive a gradient are named, with the operation responsible."""

import functools
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import pinn
from pinn import d
from pinn.system.checks.diagnosis import check_gradients, diagnose
from pinn.system.setup import set_up

KEY = jax.random.key(0)
LINE = pinn.Box(x=(0, 1))
PROBLEM = pinn.Problem(LINE, "u", lambda u, x: d(u, x, x) + 1, pinn.Dirichlet(u=0.0))


class Gated(eqx.Module):
    """`w` reaches the output through `gate(w, x)` alone."""

    w: jax.Array
    head: jax.Array
    gate: Callable = eqx.field(static=True)

    def __init__(self, gate):
        self.w, self.head, self.gate = jnp.array([0.3, -1.2, 2.1]), jnp.ones(()), gate

    def __call__(self, x):
        return self.head * jnp.sum(self.gate(self.w, x[0])) * jnp.sin(x)


class Chooser(eqx.Module):
    encoder: eqx.nn.MLP
    decoder: eqx.nn.Linear
    choose: Callable

    def __init__(self, choose):
        self.encoder = eqx.nn.MLP(1, 3, 3, 1, jnp.tanh, key=KEY)
        self.decoder, self.choose = eqx.nn.Linear(3, 1, key=KEY), choose

    def __call__(self, x):
        return self.decoder(self.choose(self.encoder(x)))


def hard(z):
    return jax.nn.one_hot(jnp.argmax(z), len(z))


def check(network, problem=PROBLEM, dtype="float64"):
    setup = set_up(problem, network, dtype)
    check_gradients(setup, setup.model(np.random.default_rng(0)))


@jax.custom_jvp
def straight_through(z):
    return jnp.round(z)


straight_through.defjvp(lambda z, dz: (jnp.round(z[0]), dz[0]))


@jax.custom_vjp
def backward_only(z):
    return jnp.round(z)


backward_only.defvjp(lambda z: (jnp.round(z), None), lambda _, g: (g,))


def halved(z):
    return lax.while_loop(lambda z: jnp.abs(z).max() > 0.1, lambda z: z / 2, z)


def on_host(z):
    like = jax.ShapeDtypeStruct(z.shape, z.dtype)
    return jax.pure_callback(np.sin, like, z, vmap_method="sequential")


def relayed(w, x, last=lambda z: z):
    """`w` needs three steps to travel through the carries."""
    start = (jnp.zeros(3),) * 3
    return lax.scan(lambda c, _: ((w, c[0], last(c[1])), None), start, None, 3)[0][2]


DEAD = {
    "argmax": [lambda w, x: hard(w * x), lambda w, x: hard(jax.nn.softmax(w))],
    "argmin": [lambda w, x: jnp.arange(3.0)[jnp.argmin(w)]],
    "argsort": [lambda w, x: jnp.argsort(w) * x],
    "round": [
        lambda w, x: jnp.round(w).astype(int),
        lambda w, x: jax.checkpoint(jax.jit(lambda w: jnp.round(w, 1)))(w),
        functools.partial(relayed, last=jnp.round),
        lambda w, x: lax.scan(lambda c, z: (c + jnp.round(z), z), x, w)[0],
    ],
    "floor": [lambda w, x: jnp.floor(w)],
    "floor_divide": [lambda w, x: w // 0.3],
    "ceil": [lambda w, x: lax.cond(x > 0, jnp.ceil, lambda w: 2 * jnp.ceil(w), w)],
    "sign": [lambda w, x: jax.nn.relu(jnp.sign(w))],
    "a comparison": [
        lambda w, x: jnp.where(w > x, 1.0, x),
        lambda w, x: lax.cond(w[0] > 0, jnp.sin, jnp.cos, x),
        lambda w, x: lax.while_loop(lambda z: z < w[2], lambda z: z + 1, x),
    ],
    "an integer cast": [lambda w, x: w.astype(int)],
    "a cast to bool": [lambda w, x: w.astype(bool)],
    "stop_gradient": [lambda w, x: lax.stop_gradient(w), lambda w, x: lax.stop_gradient(halved(w))],
    "unused": [lambda w, x: x, lambda w, x: jax.jit(lambda w, x: (w, x))(w, x)[1]],
}
ALIVE = {
    "softmax": lambda w, x: jax.nn.softmax(w)[0],
    "logsumexp": lambda w, x: jax.nn.logsumexp(w),
    "relu": lambda w, x: jax.nn.relu(w),
    "max": lambda w, x: w.max(),
    "sort": lambda w, x: jnp.sort(w)[0],
    "indexed by itself": lambda w, x: w[jnp.argmax(w)],
    "argmax of a coordinate": lambda w, x: w[jnp.argmax(jnp.stack([x, 1 - x]))],
    "where": lambda w, x: jnp.where(w > 0, w, 0),
    "custom_jvp": lambda w, x: straight_through(w * x),
    "custom_vjp": lambda w, x: backward_only(w),
    "straight through": lambda w, x: w + lax.stop_gradient(jnp.round(w) - w),
    "one branch": lambda w, x: lax.cond(x > 0, jnp.sin, jnp.round, w),
    "carries": relayed,
    "sequence": lambda w, x: lax.scan(lambda c, z: (z, c), x, w)[1],
    "fori_loop": lambda w, x: lax.fori_loop(0, 3, lambda i, z: z * w[i], x),
    "while_loop of a coordinate": lambda w, x: w * halved(x),
    "callback of a constant": lambda w, x: w * on_host(lax.stop_gradient(w)),
}


def gradient(module):
    return jax.jit(jax.grad(lambda m: m(jnp.array([0.4]))[0]))(module).w


@pytest.mark.parametrize("cause, gate", [(c, gate) for c in DEAD for gate in DEAD[c]])
def test_a_dead_parameter_is_named_with_its_cause(cause, gate):
    found = diagnose(PROBLEM, Gated(gate))
    assert (found.dead, found.trainable) == ({"w": cause}, ("head",))
    assert not gradient(Gated(gate)).any()


@pytest.mark.parametrize("gate", ALIVE.values(), ids=ALIVE)
def test_a_live_parameter_raises_no_alarm(gate):
    assert diagnose(PROBLEM, Gated(gate)).trainable == ("w", "head")
    assert gradient(Gated(gate)).any()


def test_a_gradient_that_starts_at_zero_raises_no_alarm():
    module = eqx.tree_at(lambda m: m.head, Gated(lambda w, x: w), jnp.zeros(()))
    assert not gradient(module).any()
    assert diagnose(PROBLEM, module).dead == {}


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_warning_names_paths_cause_and_fixes(dtype):
    message = r"(?s)encoder\.layers\[0\]\.weight, .*blocked by argmax.*softmax.*pinn\.freeze"
    with pytest.warns(pinn.ProblemWarning, match=message) as caught:
        check(Chooser(hard), dtype=dtype)
    assert "decoder" not in str(caught[0].message)
    check(Chooser(jax.nn.softmax), dtype=dtype)


def test_frozen_arrays_are_not_dead_and_wrappers_are_not_in_paths():
    network = pinn.nn.Physical(pinn.freeze(Chooser(hard), lambda n: n.encoder.layers[0]))
    found = diagnose(PROBLEM, network)
    assert found.frozen == ("encoder.layers[0].weight", "encoder.layers[0].bias")
    assert str(found).splitlines() == [
        "Diagnosis",
        "  trainable  decoder.weight, decoder.bias",
        "  frozen     encoder.layers[0].weight, encoder.layers[0].bias",
        "  dead       encoder.layers[1].weight, encoder.layers[1].bias (blocked by argmax)",
    ]
    check(pinn.freeze(Chooser(hard), lambda n: n.encoder))


def test_nothing_to_train_is_an_error():
    with pytest.raises(pinn.ProblemError, match=r"(?s)Nothing can train.*encoder.*argmax"):
        check(pinn.freeze(Chooser(hard), lambda n: n.decoder))
    with pytest.raises(pinn.ProblemError, match="Nothing can train.*no Unknown"):
        check(eqx.nn.Lambda(jnp.sin))


def test_unknowns_and_fields_are_followed_through_the_terms():
    def equation(u, v, x, a, b, c):
        return [d(jnp.round(a) * d(u, x), x) + b + jnp.sign(b), u - jax.jit(jnp.sign)(v) * (c > 0)]

    unknowns = {name: pinn.Unknown(1.2) for name in "abce"}
    problem = pinn.Problem(LINE, ["u", "v"], equation, pinn.Dirichlet(u=0.0), unknowns)
    found = diagnose(problem, {field: eqx.nn.Linear(1, 1, key=KEY) for field in "uv"})
    assert found.trainable == ("u: weight", "u: bias", "b")
    assert found.dead == {
        **{"v: weight": "sign", "v: bias": "sign"},
        **{"a": "round", "c": "a comparison", "e": "unused"},
    }


@pytest.mark.parametrize(
    "gate, message",
    [
        (lambda w, x: halved(w), r"gradient of w passes through lax\.while_loop.*lax\.scan"),
        (lambda w, x: on_host(w), r"pure_callback.*jax\.custom_jvp"),
        (lambda w, x: w * on_host(x), r"pure_callback.*jax\.custom_jvp"),
        (lambda w, x: backward_only(w * x), r"custom_vjp.*forward mode.*jax\.custom_jvp"),
    ],
)
def test_what_jax_cannot_differentiate_is_refused(gate, message):
    module = Gated(gate)
    with pytest.raises(pinn.ProblemError, match=f"network: .*{message}"):
        check(module)
    with pytest.raises((ValueError, TypeError, NotImplementedError)):
        jax.grad(lambda m: jax.jacfwd(m)(jnp.ones(1)).sum())(module)


def test_a_while_loop_in_a_term_is_refused():
    def relaxed(u, x):
        return d(u, x) - halved(u)

    with pytest.raises(pinn.ProblemError, match="relaxed: the gradient of u .*while_loop"):
        check(None, pinn.Problem(LINE, "u", relaxed, pinn.Dirichlet("x_min", u=1.0)))


def test_standard_layers_raise_no_alarm():
    class Standard(eqx.Module):
        layers: list

        def __call__(self, x):
            mlp, norm, gru, attention, drop, out = self.layers
            h = gru(norm(mlp(x)), jnp.zeros(4))[None]
            return out(drop(attention(h, h, h)[0]))

    layers = [
        eqx.nn.MLP(1, 4, 4, 1, eqx.nn.PReLU(), scan=True, key=KEY),
        eqx.nn.LayerNorm(4),
        eqx.nn.GRUCell(4, 4, key=KEY),
        eqx.nn.MultiheadAttention(1, 4, key=KEY),
        eqx.nn.Dropout(inference=True),
        eqx.nn.WeightNorm(eqx.nn.Linear(4, 1, key=KEY)),
    ]
    assert diagnose(PROBLEM, Standard(layers)).dead == {}


def test_library_networks_are_traced_only_for_a_users_activation(monkeypatch):
    found = diagnose(PROBLEM, pinn.nn.MLP(depth=1, activation=jnp.sign))
    assert found.dead == {"layers[0].weight": "sign", "layers[0].bias": "sign"}
    monkeypatch.delattr("pinn.system.checks.diagnosis.trace")
    for network in [None, pinn.nn.Siren(), pinn.nn.FourierFeatures(), pinn.nn.PirateNet()]:
        found = diagnose(PROBLEM, network)
        assert found.trainable and not found.dead
    assert found.frozen == ("waves.frequencies",)
