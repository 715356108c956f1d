"""Compiled indexes, their guides and their files."""
