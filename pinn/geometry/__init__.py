"""Domains, and the regions of them on which terms hold."""

from .domains import Box, Domain, Range, Time
from .regions import Patches, Pool, Region

__all__ = ["Box", "Domain", "Patches", "Pool", "Range", "Region", "Time"]
