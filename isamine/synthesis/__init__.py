"""The proposers of semantics."""
