"""JSON as a syntax: its scalars, its keys and its whitespace."""
