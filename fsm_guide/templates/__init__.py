"""Reads from a chat template how its model writes tool calls and thoughts."""
