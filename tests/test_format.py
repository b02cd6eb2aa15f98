"""Every version must open these files of each format. They are never written again.

Those of format 1 hold every tag. `expected.json` has what they gave before they were saved.
"""

import json
import shutil
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import pinn
from pinn import at, d
from tests.test_saving import decay

FOLDER = Path(__file__).parent / "format1"
TIMES = np.array([0.1, 0.9, 1.7])


class Bump(eqx.Module):
    weight: jax.Array

    def __call__(self, point):
        return jnp.exp(-((self.weight @ point) ** 2))


def of_inferred(solution):
    """Solved: u' = -k u, with k and u(0) inferred from noisy data."""
    return {
        "u": solution(t=TIMES)["u"],
        "k": solution.parameters["k"],
        "standard error": solution.standard_errors["k"],
        "correlation": solution.correlations["k", "a"],
        "estimate": solution.error_estimate,
        "loss": solution.history["loss"],
        "error map": solution._error_map(TIMES[:, None]),
        "band": solution._band_map(TIMES[:, None]),
    }


def of_assorted(solution):
    """Untrained: each kind of network, field, parameter and shape."""
    place = {"x": np.array([0.6, 0.9]), "y": np.array([0.1, 0.4]), "r": 2.0}

    def mixed(u, x, smooth, table, law, c, z):
        return d(smooth(x) * table(x) * law(u), x) * c + z.imag

    return solution(**place) | {
        "mixed": solution.evaluate(mixed, **place),
        "trainable": pinn.flatten(solution.network)[0],
        "inside": solution.problem.domain.contains([[0.75, 0.25, 2], [0.1, 0.9, 2], [0.9, 0.1, 2]]),
    }


def of_windows(solution):
    """Untrained, in single precision: two time windows, periodic in x, with a history."""
    points = np.column_stack([[0.3] * 3, TIMES])
    return {
        "u": solution(x=1.3, t=TIMES)["u"],
        "delayed": solution.evaluate(lambda u, t: at(u, t=t - 1), x=0.3, t=TIMES),
        "error map": solution._error_map(points),
    }


READINGS = {"inferred": of_inferred, "assorted": of_assorted, "windows": of_windows}


@pytest.mark.parametrize("name", READINGS)
def test_a_file_of_format_1_gives_what_it_gave(name):
    solution = pinn.load(FOLDER / f"{name}.pinn", like=Bump(jnp.zeros((1, 3))))
    expected = json.loads((FOLDER / "expected.json").read_text())[name]
    found, tolerance = READINGS[name](solution), 1e-4 if name == "windows" else 1e-7
    assert found.keys() == expected.keys()
    for key, (real, imaginary) in expected.items():
        assert_allclose(
            found[key], np.add(real, np.multiply(imaginary, 1j)), tolerance, err_msg=key
        )


def test_a_checkpoint_opens_and_is_a_start(tmp_path):
    """Of another version, in the middle of a solve. The solver's state in it is cut short."""
    path = FOLDER / "midway.checkpoint"
    loaded, problem = pinn.load(path), decay(1.0)
    assert loaded.status == "running"
    assert_allclose(loaded(t=TIMES)["u"], [0.8642123108, 0.2564306437, 0.07687355652], 1e-7)
    assert_allclose(loaded.correlations["k", "a"], 0.7833931416, 1e-7)
    with pytest.raises(pinn.ProblemError, match="another version"):
        pinn.solve(problem, checkpoint=shutil.copy(path, tmp_path))
    resumed = pinn.solve(problem, start=loaded, tol=None, max_steps=0, progress=False)
    assert_allclose(resumed(t=TIMES)["u"], loaded(t=TIMES)["u"], 1e-12)
    assert resumed.parameters == pytest.approx(loaded.parameters)


def test_the_solved_file_is_still_right():
    solution = pinn.load(FOLDER / "inferred.pinn")
    assert solution.converged
    assert abs(solution.parameters["k"] - 1.5) < 3 * solution.standard_errors["k"] < 0.1
    assert_allclose(solution(t=TIMES)["u"], np.exp(-1.5 * TIMES), atol=0.02)


def test_a_file_of_format_2_keeps_its_decisions_and_its_curved_rim():
    """Solved: Laplace's equation on a disk of six quadratic cells, for u = xy + x."""
    solution = pinn.load(FOLDER.with_name("format2") / "curved.pinn")
    assert [row[:2] for row in solution.decisions] == [(0, "start"), (10, "stop")]
    assert solution.decisions[1].reason == "the estimated error, 4.7e-05, meets 0.0001"
    values = solution(x=[0.3, 0.86], y=[0.2, 0.49])["u"]
    assert_allclose(values, [0.36000457749932574, 1.2814314914333294], 1e-9)
    assert_allclose(solution._error_map(np.array([[0.3, 0.2]])), [[4.58194816e-06]], 1e-6)
    moment = solution.integrate(lambda normal: normal[0] ** 4, where=lambda: True)
    assert_allclose(moment, 2.35347416, 1e-8)


