"""What a problem solves for: fields, and unknown parameters."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np

from ..core.errors import ProblemError, brief, require_count, require_positive
from ..core.names import check_name
from ..core.trainable import trains
from ..geometry import Domain
from ..geometry.sketches import Sketch

Bounds = tuple[float | None, float | None]
Subdomain = Domain | str


@dataclasses.dataclass(frozen=True)
class Field:
    """A function to solve for, with options. For a real scalar with none, its name is enough.

    Args:
        name: What the problem's functions call it.
        of: The coordinates and `Range` parameters that it depends on; all of them if left out.
        shape: `()` for a scalar, `(2,)` for a vector in the plane, and so on.
        complex: Whether its values are complex. A network gives the real parts, then the imaginary.
        where: The subdomain in which it exists, as a shape or a name. A solution made of such
            fields may jump or kink where they meet.
        bounds: `(lower, upper)`, either of which may be None. The field stays strictly between
            them, but one that a `Minimize` or an `Energy` chooses may rest on them.
        scale: How much the field varies, in place of the automatic choice.
        guess: A value or a function to start from, which picks one of several solutions.

    Example:
        ```python
        fields = [pinn.Field("u", shape=(2,)), "p"]  # a velocity and a pressure
        ```
    """

    name: str
    _: dataclasses.KW_ONLY
    of: Sequence[str] | None = None
    shape: tuple[int, ...] = ()
    complex: bool = False
    where: Subdomain | None = None
    bounds: Bounds | None = None
    scale: float | None = None
    guess: Any = None

    def __post_init__(self) -> None:
        check_name("field", self.name)
        label = f"Field {self.name!r}"
        shape = tuple(self.shape) if isinstance(self.shape, Sequence) else (self.shape,)
        for length in shape:
            require_count(f"{label}: each entry of shape", length)
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "bounds", _checked_bounds(label, self.bounds))
        if self.complex and self.bounds:
            raise ProblemError(
                f"{label}: complex numbers have no order, so it takes no bounds. Drop them, or "
                "solve for its modulus and phase as real fields."
            )
        if self.of is not None:
            object.__setattr__(self, "of", (self.of,) if isinstance(self.of, str) else (*self.of,))
            if not self.of:
                raise ProblemError(f"{label} depends on no coordinate. Make it an Unknown.")
        if self.where is not None:
            check_subdomain(f"{label}: where", self.where)
        if self.scale is not None:
            require_positive(f"{label}: scale", self.scale)

    @property
    def real_shape(self) -> tuple[int, ...]:
        """Of the outputs that hold it."""
        return (2, *self.shape) if self.complex else self.shape

    @property
    def size(self) -> int:
        return math.prod(self.real_shape)

    def value(self, outputs: Any) -> Any:
        """From an array whose last axes have the `real_shape`."""
        if not self.complex:
            return outputs
        real, imaginary = (outputs[(..., k) + (slice(None),) * len(self.shape)] for k in (0, 1))
        return real + 1j * imaginary

    @property
    def labels(self) -> list[str]:
        """A name for each output."""
        indices = np.ndindex(self.shape)
        names = [self.name + (f"[{', '.join(map(str, i))}]" if i else "") for i in indices]
        return (
            [f"{n}.{part}" for part in ("real", "imag") for n in names] if self.complex else names
        )


class Clipped(Field):
    """A control that may rest on its bounds. Its network's values are cut off there."""


