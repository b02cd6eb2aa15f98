"""How named sizes, and the solution for all their values, are stored."""

from collections.abc import Sequence

import jax
import numpy as np

from ...geometry import Axisymmetric, Ball, Box, Polygon, Time
from ...geometry.sketches import OPERATORS, Size, Sketch
from ...problem.fields import Field
from ...problem.problem import Problem
from ...spaces.design import Design, stacked, unstacked
from ...spaces.local import Mosaic
from ...spaces.morph import Morph
from .codec import Form, attributes, require

SHAPES = {kind.__name__: kind for kind in (Axisymmetric, Ball, Box, Polygon, Time)}


def stated_fields(problem: Problem) -> tuple[Field, ...]:
    """With the sketches of their subdomains."""
    return tuple(own if isinstance(own, Field) else Field(own) for own in problem.statement.fields)


def _sketch_parts(sketch: Sketch) -> dict[str, object]:
    make = sketch.make if isinstance(sketch.make, str) else sketch.make.__name__
    return {"make": make} | attributes("arguments", "keywords")(sketch)


def _sketch(make: str, arguments: tuple[object, ...], keywords: dict[str, object]) -> Sketch:
    kind = make if make in OPERATORS else SHAPES[make]
    return Sketch(kind, require(arguments, tuple), require(keywords, dict))


def _design_parts(design: Design) -> dict[str, object]:
    members = tuple(tuple(unstacked(own)) for own in design.members)
    rest = attributes("combination", "morph", "values", "knots", "degrees", "columns")
    return {"members": members} | rest(design)


def _design(members: Sequence[Sequence[Mosaic]], **parts: np.ndarray) -> Design:
    stacks = tuple(stacked([require(own, Mosaic) for own in each]) for each in members)
    return jax.device_put(Design(stacks, **parts))  # type: ignore[arg-type]


FORMS = [
    Form("size", Size, attributes("text"), lambda text: Size(require(text, str))),
    Form("sketch", Sketch, _sketch_parts, _sketch),
]
LAYERS = [
    Form(
        "morph",
        Morph,
        attributes("numbers", "switches", "floor", "outlines", "space", "logs"),
        Morph,
    ),
    Form("design", Design, _design_parts, _design),
]
