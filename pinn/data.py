"""Observations, as users state them."""

from collections.abc import Mapping
from typing import Any

from .errors import ProblemError
from .tables.columns import floats
from .terms import Residual, Term, _function


class Data(Term):
    """Observations: `Data(x=xs, u=us)` of fields, or `Data(fn, x=xs, values=ys)` of an expression.

    Every coordinate is given, as a column or as one number for all rows. NaN is a missing value.
    noise: a standard deviation, one for each row, or a dict of these by observed column.
    """

    def __init__(
        self,
        /,
        fn: Residual | None = None,
        *,
        values: Any = None,
        noise: Any = None,
        name: str | None = None,
        weight: float = 1.0,
        **columns: Any,
    ) -> None:
        super().__init__(name, weight)
        if (fn is None) != (values is None):
            raise ProblemError("Data takes an expression together with its values=, or neither.")
        self.fn = None if fn is None else _function("The expression of Data(fn, ...)", fn)
        columns |= {} if fn is None else {"values": values}
        noises = noise if isinstance(noise, Mapping) else {"": noise}
        columns |= {noise_key(of): each for of, each in noises.items() if each is not None}
        self.columns = {k: floats(f"Data: the column {k!r}", v) for k, v in columns.items()}


def noise_key(of: str = "") -> str:
    """Where the noise of one observed column, or of all, is kept among the columns."""
    return f"noise of {of}" if of else "noise"


def is_noise(key: str) -> bool:
    return key.split(" ")[0] == "noise"
