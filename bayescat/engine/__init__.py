"""Turns a step, written once in PyTensor, into a scan and into a fused native kernel.

It knows no particular model. `docs/architecture.md` follows a step through these files.
"""

from bayescat.engine.batch import Batch
from bayescat.engine.program import Program, SlowModelWarning
from bayescat.engine.sequences import Sequences
from bayescat.engine.step import StepData, Tensor

__all__ = ["Batch", "Program", "Sequences", "SlowModelWarning", "StepData", "Tensor"]
