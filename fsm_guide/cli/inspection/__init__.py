"""What an automaton looks like, and why it rejects a text."""
