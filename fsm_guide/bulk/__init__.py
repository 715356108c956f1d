"""Compiles many constraints at once, into a bundle."""
