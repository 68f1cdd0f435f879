"""Compares heddle's arithmetic with a GPU's. docs/instructions.md says how."""
