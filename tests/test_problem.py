"""Each kind of term lowers to the right residual, and mistakes are named with their fix."""

import functools
import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import Waves, assert_close, group_of

import pinn
from pinn import Boundary, Data, Dirichlet, Field, Final, Initial, Neumann, Periodic, Point, d
from pinn.problem.lowering import lower
from pinn.system.setup import set_up

KEY = jax.random.key(0)
LINE = pinn.Box(x=(-1, 2))
SLAB = LINE * pinn.Box(y=(0, 0.5)) * pinn.Time(t=(1, 3))


def heat(u, v, x, t, k):
    return [d(u, t) - k * pinn.laplacian(u), d(v, t) + d(v, x)]


def state(*conditions, domain=SLAB, fields=("u", "v"), equations=heat, parameters=None):
    return pinn.Problem(domain, fields, equations, conditions, parameters or {"k": 3.0})


def samples(problem, count=4):
    """At points of the first condition: the point, its tag, its rows and the true derivatives."""
    waves, group = Waves(problem), group_of(problem, 1)
    for point, tag in zip(*group.region.spread(count, len(problem.inputs)), strict=True):
        rows = waves.residual(group, point, tag)
        yield point, tag, rows, functools.partial(waves.derivative, point)


def test_dirichlet():
    condition = Dirichlet(["x_max", "y_min"], v=2, u=lambda y, t, k: k * y + t)
    for (x, y, t), _, rows, f in samples(state(condition)):
        assert x == 2 or y == 0
        assert_close(rows, [f()[1] - 2, f()[0] - 3 * y - t])


def test_neumann_is_along_the_outward_normal():
    found = list(samples(state(Neumann(u=lambda x: x))))
    for ((x, _, _), _, rows, f), axis, sign in zip(found, [0, 0, 1, 1], [-1, 1] * 2, strict=True):
        assert_close(rows, [sign * f(axis)[0] - x])


def test_values_of_vector_fields():
    conditions = Dirichlet("x_min", w=0.5), Neumann("x_min", w=lambda y: [y, 1])
    problem = state(*conditions, fields=["u", "v", Field("w", shape=2)])
    for (_, y, _), _, rows, f in samples(problem):
        assert_close(rows, np.hstack([f()[2:] - 0.5, -f(0)[2:] - [y, 1]]))


def test_boundary_sees_the_normal_in_space():
    def robin(u, v, normal):
        return [pinn.dn(u * v) + u, normal]

    problem = state(Boundary(robin), domain=pinn.Time(t=(1, 3)) * LINE * pinn.Box(y=(0, 1)))
    normals = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])
    for (_, _, rows, f), normal in zip(samples(problem), normals, strict=True):
        (u, v), (u_n, v_n) = f(), normal @ [f(1), f(2)]
        assert_close(rows, [u_n * v + u * v_n + u, *normal])


@pytest.mark.parametrize("kind, time", [(Initial, 1), (Final, 3)])
def test_initial_and_final(kind, time):
    for (x, _, t), _, rows, f in samples(state(kind(u=lambda x, t: x * t, u_t=4, v_tt=0))):
        assert t == time
        assert_close(rows, [f()[0] - x * t, f(2)[0] - 4, f(2, 2)[1]])


def test_periodic_matches_the_derivatives_below_the_order_of_the_equation():
    problem = state(Periodic("x"))
    for (x, y, t), _, rows, f in samples(problem):
        far = functools.partial(Waves(problem).derivative, [2, y, t])
        assert x == -1
        assert_close(rows, [(far() - f())[0], (far(0) - f(0))[0], (far() - f())[1]])
    assert len(lower(problem, built_in=["u"]).groups[1].rows) == 1
    assert len(lower(problem, built_in=["u", "v"]).groups) == 1


def test_periodic_along_a_vector_coordinate():
    domain = pinn.Time(t=(0, 1)) * pinn.Box(x=[(0, 1), (2, 4)])
    problem = pinn.Problem(domain, "u", lambda u, x: d(u, x[1], x[1]), Periodic("x"))
    waves, near, far = Waves(problem), np.array([0.1, 0.2, 2]), [0.1, 0.2, 4]
    gaps = [waves.derivative(far, *o) - waves.derivative(near, *o) for o in [(), (2,)]]
    assert_close(waves.residual(group_of(problem, 2), near), np.concatenate(gaps))


def test_the_whole_boundary_leaves_out_periodic_sides():
    def axes(*conditions):
        return set(np.nonzero(group_of(state(*conditions), 1).region.normals)[1])

    assert axes(Dirichlet(u=0), Periodic("x")) == {1}
    assert axes(Dirichlet(u=0), Periodic("x", fields=["v"])) == {0, 1}


