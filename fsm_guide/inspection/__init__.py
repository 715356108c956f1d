"""What an index allows, for people: why it refuses a text, and texts that it takes."""
