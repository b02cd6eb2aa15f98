"""A family of functions, as the user states it and as it is on a domain."""

import contextlib
import dataclasses
import functools
import inspect
import math
import numbers
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from ..core.errors import ProblemError, brief, require_positive
from ..geometry import Domain
from .waves import AtPoint, Waves

APART = 6.0  # lengths, at which two values are independent to 1e-8
# Of the scale, the waves that are left out: usually; of a spectrum, which falls slowly; at most.
NEGLIGIBLE, SLIGHT, ACCEPTABLE = 1e-8, 1e-5, 1e-3
MOST_WAVES = {1: 128, 2: 28, 3: 7}  # along an axis, by the number of axes
SENSORS = {1: 1025, 2: 65, 3: 19}  # the same
INSIDE, ON_SURFACE = 4096, 512  # sensors of a shape
MEAN_MISFIT = 1e-6  # of the scale and the mean


@dataclasses.dataclass(frozen=True)
class RandomFunction:
    """A parameter that stands for a whole family of functions: a Gaussian random field.

    Terms receive its value at the point. One solve serves the family, and the solution then takes
    any function like its members by name, as in `solution(x=xs, f=np.sin)`.

    Args:
        of: The one to three coordinates that it depends on.
        length: The correlation length ℓ in the covariance scale² exp(−r² / 2ℓ²): a number, or one
            for each coordinate.
        scale: Its standard deviation at a point. Left out, it is one, unless a `spectrum` sets it.
        mean: A number, or a smooth function of those coordinates.
        spectrum: In place of `length`, a function S(k) of the wavenumber, for the covariance
            operator S(√−Δ).
        minimum: If given, each member is shifted so that this is its least value.
        periodic: The coordinates along which members repeat. Left out, they are those of the
            problem's `Periodic` conditions.

    Example:
        ```python
        parameters = {"f": pinn.RandomFunction(of=["x"], length=0.2, scale=1.0)}
        ```
    """

    of: Sequence[str]
    length: float | Sequence[float] | None = None
    scale: float | None = None
    _: dataclasses.KW_ONLY
    mean: float | Callable[..., Any] = 0.0
    spectrum: Callable[[np.ndarray], Any] | None = None
    minimum: float | None = None
    periodic: Sequence[str] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "of", of := _names("of", self.of))
        if not 0 < len(set(of)) == len(of) <= len(MOST_WAVES):
            raise ProblemError(f"RandomFunction: of must name one to three coordinates, not {of}.")
        if self.periodic is not None:
            object.__setattr__(self, "periodic", _names("periodic", self.periodic))
            if not set(self.periodic) <= set(of):
                raise ProblemError("RandomFunction: periodic may name only coordinates of of=.")
        if (self.length is None) == (self.spectrum is None):
            raise ProblemError("RandomFunction needs length= or spectrum=. Give one of them.")
        if self.spectrum is None:
            given = np.array(self.length, object).ravel().tolist()
            if len(given) not in (1, len(of)):
                raise ProblemError("RandomFunction: give one length, or one for each coordinate.")
            for length in given:
                require_positive("RandomFunction: length", length)
        elif not callable(self.spectrum):
            raise ProblemError("RandomFunction: spectrum must be a function of the wavenumber.")
        if self.scale is not None:
            require_positive("RandomFunction: scale", self.scale)
        levels = {"mean": 0 if callable(self.mean) else self.mean, "minimum": self.minimum or 0}
        for label, value in levels.items():
            if (
                np.ndim(value)
                or np.asarray(value).dtype.kind not in "iuf"
                or not np.isfinite(value)
            ):
                raise ProblemError(f"RandomFunction: {label} must be a number, not {value!r}.")
        if self.minimum is not None and not callable(self.mean) and self.mean:
            raise ProblemError("RandomFunction: minimum sets the level. Leave out mean.")

    def on(self, domain: Domain, repeating: Collection[int]) -> "Process":
        """Along an axis on which it does not repeat, its waves have a longer period."""
        indices = [domain.index(name) for name in self.of]
        if any(index.ndim or index in domain.ranges for index in indices):
            raise ProblemError("of must name scalar coordinates, and no vector or Range.")
        axes = [int(index) for index in indices]
        named = self.periodic
        repeats = np.isin(axes, list(repeating)) if named is None else np.isin(self.of, named)
        widths = (domain.upper - domain.lower)[axes]
        gaps = widths if self.length is None else APART * np.asarray(self.length, float)
        steps = 2 * np.pi / (periods := widths + gaps * ~repeats)
        variances = self._variances(steps) / periods.prod()
        if self.scale or self.spectrum is None:
            variances *= float(self.scale or 1) ** 2 / variances.sum()
        amplitudes = _amplitudes(variances, SLIGHT if self.spectrum else NEGLIGIBLE)
        level = Waves(tuple(self.of), domain.lower[axes], steps, np.zeros(amplitudes.shape))
        return Process(level, amplitudes, self.minimum, _sensors(domain, axes)).about(self.mean)

    def _variances(self, steps: np.ndarray) -> np.ndarray:
        """Of twice as many wavenumbers along each axis as may be kept."""
        counts = np.indices([2 * MOST_WAVES[len(steps)] + 1] * len(steps)).T
        if self.spectrum is None:
            power = np.exp(-((counts * steps * self.length) ** 2).sum(axis=-1) / 2)
        else:
            with np.errstate(all="ignore"):
                power = np.asarray(self.spectrum(np.linalg.norm(counts * steps, axis=-1)), float)
            if power.shape != counts.shape[:-1] or not (0 <= power.min() < power.max() < np.inf):
                raise ProblemError(
                    "the spectrum must take an array of wavenumbers, zero among them, and give "
                    "finite values that are not negative and fall off."
                )
        return np.asarray(power * 2.0 ** (counts > 0).sum(axis=-1)).T

    def __repr__(self) -> str:
        pairs = ((own, getattr(self, own.name)) for own in dataclasses.fields(self))
        given = (f"{own.name}={brief(v)}" for own, v in pairs if str(v) != str(own.default))
        return f"RandomFunction({', '.join(given)})"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Process:
    """A `RandomFunction` on a domain: waves whose weights are independent and normal."""

    mean: Waves
    amplitudes: np.ndarray  # the standard deviation of each weight
    minimum: float | None
    sensors: np.ndarray  # [point, axis]: at which functions are compared

    def on(self, domain: Domain, repeating: Collection[int]) -> "Process":
        return self

    @functools.cached_property
    def table(self) -> np.ndarray:
        """[sensor, flat weight]"""
        return self.mean.table(self.sensors)

    def about(self, mean: float | Callable[..., Any]) -> "Process":
        values, weights = self.values(mean), np.zeros(self.amplitudes.size)
        if values.ndim > 1:
            raise ProblemError("the mean must be one function.")
        level = values.mean()
        if callable(mean):
            scaled = self.table * self.amplitudes.ravel()
            weights = self.amplitudes.ravel() * np.linalg.lstsq(scaled, values - level, 1e-10)[0]
            misfit = np.std(self.table @ weights - values)
            if misfit > MEAN_MISFIT * (values.std() + np.linalg.norm(self.amplitudes)):
                raise ProblemError(
                    "the mean is rougher than the members, or does not repeat as they do. Leave "
                    "it out, and add it in the terms."
                )
        weights[0] += level
        return dataclasses.replace(self, mean=self.mean.with_weights(weights))

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        """[member, flat weight]"""
        normal = random.normal(size=(count, self.amplitudes.size))
        return self.shifted(self.mean.weights.ravel() + self.amplitudes.ravel() * normal)

    def shifted(self, weights: np.ndarray) -> np.ndarray:
        """In place, so that each has the `minimum`, if there is one."""
        if self.minimum is not None:
            weights[:, 0] += self.minimum - (weights @ self.table.T).min(axis=1)
        return weights

    def standing_for(self, given: object) -> object:
        """A parameter to take its place: a function of its coordinates stands for its value."""
        is_plain = callable(given) and not isinstance(given, AtPoint)
        return AtPoint(self.mean.of, in_order(given, self.mean.of)) if is_plain else given  # type: ignore[arg-type]

    def values(self, given: object) -> np.ndarray:
        """[..., sensor], of a number, a function, a list of them, or one that gives a batch."""
        if isinstance(given, list | tuple) and given and all(map(callable, given)):
            if all(map(self.mean.is_like, given)):
                return np.array([own.weights.ravel() for own in given]) @ self.table.T
            rows = list(map(self.values, given))
            if len({row.shape for row in rows}) > 1:
                raise ProblemError("the functions of a list must give values of one shape.")
            return np.array(rows)
        if not callable(given) and not (
            isinstance(given, numbers.Real) or getattr(given, "ndim", 1) == 0
        ):
            raise ProblemError(
                f"it must be a function of {', '.join(self.mean.of)}, a list of functions or a "
                "number. For values on a grid, pass pinn.Table(points, values)."
            )
        found = np.asarray(self._called(given) if callable(given) else given)
        if found.dtype.kind not in "biuf" or found.shape[-1:] not in ((), self.sensors.shape[:1]):
            raise ProblemError(
                "it must give a real value for each point of an array. A batch has the points last."
            )
        if not np.isfinite(found).all():
            raise ProblemError("it is NaN or infinite somewhere in the domain. Make it finite.")
        return np.broadcast_to(found, (*found.shape[:-1], len(self.sensors))).astype(float)

    def _called(self, function: Callable[..., Any]) -> Any:
        function = in_order(function, self.mean.of)
        with contextlib.suppress(TypeError, ValueError):
            # One that takes a point at a time may fail on arrays, or reduce them to one number.
            if np.ndim(found := function(*self.sensors.T.copy())):
                return found
        return np.stack([function(*point) for point in self.sensors.tolist()], axis=-1)

    def __repr__(self) -> str:
        return f"RandomFunction(of={self.mean.of})"


