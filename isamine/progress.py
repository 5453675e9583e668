"""How long-running work tells its caller where it stands."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, the steps that it has done, and the steps that it has in all."""


def silent(stage: str, done: int, total: int) -> None:
    """The progress of a caller who does not want any."""
