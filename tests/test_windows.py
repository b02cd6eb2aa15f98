"""Long histories are solved in time windows, and are still one solution with an honest estimate."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import sagging, solve

import pinn
from pinn import d
from pinn.estimate import Estimate
from pinn.spaces.spectrum import waves_in
from pinn.system.setup import set_up
from pinn.training import stalls
from pinn.training.splitting import Earlier, window_problem

TS = np.linspace(-30, 70, 2001)


def swinging(k=2.0):
    """Given in the middle, so the windows go both ways."""
    return pinn.Problem(
        pinn.Time(t=(-30, 70)),
        fields=["y"],
        equations=[lambda y, t, k: d(y, t, t) + k**2 * y],
        conditions=[pinn.Point({"t": 0.0}, lambda y, t: [y - 1, d(y, t)])],
        parameters={"k": k},
    )


def error_of(solution, k=2.0):
    return np.sqrt(np.mean((solution(t=TS)["y"] - np.cos(k * TS)) ** 2)) / np.cos(k * TS).std()


@pytest.fixture(scope="module")
def drafts():
    return []


@pytest.fixture(scope="module")
def swung(drafts):
    return solve(swinging(), tol=1e-3, callbacks=[drafts.append])


def test_windows_meet_the_tolerance_with_an_honest_estimate(swung):
    assert swung.converged and swung.stats["windows"] > 2 and error_of(swung) < 1e-3
    assert 1 / 3 < swung.error_estimate / error_of(swung) < 3
    assert swung.history["error_estimate"][-1] == swung.error_estimate


def test_the_error_map_follows_the_true_error_through_the_windows(swung):
    true = np.abs(swung(t=TS)["y"] - np.cos(2 * TS))
    assert np.corrcoef(swung._error_map(TS[::-1, None])[::-1, 0], true)[0, 1] > 0.9


def test_a_windowed_solution_is_differentiated_as_any_other(swung):
    slopes = swung.evaluate(lambda y, t: d(y, t), t=TS)
    assert np.allclose(slopes, -2 * np.sin(2 * TS), atol=1e-2)
    by_hand = jax.jit(jax.vmap(jax.jacfwd(swung.network)))(TS[:, None])
    assert np.allclose(by_hand.ravel(), slopes, rtol=0, atol=1e-12)


def test_callbacks_always_see_the_whole_domain(swung, drafts):
    assert drafts[-1].stats["steps"] == swung.stats["steps"]
    assert all(draft.problem is swung.problem for draft in drafts)
    assert error_of(drafts[-1]) < 1e-3


def test_continuation_keeps_the_windows(swung):
    stepped = solve(swinging(2.02), tol=1e-3, start=swung)
    assert stepped.converged and error_of(stepped, 2.02) < 1e-3
    assert stepped.stats["steps"] < swung.stats["steps"]
    with pytest.raises(pinn.ProblemError, match="time windows"):
        solve(swinging(), tol=None, max_steps=5, start=swung)


def test_an_error_in_one_window_is_carried_into_the_others(swung):
    """Each window solves its equation nearly, but the phase drifts from window to window."""
    with pytest.warns(pinn.ConvergenceWarning):
        judged = solve(swinging(2.0002), tol=1e-3, start=swung, max_steps=0)
    assert judged.status == "max_steps"
    assert 0.7 < judged.error_estimate / error_of(judged, 2.0002) < 1.4


def test_a_budget_that_ends_among_the_windows_is_not_called_converged(swung):
    with pytest.warns(pinn.ConvergenceWarning):
        cut = solve(swinging(), tol=1e-3, max_steps=swung.stats["steps"] - 25)
    assert cut.status == "max_steps" and cut.error_estimate > 0.1 * error_of(cut) > 1e-3


def decay(*conditions, equation=lambda u, t: d(u, t) + u, **parameters):
    return pinn.Problem(pinn.Time(t=(0, 2)), ["u"], [equation], conditions, parameters)


def warming(*conditions, fields=("u",), start=None):
    return pinn.Problem(
        pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 2)),
        fields,
        [lambda u, x, t: d(u, t) - d(u, x, x)],
        [pinn.Initial(**start or {"u": 0.0}), *conditions],
    )


def test_a_field_whose_rate_is_in_a_point_condition_is_handed_over():
    tank = pinn.Point({"x": 1.0}, lambda q, u, x, t: d(q, t) + d(u, x))
    fields = ["u", pinn.Field("q", of=["t"])]
    problem = warming(pinn.Dirichlet(u=0.0), tank, fields=fields, start={"u": 0.0, "q": 1.0})
    setup = set_up(problem, None, "float64")
    later = window_problem(
        setup.structure, 1.0, 2.0, Earlier.of(setup.model(np.random.default_rng(0)))
    )
    assert set(later.conditions[-1].values) == {"u", "q"}


def test_a_quiet_window_does_not_lend_its_made_up_spread_to_the_others():
    def part(spread, flat):
        sizes = dict.fromkeys(
            ["means", "deviations", "output_errors", "scales", "step"], np.zeros(1)
        )
        rest = {"outputs": {"u": [0]}, "entry_errors": {}, "bias": 0.0, "uncertainty": None}
        return Estimate({"u": 0.01}, {"u": spread}, [], flat, 0.0, 1.0, **sizes, **rest)

    whole = Estimate.pooled([part(30.0, ["u"]), part(1.0, [])], np.array([3.0, 1.0]))
    assert np.isclose(whole.worst, 0.02)
    assert Estimate.pooled([part(30.0, ["u"])] * 2, np.ones(2)).spreads["u"] == pytest.approx(30)


def test_windows_keep_exact_conditions_and_complex_fields(monkeypatch):
    monkeypatch.setattr(stalls, "LOST_ROUNDS", 1)
    problem = pinn.Problem(
        pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 2)),
        [pinn.Field("h", complex=True)],
        [lambda h, x, t: 1j * d(h, t) + d(h, x, x)],
        [pinn.Initial(h=lambda x: jnp.sin(jnp.pi * x)), pinn.Dirichlet(h=0.0, exact=True)],
    )
    solution = solve(problem, tol=1e-2)
    x, t = np.meshgrid(np.linspace(0, 1, 11), np.linspace(0, 2, 41))
    error = np.abs(solution(x=x, t=t)["h"] - np.sin(np.pi * x) * np.exp(-1j * np.pi**2 * t))
    assert solution.converged and solution.stats["windows"] > 1
    assert error.max() < 2e-2 and error[:, [0, -1]].max() < 1e-12


@pytest.mark.parametrize(
    ("problem", "anchor"),
    [
        (decay(pinn.Initial(u=1.0)), 0.0),
        (decay(pinn.Final(u=1.0)), 2.0),
        (decay(pinn.Initial(u=0.0), pinn.Final(u=1.0), equation=lambda u, t: d(u, t, t)), None),
        (decay(pinn.Initial(u=1.0), equation=lambda u, t: d(u, t) + pinn.at(u, t=t / 2)), None),
        (decay(pinn.Data(t=[0.0, 1.0], u=[1.0, 0.4])), None),
        (sagging(), None),
        (warming(pinn.Dirichlet(u=0.0)), 0.0),
        (warming(pinn.Dirichlet(lambda **names: names["t"] < 1, u=0.0)), None),
    ],
)
def test_only_a_problem_with_no_memory_and_one_given_time_is_split(problem, anchor):
    structure = set_up(problem, None, "float64").structure
    assert (structure.initial_time if structure.is_markovian else None) == anchor


@pytest.mark.parametrize("seed", range(4))
def test_waves_are_found_in_scattered_values(seed):
    random = np.random.default_rng(seed)
    x, weights = random.uniform(-1, 1, (768, 2)), random.uniform(0.5, 1, 768)
    waves = random.uniform(6, 14, (2, 2)) * [[1, 1], [1, -1]]
    values = np.sin(x @ waves[0] + 1) + 0.6 * np.cos(x @ waves[1])
    found = waves_in(x, weights, (weights * values)[:, None], 3, random)
    assert np.allclose([np.abs(wave) for _, wave in found], np.abs(waves), atol=0.3)
    assert not waves_in(x, weights, random.normal(size=(768, 1)), 3, random)