def in_order(function: Callable[..., Any], names: Sequence[str]) -> Callable[..., Any]:
    """As a function of these coordinates in turn. Its arguments go by name if they all can."""
    if isinstance(function, Waves):
        own = list(function.of)
    else:
        try:
            arguments = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            return function
        plain = [p for p in arguments if p.kind is p.POSITIONAL_OR_KEYWORD]
        own = [p.name for p in plain if p.default is p.empty or p.name in names]
    if not own or own == list(names) or not set(own) <= set(names):
        return function
    return lambda *values: function(**{name: values[names.index(name)] for name in own})


def _names(label: str, given: object) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise ProblemError(f"RandomFunction: {label} takes names, as ['x'], not {given!r}.")
    return names


def _amplitudes(variances: np.ndarray, left: float) -> np.ndarray:
    """Of the weights of as many waves as matter, from the variances by wavenumber."""
    most, indices = MOST_WAVES[variances.ndim], []
    for axis in range(variances.ndim):
        along = np.moveaxis(variances, axis, 0).reshape(len(variances), -1).sum(axis=1)
        tails = np.sqrt(np.cumsum(along[::-1])[::-1] / along.sum())
        if tails[most + 1] > ACCEPTABLE:
            raise ProblemError(
                f"it would need more than {most} waves along an axis. Give it a greater length, or "
                "a spectrum that falls sooner."
            )
        count = int(np.clip(np.count_nonzero(tails > left) - 1, 1, most))
        indices.append(np.r_[: count + 1, 1 : count + 1])
    return np.sqrt(variances[np.ix_(*indices)])


def _sensors(domain: Domain, axes: list[int]) -> np.ndarray:
    if domain.is_box or len(axes) == 1 or not set(domain.space) <= set(axes):
        lines = np.linspace(domain.lower[axes], domain.upper[axes], SENSORS[len(axes)]).T
        return np.reshape(np.meshgrid(*lines), (len(axes), math.prod(map(len, lines)))).T
    regions = (domain.interior(), INSIDE), (domain.surface(), ON_SURFACE)
    return np.vstack([own.spread(count, len(domain.axes))[0][:, axes] for own, count in regions])
