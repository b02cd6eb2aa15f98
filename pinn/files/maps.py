"""How the maps of a solution's error and standard error are stored."""

from typing import Any

import numpy as np

from ..estimate.moves import Moves
from ..geometry import Domain
from ..model import Model
from ..precision import cast
from ..trainable import pack
from .codec import Form, Stored, require


def stored(moves: Any, domain: Domain, model: Any) -> Stored | None:
    """The domain and the model are left out where they are the solution's own."""
    if not isinstance(moves, Moves):
        return None
    parts = {
        "domain": None if moves.domain is domain else moves.domain,
        "model": None if moves.model is model else moves.model,
        "free": dict(moves.free),
        "directions": moves.directions,
    }
    return Stored("moves", parts)


def restored(parts: Any, domain: Domain, model: Any, dtype: str) -> Any:
    if parts is None:
        return None
    model = require(model if parts["model"] is None else cast(parts["model"], dtype), Model)
    directions = require(parts["directions"], np.ndarray)
    if directions.shape[1:] != pack(model)[0].shape or not len(directions):
        raise ValueError("its map of errors does not fit its model")
    domain = require(parts["domain"] or domain, Domain)
    return Moves(domain, require(parts["free"], dict), model, directions)


FORMS = [Form("moves", None, dict, dict)]  # which `restored` completes
