"""The constraints that ship with the harness."""
