"""The parts of the benchmark. Each runs alone, and returns JSON data for a file of its own."""
