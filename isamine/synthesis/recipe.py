"""`recipe.json`: how an output folder was built, so that it can be built again with a user's terms."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Literal

from isamine.corpora.target import built_in
from isamine.knowledge import files
from isamine.knowledge.entries import Record
from isamine.synthesis.schedule import Effort

PATH = Path("recipe.json")
Place = str | PathLike[str]


class Recipe(Record):
    format: Literal[1] = 1
    target: str
    manuals: tuple[Path, ...]
    only: tuple[str, ...]
    model: str
    seed: int
    effort: Effort
    answers: tuple[Path, ...]

    @classmethod
    def of(
        cls,
        target: Place,
        manuals: Sequence[Place],
        only: Sequence[str],
        model: str,
        seed: int,
        effort: Effort,
        answers: Sequence[Place] = (),
    ) -> "Recipe":
        """The recipe with every path made absolute."""
        return cls(
            target=target if isinstance(target, str) and target in built_in() else str(Path(target).absolute()),
            manuals=_absolute(manuals),
            only=tuple(only),
            model=str(Path(model).absolute()) if Path(model).is_dir() else model,
            seed=seed,
            effort=replace(effort, learn_from=_absolute(effort.learn_from)),
            answers=_absolute(answers),
        )


def _absolute(paths: Sequence[Place]) -> tuple[Path, ...]:
    return tuple(Path(path).absolute() for path in paths)


def write(out: Path, recipe: Recipe) -> None:
    files.write(out / PATH, recipe.model_dump_json(indent=1))


def read(out: Path) -> Recipe:
    return files.read(out / PATH, Recipe)
