"""The space of a module or a factory that the user passed."""

import dataclasses
from typing import Any, Literal

import jax
import numpy as np

from ..core.errors import ProblemError
from .fusion import fused_form
from .space import Network, Space
from .wrappers import Physical, is_module


@dataclasses.dataclass(frozen=True, eq=False)
class Given(Space):
    """The solver trains its weights, and changes nothing else."""

    source: Any  # a module, a factory `(in_size, out_size, key)`, or `Physical` of either

    def __post_init__(self) -> None:
        inner = self.source.network if isinstance(self.source, Physical) else self.source
        if not (callable(inner) or isinstance(inner, Space)) or isinstance(inner, type):
            raise ProblemError(
                f"network: {inner!r} is neither a module nor a factory (in_size, out_size, key). "
                "Pass, for example, pinn.nn.MLP(width=32)."
            )

    def build(self, in_size: int, out_size: int, random: np.random.Generator) -> Network:
        source = self.source
        if isinstance(source, Physical):
            return Physical(Given(source.network).build(in_size, out_size, random))
        if isinstance(source, Space):
            return source.build(in_size, out_size, random)
        if is_module(source):
            return source
        try:
            return source(in_size, out_size, jax.random.key(random.integers(2**31)))
        except TypeError as error:
            raise ProblemError(
                f"network: calling it as a factory (in_size, out_size, key) failed: {error}. "
                "Pass a factory with those arguments, or an Equinox module."
            ) from error

    @property
    def holds_conditions(self) -> Literal["no", "maybe", "likely"]:
        if isinstance(self.source, Physical):
            return "likely"
        return "no" if fused_form(self.source) else "maybe"
