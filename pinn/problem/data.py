"""Observations, as users state them."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import EllipsisType
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import ProblemError, choices
from .tables import conversion, files
from .tables.arrays import Arrays
from .tables.columns import Column, floats
from .tables.conversion import Reading, Units
from .tables.sheet import FORMS, Options, Pick, Place, Sheet, misused
from .tables.stages import stacked
from .terms import Residual, Term, require_function

# A coordinate or a field may have the name of one of these options. No column has their types.
SHARED = {"units": Mapping, "dayfirst": bool, "keep": Mapping}


@runtime_checkable
class Frame(Protocol):
    """A dict of columns, or a data frame."""

    def items(self) -> Iterable[tuple[object, object]]: ...


class Observed(NamedTuple):
    columns: dict[str, np.ndarray]
    place: Place
    readings: dict[str, Reading]


class Data(Term):
    """Observations of fields, or of any expression, for the solution to fit.

    List it among the conditions. NaN is a missing value. With data, initial and boundary conditions
    may be left out.

    Args:
        fn: The expression that was observed, if it is not simply fields. Or a data frame or a dict,
            whose columns are then picked as `Data.read` picks those of a file.
        values: The observed values of that expression.
        noise: The standard deviation of the observations: one number, one for each row, or a dict
            of these by field. It is 0 for exact data. Left out, it is estimated from the misfit.
        units: For a data frame or a dict, as in `Data.read`.
        dayfirst: For a data frame or a dict, as in `Data.read`.
        name: What messages and `solution.history` call it.
        weight: A factor on its automatic weight in the loss.
        **columns: Every coordinate, as an array or as one number for all rows, and the observed
            values of fields.

    Example:
        ```python
        probe = pinn.Data(x=0.5, t=[0.1, 0.2, 0.3], u=[0.91, 0.82, 0.74], noise=0.01)
        flux = pinn.Data(lambda u, x: -d(u, x), x=1.0, t=[0.1, 0.2], values=[2.8, 2.6])
        ```
    """

    def __init__(
        self,
        /,
        fn: Residual | Frame | None = None,
        *,
        values: ArrayLike | Pick = None,
        noise: ArrayLike | Pick | Mapping[str, ArrayLike | Pick] = None,
        units: Units | ArrayLike | Pick | EllipsisType = ...,
        dayfirst: bool | ArrayLike | Pick | EllipsisType = ...,
        name: str | None = None,
        weight: float = 1.0,
        **columns: ArrayLike | Pick,
    ) -> None:
        super().__init__(name, weight)
        self._path: str | None = None
        self._sheet: Sheet | None = None
        self._units: Units = units if isinstance(units, Mapping) else {}
        self._observed: dict[str, Observed] = {}  # by the names and sizes of the problem
        if isinstance(fn, Frame) and (isinstance(fn, Mapping) or hasattr(fn, "columns")):
            order = dayfirst if isinstance(dayfirst, bool) else None
            self._sheet = Arrays(_items(fn), Options(dayfirst=order))
            fn = None
        elif isinstance(fn, str | os.PathLike):
            raise ProblemError(f"Data takes arrays. For a file, write Data.read({str(fn)!r}).")
        elif self._units:
            raise ProblemError(
                "Data: units= converts the columns of a table. Give them as a dict, as in "
                "Data({'t': ts, 'u': us}, units=...)."
            )
        self._state(fn, values, noise, columns | _as_columns(units=units, dayfirst=dayfirst))

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        /,
        fn: Residual | None = None,
        *,
        values: Pick = None,
        noise: Pick | Mapping[str, Pick] = None,
        units: Units | Pick | EllipsisType = ...,
        decimal: str | None = None,
        dayfirst: bool | Pick | EllipsisType = ...,
        sheet: Pick | EllipsisType = ...,
        keep: Mapping[int, bool] | Pick | EllipsisType = ...,
        every: int = 1,
        axes: Sequence[str] | None = None,
        name: str | None = None,
        weight: float = 1.0,
        **columns: Pick,
    ) -> "Data":
        """Read observations from a text table, an .xlsx workbook, or an .npy, .npz or .mat file.

        Coordinates and fields are matched to the file's headers, unless `columns` says otherwise.

        Args:
            path: The file to read.
            fn: The expression that was observed, if it is not simply fields.
            values: The column that holds that expression.
            noise: The standard deviation, as a float or a column, or a dict of these by field.
            units: The units that the problem uses, as `{"t": "min"}`. The headers' units and any
                timestamps are converted to them. A pair such as `("mm", "m")` first states the
                file's unit.
            decimal: "." or ",", where the file leaves that in doubt.
            dayfirst: Whether 01/02/2026 is in February, where the file leaves that in doubt.
            sheet: The name of a workbook's sheet, if several hold numbers.
            keep: By line number from 1, whether a line is an observation, as `{7: False}`.
            every: Keep one row in this many.
            axes: The coordinates along the axes of a gridded array, where lengths do not tell.
            name: What messages and `solution.history` call it.
            weight: A factor on its automatic weight in the loss.
            **columns: For a coordinate or a field: a header (`u="Temp"`), a column's number from 0
                (`u=2`), a float for all rows (`t=0.0`), a list of these for a vector, or None to
                leave a field out.

        Example:
            ```python
            data = pinn.Data.read("run.csv", x="Position", u="Temp", t=0.0, units={"x": "m"})
            ```
        """
        options = Options(
            decimal,
            every,
            axes,
            sheet if isinstance(sheet, str) else None,
            dayfirst if isinstance(dayfirst, bool) else None,
            keep if isinstance(keep, Mapping) else {},
        )
        data = cls(name=name, weight=weight)
        data._sheet, data._path = files.read(path, options), os.fspath(path)
        data._units = units if isinstance(units, Mapping) else {}
        sheet = ... if data._sheet.is_workbook and options.sheet else sheet
        others = _as_columns(units=units, dayfirst=dayfirst, sheet=sheet, keep=keep)
        data._state(fn, values, noise, columns | others)
        return data

    def _state(
        self, fn: object, values: object, noise: object, columns: Mapping[str, object]
    ) -> None:
        if (fn is None) != (values is None):
            raise ProblemError("Data takes an expression together with its values=, or neither.")
        self.fn = None if fn is None else require_function("The expression of Data(fn, ...)", fn)
        given = {**columns, **({} if fn is None else {"values": values})}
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
        columns, place, _ = self._observe(coordinates, fields)
        return dict(columns), place

    def readings(
        self, coordinates: Mapping[str, int], fields: Mapping[str, int]
    ) -> dict[str, Reading]:
        """The units of the names that a table gives."""
        return self._observe(coordinates, fields).readings

    def summary(self, coordinates: Mapping[str, int], fields: Mapping[str, int]) -> str:
        """The units that were read and the lines that were skipped, if any."""
        try:
            readings = self.readings(coordinates, fields)
        except ProblemError:
            return ""  # solving says why
        units = ", ".join(f"{name} {each}" for name, each in readings.items() if each.unit)
        said = "; ".join(filter(None, [units, *(self._sheet.notes if self._sheet else ())]))
        return said and f"{os.path.basename(self._path or repr(self))}: {said}"

    def _observe(self, coordinates: Mapping[str, int], fields: Mapping[str, int]) -> Observed:
        optional: Collection[str] = () if self.fn else fields
        known = [*coordinates, *(optional or ["values"])]
        given = dict(self._given)
        for key in [key for key in given if key not in known and not is_noise(key)]:
            if key not in FORMS or self._sheet is None:
                raise ProblemError(f"the column {key!r} cannot be used. {choices(key, known)}")
            if (value := given.pop(key)) is not None:
                raise misused(key, value)
        if self._sheet is None:
            return Observed({k: np.asarray(v) for k, v in given.items()}, "row {}".format, {})
        names = repr((coordinates, fields))
        if names not in self._observed:
            with files.about(self._path):
                conversion.check(self._units, [*coordinates, *fields, *["values"] * bool(self.fn)])
                sheet = stacked(self._sheet, given, coordinates)
                picks = sheet.match(given, coordinates, optional)
                constant = {k: np.asarray(v[0]) for k, v in picks.items() if _is_constant(k, v)}
                picks = {key: each for key, each in picks.items() if key not in constant}
                taken, place = sheet.take(picks, {**coordinates, **fields}, coordinates)
                columns, readings = _converted(taken, constant, self._units, coordinates)
            source = f" of {self._path}" * bool(self._path)
            self._observed[names] = Observed(columns, lambda row: place(row) + source, readings)
        return self._observed[names]


def noise_key(of: str = "") -> str:
    """Where the noise of one observed column, or of all, is kept among the columns."""
    return f"noise of {of}" if of else "noise"


def is_noise(key: str) -> bool:
    return key.split(" ")[0] == "noise"


def _is_constant(key: str, picks: list[int | float]) -> bool:
    """One noise for all rows stays a number, since only then may it be zero."""
    return is_noise(key) and len(picks) == 1 and isinstance(picks[0], float)


def _converted(
    taken: Mapping[str, list[Column]],
    constant: dict[str, np.ndarray],
    units: Units,
    coordinates: Collection[str],
) -> tuple[dict[str, np.ndarray], dict[str, Reading]]:
    columns, readings = {}, {}
    for name in (name for name in taken if not is_noise(name)):
        columns[name], readings[name] = conversion.convert(name, taken[name], units, coordinates)
    observed = [name for name in readings if name not in coordinates]
    # One column of noise may serve fields that are converted differently.
    for name in (name for name in observed if noise_key(name) not in constant):
        if noise := taken.get(noise_key(name), taken.get(noise_key())):
            columns[noise_key(name)] = conversion.convert_noise(name, noise, readings[name], units)
    # The noise of a name that is not observed is refused later.
    stray = {k: each[0].values for k, each in taken.items() if k not in (*columns, noise_key())}
    return columns | stray | constant, readings


def _as_columns(**options: object) -> dict[str, object]:
    """Those that were given, but not as options."""
    given = {name: value for name, value in options.items() if value is not ...}
    return {name: v for name, v in given.items() if not isinstance(v, SHARED.get(name, ()))}


def _items(frame: Frame) -> list[tuple[object, object]]:
    """The columns of a dict or a data frame, whose index counts if it has a name."""
    columns = list(frame.items())
    if (index := getattr(frame, "index", None)) is None:
        return columns
    levels = [name for name in index.names if name and name not in dict(columns)]
    return columns + [(name, index.get_level_values(name)) for name in levels]
