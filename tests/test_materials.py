"""Fields and equations in subdomains, joined at interfaces."""

import jax.numpy as jnp
import numpy as np
import pytest
from support import Waves, assert_close

import pinn
from pinn import Ball, Box, Dirichlet, Equation, Field, Interface, Neumann, Time, d, dn, laplacian
from pinn.problem.lowering import lower
from pinn.system.checks import check_problem
from pinn.system.setup import set_up

SQUARE, LOW, HIGH = Box(x=(0, 1), y=(0, 1)), Box(y=(0, 0.5)), Box(y=(0.5, 1))
LINE, LEFT, RIGHT = Box(x=(0, 1)), Box(x=(0, 0.4)), Box(x=(0.4, 1))
LAPLACE = [lambda u: laplacian(u), lambda v: laplacian(v)]


def joined(u, v):
    return [u - v, dn(u) - 100 * dn(v)]


def layers(conditions, equations=LAPLACE):
    return pinn.Problem(
        SQUARE, [Field("u", where=LOW), Field("v", where=HIGH)], equations, conditions
    )


def rod(conditions, equations=LAPLACE, domain=LINE):
    fields = [Field("u", where=LEFT), Field("v", where=RIGHT)]
    return pinn.Problem(domain, fields, equations, conditions)


def checked(problem):
    check_problem(setup := set_up(problem, None, "float64"))
    return setup


def test_each_term_holds_where_its_fields_are():
    problem = layers([Interface(HIGH, LOW, joined), Dirichlet(["x_min", "y_min"], u=0.0, v=1.0)])
    samples = [(g.kind, *g.region.spread(256, 2)) for g in lower(problem).groups]
    assert [kind for kind, *_ in samples] == ["interior"] * 2 + ["interface"] + ["boundary"] * 2
    low, high, between, of_u, of_v = (points for _, points, _ in samples)
    assert low[:, 1].max() < 0.5 < high[:, 1].min()
    assert np.histogram(low[:, 1], 8, (0, 0.5))[0].min() > 16
    assert (between[:, 1] == 0.5).all() and (samples[2][2] == [0, -1]).all()
    assert (of_u.min(axis=1) == 0).all() and of_u[:, 1].max() <= 0.5 and of_u[:, 0].max() > 0.9
    assert (of_v[:, 0] == 0).all() and of_v[:, 1].min() >= 0.5


@pytest.mark.parametrize(
    ("end", "level", "drops"),
    [(Neumann("x_max", v=2.0), 380.6, [80, 1.2]), (Dirichlet("x_max", v=400.0), 400, [98.5, 1.5])],
)
def test_each_material_has_its_own_scale(end, level, drops):
    setup = checked(rod([Interface(LEFT, RIGHT, joined), Dirichlet("x_min", u=300.0), end]))
    assert_close(setup.scales.offset, [300, level], 1e-6)
    assert (np.abs(np.log(setup.scales.scale / drops)) < np.log(2)).all()
    inputs = [branch.inputs for branch in setup.model(np.random.default_rng(0)).branches]
    assert_close([[each.offset[0], each.scale[0]] for each in inputs], [[0.2, 0.2], [0.7, 0.3]])


def test_a_solve_has_a_kink_and_nothing_outside_a_subdomain():
    equations = [Equation(lambda u: laplacian(u) + 2, where=LEFT), lambda v: laplacian(v)]
    problem = rod([Interface(LEFT, RIGHT, joined), Dirichlet(u=0.0, v=0.0)], equations)
    solution = pinn.solve(problem, tol=1e-5, max_steps=100, progress=False)
    # u = a x − x² and v = b (1 − x)
    a, b = np.linalg.solve([[0.4, -0.6], [1, 100]], [0.16, 0.8])
    x = np.linspace(0, 1, 20)
    found, left = solution(x=x), x < 0.4
    assert solution.converged
    assert_close(found["u"][left], (a * x - x**2)[left], 3e-5)
    assert_close(found["v"][~left], b * (1 - x[~left]), 3e-5)
    assert np.isnan(found["u"][~left]).all() and np.isnan(found["v"][left]).all()
    slope = solution.evaluate(lambda u, v, x: jnp.where(x < 0.4, d(u, x), d(v, x)), x=x)
    assert_close(slope, np.where(left, a - 2 * x, -b), 1e-4)
    assert np.isnan(solution.evaluate(lambda u, x: d(u, x), x=0.9))
    assert_close(solution.integrate(lambda v: v), b * 0.18, 1e-4)


def test_a_constant_that_both_fields_share_is_free_until_one_is_fixed():
    conditions = [Interface(LEFT, RIGHT, joined), Neumann(u=-100.0, v=1.0)]
    setup = checked(rod(conditions))
    assert list(setup.structure.free_parts) == [0, 1] and not setup.structure.free_slopes
    assert not checked(rod([*conditions, pinn.Point({"x": 0.2}, lambda u: u)])).structure.free_parts


def test_an_inclusion_needs_no_outer_condition_but_a_wall_does():
    disc = Ball(x=0.5, y=0.5, radius=0.2)
    fields = [Field("u", where=disc), Field("v", where=(rest := SQUARE - disc))]
    for where, order in [(None, 0), ("x_min", 2)]:
        conditions = [Interface(disc, rest, joined), Dirichlet(where, v=lambda y: y)]
        assert (
            checked(pinn.Problem(SQUARE, fields, LAPLACE, conditions)).structure.bare_order == order
        )


