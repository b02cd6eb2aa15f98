"""Named arrays, from a data frame or a binary file: columns, or values on a grid."""

import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from ...core.errors import ProblemError
from . import times
from .columns import MOST_ROWS, Column, floats
from .headers import unit_in
from .sheet import Options, Picks, Sheet, Taken, too_many

Part = tuple[str, np.ndarray, int | None]  # a name, an array for it, and its values in each row


class Arrays(Sheet):
    def __init__(self, items: Iterable[tuple[object, object]], options: Options) -> None:
        self.every, self._axes = options.every, options.axes
        pairs = [(str(name).strip(), value) for name, value in items]
        if len(pairs) == 1 and (lone := np.asanyarray(pairs[0][1])).ndim == 2:
            pairs = [("", column) for column in lone.T]  # a lone matrix is a table
        self.headers = [name for name, _ in pairs]
        self._columns: list[Column | str] = []  # or why not, which matters only if it is used
        for name, value in pairs:
            try:
                self._columns.append(_column(name, value, options.dayfirst))
            except ProblemError as error:
                self._columns.append(str(error))

    def take(self, picks: Picks, sizes: Mapping[str, int], coordinates: Collection[str]) -> Taken:
        parts = [
            (key, self._picked(pick).values, sizes.get(key) if len(each) == 1 else 1)
            for key, each in picks.items()
            for pick in each
        ]
        varying = [(key, array, size) for key, array, size in parts if array.ndim]
        places = [(key, array, size or 1) for key, array, size in varying if key in coordinates]
        if not varying:
            tables = [array.reshape(1, 1) for _, array, _ in parts]
        elif places and _is_grid(places, [part for part in varying if part[0] not in coordinates]):
            tables = self._expand(parts, places, coordinates)
        else:
            shape = _points(*(places or varying)[0][1:])
            tables = [_by_row(key, array, size, shape) for key, array, size in parts]
        count = max(map(len, tables))
        if count > self.every * MOST_ROWS:
            raise too_many(count)
        rows = (np.broadcast_to(table, (count, table.shape[1]))[:: self.every] for table in tables)
        columns = {
            key: [self._picked(pick)._replace(values=next(rows)) for pick in each]
            for key, each in picks.items()
        }
        return columns, lambda i: f"row {i * self.every}"

    def _picked(self, pick: int | float) -> Column:
        column = self._columns[pick] if isinstance(pick, int) else Column(np.asarray(pick), None)
        if isinstance(column, str):
            raise ProblemError(column)
        return column

    def _expand(
        self, parts: Sequence[Part], places: Sequence[Part], coordinates: Collection[str]
    ) -> list[np.ndarray]:
        """Rows for every combination of the coordinates."""
        names = [key for key, _, _ in places]
        lengths = [math.prod(_points(array, size)) for _, array, size in places]
        orders = list(itertools.permutations(range(len(names))))
        if self._axes is not None:
            orders = [order for order in orders if [names[i] for i in order] == list(self._axes)]
            if not orders:
                raise ProblemError(f"axes must list {', '.join(names)}, not {self._axes!r}.")
        tables = {}
        for k, (key, array, size) in enumerate(parts):
            if not array.ndim:
                tables[k] = array.reshape(1, 1)
            elif key not in coordinates:
                tables[k] = _from_grid(key, array, size, names, lengths, orders)
        indices = np.indices(lengths, sparse=True)
        for k, index in zip(
            (k for k in range(len(parts)) if k not in tables), indices, strict=True
        ):
            key, array, size = parts[k]
            table = _by_row(key, array, size, (index.size,))
            tables[k] = table[np.broadcast_to(index, lengths).ravel()]
        return [tables[k] for k in range(len(parts))]


def _column(name: str, value: object, dayfirst: bool | None) -> Column:
    label, unit = f"the column {name!r}", unit_in(name)
    try:
        return Column(floats(label, value).squeeze(), name, unit)
    except ProblemError as error:
        try:
            array = np.asarray(value).squeeze()
        except ValueError:
            raise error from None
        if array.dtype.kind in "Mm":
            return times.from_numpy(array)._replace(header=name)
        if array.ndim != 1 or not any(times.is_time(str(each)) for each in array[:100]):
            raise
    cells = ["" if str(each) == "NaT" else str(each) for each in array]
    return times.parse(cells, unit, dayfirst, lambda i: f"{label} in row {i}")._replace(header=name)


def _points(array: np.ndarray, size: int | None) -> tuple[int, ...]:
    """The shape of a coordinate's array, less its axis of components."""
    if size in (None, 1):
        return array.shape
    return array.shape[1:] if array.shape[0] == size != array.shape[-1] else array.shape[:-1]


def _is_grid(places: Sequence[Part], observed: Sequence[Part]) -> bool:
    """Whether the coordinates are axes to combine, as opposed to one entry for each value."""
    shapes = [_points(array, size) for _, array, size in places]
    if not 1 < len(shapes) < 7 or any(len(shape) != 1 for shape in shapes) or not observed:
        return False
    _, array, size = observed[0]
    has_axes = array.ndim - (size not in (None, 1)) >= len(shapes)
    return has_axes and (size is not None or array.size % math.prod(s[0] for s in shapes) == 0)


def _by_row(key: str, array: np.ndarray, size: int | None, shape: tuple[int, ...]) -> np.ndarray:
    count = math.prod(shape)
    if not array.ndim or not shape:
        return array.reshape(1, -1)
    if array.shape[: len(shape)] == shape:
        return array.reshape(count, math.prod(array.shape[len(shape) :]))
    if array.shape[1:] == shape and size in (None, len(array)):
        return array.reshape(len(array), count).T
    raise ProblemError(
        f"its columns differ in length: {key} has shape {array.shape}, where {shape} is needed. "
        "Give one entry per row, or a vector for each coordinate and an array with those lengths."
    )


def _from_grid(
    key: str,
    array: np.ndarray,
    size: int | None,
    names: list[str],
    lengths: list[int],
    orders: list[tuple[int, ...]],
) -> np.ndarray:
    """Rows from an array with an axis for each coordinate, and perhaps one for components."""
    if array.ndim == len(names):
        stacks = [array[..., None]]
    else:
        axes = [k for k, length in enumerate(array.shape) if size in (None, length)]
        stacks = [np.moveaxis(array, k, -1) for k in axes]
    fits = [(s, o) for s in stacks for o in orders if s.shape[:-1] == tuple(lengths[i] for i in o)]
    axes_text = ", ".join(f"{name} has {n}" for name, n in zip(names, lengths, strict=True))
    if not fits:
        raise ProblemError(
            f"{key} has shape {array.shape}, but {axes_text} values. Give it an axis of that "
            "length for each coordinate, in the order of axes= if that is given."
        )
    if len({order for _, order in fits}) > 1:
        first, second = (tuple(names[i] for i in order) for _, order in (fits[0], fits[-1]))
        raise ProblemError(
            f"{key} has shape {array.shape} and {axes_text} values, so the order of its axes is "
            f"ambiguous. Say which it is, as in axes={first} or axes={second}."
        )
    if len(fits) > 1:
        raise ProblemError(
            f"{key} has shape {array.shape}, so which axis holds its components is ambiguous. "
            "Save each as an array of its own, and list them."
        )
    stack, order = fits[0]
    return stack.transpose(*np.argsort(order), -1).reshape(-1, stack.shape[-1])
