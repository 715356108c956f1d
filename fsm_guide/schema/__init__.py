"""From a JSON Schema to its normal form."""
