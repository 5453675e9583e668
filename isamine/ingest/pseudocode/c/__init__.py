"""C as manuals write it: its preprocessor, declarations and statements, and the storage that they act on."""
