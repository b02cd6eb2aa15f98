"""Initial-value problems that are marched, against closed forms and SciPy."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.special import erf

import pinn
from pinn import Box, Dirichlet, Initial, Neumann, Periodic, Problem, Time, at, d, laplacian
from pinn.core.radau import radau
from problems import advection, delay, long_oscillator, pulse, robertson, stepped_rod, van_der_pol

LINE, SPAN, PI = Box(x=(0, 1)), Time(t=(0, 1)), np.pi


def march(problem, tol=1e-5, **options):
    solution = pinn.solve(problem, tol=tol, progress=False, **options)
    assert "marched" in solution.decisions[0].reason
    return solution


def true_error(solution, exact):
    domain = solution.problem.domain
    points = domain.interior().spread(8192, len(domain.axes))[0]
    given = {name: points[:, axis] for name, axis in domain.coordinates.items()}
    found, wanted = solution(**given), exact(**given)
    pairs = wanted.items() if isinstance(wanted, dict) else [("u", wanted)]
    return max(np.sqrt(np.mean(abs(found[n] - own) ** 2)) / np.std(own) for n, own in pairs)


def assert_honest(problem, exact, tol=1e-5):
    """Points miss an error that is all in a brief transient, so the estimate may be higher."""
    solution = march(problem, tol)
    assert solution.converged
    assert true_error(solution, exact) < min(tol, 2 * solution.error_estimate + 1e-11)
    return solution


def scipy_path(rate, start, end, names, method="DOP853", rtol=1e-13):
    path = solve_ivp(rate, (0, end), start, method, dense_output=True, rtol=rtol, atol=1e-14)
    return lambda t: dict(zip(names, path.sol(t), strict=True))


def heat(end=1.0):
    conditions = [Initial(u=lambda x: jnp.sin(PI * x)), Dirichlet(u=0.0)]
    domain = LINE * Time(t=(0, end))
    return Problem(domain, "u", lambda u, x, t: d(u, t) - 0.1 * d(u, x, x), conditions)


def cooled(x, t):
    return np.sin(PI * x) * np.exp(-0.1 * PI**2 * t)


@pytest.mark.parametrize("stages", [4, 8, 14])
def test_the_rule_integrates_and_differentiates_polynomials(stages):
    rule = radau(stages)
    assert_allclose(rule.weights @ rule.nodes ** (2 * stages - 2), 1 / (2 * stages - 1), 1e-12)
    assert_allclose(rule.slopes @ rule.nodes**stages, stages * rule.nodes ** (stages - 1), 0, 1e-10)
    values, to_modes, from_modes = rule.modes
    assert_allclose((from_modes @ (to_modes.T / values).T).real, rule.slopes, 0, 1e-4)


@pytest.mark.parametrize("case", [advection, delay, long_oscillator, pulse, robertson, van_der_pol])
def test_long_stiff_switched_and_delayed_histories(case):
    assert_honest(case.problem, case.reference, case.tol)


@pytest.mark.filterwarnings("ignore:.*disagree at the corner")
def test_steps_are_short_after_a_jump_and_long_when_little_happens():
    solution = assert_honest(stepped_rod.problem, stepped_rod.reference, stepped_rod.tol)
    assert solution(x=0.1, t=0.01)["T"] == pytest.approx(59.590, abs=2e-3)
    assert solution.stats["windows"] < 60


def test_the_estimate_holds_what_chaos_makes_of_early_errors():
    def rates(_, state):
        x, y, z = state
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    def lorenz(x, y, z, t):
        return [d(a, t) - b for a, b in zip((x, y, z), rates(t, (x, y, z)), strict=True)]

    problem = Problem(Time(t=(0, 14)), list("xyz"), lorenz, Initial(x=-8.0, y=7.0, z=27.0))
    exact = scipy_path(rates, [-8, 7, 27], 14, "xyz")
    solution = assert_honest(problem, exact, 1e-3)
    assert solution.error(t=13.5)["x"] > 30 * solution.error(t=0.5)["x"]


@pytest.mark.parametrize(("end", "tol"), [(5, 1e-5), (10, 1e-5), (7, 1e-3)])
def test_a_pendulum_with_its_constraint(end, tol):
    def pendulum(x, y, pull, t):
        return [d(x, t, t) + pull * x, d(y, t, t) + pull * y + 9.81, x**2 + y**2 - 1]

    def exact(t):
        angle, speed = swing(t).values()
        return {"x": np.sin(angle), "pull": speed**2 + 9.81 * np.cos(angle)}

    swing = scipy_path(lambda _, y: [y[1], -9.81 * np.sin(y[0])], [1, 0], end, "ab")
    start = Initial(x=np.sin(1), y=-np.cos(1), x_t=0.0, y_t=0.0)
    assert_honest(Problem(Time(t=(0, end)), ["x", "y", "pull"], pendulum, start), exact, tol)


@pytest.mark.parametrize("tol", [1e-3, 1e-5])
def test_a_force_that_switches_with_the_field(tol):
    def exact(t):
        phase = (t / np.sqrt(2) + 1) % 4
        return np.where(phase < 2, 1 - (phase - 1) ** 2, (phase - 3) ** 2 - 1)

    start = Initial(u=1.0, u_t=0.0)
    solution = march(
        Problem(Time(t=(0, 20)), "u", lambda u, t: d(u, t, t) + jnp.sign(u), start), tol
    )
    assert solution.converged and true_error(solution, exact) < 2 * tol


def test_a_short_pulse_is_not_missed_when_it_echoes():
    def echo(a, u, t):
        return [a - jnp.exp(-(((t - 10) / 0.01) ** 2)), d(u, t) - at(a, t=t - 53.3)]

    problem = Problem(Time(t=(0, 100)), ["a", "u"], echo, [pinn.History(a=0.0), Initial(u=0.0)])
    assert_honest(problem, lambda t: 0.005 * np.sqrt(PI) * (1 + erf((t - 63.3) / 0.01)), 1e-4)


def test_a_delay_that_vanishes():
    def exact(t):
        return sum((-t) ** n / math.factorial(n) / 2 ** math.comb(n, 2) for n in range(30))

    problem = Problem(Time(t=(0, 5)), "u", lambda u, t: d(u, t) + at(u, t=t / 2), Initial(u=1.0))
    assert_honest(problem, exact, 1e-8)


def test_a_fast_reaction_grows_from_a_small_seed():
    def fisher(u, x, t):
        return d(u, t) - d(u, x, x) - 1e6 * u * (1 - u)

    solution = march(Problem(LINE * SPAN, "u", fisher, [Initial(u=1e-3), Neumann(u=0.0)]), 1e-2)
    assert solution.converged and solution(x=0.5, t=1.0)["u"] == pytest.approx(1)


def test_a_stiffness_that_fades_does_not_freeze_its_field():
    def rates(t, state, exp=np.exp):
        return [-3 * state[0], 1 - 1e12 * exp(-40 * t) * state[1]]

    def fading(a, b, x, t):
        pairs = zip((a, b), rates(t, (a, b), jnp.exp), strict=True)
        return [d(u, t) - d(u, x, x) - rate for u, rate in pairs]

    conditions = [Initial(a=1.0, b=0.0), Neumann(a=0.0, b=0.0)]
    path = scipy_path(rates, [1, 0], 8, "ab", "Radau", 1e-9)
    problem = Problem(LINE * Time(t=(0, 8)), ["a", "b"], fading, conditions)
    assert_honest(problem, lambda x, t: path(t), 1e-3)


def test_a_soliton_keeps_its_speed():
    def exact(x, t):
        return 2 / jnp.cosh((x - 4 * t + 15) % 30 - 15) ** 2

    def kdv(u, x, t):
        return d(u, t) + 6 * u * d(u, x) + d(u, x, x, x)

    conditions = [Initial(u=lambda x: exact(x, 0)), Periodic("x")]
    assert_honest(Problem(Box(x=(-15, 15)) * SPAN, "u", kdv, conditions), exact, 1e-4)


def test_a_wave_keeps_its_energy_and_phase_for_thirty_periods():
    def exact(x, t):
        return (np.exp(np.sin(x - t)) + np.exp(np.sin(x + t))) / 2

    conditions = [Initial(u=lambda x: jnp.exp(jnp.sin(x)), u_t=0.0), Periodic("x")]
    domain = Box(x=(0, 2 * PI)) * Time(t=(0, 60 * PI))
    problem = Problem(domain, "u", lambda u, x, t: d(u, t, t) - d(u, x, x), conditions)
    solution = assert_honest(problem, exact)
    energies = solution.integrate(lambda u, x, t: d(u, t) ** 2 + d(u, x) ** 2, t=[1.0, 187.0])
    assert energies[1] == pytest.approx(energies[0], rel=1e-4)


def test_sound_is_reflected_by_a_wall_with_time_as_the_first_axis():
    def exact(x, t):
        ahead, behind = (np.cos(3 * PI * (x + way * 340 * t)) for way in (-1, 1))
        return {"p": (ahead + behind) / 2, "v": (ahead - behind) / (2 * 1.2 * 340)}

    def sound(p, v, x, t):
        return [d(p, t) + 1.2 * 340**2 * d(v, x), 1.2 * d(v, t) + d(p, x)]

    conditions = [Initial(p=lambda x: jnp.cos(3 * PI * x), v=0.0), Dirichlet(v=0.0)]
    assert_honest(Problem(Time(t=(0, 0.005)) * LINE, ["p", "v"], sound, conditions), exact)


def test_transport_at_a_speed_that_changes_sign():
    def exact(x, t):
        return np.sin(2 * np.arctan2(np.sin(x / 2) * np.exp(-3 * t), np.cos(x / 2)))

    def transport(u, x, t):
        return d(u, t) + 3 * jnp.sin(x) * d(u, x)

    conditions = [Initial(u=lambda x: jnp.sin(x)), Periodic("x")]
    assert_honest(Problem(Box(x=(0, 2 * PI)) * SPAN, "u", transport, conditions), exact)


def test_boxes_follow_a_moving_front():
    def exact(x, t):
        return 1 - jnp.tanh((x - 0.2 - 0.6 * t) / 0.01)

    def burgers(u, x, t):
        return d(u, t) + 0.6 * u * d(u, x) - 0.003 * d(u, x, x)

    conditions = [Initial(u=lambda x: exact(x, 0)), Dirichlet(u=exact)]
    solution = assert_honest(Problem(LINE * SPAN, "u", burgers, conditions), exact, 1e-3)
    lower, upper = np.asarray(solution.network.networks["u"].network.frames).swapaxes(0, 1)
    is_last = upper[:, 1] == 1
    widths = (upper - lower)[is_last, 0]
    assert widths[(lower[is_last, 0] < 0.8) & (upper[is_last, 0] > 0.8)] == widths.min()
    assert widths[lower[is_last, 0] < 0.4].min() > 3 * widths.min()


def test_a_block_cools_in_three_dimensions():
    def exact(x, y, z, t):
        return jnp.cos(x) * jnp.cos(y) * jnp.cos(z) * jnp.exp(-3 * t)

    conditions = [Initial(u=lambda x, y, z: exact(x, y, z, 0)), Dirichlet(u=exact)]
    domain = Box(x=(0, 1), y=(0, 0.5), z=(0, 0.4)) * SPAN
    assert_honest(
        Problem(domain, "u", lambda u, t: d(u, t) - laplacian(u), conditions), exact, 1e-2
    )


def test_a_round_inclusion_warms_up():
    def exact(x, y, t):
        square = x**2 + y**2
        return jnp.where(square < 0.25, square / 10 + 0.225, square) + 4 * t

    def conduction(u, x, y, t):
        return d(u, t) - pinn.div(jnp.where(x**2 + y**2 < 0.25, 10, 1) * pinn.grad(u))

    conditions = [Initial(u=lambda x, y: exact(x, y, 0)), Dirichlet(u=exact)]
    problem = Problem(Box(x=(0, 1), y=(0, 1)) * SPAN, "u", conduction, conditions)
    assert true_error(march(problem, 1e-2), exact) < 1e-5


def test_a_final_state_is_marched_backwards():
    conditions = [pinn.Final(u=lambda x: jnp.sin(PI * x)), Dirichlet(u=0.0)]
    problem = Problem(LINE * SPAN, "u", lambda u, x, t: d(u, t) + 0.1 * d(u, x, x), conditions)
    assert_honest(problem, lambda x, t: cooled(x, 1 - t))


@pytest.mark.parametrize(
    ("equation", "condition", "reason"),
    [
        (lambda u, x, t: d(u, t) + d(u, x, x, x, x, x, x), Periodic("x"), "short waves grow"),
        (lambda u, x, t: d(u, t) + d(u, x), Dirichlet("x_max", u=0.0), "a wave comes in at x = 0"),
    ],
)
@pytest.mark.filterwarnings("ignore::pinn.ProblemWarning")
def test_what_is_ill_posed_is_left_to_the_deep_network(equation, condition, reason):
    problem = Problem(
        LINE * SPAN, "u", equation, [Initial(u=lambda x: jnp.sin(2 * PI * x)), condition]
    )

    def deep(*given):
        raise RuntimeError(given[8])

    with pytest.MonkeyPatch.context() as patch, pytest.raises(RuntimeError, match=reason):
        patch.setattr("pinn.solver.solve_by_training", deep)
        pinn.solve(problem, progress=False)


def test_a_blow_up_is_named_with_its_time():
    problem = Problem(Time(t=(0, 2)), "u", lambda u, t: d(u, t) - u**2, Initial(u=1.0))
    with pytest.warns(pinn.ConvergenceWarning, match="at t = 1.*seems to blow up"):
        solution = march(problem)
    assert solution.status == "stalled" and solution(t=0.9)["u"] == pytest.approx(10, rel=1e-5)


@pytest.mark.filterwarnings("ignore::pinn.ConvergenceWarning")
def test_a_march_that_is_cut_short_says_how_far_it_is_good_and_goes_on():
    goals = {"middle": pinn.Goal(lambda u: u, x=0.5, t=0.2)}
    part = march(heat(), max_steps=2, goals=goals)
    assert part.status == "max_steps" and part.error_estimate > 0.5
    assert "good up to t = 0.25." in part.message
    assert part.goals["middle"] == pytest.approx(cooled(0.5, 0.2))
    whole = march(heat(), start=part, goals=goals)
    assert whole.converged and whole.stats["steps"] == march(heat()).stats["steps"] - 2
    assert true_error(whole, cooled) < 1e-5
    assert true_error(march(heat(2.0), start=part), cooled) < 1e-5


@pytest.mark.filterwarnings("ignore::pinn.ConvergenceWarning")
def test_when_the_time_runs_out_the_message_says_how_far_it_is_good(monkeypatch):
    def run_out(_):
        monkeypatch.setattr("time.perf_counter", lambda: 1e12)

    solution = march(long_oscillator.problem, callbacks=[run_out])
    assert solution.status == "max_time" and "good from t = 0 to t = 6" in solution.message


@pytest.mark.filterwarnings("ignore::pinn.ConvergenceWarning")
def test_a_checkpoint_goes_on_from_its_last_step(tmp_path):
    path, steps = tmp_path / "heat.ckpt", []
    assert (
        march(heat(), checkpoint=path, callbacks=[lambda own: own.stats["steps"] >= 3]).status
        == "stopped"
    )
    solution = march(
        heat(), checkpoint=path, callbacks=[lambda own: steps.append(own.stats["steps"])]
    )
    assert solution.converged and min(steps) >= 3 and true_error(solution, cooled) < 1e-5


def test_it_is_saved_differentiated_and_judged_again(tmp_path):
    solution = march(heat())
    solution.save(tmp_path / "heat.pinn")
    loaded, point = pinn.load(tmp_path / "heat.pinn"), jnp.array([0.3, 0.6])
    assert loaded.network(point)[0] == pytest.approx(solution(x=0.3, t=0.6)["u"], rel=1e-13)
    rate = jax.jacfwd(loaded.network)(point)[0, 1]
    assert rate == pytest.approx(-0.1 * PI**2 * cooled(0.3, 0.6), rel=1e-6)

    assert pinn.Solution.from_model(heat(), loaded.network).converged
    conditions = [Initial(u=lambda x: 1.01 * jnp.sin(PI * x)), Dirichlet(u=0.0)]
    other = Problem(LINE * SPAN, "u", lambda u, x, t: d(u, t) - 0.1 * d(u, x, x), conditions)
    judged = pinn.Solution.from_model(other, loaded.network)
    error = true_error(judged, lambda x, t: 1.01 * cooled(x, t))
    assert not judged.converged and judged.error_estimate == pytest.approx(error, rel=0.02)


def regrowth(u, t):
    """It falls to 2e-22 and recovers."""
    return d(u, t) - u * (t - 10 - u)


def regrown(t):
    path = scipy_path(lambda t, y: t - 10 - np.exp(y), [0], 30, "y", "LSODA", 1e-11)
    return np.exp(path(t)["y"])


def test_a_population_recovers_from_near_extinction():
    solution = march(Problem(Time(t=(0, 30)), "u", regrowth, Initial(u=1.0)), 1e-4)
    assert solution.converged and true_error(solution, regrown) < 1e-4


@pytest.mark.filterwarnings("ignore::pinn.ConvergenceWarning")
def test_a_field_that_regrows_from_below_rounding_is_not_called_converged():
    def diffusing(u, x, t):
        return regrowth(u, t) - d(u, x, x)

    problem = Problem(LINE * Time(t=(0, 30)), "u", diffusing, [Initial(u=1.0), Neumann(u=0.0)])
    solution = march(problem, 1e-3, max_steps=45)
    assert (
        not solution.converged
        and solution.error_estimate > true_error(solution, lambda x, t: regrown(t)) / 10
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_window_of_a_field_is_not_stepped_over(seed):
    random = np.random.default_rng(seed)
    place, half = random.uniform(0.1, 0.8), 10 ** random.uniform(-5, -2)

    def rates(s, u, t):
        return [d(s, t) - 1, d(u, t) - jnp.where(abs(s - place) < half, 0.5 / half, 0)]

    solution = march(Problem(SPAN, ["s", "u"], rates, Initial(s=0.0, u=0.0)))
    assert solution.converged and solution(t=1.0)["u"] == pytest.approx(1, abs=1e-5)


def test_goals_with_a_threshold_on_the_field():
    level, start = 0.9999, Initial(u=0.0, u_t=1.0)
    problem = Problem(Time(t=(0, 10)), "u", lambda u, t: d(u, t, t) + u, start)
    goals = {
        "excess": pinn.Goal(lambda u: jnp.maximum(u - level, 0)),
        "above": pinn.Goal(lambda u: jnp.where(u > 0.5, 1.0, 0.0)),
    }
    solution, angle = march(problem, 1e-4, goals=goals), np.arccos(level)
    assert solution.converged
    assert solution.goals["excess"] == pytest.approx(4 * (np.sin(angle) - level * angle), rel=2e-4)
    assert solution.goals["above"] == pytest.approx(4 * PI / 3, rel=1e-4)


def test_time_may_be_far_from_zero():
    def rate(u, t):
        return d(u, t) - 10 * jnp.cos(10 * (t - 1.7e9))

    problem = Problem(Time(t=(1.7e9, 1.7e9 + 10)), "u", rate, Initial(u=0.0))
    assert assert_honest(problem, lambda t: np.sin(10 * (t - 1.7e9)), 1e-4).stats["steps"] < 100


def test_tanks_whose_outflow_is_a_square_root():
    def draining(u, t):
        return d(u, t) + jnp.sqrt(jnp.maximum(u, 0))

    span = Time(t=(0, 3))
    emptied = march(Problem(span, "u", draining, Initial(u=1.0)))
    assert emptied.converged and true_error(emptied, lambda t: (1 - t / 2).clip(0) ** 2) < 1e-5
    filled = march(Problem(span, "u", lambda u, t: d(u, t) - 1 + jnp.sqrt(u), Initial(u=0.0)))
    root = np.sqrt(filled(t=3.0)["u"])
    assert filled.converged and -2 * (root + np.log(1 - root)) == pytest.approx(3, rel=1e-4)


@pytest.mark.filterwarnings("ignore::pinn.ConvergenceWarning")
@pytest.mark.parametrize("latent", [0.0, 1.0])
def test_a_narrow_range_of_melting_is_not_passed_over(latent):
    def freezing(u, x, t):
        capacity = 1 + jnp.where(abs(u - 0.5) < 1e-6, latent / 2e-6, 0)
        return capacity * d(u, t) - 0.1 * d(u, x, x)

    conditions = [Initial(u=lambda x: jnp.sin(PI * x)), Dirichlet(u=0.0)]
    solution = march(Problem(LINE * SPAN, "u", freezing, conditions), 1e-3, max_steps=200)
    assert solution.converged == (not latent)
