"""Collocation points: how many there are, and where they lie."""

from .batches import Batch, Block, Points, Sample, blocks_of
from .plan import Evidence, Plan, device_uniforms, host_uniforms, residual_evidence
from .samplers import Adaptive, QuasiRandom, Sampler, Uniform, check_sampler

__all__ = [
    "Adaptive",
    "Batch",
    "Block",
    "Evidence",
    "Plan",
    "Points",
    "QuasiRandom",
    "Sample",
    "Sampler",
    "Uniform",
    "blocks_of",
    "check_sampler",
    "device_uniforms",
    "host_uniforms",
    "residual_evidence",
]
