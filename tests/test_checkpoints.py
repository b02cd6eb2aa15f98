import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import pinn
from pinn import ProblemError, Stage, d, nn
from pinn.core import quick_compile
from pinn.training import checkpoints, controller
from tests.cases import Polynomials
from tests.test_saving import Own

pytestmark = pytest.mark.filterwarnings("ignore::pinn.ConvergenceWarning")

FEW = pinn.Uniform(interior=48, boundary=4, every=7)


def bend(k=9.0, end=1.0, length=1.0, seen=0.5):
    conditions = [pinn.Dirichlet("x_max", u=end), pinn.Data(x=[0.0], u=[seen], noise=0.0)]
    equation = lambda u, x, k: d(u, x, x) + k * jnp.sin(u)  # noqa: E731
    return pinn.Problem(pinn.Box(x=(0, length)), "u", equation, conditions, {"k": k})


def staged():
    """Every kind of optimiser, on a module of the user's own."""
    noisy = optax.chain(optax.add_noise(1e-6, 0.5, jax.random.key(0)), optax.adam(1e-2))
    stages = [Stage(noisy, 600), Stage(pinn.LBFGS(5), 260), Stage(pinn.SSBroyden(), 260)]
    stages.append(Stage(pinn.GaussNewton(), 20))
    return {"optimizer": stages, "network": Own(1), "sampler": FEW, "tol": None}


def solve(problem=None, **settings):
    return pinn.solve(problem or bend(), **{"max_time": None, "progress": False} | settings)


def course(solution):
    """All that does not depend on the clock."""
    history = {name: column for name, column in solution.history.items() if name != "time"}
    leaves = [np.asarray(leaf) for leaf in jax.tree.leaves(solution.network)]
    return leaves, history, solution.error_estimates, solution.message, tuple(solution.decisions)


class Crash(Exception):
    pass


def in_fits(path, rounds, problem=None, **settings):
    """Crashes after every few rounds, and starts again: the solution, and the count of crashes."""
    for crashes in range(50):
        left = iter(range(rounds))

        def crash(_, left=left):
            if next(left, None) is None:
                raise Crash

        try:
            return solve(problem, checkpoint=path, callbacks=crash, **settings), crashes
        except Crash:
            pass
    raise AssertionError("it makes no progress")


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "WORK_PER_WRITE", -1)  # after every round
    return tmp_path / "run.checkpoint"


@pytest.mark.parametrize("network", [None, Polynomials()])
def test_gauss_newton_resumes_across_an_enrichment(path, monkeypatch, network):
    monkeypatch.setattr(controller, "has_stalled", lambda history: "it" * (history.now.step <= 10))
    monkeypatch.setattr(
        quick_compile, "ENTRIES", 1e6
    )  # so that it changes to optimised programs midway
    settings, drafts = {"tol": None, "max_steps": 35, "sampler": pinn.Adaptive(64, 4)}, []
    whole = solve(bend(1.0), network=network, callbacks=drafts.append, **settings)
    resumed, crashes = in_fits(path, 1, bend(1.0), network=network, **settings)
    assert crashes >= 2 and drafts[-1].stats["weights"] > drafts[0].stats["weights"]
    np.testing.assert_equal(course(resumed), course(whole))
    assert (np.diff(resumed.history["time"]) > 0).all()


def test_time_windows_resume_and_are_saved(path, monkeypatch):
    monkeypatch.setattr(controller, "has_stalled", lambda _: "a round has passed")
    problem = pinn.Problem(
        pinn.Time(t=(0, 12)), "u", lambda u, t: d(u, t, t) + u, pinn.Initial(u=1.0, u_t=0.0)
    )
    settings = {"tol": 1e-9, "max_steps": 70, "sampler": pinn.Adaptive(64, 4)}
    whole = solve(problem, **settings)
    drafts, write = [], checkpoints.Checkpoint.write

    def write_and_open(*arguments):
        write(*arguments)
        drafts.append(pinn.load(path))

    monkeypatch.setattr(checkpoints.Checkpoint, "write", write_and_open)
    resumed, crashes = in_fits(path, 3, problem, **settings)
    assert all(draft.problem.domain.upper == [12] for draft in drafts)
    assert np.diff([draft.stats["steps"] for draft in drafts]).min() >= 0
    assert crashes >= 2 and whole.stats["windows"] > 1
    np.testing.assert_equal(course(resumed), course(whole))
    whole.save(path)
    loaded, times = pinn.load(path), np.linspace(0, 12, 50)
    np.testing.assert_equal(loaded(t=times), whole(t=times))
    np.testing.assert_equal(loaded._error_map(times[:, None]), whole._error_map(times[:, None]))


def test_a_larger_budget_goes_on_and_a_finished_solve_is_not_repeated(path):
    settings, rounds = {"tol": 1e-7, "sampler": pinn.Adaptive(64, 4)}, []
    assert solve(checkpoint=path, max_steps=10, **settings).status == "max_steps"
    whole = solve(checkpoint=path, **settings)
    np.testing.assert_equal(course(whole), course(solve(**settings)))
    again = solve(checkpoint=path, callbacks=rounds.append, **settings)
    np.testing.assert_equal(course(again), course(whole))
    assert whole.converged and not rounds


