"""Token budgets: guides that always keep a way to finish in time."""
