"""Help for those who write schemas and prompts."""
