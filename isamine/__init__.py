"""Turns a hardware vendor's manual into a verified draft compiler backend.

The operations of the command line are importable from here. Each loads its libraries when it is first used, and
`__init__.pyi` is the one list of them.
"""

import os

import lazy_loader

# These libraries report to their makers unless told not to before they load. Worker processes inherit the setting.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", HF_XET_TELEMETRY_ENABLED="0")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
