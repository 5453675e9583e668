"""JSON Schemas of the files that other tools read and write, derived from the records that define them."""

import importlib
import pkgutil
from types import ModuleType
from typing import Literal, get_args

from pydantic import BaseModel, Field, JsonValue, create_model
from pydantic.json_schema import GenerateJsonSchema

from isamine.backends.isa import Isa
from isamine.corpora import target
from isamine.errors import InputError
from isamine.ingest.layout import Hints
from isamine.reports.decisions import Decisions
from isamine.reports.differences import Diff
from isamine.reports.report import Report
from isamine.verify import devices, routes

Name = Literal["report", "isa", "target", "review", "diff"]


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def schema(name: Name) -> dict[str, JsonValue]:
    """The schema of `report.json`, `isa.json`, a target file, `review.toml` or the output of `diff --json`."""
    if name not in get_args(Name):
        raise InputError(f"A schema is one of {', '.join(get_args(Name))}, not {name}.")
    records: dict[str, type[BaseModel]] = {"report": Report, "isa": Isa, "review": Decisions, "diff": Diff}
    found = (records.get(name) or _target()).model_json_schema(schema_generator=_Generator)
    return {"$schema": _Generator.schema_dialect, **found, "title": f"isamine {name}"}


def _target() -> type[BaseModel]:
    """A target file whose open tables are filled in with the settings of each route and driver."""
    manual = create_model("Manual", __base__=target.Manual, hints=(Hints, Hints()))
    return create_model(
        "Target",
        __base__=target.Contents,
        manual=(manual, Field(default_factory=manual)),
        probe=(_settings(routes, "route"), ...),
        device=(_settings(devices, "driver"), Field(default_factory=dict)),
    )


def _settings(package: ModuleType, key: str) -> object:
    """One table for each module of the package. A module names its own `Settings`, or takes any keys."""
    names = sorted(each.name for each in pkgutil.iter_modules(package.__path__))
    foreign = Field(json_schema_extra={"not": {"enum": list(names)}})
    union: object = create_model(f"plugin {key}", __config__={"extra": "allow"}, **{key: (str, foreign)})  # type: ignore[call-overload]
    for name in names:
        settings = getattr(importlib.import_module(f"{package.__name__}.{name}"), "Settings", None)
        if settings is None:
            settings = create_model(name, __config__={"extra": "allow"}, **{key: (Literal[name], ...)})  # type: ignore[call-overload]
        union = create_model(f"{name} {key}", __base__=settings) | union  # type: ignore[operator]
    return union