CHILD = """
import sys, time
from tests.test_checkpoints import checkpoints, solve, staged

def report(solution):
    print(solution.stats["steps"], flush=True)
    time.sleep(0.02)

checkpoints.WORK_PER_WRITE = -1
solve(checkpoint=sys.argv[1], callbacks=report, **staged())
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_killed_at_random_moments_it_ends_where_an_unbroken_run_does(path):
    whole, random, firsts = solve(**staged()), np.random.default_rng(0), []
    for _ in range(2):
        command, root = [sys.executable, "-c", CHILD, path], Path(__file__).parent.parent
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=root) as child:
            steps = [int(child.stdout.readline()) for _ in range(3)]
            time.sleep(random.uniform(0, 0.05))
            child.kill()
        assert child.returncode == -signal.SIGKILL
        firsts.append(steps[0])
    assert firsts[1] > firsts[0]
    np.testing.assert_equal(course(in_fits(path, 1, **staged())[0]), course(whole))


def adam(rate=1e-2, activation=jnp.tanh, **settings):
    network = nn.MLP(3, 1, activation=activation)
    usual = {"optimizer": optax.adam(rate), "network": network, "sampler": FEW, "tol": None}
    return usual | {"max_steps": 0} | settings


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoints") / "run.checkpoint"
    path.touch()  # as a temporary file is made
    solve(checkpoint=path, **adam())
    return path


@pytest.mark.parametrize(
    ("what", "problem", "settings"),
    [
        ("problem", {"k": 9.000001}, {}),
        ("problem", {"end": 2.0}, {}),
        ("problem", {"length": 2.0}, {}),
        ("problem", {"seen": 0.4}, {}),
        ("network", {}, {"activation": jnp.sin}),
        ("optimizer", {}, {"rate": 1e-3}),
        ("seed", {}, {"seed": 1}),
        ("tol", {}, {"tol": 0.1}),
    ],
)
def test_the_checkpoint_of_another_solve_is_refused_and_kept(written, what, problem, settings):
    before = written.read_bytes()
    with pytest.raises(ProblemError, match=f"a solve with another {what}"):
        solve(bend(**problem), checkpoint=written, **adam(**settings))
    assert written.read_bytes() == before


def test_it_opens_as_the_present_solution_and_then_as_the_result(path):
    drafts, x = [], np.linspace(0, 1, 5)

    def crash(draft):
        drafts.append(draft)
        if len(drafts) == 2:
            raise Crash

    with pytest.raises(Crash):
        solve(checkpoint=path, callbacks=crash, **adam(max_steps=10**4))
    loaded = pinn.load(path)
    assert loaded.status == "running" and loaded.stats["steps"] == drafts[0].stats["steps"] > 0
    np.testing.assert_equal(loaded(x=x), drafts[0](x=x))
    np.testing.assert_equal(solve(**adam(network=None, start=loaded))(x=x), loaded(x=x))
    result = solve(checkpoint=path, **adam(max_steps=drafts[1].stats["steps"]))
    np.testing.assert_equal(course(pinn.load(path)), course(result))


def test_another_version_refuses_to_resume_it_but_opens_it(written, monkeypatch):
    monkeypatch.setattr(checkpoints, "version", lambda: "99")
    with pytest.raises(ProblemError, match=r"another version .* this is 99.* pinn.load.*start="):
        solve(checkpoint=written, **adam())
    assert pinn.load(written).status == "finished"


def test_a_value_built_into_the_network_is_part_of_the_problem(path):
    def pinned(end):
        ends = pinn.Dirichlet(u=lambda x: end * x, exact=True)
        return pinn.Problem(pinn.Box(x=(0, 1)), "u", lambda u, x: d(u, x, x) - 1, ends)

    for _ in range(2):
        solve(pinned(1.5), checkpoint=path, **adam())
    with pytest.raises(ProblemError, match="another problem"):
        solve(pinned(2.5), checkpoint=path, **adam())


def test_a_bad_path_is_refused_before_anything_else(tmp_path, written):
    (tmp_path / "notes.txt").write_text("my notes")
    (tmp_path / "cut").write_bytes(written.read_bytes()[:-1])
    causes = {"no/run": "cannot write", "notes.txt": "not a checkpoint", "cut": "truncated"}
    pinn.load(written).save(tmp_path / "saved")
    causes["saved"] = "is a solution, not a checkpoint"
    untraceable = pinn.Problem(pinn.Time(t=(0, 1)), "u", lambda u: 1 / 0)
    for name, cause in causes.items():
        with pytest.raises(ProblemError, match=cause):
            pinn.solve(untraceable, checkpoint=tmp_path / name)
    assert (tmp_path / "notes.txt").read_text() == "my notes"


def test_a_full_disk_does_not_end_the_solve(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.warns(pinn.ProblemWarning, match="checkpoint is not up to date"):
        assert solve(checkpoint=path, **adam()).status == "finished"
