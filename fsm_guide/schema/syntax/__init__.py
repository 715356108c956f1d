"""Builds the automaton of a normal form, in any syntax: JSON, or a style of tool calls."""
