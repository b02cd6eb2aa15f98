"""Local networks on evolutions and ordinary systems, against closed forms."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import erf

import pinn
from pinn import Box, Dirichlet, Field, Initial, Neumann, Problem, Time, d, laplacian
from problems import rod, string_wave, wave_packet
from tests.test_local import assert_honest

LINE, SPAN, PI = Box(x=(0, 1)), Time(t=(0, 1)), np.pi


@pytest.mark.parametrize("case", [rod, string_wave, wave_packet])
def test_heat_a_string_and_a_quantum_packet(case):
    assert_honest(case.problem, case.reference, 1e-3)


def test_a_front_that_is_periodic_and_nonlinear():
    def exact(x, t):
        decay = jnp.exp(-0.02 * 4 * PI**2 * t)
        return 0.08 * PI * decay * jnp.sin(2 * PI * x) / (1.1 + decay * jnp.cos(2 * PI * x))

    def burgers(u, x, t):
        return d(u, t) + d(u**2 / 2, x) - 0.02 * d(u, x, x)

    conditions = [Initial(u=lambda x: exact(x, 0)), pinn.Periodic("x")]
    solution = assert_honest(Problem(LINE * SPAN, "u", burgers, conditions), exact)
    assert abs(solution.balances["burgers"].stored) < 1e-9


@pytest.mark.filterwarnings("ignore:.*disagree at the corner")
def test_a_quench_is_singular_at_its_start():
    def exact(x, t):
        return erf(x / jnp.sqrt(0.04 * t))

    conditions = [Initial(u=1.0), Dirichlet("x_min", u=0.0), Dirichlet("x_max", u=exact)]
    problem = Problem(LINE * SPAN, "u", lambda u, x, t: d(u, t) - 0.01 * d(u, x, x), conditions)
    assert_honest(problem, exact, 1e-3)


def test_a_plate_cools_and_a_beam_vibrates():
    def cooling(x, y, t):
        return jnp.cos(PI * x) * jnp.cos(PI * y) * jnp.exp(-0.1 * PI**2 * t)

    conditions = [Initial(u=lambda x, y: cooling(x, y, 0)), Neumann(u=0.0)]
    domain = Box(x=(0, 1), y=(0, 1)) * SPAN
    plate = Problem(domain, "u", lambda u, t: 20 * d(u, t) - laplacian(u), conditions)
    assert_honest(plate, cooling, 1e-3)

    conditions = [
        Initial(u=lambda x: jnp.sin(PI * x), u_t=0.0),
        pinn.Boundary(lambda u, x: [u, d(u, x, x)]),
    ]
    beam = Problem(LINE * SPAN, "u", lambda u, x, t: d(u, t, t) + d(u, x, x, x, x), conditions)
    assert_honest(beam, lambda x, t: np.sin(PI * x) * np.cos(PI**2 * t), 1e-4)


def test_two_materials_warm_up_by_a_coefficient_or_by_an_interface():
    def exact(x, t):
        return t + jnp.where(x < 0.4, x**2 / 2, 0.08 + (x**2 - 0.16) / 8)

    def heat(u, x, t):
        return d(u, t) - d(jnp.where(x < 0.4, 1, 4) * d(u, x), x)

    def start(x):
        return exact(x, 0)

    assert_honest(Problem(LINE * SPAN, "u", heat, [Initial(u=start), Dirichlet(u=exact)]), exact)
    left, right = Box(x=(0, 0.4)), Box(x=(0.4, 1))
    problem = Problem(
        LINE * SPAN,
        [Field("u", where=left), Field("v", where=right)],
        [lambda u, x, t: d(u, t) - d(u, x, x), lambda v, x, t: d(v, t) - 4 * d(v, x, x)],
        [
            Initial(u=start, v=start),
            Neumann("x_min", u=0.0),
            Dirichlet("x_max", v=exact),
            pinn.Interface(left, right, lambda u, v, x: [u - v, d(u - 4 * v, x)]),
        ],
    )
    solution = pinn.solve(problem, progress=False)
    assert solution.stats["space"] == "local"
    assert solution(x=0.7, t=0.5)["v"] == pytest.approx(float(exact(0.7, 0.5)), abs=1e-9)


def test_a_source_with_a_moving_edge():
    def exact(x, t):
        return jnp.maximum(x - 0.2 - t / 2, 0) ** 2

    def heat(u, x, t):
        ahead = x - 0.2 - t / 2
        return d(u, t) - d(u, x, x) + jnp.where(ahead > 0, ahead + 2, 0)

    conditions = [Initial(u=lambda x: exact(x, 0)), Dirichlet(u=exact)]
    assert_honest(Problem(LINE * SPAN, "u", heat, conditions), exact)


def test_a_stiff_start_and_an_algebraic_field():
    def rates(u, v, t):
        return [d(u, t) + 1e6 * (u - v) - jnp.cos(t), v**3 + v - jnp.sin(t) ** 3 - jnp.sin(t)]

    solution = pinn.solve(Problem(SPAN, ["u", "v"], rates, Initial(u=1.0)), progress=False)
    assert solution.converged and solution.stats["space"] == "local"
    assert solution(t=1e-6)["u"] == pytest.approx(np.exp(-1), abs=1e-3)


def test_a_jump_in_what_is_stored_is_refused():
    def tank(u, t):
        return d(jnp.where(t < 0.5, 1, 2) * u, t) - 1

    with pytest.raises(pinn.ProblemError, match="jumps at t = 0.5"):
        pinn.solve(Problem(SPAN, "u", tank, Initial(u=1.0)), progress=False)


def test_conditions_at_both_ends_of_a_first_order_system():
    def exchanger(u, v, x):
        return [d(u, x) + 3 * (u - v), -2 * d(v, x) + 3 * (v - u)]

    def exact(x):
        gap = 100 / (2 - np.exp(-1.5))
        return {"u": 400 - 2 * gap * (1 - np.exp(-1.5 * x))}

    ends = [Dirichlet("x_min", u=400.0), Dirichlet("x_max", v=300.0)]
    assert_honest(Problem(LINE, ["u", "v"], exchanger, ends), exact, 1e-8)
