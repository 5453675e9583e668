"""XML manuals: those that are lists of records, and those that are documents."""
