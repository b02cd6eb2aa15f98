"""`Solution.save` and `pinn.load`."""

import functools
import numbers
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from ..base.precision import cast, precision
from ..errors import ProblemError
from ..solution import Solution
from . import container, domains, functions, maps, models, problems
from .codec import Form, Reader, Stored, UnknownTag, Unstorable, Writer, require
from .container import Path
from .foreign import Likeness, Unmatched

FORMS = [*functions.FORMS, *models.FORMS, *maps.FORMS, *domains.FORMS, *problems.FORMS]
# The parts that are dicts, and the type of their values.
RECORDS: dict[str, Any] = {
    "error_estimates": numbers.Real,
    "undetermined": str,
    "history": np.ndarray,
    "stats": object,
    "standard_errors": numbers.Real | np.ndarray,
    "correlations": numbers.Real,
}


def save(solution: Solution, path: Path) -> None:
    container.check_path(path)
    model, writer = solution.network, Writer(FORMS)
    dtype = model.branches[0].inputs.offset.dtype.name
    try:
        with precision(dtype):
            parts = {
                "dtype": dtype,
                "model": model,
                "problem": problems.stored(solution.problem, model.parameters),
                "status": solution.status,
                "message": solution.message,
                **{name: getattr(solution, name) for name in RECORDS},
                "error_map": maps.stored(solution._error_map, model),
                "band_map": maps.stored(solution._band_map, model),
            }
            tree = writer(Stored("solution", parts))
    except Unstorable as error:
        raise ProblemError(f"cannot save this solution: {error}.") from error
    container.write(path, "solution", tree, writer.blocks)


def load(path: Path, /, *, like: Any = None) -> Solution:
    """The solution that `Solution.save` wrote. No code is run from the file.

    like: needed for a network or a law of your own class, whose code the file cannot hold. Give
        a module with any weights, or its factory, or a list or dict of these. It is checked to
        compute what the saved one did. In a dict, a parameter's name supplies that function.
    """
    likeness = Likeness(like)
    tree, data = container.read(path, "solution")
    forms = [
        *FORMS,
        Form("foreign", None, dict, likeness),
        Form("solution", None, dict, functools.partial(_solution, likeness.named)),
    ]
    try:
        with precision("float64"):
            return require(Reader(forms, data)(tree), Solution)
    except Unmatched as error:
        raise ProblemError(f"{path}: {error}") from None
    except UnknownTag as error:
        raise ProblemError(
            f"{path} holds {error}, which this version of pinn does not know. Upgrade pinn."
        ) from None
    except Exception as error:  # the checksum was right, so another program wrote it
        cause = str(error).partition("\n")[0].rstrip(".")[:200]
        cause = cause if isinstance(error, ValueError) else f"{type(error).__name__}: {cause}"
        raise container.damaged(path, cause) from error


def _solution(supplied: Mapping[str, Any], /, dtype: str, **parts: Any) -> Solution:
    if dtype not in ("float32", "float64"):
        raise ValueError("its precision is neither float32 nor float64")
    model = cast(parts["model"], dtype)
    problem = problems.restored(parts["problem"], model.parameters, supplied)
    with precision(dtype):
        program = functions.check_work(model, np.zeros(len(problem.inputs), dtype))
        values = jax.eval_shape(lambda: [model.parameters[name] for name in problem.unknowns])
    shapes = [(len(problem.outputs),), *(u.guess.shape for u in problem.unknowns.values())]
    if [value.shape for value in (*program.outputs, *values)] != shapes:
        raise ValueError("its model does not fit its problem")
    for name, kind in RECORDS.items():
        for value in require(parts[name], dict).values():
            require(value, kind)
    solution = Solution(
        problem=problem,
        network=model,
        status=require(parts["status"], str),
        message=require(parts["message"], str),
        **{name: parts[name] for name in RECORDS},
        _error_map=maps.restored(parts["error_map"], problem.domain, model, dtype),
        _band_map=maps.restored(parts["band_map"], problem.domain, model, dtype),
    )
    repr(solution)  # so that a wrong part fails here, and not later
    return solution
