"""What a model wrote under a constraint: whether it is whole, and where it was overruled."""
