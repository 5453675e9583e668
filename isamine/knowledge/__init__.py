"""The records, their SQLite store, and search."""
