"""The commands' arguments and their help."""

import argparse
from pathlib import Path

from ..core.version import version


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pinn", description="Solve differential equations.")
    parser.add_argument("--version", action="version", version=f"pinn {version()}")
    commands = parser.add_subparsers(dest="command", required=True)
    _add_solve(commands)
    _add_show(commands)
    return parser


def _add_solve(commands: argparse._SubParsersAction) -> None:
    command = commands.add_parser(
        "solve",
        help="solve the problem in a Python file",
        description="Run a Python file and solve its `problem`, with its `tol` and `network` if it "
        "has them. If it has a function `reference(**coordinates)` that returns the exact fields "
        "by name, print the true errors too.",
        epilog="Exit status: 0 converged, 1 not converged, 2 bad input, 130 interrupted.",
    )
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


def _add_show(commands: argparse._SubParsersAction) -> None:
    command = commands.add_parser(
        "show",
        help="summarise and plot a saved solution or a checkpoint",
        description="Print the problem and the verdict of a saved solution, and plot it.",
        epilog="Exit status: 0 shown, 2 bad input.",
    )
    add = command.add_argument
    add("file", type=Path, metavar="FILE.pinn")
    add(
        "--like",
        type=Path,
        metavar="FILE.py",
        help="run this file for its `network` and its problem's laws, if they are your own modules",
    )
    _add_picture(command)


def _add_picture(command: argparse.ArgumentParser) -> None:
    add = command.add_mutually_exclusive_group().add_argument
    add("--output", type=Path, metavar="PICTURE", help="where to plot (default: ./FILE.png)")
    add("--no-plot", action="store_true", help="save no picture")