def test_point_fixes_a_point_or_a_slice():
    found = list(samples(state(Point({"x": 0.25, "t": 2}, lambda u, y: d(u, y) - y))))
    assert len({point[1] for point, *_ in found}) == len(found)
    for (x, y, t), _, rows, f in found:
        assert (x, t) == (0.25, 2)
        assert_close(rows, [f(1)[0] - y])
    assert group_of(state(Point({"x": 0, "y": 0, "t": 1}, lambda u: u)), 1).region.count == 1


def test_data_of_fields_with_missing_values():
    xs, us, vs = [0.0, 1.0, 2.0], [5.0, np.nan, 7.0], [1.0, 2.0, np.nan]
    found = samples(state(Data(v=vs, t=2, u=us, y=0.1, x=xs)), count=3)
    for (point, _, rows, f), x, u, v in zip(found, xs, us, vs, strict=True):
        assert point.tolist() == [x, 0.1, 2]
        assert_close(rows, np.nan_to_num([f()[1] - v, f()[0] - u]))


def test_data_of_an_expression():
    values = np.arange(4.0).reshape(2, 2)
    data = Data(lambda u, k: k * pinn.grad(u), x=[0, 1], y=0, t=1, values=values)
    for (_, _, rows, f), value in zip(samples(state(data), count=2), values, strict=True):
        assert_close(rows, 3 * np.array([f(0)[0], f(1)[0]]) - value)


def test_terms_have_distinct_names_and_share_their_points():
    problem = state(
        Dirichlet("x_min", u=0), Initial(u=0), Neumann("x_min", u=1, name="inflow"), Initial(u=1)
    )
    assert [group.rows for group in lower(problem).groups] == [
        ["heat", "heat"],
        ["Dirichlet(u) on x_min", "inflow"],
        ["Initial(u)", "Initial(u) (2)"],
    ]


def test_a_name_that_pinn_lacks_points_to_the_one_that_it_has():
    with pytest.raises(AttributeError, match=r"no attribute 'Robin'. Use Boundary\("):
        _ = pinn.Robin
    with pytest.raises(AttributeError, match="no attribute 'nothing'$"):
        _ = pinn.nothing


def test_inputs_and_outputs():
    problem = state(fields=["u", Field("s", shape=(2, 1)), "v"])
    assert (problem.inputs, problem.outputs) == (("x", "y", "t"), ("u", "s[0, 0]", "s[1, 0]", "v"))


BAD_EQUATIONS = [
    (lambda u, kk: u, "'kk' names no coordinate, field or parameter. Did you mean 'k'"),
    (lambda u, x: u - np.sin(x), "NumPy.*jax.numpy"),
    (lambda u, x: u - math.exp(x), "math.*jax.numpy"),
    (lambda u, x: u if x > 0 else -u, "uses if.*jnp.where"),
    (lambda u, k: sum(u for _ in range(k)), "count or an index"),
    (lambda u, normal: u, "only a boundary"),
    (lambda u: u ^ 2, r"no power. Write u\*\*2"),
    (lambda u, x: u - (2 ^ x), "no power"),
    (lambda u: u - (0.1 ^ 2), "no power"),
    (lambda u: u - y, "NameError.*If y is a coordinate.*add it"),  # noqa: F821
    (lambda u: u == 0, "left - right"),
    (lambda u: None, "returns nothing"),
    (lambda u: [], "no residual"),
    (lambda u: u[0], "raised IndexError"),
]


@pytest.mark.parametrize("equation, message", BAD_EQUATIONS)
def test_a_bad_equation_is_refused(equation, message):
    with pytest.raises(pinn.ProblemError, match=f"^balance: .*{message}"):
        lower(state(equations=[heat, pinn.Equation(equation, name="balance")]))


