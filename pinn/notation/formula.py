"""A smooth function of the point, held as plain data, so that a saved model needs no code."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ..core.errors import ProblemError
from ..core.trainable import PartlyFixed
from .expression import Coordinate, Expression, Node, ancestors
from .jaxprs import Operation

Option: TypeAlias = int | tuple["Option", ...] | None
Step = tuple[str, tuple[int, ...], tuple[Option, ...]]  # an operation, its operands, its options

_UNARY = (
    "neg exp exp2 expm1 log log1p sqrt rsqrt cbrt square abs sin cos tan asin acos atan sinh cosh "
    "tanh asinh acosh atanh logistic erf erfc real imag conj"
)
# By JAX's name for it: a function of the operands and then the options, and the options' names.
OPERATIONS: dict[str, tuple[Callable[..., jax.Array], tuple[str, ...]]] = {
    **{name: (getattr(lax, name), ()) for name in _UNARY.split()},
    "add": (jnp.add, ()),
    "add_any": (jnp.add, ()),
    "sub": (jnp.subtract, ()),
    "mul": (jnp.multiply, ()),
    "div": (jnp.divide, ()),
    "pow": (jnp.power, ()),
    "max": (jnp.maximum, ()),
    "min": (jnp.minimum, ()),
    "complex": (lax.complex, ()),
    "copy": (jnp.asarray, ()),
    "integer_pow": (lax.integer_pow, ("y",)),
    "reduce_sum": (jnp.sum, ("axes",)),
    "reduce_prod": (jnp.prod, ("axes",)),
    "dot_general": (lax.dot_general, ("dimension_numbers",)),
    "slice": (lax.slice, ("start_indices", "limit_indices", "strides")),
    "squeeze": (lax.squeeze, ("dimensions",)),
    "reshape": (lax.reshape, ("new_sizes", "dimensions")),
    "transpose": (lax.transpose, ("permutation",)),
    "rev": (lax.rev, ("dimensions",)),
    "broadcast_in_dim": (lax.broadcast_in_dim, ("shape", "broadcast_dimensions")),
    "concatenate": (lambda *given: jnp.concatenate(given[:-1], given[-1]), ("dimension",)),
    "stack": (lambda *given: jnp.stack(given[:-1], given[-1]), ("axis",)),
    # These are written by `_step`.
    "entry": (lambda x, index, axis: lax.index_in_dim(x, index, axis, False), ()),
    "to_complex": (lambda x: x + 0j, ()),
}
# An operation is smooth wherever this function of its operands and options is not zero.
MARGINS: dict[str, Callable[..., jax.Array]] = {
    **dict.fromkeys(("log", "sqrt", "rsqrt", "cbrt", "abs", "pow"), lambda x, *_: x),
    **dict.fromkeys(("asin", "acos", "atanh", "acosh"), lambda x: 1 - x**2),
    **dict.fromkeys(("max", "min"), lambda x, y: x - y),
    "div": lambda _, y: y,
    "log1p": lambda x: 1 + x,
    "tan": jnp.cos,
    "integer_pow": lambda x, power: x if power < 0 else jnp.zeros(0),
}
CUT = {"log", "log1p", "sqrt", "rsqrt", "pow", "asin", "acos", "atan", "asinh", "acosh", "atanh"}
# JAX's options that a formula can ignore, since they change no more than the rounding.
INERT = {"accuracy", "precision", "preferred_element_type", "out_dtype", "sharding", "out_sharding"}


class Formula(PartlyFixed):
    """Values are numbered: the point, the constants, then one for each step."""

    constants: tuple[jax.Array, ...]
    steps: tuple[Step, ...] = eqx.field(static=True)
    results: tuple[int, ...] = eqx.field(static=True)
    fixed_fields = ("constants",)

    @classmethod
    def of(cls, expression: Expression, parameters: Mapping[str, Any]) -> "Formula":
        """From an expression of an elementary graph, which reads no field and no tag.

        What the point does not move is worked out.
        """
        nodes, varying = expression.nodes, set[int]()
        for i, node in enumerate(nodes):
            if isinstance(node.source, Coordinate) or varying.intersection(node.inputs):
                varying.add(i)
        used = ancestors(nodes, expression.outputs, stop=lambda i: i not in varying)
        fixed = sorted({*expression.outputs, *(j for i in used for j in nodes[i].inputs)} - varying)
        values = Expression.of(nodes, fixed)(np.zeros(0), np.zeros(0), parameters)
        constants: dict[int, Any] = dict(zip(fixed, map(np.asarray, values), strict=True))
        number = {old: new for new, old in enumerate([*fixed, *used], 1)}
        steps = tuple(_step(nodes[i], number, constants) for i in used)
        return cls(tuple(constants.values()), steps, tuple(number[i] for i in expression.outputs))

    def __call__(self, point: jax.Array) -> list[jax.Array]:
        values = self._values(point)
        return [values[i] for i in self.results]

    def margins(self, point: jax.Array) -> jax.Array:
        """Numbers, one of which is zero wherever the formula is not smooth."""
        values = self._values(point)
        found = [
            jnp.ravel(MARGINS[name](*(values[i] for i in operands), *options))
            for name, operands, options in self.steps
            if name in MARGINS
        ]
        return jnp.concatenate([jnp.ones(1), *(jnp.abs(margin) for margin in found)])

    def _values(self, point: jax.Array) -> list[jax.Array]:
        values = [point, *self.constants]
        for name, operands, options in self.steps:
            values.append(OPERATIONS[name][0](*(values[i] for i in operands), *options))
        return values


def _step(node: Node, number: Mapping[int, int], constants: Mapping[int, np.ndarray]) -> Step:
    if isinstance(node.source, Coordinate):
        return "entry", (0,), (node.source.axis, 0)
    assert isinstance(node.source, Operation)
    name, options = node.source.name, node.source.params
    operands, kind = tuple(number[i] for i in node.inputs), np.dtype(node.dtype).kind
    if name == "convert_element_type" and kind in "fc":
        return "to_complex" if kind == "c" else "copy", operands, ()
    if name == "unstack":
        return "entry", operands, (node.result, options["axis"])
    power = constants.get(node.inputs[-1]) if name == "pow" else None
    if power is not None and not power.shape and power.dtype.kind != "c" and power % 1 == 0:
        return "integer_pow", operands[:1], (int(power),)  # x**2.0 is smooth at zero
    if name not in OPERATIONS or (kind == "c" and name in CUT):
        what = "a comparison or a cast" if kind not in "fc" else node.source.name_in_jax
        raise ProblemError(
            f"the value uses {what}, which is not known to be smooth. A jump or a kink in it would "
            "run through the domain, where no residual sees it."
        )
    for key in sorted(options.keys() - INERT - set(OPERATIONS[name][1])):
        if options[key] is not None:  # a later JAX may compute something else by it
            raise ProblemError(f"the value uses {name} with {key}, an option that is not known.")
    return name, operands, tuple(_plain(options[key]) for key in OPERATIONS[name][1])


def _plain(option: Any) -> Option:
    if isinstance(option, tuple | list):
        return tuple(map(_plain, option))
    return None if option is None else int(option)
