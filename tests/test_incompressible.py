"""Incompressible flows and fast transport, against closed forms and published values."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import pinn
from pinn import (
    Ball,
    Boundary,
    Box,
    Dirichlet,
    Goal,
    Initial,
    Neumann,
    Periodic,
    Point,
    Problem,
    Time,
    d,
    div,
    dn,
    grad,
    laplacian,
)
from problems import boundary_layers, kovasznay, poiseuille

SQUARE, WALLS, PI = Box(x=(0, 1), y=(0, 1)), ["y_min", "y_max"], np.pi


def momentum(u, v, p, rho, mu):
    velocity = jnp.array([u, v])
    return rho * grad(velocity) @ velocity + grad(p) - mu * laplacian(velocity)


def unsteady(u, v, p, t, rho, mu):
    return rho * d(jnp.array([u, v]), t) + momentum(u, v, p, rho, mu)


def conservative(u, v, p, rho, mu):
    velocity, slopes = jnp.array([u, v]), grad(jnp.array([u, v]))
    return div(rho * jnp.outer(velocity, velocity) + p * jnp.eye(2) - mu * (slopes + slopes.T))


def continuity(u, v):
    return div([u, v])


def flow(domain, conditions, mu, rho=1.0, law=None):
    law = law or (momentum if domain.time is None else unsteady)
    return Problem(domain, ["u", "v", "p"], [law, continuity], conditions, {"rho": rho, "mu": mu})


def solve(problem, tol, **options):
    solution = pinn.solve(problem, tol=tol, progress=False, **options)
    assert solution.converged
    assert solution.stats["space"] == "local"
    return solution


def assert_honest(problem, exact, tol, **options):
    """A free level is taken out, at each time."""
    solution, domain = solve(problem, tol, **options), problem.domain
    points = domain.interior().spread(2048, len(domain.axes))[0]
    given = {name: points[:, axis] for name, axis in domain.coordinates.items()}
    if domain.time is not None:
        given["t"] = (np.arange(16)[:, None] + 0.5) / 16 * domain.upper[domain.time]
    found = solution(**given)
    for name, wanted in exact(**given).items():
        gap = found[name] - wanted
        if name in solution.undetermined:
            gap = gap - gap.mean(axis=-1, keepdims=True)
        error = np.sqrt(np.mean(gap**2)) / solution.stats["spreads"][name]
        assert error < min(tol, 2 * solution.error_estimates[name] + 1e-9)
    return solution


def cavity(mu, *more):
    lid = Dirichlet("y_max", u=1.0, v=0.0), Dirichlet(["x_min", "x_max", "y_min"], u=0.0, v=0.0)
    return flow(SQUARE, [*lid, *more], mu)


def channel(*outlet, inflow=lambda y: 6 * y * (1 - y), length=3.0):
    given = Dirichlet("x_min", u=inflow, v=0.0), Dirichlet(WALLS, u=0.0, v=0.0)
    return flow(Box(x=(0, length), y=(0, 1)), [*given, *outlet], 0.05)


def traction(u, v, p, mu, normal):
    return mu * dn(jnp.array([u, v])) - p * normal


@pytest.mark.parametrize("case", [kovasznay, poiseuille])
def test_flows_with_closed_forms(case):
    solution = assert_honest(case.problem, case.reference, case.tol)
    assert not solution.stats["norms"]
    assert "unstable" not in solution.message


@pytest.mark.parametrize(
    "outlet",
    [
        [Boundary("x_max", traction)],
        [Dirichlet("x_max", p=0.0), Neumann("x_max", u=0.0, v=0.0)],
        [Dirichlet("x_max", p=0.0), Neumann("x_max", v=0.0)],
    ],
)
def test_outlets_as_they_are_usually_written(outlet):
    found = solve(channel(*outlet), 1e-6)(x=1.0, y=0.25)
    assert_allclose([found["u"], found["p"]], [1.125, 1.2], rtol=1e-7)


def test_a_pressure_drives_a_channel():
    ends = Dirichlet("x_min", p=8.0, v=0.0), Dirichlet("x_max", p=0.0, v=0.0)
    solution = solve(flow(SQUARE, [*ends, Dirichlet(WALLS, u=0.0, v=0.0)], 0.5), 1e-6)
    assert solution.balances["continuity"].enters == pytest.approx(8 / 6, rel=1e-7)


@pytest.mark.parametrize("gauge", [[], [Point({"x": 0.02, "y": 0.0}, lambda p: p - 1e5)]])
def test_oil_between_cylinders_and_its_torque(gauge):
    inner, outer, spin, mu, rho = 0.01, 0.02, 30.0, 0.1, 900.0
    a, b = np.array([-1, outer**2]) * spin * inner**2 / (outer**2 - inner**2)

    def exact(x, y):
        r = np.hypot(x, y)
        rise = [a**2 * s**2 / 2 + 2 * a * b * np.log(s) - b**2 / s**2 / 2 for s in (r, outer)]
        rate = a + b / r**2
        return {"u": -rate * y, "v": rate * x, "p": 1e5 + rho * (rise[0] - rise[1])}

    def torque(u, v, x, y, normal):
        slopes = grad(jnp.array([u, v]))
        return mu * jnp.array([-y, x]) @ (slopes + slopes.T) @ normal

    gap = Ball(x=0, y=0, radius=outer, name="case") - Ball(x=0, y=0, radius=inner, name="shaft")
    walls = Dirichlet("shaft", u=lambda y: -spin * y, v=lambda x: spin * x)
    problem = flow(gap, [walls, Dirichlet("case", u=0.0, v=0.0), *gauge], mu, rho, conservative)
    solution = assert_honest(problem, exact, 2e-3, goals={"torque": Goal(torque, "shaft")})
    assert solution.goals["torque"] == pytest.approx(4 * PI * mu * b, rel=2e-3)
    assert ("p" in solution.undetermined) == (not gauge)


def test_a_fast_cavity_is_reached_by_continuation_and_its_pressure_has_a_mean_error(tmp_path):
    """Botella and Peyret, Computers & Fluids 27 (1998), at Reynolds number 1,000."""
    solution = solve(cavity(1e-3), 1e-2)
    assert "continue" in [row.action for row in solution.decisions]
    assert solution(x=0.5, y=0.1717)["u"] == pytest.approx(-0.3885698, abs=4e-3)
    assert solution(x=0.9092, y=0.5)["v"] == pytest.approx(-0.5270771, abs=5e-3)
    assert "the error of p is a mean absolute one" in solution.message
    solution.save(tmp_path / "cavity.pinn")
    assert pinn.load(tmp_path / "cavity.pinn").stats["norms"] == {"p": "mean absolute"}


def test_a_continuation_that_is_cut_short_has_a_large_error():
    with pytest.warns(pinn.ConvergenceWarning):
        solution = pinn.solve(cavity(1 / 3200), tol=1e-2, max_steps=6, progress=False)
    assert solution.status == "max_steps"
    assert solution.error_estimate > 0.5


def boussinesq(rayleigh, prandtl):
    def buoyant(u, v, p, T):
        return momentum(u, v, p, 1 / prandtl, 1.0) - rayleigh * T * jnp.array([0.0, 1.0])

    return buoyant, lambda u, v, T: jnp.array([u, v]) @ grad(T) - laplacian(T)


def test_heat_across_a_cavity():
    """de Vahl Davis (1983) has 2.243, and later work 2.2448."""
    buoyant, energy = boussinesq(1e4, 0.71)
    sides = Dirichlet("x_min", T=0.5), Dirichlet("x_max", T=-0.5), Neumann(WALLS, T=0.0)
    conditions = [Dirichlet(u=0.0, v=0.0), *sides]
    problem = Problem(SQUARE, [*"uvpT"], [buoyant, continuity, energy], conditions)
    solution = solve(problem, 3e-3, goals={"heat": Goal(lambda T: dn(T), "x_min")})
    assert solution.goals["heat"] == pytest.approx(2.2448, rel=1e-3)


def test_a_viscosity_is_found_from_two_pressures():
    base, data = channel(Boundary("x_max", traction)), pinn.Data(x=[1, 2], y=0.5, p=[1.2, 0.6])
    parameters = {"rho": 1.0, "mu": pinn.Unknown(0.2, bounds=(0, None))}
    problem = Problem(base.domain, [*"uvp"], base.equations, [*base.conditions, data], parameters)
    assert solve(problem, 1e-5).parameters["mu"] == pytest.approx(0.05, rel=1e-5)


def test_a_flow_in_three_dimensions():
    def velocity(x, y, z):
        return jnp.array(
            [jnp.sin(z) + jnp.cos(y), jnp.sin(x) + jnp.cos(z), jnp.sin(y) + jnp.cos(x)]
        )

    def exact(x, y, z):
        return {"p": -(np.asarray(velocity(x, y, z), float) ** 2).sum(axis=0) / 2}

    def law(w, p, x, y, z):
        return grad(w) @ w + grad(p) - laplacian(w) - velocity(x, y, z)

    fields, cube = [pinn.Field("w", shape=3), "p"], Box(x=(0, 1), y=(0, 1), z=(0, 1))
    assert_honest(
        Problem(cube, fields, [law, lambda w: div(w)], [Dirichlet(w=velocity)]), exact, 1e-2
    )


@pytest.mark.parametrize(("outlet", "count"), [([], 0), ([Dirichlet("x_max", p=0.0)], 1)])
def test_an_outlet_that_is_short_of_conditions_is_named(outlet, count):
    with pytest.raises(
        pinn.ProblemError, match=rf"has {count} condition\(s\) on x_max, and needs 2"
    ):
        pinn.solve(channel(*outlet))


def test_an_outlet_that_holds_nothing_is_named():
    problem = channel(Neumann("x_max", u=0.0, v=0.0))
    with pytest.warns(pinn.ProblemWarning, match="Nothing holds the pressure .* on x_max"):
        pinn.solve(problem, tol=None, max_steps=0, progress=False)


def test_an_outlet_whose_conditions_cannot_all_hold_does_not_converge():
    outlet = Dirichlet("x_max", p=0.0), Neumann("x_max", u=0.0, v=0.0)
    problem = channel(*outlet, inflow=lambda y: 12 * y**2 * (1 - y), length=0.5)
    with pytest.warns(pinn.ConvergenceWarning, match="3 conditions on x_max, and can meet only 2"):
        pinn.solve(problem, tol=3e-3, progress=False)


def test_more_cannot_flow_in_than_out():
    with pytest.raises(pinn.ProblemError, match="continuity: the flows .* differ by 0.1,"):
        pinn.solve(channel(Dirichlet("x_max", u=0.9, v=0.0)))


def vortices(x, y, t):
    fading, x = jnp.exp(-0.1 * t), x - t
    return {
        "u": 1 + jnp.sin(x) * jnp.cos(y) * fading,
        "v": -jnp.cos(x) * jnp.sin(y) * fading,
        "p": (jnp.cos(2 * x) + jnp.cos(2 * y)) / 4 * fading**2,
    }


@pytest.mark.parametrize("is_periodic", [True, False])
def test_drifting_vortices_are_marched(is_periodic):
    given = {name: lambda x, y, t, name=name: vortices(x, y, t)[name] for name in "uv"}
    gauge = Point({"x": 1.0, "y": 1.0}, lambda p, x, y, t: p - vortices(x, y, t)["p"])
    sides = [Periodic("x"), Periodic("y")] if is_periodic else [Dirichlet(**given), gauge]
    domain = Box(x=(0, 2 * PI), y=(0, 2 * PI)) * Time(t=(0, 2))
    solution = assert_honest(flow(domain, [*sides, Initial(**given)], 0.05), vortices, 1e-2)
    assert "marched" in solution.decisions[0].reason
    assert solution.undetermined == ({"p": "an added function of time"} if is_periodic else {})


def test_a_flow_that_starts_at_once_has_no_impulse_in_its_pressure():
    """Between walls with no friction it moves as a plug, whose pressure is its acceleration."""
    sides = Dirichlet(WALLS, v=0.0), Neumann(WALLS, u=0.0), Dirichlet("x_max", p=0.0, v=0.0)
    inlet = Dirichlet("x_min", u=lambda t: 1 + t + jnp.where(t > 0.5, 1.0, 0.0), v=0.0)
    problem = flow(SQUARE * Time(t=(0, 1)), [*sides, inlet, Initial(u=0.0, v=0.0)], 0.01, 2.0)
    found = solve(problem, 1e-2)(x=0.25, y=0.3, t=np.array([1e-3, 0.4, 0.501, 0.9]))
    assert_allclose(found["u"], [1.001, 1.4, 2.501, 2.9], rtol=1e-3)
    assert_allclose(found["p"], 1.5, rtol=1e-2)


def test_a_tiny_disturbance_of_a_heated_layer_grows_at_its_rate():
    """Between free surfaces, at a Prandtl number of one (Rayleigh, 1916)."""
    rayleigh, seed, end = 5e3, 1e-9, 0.6
    buoyant, energy = boussinesq(rayleigh, 1.0)
    equations = [
        lambda u, v, p, T, t: d(jnp.array([u, v]), t) + buoyant(u, v, p, T),
        continuity,
        lambda u, v, T, t: d(T, t) + energy(u, v, T),
    ]
    conditions = [
        Dirichlet(WALLS, v=0.0, T=lambda y: 0.5 - y),
        Neumann(WALLS, u=0.0),
        Dirichlet(["x_min", "x_max"], u=0.0),
        Neumann(["x_min", "x_max"], v=0.0, T=0.0),
        Initial(u=0.0, v=0.0, T=lambda x, y: 0.5 - y + seed * jnp.cos(PI * x) * jnp.sin(PI * y)),
    ]
    solution = solve(Problem(SQUARE * Time(t=(0, end)), [*"uvpT"], equations, conditions), 3e-2)
    buoyancy = np.sqrt(rayleigh / 2)
    wanted = seed / 2 * buoyancy * np.exp((buoyancy - 2 * PI**2) * 0.5)
    assert solution(x=0.0, y=0.5, t=0.5)["v"] == pytest.approx(wanted, rel=3e-2)


@pytest.mark.parametrize("tol", [2e-2, 1e-3])
def test_layers_along_a_fast_stream_are_seen_and_have_no_wiggles(tol):
    solution = solve(boundary_layers.problem, tol)
    y = np.geomspace(1e-6, 0.5, 400)
    x = np.r_[np.linspace(0.01, 0.99, 50), 1 - np.geomspace(1e-2, 1e-8, 50)][:, None]
    found = solution(x=x, y=y)["u"]
    gaps = (found - boundary_layers.reference(x, y)["u"])[:50]
    assert np.sqrt(2 * np.trapezoid(gaps**2, y).mean()) < tol / 12**0.5
    assert found.min() > -0.03
    assert found.max() < 1.03
