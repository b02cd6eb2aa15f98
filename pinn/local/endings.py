"""Why an adaptive solve ends, and the sentences that say so."""

from ..results.verdict import REASONS
from .limits import Exhausted

Stop = tuple[str, str]  # the status, and the reason as a clause

EARLY = TimeoutError, KeyboardInterrupt, Exhausted  # what ends a solve with its last answer
OUT_OF_TIME, OUT_OF_STEPS = ("max_time", "the time ran out"), ("max_steps", "the steps ran out")
STOPPED = "stopped", "a callback asked for it"
ADVICE = {"max_time": "Raise max_time.", "max_steps": "Allow more steps."}


def stop_for(error: BaseException, place: str = "") -> Stop:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted", "it was interrupted"
    return OUT_OF_TIME if isinstance(error, TimeoutError) else ("stalled", f"{error}{place}")


def converged(error: float, tol: float) -> Stop:
    return "converged", f"the estimated error, {error:.1e}, meets {tol:g}"


def opening(status: str, reason: str, work: str = "Refining") -> str:
    """Of the message, unless the solve has converged."""
    return f"{work} stopped, since {reason}." if status == "stalled" else REASONS.get(status, "")


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))
