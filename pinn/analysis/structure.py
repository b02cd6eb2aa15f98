"""The facts about a problem that a solve goes by. Each is found once, on first use."""

import dataclasses
from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np

from ..core.precision import precision
from ..notation.formula import Formula
from ..problem.laws import turned
from ..problem.lowering import System, lower
from ..problem.problem import Problem
from . import evolution, freedom, narrows
from .exact import exact_formulas
from .probe import Probe, Response
from .saddles import Saddle, saddle_of
from .scales import Scales, find_scales
from .search import Features


@dataclasses.dataclass(frozen=True, eq=False)
class Structure:
    """Some facts are read from the lowered terms, and the rest from their slopes by made-up jets.

    The slopes are taken at 512 points of each region, so they miss what a term does elsewhere, or
    only for fields far from the typical size.
    """

    problem: Problem
    periodic_by_design: Collection[str]  # the fields whose networks need no periodic condition
    system: System  # in the precision of the solve
    probe: Probe  # in float64
    scales: Scales  # as they seem before any training
    formulas: dict[str, Formula]  # by field, of its exact conditions
    amplitude: float = 1.0  # of the jets that give the `responses`, over the typical size

    @classmethod
    def of(cls, problem: Problem, periodic_by_design: Collection[str], dtype: str) -> "Structure":
        with precision("float64"):
            system, formulas = lower(problem, periodic_by_design), exact_formulas(problem)
        probe = Probe(problem, system.groups + system.guesses)
        if dtype != "float64":
            with precision(dtype):
                system = lower(problem, periodic_by_design)
        found = cls(problem, periodic_by_design, system, probe, find_scales(probe), formulas)
        if found._rests_at(found.scales.offset) and len(found.features.lower):
            scales = narrows.scales_of(probe, found.features, found.scales.offset)
            return dataclasses.replace(found, scales=scales)
        return found

    def paced(self, pace: float) -> "Structure":
        """With the scales of fields that vary so many times over the domain."""
        probe = Probe(self.problem, self.probe.groups, pace)
        return dataclasses.replace(self, probe=probe, scales=find_scales(probe))

    def varied_parameters(self, step: float) -> dict[str, Any]:
        """With the unknowns off their guesses, since a guess of zero can hide a whole term."""
        values, sizes = self.problem.values, self.scales.unknowns
        moved = {name: np.asarray(values[name] + step * size) for name, size in sizes.items()}
        return values | moved | {name: turned(law, step) for name, law in self.problem.laws.items()}

    @cached_property
    def responses(self) -> list[Response]:
        """Of each group, to jets of the typical size."""
        jets = self.probe.jets(self.scales.offset, self.amplitude * self.scales.scale)
        return self.probe(jets, self.varied_parameters(0.3))

    def usual_sizes(self, g: int) -> np.ndarray:
        """By row of a group: how much jets of the typical size change it, or else one."""
        slopes = self.responses[g].by_jet * self.probe.reach(
            self.probe.groups[g], self.scales.scale
        )
        sizes = np.sqrt(np.nan_to_num(slopes**2).sum(axis=(2, 3, 4)).mean(axis=0))
        return np.where(sizes > 0, sizes, 1)

    @cached_property
    def orders(self) -> list[np.ndarray]:
        """For each group, [row, output, axis]: the highest derivative that the row's term takes."""
        return [group.orders(self.problem) for group in self.system.groups]

    @cached_property
    def is_linear(self) -> bool:
        if self.problem.unknowns or self.problem.laws:
            return False
        # A small load may grow into a large solution, as in buckling.
        offset, scale, values = self.scales.offset, self.scales.scale, self.problem.values
        trials = (self.probe(self.probe.jets(offset + scale, k * scale), values) for k in (7, 1e12))
        pairs = (pair for each in trials for pair in zip(self.responses, each, strict=True))
        return all(np.allclose(a.by_jet, b.by_jet, rtol=1e-9, atol=0) for a, b in pairs)

    @cached_property
    def is_homogeneous(self) -> bool:
        """Whether fields that are zero satisfy every term."""
        return self._rests_at(0 * self.scales.offset) and not len(self.features.lower)

    def _rests_at(self, levels: np.ndarray) -> bool:
        """Whether constant fields satisfy every term, at the probe's points."""
        responses = self.probe(self.probe.jets(levels, 0 * levels), self.problem.values)
        return not any(each.residual.any() for each in responses[: len(self.system.groups)])

    @property
    def has_fitted_terms(self) -> bool:
        return any(group.kind in ("data", "penalty") for group in self.system.groups)

    @property
    def has_reentrant_corners(self) -> bool:
        return not self.problem.domain.is_box and len(self.problem.domain.body.corners) > 0

    @cached_property
    def features(self) -> Features:
        """The narrow ones, of every term."""
        return narrows.features_of(self.problem, self.probe.groups[: len(self.system.groups)])

    @cached_property
    def saddles(self) -> list[Saddle]:
        """For each group of equations."""
        return list(map(saddle_of, self.system.equations, self.responses))

    @cached_property
    def multipliers(self) -> np.ndarray:
        """By output: whether it is one, as the pressure of an incompressible flow is."""
        none = np.zeros(len(self.problem.outputs), bool)
        return np.any([none, *(own.multipliers for own in self.saddles)], axis=0)

    @cached_property
    def gauges(self) -> tuple[int, ...]:
        """The groups of `Point`s that do nothing but fix the level of a multiplier."""
        return freedom.gauges(self.system, self.responses, self.multipliers)

    @cached_property
    def free_parts(self) -> dict[int, str]:
        """By output, what can be added to it without any residual changing."""
        return freedom.free_parts(self.system, self.responses)

    @property
    def free_fields(self) -> dict[str, str]:
        """The same, by field."""
        free, named = self.free_parts, self.problem.columns.items()
        return {name: free[i] for name, own in named for i in own.ravel().tolist() if i in free}

    @cached_property
    def free_slopes(self) -> list[str]:
        """The fields in a linear change that no term notices, such as a rigid rotation."""
        return freedom.free_slopes(self.system, self.probe, self.responses, self.scales.scale)

    @cached_property
    def has_free_corner(self) -> bool:
        return freedom.has_free_corner(self.system, self.responses)

    @cached_property
    def bare_parts(self) -> list[str]:
        """The named parts of the boundary on which no condition holds."""
        return freedom.bare_parts(self.system)

    @cached_property
    def bare_order(self) -> int:
        """The equations' highest order across a wall that is short of conditions, or zero."""
        return freedom.bare_order(self.system, self.orders)

    @cached_property
    def initial_time(self) -> float | None:
        """Where marching would start; None unless this is an initial-value problem."""
        return None if self.has_fitted_terms else evolution.initial_time(self.system)

    @cached_property
    def time_orders(self) -> dict[str, int]:
        """For each field, how many of its value and rates a time window hands to the next."""
        return evolution.time_orders(self.system, self.orders)

    @cached_property
    def is_markovian(self) -> bool:
        """Whether a time window needs nothing but the state at the end of the one before."""
        is_marchable = self.initial_time is not None and any(self.time_orders.values())
        return is_marchable and evolution.is_markovian(self.system)

    @cached_property
    def is_diffusive(self) -> bool:
        return evolution.is_diffusive(self.system, self.responses)
