"""Turns a hardware vendor's manual into a verified draft compiler backend.

The operations of the command line are importable from here. Each loads its libraries when it is first used, and
`__init__.pyi` is the one list of them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
