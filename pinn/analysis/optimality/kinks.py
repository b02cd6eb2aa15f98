"""A kink in an energy or a cost, at which its slope jumps.

The fields tend to rest on it, where they meet no equation. No residual sees the jump of a flux.
"""

from collections.abc import Collection, Sequence

from ...core.errors import ProblemError
from ...notation.expression import Constant, Node, ancestors
from ...notation.switches import KINKS
from .variation import Integrand


def require_continuous_slope(integrand: Integrand, fields: Collection[str]) -> None:
    """A kink may be raised to a power where it is zero, or guard a logarithm or a division."""
    nodes, written = integrand.graph.nodes, integrand.written()
    for i in written:
        if _name(nodes[i]) not in KINKS or not any(
            name in fields for name, _ in integrand.reads([i])
        ):
            continue
        users = [nodes[j] for j in written if i in nodes[j].inputs]
        powers = [_power(nodes, i, user) for user in users]
        is_zero = _name(nodes[i]) == "abs" or any(_value(nodes, j) == 0 for j in nodes[i].inputs)
        if not (powers and (min(powers) <= 0 or is_zero and min(powers) > 1)):
            raise ProblemError(
                f"{integrand.name} has a kink, at which its slope would jump. Square it, "
                "as in jnp.maximum(g, 0)**2, or round it off, as in jnp.sqrt(g**2 + 1e-4)."
            )


def _power(nodes: Sequence[Node], i: int, user: Node) -> float:
    """To which a user raises a node. A logarithm counts as zero."""
    match _name(user):
        case "integer_pow":
            return float(getattr(user.source, "params", {})["y"])
        case "pow" if user.inputs[0] == i:
            return 2.0 if (power := _value(nodes, user.inputs[1])) is None else power
        case "square" | "mul" if set(user.inputs) <= {i, *nodes[i].inputs}:
            return 2.0 if all(_value(nodes, j) is None for j in user.inputs) else 1.0
        case "log" | "rsqrt" | "div" if user.inputs[-1] == i:
            return 0.0
    return 1.0


def _value(nodes: Sequence[Node], i: int) -> float | None:
    """Of a number that was only converted or spread."""
    leaf, *moves = (nodes[j] for j in ancestors(nodes, [i]))
    is_moved = all(_name(own) in ("convert_element_type", "broadcast_in_dim") for own in moves)
    return float(leaf.value.real.max()) if is_moved and isinstance(leaf.source, Constant) else None


def _name(node: Node) -> str:
    return getattr(node.source, "name", "")
