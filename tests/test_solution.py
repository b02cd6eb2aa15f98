import dataclasses
import tracemalloc
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import pinn
from pinn import Box, Field, ProblemError, Time, d, div, dn, grad, laplacian
from pinn.solution import Solution
from pinn.system.setup import set_up


class Formula(eqx.Module):
    function: Callable = eqx.field(static=True)
    gain: jax.Array = eqx.field(default_factory=lambda: jnp.ones(()))

    def __call__(self, point):
        return self.gain * jnp.array(self.function(*point))


def exact(domain, fields, formulas, dtype="float64", **options):
    """A solution whose fields are closed forms: one for them all, or a dict by field."""
    problem = pinn.Problem(domain, fields, [lambda u: u - 1], **options)
    network = jax.tree.map(lambda f: pinn.nn.Physical(Formula(f)), formulas)
    model = set_up(problem, network, dtype).model(np.random.default_rng(0))
    return Solution(problem, model, "converged", "Met the tolerance.", {"u": 2e-6}, {}, {}, {})


@pytest.fixture(scope="module")
def plate():
    def formula(x, y):
        return [jnp.exp(x) * y**3, x * y, jnp.sin(x) + y**2]

    parameters = {"k": 3.0, "c": pinn.Unknown(2.0)}
    fields = ["u", Field("w", shape=(2,))]
    return exact(Box(x=(0, 1), y=(0, 2)), fields, formula, parameters=parameters)


@pytest.fixture(scope="module")
def rod():
    formulas = {"u": lambda x, t: x**2 * jnp.exp(-t), "q": lambda x: 3 * x}
    return exact(Box(x=(1, 2)) * Time(t=(0, 1)), ["u", Field("q", of="x")], formulas)


def test_coordinates_broadcast_and_components_come_last(plate):
    x, y = np.linspace(0, 1, 50)[:, None], np.linspace(0, 2, 30)
    fields = plate(x=x, y=y)
    assert type(fields["u"]) is np.ndarray
    assert_allclose(fields["u"], np.exp(x) * y**3, strict=True)
    assert_allclose(fields["w"], np.stack([x * y, np.sin(x) + y**2], -1), strict=True)


def test_scalars_and_empty_arrays(plate):
    assert f"{plate(x=0, y=2)['u']:.3f}" == "8.000"
    assert plate(x=[], y=1)["w"].shape == (0, 2)
    assert plate.evaluate(lambda w: grad(w), x=np.zeros((3, 0)), y=1).shape == (3, 0, 2, 2)


def test_a_vector_coordinate_has_a_last_axis():
    solution = exact(Box(x=[(0, 1)] * 3) * Time(t=(0, 1)), "u", lambda a, b, c, t: a * b + c * t)
    x = np.random.default_rng(0).random((5, 3))
    assert_allclose(solution(x=x, t=0.5)["u"], x[:, 0] * x[:, 1] + x[:, 2] / 2)
    assert_allclose(solution.evaluate(lambda u, x: d(u, x[0]), x=x, t=0), x[:, 1])
    with pytest.raises(ProblemError, match="last axis must have length 3"):
        solution(x=x.T, t=0)


def test_coordinates_may_share_the_names_of_arguments():
    solution = exact(Box(self=(0, 1), coordinates=(0, 1)), "u", lambda a, b: a + 2 * b)
    assert solution(self=0.5, coordinates=1)["u"] == 2.5
    assert solution.evaluate(lambda u, self: 2 * d(u, self), self=0.5, coordinates=1) == 2
    assert_allclose(solution.integrate(lambda u: u, coordinates=1), 2.5)


def test_leaving_a_coordinate_out_leaves_what_does_not_need_it(rod):
    assert rod(x=2) == {"q": 6}
    assert rod.evaluate(lambda q, x: d(q, x) * x, x=2) == 6
    with pytest.raises(ProblemError, match=r"Pass x=\.\.\."):
        rod(t=0)
    with pytest.raises(ProblemError, match=r"Pass t=\.\.\."):
        rod.evaluate(lambda q, t: q * t, x=2)


@pytest.mark.parametrize(
    ("coordinates", "message"),
    [
        ({"x": 1, "tt": 0}, "'tt' is not a coordinate. Did you mean 't'"),
        ({"x": [1, 2.001], "t": 0.5}, r"x = 2.001, t = 0.5.*solution.network"),
        ({"x": 1, "t": np.nan}, "t = nan is outside"),
        ({"x": [1, 2], "t": [0, 0.5, 1]}, r"do not broadcast: x \(2,\), t \(3,\)"),
        ({"x": "left", "t": 0}, "x must be a real number"),
        ({"x": 1j, "t": 0}, "x must be a real number"),
    ],
)
def test_bad_coordinates_are_named(rod, coordinates, message):
    with pytest.raises(ProblemError, match=message):
        rod(**coordinates)
    with pytest.raises(ProblemError, match=message):
        rod.evaluate(lambda u: u, **coordinates)


