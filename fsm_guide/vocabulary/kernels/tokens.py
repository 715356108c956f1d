"""The layout of a vocabulary's tables."""

from fsm_guide.native.kernel import Words, inline

Token = int  # A token's id.

SPECIAL = 0xFF  # No UTF-8 text holds this byte, so it can start the spelling of a special token.
SPECIAL_SIZE = 8  # Of that spelling, in which seven digits follow.
SPENT = 0xFE  # Nor this one, which no token is offered as; see LIMIT in `tables/layout.py`.

# A size table lets a mask be cut down to the tokens whose size is at most k. After its header
# come: the sizes; the largest tokens, largest first; for each k below N_ROWS, a row of the tokens
# of size at most k. From N_ROWS on, only tokens of that list are too large.
N_ROWS, LARGEST_AT, ROWS_AT, SIZES_AT = range(4)


@inline
def span_of(spans: Words, token: Token) -> tuple[int, int]:
    """Return where a token's bytes start and end in the vocabulary's data."""
    return spans[2 * token], spans[2 * token + 1]
