"""`max_time` is kept, on a clock that only Jacobians of blocks and misfits of data advance."""

import contextlib
import math
import re
import time

import jax.numpy as jnp
import numpy as np
import pytest
from cases import sagging, solve, true_error
from test_windows import swinging

import pinn
from pinn import d
from pinn.core import clock, quick_compile
from pinn.local import confirmation, fit, loop, penalised, uncertainty
from pinn.system import evaluator

pytestmark = pytest.mark.filterwarnings("ignore::pinn.ConvergenceWarning")


class Watch:
    now, per_block = 0.0, 0.0

    def charge(self, monkeypatch, owner, name, seconds):
        function = getattr(owner, name)

        def slow(*arguments):
            self.now += seconds
            return function(*arguments)

        monkeypatch.setattr(owner, name, slow)


@pytest.fixture
def watch(monkeypatch):
    watch, jacobian = Watch(), evaluator.block_jacobian

    def slow(*arguments):
        watch.now += watch.per_block
        return jacobian(*arguments)

    monkeypatch.setattr(time, "perf_counter", lambda: watch.now)
    monkeypatch.setattr(evaluator, "block_jacobian", slow)
    return watch


def test_a_deadline_that_is_not_reached_changes_nothing(watch):
    watch.per_block = 0.1
    free = solve(sagging(), tol=1e-6, max_time=None)
    timed = solve(sagging(), tol=1e-6, max_time=2 * free.stats["time"])
    assert timed.converged and timed.error_estimate == free.error_estimate
    assert true_error(timed) == true_error(free)


@pytest.mark.parametrize("seconds", [12, 30])
def test_training_stops_within_a_round_and_in_time_for_the_estimate(watch, seconds):
    watch.per_block = 0.5
    solution = solve(sagging(), tol=1e-14, max_time=seconds)
    assert solution.status == "max_time" and solution.stats["steps"] > 0
    assert 0.7 * seconds < watch.now <= seconds + 2
    assert 1 / 5 < solution.error_estimate / true_error(solution) < 5


def test_a_step_and_an_estimate_that_outlast_the_time_are_abandoned(watch):
    watch.per_block = 1.0
    solution = solve(sagging(), max_time=10, sampler=pinn.Adaptive(interior=20_000))
    assert (solution.status, solution.stats["steps"]) == ("max_time", 0) and watch.now <= 12
    assert math.isnan(solution.error_estimate) and "No time was left" in solution.message


def test_an_answer_that_could_not_be_checked_is_not_converged(watch):
    def dawdle(present):
        watch.now += 100 * (present.error_estimate < 5e-5)

    solution = solve(sagging(), max_time=50, callbacks=[dawdle])
    assert solution.status == "max_time" and solution.error_estimate < 5e-5
    assert solution.message.endswith(confirmation.UNCHECKED)


def test_an_answer_that_a_check_refuted_keeps_that_figure_when_the_time_runs_out(
    watch, monkeypatch
):
    second_opinion = confirmation.audit.second_opinion

    def severe(*arguments):
        opinion = second_opinion(*arguments)
        watch.now += 100
        return opinion._replace(distances={"u": 0.01})

    monkeypatch.setattr(confirmation.audit, "second_opinion", severe)
    solution = solve(sagging(), max_time=50)
    assert solution.status == "max_time" and solution.error_estimate == pytest.approx(0.01, 0.01)


def sagged():
    x = np.linspace(0, 1, 200)
    u = np.sin(np.pi * x) + 0.01 * np.random.default_rng(0).normal(size=len(x))
    return pinn.Problem(
        pinn.Box(x=(0, 1)),
        fields=["u"],
        equations=[lambda u, x, k: k * d(u, x, x) + jnp.sin(jnp.pi * x)],
        conditions=[pinn.Dirichlet(u=0.0), pinn.Data(x=x, u=u)],
        parameters={"k": pinn.Unknown(1.0)},
    )


