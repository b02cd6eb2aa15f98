"""Functions of one point give in NumPy what they give in XLA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import compilations
from jax import lax

import pinn
from pinn import d, div, grad, laplacian
from pinn.core.precision import precision
from pinn.notation import interpreter
from pinn.notation.interpreter import at_points
from pinn.notation.numpy_rules import ELEMENTWISE

RANDOM = np.random.default_rng(0)
SHARED = {"table": RANDOM.normal(size=(3, 4)), "factor": 1.5}
X, A = RANDOM.normal(size=(37, 3)), RANDOM.normal(size=(37, 4, 3))
INDEX = RANDOM.integers(-6, 6, (37, 2))
CURVE = pinn.Table(np.linspace(-1, 1, 7), np.arange(7.0) ** 3)
ODD = np.array([0.0, -0.0, 0.3, -0.7, 1.0, -1.0, 2.5, -3.0, 800.0, np.inf, -np.inf, np.nan])


def moves(s, x, a, i):
    pieces = jnp.concatenate([a, s["table"].T, x[None]])[1:8:2, ::-1], *jnp.split(a, [1])
    padded = lax.pad(a, x[0], [(1, 0, 0), (0, 2, 1)]), lax.pad(s["table"][0], x[0], [(1, 1, 2)])
    stacked = jnp.stack([x, jnp.arange(3.0)], 1), *jnp.unstack(a, axis=1), jnp.eye(3) * x
    return *pieces, *padded, *stacked, jnp.broadcast_to(x[:, None], (2, 3, 5)).reshape(6, 5), x[:0]


def products(s, x, a, i):
    table, both = s["table"], jnp.stack([a, a**2])
    batched = (
        jnp.einsum("bij,ibk->bkj", both, both.swapaxes(0, 1)),
        jnp.einsum("ij,ji->j", a, table),
    )
    return a @ x, table @ a, a @ table, table @ table.T, x @ x, jnp.outer(x, x), *batched


def reductions(s, x, a, i):
    return a.sum(0), a.prod(1), a.max(), a.min(1), (a > -1).all(0), (a > 1).any(1), (a > 0).sum()


def lookups(s, x, a, i):
    along = jnp.take_along_axis(a, jnp.stack([i, i, i + 1, -i]), 1, mode="clip")
    single = s["table"][i[0], 1], a[i[1]], lax.dynamic_slice(a, i, (2, 2))
    return (
        *single,
        s["table"][i],
        a[i, ::2],
        a[:, (2, 0)],
        s["table"][i, i[::-1]],
        a[i[:, None], i],
        along,
    )


def arithmetic(s, x, a, i):
    z = lax.complex(x, a[0]) * jnp.exp(1j * x)
    powers = [x**k for k in range(-3, 6)]
    pieces = jnp.where(x > 0, x, s["factor"]), lax.clamp(-0.5, a, x[0] ** 2), jax.nn.softplus(x)
    return *powers, *pieces, x % 0.3, abs(z), (z / (1 + z.conj())).imag, z**3, i * x[0]


def slopes(s, x, a, i):
    def energy(x):
        return jnp.tanh(a[1:] @ x[::-1]) @ jnp.sin(s["table"][:, 0] * x) / jnp.linalg.norm(x)

    return {"forward": jax.jacfwd(energy)(x), "both": jax.hessian(energy)(x)}


def compare(function, shared, *batches, is_compiled=False, rtol=1e-12):
    axes = (*[None] * len(shared), *[0] * len(batches))
    expected = jax.jit(jax.vmap(function, axes))(*shared, *batches)
    with compilations() as compiled:
        found = at_points(function, shared, *batches, size=16)
    assert bool(compiled) == is_compiled
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, np.asarray(theirs), rtol, rtol / 10, strict=True)


@pytest.mark.parametrize("function", [moves, products, reductions, lookups, arithmetic, slopes])
def test_numpy_gives_what_xla_does(function, monkeypatch):
    monkeypatch.setattr(interpreter, "ENTRIES", 1)  # for several chunks
    compare(function, (SHARED,), X, A, INDEX)


def test_elementwise_functions_agree_at_their_edges():
    pairs = ["add", "sub", "mul", "max", "min", "pow", "atan2", "lt", "le", "gt", "ge", "eq", "ne"]
    logical = ["and", "or", "xor"]
    single = ELEMENTWISE.keys() - {
        *pairs,
        *logical,
        "not",
        "add_any",
        "clamp",
        "copy",
        "one_minus_square",
    }

    def every(x, y):
        found = {name: getattr(lax, name)(x, y) for name in (*pairs, "div", "rem")}
        found |= {name: getattr(lax, f"bitwise_{name}")(x > 0, ~(y > 0)) for name in logical}
        found |= {"round": jnp.round(x), "int32": x.astype("int32"), "int64": x.astype("int64")}
        given = dict.fromkeys(("real", "imag", "conj"), lax.complex(x, y))
        return found | {name: getattr(lax, name)(given.get(name, x)) for name in single}

    compare(every, (), ODD.repeat(len(ODD)), np.tile(ODD, len(ODD)))


def test_an_operation_with_no_rule_is_compiled_unless_nothing_needs_it():
    compare(lambda x, i: (CURVE(x), i // 2), (), X, INDEX, is_compiled=True)
    compare(lambda x: (jnp.sort(x), 2 * x)[1], (), X)


def test_a_root_on_its_branch_cut_is_that_of_jax():
    compare(lambda z: jnp.sqrt(-z), (), X + 0j, is_compiled=True)


def test_indices_may_be_unsigned():
    compare(lambda s, i: s["table"][i[0], i[1]], (SHARED,), np.abs(INDEX).astype(np.uint64))


def test_the_precision_is_that_of_jax():
    for dtype, rtol in (("float32", 1e-4), ("float64", 1e-12)):
        with precision(dtype):
            compare(products, (SHARED,), X, A, INDEX, rtol=rtol)


def test_no_points_give_empty_results():
    assert at_points(products, (SHARED,), X[:0], A[:0], INDEX[:0])[1].shape == (0, 3, 3)


def flow():
    def momentum(u, p):
        return grad(u) @ u + grad(p) - laplacian(u) / 3

    walls = pinn.Dirichlet(u=lambda x, y: jnp.array([jnp.sin(y), jnp.exp(-x)]))
    fields, gauge = [pinn.Field("u", shape=2), "p"], pinn.Point({"x": 0.5, "y": 0.5}, lambda p: p)
    square = pinn.Box(x=(0, 1), y=(0, 1))
    return pinn.Problem(square, fields, [momentum, lambda u: div(u)], [walls, gauge])


def front():
    def equation(u, x, t):
        return d(u, t) + u * d(u, x) - d(u, x, x) / 7

    conditions = [pinn.Initial(u=lambda x: jnp.sin(jnp.pi * x)), pinn.Dirichlet(u=0.0)]
    return pinn.Problem(pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 1)), ["u"], [equation], conditions)


@pytest.mark.parametrize("problem", [flow, front])
def test_a_plain_first_solve_compiles_nothing(problem):
    with compilations() as compiled:
        assert pinn.solve(problem(), tol=1e-2, progress=False).converged
    assert not compiled
