"""All that the controller knows: plain numbers about each round, and its own earlier decisions."""

import bisect
import enum
import math
from typing import Literal, NamedTuple


class Action(enum.StrEnum):
    CONTINUE = "continue"
    START = "start"
    RETREAT = "retreat"
    ADD_POINTS = "add points"
    RESCALE = "rescale"
    WEIGH_CONDITIONS = "weigh conditions"
    LIGHTEN_DATA = "lighten data"
    RESTART = "restart"
    ENRICH = "enrich"
    NEXT_STAGE = "next stage"
    MARCH = "march"
    SHORTEN = "shorten window"
    NEXT_WINDOW = "next window"
    END_MARCH = "end march"
    TIGHTEN = "tighten"
    STOP = "stop"


class Decision(NamedTuple):
    action: Action
    reason: str = ""
    amount: float = 0.0  # the number of a restart, a window's share of the time, or an excess
    status: str = ""  # of a stop
    step: int = 0


class Brief(NamedTuple):
    """What holds throughout a solve."""

    tol: float | None = None
    has_step_limit: bool = False
    marching: Literal["split", "grow"] | None = None  # a network for each window, or one for all
    restarts: int = 0  # that the spaces offer
    relaxes: bool = False  # the first restart has light conditions
    condition_weight: float = 1.0  # the usual one
    has_corners: bool = False  # re-entrant ones


class Observation(NamedTuple):
    """Of the state after one round. Sizes of residuals are norms, on points not trained on."""

    step: int
    loss: float  # NaN if the round failed
    residual: float  # of the rows that should vanish
    trained: float = math.inf  # the same on the training points
    is_at_rounding: bool = False
    is_unbalanced: bool = False  # its residual is like that of fluxes that do not add up
    weights: int = 0
    can_enrich: bool = False
    can_add_points: bool = False
    condition_weight: float = 1.0
    is_newton: bool = True
    is_last_stage: bool = True
    steps_left: float = math.inf  # in the stage
    best_error: float = math.inf  # of the best state so far, in this window if there is one
    # These are known only in rounds with an estimate.
    error: float = math.inf
    field_error: float = math.inf  # the same, without the unknowns
    bound: float = math.inf  # the least tolerance that the estimate meets
    determined_error: float = math.inf  # of the other fields, if some are undetermined
    is_biased: bool = False
    can_lighten: bool = False
    is_below_noise: bool = False  # each error that misses tol is well under its standard error
    is_negligible: bool = False  # or far under it
    scale_mismatch: float = 1.0  # the largest factor between a scale and its measured size
    value_misfit: float = 0.0  # of the given values, over the fields' scale
    # While marching, the errors above are the window's own.
    window: float = 0.0  # its share of the time
    window_tol: float = math.inf
    acceptable: float = math.inf  # as an error, if the window stalls
    is_last_window: bool = False
    total_bound: float = math.inf  # over this window and those before


NEW_PROBLEM = (Action.START, Action.MARCH, Action.SHORTEN, Action.NEXT_WINDOW, Action.END_MARCH)
NEW_PHASE = tuple(set(Action) - {Action.RETREAT, Action.ADD_POINTS})


class History(NamedTuple):
    """Decisions to continue are left out."""

    brief: Brief
    observations: tuple[Observation, ...] = ()
    decisions: tuple[Decision, ...] = ()

    @property
    def now(self) -> Observation:
        return self.observations[-1]

    @property
    def tol(self) -> float | None:
        """For the problem in training, which may be a time window."""
        return self.now.window_tol if self.now.window else self.brief.tol

    @property
    def phase(self) -> "History":
        """The rounds since the model or the loss last changed."""
        return self.since(*NEW_PHASE)

    @property
    def estimated(self) -> Observation | None:
        """The last round with an estimate, on the problem in training."""
        rounds = reversed(self.since(*NEW_PROBLEM).observations)
        return next((each for each in rounds if each.error < math.inf), None)

    def last(self, *actions: Action) -> Decision | None:
        return next((each for each in reversed(self.decisions) if each.action in actions), None)

    def made(self, *actions: Action) -> int:
        return sum(each.action in actions for each in self.decisions)

    def since(self, *actions: Action) -> "History":
        """What came after the last of these decisions; all of it if there was none."""
        return self._cut(last.step)[1] if (last := self.last(*actions)) else self

    def before(self, *actions: Action) -> "History | None":
        """As it was when the last of these decisions was made."""
        if not (last := self.last(*actions)):
            return None
        earlier = self._cut(last.step)[0]
        return earlier._replace(decisions=earlier.decisions[:-1])

    def series(self, name: str) -> list[float]:
        """One entry of the observations, without the rounds that failed."""
        return [getattr(each, name) for each in self.observations if math.isfinite(each.loss)]

    def observed(self, observation: Observation) -> "History":
        return self._replace(observations=(*self.observations, observation))

    def decided(self, decision: Decision) -> "History":
        return self._replace(decisions=(*self.decisions, decision._replace(step=self.now.step)))

    def tightened(self, tol: float, decision: Decision) -> "History":
        """In place of its stop, to go on to a smaller tolerance."""
        going = self._replace(brief=self.brief._replace(tol=tol), decisions=self.decisions[:-1])
        return going.decided(decision)

    def _cut(self, step: int) -> tuple["History", "History"]:
        i = bisect.bisect(self.observations, step, key=lambda each: each.step)
        j = bisect.bisect(self.decisions, step, key=lambda each: each.step)
        parts = (
            (self.observations[:i], self.decisions[:j]),
            (self.observations[i:], self.decisions[j:]),
        )
        return History(self.brief, *parts[0]), History(self.brief, *parts[1])
