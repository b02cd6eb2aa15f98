"""Dirichlet conditions that are built into the network."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, quickly

import pinn
from pinn import Ball, Box, Dirichlet, Field, Polygon, Time, laplacian
from pinn.analysis.exact import exact_formulas
from pinn.core.trainable import pack
from pinn.notation.expression import LAPLACIAN
from pinn.notation.jets import general_jet
from pinn.spaces.deep import Deep
from pinn.system.setup import set_up
from pinn.training.starts import continued

SQUARE, DISC = Box(x=(-1, 1), y=(-1, 1)), Ball(x=0, y=0, radius=1)
HOLED = SQUARE - Ball(x=0.2, y=0, radius=0.3, name="hole")
SIDES = ["x_min", "x_max", "y_min", "y_max"]
RANDOM = np.random.default_rng(0)


def poisson(domain, conditions, field="u", **parameters):
    return pinn.Problem(domain, [field], [lambda u: laplacian(u) - 1], conditions, parameters)


def exact(where=None, **values):
    return Dirichlet(where, exact=True, **values)


def wave(x, y):
    return jnp.sin(3 * x + y) + x**2.0


def built(problem):
    return set_up(problem, Deep(8, amplitude=1.0), "float64").model(RANDOM)


def on(problem, where):
    return problem.domain.boundary(where).spread(200, len(problem.inputs))[0]


@pytest.mark.parametrize(
    ("domain", "values"),
    [
        (SQUARE, [(None, lambda x, y: jnp.log(x**2 + y**2))]),  # only the sides' values are used
        (SQUARE, [(["x_min"], lambda x, y: 1 + y), (["y_min", "y_max"], lambda x, y: -x * y - x)]),
        (DISC, [(None, wave)]),
        (Polygon([(0, 0), (2, 0.5), (1.5, 2), (-0.5, 1)]), [(None, wave)]),
        (HOLED, [(["hole"], lambda x, y: y / jnp.sqrt((x - 0.2) ** 2 + y**2)), (SIDES, wave)]),
    ],
)
def test_the_lift_has_the_values_and_the_gate_vanishes_only_there(domain, values):
    problem = poisson(domain, [exact(where, u=g) for where, g in values])
    found = exact_formulas(problem)["u"]
    formula = quickly(jax.vmap(lambda point: found(point)))
    for where, g in values:
        lift, gate = formula(points := on(problem, where))
        assert_close(lift[:, 0], quickly(g)(*points.T), 1e-13)
        assert np.abs(gate).max() < 1e-13
    gate = formula(domain.interior().spread(200, 2)[0])[1]
    assert gate.min() > 0 and 0.8 < gate.max() < 1.05


def test_vector_and_complex_fields_in_time_beside_a_free_one():
    problem = pinn.Problem(
        Box(x=[(0, 1), (2, 3)]) * Time(t=(0, 2)),
        ["p", Field("v", shape=(2,)), Field("z", complex=True)],
        [lambda p, v, z: [laplacian(p), laplacian(v), laplacian(z)]],
        [exact(v=lambda x, t, a: a * x * t, z=lambda x, t: jnp.exp(1j * (x @ x - t)))],
        {"a": 3.0},
    )
    model, points = built(problem), on(problem, None)
    x, t = points[:, :2], points[:, 2:]
    z = np.exp(1j * ((x**2).sum(axis=1, keepdims=True) - t))
    assert_close(quickly(jax.vmap(model))(points)[:, 1:], np.hstack([3 * x * t, z.real, z.imag]))


def test_the_engines_agree_and_nothing_more_trains():
    model = built(poisson(HOLED, [exact("hole", u=1.0), exact(SIDES, u=wave)]))
    orders, point = [(), (0,), (0, 1), LAPLACIAN], np.array([-0.6, 0.4])
    assert model.engine == "fused"
    fused = quickly(lambda p: model.jet(p, orders))(point)
    assert_close(fused, quickly(lambda p: general_jet(model, p, orders, (0, 1)))(point), 1e-11)
    assert pack(model)[0].size == pack(model.networks["u"])[0].size


def test_a_start_takes_the_new_values_or_none():
    def stated(a, is_exact=True):
        return poisson(Box(x=(0, 1)), Dirichlet(u=lambda x, a: a * x, exact=is_exact), a=a)

    model = continued(stated(5.0), built(stated(2.0)), "float64")[1]
    assert_close(quickly(jax.vmap(model))(np.array([[0.0], [1.0]]))[:, 0], [0, 5])
    assert not continued(stated(5.0, False), model, "float64")[1].branches[0].pins


def test_a_solve_with_a_module_of_ones_own():
    class Bumps(eqx.Module):
        weights: jax.Array

        def __call__(self, x):
            return self.weights @ jnp.cos(jnp.arange(8) * (x[0] + 2) / 3)

    conditions = [exact("x_min", u=300.0), exact("x_max", u=310.0)]
    problem = pinn.Problem(Box(x=(0, 2)), "u", lambda u: laplacian(u) - u + 300, conditions)
    solution = pinn.solve(problem, network=Bumps(jnp.zeros(8)), max_steps=40, progress=False)
    x = np.linspace(0, 2, 9)
    assert solution.converged
    assert_close(solution(x=x)["u"] - 300, 10 * np.sinh(x) / np.sinh(2), 1e-4)
    assert_close(solution(x=x[[0, -1]])["u"], [300, 310], 1e-15)


L_SHAPE = Polygon([(0, 0), (1, 0), (1, -1), (-1, -1), (-1, 1), (0, 1)])
ROUND = Polygon([(np.cos(a), np.sin(a)) for a in np.arange(40) * np.pi / 20])


@pytest.mark.parametrize(
    ("domain", "conditions", "cause"),
    [
        (SQUARE, [exact("y_max", u=1.0), exact("x_min", u=0.0)], "agree at corners"),
        (SQUARE, exact(lambda x, y: (y > 0.999) & (x < 0), u=0.0), "piece of a side"),
        (SQUARE, exact(u=lambda x: jnp.where(x > 0, x, 0)), "not known to be smooth"),
        (SQUARE, exact(u=lambda x: jnp.abs(x - 0.3)), "has a kink"),
        (SQUARE, exact(u=lambda x: jnp.tanh(1e6 * x)), "too steep"),
        (SQUARE, exact(u=lambda k: k), "Unknown k"),
        (SQUARE, exact(u=lambda u: u**2), "field u"),
        (SQUARE, exact(u=lambda normal: normal[0]), "normal"),
        (SQUARE, [exact(u=lambda x: x**2), pinn.Periodic("x")], "periodic in x"),
        (DISC, exact(u=lambda x, y: jnp.log((x - 0.1) ** 2 + y**2)), "singular"),
        (DISC, exact(u=lambda x, y: jnp.sqrt(x**2 + y**2 + 1e-12)), "singular"),
        (L_SHAPE, exact(u=0.0), "re-entrant"),
        (ROUND, exact(u=0.0), "more than 16"),
    ],
)
def test_what_cannot_be_exact_is_refused(domain, conditions, cause):
    with pytest.raises(pinn.ProblemError, match=f"cannot be made exact.*{cause}.*Drop exact"):
        exact_formulas(poisson(domain, conditions, k=pinn.Unknown(1.0)))


def test_a_wall_that_runs_on_as_an_interface_is_refused():
    base = Box(x=(-1, 1), y=(-1, 0), name="base")
    domain, field = base | Box(x=(-1, 0), y=(0, 1)), Field("u", where=base)
    with pytest.raises(pinn.ProblemError, match="piece of a side"):
        exact_formulas(poisson(domain, exact("base.y_max", u=0.0), field))


def test_bounds_and_other_conditions_are_refused():
    with pytest.raises(pinn.ProblemError, match="has bounds"):
        exact_formulas(poisson(SQUARE, exact(u=1.0), Field("u", bounds=(0, None))))
    with pytest.raises(pinn.ProblemError, match="Neumann cannot be built"):
        pinn.Neumann(u=0.0, exact=True)


def test_the_low_road_in_float32_keeps_the_values_whatever_the_weights():
    problem = poisson(Box(x=(0, 1)), exact(u=lambda x: 2 + x))
    model, loss = pinn.loss(problem, pinn.nn.MLP(width=4), dtype="float32")
    model = jax.tree.map(lambda leaf: leaf + 0.5, model)
    assert jax.eval_shape(loss, model, jax.random.key(0)).dtype == "float32"
    assert_close(quickly(jax.vmap(model.whole))(np.array([[0.0], [1.0]]))[:, 0], [2, 3], 1e-6)
