"""How the maps of a solution's error and standard error are stored."""

from typing import Any

import numpy as np

from ...core.precision import cast
from ...core.trainable import pack
from ...estimate import ErrorMap, WindowedMap
from ...geometry import Domain
from ...results.designs import DesignMap
from ...spaces.design import design_of
from ...spaces.model import Model
from .codec import Form, Stored, require


def stored(moves: object, model: object) -> object:
    """One map, or one for each time window. The solution's own model is not stored again."""

    def one(moves: ErrorMap, span: tuple[float, float] | None = None) -> Stored:
        own = None if moves.model is model else moves.model
        parts = {"span": span, "model": own, "free": moves.free, "directions": moves.directions}
        return Stored("moves", parts)

    if isinstance(moves, WindowedMap):
        times = (part.domain.axes[part.domain.time or 0] for part in moves.parts)
        return tuple(map(one, moves.parts, ((time.lower, time.upper) for time in times)))
    return one(moves) if isinstance(moves, ErrorMap) else moves  # the writer refuses all but None


def restored(parts: Any, domain: Domain, model: Any, dtype: str) -> Any:
    if parts is None:
        return None
    if isinstance(parts, tuple):
        return WindowedMap(tuple(restored(part, domain, model, dtype) for part in parts))
    model = require(model if parts["model"] is None else cast(parts["model"], dtype), Model)
    directions = require(parts["directions"], np.ndarray)
    if directions.shape[1:] != pack(model)[0].shape or not len(directions):
        raise ValueError("its map of errors does not fit its model")
    domain = domain if parts["span"] is None else domain.during(*parts["span"])
    kind = DesignMap if design_of(model) else ErrorMap
    return kind(domain, require(parts["free"], dict), model, directions)


FORMS = [Form("moves", None, dict, dict)]  # which `restored` completes
