"""The fused engine equals the general one to rounding, and is chosen wherever it applies."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import Waves, assert_close, quickly, stepwise

import pinn
from pinn import Field, d, nn
from pinn.notation.expression import LAPLACIAN
from pinn.notation.jets import general_jet
from pinn.spaces.deep import Deep
from pinn.system.setup import set_up

KEY = jax.random.key(0)
SLAB = pinn.Box(x=(-1, 2), y=(0, 0.5)) * pinn.Time(t=(1, 3))
POINT = np.array([0.3, 0.4, 1.7])


def state(fields=("u", "v"), *conditions):
    return pinn.Problem(SLAB, fields, lambda u, v, t: [d(u, t) - 3, d(v, t) - u], conditions)


PLAIN = state()
PERIODIC = state(["u", "v"], pinn.Periodic("x"))
BOUNDED = state([Field("u", bounds=(0, None)), Field("v", bounds=(-1, 2))])
UNEVEN = state([Field("u", of=["y", "t"], bounds=(None, 4)), "v"], pinn.Periodic("y", "v"))


class Swish(eqx.Module):
    slope: jax.Array

    def __call__(self, z):
        return z * jax.nn.sigmoid(self.slope * z)


def mlp(activation=jnp.tanh, depth=1, **options):
    return lambda m, n, key: eqx.nn.MLP(m, n, 4, depth, activation, key=key, **options)


def model_of(problem, network, seed=0):
    """With every trainable number moved, so that no path starts switched off."""
    random = np.random.default_rng(seed)
    vector, rebuild = pinn.flatten(set_up(problem, network, "float64").model(random))
    return rebuild(np.asarray(vector) + 0.3 * random.normal(size=vector.size))


def on_general_engine(model):
    """The same model, in a module that the fused engine does not know."""

    def hidden(network):
        if isinstance(network, nn.Physical):
            return nn.Physical(hidden(network.network))
        return eqx.nn.Sequential([eqx.nn.Lambda(network)])

    branches = tuple(dataclasses.replace(b, network=hidden(b.network)) for b in model.branches)
    return dataclasses.replace(model, branches=branches)


def jet_and_gradient(model, orders, weights):
    """The gradient is by every array of the networks, frozen or not."""
    networks, rest = eqx.partition([b.network for b in model.branches], eqx.is_inexact_array)

    def loss(networks):
        whole = eqx.combine(networks, rest)
        varied = eqx.tree_at(lambda m: [b.network for b in m.branches], model, whole)
        jet = jnp.stack(varied.jet(jnp.asarray(POINT), orders))
        return (weights * jet).sum(), jet

    slopes, jet = stepwise(jax.grad(loss, has_aux=True))(networks)
    return np.asarray(jet), np.concatenate([np.ravel(s) for s in jax.tree.leaves(slopes)])


SMALL = nn.MLP(4, 1)
CASES = {  # problem, network, highest order
    "default": (PLAIN, Deep(4, 2), 4),
    "MLP": (PLAIN, nn.MLP(4, 1, activation=jax.nn.sigmoid), 4),
    "MLP, silu": (PLAIN, nn.MLP(4, 1, activation=jax.nn.silu), 3),
    "Siren": (PLAIN, nn.Siren(4, 2), 4),
    "FourierFeatures": (PLAIN, nn.FourierFeatures(4, 1), 4),
    "PirateNet": (PLAIN, nn.PirateNet(4), 4),
    "PirateNet, Laplacian": (PLAIN, nn.PirateNet(4), 2),
    "equinox": (PLAIN, mlp(depth=2), 4),
    "softplus": (PLAIN, mlp(jax.nn.softplus), 4),
    "gelu, no bias": (PLAIN, mlp(jax.nn.gelu, use_bias=False, use_final_bias=False), 3),
    "learnable": (PLAIN, mlp(Swish(jnp.ones(())), 2, final_activation=Swish(jnp.ones(()))), 2),
    "final activation": (PLAIN, mlp(jax.nn.relu, final_activation=jnp.exp), 2),
    "no hidden layer": (PLAIN, mlp(depth=0, final_activation=jnp.sin), 2),
    "scanned layers": (PLAIN, mlp(Swish(jnp.ones(())), 3, scan=True), 2),
    "periodic": (PERIODIC, SMALL, 4),
    "bounds": (BOUNDED, SMALL, 4),
    "a network per field": (UNEVEN, {"v": mlp(), "u": SMALL}, 2),
    "Physical": (PLAIN, nn.Physical(mlp()), 2),
    "freeze": (PLAIN, pinn.freeze(mlp(), lambda n: n.layers[0]), 2),
}


@pytest.mark.parametrize("seed, case", list(enumerate(CASES)), ids=CASES)
def test_the_engines_agree_in_values_and_parameter_gradients(seed, case):
    problem, network, degree = CASES[case]
    random = np.random.default_rng(seed)
    mixed = tuple(sorted([0, 2, *random.integers(3, size=degree - 2).tolist()]))
    orders = [(), mixed, LAPLACIAN] if degree == 2 else [(), mixed]
    weights = random.normal(size=(len(orders), 2))
    fused = model_of(problem, network, seed)
    general = on_general_engine(fused)
    assert (fused.engine, general.engine) == ("fused", "general")
    jet, slopes = jet_and_gradient(fused, orders, weights)
    expected_jet, expected_slopes = jet_and_gradient(general, orders, weights)
    for actual, expected in zip(jet, expected_jet, strict=True):
        assert_close(actual, expected, 1e-11)
    assert expected_slopes.any()
    assert_close(slopes, expected_slopes, 1e-11)


def test_every_derivative_to_fourth_order():
    orders = sorted({tuple(sorted(o)) for n in range(5) for o in np.ndindex((3,) * n)})
    model = model_of(PLAIN, nn.MLP(4, 2))
    fused = stepwise(model.jet)(POINT, orders)
    general = quickly(lambda x: on_general_engine(model).jet(x, orders))(POINT)
    assert len(fused) == 35
    for actual, expected in zip(fused, general, strict=True):
        assert_close(actual, expected, 1e-11)


def test_the_general_engine_matches_closed_forms():
    waves, orders = Waves(PLAIN), [(), (2,), (0, 1), LAPLACIAN, (0, 0, 2), (0, 1, 1, 2)]
    jet = quickly(lambda x: general_jet(waves, x, orders, (0, 1)))(POINT)
    assert_close(jet, [waves.derivative(POINT, *order) for order in orders])


def test_a_module_of_scalars():
    problem = pinn.Problem(pinn.Time(t=(0, 2)), "u", lambda u, t: d(u, t) + u, pinn.Initial(u=1))
    network = eqx.nn.MLP("scalar", "scalar", 3, 1, jnp.tanh, Swish(jnp.ones(())), key=KEY)
    model = model_of(problem, network)
    assert model.engine == "fused"
    jet, expected = quickly(
        lambda x: (model.jet(x, [(), (0, 0)]), [model(x), jax.hessian(model)(x).ravel()])
    )(POINT[:1])
    assert_close(jet, expected)


def test_periodicity_and_bounds_hold_by_construction():
    model = model_of(PERIODIC, SMALL)
    jet = quickly(lambda x: model.jet(x, [(), (0,), (0, 0, 0)]))
    assert_close(jet(np.array([-1, 0.4, 1.7])), jet(np.array([2, 0.4, 1.7])))
    points = np.random.default_rng(0).normal(size=(200, 3)) * 10
    u, v = np.asarray(quickly(jax.vmap(model_of(BOUNDED, SMALL)))(points)).T
    assert u.min() > 0 and v.min() > -1 and v.max() < 2


def test_unknown_modules_go_to_the_general_engine():
    class Doubled(eqx.nn.MLP):
        def __call__(self, x):
            return 2 * super().__call__(x)

    def normalised(network):
        return eqx.tree_at(lambda n: n.layers[0], network, replace_fn=eqx.nn.WeightNorm)

    for network in [
        Doubled(3, 2, 4, 1, key=KEY),
        normalised(mlp()(3, 2, KEY)),
        normalised(SMALL(3, 2, KEY)),
    ]:
        assert model_of(PLAIN, network).engine == "general"
    assert model_of(PLAIN, {"u": eqx.nn.Linear(3, 1, key=KEY)}).engine == "fused and general"


def test_an_activation_that_mixes_units_cannot_give_wrong_derivatives():
    model = model_of(PLAIN, nn.MLP(4, 1, activation=lambda z: z / (1 + jnp.sum(z**2))))
    jet, expected = quickly(lambda x: (model.jet(x, [(0,)]), jax.jacfwd(model)(x)))(POINT)
    assert_close(jet[0], expected[:, 0])
