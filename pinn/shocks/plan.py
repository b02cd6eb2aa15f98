"""Whether a problem is a conservation law that finite volumes can take, and what grids share."""

import dataclasses
import functools
import itertools
from collections.abc import Callable

import numpy as np

from ..analysis.structure import Structure
from ..local.limits import Unsuited
from ..local.materials import Materials, end_of
from ..local.plan import Targets
from ..local.suitability import materials_of, require_followed, require_plain
from ..notation.expression import ancestors
from ..notation.switches import JUMPS, switch_at
from .amounts import Amounts
from .conditions import Conditions
from .grid import Faces, Grid, Side
from .law import Law
from .outline import Outline
from .samples import Samples
from .spectrum import Spectrum
from .suitability import require_conservative
from .waves import Waves


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """Its parts are found on first use, and raise `Unsuited` if they cannot be."""

    structure: Structure
    targets: Targets

    @functools.cached_property
    def materials(self) -> Materials:
        structure, domain = self.structure, self.structure.problem.domain
        require_plain(structure, is_marched=True)
        sections = (group for group in structure.system.groups if group.kind == "section")
        if structure.initial_time != self.ends[0] or not all(map(end_of, sections)):
            raise Unsuited("it is not a plain initial-value problem")
        if structure.problem.unknowns or any(field.complex for field in structure.problem.fields):
            raise Unsuited("it has an unknown, or a complex field")
        if len(self.law.group.rows) != len(structure.problem.outputs) or len(domain.space) > 3:
            raise Unsuited("it has not one equation for each field")
        return materials_of(structure, {}, is_marched=True)

    @functools.cached_property
    def law(self) -> Law:
        return Law(self.structure)

    @functools.cached_property
    def outline(self) -> Outline:
        return Outline(self.materials)

    @property
    def ends(self) -> tuple[float, float]:
        domain = self.structure.problem.domain
        return float(domain.lower[self.law.time]), float(domain.upper[self.law.time])

    @functools.cached_property
    def initial(self) -> Conditions:
        groups = self.structure.system.groups
        return Conditions(self.structure, [g for g in groups if self.law.time in g.region.fixed])

    @functools.cached_property
    def boundary(self) -> Conditions:
        groups = self.structure.system.groups[1:]
        kept = [g for g in groups if g not in self.initial.groups and g.kind != "periodic"]
        return Conditions(self.structure, kept)

    def holds(self, faces: Faces) -> np.ndarray:
        """[group, face]: one where its conditions hold, if it has any on the values."""
        has_values = np.isin(range(len(self.boundary.groups)), [g for g, *_ in self.boundary.terms])
        return 1.0 * self._conditions(faces) * has_values[:, None]

    @functools.cached_property
    def open_sides(self) -> list[Side]:
        """Those of the domain's box on which no value is given."""
        return self._sides_without(self.holds)

    @functools.cached_property
    def bare_sides(self) -> list[str]:
        """Those that have no condition at all."""
        domain, space = self.materials.domain, self.materials.axes
        ends = ((space[k], sign > 0) for k, sign in self._sides_without(self._conditions))
        return [f"{domain.labels[a]} = {(domain.lower, domain.upper)[end][a]:g}" for a, end in ends]

    def _conditions(self, faces: Faces) -> np.ndarray:
        points = np.where(self.materials.is_spanned, faces.points, np.mean(self.ends))
        is_wall = np.ones(len(points), bool)
        return self.materials.conditions(points, faces.normals, is_wall, self.boundary.groups).T

    def _sides_without(self, conditions: Callable[[Faces], np.ndarray]) -> list[Side]:
        grid, found = Grid(self.outline, 1), []
        for k, sign in itertools.product(range(len(grid.counts)), (-1, 1)):
            faces = grid.faces(k, grid.is_inside)
            is_there = faces.places[k] == (sign > 0) * grid.counts[k]
            if is_there.any() and not conditions(faces)[:, is_there].any():
                found.append((k, sign))
        return found

    @functools.cached_property
    def samples(self) -> Samples:
        return Samples(self.materials, self.initial, self.boundary)

    @property
    def may_jump(self) -> bool:
        """A linear law makes no jump of its own."""
        return not self.structure.is_linear or self.may_start_with_jumps

    @functools.cached_property
    def may_start_with_jumps(self) -> bool:
        """Whether a term has a step, or the boundary values disagree with the initial ones."""
        for group in self.structure.system.groups:
            nodes = ancestors(group.graph.nodes, group.outputs)
            if any(switch_at(group.graph, node, JUMPS) for node in nodes):
                return True
        return bool(self.boundary.terms) and self.samples.may_clash

    @functools.cached_property
    def waves(self) -> Waves:
        points, states = self.samples.points, self.samples.states
        require_conservative(self.law, points, states)
        require_followed(self.structure, self.materials, self.law.written.operands)
        return Waves(self.law, Spectrum(self.law, points, states))

    @functools.cached_property
    def amounts(self) -> Amounts:
        return Amounts(self.law, self.waves, self.samples.first)

    def when(self, time: float) -> str:
        return f"{self.materials.domain.labels[self.law.time]} = {time:.6g}"
