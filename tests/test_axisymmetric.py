"""Bodies of revolution, against Cartesian derivatives, closed forms and Bessel series."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import pinn
from pinn import Axisymmetric, Box, ProblemError, curl, d, div, dn, grad, hessian, laplacian
from pinn.problem.lowering import Scope, lower
from pinn.problem.lowering.scope import call
from problems import fuel_pellet, spinning_disc, spinning_sphere

CYLINDER, DISC = Axisymmetric(Box(r=(0, 1), z=(0, 2))), Axisymmetric(Box(r=(0, 1)))
VECTOR = pinn.Field("u", shape=(2,))


def solved(problem, **settings):
    solution = pinn.solve(problem, progress=False, **settings)
    assert solution.converged
    return solution


def value(domain, fn, **point):
    """Of a function of the coordinates alone."""
    scope = Scope(pinn.Problem(domain, "T", lambda T: T))
    expression = scope.expression(scope.add(lambda names: jnp.asarray(call(fn, names))))
    place = np.array([point[name] for name in domain.labels])
    return np.asarray(jax.jit(lambda: expression(place, place, {})[0])())


def stress(u):
    strain = (grad(u) + grad(u).T) / 2
    return 2 * strain + 3 * jnp.trace(strain) * jnp.eye(3)


@pytest.mark.parametrize(
    ("labels", "order"), [("rz", [0, 2, 1]), ("zr", [2, 0, 1]), ("r", [0, 1, 2])]
)
def test_operators_are_the_cartesian_ones_of_the_turned_fields(labels, order):
    """`order` takes (r, θ, z), which in the plane y = 0 is (x, y, z), to the domain's own."""
    waves = np.random.default_rng(len(labels)).normal(size=(2, 4)) * [[1], [len(labels) - 1]]

    def fields(r, z):
        return jnp.sin(r * waves[0] + z * waves[1] + 1)

    def turned(x):
        r = jnp.hypot(x[0], x[1])
        c, s, (a, b, w, scalar) = x[0] / r, x[1] / r, fields(r, x[2])
        return jnp.array([a * c - b * s, a * s + b * c, w]), scalar

    def cartesian_stress(x):
        g = jax.jacfwd(turned)(x)[0]
        return g + g.T + 3 * jnp.trace(g) * jnp.eye(3)

    def operators(r, z=0.0):
        u, scalar = fields(r, z)[np.array(order)], fields(r, z)[3]
        vectors = laplacian(u), div(stress(u)), curl(u), grad(u) @ u + grad(scalar)
        return jnp.vstack([grad(u), hessian(scalar), *vectors, div(u) * jnp.ones(3)])

    @jax.jit
    def expected(x):
        (g, slope), (bends, h) = jax.jacfwd(turned)(x), jax.hessian(turned)(x)
        spin = jnp.array([g[2, 1] - g[1, 2], g[0, 2] - g[2, 0], g[1, 0] - g[0, 1]])
        force = jnp.einsum("ijj->i", jax.jacfwd(cartesian_stress)(x))
        vectors = jnp.einsum("ijj->i", bends), force, spin, g @ turned(x)[0] + slope
        rows = [g[np.array(order)], h[np.array(order)], *vectors, jnp.trace(g) * jnp.ones(3)]
        return jnp.vstack(rows)[:, np.array(order)]

    domain = Axisymmetric(Box(**dict.fromkeys(labels, (0, 1))))
    found = value(domain, operators, r=0.7, z=0.4)
    np.testing.assert_allclose(found, expected(np.array([0.7, 0, 0.4])), atol=1e-12)


def test_the_curl_of_a_vector_in_the_section_is_its_hoop_component():
    assert value(CYLINDER, lambda r, z: curl([r * z, r**2]), r=0.5, z=1.0) == 0.5 - 1.0
    assert value(CYLINDER, lambda r, z: curl(r * z), r=0.5, z=1.0).tolist() == [-0.5, 2.0]


def test_an_array_of_scalars_has_no_hoop_term():
    many = value(CYLINDER, lambda r: laplacian(r**2 * jnp.ones(4)), r=0.5, z=1.0)
    mapped = value(CYLINDER, lambda r: jax.vmap(laplacian)(r**2 * jnp.ones(2)), r=0.5, z=1.0)
    assert [*many, *mapped] == [4.0] * 6


@pytest.mark.parametrize(
    "condition",
    [
        lambda u, normal: stress(u) @ normal - jnp.array([1.0, 2.0]),
        lambda u, normal: normal @ stress(u) + np.array([1.0, 2.0, 0.0]),
        lambda u, normal: jnp.dot(stress(u), normal) + normal,
        lambda u, normal: jax.jit(stress)(jnp.append(u, 0)) @ normal - dn(u),
        lambda u: grad(u) @ u + grad(u[0]) - laplacian(u),
    ],
)
def test_vectors_of_either_size_give_two_rows_without_swirl(condition):
    problem = pinn.Problem(CYLINDER, VECTOR, lambda u: div(stress(u)), pinn.Boundary(condition))
    assert [len(group.rows) for group in lower(problem).groups] == [2, 2]


