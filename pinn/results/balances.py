"""The budget of what an equation conserves."""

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