BAD_CONDITIONS = [
    (Dirichlet("xmin", u=0), "no boundary part 'xmin'. Did you mean 'x_min'"),
    (Dirichlet("t_min", u=0), "use Initial or Final"),
    (Dirichlet(0.0, u=0), "where must be a part's name"),
    (Dirichlet(lambda x: x > 5, u=0), "selects none.*x_min"),
    (Dirichlet(lambda x: x, u=0), "one True or False"),
    (Dirichlet(w=0), "'w' is not a field.*u, v"),
    (
        Dirichlet(x=-1, u=1),
        r"'x' is a coordinate.*Dirichlet\('x_min', u=...\) or Dirichlet\(lambda",
    ),
    (Neumann(u=0, x=2.0), r"Neumann\('x_max', u=...\) or .*lambda x: jnp.isclose\(x, 2\)"),
    (Dirichlet(x=0.5, u=1), r"no side.*Point\({'x'"),
    (Initial(t=0, u=1), "'t' is a coordinate, not a field. Leave it out"),
    (Dirichlet(u=[0, 1]), r"shape \(2,\), but u has shape \(\)"),
    (Dirichlet(u="sin(x)"), "must be a number or a function.*not 'sin"),
    (Dirichlet(u=None), "must be a number or a function"),
    (Neumann(u=lambda x: np.cos(x)), "NumPy"),
    (Initial(u_x=0), "'u_x' is not a field.*u_t"),
    (Point({"x": 3}, lambda u: u), "x = 3 is outside"),
    (Point({"z": 0}, lambda u: u), "'z' is not a coordinate"),
    (Point({"x": [0, 1]}, lambda u: u), "x must have shape"),
    (Point({"x": "left"}, lambda u: u), "x must be a number"),
    (Periodic("z"), "'z' is not a coordinate"),
    (Periodic("x", fields=["w"]), "'w' is not a field"),
    (Data(x=[0], y=0, u=[1]), "at which t"),
    (Data(x=[0, 1], y=0, t=1, u=[1]), "differ in length"),
    (Data(x=[0, 9], y=0, t=1, u=[1, 2]), "row 1 has x = 9, outside"),
    (Data(x=[0, np.nan], y=0, t=1, u=[1, 2]), "row 1 has x = nan"),
    (Data(x=0, y=0, t=1, w=[1]), "column 'w'"),
    (Data(x=0, y=0, t=1), "observes no field"),
    (Data(x=[], y=0, t=1, u=[]), "no value"),
    (Data(x=0, y=0, t=1, u=[np.nan]), "no value"),
    (Data(x=0, y=0, t=1, u=[np.inf]), "infinite"),
    (Data(x=np.zeros((2, 2)), y=0, t=1, u=np.zeros((2, 2))), "ravel"),
    (Data(lambda u, v: [u, v], x=0, y=0, t=1, values=[1]), "gives 2 value"),
]


@pytest.mark.parametrize("condition, message", BAD_CONDITIONS)
def test_a_bad_condition_is_refused(condition, message):
    with pytest.raises(pinn.ProblemError, match=message) as caught:
        lower(state(condition))
    assert str(caught.value).startswith(f"{condition}: ")


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: state(domain=(0, 1)), "must be a shape"),
        (lambda: pinn.Time(0, 10), r"Time\(t=\(0, 10\)\)"),
        (lambda: pinn.Box((0, 1)), r"Box\(x=\(0, 1\)"),
        (lambda: pinn.Ball((0, 0), 1), r"Ball\(x=0, y=0, radius=1\)"),
        (lambda: state(fields=[]), "at least one field"),
        (lambda: state(fields=["u", "k"]), "'k' names more than one"),
        (lambda: state(fields=Field("u", of=["z"])), "Field 'u': 'z' is not a coordinate"),
        (lambda: state(equations="u_t = u_xx"), "must be a function"),
        (lambda: state(equations=[heat, Initial(u=0)]), "Move it to conditions"),
        (lambda: state(heat), "not a condition"),
        (lambda: state(parameters={"k": np.nan}), "'k' is NaN"),
        (lambda: state(parameters={"k": "stiff"}), "'k' must be a number"),
        (lambda: state(parameters={"normal": 1}), "reserved"),
        (lambda: state(parameters=[3.0]), "parameters must be a dict"),
        (lambda: Field("u", shape=0), "shape"),
        (lambda: Field("u", bounds=(1, 0)), "empty"),
        (lambda: Field("u", bounds=(np.nan, None)), "bounds must be"),
        (lambda: Field("u", bounds=(np.inf, 0)), "empty"),
        (lambda: pinn.Unknown(0, bounds=(0, None)), "strictly inside"),
        (lambda: Dirichlet("x_min"), "gives no field a value"),
        (lambda: Dirichlet(u=0, weight=-1), "weight must be a positive number"),
        (lambda: Boundary("x_min"), "must be a function"),
        (lambda: Point(0.0, lambda u: u), "by name"),
        (lambda: Data(lambda u: u, x=[0]), "values="),
        (lambda: lower(pinn.Problem(LINE, "u", lambda u: u, Initial(u=0))), "has no time"),
        (lambda: lower(state(Periodic("x"), Periodic("y"), Neumann(u=0))), "all of it is periodic"),
    ],
)
def test_a_bad_statement_is_refused(make, message):
    with pytest.raises(pinn.ProblemError, match=message):
        make()


@pytest.mark.parametrize(
    "network, message",
    [
        (lambda: eqx.nn.Linear(2, 2, key=KEY), r"3 input\(s\) \(x, y, t\) to 2 output\(s\) \(u, v"),
        (lambda: eqx.nn.Linear(3, 1, key=KEY), r"returns shape \(1,\).*2 output"),
        (lambda: {"w": pinn.nn.MLP()}, "'w' is not a field"),
        (lambda: pinn.nn.MLP, "neither a module nor a factory"),
        (lambda: jnp.sin, "as a factory"),
    ],
)
def test_a_bad_network_is_refused(network, message):
    with pytest.raises(pinn.ProblemError, match=f"^network: .*{message}"):
        set_up(state(), network(), "float64").model(np.random.default_rng(0))
