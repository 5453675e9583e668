"""Turns a hardware vendor's manual into a verified draft compiler backend.

The operations of the command line are importable from here. Each loads its libraries when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from isamine.errors import InputError, IsamineError

if TYPE_CHECKING:
    from isamine.agent import audit, build, demo
    from isamine.backends.interpreter import Interpreter, evaluate
    from isamine.ingest.manual import ingest as ingest_manuals
    from isamine.knowledge.lookup import list_instructions, search, show

__all__ = [
    "InputError",
    "Interpreter",
    "IsamineError",
    "audit",
    "build",
    "demo",
    "evaluate",
    "ingest_manuals",
    "list_instructions",
    "search",
    "show",
]

_HOMES = {
    "agent": ("audit", "build", "demo"),
    "backends.interpreter": ("Interpreter", "evaluate"),
    "ingest.manual": ("ingest_manuals",),
    "knowledge.lookup": ("list_instructions", "search", "show"),
    "authoring.checking": ("check",),
    "authoring.proposing": ("propose",),
    "authoring.starting": ("init",),
    "synthesis.schedule": ("Effort",),
    "backends.timing.predictor": ("Predictor", "predict"),
    "reports.differences": ("diff",),
    "reports.exports": ("export",),
    "reports.reviewing": ("review", "reviews"),
    "reports.schemas": ("schema",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name.removesuffix("_manuals"))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
