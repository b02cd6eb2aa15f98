"""Conservation laws with jumps, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pinn
from pinn import Box, Dirichlet, Initial, Periodic, Problem, Time, d, div
from pinn.shocks.entrywise import Entrywise

LINE = Box(x=(-1, 1)) * Time(t=(0, 1))


def burgers(u, x, t):
    return d(u, t) + d(u**2 / 2, x)


def step(left, right):
    return lambda x: jnp.where(x < 0, left, right)


def solve(problem, tol=3e-3, **settings):
    return pinn.solve(problem, tol=tol, progress=False, **settings)


def assert_honest(solution, exact, most=3):
    domain = solution.problem.domain
    points = domain.interior().spread(100_000, len(domain.axes))[0]
    at = {name: points[:, axis] for name, axis in domain.coordinates.items()}
    found = solution(**at)
    assert solution.converged and "mean absolute" in solution.message
    for name, values in exact(**at).items():
        spread = min(values.std(), 2 * np.abs(values - values.mean()).mean())
        error = np.abs(found[name] - values).mean() / spread
        assert error < solution.error_estimates[name] < most * error
    return found


SHOCK = Problem(LINE, "u", burgers, [Initial(u=step(1.0, 0.0)), Dirichlet("x_min", u=1.0)])
GOALS = {"total": pinn.Goal(lambda u: u, t=0.5)}


@pytest.fixture(scope="module")
def shock():
    return solve(SHOCK, goals=GOALS)


def test_a_shock_has_the_speed_of_rankine_and_hugoniot_and_does_not_overshoot(shock):
    u = assert_honest(shock, lambda x, t: {"u": 1.0 * (x < t / 2)})["u"]
    assert 0 <= u.min() < u.max() <= 1 + 1e-12
    assert shock.stats["norms"] == {"u": "mean absolute"}
    assert "finite volumes" in shock.decisions[0].reason and "x = 1" in shock.message


def test_totals_goals_and_errors_follow_the_shock(shock):
    assert shock.balances["burgers"] == pytest.approx((0.5, 0, 0, 0.5), abs=1e-9)
    assert shock.goals["total"] == pytest.approx(1.25, rel=3e-3)
    assert shock.error_estimates["total"] < 3e-3
    near, far = (shock.error(x=x + np.linspace(-4e-3, 4e-3, 41), t=0.5)["u"] for x in (0.25, 0.8))
    assert near.max() > 0.05 and far.max() < 1e-6


def test_it_is_saved_drawn_and_judged_like_any_solution(shock, tmp_path):
    shock.save(tmp_path / "shock.pinn")
    loaded, x = pinn.load(tmp_path / "shock.pinn"), np.linspace(-1, 1, 999)
    assert np.array_equal(loaded(x=x, t=1.0)["u"], shock(x=x, t=1.0)["u"])
    assert loaded.stats["norms"] == shock.stats["norms"]
    loaded.plot(tmp_path / "shock.png")
    faster = Problem(LINE, "u", lambda u, x, t: d(u, t) + d(0.6 * u**2, x), SHOCK.conditions)
    judged = pinn.Solution.from_model(faster, loaded.network, tol=2e-2)
    # The shocks are 0.1 t apart, and the standard deviation is 0.477.
    assert judged.status == "unconverged" and 0.052 < judged.error_estimate < 0.065


@pytest.mark.filterwarnings("ignore::pinn.ConvergenceWarning")
def test_a_solve_that_is_cut_short_is_honest_and_goes_on(shock, tmp_path):
    early = solve(SHOCK, max_steps=40)
    assert early.status == "max_steps" and early.stats["steps"] <= 40
    assert early.error_estimate >= 1 and "only repeats" in early.message
    settings = {"goals": GOALS, "checkpoint": tmp_path / "run"}
    part = solve(SHOCK, callbacks=lambda present: present.status == "running", **settings)
    assert part.status == "stopped" and part.error_estimate > shock.error_estimate
    for whole in (solve(SHOCK, **settings), solve(SHOCK, start=part, goals=GOALS)):
        assert whole.converged and whole.error_estimates == pytest.approx(shock.error_estimates)
    assert whole.stats["steps"] == shock.stats["steps"] - part.stats["steps"]


def test_a_flux_that_is_not_convex_gives_a_shock_and_then_a_fan():
    def exact(x, t):
        return {"u": np.where(x < t / 4, 1, -np.sqrt(np.clip(x / t, 0.25, 1)))}

    cubic = Problem(LINE, "u", lambda u, x, t: d(u, t) + d(u**3 / 3, x), Initial(u=step(1.0, -1.0)))
    assert_honest(solve(cubic), exact)


def test_a_step_that_comes_in_is_carried_at_a_varying_speed_and_decays():
    def exact(x, t):
        return {"u": (t > np.log(x + 2)) / (x + 2)}

    def transport(u, x, t):
        return d(u, t) + (x + 2) * d(u, x) + u

    solution = solve(Problem(LINE, "u", transport, [Initial(u=0.0), Dirichlet("x_min", u=1.0)]))
    assert_honest(solution, exact)
    assert abs(solution.balances["transport"].defect) < 1e-9


def test_a_stiff_source_does_not_pin_a_front_to_the_cells():
    def burning(u, x, t):
        return d(u, t) + d(u, x) + 4e4 * u * (u - 1) * (u - 0.5)

    domain = Box(x=(-1, 1)) * Time(t=(0, 0.05))
    solution = solve(Problem(domain, "u", burning, Initial(u=step(1.0, 0.0))), 1e-2)
    assert solution.converged
    assert solution(x=np.array([0.045, 0.055]), t=0.05)["u"] == pytest.approx([1, 0], abs=1e-3)


def test_a_value_that_cannot_act_is_named():
    solution = solve(Problem(LINE, "u", burgers, [Initial(u=step(2.0, 1.0)), Dirichlet(u=2.0)]))
    assert_honest(solution, lambda x, t: {"u": 1.0 + (x < 1.5 * t)})
    assert "Dirichlet(u) is not met where waves leave" in solution.message


def test_water_runs_onto_a_dry_bed_and_none_passes_a_wall():
    def exact(x, t):
        c = np.clip(2 - x / (0.4 * t), 0, 3) * 0.4 / 3
        return {"h": c**2 / 0.016, "q": c**2 / 0.016 * (0.8 - 2 * c)}

    def water(h, q, x, t):
        return [d(h, t) + d(q, x), d(q, t) + d(q**2 / h + 0.008 * h**2, x)]

    problem = Problem(
        LINE, ["h", "q"], water, [Initial(h=step(10.0, 0.0), q=0.0), Dirichlet(q=0.0)]
    )
    solution = solve(problem, 1e-2)
    assert assert_honest(solution, exact)["h"].min() >= 0
    assert solution.balances["water[0]"] == pytest.approx((0, 0, 0, 0), abs=1e-9)


def test_a_shock_in_a_gas_leaves_through_an_open_end_without_an_echo():
    def gas(rho, u, p, x, t):
        energy = p / 0.4 + rho * u**2 / 2
        flows = (rho, rho * u), (rho * u, rho * u**2 + p), (energy, (energy + p) * u)
        return [d(held, t) + d(flux, x) for held, flux in flows]

    # At Mach 2, with a flow behind it that is slower than sound.
    sides = {"rho": (1.4 * 8 / 3, 1.4), "u": (1.25, 0.0), "p": (4.5, 1.0)}
    start = Initial(**{name: step(*own) for name, own in sides.items()})
    solution = solve(Problem(LINE, list(sides), gas, start), 1e-2)
    assert_honest(solution, lambda x, t: {n: np.where(x < 2 * t, *own) for n, own in sides.items()})


def test_a_front_slides_along_a_step_in_two_dimensions():
    shape = Box(x=(0, 1), y=(0, 1)) - Box(x=(0.7, 1), y=(0, 0.4))
    start = Initial(u=lambda x: jnp.where(x < 0.3, 2.0, 0.0))

    def flow(u, t):
        return d(u, t) + div(jnp.array([1.0, 0.0]) * u**2 / 2)

    solution = solve(Problem(Time(t=(0, 0.6)) * shape, "u", flow, start), 4e-2)
    assert_honest(solution, lambda x, y, t: {"u": 2.0 * (x < 0.3 + t)}, most=5)
    assert solution(x=0.7, y=0.2, t=0.55)["u"] == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize(("end", "breaks"), [(0.2, False), (1.0, True)])
def test_a_smooth_wave_is_marched_at_high_order_unless_it_breaks(end, breaks):
    conditions = [Initial(u=lambda x: -jnp.sin(jnp.pi * x)), Periodic("x")]
    solution = solve(Problem(Box(x=(-1, 1)) * Time(t=(0, end)), "u", burgers, conditions))
    assert solution.converged and bool(solution.stats["norms"]) == breaks
    foot = np.linspace(0.8, 1, 5)
    u = -np.sin(np.pi * foot)
    assert solution(x=foot + end * u, t=end)["u"] == pytest.approx(u, abs=1e-2)


@pytest.mark.parametrize(
    ("shape", "equation", "start", "advice"),
    [
        (
            Box(x=(-1, 1)),
            lambda u, x, t: d(u, t) + u * d(u, x),
            step(1.0, 0.0),
            "conservation form",
        ),
        (Box(x=(-1, 1)), lambda u, x, t: d(u, t) + u * d(u, x), lambda x: -(x**3), "seems to jump"),
        (pinn.Ball(x=0, y=0, radius=1), burgers, step(1.0, 0.0), "does not lie along an axis"),
    ],
)
@pytest.mark.filterwarnings("ignore::pinn.ProblemWarning")
def test_what_cannot_have_a_shock_is_told_what_to_do(shape, equation, start, advice):
    problem = Problem(shape * Time(t=(0, 1)), "u", equation, [Initial(u=start), Dirichlet(u=start)])
    with pytest.raises(pinn.ProblemError, match=advice):
        solve(problem)


def test_entries_on_a_grid_are_those_of_vmap():
    table = np.linspace(0, 1, 999) ** 2

    def function(a, b):
        matrix = jax.jacfwd(lambda a: jnp.outer(a, b) @ b - a[::-1] ** 3)(a)
        looked_up = jnp.interp(a[0], np.linspace(0, 1, 999), table)
        return jnp.hstack([matrix.T.ravel(), looked_up, jnp.where(a > b[0], a, 0).sum(), 0 * b[1]])

    with jax.enable_x64(True):
        a, b = np.random.default_rng(0).random((2, 3, 7))
        entries = Entrywise(function, 3, 3)
        assert np.allclose(entries(a, b), jax.vmap(function, 1, 1)(a, b), 1e-12, 1e-14)
    assert entries.vanishes[-1] and not entries.vanishes[0]
