"""Shapes whose sizes name parameters, and so wait for a problem to give them values."""

import ast
import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import NoReturn, cast

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import ProblemError, choices
from .domains import Domain

Values = Mapping[str, object]
ARITHMETIC: dict[type, Callable[..., np.ndarray]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
OPERATORS = {"|": operator.or_, "&": operator.and_, "-": operator.sub, "*": operator.mul}
CONSTANTS = {"pi": np.pi}  # unless a parameter has the name
LONGEST = 200  # characters of a size


@dataclasses.dataclass(frozen=True)
class Size:
    """A parameter's name, or arithmetic on names and numbers, as "-length / 2"."""

    text: str

    @functools.cached_property
    def _tree(self) -> ast.expr:
        allowed = ast.BinOp, ast.UnaryOp, ast.Name, ast.Load, *ARITHMETIC
        try:
            tree = ast.parse(self.text.strip() * (len(self.text) <= LONGEST), mode="eval").body
        except (SyntaxError, ValueError):
            tree = ast.Constant(None)
        for node in ast.walk(tree):
            is_number = isinstance(node, ast.Constant) and type(node.value) in (int, float)
            if not is_number and not isinstance(node, allowed):
                raise ProblemError(
                    f"{self.text!r} is not a size. Give a number, a parameter's name, or "
                    "arithmetic on those with + - * / and **, as 'length / 2'."
                )
        return tree

    @property
    def names(self) -> list[str]:
        return [node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name)]

    def value(self, values: Values) -> ArrayLike:
        def of(node: ast.expr) -> np.ndarray:
            if isinstance(node, ast.BinOp):
                return ARITHMETIC[type(node.op)](of(node.left), of(node.right))
            if isinstance(node, ast.UnaryOp):
                return ARITHMETIC[type(node.op)](of(node.operand))
            if isinstance(node, ast.Name):
                return _number(
                    node.id, CONSTANTS | dict(values) if node.id in CONSTANTS else values
                )
            return np.asarray(ast.literal_eval(node), float)

        with np.errstate(all="ignore"):  # the shape refuses what is not finite
            return of(self._tree).tolist()

    def __repr__(self) -> str:
        return repr(self.text)


def _number(name: str, values: Values) -> np.ndarray:
    if name not in values:
        raise ProblemError(
            f"The size {name!r} is not a parameter. Give it a number, a Range or an Unknown, as in "
            f"parameters={{{name!r}: 1.0}}. {choices(name, values) if values else ''}".strip()
        )
    if (array := np.asarray(values[name])).dtype.kind not in "iuf":
        raise ProblemError(f"The parameter {name!r} is a size, so it must be a real number.")
    return array.astype(float)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Sketch:
    """What `Box`, `Ball` and `Polygon` give if a size names a parameter. It combines as they do."""

    make: type[Domain] | str  # a kind of shape, or an operator
    arguments: tuple[object, ...]  # with `Size`s and `Sketch`es among them, at any depth
    keywords: dict[str, object] = dataclasses.field(default_factory=dict)

    def given(self, values: Values) -> Domain:
        """The shape for these values of its sizes, as in `plate.given({"r": 0.2})`."""
        arguments = [resolved(each, values) for each in self.arguments]
        if isinstance(self.make, str):
            return cast(Domain, functools.reduce(OPERATORS[self.make], arguments))
        keywords = {name: resolved(each, values) for name, each in self.keywords.items()}
        return self.make(*arguments, **keywords)  # type: ignore[arg-type]

    def _with(self, symbol: str, other: object, is_first: bool = True) -> "Sketch":
        if not isinstance(other, Domain | Sketch):
            return NotImplemented
        if not is_first:
            return Sketch(symbol, (other, self))
        return Sketch(symbol, (*self.arguments, other) if self.make == symbol else (self, other))

    __or__ = functools.partialmethod(_with, "|")
    __and__ = functools.partialmethod(_with, "&")
    __sub__ = functools.partialmethod(_with, "-")
    __mul__ = functools.partialmethod(_with, "*")
    __ror__ = functools.partialmethod(_with, "|", is_first=False)
    __rand__ = functools.partialmethod(_with, "&", is_first=False)
    __rsub__ = functools.partialmethod(_with, "-", is_first=False)
    __rmul__ = functools.partialmethod(_with, "*", is_first=False)

    def _refuse(self, *_: object) -> NoReturn:
        example = dict.fromkeys(names_in(self), 1.0)
        raise ProblemError(
            f"This shape has no values for its sizes yet. Use shape.given({example}), or the "
            "domain of a Problem that has them as parameters."
        )

    plot = contains = _refuse
    parts = subdomains = property(_refuse)

    def __repr__(self) -> str:
        return f"a shape with the sizes {', '.join(names_in(self))}"


def sized(given: object) -> object:
    """With a `Size` for each string, in lists of any depth."""
    if isinstance(given, list | tuple):
        return tuple(map(sized, given))
    return Size(given) if isinstance(given, str) and not _is_numeral(given) else given


def _is_numeral(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _sizes_in(given: object) -> Iterator[Size]:
    if isinstance(given, Size):
        yield given
    elif isinstance(given, Sketch):
        yield from _sizes_in((given.arguments, given.keywords))
    elif isinstance(given, list | tuple | dict):
        for each in given.values() if isinstance(given, dict) else given:
            yield from _sizes_in(each)


def names_in(given: object) -> tuple[str, ...]:
    """The parameters that its sizes name."""
    return tuple(dict.fromkeys(name for size in _sizes_in(given) for name in size.names))


def resolved(given: object, values: Values) -> object:
    """With numbers for its sizes, and shapes for its sketches."""
    if isinstance(given, Size):
        return given.value(values)
    if isinstance(given, Sketch):
        return given.given(values)
    return tuple(resolved(each, values) for each in given) if isinstance(given, tuple) else given


def shown(values: Values) -> str:
    """As "r = 0.2, length = 3"."""
    text = functools.partial(np.array2string, formatter={"float": "{:.4g}".format}, threshold=8)
    return ", ".join(f"{name} = {text(np.asarray(value))}" for name, value in values.items())
