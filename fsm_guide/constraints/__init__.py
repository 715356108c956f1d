"""What a text must look like: the kinds of constraint, and how each becomes states."""
