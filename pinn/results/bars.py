"""The estimated error of whatever a solution is asked for."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..analysis.freedom import CONSTANT, FUNCTION_OF_TIME
from ..core.errors import ProblemError, by_name
from ..notation.expression import Parameter, Read, ancestors
from ..notation.jaxprs import refinement
from ..problem.lowering import blame
from ..problem.problem import Problem
from ..problem.terms import Where
from ..spaces.model import Model
from ..system.checks.quadrature import FINER
from .designs import by_shape
from .evaluation import Quantity, dtype_of, fields_of
from .extents import Extent
from .integration import Integrand
from .walls import by_moved_walls

AT_ONCE = 4  # variants that share the nodes of an integral


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Errors:
    """`solution.error`: the estimated absolute error of what the same call on the solution returns.

    An error has the shape and the units of its value, and is real. It is the root sum of squares of
    the numerical error and of one standard error from the noise in any data. It is an estimate and
    not a bound, so allow twice as much. A constant that the problem leaves free, such as the level
    of a pressure, does not count as error.

    Example:
        ```python
        flux = solution.integrate(lambda u: dn(u), "x_max")
        print(flux, "±", solution.error.integrate(lambda u: dn(u), "x_max"))
        ```
    """

    problem: Problem
    network: Model
    error_map: Any
    band_map: Any
    undetermined: Mapping[str, str]
    sizes: Sequence[str] = ()  # the unknowns that shapes name

    @by_name("Give the coordinates by name, as in solution.error(x=...).")
    def __call__(self, /, **coordinates: Any) -> dict[str, np.ndarray]:
        """The errors of the fields at points, by name, as in `solution.error(x=xs)["u"]`."""
        with blame("error"):
            fields = fields_of(self.problem, coordinates)
        return self.evaluate(lambda **names: {name: names[name] for name in fields}, **coordinates)

    @by_name("error.evaluate takes points by name, as in solution.error.evaluate(fn, x=...).")
    def evaluate(self, fn: Callable[..., Any], /, **coordinates: Any) -> Any:
        """The error of `solution.evaluate(fn, **coordinates)`.

        `fn` may use unknowns and learned laws, as in `lambda k: k(300.0)`.
        """
        with blame("error"):
            self._require_estimate()
            quantity = Quantity.of(self.problem, self.network, fn)
            points, normals, shape = quantity.located(coordinates)
        errors = self._at(quantity, points, normals)
        if not (quantity.fields and quantity.expression.is_local):  # it may hold a quadrature
            with refinement(FINER):
                finer = Quantity.of(self.problem, self.network, fn)
            shapes = ({node.shape for node in own.expression.nodes} for own in (finer, quantity))
            if next(shapes) != next(shapes):
                each = zip(errors, finer(points, normals), quantity(points, normals), strict=True)
                errors = [np.hypot(own, np.abs(1.0 * a - b)) for own, a, b in each]
        return quantity.arrange(errors, shape)

    def integrate(self, fn: Callable[..., Any], /, where: Where = None, **coordinates: Any) -> Any:
        """The error of `solution.integrate(fn, where, **coordinates)`.

        Errors of opposite sign cancel, as they truly do. That of the quadrature is included.
        """
        if self.problem.sweeps:
            return by_shape(
                self.problem,
                "error",
                coordinates,
                lambda p, at: self.of(p).integrate(fn, where, **at),
            )
        with blame("error"):
            self._require_estimate()
            extent = Extent.of(self.problem, self.network, fn, where, coordinates)
        pairs, total = iter(self.variants), np.zeros(())
        while batch := list(itertools.islice(pairs, AT_ONCE)):
            models, shares = zip(*batch, strict=True)
            integrand = Integrand(extent, models)
            values, _, errors = integrand.integrals()
            asked = fn, where, coordinates
            moves = by_moved_walls(extent, models, self.sizes, asked, values[:, 0])
            total = total + np.array(shares) @ (values[:, 1:] - values[:, :1] + moves) ** 2
        total = total + np.repeat(self.floors(extent.quantity), integrand.sizes)
        return integrand.arranged(np.sqrt(total + errors[:, 0] ** 2), is_size=True)

    def of(self, problem: Problem) -> "Errors":
        return dataclasses.replace(self, problem=problem)

    @functools.cached_property
    def numerical(self) -> list[Any]:
        """Models that the solution might be instead, but for its numerical error."""
        return list(self.error_map.variants(self.network)) if self.error_map else []

    @functools.cached_property
    def variants(self) -> list[tuple[Any, float]]:
        """With those for other noise in the data, and the share of each in a squared error."""
        noisy = list(self.band_map.variants(self.network)) if self.band_map else []
        return [(model, 1 / len(own)) for own in (self.numerical, noisy) for model in own]

    def floors(self, quantity: Quantity) -> list[float]:
        """By output: infinite if it uses what is undetermined by more than its level, or zero."""
        levels, nodes = (CONSTANT, FUNCTION_OF_TIME), quantity.expression.nodes
        free = {name for name, what in self.undetermined.items() if not what.startswith(levels)}

        def is_free(i: int) -> bool:
            source = nodes[i].source
            is_parameter = isinstance(source, Parameter) and source.name in free
            return is_parameter or isinstance(source, Read) and source.field in free

        used = (ancestors(nodes, [output]) for output in quantity.expression.outputs)
        return [np.inf if any(map(is_free, own)) else 0.0 for own in used]

    def _at(self, quantity: Quantity, points: np.ndarray, normals: np.ndarray) -> list[np.ndarray]:
        dtype, values = dtype_of(self.network), [1.0 * own for own in quantity(points, normals)]
        squares = [(np.finfo(dtype).eps * np.abs(own).astype(float)) ** 2 for own in values]
        for model, share in self.variants:
            changed = quantity.of_model(model)(points, normals)
            for total, before, after in zip(squares, values, changed, strict=True):
                total += share * np.abs(after - before).astype(float) ** 2
        pairs = zip(squares, self.floors(quantity), strict=True)
        return [np.sqrt(own + floor).astype(dtype) for own, floor in pairs]

    def _require_estimate(self) -> None:
        if self.error_map is None:
            raise ProblemError(
                "this solution has no estimate of its error, as after tol=None. Solve with a tol, "
                "or judge it with Solution.from_model(solution.problem, solution.network)."
            )

    def __repr__(self) -> str:
        return "<the errors of a solution: call it with coordinates, or use evaluate or integrate>"
