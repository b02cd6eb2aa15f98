"""The rows that local networks take of a problem."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np

from ..analysis.freedom import free_parts
from ..analysis.structure import Structure
from ..notation.expression import Expression
from ..problem.fields import limits_of
from ..problem.lowering import Layout
from ..problem.problem import Problem
from ..results.goals import Target
from .elimination import Elimination
from .evolving import Evolving
from .fit import Fit
from .flow import Flow
from .forms import Form
from .materials import end_of
from .pointwise import Pointwise
from .suitability import (
    principal_part,
)
from .weak import Weak

Targets = Mapping[str, Target]


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    whole: Structure  # of the user's problem
    structure: Structure  # of the problem that is solved
    form: Form
    fit: Fit
    targets: Targets  # lowered for the problem that is solved
    points: tuple[int, ...] = ()  # the groups of `Point`s that are among the form's own rows
    elimination: Elimination | None = None
    obstacles: Sequence[Expression] = ()  # by material, the `branches` of its equations
    fits_levels: bool = False  # of any fields that the rows leave free, as it does a pressure's

    @property
    def problem(self) -> Problem:
        return self.whole.problem

    @property
    def solved(self) -> np.ndarray:
        """Whether each of the user's outputs is solved for, and not computed from the others."""
        every = np.ones(len(self.problem.outputs), bool)
        return ~self.elimination.outputs if self.elimination else every

    @property
    def sources(self) -> np.ndarray:
        """For each of the user's outputs, one that is solved for in the same cells."""
        return np.cumsum(self.solved).clip(1) - 1

    @functools.cached_property
    def definitions(self) -> Expression:
        assert self.elimination
        return self.elimination.definitions(self.structure.problem)

    @functools.cached_property
    def limits(self) -> np.ndarray:
        """[end, output]: at which the user's outputs are cut off."""
        fields = self.problem.fields
        return limits_of((f.bounds for f in fields), [f.size for f in fields])

    @property
    def has_waves(self) -> bool:
        return isinstance(self.form, Evolving) and bool(self.form.rates.max() > 1)

    @property
    def is_flow(self) -> bool:
        return isinstance(self.form, Flow)

    @property
    def has_branches(self) -> bool:
        """Whether it may have several solutions, of which stability tells the physical ones."""
        is_plain = type(self.form) in (Weak, Flow) and not any(
            f.complex for f in self.problem.fields
        )
        return is_plain and not (
            self.structure.is_linear or self.problem.unknowns or self.obstacles
        )

    @functools.cached_property
    def capacities(self) -> np.ndarray:
        """[material, row, output]: slopes by a rate of change that would make fields diffuse."""
        outputs = self.form.materials.outputs
        found = np.zeros((len(outputs), *[len(self.structure.problem.outputs)] * 2))
        for g, own in enumerate(outputs):
            top, symbols = principal_part(self.structure, g, own)
            found[g][np.ix_(own, own)] = (-1) ** (top // 2) * np.median(
                symbols.mean(axis=1), axis=0
            )
        return found

    @property
    def rest(self) -> np.ndarray:
        """By output: no velocity, and the usual levels of the others."""
        velocities = np.any([own.velocities for own in self.structure.saddles], axis=0)
        return np.where(velocities, 0, self.structure.scales.offset)

    @property
    def pressures(self) -> list[str]:
        """The fields that are multipliers."""
        return [n for n, own in self.problem.columns.items() if self.whole.multipliers[own].any()]

    @functools.cached_property
    def floating(self) -> np.ndarray:
        """By output: whether it is a pressure whose level the rows leave free, or to the fit."""
        structure, listed = self.structure, listed_groups(self.structure)
        if not (self.is_flow or self.fits_levels):
            return np.zeros_like(structure.multipliers)
        free = free_parts(structure.system, structure.responses, set(listed) - set(self.points))
        is_free = np.isin(range(len(structure.multipliers)), list(free))
        return is_free & (structure.multipliers | self.fits_levels)

    def form_at(self, positions: np.ndarray) -> Form:
        """With these values of the unknowns."""
        if not len(positions):
            return self.form
        values = self.problem.values | self.fit.values(positions)
        return dataclasses.replace(self.form, pointwise=Pointwise(Layout.of(self.problem), values))


def listed_groups(structure: Structure) -> tuple[int, ...]:
    """The groups that hold at listed points, inside the domain or on it."""
    groups = enumerate(structure.system.groups)
    return tuple(g for g, own in groups if own.kind in ("data", "section") and end_of(own) is None)
