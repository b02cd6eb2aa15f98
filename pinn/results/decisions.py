"""What a solve did, and why."""

from typing import NamedTuple


class Row(NamedTuple):
    step: int
    action: str
    reason: str


class Decisions(tuple[Row, ...]):
    """Rows of `step`, `action` and `reason`, which print as a table."""

    def __repr__(self) -> str:
        rows = [("step", "action", "reason"), *((f"{step:,}", *rest) for step, *rest in self)]
        steps, actions = (max(len(row[i]) for row in rows) for i in (0, 1))
        return "\n".join(f"{s:>{steps}}  {action:<{actions}}  {why}" for s, action, why in rows)
