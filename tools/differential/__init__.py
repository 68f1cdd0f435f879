"""Compares heddle's arithmetic with a GPU's. docs/internals/instructions.md says how."""
