"""`recipe.json`: how an output folder was built, so that it can be built again with a user's terms."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from platformdirs import user_cache_path

from isamine.corpora.target import built_in
from isamine.errors import InputError
from isamine.knowledge import files
from isamine.knowledge.entries import Record
from isamine.knowledge.files import Place
from isamine.synthesis.schedule import Effort

PATH = Path("recipe.json")


class Recipe(Record):
    format: Literal[1] = 1
    target: str
    manuals: tuple[Path, ...]
    only: tuple[str, ...]
    model: str
    seed: int
    effort: Effort
    answers: tuple[Path, ...]
    skip: tuple[str, ...]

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
        skip: Collection[str] = (),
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
            skip=tuple(sorted(skip)),
        )


def _absolute(paths: Sequence[Place]) -> tuple[Path, ...]:
    return tuple(Path(path).absolute() for path in paths)


def _receipt(recipe: Recipe) -> Path:
    """A file in the user's cache that shows that the user has named this target file and this endpoint."""
    named = repr((recipe.target, recipe.effort.endpoint))
    return user_cache_path("isamine") / "recipes" / hashlib.sha256(named.encode()).hexdigest()


def _is_harmless(recipe: Recipe) -> bool:
    return recipe.target in built_in() and recipe.effort.endpoint == ""


def write(out: Path, recipe: Recipe) -> None:
    files.write(out / PATH, recipe.model_dump_json(indent=1))
    if not _is_harmless(recipe):
        files.write(_receipt(recipe), "")


def read(out: Path) -> Recipe:
    """A folder may come from anyone, so its recipe cannot by itself make us run a command or send a manual away."""
    recipe = files.read(out / PATH, Recipe)
    if not _is_harmless(recipe) and not _receipt(recipe).exists():
        endpoint = f" and the endpoint {recipe.effort.endpoint}" if recipe.effort.endpoint else ""
        raise InputError(
            f"{out} was built with the target {recipe.target}{endpoint}, which you have not named on this machine. "
            "If you trust that, run `isamine build` with it first."
        )
    return recipe
