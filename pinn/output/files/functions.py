"""Functions as data: by a name from a fixed list, as a formula, or as a table."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ...core.errors import ProblemError, brief
from ...notation import jaxprs
from ...notation.expression import Expression
from ...notation.formula import OPERATIONS, Formula
from ...notation.graph import Graph
from ...problem.tables.interpolant import Table
from ...spaces.fusion import IDENTITY
from .codec import Form, Stored, UnknownTag, Unstorable, attributes, require

MOST_STEPS = 20_000  # of a formula
MOST_ENTRIES = 2**24  # of a value computed at one point, unless the file holds as many

_OF_JAX_NN = (
    "sigmoid softplus silu gelu elu celu selu mish squareplus log_sigmoid soft_sign relu leaky_relu"
)
NAMED: dict[str, Callable[..., Any]] = {
    **{name: getattr(jnp, name) for name in ("sin", "cos", "tanh", "exp")},
    **{name: getattr(jax.nn, name) for name in _OF_JAX_NN.split()},
    "identity": IDENTITY,
}
_ALIASES = [
    ("tanh", jax.nn.tanh),
    ("relu", inspect.signature(eqx.nn.MLP.__init__).parameters["activation"].default),
]


@dataclasses.dataclass(frozen=True, eq=False)
class Function:
    """Stands for a user's function of real scalars, whose values make up the formula's point."""

    name: str
    arguments: tuple[str, ...]
    formula: Formula

    @classmethod
    def of(cls, fn: Callable[..., Any]) -> "Function":
        try:
            parameters = inspect.signature(fn).parameters.values()
            names = [
                p.name for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL
            ]
            scalars = [jax.ShapeDtypeStruct((), jnp.result_type(float))] * len(names)
            program = jaxprs.trace(lambda *values: _one_array(fn(*values)), *scalars)
        except Exception as error:  # the user's code, on arguments that it may not be meant for
            cause = f"it does not give one array from real scalars ({type(error).__name__})"
            raise Unstorable(cause) from error
        graph = Graph(len(names), (), {}, {}, elementary=True)
        try:
            expression = Expression.of(graph.nodes, graph.insert(program, graph.point))
            return cls(brief(fn), tuple(names), Formula.of(expression, {})).checked()
        except Exception as error:  # the cause is reported, and must not cost the whole solution
            raise Unstorable(str(error) or type(error).__name__) from error

    def checked(self) -> "Function":
        check_work(self, *[np.zeros(())] * len(self.arguments))
        return self

    @property
    def __name__(self) -> str:
        return self.name

    def __call__(self, *given: Any, **named: Any) -> jax.Array:
        values = dict(zip(self.arguments, given, strict=False)) | named
        if (
            len(given) + len(named) != len(self.arguments)
            or set(values) != set(self.arguments)
            or any(jnp.ndim(value) or jnp.iscomplexobj(value) for value in values.values())
        ):
            raise ProblemError(
                f"{self.name}({', '.join(self.arguments)}) was saved as a function of real "
                "scalars. Use jax.vmap, or give pinn.load the original, as like={name: function}."
            )
        point = jnp.array([values[name] for name in self.arguments])
        return apply(self.formula, point.astype(jnp.result_type(point, float)))


@dataclasses.dataclass(frozen=True)
class Absent:
    """Stands for a function that the file does not hold."""

    name: str
    fix: str

    @property
    def __name__(self) -> str:
        return f"{self.name} (not saved)"

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise ProblemError(f"{self.name} is code, which a saved solution does not hold. {self.fix}")


def apply(formula: Formula, point: jax.Array) -> jax.Array:
    """The one result of a formula, in the precision of the point."""

    def matched(constant: np.ndarray) -> np.ndarray:
        dtypes = {"f": point.dtype, "c": np.result_type(point.dtype, np.complex64)}
        return constant.astype(dtypes.get(constant.dtype.kind, constant.dtype))

    return jnp.asarray(jax.tree.map(matched, formula)(point)[0])


def activation(fn: Any) -> Any:
    """How to store a function that holds nothing that trains."""
    if name := next((name for name, known in (*NAMED.items(), *_ALIASES) if fn is known), None):
        return Stored("named", {"name": name})
    if any(map(eqx.is_array, jax.tree.leaves(fn))):
        raise Unstorable(f"{brief(fn)} has weights")
    return fn if type(fn) is Function else Function.of(fn)


def check_work(function: Callable[..., Any], *arguments: np.ndarray) -> jaxprs.Program:
    """Trace a function from a file, and refuse it if it would make a huge array."""
    program = jaxprs.trace(function, *arguments)
    most = max([MOST_ENTRIES, *(math.prod(constant.shape) for constant in program.constants)])
    for step in program.steps:
        for value in step.outputs:
            if math.prod(value.shape) > most:
                raise ValueError(f"it would compute an array of shape {value.shape} at each point")
    return program


def _one_array(result: Any) -> Any:
    return result if isinstance(result, jax.Array | np.ndarray) else jnp.asarray(float(result))


def _named(name: str) -> Callable[..., Any]:
    if name not in NAMED:
        raise UnknownTag(f"{name!r:.60}")
    return NAMED[name]


def _formula(constants: Sequence[np.ndarray], steps: Any, results: Sequence[int]) -> Formula:
    if len(steps) > MOST_STEPS:
        raise ValueError(f"a formula has {len(steps):,} steps, past the limit of {MOST_STEPS:,}")
    for count, (name, operands, options) in enumerate(steps, 1 + len(constants)):
        if name not in OPERATIONS:
            raise UnknownTag(f"{name!r:.60}")
        if not all(0 <= operand < count for operand in operands):
            raise ValueError("a formula uses a value before it is computed")
        for option in jax.tree.leaves(options):
            require(option, int)
    arrays: Any = tuple(require(constant, np.ndarray) for constant in constants)
    return Formula(arrays, steps, tuple(results))


def _function(name: str, arguments: tuple[str, ...], formula: Formula) -> Function:
    return Function(require(name, str), arguments, require(formula, Formula)).checked()


def _table(knots: Sequence[np.ndarray], pieces: np.ndarray, reaches: Any) -> Table:
    table = Table.__new__(Table)  # the spline as it was, which another SciPy might round otherwise
    table._knots, table._pieces, table._reaches = list(knots), pieces, list(reaches)
    check_work(table, *[np.zeros(())] * len(knots))
    return table


def _table_parts(table: Table) -> dict[str, Any]:
    reaches = tuple(map(tuple, table._reaches))
    return {"knots": tuple(table._knots), "pieces": table._pieces, "reaches": reaches}


FORMS = [
    Form("named", None, dict, _named),
    Form("formula", Formula, attributes("constants", "steps", "results"), _formula),
    Form("function", Function, attributes("name", "arguments", "formula"), _function),
    Form("table", Table, _table_parts, _table),
]
