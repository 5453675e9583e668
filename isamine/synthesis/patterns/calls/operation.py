"""The `operation` route reads its manual in another way, but writes its statements as the assembly route does."""

from isamine.synthesis.patterns.calls.assembly import offer

__all__ = ["offer"]
