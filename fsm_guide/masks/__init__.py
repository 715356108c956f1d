"""The token mask of every state, computed ahead of time."""
