"""What the builder and the linker tell the mask builder of each state. None of it is stored."""

from fsm_guide.native.kernel import Words, inline

# Columns of `Automaton.facts`, which has a row for each state's ordinal.
OFFSET = 0  # The state itself.
MODULE = 1
HINTS = 2  # The state's flags, and the hints below.
BASE = 3  # A state whose mask is likely to be close to this one's, or 0.
SOURCE = 4  # The builder's number for it.
N_COLUMNS = 5

CHAINED = 1 << 8  # Follows an overlay's first state, and derives its fallback from it.
OVERLAY = 1 << 9  # Comes from `Builder.text`.
LEXICAL = 1 << 10  # Comes from a character automaton, so it may resemble its neighbours.
CLONE = 1 << 11  # Its base is a called state that takes the same texts, up to its exit.
RESTING = 1 << 12  # A thread can stand here, so it needs a mask.
UNSIZED = 1 << 13  # LIMITED, with a count that has nothing to do with the lengths of tokens.
ONE_MORE = 1 << 14  # COUNTED, in a loop whose action takes one more unit, and then exits.

FOLLOW_SIZE = 8  # The words of a module's row in `Automaton.follow`: a bit for each byte.


@inline
def widen_follow(follow: Words, module: int, other: int) -> bool:
    """Let all that can follow `other` follow `module` too. Return whether any of it was new."""
    ours, theirs, grew = FOLLOW_SIZE * module, FOLLOW_SIZE * other, False
    for i in range(FOLLOW_SIZE):
        grew |= (follow[theirs + i] & ~follow[ours + i]) != 0
        follow[ours + i] |= follow[theirs + i]
    return grew
