"""JAX's operations change between versions. None may be lost or misjudged in silence."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend import core
from jax.interpreters import ad, batching, mlir
from numpy.testing import assert_allclose

import pinn
from pinn import Box, Dirichlet, d
from pinn.analysis.exact import exact_formulas
from pinn.core.precision import precision
from pinn.system.setup import set_up

LINE, X = Box(x=(0.1, 0.9)), np.linspace(0.1, 0.9, 5)


def primitive(name, function):
    """Stands for one that a later JAX adds."""
    new = core.Primitive(name)
    new.def_impl(function)
    new.def_abstract_eval(lambda x, **_: x)
    ad.primitive_jvps[new] = lambda xs, dxs, **options: (
        new.bind(*xs, **options),
        jax.jvp(lambda x: function(x, **options), tuple(xs), tuple(dxs))[1],
    )
    batching.defvectorized(new)
    mlir.register_lowering(new, mlir.lower_fun(function, multiple_results=False))
    return new.bind


def pinned(function):
    """The lift is the function itself along x, on the side y = 0."""
    side = Dirichlet("y_min", u=lambda x: function(x), exact=True)
    return pinn.Problem(Box(x=(0.1, 0.9), y=(0, 1)), "u", lambda u: u, side, {"k": function})


def saved(problem, path):
    model = set_up(problem, pinn.nn.MLP(3, 1), "float64").model(np.random.default_rng(0))
    pinn.Solution(problem, model, "finished", "", {}, {}, {}, {}).save(path)
    return pinn.load(path)


SMOOTH = {
    "log2": lambda x: jnp.log2(x),
    "slope of log2": jax.grad(lambda x: jnp.log2(x) ** 2),
    "slope of arcsin": jax.grad(lambda x: jnp.arcsin(x)),
    "slope of arctanh": jax.grad(lambda x: jnp.arctanh(x)),
    "slope of tanh": jax.grad(lambda x: jnp.tanh(x)),
    "polyval": lambda x: jnp.polyval(jnp.array([1.0, -2.0, 3.0]), x),
    "hypot": lambda x: jnp.hypot(x, 2.0),
    "as a primitive: log2": primitive("log2", lambda x: jnp.log(x) / np.log(2)),
    "as a primitive: one_minus_square": primitive("one_minus_square", lambda x: 1 - x * x),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_a_smooth_function_is_exact_and_is_saved(tmp_path, name):
    function = SMOOTH[name]
    with precision("float64"):
        expected = jax.vmap(function)(X)
    loaded = saved(pinned(lambda x: function(x)), tmp_path / "saved.pinn")
    assert_allclose(loaded(x=X, y=0.0)["u"], expected, 1e-13)
    assert_allclose(loaded.evaluate(lambda k, x: k(x), x=X), expected, 1e-13)


scaled_sine = primitive("sin", lambda x, turns: jnp.sin(turns * x))
STRANGE = {
    "novel": primitive("novel", jnp.cos),
    "log2": primitive("log2", jnp.cos),  # a known name that computes something else
    "sin with turns": lambda x: scaled_sine(x, turns=2),
}


@pytest.mark.parametrize("name", STRANGE)
def test_an_operation_that_is_not_known_is_named(tmp_path, name):
    def function(x):
        return STRANGE[name](x)

    with pytest.raises(pinn.ProblemError, match=f"uses {name},.*Drop exact"):
        exact_formulas(pinned(function))
    problem = pinn.Problem(LINE, "u", lambda u: u, parameters={"k": function})
    with pytest.warns(pinn.ProblemWarning, match=f"parameter k, since the value uses {name},"):
        saved(problem, tmp_path / "saved.pinn")


def test_an_operation_that_is_not_known_is_searched_for_jumps():
    def rod(k):
        ends = [Dirichlet("x_min", u=0.0), Dirichlet("x_max", u=1.0)]
        return pinn.Problem(LINE, "u", lambda u, x: d((2 + k(2 * x)) * d(u, x), x), ends)

    pinn.loss(rod(primitive("novel", jnp.cos)), network=pinn.nn.MLP(3, 1))
    with pytest.raises(pinn.ProblemError, match="jumps at x = 0.5"):
        pinn.loss(rod(primitive("novel", jnp.floor)), network=pinn.nn.MLP(3, 1))
