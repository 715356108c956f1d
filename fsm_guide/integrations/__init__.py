"""Adapters for generation loops. Nothing else in the library imports them."""