def test_swirl_keeps_its_row_and_nothing_broadcasts_into_it():
    swirling = pinn.Problem(
        CYLINDER,
        pinn.Field("u", shape=(3,)),
        lambda u: div(stress(u)) + jnp.array([1.0, 2.0]) + jnp.array([0, 0, 1]),
        pinn.Boundary(lambda u, normal: stress(u) @ normal),
    )
    assert [len(group.rows) for group in lower(swirling).groups] == [3, 3]
    assert value(DISC, lambda r: jnp.array([r, 1.0]) + grad(r**2), r=0.5).tolist() == [1.5, 1.0]
    assert value(CYLINDER, lambda r, z: grad(r * z)[2], r=0.5, z=1.0) == 0


def test_operators_on_traced_values_are_restored():
    with pytest.raises(ProblemError):
        value(CYLINDER, lambda r: div(r * jnp.eye(2)), r=0.5, z=1.0)
    with pytest.raises(TypeError):
        jax.jit(lambda a, b: a + b)(np.ones(2), np.ones(3))


@pytest.mark.parametrize(
    ("equation", "advice"),
    [
        (lambda ur, uz: div(grad([ur, uz]) - ur * jnp.eye(2)), r"jnp.eye\(3\)"),
        (lambda ur, uz: div(jnp.array([[ur, uz], [uz, ur]])), r"jnp.eye\(3\)"),
        (lambda ur, uz: laplacian([uz, ur]), r"order \(r, z, θ\)"),
        (lambda ur, uz: laplacian([2 * ur, 0, 2 * uz]), "as if the hoop came second"),
        (lambda ur, uz: div([[ur, 0, uz], [0, ur, 0], [uz, 0, ur]]), "as if the hoop came second"),
        (lambda ur, uz: div(np.diag([1, 1, 5]) @ grad(ur)), "as if the hoop came second"),
        (lambda ur, uz: div(np.array([1, 1, 5]) * grad(ur)), "as if the hoop came second"),
        (lambda ur, uz, r: jnp.array([0, 0, r]) @ grad(ur), "as if the hoop came second"),
        (lambda ur, uz: div(stress([ur, uz])) + np.array([0, 0, -9]), "as if the hoop came second"),
        (lambda ur, uz: jnp.cross(curl([ur, uz, ur * uz]), jnp.ones(3)), "left-handed"),
        (lambda ur, uz: jnp.dot(grad([ur, uz]), jnp.array([ur, uz])), r"\* and @"),
    ],
)
def test_a_doubtful_hoop_term_is_refused(equation, advice):
    with pytest.raises(ProblemError, match=advice):
        lower(pinn.Problem(CYLINDER, ["ur", "uz"], equation))


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda: Axisymmetric(pinn.Ball(r=0, z=0)), "reaches r = -1"),
        (lambda: CYLINDER | pinn.Ball(r=0, z=0), "reaches r = -1"),
        (lambda: Axisymmetric(Box(x=(0, 1), y=(0, 1))), "radius='r' must name"),
        (lambda: CYLINDER * Box(theta=(0, 1)), "Leave out the angle"),
        (lambda: Box(r=(0, 2), z=(0, 2)) - CYLINDER, "combine the sections first"),
        (lambda: Axisymmetric((0, 1)), "takes the section"),
    ],
)
def test_a_bad_section_is_refused(make, advice):
    with pytest.raises(ProblemError, match=advice):
        make()


def test_the_axis_is_no_part_of_any_boundary():
    cone = pinn.Polygon([(0, 0), (1, 0), (0, 2)], ("r", "z"), ["base", "side", "axis"], name="all")
    half = pinn.Ball(r=0, z=0, name="all") - Box(r=(-2, 0))
    for section in (cone, half, Box(r=(0, 1), z=(0, 1), name="all")):
        domain = Axisymmetric(section)
        assert not {"axis", "r_max", "all.r_min"} & set(domain.parts)
        for region in (domain.boundary(), domain.boundary(["all"])):
            assert (region.spread(500, 2)[1][:, 0] > -0.5).all()
    assert "r_min" in Axisymmetric(Box(r=(0.5, 1))).parts


@pytest.fixture(scope="module")
def pellet():
    goals = {"side": pinn.Goal(lambda T, k: -k * dn(T), "r_max")}
    return solved(fuel_pellet.problem, tol=1e-5, goals=goals)


