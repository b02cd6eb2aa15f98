import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, quickly

import pinn
from pinn import ProblemError, at, d, integral
from pinn.problem.lowering import Layout, Scope, lower
from pinn.problem.lowering.scope import call
from pinn.results.evaluation import evaluate
from pinn.system.checks import check_problem, nonlocal_error
from pinn.system.setup import set_up

TIME, LINE = pinn.Time(t=(0, 2)), pinn.Box(x=(0, 1))
STRIP, SQUARE = LINE * TIME, pinn.Box(x=(0, 1), y=(0, 2))
E = np.exp


def exponential(point, orders):
    """The jet of u = exp(sum of the coordinates), which equals each of its partial derivatives."""
    return [jnp.exp(point.sum(keepdims=True)) for _ in orders]


def rows(problem, point, group=0, parameters=None):
    expression = lower(problem).groups[group].expression

    def residual(point, values):
        jet = expression.jet(exponential, point, point, values)
        return Layout.of(problem).rows(expression, point, point, values, jet)

    if parameters is not None:
        return lambda values: residual(jnp.array(point), problem.values | values)
    return quickly(residual)(np.array(point), problem.values)


def state(equation, *conditions, domain=TIME, **parameters):
    return pinn.Problem(domain, "u", equation, conditions, parameters)


def checked(problem):
    check_problem(setup := set_up(problem, None, "float64"))
    return setup


class Formula(eqx.Module):
    gain: jax.Array
    function: object = eqx.field(static=True)

    def __call__(self, point):
        return self.gain * self.function(*point)[None]


def modelled(problem, function, dtype="float64"):
    setup = set_up(problem, pinn.nn.Physical(Formula(jnp.ones(()), function)), dtype)
    return setup, setup.model(np.random.default_rng(0))


KEY = jax.random.key(0)


def lowered(function):
    scope = Scope(state(lambda u: u))
    return scope.expression(scope.add(lambda names: call(function, names)))


def with_rule(slope):
    function = jax.custom_jvp(lambda x: x)
    function.defjvp(lambda xs, dxs: (function(*xs), slope(xs[0]) * dxs[0]))
    return function


def branching(factor):
    return lambda u: jax.lax.cond(u > 0, lambda v: factor * v, jnp.sin, u)


def test_evaluating_again_traces_nothing():
    traces = []

    def network(t):
        traces.append(t)
        return t - 1

    problem = state(lambda u: u - 1)
    _, model = modelled(problem, network)
    for repeat in range(2):
        traces.clear()

        def formula(u, t):
            return d(jax.nn.relu(u) + jax.nn.softplus(u) + jnp.sinc(u), t) + branching(2.0)(u)

        found = evaluate(problem, model, formula, {"t": 2.0})
        assert_close(found, 1 + 1 / (1 + E(-1)) - 1 + 2)
        assert bool(traces) != bool(repeat)


@pytest.mark.parametrize(
    "family",
    [
        branching,
        lambda c: with_rule(lambda x: c),
        lambda c: with_rule(lambda x: jnp.dot(np.full(2, c), jnp.ones(2))),
        lambda c: with_rule(with_rule(lambda x: c)),
    ],
)
def test_sub_programs_and_rules_are_compared_by_what_they_do(family):
    first, again, other = (lowered(lambda u, c=c: family(c)(u)) for c in (2.0, 2.0, 3.0))
    assert first == again and hash(first) == hash(again)
    assert first != other


def declining(x):
    raise NotImplementedError


@pytest.mark.parametrize("slope", [declining, np.cos, lambda x: jax.random.uniform(KEY)])
def test_a_rule_that_cannot_be_compared_still_serves_in_a_source_term(slope):
    source = with_rule(slope)
    assert_close(rows(state(lambda u, t: u - source(t)), [0.3]), [E(0.3) - 0.3])


def test_a_mistake_in_a_rule_is_not_hidden():
    source = with_rule(lambda x: {}["slope"])
    with pytest.raises(pinn.ProblemError, match="equation: it raised KeyError"):
        rows(state(lambda u, t: u - source(t)), [0.3])


def test_operators_pass_through_a_map_that_moves_none_of_their_operands():
    def equation(u, t):
        return jax.vmap(lambda k: k * at(d(u, t), t=t / 2))(jnp.array([1.0, 2.0]))

    assert_close(rows(state(equation), [0.3]), [E(0.15), 2 * E(0.15)])


