"""Domains, and the regions of them on which terms hold."""

from .axes import Range
from .axisymmetric import Axisymmetric
from .clouds import Cloud
from .domains import Domain
from .meshes import Mesh
from .regions import Patches, Pool, Region
from .shapes import Ball, Box, Polygon, Time

__all__ = [
    "Axisymmetric",
    "Ball",
    "Box",
    "Cloud",
    "Domain",
    "Mesh",
    "Patches",
    "Polygon",
    "Pool",
    "Range",
    "Region",
    "Time",
]