def test_a_pellet_loses_what_it_makes_and_matches_its_series(pellet):
    for found, expected in fuel_pellet.checks(pellet).values():
        assert found == pytest.approx(expected, rel=1e-5)
    balance = pellet.balances["equation"]
    power = fuel_pellet.checks(pellet)["heat lost"][1]
    assert (balance.made, balance.leaves) == pytest.approx((power, power), rel=1e-9)
    side = pellet.integrate(lambda T, h: h * (T - fuel_pellet.COOLANT), "r_max")
    assert pellet.goals["side"] == pytest.approx(side, rel=1e-5)


def test_the_estimate_is_of_the_error_over_the_body(pellet):
    random = np.random.default_rng(0)
    r, z = fuel_pellet.RADIUS * random.random(4000) ** 0.5, random.uniform(-5e-3, 5e-3, 4000)
    exact = fuel_pellet.reference(r, z)["T"]
    error = np.sqrt(np.mean((pellet(r=r, z=z)["T"] - exact) ** 2)) / exact.std()
    assert 0.5 < pellet.error_estimates["T"] / error < 2


def test_limits_on_the_axis(pellet):
    def quantities(T, r):
        finite = [d(T, r) / r / d(T, r, r), jnp.tanh(d(T, r) / r / 1e12) * 1e12 / d(T, r, r)]
        finite += [jnp.sin(r) / r, 1 + r / jnp.sqrt(r), (1 + 1j * r) * r / r]
        return {"finite": finite, "pole": T / r, "log": jnp.log(r), "none": jnp.sin(1 / r)}

    found = pellet.evaluate(quantities, r=np.array([0, 1e-14, 1e-9]), z=1e-3)
    np.testing.assert_allclose(found["finite"][0], 1, rtol=1e-6)
    np.testing.assert_allclose(found["finite"], 1, rtol=1e-4)
    assert (found["pole"][0], found["log"][0]) == (np.inf, -np.inf)
    assert found["log"][1] == pytest.approx(np.log(1e-14))
    assert np.isnan(found["none"][0])
    with pytest.raises(ProblemError, match="is the axis"):
        pellet.integrate(lambda T: T, "r_min")


def test_a_spinning_disc_has_its_greatest_stress_at_the_centre(tmp_path):
    goals = {"hoop": pinn.Goal(lambda u: spinning_disc.stress(u)[1, 1], r=0.0)}
    solution = solved(spinning_disc.problem, tol=1e-6, goals=goals)
    exact = spinning_disc.checks(solution)["σ_θ at the centre"][1]
    assert solution.stats["space"] == "local"
    assert solution.goals["hoop"] == pytest.approx(exact, rel=1e-8)
    solution.save(tmp_path / "disc.pinn")
    loaded = pinn.load(tmp_path / "disc.pinn")
    peak = loaded.maximum(lambda u: spinning_disc.stress(u)[1, 1])
    assert peak.value == pytest.approx(exact, rel=1e-8)
    assert peak.error < 1e-6 * exact
    assert loaded.integrate(lambda u: 1.0) == pytest.approx(np.pi * spinning_disc.RADIUS**2)


def test_a_spinning_ball_has_the_exact_stresses_at_its_centre():
    solution = solved(spinning_sphere.problem, tol=1e-5)
    for found, expected in spinning_sphere.checks(solution).values():
        assert found == pytest.approx(expected, rel=1e-7)


def test_a_cylinder_cools_as_its_bessel_series_with_a_textbook_condition_on_the_axis():
    problem = pinn.Problem(
        DISC * pinn.Time(t=(0, 0.2)),
        "T",
        lambda T, r, t: d(T, t) - d(r * d(T, r), r) / r,
        [pinn.Initial(T=lambda r: 1 - r**2), pinn.Dirichlet(T=0), pinn.Neumann("r_min", T=0)],
    )
    solution, m = solved(problem, tol=1e-6), special.jn_zeros(0, 50)
    decay = np.exp(-0.1 * m**2)
    assert "marched" in solution.decisions[0].reason
    assert solution(r=0.0, t=0.1)["T"] == pytest.approx(8 / (m**3 * special.j1(m)) @ decay, 1e-6)
    lost = np.pi / 2 - 16 * np.pi / m**4 @ decay**2
    assert solution.balances["equation"].leaves == pytest.approx(lost, rel=1e-6)
    with pytest.raises(ProblemError, match="on the axis"):
        pinn.reference(problem)


def test_a_condition_that_the_axis_cannot_hold_is_reported():
    conditions = [pinn.Dirichlet("r_max", T=0), pinn.Dirichlet(lambda r: r < 1e-9, T=0)]
    with pytest.warns(pinn.ConvergenceWarning, match="on the axis"):
        solution = pinn.solve(
            pinn.Problem(DISC, "T", lambda T: laplacian(T) + 1, conditions), progress=False
        )
    assert not solution.converged


