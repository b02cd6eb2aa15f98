"""The linearised residuals of a Gauss–Newton step, in the cheapest form that fits in memory."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np

from ...core import least_squares
from ...core.devices import on_cpu
from ...core.errors import ProblemError

MOST_WEIGHTS = 200_000


class Room(NamedTuple):
    side: int  # of a matrix to factor
    kept: int  # entries of a Jacobian that is kept to save differentiating again
    entries: int  # of one that the kernel form cannot do without
    sketch: int  # columns


def room() -> Room:
    return Room(12_000, 2**24, 2**28, 3000) if on_cpu() else Room(20_000, 2**28, 2**30, 10_000)


def check_size(weights: int) -> None:
    if weights > MOST_WEIGHTS:
        raise ProblemError(
            f"GaussNewton: the limit is {MOST_WEIGHTS:,} weights, and the network has {weights:,}. "
            "Use a smaller network, or optimizer=pinn.LBFGS() or an Optax optimiser."
        )


def form_for(rows: int, weights: int) -> str:
    """Forming and factoring a matrix cost least on the smaller side of J."""
    if rows < weights and rows <= room().side and rows * weights <= room().entries:
        return "kernel"
    return "gram" if weights <= room().side else "sketch"


@functools.partial(
    jax.tree_util.register_dataclass,
    data_fields=["matrix", "pieces", "signs"],
    meta_fields=["form"],
)
@dataclasses.dataclass(frozen=True)
class Tangent:
    """A change of the weights is `expand` of some coefficients, on which the `matrix` acts.

    gram: JᵀJ, and the coefficients are the change itself.
    kernel: JJᵀ, and they weigh the rows of J.
    sketch: as gram, but each moves a group of weights, with random signs (a count sketch).
    """

    form: str
    matrix: Any
    pieces: list[Any]  # of J; none if it is too large to keep
    signs: Any = None

    @classmethod
    def of(
        cls, pieces: Iterable[Any], rows: int, weights: int, random: np.random.Generator
    ) -> "Tangent":
        form = form_for(rows, weights)
        kept = list(pieces) if form == "kernel" or rows * weights <= room().kept else []
        if form == "kernel":
            return cls(form, least_squares.kernel(kept), kept)
        if form == "gram":
            return cls(form, least_squares.gram(kept or pieces), kept)
        signs = random.choice(np.array([-1, 1], "int8"), weights)
        matrix = least_squares.gram(_folded(piece, signs) for piece in kept or pieces)
        return cls(form, matrix, kept, signs)

    def reduce(self, rows: Any, pull: Callable[[Any], Any]) -> Any:
        """The right-hand side for these residuals. `pull` applies Jᵀ."""
        if self.form == "kernel":
            return rows.ravel()
        return pull(rows) if self.form == "gram" else _folded(pull(rows), self.signs)

    def expand(self, coefficients: Any, pull: Callable[[Any], Any]) -> Any:
        if self.form == "kernel":
            return pull(coefficients.reshape(len(self.pieces), *self.pieces[0].shape[:-1]))
        if self.form == "gram":
            return coefficients
        return coefficients[np.arange(len(self.signs)) % len(coefficients)] * self.signs


def _folded(array: Any, signs: Any) -> Any:
    """Sums every so many columns, signed."""
    xp, size = array.__array_namespace__(), room().sketch
    signed = array * signs
    whole = len(signs) // size * size
    total = signed[..., :whole].reshape(*array.shape[:-1], -1, size).sum(axis=-2)
    rest = len(signs) - whole
    return xp.concatenate([total[..., :rest] + signed[..., whole:], total[..., rest:]], axis=-1)
