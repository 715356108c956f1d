"""Compiling in other processes: in bulk, and in the background of a server."""
