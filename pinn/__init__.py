"""A physics-informed neural network solver that estimates its own error."""

import os
import typing

import jax

from . import nn
from .base import misnomers as _misnomers
from .base.trainable import flatten
from .checks.diagnosis import diagnose
from .classical import reference
from .errors import ConvergenceWarning, ProblemError, ProblemWarning
from .files import load
from .geometry import Ball, Box, Mesh, Polygon, Range, Time
from .low_road import loss
from .nn.wrappers import freeze
from .notation.elsewhere import at, integral
from .notation.operators import curl, d, div, dn, function, grad, hessian, laplacian
from .optimizers import LBFGS, GaussNewton, SSBroyden, Stage
from .sampling import Adaptive, QuasiRandom, Uniform
from .solution import Solution
from .solver import solve
from .statement.data import Data
from .statement.fields import Field, Unknown
from .statement.problem import Problem
from .statement.terms import (
    Boundary,
    Dirichlet,
    Equation,
    Final,
    History,
    Initial,
    Integral,
    Interface,
    Neumann,
    Penalty,
    Periodic,
    Point,
)
from .tables.interpolant import Table

if "JAX_ENABLE_X64" not in os.environ:
    jax.config.update("jax_enable_x64", True)  # so that users' own constants keep their digits

if not typing.TYPE_CHECKING:  # or a type checker would take any name for an attribute

    def __getattr__(name: str) -> typing.NoReturn:
        raise _misnomers.missing(name)


__all__ = [
    "Adaptive",
    "Ball",
    "Boundary",
    "Box",
    "ConvergenceWarning",
    "Data",
    "Dirichlet",
    "Equation",
    "Field",
    "Final",
    "GaussNewton",
    "History",
    "Initial",
    "Integral",
    "Interface",
    "LBFGS",
    "Mesh",
    "Neumann",
    "Penalty",
    "Periodic",
    "Point",
    "Polygon",
    "Problem",
    "ProblemError",
    "ProblemWarning",
    "QuasiRandom",
    "Range",
    "SSBroyden",
    "Solution",
    "Stage",
    "Table",
    "Time",
    "Uniform",
    "Unknown",
    "at",
    "curl",
    "d",
    "diagnose",
    "div",
    "dn",
    "flatten",
    "freeze",
    "function",
    "grad",
    "hessian",
    "integral",
    "laplacian",
    "load",
    "loss",
    "nn",
    "reference",
    "solve",
]
