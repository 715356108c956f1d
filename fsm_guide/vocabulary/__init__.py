"""Tokens as bytes, and the tables derived from them."""