def test_at_and_its_derivatives():
    def equation(u, x, t):
        return [
            x * at(x * u, x=0.5),
            d(at(u, t=t / 2), t),
            at(d(t * u, t), t=t / 2),
            at(at(u, t=t / 2), t=t / 2),
            at(x * u, x=t / 2, t=x),
            jax.vmap(lambda s: at(s * u, x=s))(jnp.array([0.25, 0.75])),
        ]

    x, t = 0.3, 1.2
    half = E(x + t / 2)
    expected = [x * 0.5 * E(0.5 + t), half / 2, (1 + t / 2) * half, E(x + t / 4), t / 2 * half]
    expected += [0.25 * E(0.25 + t), 0.75 * E(0.75 + t)]
    assert_close(rows(state(equation, domain=STRIP), [x, t]), expected)


def test_at_moves_a_vector_coordinate():
    problem = state(lambda u, x: at(x[0] * u, x=x[::-1] / 2), domain=pinn.Box(x=[(0, 1)] * 2))
    assert_close(rows(problem, [0.2, 0.6]), [0.3 * E(0.4)])


def test_at_wraps_on_a_periodic_axis():
    def equation(u, x):
        return at(x * u, x=x + 0.5), d(at(u, x=x - 2), x)

    problem = state(equation, pinn.Periodic("x"), domain=LINE)
    assert_close(rows(problem, [0.7]), [0.2 * E(0.2), E(0.7)])
    assert_close(rows(problem, [0.0], group=1), [E(1) - 1])


def test_integrals_against_closed_forms():
    def equation(u, t, k):
        def total(upper):
            return integral(lambda s: at(u, t=s), (0, upper), points=12)

        return [
            integral(lambda s: (t - s) * at(u, t=s), (0, t)),
            integral(lambda s: at(s * u, t=s), (0, t)),  # s holds, although its limit is t
            integral(lambda s: d(t * s, t) * at(u, t=s), (0, t)),
            d(integral(lambda s: t * at(u, t=s), (0, t)), t, t),
            integral(lambda s: [s * u, at(d(u, t), t=s)], (k, t)),
            integral(total, (0, t), points=12),
            integral(lambda s: at(total(t), t=s), (0, t), points=10),
            integral(lambda s: integral(lambda r: at(r * s * u, t=r), (0, s), 9), (0, t), 10),
            d(integral(lambda v: v**2, (0, u)), t),
        ]

    t, k = 1.5, 0.5
    twice, moment = E(t) - 1 - t, (t - 1) * E(t) + 1
    expected = [twice, moment, moment, (2 + t) * E(t), (t**2 - k**2) / 2 * E(t), E(t) - E(k)]
    expected += [twice, twice, (t**2 - 3 * t + 3) * E(t) - 3 + t**2 / 2, E(3 * t)]
    assert_close(rows(state(equation, k=k), [t]), expected)


def test_a_double_integral_of_a_vector_field():
    def equation(v, x):
        return d(
            integral(lambda a: integral(lambda b: at(v, x=a * x, y=b), (0, 2), 5), (0, 1), 4), x
        )

    problem = pinn.Problem(SQUARE, pinn.Field("v", shape=(2,)), equation)
    expression, point = lower(problem).groups[0].expression, np.array([0.5, 0.3])

    def jet_at(site, orders):  # v = (x y, x²)
        return [{(0,): jnp.array([site[1], 2 * site[0]])}[order] for order in orders]

    jet = expression.jet(jet_at, point, None, {})
    assert_close(Layout.of(problem).rows(expression, point, None, {}, jet), [1, 2 / 3])


def test_the_graph_does_not_grow_with_the_points():
    few, many = (
        lowered(lambda u, t, n=n: d(integral(lambda s: at(u**2, t=s), (0, t), n), t))
        for n in (4, 256)
    )
    assert len(few.nodes) == len(many.nodes)
    assert (len(many.sites), many.count) == (1, 256)


def test_history_gives_values_and_derivatives_before_the_start():
    def equation(u, x, t):
        window = integral(lambda s: at(u, t=s), (t - 1, t - 0.75))
        return at(u, t=t - 1), d(at(u, t=t - 1), t, x), at(pinn.laplacian(u), t=t - 1), window

    problem = state(equation, pinn.History(u=lambda x, t: x**2 * t), domain=STRIP)
    assert_close(rows(problem, [0.5, 0.5]), [-0.125, 1, -1, -0.25 * 0.25 * 0.375])
    assert_close(rows(problem, [0.5, 1.5]), [E(1), E(1), E(1), E(1.25) - E(1)])


def test_a_complex_history_inside_a_jitted_helper():
    @jax.jit
    def memory(z, t):
        return integral(lambda s: at(d(z, t), t=s), (t - 2, t - 1), points=12)

    past = pinn.History(z=lambda t: jnp.exp(1j * t))
    problem = pinn.Problem(TIME, pinn.Field("z", complex=True), lambda z, t: memory(z, t), past)
    expression = lower(problem).groups[0].expression
    jet = np.ones((expression.count, 1, 2))
    found = Layout.of(problem).rows(expression, np.array([0.5]), None, {}, jet)
    expected = E(-0.5j) - E(-1.5j)
    assert_close(found, [expected.real, expected.imag])


