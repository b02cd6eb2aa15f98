"""How a problem is stored: as much of it as evaluating and plotting a solution needs."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ...core.errors import ProblemError
from ...notation.formula import Formula
from ...problem.data import Data, is_noise
from ...problem.fields import Clipped, Eigenvalue, Field, Unknown
from ...problem.lowering import Scope
from ...problem.lowering.scope import Names, call
from ...problem.problem import Problem
from ...problem.terms import Energy, Equation, History, Periodic, Term
from ...problem.waves import AtPoint, Waves
from . import models
from .codec import Form, Omitted, Stored, Unstorable, attributes, require
from .designs import stated_fields
from .functions import Absent, Function, activation, apply, check_work

MOST_OUTPUTS, MOST_TERMS = 2**16, 10_000
RESTATE = "State the problem again, and pass the solution as solve(problem, start=solution)."
NEVER_HELD = "the solution was loaded without it"


@dataclasses.dataclass(frozen=True, eq=False)
class Past:
    """Stands for the function that gave a field's `History`."""

    coordinates: tuple[str, ...]
    formula: Formula

    def __call__(self, **names: Any) -> jax.Array:
        return apply(self.formula, jnp.hstack([names[name] for name in self.coordinates]))


def stored(problem: Problem, found: Mapping[str, Any]) -> Stored:
    """`found` has the value of each unknown."""
    terms = problem.terms.items()
    parts = {
        "domain": problem.statement.domain if problem.sweeps else problem.domain.swept({}),
        "fields": stated_fields(problem) if problem.sweeps else problem.fields,
        "equations": tuple(name for name, term in terms if isinstance(term, Equation | Energy)),
        "conditions": tuple(
            _condition(problem, name, term, found)
            for name, term in terms
            if not isinstance(term, Equation | Energy)
        ),
        "parameters": {name: _parameter(name, v) for name, v in problem.parameters.items()}
        | problem.functions,
    }
    return Stored("problem", parts)


def restored(
    parts: Mapping[str, Any], laws: Mapping[str, Any], functions: Mapping[str, Any]
) -> Problem:
    """With the laws of the model, and the `functions` that the user supplies for parameters."""
    fields, names, conditions = parts["fields"], parts["equations"], parts["conditions"]
    if sum(require(field, Field).size for field in fields) > MOST_OUTPUTS:
        raise ValueError(f"its fields have more than {MOST_OUTPUTS:,} components")
    if len(fields) + len(names) + len(conditions) > MOST_TERMS:
        raise ValueError(f"it has more than {MOST_TERMS:,} fields and terms")
    parameters = {
        name: Unknown(laws[name]) if value is None else value
        for name, value in parts["parameters"].items()
    }
    parameters |= {n: fn for n, fn in functions.items() if callable(parts["parameters"].get(n))}
    equations = [Equation(Absent("an equation", RESTATE), name=name) for name in names]
    problem = Problem(parts["domain"], fields, equations, conditions, parameters)
    for term in conditions:
        for past in term.values.values() if isinstance(term, History) else ():
            if isinstance(past, Past):
                check_work(
                    lambda point, past=past: apply(past.formula, point), problem.domain.lower
                )
    return problem


def _parameter(name: str, value: Any) -> Any:
    if isinstance(value, Unknown) and callable(value.guess):
        return None  # a law, which the model holds
    if isinstance(value, AtPoint):
        own = value.function if isinstance(value.function, Waves) else None
        own = own or _parameter(name, value.function)
        is_absent = isinstance(own, Omitted)
        return own if is_absent else Stored("at point", {"of": value.of, "function": own})
    if not callable(value) or models.obstacle(value) is None:
        return value
    try:
        return Function.of(value) if jax.tree.leaves(value) != [value] else activation(value)
    except Unstorable as error:
        absent, cause = Stored("absent parameter", {"name": name}), str(error)
        cause = NEVER_HELD if isinstance(value, Absent) else cause
        return Omitted(absent, f"the parameter {name}", cause, _absent_parameter(name).fix)


def _absent_parameter(name: str) -> Absent:
    return Absent(require(name, str), f"Pass it as pinn.load(path, like={{{name!r}: function}}).")


def _condition(problem: Problem, name: str, term: Term, found: Mapping[str, Any]) -> Stored:
    if isinstance(term, Periodic):
        fields = None if term.fields is None else tuple(term.fields)
        return Stored("periodic", {"name": name, "coordinate": term.coordinate, "fields": fields})
    if isinstance(term, History):
        values = {f: _past(problem, f, value, found) for f, value in term.values.items()}
        return Stored("history", {"name": name, "values": values})
    if isinstance(term, Data) and term.fn is None:
        columns = term.columns(*problem.sizes)[0]
        columns = {key: column for key, column in columns.items() if not is_noise(key)}
        return Stored("data", {"name": name, "columns": columns})
    return Stored("term", {"name": name})


def _past(problem: Problem, field: str, value: Any, found: Mapping[str, Any]) -> Past | Omitted:
    def omitted(cause: str) -> Omitted:
        fix = "The loaded solution cannot be read before the start. Write it as a smooth formula."
        return Omitted(None, f"the history of {field}", cause, fix)

    if isinstance(value, Past):
        return value
    if isinstance(value, Absent):
        return omitted(NEVER_HELD)

    def past(names: Names) -> jax.Array:
        return jnp.asarray(call(value, names))

    try:
        scope = Scope(problem, elementary=True)
        formula = Formula.of(scope.expression(scope.add(past)), problem.values | dict(found))
    except ProblemError as error:
        return omitted(str(error))
    return Past(tuple(problem.domain.coordinates), formula)


def _history(name: str, values: Mapping[str, Any]) -> History:
    given: dict[str, Any] = {
        f: past or Absent(f"the history of {f}", RESTATE) for f, past in values.items()
    }
    return History(name=name, **given)


def _field(name: str, shape: Sequence[int], **options: Any) -> Field:
    if len(shape) > 32:
        raise ValueError(f"a field has {len(shape)} axes")
    return Field(name, shape=tuple(shape), **options)


_FIELD = attributes("name", "of", "shape", "complex", "where", "bounds", "scale")
FORMS = [
    Form("problem", None, dict, dict),  # which `restored` completes
    Form("field", Field, _FIELD, _field),
    Form("eigenvalue", Eigenvalue, attributes("guess"), lambda guess: Eigenvalue.at(guess)),
    Form("clipped field", Clipped, _FIELD, lambda **parts: Clipped(**vars(_field(**parts)))),
    Form("unknown", Unknown, attributes("guess", "bounds"), Unknown),
    Form("absent parameter", Absent, attributes("name"), _absent_parameter),
    Form("term", None, dict, lambda name: Term(name, 1.0)),
    Form("periodic", None, dict, Periodic),
    Form("history", None, dict, _history),
    Form("past", Past, attributes("coordinates", "formula"), Past),
    Form("data", None, dict, lambda name, columns: Data(name=name, **columns)),
]
