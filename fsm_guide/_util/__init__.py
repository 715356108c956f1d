"""Small helpers that every layer may use: argument checks, paths, pointers and processes."""
