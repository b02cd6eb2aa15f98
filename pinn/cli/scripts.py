"""Running the user's Python file, reading its names, and telling its errors from the solver's."""

import runpy
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..core.errors import ProblemError
from ..problem.problem import Problem


class ScriptError(Exception):
    """The user's file raised the cause of this."""


def as_users(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Run the user's code, so that its exceptions can be told from the solver's."""
    try:
        return function(*arguments, **keywords)
    except ProblemError:
        raise
    except Exception as error:
        raise ScriptError from error


def last_line(error: BaseException, file: Path) -> str:
    """Where in the user's file an error arose, if it did."""
    frames = [
        f for e in (error, error.__cause__) if e for f in traceback.extract_tb(e.__traceback__)
    ]
    return "".join(traceback.format_list([f for f in frames if f.filename == str(file)][-1:]))


def names_in(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise ProblemError(f"there is no file {file}. Name one that defines `problem`.")
    sys.path.insert(0, str(file.resolve().parent))  # as `python FILE.py` has it
    return as_users(runpy.run_path, str(file), run_name="__problem__")


def modules_in(file: Path) -> list[Any]:
    """Its networks and laws, as `like` takes them."""
    names = names_in(file)
    networks = names.get("network")
    modules = list(networks.values()) if isinstance(networks, Mapping) else [networks]
    if isinstance(names.get("problem"), Problem):
        modules += names["problem"].laws.values()
    return [module for module in modules if module is not None]
