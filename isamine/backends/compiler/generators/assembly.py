"""Code for a CPU that is reached by assembly text. It is C too, and differs only in what its patterns say."""

from isamine.backends.compiler.generators.intrinsic import Native

generator = Native
