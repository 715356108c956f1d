"""The constraint as a draft model: guesses of what a model will write next."""
