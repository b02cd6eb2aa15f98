"""The command line: `pinn solve FILE.py` and `pinn show FILE.pinn`."""

import argparse
import importlib.metadata
import runpy
import sys
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from . import files
from .errors import ConvergenceWarning, ProblemError
from .problem import Problem
from .solution import Solution
from .solver import solve

CONVERGED, UNCONVERGED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130
SAMPLE = 2**15  # points at which a solution is compared with its reference


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    search_path = sys.path.copy()
    try:
        return options.run(options)
    except KeyboardInterrupt:
        print("pinn: interrupted", file=sys.stderr)
        return INTERRUPTED
    except ProblemError as error:
        print(f"{_last_line(error, options.file)}pinn: {error}", file=sys.stderr)
        return BAD_INPUT
    except _FileError as error:
        traceback.print_exception(error.__cause__)
        return BAD_INPUT
    finally:
        sys.path[:] = search_path


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pinn", description="Solve differential equations.")
    parser.add_argument("--version", action="version", version=f"pinn {_version()}")
    commands = parser.add_subparsers(dest="command", required=True)
    command = commands.add_parser(
        "solve",
        help="solve the problem in a Python file",
        description="Run a Python file and solve its `problem`, with its `tol` and `network` if it "
        "has them. If it has a function `reference(**coordinates)` that returns the exact fields "
        "by name, print the true errors too.",
        epilog="Exit status: 0 converged, 1 not converged, 2 bad input, 130 interrupted.",
    )
    command.set_defaults(run=_solve)
    add = command.add_argument
    add("file", type=Path, metavar="FILE.py")
    add("--tol", type=float, help="the error to reach (default: the file's `tol`, if any)")
    add("--max-time", type=float, metavar="SECONDS", help="stop after this long")
    add("--max-steps", type=int, metavar="STEPS", help="stop after this many steps")
    add("--seed", type=int, help="of the starting weights and the points")
    add("--checkpoint", type=Path, metavar="PATH", help="save progress there, and resume from it")
    add("--quiet", action="store_true", help="show no progress bar")
    add = command.add_mutually_exclusive_group().add_argument
    add("--save", type=Path, metavar="PATH", help="where to save (default: ./FILE.pinn)")
    add("--no-save", action="store_true", help="do not save the solution")
    _add_picture(command)

    command = commands.add_parser(
        "show",
        help="summarise and plot a saved solution",
        description="Print the problem and the verdict of a saved solution, and plot it.",
        epilog="Exit status: 0 shown, 2 bad input.",
    )
    command.set_defaults(run=_show)
    add = command.add_argument
    add("file", type=Path, metavar="FILE.pinn")
    add(
        "--like",
        type=Path,
        metavar="FILE.py",
        help="run this file for its `network` and its problem's laws, if they are your own modules",
    )
    _add_picture(command)
    return parser


def _add_picture(command: argparse.ArgumentParser) -> None:
    add = command.add_mutually_exclusive_group().add_argument
    add("--output", type=Path, metavar="PICTURE", help="where to plot (default: ./FILE.png)")
    add("--no-plot", action="store_true", help="save no picture")


def _version() -> str:
    try:
        return importlib.metadata.version("pinn")
    except importlib.metadata.PackageNotFoundError:
        return "(not installed)"


def _show(options: argparse.Namespace) -> int:
    like = None
    if options.like:
        names = _names_in(options.like)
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
    from .plots import check_path

    check_path(picture := options.output or Path(f"{options.file.stem}.png"))
    return picture


def _names_in(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise ProblemError(f"there is no file {file}. Name one that defines `problem`.")
    sys.path.insert(0, str(file.resolve().parent))  # as `python FILE.py` has it
    return _users(runpy.run_path, str(file), run_name="__problem__")


def _solve(options: argparse.Namespace) -> int:
    saved = None if options.no_save else options.save or Path(f"{options.file.stem}.pinn")
    picture = _picture(options)
    if saved:
        files.check_path(saved)
    paths = [path.resolve() for path in (options.file, saved, picture, options.checkpoint) if path]
    if len(set(paths)) < len(paths):
        raise ProblemError("one file would overwrite another. Give each a name of its own.")
    names = _names_in(options.file)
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
        print("True error, against the reference", *_errors(solution, names["reference"]), sep="\n")
    if solution.status == "interrupted":
        return INTERRUPTED
    return CONVERGED if solution.converged else UNCONVERGED


def _errors(solution: Solution, reference: Callable[..., Any]) -> list[str]:
    """A line for each field that the reference gives."""
    domain = solution.problem.domain
    points, _ = domain.interior().spread(SAMPLE, len(domain.axes))
    coordinates = {name: points[:, index] for name, index in domain.coordinates.items()}
    found, exact = solution(**coordinates), _users(reference, **coordinates)
    if not isinstance(exact, Mapping) or not found.keys() & exact.keys():
        raise ProblemError(f"reference must return a dict by field: {', '.join(found)}.")
    lines = []
    for name in filter(exact.__contains__, found):
        kind = np.result_type(found[name], float)
        try:
            truth = np.broadcast_to(np.asarray(exact[name], kind), found[name].shape)
        except (TypeError, ValueError):
            raise ProblemError(
                f"reference must give {name} as numbers of shape {found[name].shape}, a row for "
                "each point."
            ) from None
        error, note = found[name] - truth, ""
        if name in solution.undetermined:
            # The first row comes off before the mean, so that a constant leaves exactly zero.
            error, truth = (a - a[0] - (a - a[0]).mean(axis=0) for a in (error, truth))
            note = ", less the mean"
        size, scale = (np.sqrt(np.mean(np.abs(a) ** 2)) for a in (error, truth))
        measure = f"{size / scale:.2e} (relative L2{note})" if scale else f"{size:.2e} (RMS{note})"
        lines.append(f"  {name:<{max(map(len, found))}}  {measure}")
    return lines


class _FileError(Exception):
    """The user's file raised the cause of this."""


def _users(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Run the user's code, so that its exceptions can be told from the solver's."""
    try:
        return function(*arguments, **keywords)
    except ProblemError:
        raise
    except Exception as error:
        raise _FileError from error


def _last_line(error: BaseException, file: Path) -> str:
    """Where in the user's file an error arose, if it did."""
    frames = [
        f for e in (error, error.__cause__) if e for f in traceback.extract_tb(e.__traceback__)
    ]
    return "".join(traceback.format_list([f for f in frames if f.filename == str(file)][-1:]))
