"""Languages over Unicode code points: sets, automata and regular expressions."""