@pytest.mark.parametrize(("t", "slopes"), [(0.75, [1.0, 0.5]), (1.5, [-E(0.5), 0.0])])
def test_an_unknown_delay_has_finite_gradients_on_both_sides(t, slopes):
    past = pinn.History(u=lambda t, a: a * jnp.sqrt(-t))
    unknowns = {"lag": pinn.Unknown(1.0), "a": pinn.Unknown(1.0)}
    problem = state(lambda u, t, lag: at(u, t=t - lag), past, **unknowns)
    residual = rows(problem, [t], parameters=unknowns)
    found = quickly(jax.grad(lambda values: residual(values)[0]))({"lag": 1.0, "a": 1.0})
    assert_close([found["lag"], found["a"]], slopes)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([], [1 - 3, 1 - 5]),
        ([pinn.Initial(u=0.0)], [1 - 5, 1]),
        ([pinn.Initial(u=0.0, u_t=2.0)], [1, -1]),
    ],
)
def test_history_implies_the_initial_values_that_are_missing(given, expected):
    past = pinn.History(u=lambda t: 3 + 5 * t)
    problem = state(lambda u, t: d(u, t, t) + at(u, t=t - 1), past, *given)
    assert_close(rows(problem, [0.0], group=1), expected)


@pytest.mark.parametrize(
    ("domain", "term", "expected"),
    [
        (STRIP, pinn.Integral(lambda u: u, lambda t: t), [(E(1) - 1) * E(0.5) - 0.5]),
        (STRIP, pinn.Integral(lambda u: pinn.dn(u), 0, ["x_min", "x_max"]), [E(1.5) - E(0.5)]),
        (SQUARE, pinn.Integral(lambda u: u**2), [(E(2) - 1) * (E(4) - 1) / 4 - 1]),
        (SQUARE, pinn.Integral(lambda u, normal: u * normal, 0, "y_min"), [0, 1 - E(1)]),
        (
            SQUARE,
            pinn.Integral(lambda u, x, y: u * jnp.cos(30 * x) * jnp.cos(15 * y), 0.0),
            [((E(1 + 30j) - 1) / (1 + 30j)).real * ((E(2 + 30j) - 1) / (1 + 15j)).real],
        ),
    ],
)
def test_the_integral_condition(domain, term, expected):
    assert_close(rows(state(lambda u: u, term, domain=domain), [0.5, 0.5], 1), expected, 1e-10)


def test_an_integral_fixes_the_constant_and_the_scale():
    def poisson(u, x):
        return d(u, x, x) + jnp.cos(jnp.pi * x)

    conditions = pinn.Neumann(u=0.0), pinn.Integral(lambda u: u, 300.0)
    setup = checked(state(poisson, *conditions, domain=LINE))
    assert not setup.structure.free_parts
    assert_close(setup.scales.offset, [300.0])
    # The row changes by the scale when the field does.
    assert (
        0.7 < setup.objective().weights[2][0] / setup.condition_weight * setup.scales.scale[0] < 1.1
    )


def test_sites_that_cancel_leave_the_constant_free_and_the_scale_sane():
    def diffusion(u, x):
        return integral(lambda s: at(u, x=s) - u, (0, 1)) - jnp.cos(2 * jnp.pi * x)

    mode = pinn.Integral(lambda u, x: u * jnp.cos(2 * jnp.pi * x), -0.5)
    setup = checked(state(diffusion, mode, domain=LINE))
    assert list(setup.structure.free_parts) == [0]
    assert setup.scales.offset[0] == 0 and 0.3 < setup.scales.scale[0] < 30


@pytest.mark.parametrize(
    ("term", "condition", "marches"),
    [
        (lambda u, t: d(at(u, t=t - 1), t), pinn.History(u=1.0), True),
        (lambda u, t: integral(lambda s: at(u, t=s), (0, t)), pinn.Initial(u=1.0), True),
        (lambda u, t: integral(lambda s: at(u, t=s), (0, 2)), pinn.Initial(u=1.0), False),
        (lambda u, t: at(u, t=t / 2), pinn.Final(u=1.0), False),
        (
            lambda u, t: u,
            pinn.Point({"t": 0}, lambda u: integral(lambda s: at(u, t=s), (0, 2)) - 1),
            False,
        ),
    ],
)
def test_only_what_looks_back_is_marched(term, condition, marches):
    setup = checked(state(lambda u, t: d(u, t) + term(u, t) / 2, condition))
    assert (setup.structure.initial_time is not None) == marches


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-5)])
def test_evaluate(dtype, tolerance):
    problem = state(lambda u, t: d(u, t) - u, pinn.History(u=1.0))
    _, model = modelled(problem, jnp.exp, dtype)
    t = np.array([0.5, 2.0])

    def both(u, t):
        return at(u, t=t - 1), integral(lambda s: at(u, t=s), (0, t), points=200)

    expected = [[1, E(0.5) - 1], [E(1), E(2) - 1]]
    assert_close(evaluate(problem, model, both, {"t": t}), expected, tolerance)
    with pytest.raises(ProblemError, match="evaluate: at the point t = 2 it reads u at t = 3"):
        evaluate(problem, model, lambda u, t: at(u, t=t + 1), {"t": t})


