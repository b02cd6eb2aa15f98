"""`pinn solve FILE.py` and `pinn show FILE.pinn`."""

import argparse
import sys
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.errors import ConvergenceWarning, ProblemError
from ..output import files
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
    if not isinstance(names.get("problem"), Problem):
        raise ProblemError(
            f"{options.file} has no `problem` to solve. Write problem = pinn.Problem(...) at its "
            "top level, outside any `if __name__ == '__main__'`."
        )
    settings: dict[str, Any] = {key: names[key] for key in ("tol", "network") if key in names}
    for key in ("tol", "max_time", "max_steps", "seed", "checkpoint"):
        if getattr(options, key) is not None:
            settings[key] = getattr(options, key)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the verdict is printed below
        solution = solve(names["problem"], progress=not options.quiet, **settings)
    print(solution, flush=True)
    if saved:
        solution.save(saved)
        print(f"Saved {saved}", flush=True)
    _plot(solution, picture)
    if callable(names.get("reference")):
        print(true_errors(solution, names["reference"]))
    if solution.status == "interrupted":
        return INTERRUPTED
    return SUCCESS if solution.converged else UNCONVERGED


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
