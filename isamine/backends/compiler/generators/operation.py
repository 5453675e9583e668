"""Code for a CPU whose manual the `operation` route reads. Its patterns are lines of assembly."""

from isamine.backends.compiler.generators.intrinsic import Native

generator = Native