def test_a_coarse_rule_is_reported():
    def volterra(u, t):
        return u - 1 - integral(lambda s: at(u, t=s), (0, t), points=2)

    setup, model = modelled(state(volterra), jnp.exp)
    assert nonlocal_error(setup, model, 1e-5).startswith("volterra: a finer quadrature rule")
    assert nonlocal_error(setup, model, 0.3) is None


def test_an_unknown_that_moves_a_site_outside_is_reported():
    problem = state(lambda u, t, c: u - at(u, t=c * t) - 1, c=pinn.Unknown(0.5))
    setup, model = modelled(problem, jnp.exp)
    assert nonlocal_error(setup, model, 1e-5) is None
    unknown = dataclasses.replace(model.unknowns["c"], position=jnp.array(3.0))
    moved = dataclasses.replace(model, unknowns={"c": unknown})
    assert "reads u at t = 4" in nonlocal_error(setup, moved, 1e-5)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (
            lambda u, t: at(u, t=t - 1e-3),
            r"equation: .* t = 0 it reads u at t = -0.000.*History\(u",
        ),
        (lambda u, x: at(u, x=2 * x), r"equation: at the point x = 1, .* at x = 2, .*Periodic"),
        (lambda u: at(u), "needs a coordinate"),
        (lambda u: at(u, y=0.0), "'y', which is not a coordinate"),
        (lambda u: at(u, x=jnp.zeros(2)), "use jax.vmap"),
        (lambda u: integral(u, (0, 1)), "takes a function"),
        (lambda u: integral(lambda s: u, 1), "pair of scalars"),
        (lambda u: integral(lambda s: u, (0, np.inf)), "finite limits"),
        (lambda u: integral(lambda s: u, (0, 1), points=0), "whole number"),
        (lambda u: integral(lambda s: at(u, x=s), (0, u)), "depends on a field"),
        (lambda u: integral(lambda s: d(at(u, x=s), s), (0, 1)), r"at\(d\(u, t\), t=s\)"),
        (pinn.Integral(lambda u: u, lambda x: x), "Integral: equals takes 'x'"),
        (pinn.Integral(lambda u: u, [1.0, 2.0]), "has shape"),
        (pinn.Integral(lambda u: u, 1, lambda x, t: t < 1), "piece of a face"),
        (pinn.Integral(lambda u: pinn.dn(u)), "needs a normal"),
        (pinn.History(u_t=1.0), "'u_t' is not a field"),
    ],
)
def test_mistakes_are_refused(term, message):
    terms = (term,) if callable(term) else (lambda u: u - 1, term)
    with pytest.raises(ProblemError, match=message):
        checked(state(*terms, domain=STRIP))


@pytest.mark.parametrize(
    ("domain", "terms", "message"),
    [
        (TIME, [pinn.Integral(lambda u: u)], "this domain has none"),
        (pinn.Box(x=[(0, 1)] * 4), [pinn.Integral(lambda u: u)], "over 4 dimensions"),
        (SQUARE, [pinn.Integral(lambda u: u, points=100)], "10000 other points"),
        (LINE, [pinn.History(u=1.0)], "has no past"),
        (TIME, [pinn.History(u=1.0), pinn.History(u=2.0)], "both give u"),
        (
            TIME,
            [pinn.History(u=lambda u: u), pinn.Point({"t": 0}, lambda u: at(u, t=-1))],
            "not known",
        ),
    ],
)
def test_conditions_that_do_not_suit_are_refused(domain, terms, message):
    with pytest.raises(ProblemError, match=message):
        lower(state(lambda u: u - 1, *terms, domain=domain))


def test_a_delay_is_inferred():
    def delayed(u, t, lag):  # solved by sin t if the lag is π / 2
        return d(u, t) + at(u, t=t - lag)

    seen = pinn.Data(t=[0.5, 1.0, 2.0], u=np.sin([0.5, 1.0, 2.0]))
    past = pinn.History(u=lambda t: jnp.sin(t))
    problem = state(delayed, past, seen, lag=pinn.Unknown(1.0, bounds=(0, None)))
    solution = pinn.solve(problem, tol=1e-4, progress=False)
    assert solution.converged
    assert_close(solution.parameters["lag"], np.pi / 2, 1e-4)
