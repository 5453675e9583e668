"""A local language model, run through transformers with its output held to a grammar."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from platformdirs import user_cache_path

from isamine.errors import InputError
from isamine.progress import Progress, silent

if TYPE_CHECKING:
    from isamine.synthesis.decoding import Decoder

MODEL_VARIABLE = "ISAMINE_MODEL"
DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
DEMO_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

Message = dict[str, str]


@dataclass(frozen=True)
class Question:
    messages: tuple[Message, ...]
    grammar: str
    """What the answer must match, in Lark's notation."""


class LanguageModel(Protocol):
    @property
    def name(self) -> str: ...

    def answer(self, questions: Sequence[Question]) -> list[str]:
        """One answer for each question. It is text to be parsed, and is trusted no further."""


class LocalModel:
    """A hub name or a folder. Its weights load only when a question is not in the user's cache of answers."""

    def __init__(self, name: str, progress: Progress = silent) -> None:
        self.name, self.progress = name, progress

    def answer(self, questions: Sequence[Question]) -> list[str]:
        folder = user_cache_path("isamine") / "answers"
        folder.mkdir(parents=True, exist_ok=True)
        files = [folder / hashlib.sha256(repr((self._version, each)).encode()).hexdigest()[:32] for each in questions]
        missing = {file: question for file, question in zip(files, questions, strict=True) if not file.exists()}
        if missing:
            self.progress("Asking the language model", 0, len(missing))
            for done, (number, text) in enumerate(self._decoder.answers(list(missing.values())), 1):
                unfinished = folder / f"{os.getpid()}.tmp"
                unfinished.write_text(text, encoding="utf-8")
                unfinished.replace(list(missing)[number])
                self.progress("Asking the language model", done, len(missing))
        return [file.read_text(encoding="utf-8") for file in files]

    @cached_property
    def _version(self) -> object:
        """A folder's files can change under one name."""
        folder = Path(self.name)
        return sorted((str(file.resolve()), file.stat().st_mtime_ns) for file in folder.glob("*")) or self.name

    @cached_property
    def _decoder(self) -> "Decoder":
        # Threads that spin while they wait are many times slower as soon as anything else wants a core.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        from isamine.synthesis.decoding import Decoder

        try:
            return Decoder(self.name)
        except Exception as error:  # The hub, the tokenizer and torch share no narrower class.
            cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
            raise InputError(
                f"The language model {self.name} cannot be loaded ({cause}). "
                f"Give the hub name or the folder of a chat model with --model or in {MODEL_VARIABLE}."
            ) from error


def chosen_model(name: str | None, default: str = DEFAULT_MODEL) -> str:
    return name or os.environ.get(MODEL_VARIABLE) or default
