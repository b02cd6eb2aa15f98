"""`Solution.save` and `pinn.load`."""

import functools
import numbers
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from ...core.errors import ProblemError, warn
from ...core.precision import cast, precision
from ...results.balances import Balance
from ...results.decisions import Decisions, Row
from ...results.result import Result
from . import container, domains, functions, maps, models, operators, problems
from .codec import Form, Reader, Stored, UnknownTag, Unstorable, Writer, require
from .container import Path
from .foreign import Likeness, Unmatched

FORMS = [*functions.FORMS, *models.FORMS, *maps.FORMS, *domains.FORMS, *problems.FORMS]
FORMS += operators.FORMS
# The parts that are dicts, and the type of their values.
RECORDS: dict[str, Any] = {
    "error_estimates": numbers.Real,
    "undetermined": str,
    "history": np.ndarray,
    "stats": object,
    "standard_errors": numbers.Real | np.ndarray,
    "correlations": numbers.Real,
}


def save(solution: Result, path: Path) -> None:
    container.check_path(path)
    model, writer = solution.network, Writer(FORMS)
    try:
        tree = _written(solution, writer)
        # Read back, so that a file past the limits of `load` is refused now and not in a year.
        modules = [*(branch.network for branch in model.branches), *model.parameters.values()]
        _decoded(tree, b"".join(writer.blocks), Likeness(list(filter(callable, modules))))
    except (Unstorable, ValueError, Unmatched) as error:
        raise ProblemError(f"cannot save this solution: {str(error).rstrip('.')}.") from error
    container.write(path, "solution", tree, writer.blocks)
    # Last, so that the file is there even if warnings are errors.
    for subject, cause, fix in dict.fromkeys(each[1:] for each in writer.omitted):
        warn(f"The file does not hold {subject}, since {_clause(cause)}. {fix}")


def _clause(cause: str) -> str:
    return cause.partition("\n")[0].partition(". ")[0].rstrip(".")


def encoded(solution: Result) -> tuple[Any, list[bytes]]:
    """The text and the arrays of its file, for a checkpoint, whose script has all the code."""
    writer = Writer(FORMS)
    return _written(solution, writer), writer.blocks


def _written(solution: Result, writer: Writer) -> Any:
    model = solution.network
    dtype = model.branches[0].inputs.offset.dtype.name
    with precision(dtype):
        parts = {
            "dtype": dtype,
            "model": model,
            "problem": problems.stored(solution.problem, model.parameters),
            "status": solution.status,
            "message": solution.message,
            **{name: getattr(solution, name) for name in RECORDS},
            "correlations": _stored_pairs(solution.correlations),
            "decisions": tuple(map(tuple, solution.decisions)),
            "goals": {name: np.asarray(value) for name, value in solution.goals.items()},
            "balances": {name: np.array(own) for name, own in solution.balances.items()},
            "error_map": maps.stored(solution._error_map, model),
            "band_map": maps.stored(solution._band_map, model),
        }
        parts |= {"operator": solution._operator} if solution._operator else {}
        return writer(Stored("solution", parts))


def read(path: Path, like: object) -> Result:
    likeness = Likeness(like)
    tree, data = container.read(path, "solution")
    try:
        return _decoded(tree, data, likeness)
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


def _decoded(tree: Any, data: bytes, likeness: Likeness) -> Result:
    forms = [
        *FORMS,
        Form("pairs", None, dict, _pairs),
        Form("foreign", None, dict, likeness),
        Form("solution", None, dict, functools.partial(_solution, likeness.named)),
    ]
    with precision("float64"):
        return require(Reader(forms, data)(tree), Result)


def _stored_pairs(values: Mapping[tuple[str, str], float]) -> Stored:
    """As arrays, since a few hundred unknowns have more pairs than the text may hold."""
    names: dict[str, int] = {}
    places = [names.setdefault(name, len(names)) for pair in values for name in pair]
    parts = {
        "names": tuple(names),
        "places": np.array(places, np.uint32).reshape(-1, 2),
        "values": np.array(list(values.values()), float),
    }
    return Stored("pairs", parts)


def _pairs(names: tuple[str, ...], places: np.ndarray, values: np.ndarray) -> dict[Any, float]:
    if values.ndim != 1 or places.shape != (len(values), 2):
        raise ValueError("its pairs do not fit their values")
    pairs = ((names[i], names[j]) for i, j in places.tolist())
    return dict(zip(pairs, values.tolist(), strict=True))


def _decision(step: int, action: str, reason: str) -> Row:
    return Row(require(step, int), require(action, str), require(reason, str))


def _arrays(parts: Mapping[str, Any], key: str) -> list[tuple[str, np.ndarray]]:
    named = require(parts.get(key, {}), dict).items()
    return [(require(name, str), require(own, np.ndarray)) for name, own in named]


def _solution(supplied: Mapping[str, Any], /, dtype: str, **parts: Any) -> Result:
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
    solution = Result(
        problem=problem,
        network=model,
        status=require(parts["status"], str),
        message=require(parts["message"], str),
        **{name: parts[name] for name in RECORDS},
        decisions=Decisions(_decision(*row) for row in parts.get("decisions", ())),
        goals={name: own if own.ndim else own.item() for name, own in _arrays(parts, "goals")},
        balances={name: Balance(*own.tolist()) for name, own in _arrays(parts, "balances")},
        _error_map=maps.restored(parts["error_map"], problem.domain, model, dtype),
        _band_map=maps.restored(parts["band_map"], problem.domain, model, dtype),
        _operator=parts.get("operator"),
    )
    operators.check(solution)
    repr(solution)  # so that a wrong part fails here, and not later
    return solution
