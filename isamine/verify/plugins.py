"""Finds the route or the driver that a target file names."""

import importlib
import pkgutil
from importlib.metadata import entry_points
from types import ModuleType
from typing import Literal

from isamine.corpora.target import Target


def load(target: Target, table: Literal["probe", "device"], key: str, package: str) -> ModuleType:
    """A module of our package, or one that another distribution lists under the entry points `isamine.<key>s`."""
    name = getattr(target, table).get(key)
    ours = [each.name for each in pkgutil.iter_modules(importlib.import_module(package).__path__)]
    if name in ours:
        return importlib.import_module(f"{package}.{name}")
    theirs = entry_points(group=f"isamine.{key}s")
    if not isinstance(name, str) or name not in theirs.names:
        raise target.error(f"must be one of {', '.join(sorted({*ours, *theirs.names}))}", table, key)
    module: ModuleType = theirs[name].load()
    return module
