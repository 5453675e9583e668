"""JSON Schemas of the files that other tools read and write, derived from the records that define them."""

import importlib
import operator
import pkgutil
from functools import reduce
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


class _Open(BaseModel, extra="allow"):
    pass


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
    manual = _table("Manual", target.Manual, hints=(Hints, Hints()))
    return _table(
        "Target",
        target.Contents,
        manual=(manual, Field(default_factory=manual)),
        probe=(_settings(routes, "route"), ...),
        device=(_settings(devices, "driver"), Field(default_factory=dict)),
    )


def _settings(package: ModuleType, key: str) -> object:
    """One table for each module of the package, and an open one for any name that a plugin may bring."""
    modules = (
        importlib.import_module(each.name) for each in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    )
    known = {each.__name__.rpartition(".")[2]: each.Settings for each in modules if hasattr(each, "Settings")}
    foreign = Field(json_schema_extra={"not": {"enum": list(known)}})
    tables = [_table(f"{name.title()}{key.title()}", settings) for name, settings in known.items()]
    return reduce(operator.or_, [*tables, _table(f"Other{key.title()}", _Open, **{key: (str, foreign)})])


def _table(name: str, base: type[BaseModel], /, **fields: tuple[object, object]) -> type[BaseModel]:
    table: type[BaseModel] = create_model(name, __base__=base, **fields)  # type: ignore[call-overload]
    return table
