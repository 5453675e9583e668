"""Kernels for a CPU whose manual the `operation` route reads. Its patterns are lines of assembly."""

from isamine.backends.kernels.makers.intrinsic import Processor

maker = Processor
