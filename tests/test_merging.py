"""An estimate on a long table's bins finds what it would on all the rows."""

import numpy as np
import pytest
from cases import solve
from scipy.signal import lfilter

import pinn
from pinn import d
from pinn.estimate import ErrorEquation, estimate_error, merging
from pinn.system.setup import set_up_for
from pinn.system.state import State, plan_for

ROWS, BINS = 6000, 512
TS = np.linspace(0, 2, ROWS)
WHITE, SIZES = np.random.default_rng(0).normal(size=ROWS), 0.003 + 0.01 * TS
CASES = {
    "white": {"u": np.exp(-TS) + 0.01 * WHITE},
    "correlated within bins": {"u": np.exp(-TS) + lfilter([0.01], [1, -0.7], WHITE)},
    "uneven, with gaps": {
        "u": np.where(np.arange(ROWS) % 100 < 30, np.nan, np.exp(-TS) + SIZES * WHITE),
        "noise": SIZES,
    },
}


def decay(u, t, k):
    return d(u, t) + k * u


def estimates(monkeypatch, columns):
    """On bins and on all the rows, with the number of residuals that each kept."""
    conditions = [pinn.Initial(u=1.0), pinn.Data(t=TS, **columns)]
    problem = pinn.Problem(
        pinn.Time(t=(0, 2)), ["u"], [decay], conditions, {"k": pinn.Unknown(0.8)}
    )
    model = solve(problem, tol=None, max_steps=20).network
    setup = set_up_for(problem, model, "float64")
    state = State.of(setup, model, plan_for(setup, pinn.Adaptive()), np.random.default_rng(0))
    for bins in (BINS, ROWS):
        monkeypatch.setattr(merging, "BINS", bins)
        equation = ErrorEquation(state, random := np.random.default_rng(0))
        yield estimate_error(equation, random), len(equation.rows)


@pytest.mark.parametrize("case", CASES)
def test_errors_noise_and_error_bars_are_those_of_all_the_rows(monkeypatch, case):
    (binned, few), (whole, many) = estimates(monkeypatch, CASES[case])
    assert many - few == ROWS - BINS
    assert binned.errors == pytest.approx(whole.errors, rel=0.1)
    found, true = binned.uncertainty, whole.uncertainty
    assert found.misfit == pytest.approx(true.misfit, rel=1e-3)
    assert found.causes == true.causes and bool(true.causes[1]) == case.startswith("correlated")
    assert found.covariance**0.5 == pytest.approx(true.covariance**0.5, rel=0.05)


def test_error_bars_cover_noise_that_is_correlated_over_many_bins(monkeypatch):
    columns = {"u": np.exp(-TS) + lfilter([0.001], [1, -0.99], WHITE)}
    found = next(estimates(monkeypatch, columns))[0].uncertainty
    widening = found.covariance.item() ** 0.5 / found.sizes["k"]
    assert 1 < widening / np.sqrt((1 + 0.99) / (1 - 0.99)) < 3


def test_noise_in_data_that_are_called_exact_is_not_averaged_away(monkeypatch):
    (binned, _), (whole, _) = estimates(monkeypatch, CASES["white"] | {"noise": 0.0})
    assert binned.residual == pytest.approx(whole.residual, rel=1e-9)
    assert binned.bound > 1e-4 and whole.bound > 1e-4
