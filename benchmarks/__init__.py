"""The comparison harness and the corpus-wide checks. See docs/benchmarks.md."""
