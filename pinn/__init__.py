"""A physics-informed neural network solver that estimates its own error."""

import os
import typing

import jax

from . import nn
from .classical import reference
from .core import misnomers as _misnomers
from .core.errors import ConvergenceWarning, ProblemError, ProblemWarning
from .core.trainable import flatten
from .eigensolver import modes
from .geometry import Axisymmetric, Ball, Box, Mesh, Polygon, Range, Time
from .notation.elsewhere import at, integral
from .notation.fractional import caputo, fractional_laplacian
from .notation.operators import curl, d, div, dn, function, grad, hessian, laplacian
from .own_loop import loss
from .problem.data import Data
from .problem.fields import Eigenvalue, Field, Unknown
from .problem.problem import Problem
from .problem.random_functions import RandomFunction
from .problem.tables.interpolant import Table
from .problem.terms import (
    Boundary,
    Dirichlet,
    Energy,
    Equation,
    Final,
    History,
    Initial,
    Integral,
    Interface,
    Minimize,
    Neumann,
    Penalty,
    Periodic,
    Point,
)
from .results.goals import Goal
from .solution import Solution, load
from .solver import solve
from .spaces.wrappers import freeze
from .system.checks.diagnosis import diagnose
from .system.sampling import Adaptive, QuasiRandom, Uniform
from .training.optimizers import LBFGS, GaussNewton, SSBroyden, Stage

if "JAX_ENABLE_X64" not in os.environ:
    jax.config.update("jax_enable_x64", True)  # so that users' own constants keep their digits

if not typing.TYPE_CHECKING:  # or a type checker would take any name for an attribute

    def __getattr__(name: str) -> typing.NoReturn:
        raise _misnomers.missing(name)


__all__ = [
    "Adaptive",
    "Axisymmetric",
    "Ball",
    "Boundary",
    "Box",
    "ConvergenceWarning",
    "Data",
    "Dirichlet",
    "Eigenvalue",
    "Energy",
    "Equation",
    "Field",
    "Final",
    "GaussNewton",
    "Goal",
    "History",
    "Initial",
    "Integral",
    "Interface",
    "LBFGS",
    "Mesh",
    "Minimize",
    "Neumann",
    "Penalty",
    "Periodic",
    "Point",
    "Polygon",
    "Problem",
    "ProblemError",
    "ProblemWarning",
    "QuasiRandom",
    "RandomFunction",
    "Range",
    "SSBroyden",
    "Solution",
    "Stage",
    "Table",
    "Time",
    "Uniform",
    "Unknown",
    "at",
    "caputo",
    "curl",
    "d",
    "diagnose",
    "div",
    "dn",
    "flatten",
    "fractional_laplacian",
    "freeze",
    "function",
    "grad",
    "hessian",
    "integral",
    "laplacian",
    "load",
    "loss",
    "modes",
    "nn",
    "reference",
    "solve",
]
