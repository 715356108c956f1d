"""What chat models write: tool calls, tags and reasoning, and the requests that ask for them."""