def test_the_first_pass_of_local_networks_takes_no_step_after_the_deadline(watch, monkeypatch):
    watch.charge(monkeypatch, fit.Fit, "misfits", 0.2)
    whole = pinn.solve(sagged(), progress=False, callbacks=[lambda _: True])
    solution = pinn.solve(sagged(), max_time=1.5, progress=False)
    assert (solution.status, solution.stats["space"]) == ("max_time", "local")
    assert 0 < solution.stats["steps"] < whole.stats["steps"]
    assert solution.stats["time"] <= 1.5 + clock.LEAST_GRACE < whole.stats["time"]
    k = solution.parameters["k"]
    assert 1 / 5 < solution.error_estimates["k"] / abs(1 - np.pi**-2 / k) < 5


def test_a_fit_whose_misfit_could_not_be_tested_is_not_converged(watch):
    def dawdle(present):
        watch.now += 100 * (present.error_estimate < 5e-5)

    free = pinn.solve(sagged(), progress=False)
    late = pinn.solve(sagged(), max_time=50, progress=False, callbacks=[dawdle])
    assert free.converged and late.status == "max_time"
    assert late.message.endswith(uncertainty.UNTESTED[1])
    assert late.parameters == free.parameters
    assert late.standard_errors["k"] == pytest.approx(free.standard_errors["k"])


def test_a_fit_is_the_same_if_there_is_no_room_to_keep_its_tables(monkeypatch):
    kept = pinn.solve(sagged(), progress=False)
    monkeypatch.setattr(fit, "MOST_KEPT", 0)
    assert kept.converged and pinn.solve(sagged(), progress=False).parameters == kept.parameters


def test_the_start_of_a_fit_in_time_takes_no_step_after_the_deadline(watch, monkeypatch):
    t = np.linspace(0, 5, 200)
    cooling = pinn.Problem(
        pinn.Time(t=(0, 5)),
        fields=["u"],
        equations=[lambda u, t, k: d(u, t) + k * u],
        conditions=[pinn.Data(t=t, u=np.exp(-t))],
        parameters={"k": pinn.Unknown(0.1)},
    )
    watch.charge(monkeypatch, penalised.Penalised, "slopes", 1.0)
    solution = pinn.solve(cooling, max_time=0.5, progress=False)
    assert (solution.status, watch.now) == ("max_time", 1.0)


def test_the_first_pass_of_a_check_is_abandoned(watch, monkeypatch):
    finished, run_pass = [], loop.run_pass

    def late(*arguments):
        watch.now += 100
        finished.append(False)
        found = run_pass(*arguments)
        finished[-1] = True
        return found

    monkeypatch.setattr(loop, "run_pass", late)
    solution = solve(sagging(), max_time=50)
    assert finished == [False] and solution.message.endswith(confirmation.UNCHECKED)


@pytest.mark.parametrize("is_abrupt", [False, True])
def test_the_message_says_up_to_what_time_the_windows_are_good(watch, is_abrupt):
    def dawdle(present):
        if sum(row.action == "next window" for row in present.decisions) == 2:
            watch.now = 2000.0 if is_abrupt else 1000.0

    solution = solve(swinging(), tol=1e-3, max_time=1000, callbacks=[dawdle])
    assert solution.status == "max_time" and solution.stats["windows"] > 2
    span = re.search(r"good from t = (\S+) up to t = (\S+),", solution.message).groups()
    t = np.linspace(*map(float, span), 500)
    assert np.ptp(t) > 5 and np.std(solution(t=t)["y"] - np.cos(2 * t)) < 1e-3
    assert math.isnan(solution.error_estimate) if is_abrupt else solution.error_estimate > 1e-3


@pytest.mark.parametrize(("seconds", "changes_over"), [(100, True), (10, False)])
def test_programs_are_optimised_only_if_there_is_time_for_that(watch, seconds, changes_over):
    with quick_compile.quick_start(), clock.Clock.of(0, seconds).until(seconds):
        watch.now += 2  # a compilation
        quick_compile.spend(quick_compile.ENTRIES)
        assert (quick_compile.left() <= 0) == changes_over


def test_a_clock_can_be_silent_and_rings_only_while_it_runs(watch):
    rang = []
    for own in (clock.Clock(rings=False), clock.Clock()):
        with contextlib.suppress(TimeoutError), own.until(-1):
            rang.append(True)
            clock.check()
            rang[-1] = False
    assert rang == [False, True] and clock.has_time()
