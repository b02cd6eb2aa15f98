"""The budget of what an equation conserves."""

from collections.abc import Sequence
from typing import NamedTuple


class Balance(NamedTuple):
    """Totals over all of the time, in the units of the equation times those of the domain."""

    enters: float
    leaves: float
    made: float  # by sources, less what sinks take
    stored: float

    @property
    def defect(self) -> float:
        return self.enters - self.leaves + self.made - self.stored

    def __repr__(self) -> str:
        entries = (f"{name}={getattr(self, name):.6g}" for name in (*self._fields, "defect"))
        return f"Balance({', '.join(entries)})"


def balance_names(rows: Sequence[str]) -> list[str]:
    """By row: its term's name, with an index if the term has several."""
    return [own + f"[{i - rows.index(own)}]" * (rows.count(own) > 1) for i, own in enumerate(rows)]
