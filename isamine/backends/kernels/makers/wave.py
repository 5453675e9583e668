"""The kernels of AMD's GPUs."""

from functools import partial

from isamine.backends.kernels.triton.inlining import Dialect
from isamine.backends.kernels.triton.maker import Maker

maker = partial(Maker, dialect=Dialect(kind="v1", constraint="v", end=""))
