"""The operators mean what the textbook means, in any expression and inside any helper."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import Waves, assert_close, group_of, stepwise

import pinn
from pinn import Field, curl, d, div, function, grad, hessian, laplacian
from pinn.core.names import RESERVED
from pinn.notation.expression import LAPLACIAN
from pinn.notation.jaxprs import Operation

SQUARE = pinn.Box(x=(0, 1), y=(0, 1))
SLAB = SQUARE * pinn.Time(t=(0, 1))
CUBE = pinn.Box(x=[(0, 1)] * 3)
P = np.array([0.3, 0.6, 0.8])
X, Y, T = P


def state(equation, domain=SLAB, fields="u", **parameters):
    return pinn.Problem(domain, fields, equation, parameters=parameters)


def evaluate(problem):
    """The residual at P, and the derivatives of the outputs there."""
    waves, group, point = Waves(problem), group_of(problem), P[: len(problem.inputs)]
    operations = [n.source for n in group.expression.nodes if isinstance(n.source, Operation)]
    assert not any(operation.uses_notation for operation in operations)
    return waves.residual(group, point), functools.partial(waves.derivative, point)


def test_d_to_any_order():
    rows, u = evaluate(
        state(lambda u, x, y, t: [u, d(u, t), d(u, x, t, x), d(d(u, y, y), x, y, t, t, x)])
    )
    assert_close(rows, np.concatenate([u(), u(2), u(0, 0, 2), u(0, 0, 1, 1, 1, 2, 2)]))


def test_d_is_a_total_derivative():
    rows, u = evaluate(state(lambda u, x, k: d(k * (x**2 + u) * d(u, x), x), k=3.0))
    assert_close(rows, 3 * ((2 * X + u(0)) * u(0) + (X**2 + u()) * u(0, 0)))


def test_d_of_what_does_not_vary():
    def equation(u, q, x, y, k):
        return [
            d(1, x),
            d(k, x),
            d(y, x),
            d(x, x, x),
            d(q, y),
            d(x > 0, x),
            d(x, x),
            d(q * y, x, y),
        ]

    rows, out = evaluate(state(equation, fields=["u", Field("q", of=["x"])], k=2.0))
    assert_close(rows, [0, 0, 0, 0, 0, 0, 1, out(0)[1]])


def test_d_of_a_complex_expression():
    rows, u = evaluate(state(lambda u, x: d(jnp.exp(1j * x) * u, x)))
    expected = np.exp(1j * X) * (1j * u() + u(0))
    assert_close(rows, np.concatenate([expected.real, expected.imag]))


def test_d_sees_through_stop_gradient():
    rows, u = evaluate(state(lambda u, x: d(lax.stop_gradient(u**2), x)))
    assert_close(rows, 2 * u() * u(0))


def test_operators_act_in_space_alone():
    def equation(u):
        return [grad(u), hessian(u), laplacian(u), div(grad(u)), curl(u)]

    rows, u = evaluate(state(equation, pinn.Time(t=(0, 1)) * SQUARE))
    trace = u(1, 1) + u(2, 2)
    expected = [u(1), u(2), u(1, 1), u(1, 2), u(1, 2), u(2, 2), trace, trace, u(2), -u(1)]
    assert_close(rows, np.concatenate(expected))


def test_conventions_for_vector_fields():
    def equation(v, p):
        return [grad(v), grad(v) @ v, div(v), curl(v), div(grad(v)), div([v[1], p]), hessian(v)[1]]

    rows, out = evaluate(state(equation, fields=[Field("v", shape=(2,)), "p"]))
    v, g = out()[:2], np.stack([out(0), out(1)], axis=1)
    second = [out(i, j)[1] for i in (0, 1) for j in (0, 1)]
    expected = [g[:2].ravel(), g[:2] @ v, g[0, 0] + g[1, 1], g[1, 0] - g[0, 1]]
    expected += [(out(0, 0) + out(1, 1))[:2], g[1, 0] + g[2, 1], second]
    assert_close(rows, np.hstack(expected))


def test_vector_coordinates_and_curl_in_three_dimensions():
    def equation(v, x):
        return [curl(v), d(v, x[2], x[0]), d(x @ x, x[-2]), d(v[0], x[1:][0]), laplacian(x @ x)]

    rows, v = evaluate(state(equation, CUBE, Field("v", shape=(3,))))
    rotation = [v(1)[2] - v(2)[1], v(2)[0] - v(0)[2], v(0)[1] - v(1)[0]]
    assert_close(rows, np.hstack([rotation, v(0, 2), 2 * P[1], v(1)[0], 6]))


def test_a_laplacian_is_one_jet_entry():
    def equation(v, t, k):
        return laplacian(k * v[0] - t * v[1] / 2)

    problem = state(equation, fields=Field("v", shape=(2,)), k=3.0)
    rows, v = evaluate(problem)
    assert_close(rows, [(v(0, 0) + v(1, 1)) @ [3, -T / 2]])
    assert group_of(problem).expression.orders == (LAPLACIAN,)
    many = state(lambda u: laplacian(u), pinn.Box(x=[(0, 1)] * 100))
    assert group_of(many).expression.orders == (LAPLACIAN,)


def test_laplacians_compose():
    def equation(u, x, t):
        return [laplacian(laplacian(u)), d(laplacian(u), t), laplacian(x * u), laplacian(1 / x)]

    rows, u = evaluate(state(equation))
    biharmonic = u(0, 0, 0, 0) + 2 * u(0, 0, 1, 1) + u(1, 1, 1, 1)
    product = X * (u(0, 0) + u(1, 1)) + 2 * u(0)
    assert_close(rows, np.hstack([biharmonic, u(0, 0, 2) + u(1, 1, 2), product, 2 / X**3]))


def test_only_the_derivatives_that_are_used_are_asked_for():
    problem = state(lambda u, x, y, t: d(u, t, x) + grad(u)[0] * 0 + d(u, x, t))
    assert set(group_of(problem).expression.orders) <= {(0,), (1,), (0, 2)}


def flux(u, x):
    return u * d(u, x)


@jax.custom_jvp
def cube(z):
    return z**3


cube.defjvp(lambda z, dz: (cube(z[0]), 3 * z[0] ** 2 * dz[0]))

HELPERS = {
    "jit": jax.jit(flux),
    "jit in jit": jax.jit(lambda u, x: jax.jit(flux)(u, x)),
    "closure": lambda u, x: jax.jit(lambda: flux(u, x))(),
    "checkpoint": jax.checkpoint(flux),
    "cond": lambda u, x: lax.cond(x < 0.5, flux, lambda u, x: d(u, x, x), u, x),
    "switch": lambda u, x: lax.switch((x * 4).astype(int), [jnp.add, flux, jnp.add], u, x),
    "vmap": lambda u, x: jax.vmap(flux, (0, None))(jnp.stack([2 * u, u]), x)[1],
    "vmap of columns": lambda u, x: jax.vmap(flux, (1, None))(jnp.outer(jnp.ones(2), u), x)[0, 1],
    "scan": lambda u, x: lax.scan(lambda c, k: (c + k * flux(u, x), k), 0.0, jnp.ones(2) / 2)[0],
    "scan in jit": jax.jit(lambda u, x: lax.map(lambda k: flux(k * u, x), jnp.arange(2.0))[1]),
    "fori_loop": lambda u, x: lax.fori_loop(0, 1, lambda _, c: d(c, x), u**2 / 2),
    "of a scan": lambda u, x: d(lax.scan(lambda c, _: (c * u, c), 0.5, None, 2)[0], x),
    "of a cond": lambda u, x: d(lax.cond(x < 2, lambda: u**2 / 2, lambda: u), x),
    "of a custom rule": lambda u, x: d(cube(u), x) / (3 * u),
    "of jax.grad": lambda u, x: d(jax.grad(lambda z: z**3 / 6)(u), x),
}


@pytest.mark.parametrize("helper", HELPERS.values(), ids=HELPERS)
def test_d_inside_and_around_helpers(helper):
    rows, u = evaluate(state(lambda u, x: [helper(u, x), d(helper(u, x), x)]))
    assert_close(rows, np.concatenate([u() * u(0), u(0) ** 2 + u() * u(0, 0)]))


def test_vmap_over_coordinates():
    rows, u = evaluate(state(lambda u, x: jax.vmap(lambda c: d(u, c, c))(x[::-1]), CUBE))
    assert_close(rows, np.concatenate([u(2, 2), u(1, 1), u(0, 0)]))


def test_a_jitted_helper_serves_domains_of_any_dimension():
    helper = jax.jit(lambda u: grad(u))
    for domain, axes in [(SLAB, 2), (CUBE, 3)]:
        rows, u = evaluate(state(lambda u: helper(u), domain))
        assert_close(rows, np.concatenate([u(axis) for axis in range(axes)]))


def test_constants_of_any_type():
    key, table = jax.random.key(0), np.array([[1, 2], [3, 4]])

    def equation(u, x):
        return d(jax.random.normal(key) * jnp.interp(x, table[0] - 1, table[1]) * u, x)

    rows, u = evaluate(state(equation))
    assert_close(rows, jax.random.normal(key) * (u() + (3 + X) * u(0)))


def test_a_very_long_expression():
    def equation(u, x):
        return d(functools.reduce(lambda z, _: z * 1.0005, range(1500), u), x)

    rows, u = evaluate(state(equation))
    assert_close(rows, 1.0005**1500 * u(0))


def test_shared_parts_are_differentiated_once():
    def doubled(u, x):
        return d(functools.reduce(lambda z, _: z + z, range(50), u), x, x, x)

    rows, u = evaluate(state(doubled))
    assert_close(rows, 2.0**50 * u(0, 0, 0))
    assert len(group_of(state(doubled)).expression.nodes) < 60


def test_stating_a_problem_again_gives_an_equal_expression():
    def lowered(factor):
        return group_of(state(lambda u, x: d(factor * jnp.tanh(u), x))).expression

    assert len({lowered(2.0), lowered(2.0), lowered(3.0)}) == 2


UNARY = [jnp.sin, jnp.tanh, jax.nn.softplus, jax.nn.gelu, jax.scipy.special.erf, jnp.square]
BINARY = [jnp.add, jnp.subtract, jnp.multiply, lambda a, b: a / (2 + b**2), jnp.logaddexp]


def random_expression(random, depth, orders):
    """The same expression twice: of (u, v, x, y, t), and of the fields and the point vector."""
    if depth == 0:
        i = random.choice(5, p=[0.35, 0.35, 0.1, 0.1, 0.1])
        return lambda *names: names[i], lambda f, p: f(p)[i] if i < 2 else p[i - 2]
    kind = random.integers(4 if orders > 1 else 2 + orders)
    written, plain = random_expression(random, depth - 1, orders - max(kind - 1, 0))
    if kind == 0:
        g = UNARY[random.integers(len(UNARY))]
        return lambda *names: g(written(*names)), lambda f, p: g(plain(f, p))
    if kind == 1:
        g, other = (
            BINARY[random.integers(len(BINARY))],
            random_expression(random, depth - 1, orders),
        )
        return (
            lambda *names: g(written(*names), other[0](*names)),
            lambda f, p: g(plain(f, p), other[1](f, p)),
        )
    if kind == 2:
        axis = random.integers(3)
        return (
            lambda *names: d(written(*names), names[2 + axis]),
            lambda f, p: jax.jacfwd(plain, 1)(f, p)[axis],
        )
    return (
        lambda *names: laplacian(written(*names)),
        lambda f, p: jnp.trace(jax.hessian(plain, 1)(f, p)[:2, :2]),
    )


@pytest.mark.parametrize("seed", range(12))
def test_random_expressions_match_autodiff(seed):
    written, plain = random_expression(np.random.default_rng(seed), depth=4, orders=2)

    def equation(u, v, x, y, t):
        value = written(u, v, x, y, t)
        return [u, value, d(value, x)]

    problem = state(equation, fields=["u", "v"])
    waves = Waves(problem)
    pair = stepwise(lambda p: jax.jvp(lambda p: plain(waves, p), (p,), (np.eye(3)[0],)))(P)
    assert_close(evaluate(problem)[0], [waves.derivative(P)[0], *pair], 1e-11)


@pytest.mark.parametrize(
    "second",
    [jax.hessian, lambda f: jax.jacfwd(jax.jacfwd(f)), lambda f: jax.jacrev(jax.grad(f))],
)
def test_jax_transformations_of_function_agree_with_d(second):
    def equation(u, x, y, t):
        f, point = function(u), jnp.array([x, y, t])
        return [f(point), jax.grad(f)(point), jax.jacfwd(f)(point), second(f)(point)]

    rows, u = evaluate(state(equation))
    first = [u(i) for i in range(3)]
    expected = [u(), *first, *first, *(u(i, j) for i in range(3) for j in range(3))]
    assert_close(rows, np.concatenate(expected))
    assert len(group_of(state(equation)).expression.sites) == 1


def test_function_of_a_vector_expression():
    rows, v = evaluate(
        state(lambda v, x: jax.jacrev(function(v * x[0]))(x), CUBE, Field("v", shape=(2,)))
    )
    assert_close(rows, np.stack([v() + X * v(0), X * v(1), X * v(2)], axis=1).ravel())


def test_function_reads_other_points():
    def equation(u, x, y, t, k):
        there = function(x * u)(jnp.array([k * x, x, 0.5]))
        return [there, d(there, x), d(there, y)]

    problem = state(equation, k=2.0)
    u = functools.partial(Waves(problem).derivative, [2 * X, X, 0.5])
    slope = 2 * u() + 2 * X * (2 * u(0) + u(1))
    assert_close(evaluate(problem)[0], np.hstack([2 * X * u(), slope, 0]))


def test_arguments_are_matched_by_name():
    def equation(k, y, /, u, c=5.0, *rest, t=-1.0, w, **others):
        return [k, y, u, c, t, w, others["x"], len(others), len(rest)]

    rows, u = evaluate(state(equation, k=2, w=[7.0, 8.0]))
    assert_close(rows, np.hstack([2, Y, u(), 5, T, 7, 8, X, 1, 0]))


def test_partials_and_callable_objects():
    class Law:
        def __call__(self, u, x):
            return d(u, x)

    rows, u = evaluate(state([Law(), functools.partial(lambda a, u, b: a * b * u, 2.0, b=3.0)]))
    assert_close(rows, np.concatenate([u(0), 6 * u()]))


def test_any_identifier_is_a_name():
    def equation(T, s, self, n, λ):
        return d(T, self) - n * λ * d(T, s, s)

    conditions = [pinn.Initial(T=lambda s: s, T_self=0), pinn.Dirichlet("s_max", T=lambda n: n)]
    domain = pinn.Box(s=(0, 1)) * pinn.Time(self=(0, 1))
    rows, u = evaluate(pinn.Problem(domain, "T", equation, conditions, {"n": 2, "λ": 3}))
    assert_close(rows, u(1) - 6 * u(0, 0))

    conditions = [pinn.Initial(self=1), pinn.Neumann(self=0), pinn.Data(n=0.5, T=0.5, self=[1])]
    domain = pinn.Box(n=(0, 1)) * pinn.Time(T=(0, 1))
    rows, u = evaluate(pinn.Problem(domain, "self", lambda self, T: d(self, T), conditions))
    assert_close(rows, u(1))


@pytest.mark.parametrize("name", [*RESERVED, "fn", "lambda", "u v", "\N{MICRO SIGN}"])
def test_names_that_cannot_work_are_refused(name):
    with pytest.raises(pinn.ProblemError, match=f"{name!r} cannot name a field"):
        state(flux, fields=name)
    with pytest.raises(pinn.ProblemError, match="cannot name a coordinate"):
        pinn.Box(**{name: (0, 1)})


def looped(u, x):
    return lax.while_loop(lambda z: z < 1, lambda z: z + d(u, x) ** 2, u)


backward_only = jax.custom_vjp(lambda z: z)
backward_only.defvjp(lambda z: (z, None), lambda _, slope: (slope,))


def on_host(z):
    return jax.pure_callback(np.sin, jax.ShapeDtypeStruct((), z.dtype), z, vmap_method="sequential")


@pytest.mark.parametrize(
    "equation, message",
    [
        (lambda u, x: looped(u, x), "inside a 'while'.*outside"),
        (lambda u, x: d(u, 2 * x), "coordinate itself.*jax.grad"),
        (lambda u, x: d(u, x + 1), "coordinate itself.*jax.grad"),
        (lambda u: d(u**2, u), "coordinate itself.*jax.grad"),
        (lambda u, k: d(u, k), "coordinate itself.*jax.grad"),
        (lambda u: d(u, 0), "coordinate itself.*jax.grad"),
        (lambda u: d(u, "x"), r"not its name. Write d\(u, x\)"),
        (lambda u, x: d(u, x, 2), r"no order.*d\(u, x, x\)"),
        (lambda u: d(u, np.linspace(0, 1, 5)), r"fixed numbers.*\(x or y or t\) to the function"),
        (lambda u: d(u, 0.5), "fixed numbers"),
        (lambda u: d(u), "needs a coordinate"),
        (lambda u, x, y: d(u, jnp.array([x, y])), "one scalar coordinate"),
        (lambda u, x: jax.grad(lambda u: d(u, x))(u), "cannot differentiate through d.*Nest d"),
        (lambda u: div(u), r"last axis of length 2.*shape \(\)"),
        (lambda u: curl([u, u, u]), r"curl got shape \(3,\)"),
        (lambda u: pinn.dn(u), "only a boundary"),
        (lambda u, x: function(u)(x), r"whole point, of shape \(3,\)"),
        (lambda u: function(u)(jnp.full(3, u)), "depends on a field"),
        (lambda u: backward_only(u), "custom_vjp.*custom_jvp"),
        (lambda u, x: d(u * backward_only(x), x), "custom_vjp.*custom_jvp"),
        (lambda u: on_host(u), "pure_callback.*custom_jvp"),
    ],
)
def test_misuse_is_refused_with_the_fix(equation, message):
    with pytest.raises(pinn.ProblemError, match=f"^equation: .*{message}"):
        group_of(state(equation, k=1.0))


def test_a_callback_may_give_a_source_term():
    rows, u = evaluate(state(lambda u, x: d(u, x) - on_host(x)))
    assert_close(rows, u(0) - np.sin(X))


def test_operators_need_a_problem_and_a_space():
    with pytest.raises(pinn.ProblemError, match="only works inside"):
        d(1.0, 2.0)
    with pytest.raises(pinn.ProblemError, match=r"has none. Use d\(u, t\)"):
        group_of(state(lambda u: grad(u), pinn.Time(t=(0, 1))))
