"""Domains, and the regions of them on which terms hold."""

from .clouds import Cloud
from .domains import Box, Domain, Range, Time
from .meshes import Mesh
from .regions import Patches, Pool, Region
from .shapes import Ball, Polygon

__all__ = [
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
