"""Finds the route or the driver that a target file names."""

import importlib
import pkgutil
from types import ModuleType
from typing import Literal

from isamine.corpora.target import Target


def load(target: Target, table: Literal["probe", "device"], key: str, package: str) -> ModuleType:
    """A module of our package, or one that another distribution lists under the entry points `isamine.<key>s`."""
    name = getattr(target, table).get(key)
    ours = _modules(package)
    if name in ours:
        return importlib.import_module(f"{package}.{name}")
    from importlib.metadata import entry_points

    theirs = entry_points(group=f"isamine.{key}s")
    if not isinstance(name, str) or name not in theirs.names:
        raise target.error(f"must be one of {', '.join(sorted({*ours, *theirs.names}))}", table, key)
    module: ModuleType = theirs[name].load()
    return module


def of_route(target: Target, package: str) -> ModuleType | None:
    """The module of a package that has the name of the target's route, if there is one."""
    route = target.probe.get("route")
    return importlib.import_module(f"{package}.{route}") if route in _modules(package) else None


def _modules(package: str) -> list[str]:
    return [each.name for each in pkgutil.iter_modules(importlib.import_module(package).__path__)]
