"""What `pinn` raises and warns of, and the helpers that word it."""

import difflib
import functools
import numbers
import os
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


class ProblemError(ValueError):
    """A mistake in a problem, a setting or a file. The message names the cause and the fix."""


class ProblemWarning(UserWarning):
    """Something in a problem that can be solved, but may not be what was meant."""


class ConvergenceWarning(UserWarning):
    """A solve ended without meeting `tol`. It still returns a solution, whose message says why."""


def warn(message: str, category: type[Warning] = ProblemWarning) -> None:
    """Warn at the user's line, however deep in the package the cause was found."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def choices(name: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, and all of them."""
    known = list(known)
    near = difflib.get_close_matches(str(name), known, n=1)
    guess = f"Did you mean {near[0]!r}? " if near else ""
    shown = ", ".join(known[:30]) + (", ..." if len(known) > 30 else "")
    return f"{guess}Choose from: {shown}."


def brief(value: object) -> str:
    """A function by its name, and a module by its class."""
    return getattr(value, "__name__", type(value).__name__) if callable(value) else str(value)


def by_name(advice: str | Callable[[Any], str]) -> Callable[[Method], Method]:
    """Answer surplus positional arguments of a method with advice, or with `advice(self)`."""

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            if len(arguments) > method.__code__.co_argcount:
                raise ProblemError(advice if isinstance(advice, str) else advice(arguments[0]))
            return method(*arguments, **keywords)

        return cast(Method, checked)

    return decorate


def require_count(label: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
        raise ProblemError(f"{label} must be a whole number of at least {least}, not {value!r}.")


def require_positive(label: str, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = float("nan")
    if isinstance(value, str) or not 0 < number < float("inf"):
        raise ProblemError(f"{label} must be a positive number, not {value!r}.")
    return number
