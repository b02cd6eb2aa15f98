"""The first discretisation of a family, or why it has none."""

import math

from ..analysis.obstacles import has_obstacles
from ..analysis.structure import Structure
from ..core.errors import ProblemError
from ..local.intake import check_intake
from ..local.limits import Unsuited
from ..local.planning import plans
from ..notation.expression import Parameter, ancestors
from ..notation.switches import JUMPS, switch_at
from ..problem.data import Data
from ..problem.fields import Eigenvalue
from ..problem.lowering.axis import stated_on_axis
from ..problem.problem import Problem
from ..problem.terms import Minimize
from ..stepping.plan import evolution_of
from ..system.checks import check_problem
from ..system.setup import set_up
from .inputs import MOST_FUNCTIONS, Draws, Inputs
from .marched import Marched
from .sampler import Sampler
from .steady import Steady

LOOSE = 1e-3  # the least tol of the first member's own solve


def first_sampler(
    problem: Problem, inputs: Inputs, first: Draws, tol: float, deadline: float
) -> Sampler:
    """Raises `Unsuited` if local networks cannot solve the first member."""
    _require_forward(problem)
    setup = set_up(problem.given(inputs.functions(first)), None, "float64")
    if any(group.fractional for group in setup.system.groups):
        raise ProblemError(
            "A RandomFunction does not go with a fractional operator. Leave one out."
        )
    if setup.problem.outputs != problem.outputs:
        raise Unsuited("its Energy has a constraint")
    _require_smooth_use(structure := setup.structure, list(first))
    if has_obstacles(structure):
        raise ProblemError("A RandomFunction does not go with an obstacle. Leave one of them out.")
    check_problem(setup)
    given, domain = (first, tol, max(tol, LOOSE), (math.inf, deadline)), problem.domain
    if (
        domain.space
        and domain.time is not None
        and structure.initial_time == domain.lower[domain.time]
    ):
        try:
            evolution = evolution_of(structure, {})
        except Unsuited:
            pass  # it may yet be solved for all of the time at once
        else:
            check_intake(evolution, tol)
            return Marched.of(evolution, *given)
    check_intake(plan := next(plans(structure, True, {})), tol)
    return Steady.of(plan, *given)


def _require_forward(problem: Problem) -> None:
    if len(problem.functions) > MOST_FUNCTIONS:
        raise ProblemError(f"A problem may have {MOST_FUNCTIONS} RandomFunctions. Leave some out.")
    obstacles = {
        "an Eigenvalue": any(isinstance(own, Eigenvalue) for own in problem.parameters.values()),
        "a field with bounds": any(field.bounds for field in problem.fields),
        "a condition on the axis": any(stated_on_axis(problem, own) for own in problem.conditions),
        "a Range": problem.ranges,
        "an Unknown": problem.unknowns or problem.laws,
        "Data": any(isinstance(term, Data) for term in problem.conditions),
        "Minimize": any(isinstance(term, Minimize) for term in problem.conditions),
    }
    for what in filter(obstacles.__getitem__, obstacles):
        raise ProblemError(f"A RandomFunction does not go with {what}. Leave one of them out.")


def _require_smooth_use(structure: Structure, names: list[str]) -> None:
    """Boxes follow the jumps of a term, so those must be the same for every member."""
    used = set[str]()
    for group in structure.system.groups:
        graph, reads = group.graph, dict[int, str]()
        for i in ancestors(graph.nodes, [*group.outputs, *(n for n, _ in graph.differentiated)]):
            source, operands, *_ = graph.nodes[i]
            if isinstance(source, Parameter) and source.name in names:
                used.add(reads.setdefault(i, source.name))
            for name in [reads[k] for k in operands if k in reads][:1]:
                reads[i] = name
                if switch_at(graph, i, JUMPS):
                    raise ProblemError(
                        f"{' or '.join(group.names)} jumps at a place that depends on the "
                        f"RandomFunction {name}. Smooth the jump, as with jnp.tanh({name} / 0.3)."
                    )
    for name in sorted(set(names) - used):
        raise ProblemError(f"No term uses the RandomFunction {name}. Use it, or leave it out.")
