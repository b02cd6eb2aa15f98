"""`pinn solve FILE.py` and `pinn show FILE.pinn`."""

import argparse
import sys
import traceback
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import files
from ..errors import ConvergenceWarning, ProblemError
from ..solver import solve
from ..statement.problem import Problem
from .arguments import make_parser
from .comparison import true_errors
from .scripts import ScriptError, last_line, names_in

CONVERGED, UNCONVERGED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(argv)
    search_path = sys.path.copy()
    try:
        return _solve(options) if options.command == "solve" else _show(options)
    except KeyboardInterrupt:
        print("pinn: interrupted", file=sys.stderr)
        return INTERRUPTED
    except ProblemError as error:
        print(f"{last_line(error, options.file)}pinn: {error}", file=sys.stderr)
        return BAD_INPUT
    except ScriptError as error:
        traceback.print_exception(error.__cause__)
        return BAD_INPUT
    finally:
        sys.path[:] = search_path


def _show(options: argparse.Namespace) -> int:
    like = None
    if options.like:
        names = names_in(options.like)
        networks = names.get("network")
        like = list(networks.values()) if isinstance(networks, Mapping) else [networks]
        like += names["problem"].laws.values() if isinstance(names.get("problem"), Problem) else []
        like = [module for module in like if module is not None]
    solution, picture = files.load(options.file, like=like), _picture(options)
    # The file's text may be anyone's, and a terminal obeys control characters.
    summary = f"{solution.problem!r}\n{solution!r}"
    print("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in summary))
    if picture:
        solution.plot(picture)
        print(f"Saved {picture}")
    return 0


def _picture(options: argparse.Namespace) -> Path | None:
    """Where to plot, once that is known to be possible."""
    if options.no_plot:
        return None
    from ..plots import check_path

    check_path(picture := options.output or Path(f"{options.file.stem}.png"))
    return picture


def _solve(options: argparse.Namespace) -> int:
    saved = None if options.no_save else options.save or Path(f"{options.file.stem}.pinn")
    picture = _picture(options)
    if saved:
        files.check_path(saved)
    paths = [path.resolve() for path in (options.file, saved, picture, options.checkpoint) if path]
    if len(set(paths)) < len(paths):
        raise ProblemError("one file would overwrite another. Give each a name of its own.")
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
    if picture:
        solution.plot(picture)
        print(f"Saved {picture}")
    if callable(names.get("reference")):
        print(
            "True error, against the reference",
            *true_errors(solution, names["reference"]),
            sep="\n",
        )
    if solution.status == "interrupted":
        return INTERRUPTED
    return CONVERGED if solution.converged else UNCONVERGED
