"""Observations, as users state them."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ..core.errors import ProblemError, choices
from .tables import files
from .tables.arrays import Arrays
from .tables.columns import floats
from .tables.sheet import Place, Sheet
from .terms import Residual, Term, require_function


class Data(Term):
    """Observations: `Data(x=xs, u=us)` of fields, or `Data(fn, x=xs, values=ys)` of an expression.

    Every coordinate is given, as a column or as one number for all rows. NaN is a missing value.
    `Data(frame)` takes the columns from a data frame or a dict, as `Data.read` does from a file.
    noise: a standard deviation, one for each row, or a dict of these by observed column. It is 0
        for exact data, and estimated from the misfit if left out.
    """

    def __init__(
        self,
        /,
        fn: Any = None,
        *,
        values: Any = None,
        noise: Any = None,
        name: str | None = None,
        weight: float = 1.0,
        **columns: Any,
    ) -> None:
        super().__init__(name, weight)
        self._path: str | None = None
        self._sheet: Sheet | None = None
        if isinstance(fn, Mapping) or hasattr(fn, "reset_index") and hasattr(fn, "columns"):
            fn, self._sheet = None, Arrays(_items(fn))
        elif isinstance(fn, str | os.PathLike):
            raise ProblemError(f"Data takes arrays. For a file, write Data.read({str(fn)!r}).")
        self._state(fn, values, noise, columns)

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        /,
        fn: Residual | None = None,
        *,
        values: Any = None,
        noise: Any = None,
        decimal: str | None = None,
        every: int = 1,
        axes: Sequence[str] | None = None,
        name: str | None = None,
        weight: float = 1.0,
        **columns: Any,
    ) -> "Data":
        """Observations from a text table, an .npz file or a .mat file.

        Coordinates and fields are matched to the headers. To choose otherwise, give a header
        (`u="Temp"`), a column's number (`u=2`), a float for all rows (`t=0.0`), a list of these
        for a vector, or None to leave a field out. `values` and `noise` are given likewise.
        decimal: "." or ",", where the file leaves that in doubt.
        every: keep one row in this many.
        axes: the coordinates along the axes of a gridded array, where lengths do not tell.
        """
        data = cls(name=name, weight=weight)
        data._sheet, data._path = files.read(path, decimal, every, axes), os.fspath(path)
        data._state(fn, values, noise, columns)
        return data

    def _state(self, fn: Any, values: Any, noise: Any, columns: dict[str, Any]) -> None:
        if (fn is None) != (values is None):
            raise ProblemError("Data takes an expression together with its values=, or neither.")
        self.fn = None if fn is None else require_function("The expression of Data(fn, ...)", fn)
        given = columns | ({} if fn is None else {"values": values})
        noises = noise if isinstance(noise, Mapping) else {"": noise}
        given |= {noise_key(of): each for of, each in noises.items() if each is not None}
        if self._sheet is None:
            label = "Data: the column {!r}".format
            given = {key: floats(label(key), v, not is_noise(key)) for key, v in given.items()}
        self._given = given

    def columns(
        self, coordinates: Mapping[str, int], fields: Mapping[str, int]
    ) -> tuple[dict[str, np.ndarray], Place]:
        """The columns for a problem with these names and sizes, and what to call their rows."""
        optional: Collection[str] = () if self.fn else fields
        known = [*coordinates, *(optional or ["values"])]
        for key in self._given:
            if key not in known and not is_noise(key):
                raise ProblemError(f"the column {key!r} cannot be used. {choices(key, known)}")
        if self._sheet is None:
            return self._given, "row {}".format
        with files.about(self._path):
            picks = self._sheet.match(self._given, coordinates, optional)
            constant = {k: np.asarray(v[0]) for k, v in picks.items() if _is_constant(k, v)}
            picks = {key: each for key, each in picks.items() if key not in constant}
            columns, place = self._sheet.take(picks, {**coordinates, **fields}, coordinates)
        return columns | constant, lambda row: place(row) + f" of {self._path}" * bool(self._path)


def noise_key(of: str = "") -> str:
    """Where the noise of one observed column, or of all, is kept among the columns."""
    return f"noise of {of}" if of else "noise"


def is_noise(key: str) -> bool:
    return key.split(" ")[0] == "noise"


def _is_constant(key: str, picks: list[int | float]) -> bool:
    """One noise for all rows stays a number, since only then may it be zero."""
    return is_noise(key) and len(picks) == 1 and isinstance(picks[0], float)


def _items(frame: Any) -> list[tuple[Any, Any]]:
    """The columns of a dict or a data frame, whose index counts if it has a name."""
    index = getattr(frame, "index", None)
    levels = [name for name in getattr(index, "names", ()) if name and name not in frame]
    return [*frame.items(), *((name, frame.index.get_level_values(name)) for name in levels)]
