"""Kernels for a CPU that is reached by assembly text. They differ only in what its patterns say."""

from isamine.backends.kernels.makers.intrinsic import Processor

maker = Processor
