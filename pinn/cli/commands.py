"""`pinn solve FILE.py` and `pinn show FILE.pinn`."""

import argparse
import sys
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.errors import ConvergenceWarning, ProblemError
from ..eigensolver import modes
from ..output import files
from ..problem.fields import Eigenvalue
from ..problem.problem import Problem
from ..solution import Solution, load
from ..solver import solve
from .arguments import make_parser
from .comparison import true_errors
from .scripts import ScriptError, last_line, modules_in, names_in

SUCCESS, UNCONVERGED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(argv)
    search_path = sys.path.copy()
    try:
        return _solve(options) if options.command == "solve" else _show(options)
    except KeyboardInterrupt:
        print("pinn: interrupted", file=sys.stderr)
        return INTERRUPTED
    except ProblemError as error:
        print(_inert(f"{last_line(error, options.file)}pinn: {error}"), file=sys.stderr)
        return BAD_INPUT
    except ScriptError as error:
        traceback.print_exception(error.__cause__)
        return BAD_INPUT
    finally:
        sys.path[:] = search_path


def _solve(options: argparse.Namespace) -> int:
    saved = None if options.no_save else options.save or Path(f"{options.file.stem}.pinn")
    picture = _picture(options)
    if saved:
        files.check_path(saved)
    _require_distinct(options.file, saved, picture, options.checkpoint)
    names = names_in(options.file)
    if not isinstance(names.get("problem"), Problem | list | tuple):
        raise ProblemError(
            f"{options.file} has no `problem` to solve. Write problem = pinn.Problem(...) at its "
            "top level, outside any `if __name__ == '__main__'`."
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the verdict is printed below
        found = _solutions(names, options)
    for number, solution in enumerate(found, 1):
        print(solution, flush=True)
        suffix = f"-{number}" * (len(found) > 1)
        if saved:
            solution.save(path := saved.with_stem(saved.stem + suffix))
            print(f"Saved {path}", flush=True)
        _plot(solution, picture and picture.with_stem(picture.stem + suffix))
    if callable(names.get("reference")) and len(found) == 1:
        print(true_errors(found[0], names["reference"]))
    if found[0].status == "interrupted":
        return INTERRUPTED
    return SUCCESS if all(solution.converged for solution in found) else UNCONVERGED


def _solutions(names: dict[str, Any], options: argparse.Namespace) -> list[Solution]:
    """An option of the command takes the place of the file's own setting."""
    problem, keys = names["problem"], ("tol", "max_time", "max_steps", "seed", "checkpoint")
    chosen = {key: value for key in keys if (value := getattr(options, key)) is not None}
    settings = {key: names[key] for key in ("tol", "max_time") if key in names} | chosen
    parameters = problem.parameters if isinstance(problem, Problem) else {}
    if not any(isinstance(own, Eigenvalue) for own in parameters.values()):
        settings |= {key: names[key] for key in ("network", "goals") if key in names}
        found = solve(problem, progress=not options.quiet, **settings)
        return found if isinstance(found, list) else [found]
    for key in chosen.keys() & {"seed", "checkpoint"}:
        raise ProblemError(f"modes take no --{key}. Leave it out.")
    settings |= {"count": names.get("count", 1), "near": names.get("near")}
    return modes(problem, progress=not options.quiet, **settings)


def _show(options: argparse.Namespace) -> int:
    picture = _picture(options)
    _require_distinct(options.file, picture)
    solution = load(options.file, like=options.like and modules_in(options.like))
    print(_inert(f"{solution.problem!r}\n{solution!r}"))
    _plot(solution, picture)
    return SUCCESS


def _picture(options: argparse.Namespace) -> Path | None:
    """Where to plot, once that is known to be possible."""
    if options.no_plot:
        return None
    from ..core.figures import check_path

    check_path(picture := options.output or Path(f"{options.file.stem}.png"))
    return picture


def _plot(solution: Solution, picture: Path | None) -> None:
    if picture:
        solution.plot(picture)
        print(f"Saved {picture}")


def _require_distinct(*paths: Path | None) -> None:
    resolved = [path.resolve() for path in paths if path]
    if len(set(resolved)) < len(resolved):
        raise ProblemError("one file would overwrite another. Give each a name of its own.")


def _inert(text: str) -> str:
    """A file's text may be anyone's, and a terminal obeys control characters."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
