"""The parts of this package that are compiled to machine code."""
