"""What a file holds at each point: fields, their estimated errors, and derived quantities."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...core.errors import ProblemError, choices
from ...problem.lowering import blame
from ...results.evaluation import outputs_at
from ...results.result import Result

LONGEST_NAME = 80  # the old VTK format takes 255 bytes, once they are escaped


class Contents:
    def __init__(
        self,
        solution: Result,
        names: Sequence[str] | None,
        quantities: Mapping[str, Callable[..., Any]] | None,
        errors: bool,
    ) -> None:
        self.solution, self.problem, self._errors = solution, solution.problem, errors
        self._quantities = {} if quantities is None else quantities
        with blame("export"):
            for name in names or ():
                if name not in self.problem.axes:
                    raise ProblemError(
                        f"{name!r} is not a field. {choices(name, self.problem.axes)}"
                    )
            self._fields = [f for f in self.problem.fields if names is None or f.name in names]
            self._check()

    def __call__(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Arrays [point, ...] by name, for points in the domain."""
        problem, solution, found = self.problem, self.solution, {}
        layers: dict[str, Any] = {"": lambda points: outputs_at(solution.network, points)}
        if self._errors:
            layers[".error"] = solution._error_map
        absent = problem.absent(points)
        for ending, layer in layers.items():
            table = np.where(absent, np.nan, np.asarray(layer(points), float))
            for field in self._fields:
                values = field.value(table[:, problem.columns[field.name]])
                found[field.name + ending] = np.abs(values) if ending else values
        coordinates = {name: points[:, i] for name, i in problem.domain.coordinates.items()}
        for name, fn in self._quantities.items():
            with blame(f"quantity {name!r}"):
                values = solution.evaluate(fn, **coordinates)
                if isinstance(values, Mapping):
                    raise ProblemError("it returns a dict. Give each entry a function of its own.")
            found[name] = values.astype(complex if np.iscomplexobj(values) else float)
        return found

    def _check(self) -> None:
        if not isinstance(self._quantities, Mapping):
            raise ProblemError(
                "quantities must be a dict of functions by name, as {'flux': lambda u: grad(u)}."
            )
        if self._errors and self.solution._error_map is None:
            raise ProblemError("this solution has no map of its error. Leave out errors=True.")
        if not self._fields and not self._quantities:
            raise ProblemError("there is nothing to write. Choose a field or a quantity.")
        taken = {*self.problem.domain.coordinates, *(field.name for field in self._fields)}
        for name in self._quantities:
            # Brackets and dots mark components and parts, and so could repeat another name.
            plain = isinstance(name, str) and name.isprintable() and not set(name) & set("[].\\")
            if not plain or not 0 < len(name.encode()) <= LONGEST_NAME or name[0] == "/":
                raise ProblemError(
                    f"{name!r} cannot name a quantity. Use up to {LONGEST_NAME} printable "
                    "characters, without square brackets, dots, backslashes or a leading slash."
                )
            if name in taken:
                raise ProblemError(f"{name!r} already names a coordinate or a field. Rename it.")
