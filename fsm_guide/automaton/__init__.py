"""Byte automata: modules, calls and guards, with no vocabulary involved."""