@pytest.mark.parametrize("factor", [0, -1])
def test_an_equation_that_needs_a_condition_on_the_axis_is_refused(factor):
    def equation(T, r):
        return d(T, r, r) + factor * d(T, r) / r + 1

    with pytest.raises(ProblemError, match="would need a condition for T on the axis"):
        pinn.solve(pinn.Problem(DISC, "T", equation, pinn.Dirichlet(T=0)))


def test_conditions_on_the_axis_alone_are_refused():
    conditions = [pinn.Dirichlet("r_min", u=1), pinn.Neumann("r_min", u=0)]
    with pytest.raises(ProblemError, match="no wall has one"):
        pinn.solve(pinn.Problem(DISC, "u", lambda u: laplacian(u) + u, conditions))


MIXING = np.array([[1.0, 0.2], [0.3, 2.0]])


@pytest.mark.parametrize("domain", [DISC, CYLINDER])
@pytest.mark.parametrize(
    ("fields", "equation"),
    [
        ([VECTOR], lambda u: laplacian(2 * u) - u),
        ([VECTOR], lambda u: MIXING @ laplacian(u) - u),
        (["u", "v"], lambda u, v: laplacian([u, v])),
        (["cr", "cp"], lambda cr, cp: laplacian([2 * cr, cp**2])),
        (["water", "air"], lambda water, air: laplacian(MIXING[0] * jnp.array([water, air]))),
    ],
)
def test_species_are_not_taken_for_a_vector_whatever_their_names(domain, fields, equation):
    walls = pinn.Dirichlet(**{getattr(own, "name", own): 1.0 for own in fields})
    with pytest.raises(ProblemError, match="may be a vector"):
        pinn.solve(pinn.Problem(domain, fields, equation, walls))


def test_a_vector_shows_by_the_names_of_its_entries_or_by_data_that_are_odd_in_r():
    walls = pinn.Dirichlet(c=lambda r, z: [r * z, z])
    found = solved(pinn.Problem(CYLINDER, pinn.Field("c", shape=2), lambda c: laplacian(c), walls))
    np.testing.assert_allclose(found(r=0.5, z=1.5)["c"], [0.75, 1.5], rtol=1e-6)
    walls = pinn.Dirichlet(Br=1, Btheta=2)
    found = solved(
        pinn.Problem(DISC, ["Br", "Btheta"], lambda Br, Btheta: laplacian([Br, Btheta]), walls)
    )
    assert found(r=0.5) == pytest.approx({"Br": 0.5, "Btheta": 1})


def test_an_array_can_be_said_to_be_a_vector_or_scalars():
    def pellet(operator):
        field = pinn.Field("c", shape=(2,))
        return pinn.Problem(DISC, field, lambda c: operator(c) - c, pinn.Dirichlet(c=1))

    scalars = solved(pellet(jax.vmap(laplacian)))(r=0.5)["c"]
    vector = solved(pellet(lambda c: laplacian([c[0], c[1]])))(r=0.5)["c"]
    np.testing.assert_allclose(scalars, special.i0(0.5) / special.i0(1), rtol=1e-5)
    np.testing.assert_allclose(vector, special.i1(0.5) / special.i1(1), rtol=1e-5)


def test_a_deep_network_meets_an_integral_over_the_body():
    conditions = [pinn.Neumann(T=-2.0), pinn.Integral(lambda T: T, equals=np.pi / 2)]
    solution = solved(pinn.Problem(DISC, "T", lambda T: laplacian(T) + 4, conditions))
    assert solution.stats["space"] == "deep"
    assert solution(r=0.0)["T"] == pytest.approx(1, abs=1e-4)
    found, error = (
        own.evaluate(lambda T: laplacian(T), r=0.0) for own in (solution, solution.error)
    )
    assert abs(found + 4) < 2 * error < 1


def test_a_cost_is_an_integral_over_the_body():
    """With a constant slope of the cost by u, the adjoint is (1 − r²) / 4, and f is minus that."""
    conditions = [pinn.Dirichlet(u=0), pinn.Minimize(lambda u, f: u + f**2 / 2)]
    solution = solved(pinn.Problem(DISC, ["u", "f"], lambda u, f: laplacian(u) + f, conditions))
    assert solution(r=0.5)["f"] == pytest.approx(-3 / 16, rel=1e-6)


def test_a_drum_of_a_named_radius_has_the_zeros_of_bessels_function():
    drum, given = Axisymmetric(Box(r=(0, "R"))), {"lam": pinn.Eigenvalue(), "R": 2.0}
    problem = pinn.Problem(
        drum, "u", lambda u, lam: laplacian(u) + lam * u, pinn.Dirichlet(u=0), given
    )
    found = [mode.parameters["lam"] for mode in pinn.modes(problem, 2, tol=1e-6, progress=False)]
    np.testing.assert_allclose(found, (special.jn_zeros(0, 2) / 2) ** 2, rtol=1e-6)