def test_each_material_needs_its_start():
    heat = [lambda u, t: d(u, t) - laplacian(u), lambda v, t: d(v, t) - 100 * laplacian(v)]
    conditions = [Interface(LEFT, RIGHT, joined), Dirichlet(u=0.0, v=0.0)]
    checked(rod([*conditions, pinn.Initial(u=0.0, v=0.0)], heat, LINE * Time(t=(0, 1))))
    with pytest.raises(pinn.ProblemError, match=r"too few initial conditions.*Initial\(v="):
        checked(rod([*conditions, pinn.Initial(u=0.0)], heat, LINE * Time(t=(0, 1))))


def test_points_may_stand_in_for_an_interface():
    tie = pinn.Point({"x": 0.4}, lambda u, v, x: [u - v, d(u, x) - 100 * d(v, x)])
    assert not checked(rod([tie, Dirichlet(u=0.0, v=1.0)])).structure.bare_order


@pytest.mark.parametrize(
    ("conditions", "equations", "cause"),
    [
        ([], LAPLACE, "take 2 and have 0"),
        ([Interface(LEFT, RIGHT, lambda u, v: dn(u) - dn(v))], LAPLACE, "take 2 and have 1"),
        ([], [lambda u, v: [laplacian(u), laplacian(v)]], "outside the subdomain of u"),
        ([], [Equation(LAPLACE[0], where=RIGHT), LAPLACE[1]], "outside the subdomain of u"),
        ([], [Equation(LAPLACE[0], where=Box(x=(0, 0.2))), LAPLACE[1]], "No equation speaks of u"),
        ([Neumann("x_max", u=0.0)], LAPLACE, "does not touch x_max"),
        ([pinn.Data(x=[0.1, 0.9], u=[0, 1])], LAPLACE, "u at x = 0.9"),
        ([pinn.Integral(lambda u, v: u + v)], LAPLACE, "different subdomains"),
        ([pinn.Periodic("x")], LAPLACE, "only one end"),
        ([pinn.Point({"x": 0.5}, lambda u, v: v - pinn.at(u, x=0.5))], LAPLACE, "reads u at"),
    ],
)
def test_mistakes_are_refused(conditions, equations, cause):
    with pytest.raises(pinn.ProblemError, match=cause):
        checked(rod([Dirichlet(u=0.0, v=1.0), *conditions], equations))


def test_a_missing_flux_is_found_in_the_plane():
    with pytest.raises(pinn.ProblemError, match=r"y = 0\.[45].*take 2 and have 1"):
        checked(layers([Interface(LOW, HIGH, lambda u, v: u - v), Dirichlet(u=0.0, v=0.0)]))


def test_one_smooth_field_cannot_serve_two_materials():
    equations = [Equation(LAPLACE[0], LEFT), Equation(lambda u: 10 * laplacian(u), RIGHT)]
    with pytest.warns(pinn.ProblemWarning, match="flux is not conserved"):
        checked(pinn.Problem(LINE, "u", equations, Dirichlet(u=lambda x: x)))
    with pytest.raises(pinn.ProblemError, match="no field has where="):
        checked(pinn.Problem(LINE, "u", equations, Interface(LEFT, RIGHT, lambda u: dn(u))))
    with pytest.raises(pinn.ProblemError, match="predicate"):
        Field("u", where=lambda x: x < 0.5)


def test_subdomains_go_by_name_too():
    domain = Box(x=(0, 0.4), name="steel") | Box(x=(0.4, 1), name="brass")
    fields = [Field("u", where="steel"), Field("v", where="brass")]
    problem = pinn.Problem(domain, fields, LAPLACE, Interface("steel", "brass", joined))
    between = lower(problem).groups[2]
    assert between.names == ("Interface(steel, brass)",)
    assert_close(np.ravel(between.region.spread(1, 1)), [0.4, 1])
    assert problem.absent(np.array([[0.1], [0.4], [0.9]])).tolist() == [[0, 1], [0, 0], [1, 0]]
    with pytest.raises(pinn.ProblemError, match="Field 'u'.*Did you mean 'steel'"):
        pinn.Problem(domain, Field("u", where="stel"), LAPLACE[0])


def test_periods_guesses_and_integrals_keep_to_their_subdomains():
    fields = [Field("u", where=LOW, guess=1.0), Field("v", where=HIGH, guess=2.0)]
    conditions = [pinn.Periodic("x"), pinn.Integral(lambda v, y: y + 0 * v, equals=0.0)]
    system = lower(problem := pinn.Problem(SQUARE, fields, LAPLACE, conditions))
    *_, of_u, of_v, integral = system.groups
    for group, middle in zip([of_u, of_v, *system.guesses], [0.25, 0.75] * 2, strict=True):
        assert abs(group.region.spread(256, 2)[0][:, 1].mean() - middle) < 0.02
    assert_close(Waves(problem).residual(integral, np.array([0.5, 0.75])), [0.375], 1e-9)


def test_a_flux_form_short_of_conditions_is_held_to_the_strict_estimate():
    fields = [Field("u", shape=(2,), where=LEFT), Field("v", shape=(2,), where=RIGHT)]
    equations = [lambda u, x: [d(u[0], x) - u[1], d(u[1], x)], lambda v, x: d(v, x) - v[::-1]]
    for count, order in [(1, 2), (2, 0)]:
        between = Interface(LEFT, RIGHT, lambda u, v, count=count: (u - v)[:count])
        ends = [pinn.Boundary(lambda u: u[0]), pinn.Boundary(lambda v: v[0] - 1)]
        problem = pinn.Problem(LINE, fields, equations, [between, *ends])
        assert set_up(problem, None, "float64").structure.bare_order == order
