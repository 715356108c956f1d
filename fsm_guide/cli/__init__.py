"""The `fsm-guide` command: one module for each sub-command."""