class Unknown:
    """A parameter to infer together with the fields, usually from `Data`.

    The result is in `solution.parameters`, and its uncertainty in `solution.standard_errors`.

    Args:
        guess: The real number or array to start from. It also sets the scale, so give it about the
            right size. An Equinox module is an unknown law, such as k(u): functions receive it as a
            callable in the problem's own units, and its arrays are trained.
        bounds: `(lower, upper)`, either of which may be None. The value stays strictly between
            them.

    Example:
        ```python
        parameters = {"alpha": pinn.Unknown(1e-6, bounds=(0, None))}
        ```
    """

    def __init__(self, guess: Any, bounds: Bounds | None = None) -> None:
        self.bounds = _checked_bounds("Unknown", bounds)
        if callable(guess):
            self.guess: Any = _checked_law(guess, self.bounds)
            return
        self.guess = numbers("The guess of an Unknown", guess)
        if np.iscomplexobj(self.guess):
            raise ProblemError(
                f"Unknown: the guess {guess} is not real. Infer two real Unknowns a and b, and "
                "write a + 1j * b."
            )
        lower, upper = self.bounds or (None, None)
        if (lower is not None and (self.guess <= lower).any()) or (
            upper is not None and (self.guess >= upper).any()
        ):
            raise ProblemError(
                f"Unknown: the guess {guess} is not strictly inside the bounds {bounds}. Move it."
            )

    def __repr__(self) -> str:
        return f"Unknown({brief(self.guess)}{f', bounds={self.bounds}' if self.bounds else ''})"


class Eigenvalue(Unknown):
    """The parameter whose values `modes` finds: those for which the fields need not be zero.

    It may enter equations and conditions as a polynomial of degree up to four, or as 1/λ or 1/λ².

    Example:
        ```python
        parameters = {"omega": pinn.Eigenvalue()}
        ```
    """

    def __init__(self) -> None:
        super().__init__(1.0)

    @classmethod
    def at(cls, value: complex) -> "Eigenvalue":
        """As the problem of a mode has it, which may be complex."""
        found = cls()
        found.guess = numbers("An Eigenvalue", value)
        return found

    def __repr__(self) -> str:
        return "Eigenvalue()"


def limits_of(bounds: Iterable[Bounds | None], sizes: Sequence[int]) -> np.ndarray:
    """[end, output], from those of fields with so many outputs. A missing end is infinite."""
    ends = np.array([own or (None, None) for own in bounds], float).repeat(sizes, axis=0)
    return np.where(np.isnan(ends), [-np.inf, np.inf], ends).T


def check_subdomain(label: str, where: object) -> Subdomain:
    if not isinstance(where, Domain | Sketch | str):
        raise ProblemError(
            f"{label} must be a shape, such as Box(x=(0, 1), y=(0, 0.5)), or the name of a "
            f"subdomain, not {brief(where)}. A predicate has no edge to put conditions on."
        )
    return cast(Subdomain, where)  # the problem draws a sketch


def numbers(label: str, value: object) -> np.ndarray:
    """A finite array, in double precision."""
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "biufc" and not isinstance(value, int):
        raise ProblemError(f"{label} must be a number or an array of them, not {value!r}.")
    array = array.astype(complex if array.dtype.kind == "c" else float)
    if not np.isfinite(array).all():
        raise ProblemError(f"{label} is NaN or infinite. Give it a finite value.")
    return array


def _checked_law(law: Any, bounds: Bounds | None) -> Any:
    if not any(trains(law)):
        raise ProblemError(
            f"Unknown: {brief(law)} holds no floating-point array that can train. Pass an Equinox "
            "module, such as eqx.nn.MLP('scalar', 'scalar', 16, 2, jnp.tanh, key=key). A known "
            "function goes in parameters= as it is."
        )
    if bounds is not None:
        raise ProblemError(
            "Unknown: a law takes no bounds. Build them into the module, for example with "
            "final_activation=jax.nn.softplus."
        )
    return law


def _checked_bounds(label: str, bounds: Any) -> Bounds | None:
    if bounds is None:
        return None
    try:
        ends = zip(bounds, (-math.inf, math.inf), strict=True)
        lower, upper = (end if bound is None else float(bound) for bound, end in ends)
    except (TypeError, ValueError):
        lower = upper = math.nan
    if math.isnan(lower) or math.isnan(upper):
        raise ProblemError(
            f"{label}: bounds must be (lower, upper), each a number or None, not {bounds!r}."
        )
    if lower >= upper:
        raise ProblemError(f"{label}: the bounds {bounds} are empty. Put the lower one first.")
    finite = (None if math.isinf(lower) else lower, None if math.isinf(upper) else upper)
    return None if finite == (None, None) else finite
