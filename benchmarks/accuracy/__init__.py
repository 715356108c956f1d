"""Whether a constraint spoils right answers: `python -m benchmarks.accuracy`."""
