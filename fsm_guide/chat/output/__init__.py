"""The way back from a model's output to its thought, its answer and its tool calls."""
