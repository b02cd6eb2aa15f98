"""A physics-informed neural network solver that estimates its own error."""

import os

import jax

if "JAX_ENABLE_X64" not in os.environ:
    jax.config.update("jax_enable_x64", True)  # so that users' own constants keep their digits

from . import nn
from .errors import ConvergenceWarning, ProblemError, ProblemWarning
from .fields import Field, Unknown
from .geometry import Box, Time
from .nn.wrappers import freeze
from .notation.operators import curl, d, div, dn, function, grad, hessian, laplacian
from .problem import Problem
from .sampling import Adaptive, QuasiRandom, Uniform
from .terms import Boundary, Data, Dirichlet, Equation, Final, Initial, Neumann, Periodic, Point
from .trainable import flatten
