"""Eigenvalue problems, against closed forms and published values."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special

import pinn
from pinn import (
    Ball,
    Boundary,
    Box,
    Dirichlet,
    Eigenvalue,
    Field,
    Neumann,
    Problem,
    ProblemError,
    d,
    div,
    dn,
    grad,
    laplacian,
)
from pinn.cli import main
from pinn.core.krylov import dominant
from problems import cantilever_modes, l_membrane, orr_sommerfeld

PI, LINE, SQUARE = np.pi, Box(x=(0, 1)), Box(x=(0, 1), y=(0, 1))


def membrane(u, lam):
    return laplacian(u) + lam * u


def stated(domain=LINE, equation=membrane, conditions=None, fields="u", **parameters):
    conditions = Dirichlet(u=0.0) if conditions is None else conditions
    return Problem(domain, fields, equation, conditions, {"lam": Eigenvalue()} | parameters)


def checked(problem, expected, tol=1e-4, known=1e-11, **options):
    """The modes, whose eigenvalues must be as near the expected ones as they say."""
    found = pinn.modes(problem, len(expected), tol=tol, progress=False, **options)
    (name,) = problem.unknowns
    for mode, value in zip(found, expected, strict=True):
        error = abs(mode.parameters[name] - value) / mode.stats["spreads"][name]
        assert mode.converged and mode.error_estimate <= tol
        assert error <= 2 * mode.error_estimates[name] + known
    return found


def products(found, weight=lambda x, y: 1.0):
    nodes, weights = np.polynomial.legendre.leggauss(60)
    x, y = np.meshgrid(*[(nodes + 1) / 2] * 2)
    values = np.array([mode(x=x, y=y)["u"] for mode in found])
    return np.einsum("aij,bij,i,j->ab", values * weight(x, y), values, weights, weights) / 4


@pytest.fixture(scope="module")
def square():
    return checked(stated(SQUARE), PI**2 * np.array([2, 5, 5, 8, 10]))


def test_repeated_modes_are_all_found_and_orthonormal(square):
    assert [mode.stats["multiplicity"] for mode in square] == [1, 2, 2, 1, 2]
    np.testing.assert_allclose(products(square), np.eye(5), atol=1e-5)
    assert "2 modes have this eigenvalue" in square[1].message


def test_the_estimate_of_a_shape_is_its_error(square):
    x, y = np.random.default_rng(0).random((2, 4000))
    for mode, k in ((square[0], 1), (square[3], 2)):
        true = 2 * np.sin(k * PI * x) * np.sin(k * PI * y)
        size = np.sqrt(np.mean((mode(x=x, y=y)["u"] - true) ** 2))
        assert 0.7 < mode.error_estimates["u"] * true.std() / size < 1.5
        assert 0.7 < np.sqrt(np.mean(mode.error(x=x, y=y)["u"] ** 2)) / size < 1.5


def test_a_mode_is_an_ordinary_solution(square, tmp_path):
    mode = square[0]
    assert mode.integrate(lambda u, lam: grad(u) @ grad(u) / lam) == pytest.approx(1, abs=1e-5)
    assert mode.maximum(lambda u: u).value == pytest.approx(2, abs=1e-4)
    error = mode.error_estimates["lam"] * mode.parameters["lam"]
    assert mode.error.evaluate(lambda lam: lam) == pytest.approx(error, rel=1e-2)
    assert "lam = 19.7392" in repr(mode)
    assert "lam = 19.739" in mode.plot(tmp_path / "mode.png").get_suptitle()
    mode.plot_history(tmp_path / "history.png")


def test_modes_of_one_eigenvalue_are_orthogonal_in_the_mass():
    def density(x, y):
        return 1 + 40 * (x - 0.5) ** 2 * (y - 0.5) ** 2

    problem = stated(SQUARE, lambda u, x, y, lam: laplacian(u) + lam * density(x, y) * u)
    found = pinn.modes(problem, 3, progress=False)
    assert found[1].stats["multiplicity"] == 2
    assert np.abs(np.triu(products(found, density), 1)).max() < 1e-6


def test_the_l_shaped_membrane():
    found = checked(l_membrane.problem, l_membrane.eigenvalues(), known=1e-10)
    true = found[0].parameters["lam"] / l_membrane.eigenvalues()[0] - 1
    assert found[0].error_estimates["lam"] < 3 * abs(true)


def test_a_free_beam_has_three_rigid_motions_first():
    held = cantilever_modes.problem
    free = Boundary(lambda u, normal: cantilever_modes.stress(u) @ normal)
    problem = Problem(held.domain, held.fields, held.equations, free, held.parameters)
    found = [mode.parameters["f"] for mode in pinn.modes(problem, 4, progress=False)]
    slender = 4.73004**2 / (2 * PI) * 0.05 * np.sqrt(210e9 / 7850 / 12)
    assert found[:3] == [0, 0, 0] and 0.985 * slender < found[3] < slender


def test_the_cantilever_against_finite_elements():
    checked(cantilever_modes.problem, cantilever_modes.eigenvalues(), known=2e-6)


@pytest.mark.parametrize("near", [None, 0.25, 0.2 + 0.1j])
def test_orr_sommerfeld(near, tmp_path):
    problem, expected = orr_sommerfeld.problem, orr_sommerfeld.eigenvalues()
    (mode,) = checked(problem, expected, 1e-6, 3e-8, near=near)
    assert mode.integrate(lambda phi: abs(phi) ** 2) == pytest.approx(1)
    mode.save(tmp_path / "wave.pinn")
    loaded = pinn.load(tmp_path / "wave.pinn")
    assert loaded.parameters == mode.parameters and repr(loaded) == repr(mode)
    assert (
        loaded.evaluate(lambda phi, c: c * phi, y=0.3) == mode.parameters["c"] * mode(y=0.3)["phi"]
    )
    assert loaded.error(y=0.3) == mode.error(y=0.3)


def test_real_fields_get_complex_modes():
    def swirled(u, x, y, lam):
        return laplacian(u) + 3 * (y * d(u, x) - x * d(u, y)) - lam * u

    first, second = -(special.jn_zeros(0, 1)[0] ** 2), -(special.jn_zeros(1, 1)[0] ** 2)
    found = checked(stated(Ball(x=0, y=0), swirled), [first, second + 3j, second - 3j])
    assert [np.iscomplexobj(mode(x=0.5, y=0)["u"]) for mode in found] == [False, True, True]
    # The mode that turns as exp(−iθ) has the eigenvalue with +3i.
    assert found[1](x=0, y=0.5)["u"] / found[1](x=0.5, y=0)["u"] == pytest.approx(-1j, abs=1e-3)


def column(w, x, lam):
    return 2e5 * d(w, x, x, x, x) + lam * d(w, x, x)


def free_end(w, x, lam):
    return [d(w, x, x), 2e5 * d(w, x, x, x) + lam * d(w, x)]


def plate(w, x, lam):
    return laplacian(laplacian(w)) + lam * d(w, x, x)


def tip_mass(k):
    return np.cos(k) - 0.7 * k * np.sin(k)


def layered(lam):
    """Vanishes where u and (1 − λ/100) u′ on the left meet u and u′ on the right."""
    a = 1 - lam / 100
    left, right = np.sqrt(lam / a), np.sqrt(lam)
    return a * left * np.cos(left / 2) * np.sin(right / 2) + right * np.sin(left / 2) * np.cos(
        right / 2
    )


def stokes(u, p, lam):
    return [*(laplacian(u) - grad(p) + lam * u), div(u)]


KINDS = {
    "a frequency": (
        lambda: stated(Box(x=(0, 2e-3)), lambda u, x, lam: 9e6 * d(u, x, x) + lam**2 * u),
        1.5e6 * PI * np.arange(1, 5),
    ),
    "insulated": (lambda: stated(SQUARE, conditions=Neumann(u=0.0)), PI**2 * np.r_[0, 1, 1, 2]),
    "a ring": (lambda: stated(conditions=pinn.Periodic("x")), 4 * PI**2 * np.r_[0, 1, 1, 4]),
    "growth rates": (
        lambda: stated(equation=lambda u, lam: laplacian(u) + 50 * u - lam * u),
        50 - (PI * np.arange(1, 4)) ** 2,
    ),
    "hydrogen": (
        lambda: stated(Box(x=(0, 120)), lambda u, x, lam: d(u, x, x) / 2 + u / x + lam * u),
        -0.5 / np.arange(1, 5) ** 2,
    ),
    "a deep, narrow well": (
        lambda: stated(
            equation=lambda u, x, lam: d(u, x, x) + (2e6 / jnp.cosh(300 * (x - 0.3)) ** 2 + lam) * u
        ),
        [-((300 * (np.sqrt(1 + 8e6 / 300**2) - 1) / 2) ** 2)],
    ),
    "a state bound to a wall": (
        lambda: stated(
            conditions=[Dirichlet("x_min", u=0.0), Boundary("x_max", lambda u: dn(u) - 3000 * u)]
        ),
        [-9e6, optimize.brentq(lambda k: 3000 * np.tan(k) - k, 3, 3.2, xtol=1e-14) ** 2],
    ),
    "a small core": (
        lambda: stated(
            Box(x=(-500, 500)),
            lambda u, x, lam: laplacian(u) - u + jnp.where(abs(x - 41) < 0.2, 9, 0) * u / lam,
        ),
        [9 / (1 + optimize.brentq(lambda k: k * np.tan(k / 5) - 1, 0, 7, xtol=1e-14) ** 2)],
    ),
    "of the first order": (
        lambda: stated(
            equation=lambda u, v, x, lam: [d(u, x) - lam * v, d(v, x) + (lam - 1) * u],
            conditions=[Dirichlet("x_min", u=0.0), Dirichlet("x_max", v=0.0)],
            fields=["u", "v"],
        ),
        0.5 + np.r_[-1, 1] * np.sqrt(0.25 + PI**2 / 4),
    ),
    "a cube": (lambda: stated(equation=lambda u, lam: membrane(u, -(lam**3))), [-(PI ** (2 / 3))]),
    "a reactor": (
        lambda: stated(equation=lambda u, lam: laplacian(u) - 100 * u + 120 * u / lam),
        120 / (100 + (PI * np.arange(1, 4)) ** 2),
    ),
    "damped": (
        lambda: stated(equation=lambda u, lam: laplacian(u) - (lam**2 + 0.4 * lam) * u),
        [-0.2 + sign * 1j * np.sqrt((n * PI) ** 2 - 0.04) for n in (1, 2) for sign in (1, -1)],
    ),
    "a column": (
        lambda: stated(
            Box(x=(0, 3)),
            column,
            [Dirichlet("x_min", w=0.0), Neumann("x_min", w=0.0), Boundary("x_max", free_end)],
            "w",
        ),
        2e5 * (np.r_[1, 3, 5] * PI / 6) ** 2,
    ),
    "a plate under load": (
        lambda: stated(Box(x=(0, 2), y=(0, 1)), plate, Boundary(lambda w: [w, laplacian(w)]), "w"),
        [PI**2 * (m / 2 + 2 / m) ** 2 for m in (2, 3, 1, 4)],
    ),
    "sloshing": (
        lambda: stated(
            Ball(x=0, y=0, radius=2),
            lambda u: laplacian(u),
            Boundary(lambda u, lam: dn(u) - lam * u),
        ),
        np.r_[0, 1, 1, 2, 2] / 2,
    ),
    "a mass on a rod": (
        lambda: stated(
            conditions=[
                Dirichlet("x_min", u=0.0),
                Boundary("x_max", lambda u, lam: dn(u) - 0.7 * lam * u),
            ]
        ),
        [optimize.brentq(tip_mass, n * PI, (n + 0.5) * PI, xtol=1e-14) ** 2 for n in range(3)],
    ),
    "two materials in a flux": (
        lambda: stated(
            equation=lambda u, x, lam: (
                d((1 - lam * jnp.where(x < 0.5, 1e-2, 0)) * d(u, x), x) + lam * u
            )
        ),
        [optimize.brentq(layered, 5, 12, xtol=1e-14)],
    ),
    "a flux as a field": (
        lambda: stated(
            Box(x=(0, 1), y=(0, 2)),
            [lambda u, q: q + grad(u), lambda u, q, lam: div(q) - lam * u],
            fields=["u", Field("q", shape=(2,))],
        ),
        PI**2 * np.r_[1.25, 2, 3.25],
    ),
    "an energy": (
        lambda: stated(equation=pinn.Energy(lambda u, lam: grad(u) @ grad(u) - lam * u**2)),
        (PI * np.arange(1, 3)) ** 2,
    ),
    "Legendre's equation": (
        lambda: stated(
            Box(x=(-1, 1)),
            lambda u, x, lam: d((1 - x**2) * d(u, x), x) + lam * u,
            Boundary(lambda u, x, lam: 2 * dn(u) - lam * u),
        ),
        [0, 2, 6, 12],
    ),
    "complex terms": (
        lambda: stated(
            equation=lambda u, x, lam: d(u, x, x) + 2j * d(u, x) + (lam - 1) * u,
            conditions=pinn.Periodic("x"),
        ),
        (2 * PI * np.r_[0, -1, 1] + 1) ** 2,
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_eigenvalues_come_in_order_and_within_their_estimates(kind):
    checked(KINDS[kind][0](), KINDS[kind][1])


def test_stokes_modes():
    problem = stated(SQUARE, stokes, fields=[Field("u", shape=(2,)), "p"])
    checked(problem, [52.344691168, 92.124393972, 92.124393972], 1e-2, 1e-10)


def test_near_takes_the_nearest_values_and_not_the_nearest_squares():
    problem = stated(equation=lambda u, lam: laplacian(u) + lam**2 * u)
    checked(problem, PI * np.r_[3, 4], near=3.03 * PI)
    checked(problem, PI * np.r_[39, 40, 41], near=40 * PI)


def test_near_finds_the_short_waves_of_a_slow_field():
    equations = [
        lambda u, lam: membrane(u, lam**2),
        lambda v, lam: membrane(v, (lam / 0.0313) ** 2),
    ]
    problem = stated(LINE, equations, Dirichlet(u=0.0, v=0.0), ["u", "v"])
    checked(problem, 0.0313 * PI * np.r_[305, 306], near=30)


def test_a_short_damper_is_not_overlooked():
    def damped(u, x, lam):
        return laplacian(u) - (lam**2 + jnp.where(abs(x - 41) < 0.1, 0.01, 0) * lam) * u

    (mode,) = pinn.modes(stated(Box(x=(0, 100)), damped), 1, progress=False)
    assert mode.parameters["lam"].real == pytest.approx(-2e-5 * np.sin(0.41 * PI) ** 2, rel=1e-2)


def test_a_spectrum_that_may_be_complex_claims_no_end():
    def reacting(u, v, w, lam):
        rates = [-lam * u, (15 - lam) * v - 300 * w, (15 - lam) * w + 300 * v]
        return jnp.array(rates) + laplacian(jnp.array([u, v, w]))

    problem = stated(LINE, reacting, Dirichlet(u=0.0, v=0.0, w=0.0), ["u", "v", "w"])
    assert "may come before these" in checked(problem, [-(PI**2)])[0].message
    checked(problem, [15 - PI**2 + 300j], near=300j)


def test_a_drum_and_a_condition_on_its_axis():
    drum = pinn.Axisymmetric(Box(r=(0, 2)))
    checked(stated(drum), special.jn_zeros(0, 3) ** 2 / 4)
    held = stated(drum, conditions=[Dirichlet("r_max", u=0.0), Dirichlet("r_min", u=0.0)])
    with pytest.warns(pinn.ConvergenceWarning, match="on the axis"):
        assert not pinn.modes(held, 1, progress=False)[0].converged


@pytest.mark.parametrize("seed", range(3))
def test_rectangles_of_any_size_miss_no_mode(seed):
    random = np.random.default_rng(seed)
    a = 10 ** random.uniform(-4, 3)
    b, start = a * random.choice([1, 2, 3.7]), a * random.uniform(-5, 5)
    m, n = np.indices((12, 30)) + 1
    expected = np.sort(PI**2 * ((m / a) ** 2 + (n / b) ** 2), axis=None)[: random.integers(5, 14)]
    checked(stated(Box(x=(start, start + a), y=(0, b))), expected, 1e-3)


def test_the_block_finds_every_copy():
    values = np.r_[[5.0] * 4, 4, 1 / np.arange(1, 300)]
    start = np.random.default_rng(0).normal(size=(len(values), 9))
    found = dominant(lambda x: values[:, None] * x, start, 5, 1e-10)
    np.testing.assert_allclose(found.values[:5], values[:5])
    assert np.linalg.matrix_rank(found.vectors[:, :4], 1e-3) == 4


def test_a_budget_ends_it_unconverged():
    with pytest.warns(pinn.ConvergenceWarning, match="The steps ran out"):
        found = pinn.modes(l_membrane.problem, 3, max_steps=1, progress=False)
    assert [mode.status for mode in found] == ["max_steps"] * 3
    assert found[0].parameters["lam"] == pytest.approx(9.64, rel=0.02)


def test_the_command_saves_each_mode(tmp_path, monkeypatch):
    text = "import pinn\nfrom problems.orr_sommerfeld import problem\ncount = 2"
    (tmp_path / "waves.py").write_text(text)
    monkeypatch.chdir(tmp_path)
    assert main(["solve", "waves.py", "--quiet", "--no-plot"]) == 0
    assert "Mode 2 of 2" in pinn.load("waves-2.pinn").message


MISTAKES = {
    "needs one Eigenvalue": lambda: stated(lam=1.0),
    "has 2": lambda: stated(mu=Eigenvalue()),
    "no time": lambda: stated(LINE * pinn.Time(t=(0, 1))),
    "value for the parameter 'k'": lambda: stated(k=pinn.Range(1, 2)),
    "cannot be a size": lambda: stated(Box(x=(0, "lam"))),
    "multiplies no field": lambda: stated(equation=lambda u: laplacian(u)),
    "not met by fields that are zero": lambda: stated(conditions=Dirichlet(u=1.0)),
    "linear in the fields": lambda: stated(equation=lambda u, lam: membrane(u, lam) + u**3),
    "polynomial in lam": lambda: stated(equation=lambda u, lam: membrane(u, jnp.sqrt(lam))),
    "normalises": lambda: stated(conditions=[Dirichlet(u=0.0), pinn.Integral(lambda u: u**2)]),
    "holds at a point": lambda: stated(
        conditions=[Dirichlet(u=0.0), pinn.Point({"x": 0.3}, lambda u: u)]
    ),
    "a conjugate": lambda: stated(equation=lambda u, lam: membrane(u, lam) + 1j * u.conj()),
    "only 2 eigenvalue": lambda: stated(
        equation=lambda u: laplacian(u), conditions=Boundary(lambda u, lam: dn(u) - lam * u)
    ),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named(cause):
    with pytest.raises(ProblemError, match=cause):
        pinn.modes(MISTAKES[cause](), 3, progress=False)


@pytest.mark.parametrize("options", [{"count": 0}, {"count": 501}, {"count": 1, "near": "1"}])
def test_a_bad_setting_is_named(options):
    with pytest.raises(ProblemError, match=list(options)[-1]):
        pinn.modes(stated(), **options)


def test_solve_points_to_modes():
    with pytest.raises(ProblemError, match=r"pinn.modes\(problem, count\)"):
        pinn.solve(stated())