def test_a_file_of_format_3_keeps_its_boxes_and_its_round_inclusion():
    """Solved by local networks: `round_inclusion` of test_local.py."""
    solution = pinn.load(FOLDER.with_name("format3") / "local.pinn")
    assert (solution.stats["space"], solution.stats["boxes"]) == ("local", 18)
    values = solution(x=[0.3, 0.62, -1.0], y=[0.2, 0.0, 1.0])["u"]
    assert_allclose(values, [0.03609829654341628, 0.12502123246325347, -1.000295564212178], 1e-9)
    assert_allclose(solution._error_map(np.array([[0.3, 0.2]])), [[0.0005773229222410952]], 1e-6)


def test_a_file_of_format_4_keeps_its_goals_and_balances():
    """Solved by local networks: `rod` of test_goals.py."""
    solution, decay = pinn.load(FOLDER.with_name("format4") / "rod.pinn"), np.exp(-0.1 * np.pi**2)
    assert_allclose(solution.goals["left"], 0.5 + 2 / np.pi * decay, 1e-4)
    assert_allclose(solution.balances["heat"].stored, -6 / np.pi * (1 - decay), 1e-4)
    assert_allclose(solution(x=0.5, t=0.1)["T"], 0.5 + decay, 1e-3)


def test_a_file_of_format_5_keeps_the_steps_of_its_march():
    """Solved: `heat` of test_marching.py."""
    solution, x, t = pinn.load(FOLDER.with_name("format5") / "heat.pinn"), 0.3, TIMES / 2
    exact = np.sin(np.pi * x) * np.exp(-0.1 * np.pi**2 * t)
    assert solution.stats["windows"] == 8
    assert (abs(solution(x=x, t=t)["u"] - exact) < 2 * solution.error(x=x, t=t)["u"]).all()
    assert_allclose(solution(x=x, t=t)["u"], exact, 1e-6)


def of_format_6(name):
    solution = pinn.load(FOLDER.with_name("format6") / f"{name}.pinn")
    assert solution.converged
    return solution


def test_a_file_of_format_6_keeps_a_complex_mode():
    """Solved: problems/orr_sommerfeld.py."""
    mode = of_format_6("mode")
    assert_allclose(mode.parameters["c"], 0.23752649 + 0.00373967j, 1e-4)
    assert_allclose(mode.integrate(lambda phi: abs(phi) ** 2), 1, 1e-6)


def test_files_of_format_6_keep_an_axis_a_series_and_bounds():
    """Solved: ∇²T = −4 in a cylinder; (−Δ)^½ u = 1; the least ∫ y² + u² for y′ = u ≥ −1."""
    pellet, control = of_format_6("pellet"), of_format_6("control")
    assert_allclose(pellet.integrate(lambda T: T), np.pi / 2, 1e-6)
    assert_allclose(pellet.evaluate(lambda T, r: d(T, r) / r, r=0.0), -2, 1e-6)
    assert_allclose(of_format_6("fractional")(x=0.6)["u"], 0.8, 1e-6)
    assert control(t=0.5)["u"] == -1
    assert_allclose(control(t=0.5)["y"], 1.5, 1e-3)


def test_files_of_format_6_keep_their_ranges():
    """Solved: u″ = u on (0, 2L) with u(0) = 1 and a free end; u′ = −k₀u with u(0) = k₁."""
    design = of_format_6("design")
    assert_allclose(design(x=1.0, L=0.7)["u"], np.cosh(0.4) / np.cosh(1.4), 1e-4)
    assert_allclose(design.integrate(lambda u: u, L=0.7), np.tanh(1.4), 1e-4)
    assert_allclose(of_format_6("ranges")(t=0.5, k=[1.0, 2.0])["u"], 2 * np.exp(-0.5), 1e-2)


def test_files_of_format_6_keep_an_operator_and_its_member():
    """Solved: u′ + u²/10 = f from rest. The member is that of f = sin t."""
    operator, member = of_format_6("operator"), of_format_6("member")
    assert_allclose(operator(t=1.0, f=1.0)["u"], 10**0.5 * np.tanh(0.1**0.5), 2e-3)
    assert_allclose(member(t=1.0)["u"], operator(t=1.0, f=np.sin)["u"], 1e-9)
    assert_allclose(member.evaluate(lambda f: f, t=0.5), np.sin(0.5), 1e-4)
