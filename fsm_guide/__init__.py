"""Constrained decoding by table lookup."""