def test_positional_coordinates_are_shown_the_call_by_name(rod):
    with pytest.raises(ProblemError, match=r"solution\(x=\.\.\., t=\.\.\.\)"):
        rod(1, 0.5)
    with pytest.raises(ProblemError, match=r"evaluate\(fn, x=.*along a boundary part.*integrate"):
        rod.evaluate(lambda u: u, "x_max")


def test_a_profile_along_an_arc_has_its_normal_up_to_the_corners():
    half = pinn.Ball(x=0, y=0, radius=2) & Box(y=(0, 2))
    solution, angle = exact(half, "u", lambda x, y: x**2), np.linspace(0, np.pi, 50)
    flux = solution.evaluate(lambda u: dn(u), x=2 * np.cos(angle), y=2 * np.sin(angle))
    assert_allclose(flux, 4 * np.cos(angle) ** 2, atol=1e-9)


def test_tracing_a_solution_points_to_its_network(rod):
    with pytest.raises(ProblemError, match="solution.network"):
        jax.grad(lambda x: rod(x=x, t=0)["u"])(1.5)


def test_rounding_may_take_a_point_just_outside(rod):
    assert_allclose(rod(x=2 + 1e-9, t=0)["u"], 4)


def test_points_wrap_only_where_the_fields_are_periodic():
    conditions = pinn.Periodic("x", fields=["u"])
    ring = exact(Box(x=(1, 3)), ["u", "p"], lambda x: [x, x], conditions=conditions)
    assert_allclose(ring.evaluate(lambda u: u, x=[-0.5, 3, 7.25]), [1.5, 3, 1.25])
    with pytest.raises(ProblemError, match="outside"):
        ring(x=4)
    with pytest.raises(ProblemError, match="x = inf is outside"):
        ring.evaluate(lambda u: u, x=np.inf)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_results_are_in_the_dtype_of_the_model(dtype):
    solution = exact(Box(x=(0, 2)), "u", lambda x: x**2, dtype, parameters={"k": 3.0})
    for x in (np.float32([1, 2]), np.float64([1, 2]), [1, 2]):
        assert_allclose(solution(x=x)["u"], np.array([1, 4], dtype), strict=True)
        slope = solution.evaluate(lambda u, x, k: k * d(u, x), x=x)
        assert_allclose(slope, np.array([6, 12], dtype), strict=True)
    assert_allclose(solution.integrate(lambda u: u), np.array(8 / 3, dtype), 1e-6, strict=True)


def test_lists_are_stacked_and_dicts_stay_dicts(plate):
    x = np.array([0.2, 0.7])
    stacked = plate.evaluate(lambda u, y: (laplacian(u), d(u, y), 1), x=x, y=1)
    assert_allclose(stacked, np.stack([7 * np.exp(x), 3 * np.exp(x), [1, 1]], -1))
    named = plate.evaluate(lambda w, x: {"right": x > 0.5, "div": div(w)}, x=x, y=1)
    assert list(named) == ["right", "div"]
    assert named["right"].dtype == bool and named["right"].tolist() == [False, True]
    assert_allclose(named["div"], [3, 3])


def test_unknowns_take_their_inferred_values(plate):
    model = eqx.tree_at(lambda m: m.unknowns["c"].position, plate.network, jnp.ones(()))
    moved = dataclasses.replace(plate, network=model)
    assert moved.parameters["c"] != 2
    assert_allclose(moved.evaluate(lambda k, c: k * c), 3 * moved.parameters["c"])


def test_a_changed_variable_is_seen(rod):
    def scaled(q):
        return factor * q

    factor = 1
    assert rod.evaluate(scaled, x=1) == 3
    factor = 2
    assert rod.evaluate(scaled, x=1) == 6


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda uu: uu, "evaluate: the argument 'uu'"),
        (lambda u: np.sin(u), "evaluate: it calls NumPy"),
        (lambda u: {}, "empty dict"),
        ("u", "not a function"),
        (lambda u: dn(u), "no normal at x = 1.5, t = 0.*integrate"),
    ],
)
def test_bad_expressions_are_named(rod, fn, message):
    with pytest.raises(ProblemError, match=message):
        rod.evaluate(fn, x=1.5, t=0)


