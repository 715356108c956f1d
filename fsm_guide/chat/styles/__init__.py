"""The ways other than JSON in which models write the arguments of a call."""
