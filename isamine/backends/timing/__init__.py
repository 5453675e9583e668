"""The timing model: its file, predictions from it, and its TableGen and MDL forms."""
