"""From a manual's files to entries, and from pseudocode to terms."""
