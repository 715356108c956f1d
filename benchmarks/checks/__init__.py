"""Untimed checks over whole corpora: coverage, soundness and dead ends."""
