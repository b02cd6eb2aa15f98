"""Many dimensions: stacked derivatives, programs of constant size, and the sampled Laplacian."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, quickly

import pinn
from pinn import nn
from pinn.core.trainable import Skeleton
from pinn.notation.expression import LAPLACIAN
from pinn.notation.jets import fused_jet, general_jet, of_point, sampled
from pinn.notation.jets.taylor import concatenate, elementwise
from pinn.problem.lowering import lower
from pinn.system import batch_loss
from pinn.system.sampling import Plan, host_uniforms
from pinn.system.setup import set_up

KEY = jax.random.key(0)


def poisson(size, equation=lambda u, x: pinn.laplacian(u) - jnp.sin(x).sum()):
    return pinn.Problem(pinn.Box(x=[(0, 1)] * size), "u", equation, pinn.Dirichlet(u=0.0))


def test_stacked_derivatives_match_jax():
    network, space = nn.MLP(4, 2)(8, 2, KEY), (0, 1, 2, 4, 5)  # axis 3 is time
    point = np.random.default_rng(0).uniform(size=6)

    def function(x):
        wall = of_point(lambda p: jnp.stack([p @ p, jnp.sin(p).prod()]), x)
        return network(concatenate([x, wall])) * elementwise(jnp.cos, wall) + wall

    orders = [(), LAPLACIAN, (0,), (3,), (5,), (4, 4), (1, 3), (3, 4), (0, 5), (2, 2, 3), (1, 1, 1)]
    jets = quickly(lambda x: [f(function, x, orders, space) for f in (fused_jet, general_jet)])
    first = jax.jacfwd(function)
    tensors = quickly(lambda x: [function(x), first(x), *(jax.jacfwd(first)(x),)])(point)
    for order, fused, general in zip(orders, *jets(point), strict=True):
        assert_close(fused, general, 1e-11)
        if order == LAPLACIAN:
            assert_close(fused, sum(tensors[2][:, a, a] for a in space), 1e-11)
        elif len(order) < 3:
            assert_close(fused, tensors[len(order)][:, *order], 1e-11)


@pytest.mark.parametrize("engine", ["fused", "general"])
def test_the_program_of_a_laplacian_does_not_grow_with_the_dimension(engine):
    def network(m, n, key):
        mlp = eqx.nn.MLP(m, n, 4, 1, jnp.tanh, key=key)
        return mlp if engine == "fused" else eqx.nn.Sequential([mlp])

    def length(size):
        setup = set_up(poisson(size), network, "float64")
        model, objective = setup.model(np.random.default_rng(0)), setup.objective()
        assert model.engine == engine
        return len(jax.make_jaxpr(lambda x: objective.at(0, model, x, x))(np.zeros(size)).eqns)

    assert length(5) == length(40)


def test_a_vector_coordinate_keeps_its_place_among_the_others():
    domain = pinn.Box(s=(0, 1), x=[(0, 1)] * 20)
    problem = pinn.Problem(domain, "u", lambda u, s, x: [x - u, jnp.stack([x[1], s]), x[::-1]])
    (group,) = lower(problem).groups
    point = np.arange(21.0)
    (rows,) = group.expression(point, point, {}, lambda *_: 0.5)
    assert_close(rows, np.r_[point[1:] - 0.5, 2, 0, point[:0:-1]])


def setting(problem, points):
    setup, random = set_up(problem, nn.MLP(4, 1, frequency=2), "float64"), np.random.default_rng(0)
    model = setup.model(random)
    plan = Plan.of(setup.system.groups, pinn.Uniform(points, 5), points, 16, "float64")
    arrays, skeleton = Skeleton.of(model)
    return setup.objective(), skeleton, arrays, plan.draw(host_uniforms(random, "float64")).batch


def flat(tree):
    return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def test_chunks_count_every_point_once(monkeypatch):
    monkeypatch.setattr(batch_loss, "CPU_CHUNK", 0)  # 39 slots then make five chunks of eight
    objective, skeleton, arrays, batch = setting(poisson(2), 37)

    def whole(arrays):
        rows = jax.vmap(lambda b: objective.residuals(skeleton.join(arrays), b))(batch)
        return sum((each**2).sum() for each in rows)

    def both(arrays):
        chunked = batch_loss.batch_gradient(objective, skeleton, arrays, batch)
        return flat(chunked), flat(jax.value_and_grad(whole)(arrays))

    assert_close(*quickly(both)(arrays), 1e-12)


def test_the_sampled_loss_and_its_gradient_are_unbiased(monkeypatch):
    monkeypatch.setattr(batch_loss, "MOST_EXACT", 4)
    monkeypatch.setattr(sampled, "DIRECTIONS", 2)
    problem = pinn.Problem(
        pinn.Box(x=[(0, 1)] * 6) * pinn.Time(t=(0, 1)),
        "u",
        lambda u, x, t: pinn.laplacian(u) - pinn.d(u, t) + pinn.grad(u) @ x * u,
    )
    objective, skeleton, arrays, batch = setting(problem, 4)

    def gradient(key):
        return flat(batch_loss.batch_gradient(objective, skeleton, arrays, batch, key))

    exact, draws = quickly(lambda keys: (gradient(None), jax.lax.map(gradient, keys)))(
        jax.random.split(KEY, 4000)
    )
    draws = np.asarray(draws)
    margin = 4.5 * draws.std(axis=0) / np.sqrt(len(draws))
    assert (np.abs(draws.mean(axis=0) - exact) <= margin + 1e-14).all()
    assert draws[:, 0].std() > exact[0]  # so noisy that squaring one estimate would be far off


def test_a_divergence_reads_no_mixed_derivatives():
    def flux(u, x):
        return -(1 + x @ x) * pinn.grad(u) + x * u - pinn.grad(u**2) / jnp.exp(u)

    def field(x):
        return jnp.sin(x @ jnp.arange(1.0, 6))

    def by_hand(x):
        slope = jax.grad(field)(x)
        return -(1 + x @ x) * slope + x * field(x) - 2 * field(x) * slope / jnp.exp(field(x))

    def both(x):
        (rows,) = expression(x, x, {}, lambda _, __, o: general_jet(field, x, [o], range(5))[0])
        return rows[0], jnp.trace(jax.jacfwd(by_hand)(x))

    expression = lower(poisson(5, lambda u, x: pinn.div(flux(u, x)))).groups[0].expression
    assert LAPLACIAN in expression.orders and all(len(set(o)) < 2 for o in expression.orders)
    assert_close(*quickly(both)(np.linspace(0.1, 0.9, 5)), 1e-11)


def test_trends_bend_along_every_axis_on_both_engines():
    random = np.random.default_rng(0)
    network = dataclasses.replace(nn.MLP(2, 2)(6, 2, KEY), trends=random.normal(size=(3, 2, 6)))
    orders = [(), (4,), LAPLACIAN]

    def jets(x):
        engines = [f(network, x, orders, range(6)) for f in (fused_jet, general_jet)]
        return *engines, jax.hessian(lambda x: network(x))(x)[0]

    fused, general, hessian = quickly(jets)(random.uniform(-1, 1, 6))
    assert_close(fused, general, 1e-11)
    assert np.linalg.matrix_rank(hessian) == 6  # two units alone would give two
