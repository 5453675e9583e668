"""The kernels of NVIDIA's GPUs."""

from functools import partial

from isamine.backends.kernels.triton.inlining import Dialect
from isamine.backends.kernels.triton.maker import Maker

maker = partial(Maker, dialect=Dialect(kind="", constraint="r", end=";", without=("enable_reflect_ftz",)))