def test_points_on_a_face_have_its_normal(plate, rod):
    x = np.linspace(0, 1, 5)  # corners included
    assert_allclose(plate.evaluate(lambda u: dn(u), x=x, y=2), 12 * np.exp(x))
    assert_allclose(rod.evaluate(lambda normal: normal[0], x=[1, 2], t=0), [-1, 1])
    with pytest.raises(ProblemError, match="corner"):
        plate.evaluate(lambda u: dn(u), x=0, y=0)


def test_new_sizes_functions_and_weights_reuse_compiled_code():
    traces = []

    def formula(x, y):
        traces.append(x)
        return jnp.sin(x) * y

    def use(solution, count):
        x = np.linspace(0, 1, count)
        solution(x=x, y=1)
        solution.integrate(lambda u, x: d(jnp.tanh(u), x), y=x[:3])
        return solution.evaluate(lambda u: grad(jnp.where(u > -1, u, 0) / 2), x=x, y=0)

    solution = exact(Box(x=(0, 1), y=(0, 1)), "u", formula)
    traces.clear()
    use(solution, 1)
    first = len(traces)
    model = eqx.tree_at(
        lambda m: m.branches[0].network.network.gain, solution.network, jnp.array(4.0, float)
    )
    for count in (0, 7, 1025, 5000):
        slopes = use(dataclasses.replace(solution, network=model), count)
        assert_allclose(slopes[:, 1], 2 * np.sin(np.linspace(0, 1, count)))
    assert len(traces) == first > 0


def test_a_million_gradients_take_little_more_memory_than_the_points(plate):
    x = np.linspace(0, 1, 10**6)
    tracemalloc.start()
    slopes = plate.evaluate(lambda u: grad(u), x=x, y=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(slopes, np.exp(x)[:, None] * [1, 3])
    assert peak < 4 * slopes.nbytes


def test_integrals_are_over_the_coordinates_left_out(rod):
    t = np.linspace(0, 1, 200).reshape(2, 100)
    assert_allclose(rod.integrate(lambda u: u, t=t), 7 / 3 * np.exp(-t))
    assert_allclose(rod.integrate(lambda u: u, x=2), 4 * (1 - 1 / np.e))
    assert_allclose(rod.integrate(lambda u: [u, 1]), [7 / 3 * (1 - 1 / np.e), 1])
    assert_allclose(rod.integrate(lambda x: {"left": x < 1.25}, t=0)["left"], 0.25)
    assert rod.integrate(lambda u: [u, u], "x_min", t=[]).shape == (0, 2)


def test_an_end_of_a_line_has_measure_one(rod):
    assert_allclose(rod.integrate(lambda u: dn(u), "x_min", t=[0, 1]), [-2, -2 / np.e])
    assert_allclose(rod.integrate(lambda u: dn(u), ["x_min", "x_max"]), 2 * (1 - 1 / np.e))


def test_an_ode_integrates_over_time():
    assert_allclose(exact(Time(t=(0, np.pi)), "u", jnp.sin).integrate(lambda u: u), 2)


def test_the_divergence_theorem(plate):
    inside = plate.integrate(lambda u, w: [div(w), laplacian(u)])
    sides = plate.integrate(lambda u, w, normal: [w @ normal, dn(u)], lambda: True)
    assert_allclose(inside, [6, 16 * (np.e - 1)])
    assert_allclose(sides, inside)


def test_predicates_select_parts_of_the_boundary(plate, rod):
    assert_allclose(plate.integrate(lambda y: y, lambda x, y: (x == 1) & (y < 1)), 0.5)
    late = rod.integrate(lambda q: q, lambda x, t: (x == 2) & (t > 0.5), t=[0.25, 0.75])
    assert_allclose(late, [0, 6])


@pytest.mark.parametrize(
    ("where", "coordinates", "message"),
    [
        (None, {}, "only a boundary has a normal"),
        ("left", {}, "no boundary part 'left'"),
        ("x_min", {"x": 1}, "already fixes"),
        ("x_min", {"t": 2}, "t = 2 is outside"),
        (lambda x: x > 5, {}, "selects none"),
    ],
)
def test_bad_integrals_are_named(rod, where, coordinates, message):
    with pytest.raises(ProblemError, match=f"integrate: .*{message}"):
        rod.integrate(lambda u: dn(u), where, **coordinates)


def test_the_repr_gives_the_verdict(plate):
    stats = {"steps": 1200, "time": 3.21}
    text = repr(dataclasses.replace(plate, undetermined={"u": "a constant"}, stats=stats))
    for part in ("converged", plate.message, "u 2.0e-06", "u: a constant", "c = 2", "1,200 steps"):
        assert part in text
    bare = repr(dataclasses.replace(plate, error_estimates={}, status="finished"))
    assert "finished" in bare and "error" not in bare and "k =" not in bare
