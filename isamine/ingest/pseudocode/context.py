"""What a route knows about a text that the text itself does not say."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Context:
    definitions: str = ""
    """Pseudocode for the helpers and constants that the manual leaves undefined."""
    pointers: tuple[tuple[str, int], ...] = ()
    """The operands that are buffers, each with the bit that its pointer addresses."""
    roles: tuple[str, ...] = ()
    """The operands in the order of an assembly statement, where the text calls them DEST, SRC1 and so on."""
    floats: bool = False
    """Whether the prose says that those operands hold floats."""
