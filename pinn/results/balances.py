"""The budget of what an equation conserves."""

from collections.abc import Sequence
from typing import NamedTuple


class Balance(NamedTuple):
    """The budget of what one equation conserves, as totals over the domain and all of the time.

    Its units are those of the equation times those of the domain, so a steady
    `div(k * grad(T)) + q` balances watts.

    Attributes:
        enters: What flows in through the walls and interfaces.
        leaves: What flows out through them.
        made: What sources supply, less what sinks take.
        stored: The content at the end, less that at the start.
    """

    enters: float
    leaves: float
    made: float  # by sources, less what sinks take
    stored: float

    @property
    def defect(self) -> float:
        """`enters - leaves + made - stored`, which is zero for the exact solution."""
        return self.enters - self.leaves + self.made - self.stored

    def __repr__(self) -> str:
        entries = (f"{name}={getattr(self, name):.6g}" for name in (*self._fields, "defect"))
        return f"Balance({', '.join(entries)})"


def balance_names(rows: Sequence[str]) -> list[str]:
    """By row: its term's name, with an index if the term has several."""
    return [own + f"[{i - rows.index(own)}]" * (rows.count(own) > 1) for i, own in enumerate(rows)]
