"""The compiler: from MLIR to the instructions that a build has patterns for."""
