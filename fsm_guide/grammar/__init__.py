"""Context-free grammars: from Lark or GBNF text to modules of a byte automaton."""
