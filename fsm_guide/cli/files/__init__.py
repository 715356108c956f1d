"""Constraint files as people save them. Keys are never reordered, and nothing is guessed."""

from fsm_guide.cli.files.text import read_grammar, read_regex, read_text

__all__ = ["read_grammar", "read_regex", "read_text"]
