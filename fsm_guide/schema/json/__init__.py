"""From the normal form of a schema to the states that spell its values."""
