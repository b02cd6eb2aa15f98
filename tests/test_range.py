"""A parameter solved for every value at once."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import Waves, assert_close, group_of, quickly

import pinn
from pinn import d
from pinn.estimate.maps import modulo, sample
from pinn.notation.jets import general_jet
from pinn.output.plots.views import views
from pinn.system.sampling import Uniform, device_uniforms
from pinn.system.setup import set_up
from pinn.system.state import plan_for

DECADES = pinn.Range(1e-8, 1.0, log=True)


def heat(u, t, nu):
    return d(u, t) - nu * pinn.laplacian(u)


def rod(nu=DECADES, *more, equation=heat, fields="u"):
    domain = pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 1))
    return pinn.Problem(domain, fields, equation, more, {"nu": nu})


def test_a_range_is_an_axis_that_is_neither_space_nor_time():
    problem, point = rod(), np.array([0.3, 0.6, 0.1])
    assert problem.inputs == ("x", "t", "nu") and list(problem.domain.parts) == ["x_min", "x_max"]
    waves = Waves(problem)
    expected = waves.derivative(point, 1) - 0.1 * waves.derivative(point, 0, 0)
    assert_close(waves.residual(group_of(problem), point), expected)
    assert pinn.Problem(problem.domain, "u", heat, (), {"nu": 0.1}).inputs == ("x", "t")


def test_a_field_depends_on_what_it_lists():
    fields = ["u", pinn.Field("q", of="x"), pinn.Field("rate", of="nu")]
    problem = rod(fields=fields)
    assert problem.axes == {"u": (0, 1, 2), "q": (0,), "rate": (2,)}
    u, q, rate = views(problem, None, {})
    assert (u.cut.free, u.held, q.held, rate.cut.free) == ((0, 1), (2,), (), (2,))
    assert u.cut.point[2] == pytest.approx(1e-4)


def test_decades_are_sampled_and_seen_evenly():
    setup = set_up(rod(DECADES, pinn.Dirichlet(u=0.0), pinn.Initial(u=0.0)), None, "float64")
    draw = quickly(lambda plan, key: plan.draw(device_uniforms(key, float)).batch)
    for group in draw(plan_for(setup, Uniform(1000, 1000)), jax.random.key(0)):
        quartiles = np.quantile(np.log10(group.points[..., 2]), [0.25, 0.5, 0.75])
        np.testing.assert_allclose(quartiles, [-6, -4, -2], atol=0.4)
    model, point = setup.model(np.random.default_rng(0)), jnp.array([0.5, 1.0, 1e-2])
    (branch,) = model.branches
    assert_close(model(point), branch.outputs[0](branch.network(jnp.array([0.0, 1.0, 0.5]))))
    orders = [(2,), (0, 2), (2, 2)]
    both = quickly(lambda p: (model.jet(p, orders), general_jet(model, p, orders, (0,))))
    assert_close(*both(point))


def test_a_term_counts_alike_over_the_decades_that_multiply_it():
    setup = set_up(rod(equation=lambda u, t, nu: nu * d(u, t)), pinn.nn.MLP(width=4), "float64")
    objective, model = setup.objective(), setup.model(np.random.default_rng(0))

    def weight(nu):
        point = jnp.array([0.3, 0.6, nu])
        return objective.at(0, model, point, 0 * point) / model.jet(point, [(1,)])[0]

    weights = quickly(jax.vmap(weight))(np.logspace(-8, 0, 5))
    np.testing.assert_allclose(weights / weights[0], 1, rtol=1e-9)


def test_a_free_part_may_differ_from_value_to_value():
    def slopes(p, q, x, t, nu):
        return d(p, x) - nu, d(q, x) - nu, d(q, t)

    setup = set_up(rod(pinn.Range(1, 2), equation=slopes, fields=["p", "q"]), None, "float64")
    free = setup.structure.free_parts
    assert all("each value" in part for part in free.values())
    points, levels = sample(setup.problem.domain, free)
    x, t, nu = points.T
    left = modulo(np.stack([x + np.sin(t * nu), x + t + nu**2], axis=1), free, levels)
    assert_close(left, np.stack([x - x.mean(), x + t - np.mean(x + t)], axis=1))


def test_one_solve_serves_every_value():
    conditions = [pinn.Initial(u=1.0), pinn.Data(t=1.0, k=[0.2, 3.0], u=np.exp([-0.2, -3.0]))]
    parameters = {"k": pinn.Range(0.1, 4, log=True)}
    problem = pinn.Problem(
        pinn.Time(t=(0, 1)), "u", lambda u, t, k: d(u, t) + k * u, conditions, parameters
    )
    solution = pinn.solve(problem, tol=1e-4, progress=False)
    t, k = np.linspace(0, 1, 7)[:, None], np.geomspace(0.1, 4, 5)
    assert solution.converged and not solution.parameters
    assert_close(solution(t=t, k=k)["u"], np.exp(-k * t), 2e-4)
    assert_close(solution.network([0.5, 2.0]), np.exp([-1.0]), 2e-4)
    assert_close(solution.evaluate(lambda u, k: d(u, k), t=t, k=k), -t * np.exp(-k * t), 2e-2)
    assert_close(solution.integrate(lambda u: u, k=k), (1 - np.exp(-k)) / k, 2e-4)
    for call in (lambda: solution(t=0.5), lambda: solution.integrate(lambda u: u)):
        with pytest.raises(pinn.ProblemError, match="depends on k"):
            call()
    with pytest.raises(pinn.ProblemError, match="k = 5 is outside"):
        solution(t=0.5, k=5)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (lambda: pinn.Range(2, 1), "the lower one first"),
        (lambda: pinn.Range(0, np.inf), "finite ends"),
        (lambda: pinn.Range(0, 1, log=True), "positive ends"),
        (lambda: pinn.Range("0", 2), "two numbers"),
        (lambda: rod(DECADES, pinn.Periodic("nu")), "is a Range"),
        (lambda: rod().domain.fix({"nu": 0.0}), "outside"),
        (lambda: group_of(rod(DECADES, pinn.Dirichlet("nu_min", u=0.0))), "no boundary part"),
        (lambda: group_of(rod(DECADES, pinn.Data(x=0.5, t=0.5, u=1.0))), "at which nu"),
    ],
)
def test_mistakes_are_refused(state, message):
    with pytest.raises(pinn.ProblemError, match=message):
        state()


def decay(k):
    equation, start = lambda u, t, k: d(u, t) + k[0] * u, pinn.Initial(u=lambda k: k[1])
    return pinn.Problem(pinn.Time(t=(0, 1)), "u", equation, start, {"k": k})


def test_a_range_of_arrays_is_a_vector_of_axes():
    problem = decay(pinn.Range(np.array([0.1, 1]), 10, log=True))
    assert problem.inputs == ("t", "k[0]", "k[1]") and problem.domain.logarithmic == (1, 2)
    np.testing.assert_allclose(problem.domain.middle, [0.5, 1, 10**0.5])
    assert decay(pinn.Range([1], [2])).domain.index("k").shape == (1,)
    with pytest.raises(pinn.ProblemError, match=r"parameters=\{'k': \[0.1, 1\]\}"):
        pinn.reference(problem)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1], [1, 2, 3]), "2 lower ends and 3 upper"),
        (([0, 3], [1, 2]), "its entry 1, needs two finite ends"),
        (([1, 0], [2, 2], True), "its entry 1: log=True"),
        (([1, 1], [2, 2], [True, False]), "for all of its entries"),
        (([[0, 1]], [[1, 2]]), "flat lists"),
        (([], []), "flat lists"),
    ],
)
def test_bad_ranges_of_arrays(arguments, message):
    with pytest.raises(pinn.ProblemError, match=message):
        pinn.Range(*arguments)


def test_one_solve_serves_a_vector_of_parameters(tmp_path):
    problem = decay(pinn.Range([0.5, 1], [2, 3]))
    pinn.solve(problem, tol=1e-3, progress=False).save(tmp_path / "decay.pinn")
    solution, random = pinn.load(tmp_path / "decay.pinn"), np.random.default_rng(0)
    t, k = random.random(500), random.uniform([0.5, 1], [2, 3], (500, 2))
    exact = k[:, 1] * np.exp(-k[:, 0] * t)
    error = np.linalg.norm(solution(t=t, k=k)["u"] - exact)
    assert solution.converged and error < 1e-3 * exact.std() * 500**0.5
    assert 0.3 < error / np.linalg.norm(solution.error(t=t, k=k)["u"]) < 3
    slopes = solution.evaluate(lambda u, k: [d(u, k[0]), d(u, k[1])], t=1.0, k=[1, 2])
    np.testing.assert_allclose(slopes, np.exp(-1) * np.array([-2, 1]), rtol=0.02)
    total = solution.integrate(lambda u: u, k=[[1, 2], [2, 2]])
    np.testing.assert_allclose(total, -np.expm1([-1, -2]) * [2, 1], rtol=2e-3)
    reference = pinn.reference(problem, parameters={"k": [1.0, 2.0]})
    assert solution.plot(tmp_path / "u.png", reference=reference).axes and solution.plot().axes
    table = np.load(solution.export(tmp_path / "u.npz", k=[1, 2], t=[0.0, 1.0]))
    np.testing.assert_allclose(table["u"].ravel(), [2, 2 / np.e], rtol=5e-3)
    with pytest.raises(pinn.ProblemError, match=r"k\[1\] = 4 is outside"):
        solution(t=0.5, k=[1, 4])
