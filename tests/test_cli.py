import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pinn import Box
from pinn.cli import commands as cli
from tests.test_solution import exact

LINE = """
import numpy as np
import pinn

def bend(u, x):
    return pinn.d(u, x, x) + u

ends = [pinn.Dirichlet("x_min", u=0.0), pinn.Dirichlet("x_max", u=np.sin(2))]
problem = pinn.Problem(pinn.Box(x=(0, 2)), ["u"], [bend], ends)

if __name__ == "__main__":
    raise SystemExit("ran as a script")
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Solve a file with this source, from another folder: the exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    Path("cases").mkdir()

    def run(source, *options):
        Path("cases/line.py").write_text(source)
        return cli.main(["solve", "cases/line.py", *options]), *capsys.readouterr()

    return run


@pytest.fixture
def solver(monkeypatch):
    """Stands in for training, and records its settings."""

    def solver(problem, **settings):
        solver.calls.append(settings)
        return solver.solution

    solver.calls = []
    solver.solution = exact(Box(x=(0, 2)), ["u", "v", "p"], lambda x: [1.01 * x, 1e-3, x + 7])
    monkeypatch.setattr(cli, "solve", solver)
    return solver


def test_solving_prints_the_true_error_and_saves_a_picture(run):
    status, out, _ = run(LINE + "def reference(x): return {'u': np.sin(x)}", "--tol", "1e-4")
    assert status == 0 and "converged" in out
    assert 0 < float(re.search(r"u +(\S+) \(relative L2\)", out)[1]) < 3e-4
    assert Path("line.png").read_bytes().startswith(b"\x89PNG")


def test_show_summarises_and_plots_what_solve_saved(run, capsys):
    run(LINE, "--max-steps", "0", "--no-plot", "--checkpoint", "line.checkpoint")
    assert cli.main(["show", "line.checkpoint", "--no-plot"]) == 0
    assert "Solution: max_steps" in capsys.readouterr().out
    assert cli.main(["show", "line.pinn"]) == 0
    out = capsys.readouterr().out
    assert "x in [0, 2]" in out and "bend" in out and "Solution: max_steps" in out
    assert Path("line.png").read_bytes().startswith(b"\x89PNG")
    assert cli.main(["show", "cases/line.py"]) == 2 and "not a solution" in capsys.readouterr().err


def test_show_takes_a_module_from_a_script_and_prints_no_control_characters(run, solver, capsys):
    solver.solution = dataclasses.replace(solver.solution, message="Met.\x1b[2J")
    source = LINE + (
        "from tests.test_solution import Formula\n"
        "network = Formula(lambda x: [1.01 * x, 1e-3, x + 7])"
    )
    run(source, "--no-plot", "--save", "own.pinn")
    assert cli.main(["show", "own.pinn"]) == 2 and "of your own" in capsys.readouterr().err
    assert cli.main(["show", "own.pinn", "--no-plot", "--like", "cases/line.py"]) == 0
    assert r"Met.\x1b[2J" in capsys.readouterr().out


def test_show_spares_its_file_and_the_terminal(run, solver, capsys):
    run(LINE, "--no-plot", "--save", "u.png")
    assert cli.main(["show", "u.png"]) == 2 and "overwrite" in capsys.readouterr().err
    assert cli.main(["show", "\x1b[2J"]) == 2 and r"\x1b[2J" in capsys.readouterr().err


@pytest.mark.parametrize("path", ["missing/u.pinn", "cases", "cases/line.py"])
def test_a_bad_place_to_save_is_refused_before_training(run, solver, path):
    assert run(LINE, "--save", path)[0] == 2 and not solver.calls
    assert Path("cases/line.py").read_text() == LINE


def test_missing_the_tolerance_fails(run):
    status, out, err = run(LINE, "--max-steps", "1", "--tol", "1e-15", "--no-plot", "--quiet")
    assert (status, err) == (1, "") and "max_steps" in out and Path("line.pinn").exists()
    assert not Path("line.png").exists()


def test_options_override_the_settings_of_the_file(run, solver):
    Path("cases/line_settings.py").write_text("tol, network = 1e-3, 'chosen'")
    source, search_path = LINE + "from line_settings import tol, network", sys.path.copy()
    run(source, "--no-plot")
    run(source, "--no-plot", "--quiet", "--tol=0.1", "--seed=0", "--max-time=2", "--max-steps=3")
    first, second = solver.calls
    assert first == {"progress": True, "tol": 1e-3, "network": "chosen"}
    assert second == first | {
        "progress": False,
        "tol": 0.1,
        "seed": 0,
        "max_time": 2,
        "max_steps": 3,
    }
    assert sys.path == search_path


def test_the_goals_and_the_time_limit_of_the_file_are_passed_on(run, solver):
    run(LINE + "max_time, goals = 5, {'mean': 'chosen'}", "--no-plot")
    assert solver.calls == [{"progress": True, "max_time": 5, "goals": {"mean": "chosen"}}]


def test_errors_allow_for_zero_references_and_free_constants(run, solver):
    solver.solution = dataclasses.replace(solver.solution, undetermined={"p": "a constant"})
    _, out, _ = run(LINE + "def reference(x): return {'u': x, 'v': 0, 'p': 2 * x}", "--no-plot")
    assert "u  1.00e-02 (relative L2)" in out
    assert "v  1.00e-03 (RMS)" in out
    assert "p  5.00e-01 (relative L2, less the mean)" in out


def test_an_interrupted_solve_prints_the_best_so_far(run, solver):
    solver.solution = dataclasses.replace(solver.solution, status="interrupted")
    status, out, _ = run(LINE, "--output", "best.svg")
    assert status == 130 and "u 2.0e-06" in out and "<svg" in Path("best.svg").read_text()
    assert run("raise KeyboardInterrupt")[0] == 130


@pytest.mark.parametrize("picture", ["u.docx", "u", "missing/u.png"])
def test_a_bad_output_is_refused_before_training(run, solver, picture):
    status, _, err = run(LINE, "--output", picture)
    assert status == 2 and picture in err and not solver.calls


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", "no `problem`"),
        (LINE.replace("(0, 2)", "(2, 0)"), "is reversed"),
        (LINE.replace("+ u", "+ np.sin(u)"), r"(?s)line 6, in bend.*bend: it calls NumPy"),
        (LINE + "tol = -1", "tol must be"),
    ],
    ids=["no problem", "domain", "equation", "tolerance"],
)
def test_a_bad_problem_gets_a_message_and_keeps_an_earlier_picture(run, source, message):
    Path("line.png").write_text("earlier")
    status, _, err = run(source)
    assert status == 2 and re.search(message, err) and "Traceback" not in err
    assert Path("line.png").read_text() == "earlier"


@pytest.mark.parametrize("result", ["x", "{'u': x[:5]}"])
def test_a_bad_reference_is_named(run, solver, result):
    status, _, err = run(LINE + f"def reference(x): return {result}", "--no-plot")
    assert status == 2 and "reference must" in err


def test_an_exception_in_the_file_keeps_its_traceback(run):
    status, _, err = run("x = 1\n1 / 0")
    assert status == 2 and "Traceback" in err and 'line.py", line 2' in err
    assert not Path("line.png").exists()


def test_the_module_runs_as_a_command(tmp_path):
    command = [sys.executable, "-m", "pinn", "solve", str(tmp_path / "missing.py")]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and "there is no file" in result.stderr


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        cli.main(["--version"])
    assert capsys.readouterr().out.startswith("pinn ")
