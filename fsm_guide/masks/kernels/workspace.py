"""The tables that computing masks works in."""

from fsm_guide.automaton.kernels import facts
from fsm_guide.native.bits import get_bit, lowest_bit
from fsm_guide.native.kernel import Bytes, Halves, Longs, Words, inline, subroutine
from fsm_guide.runtime.kernels.records import EFFORT
from fsm_guide.tables.layout import State, ordinal
from fsm_guide.tables.pools import Tables
from fsm_guide.vocabulary.kernels.tokens import Token

NEW, WAITING, DONE = range(3)  # A state's progress. It waits while its base is given a mask.
GROUP_STRIDE = 16  # A set's summary has a multiple of this many words, which are tested at once.
POOL, BLOB_SLOTS = 1, 2  # The tables that can run short.


class Workspace(Tables):
    """An index in the making. Its `pool` has room to spare, and its `code` is being filled in."""

    trie: Words  # These three are as in `Trie`.
    same_bytes: Words
    weights: Words
    preorder: Words  # These four are as in `preorder.py`.
    ranked: Words
    byte_sets: Longs
    positions: Words
    plain_words: Words  # Two sets of ranks: tokens whose letters are all a to z, or all ASCII.
    spelt: Words  # A row of all the tokens in the trie.
    facts: Words  # These two are as in `Automaton`.
    follow: Words
    given: Words  # [the builder's state] -> its mask in a shared pool, or 0

    # The order of work.
    progress: Bytes  # [ordinal]
    waiting: Words  # A stack of ordinals. Each waits for the one above it.
    n_waiting: int
    n_started: int  # The states below this ordinal have been on that stack.
    follow_at: int  # Where in `follow` the bytes are that can follow the current state's module.
    has_follow: int  # Whether there are any.
    shortage: int  # The table that was too small, or 0.

    # What the current state allows. A set of tokens is a row, then a summary: a bit for each
    # of its words that has been touched. Between two states, both sets are empty.
    static: Words  # The tokens on which the state differs from its base, or all that it allows.
    dynamic: Words  # The tokens that depend on registers or callers.
    dynamic_changed: int  # Whether those may differ from the base's.
    drained: Words  # A set's tokens, in order.
    parts: Words  # As in a mask.
    marks: Words  # One set of ranks: the static ones, and `n_mark_words` later the dynamic ones.
    n_mark_words: int  # A multiple of 32.

    # Scratch, which needs no clearing.
    arena: Words
    stack: Words  # For `explore` and `scan`.
    outer_stack: Words  # For the walks that call `explore`.
    alike_stack: Words
    chain: Words  # [token] -> the next token of its part or its probe's node, or NO_TOKEN
    first_tokens: Words  # [part] -> the head of that list
    changes: Words  # The tokens on which a limited state differs from its base.
    draft: Words  # A probe, as a linked trie. It has room for every byte of every token.
    proxies: Words
    listed: Words  # The states that a byte is offered to.
    queue: Words  # Pairs of subsets that are being compared.
    misses: Words  # The memos that the current scan has not found.

    # What has been stored or found out. The tables of slots start as zeros.
    pool_top: int
    blob_slots: Words
    n_blobs: int
    lists: Words  # Lists of tokens that have been made into probes.
    lists_top: int
    list_slots: Words
    n_lists: int
    pairs: Words  # Pairs of states that have been compared.
    n_pairs: int
    lookalikes: Words  # States that have a mask, by their looks.
    prototypes: Words  # [prototype, word]
    prototype_rows: Words
    histograms: Words  # [prototype, block]
    n_prototypes: int
    traits: Words  # See `letters.py`. It is empty if some callers are not in the code.
    has_traits: int

    # What scans have found out. When one of these tables is full, all are emptied.
    subsets: Words
    n_subsets: int
    moves: Halves  # [subset, byte] -> subset
    loops: Longs  # [subset] -> byte classes such that all texts of them are static
    subset_arena: Words
    subset_arena_top: int
    subset_arena_peak: int  # The highest top at which subsets were ever forgotten.
    subset_keys: Words
    subset_keys_top: int
    subset_slots: Words
    classes: Words
    memos: Words
    memos_top: int
    memo_slots: Words
    n_memos: int
    visited: Longs  # Pairs of subsets, each below the number of the comparison that has met it.
    n_comparisons: int
    highest_count: int  # See `lazy_dfa.py`; 0 until it is known.

    # Counters, which bound the work, and show whether the heuristics work.
    effort: int  # In units of about 10 ns.
    max_effort: int  # Past it, every walk gives up, and leaves the workspace unfit for use.
    n_full_walks: int  # The states that had neither a base nor a scan.


@inline
def fact(work: Workspace, state: State, column: int) -> int:
    """Return one of the things that the linker has noted of a state."""
    return work.facts[ordinal(work.code, state) * facts.N_COLUMNS + column]


@inline
def set_base(work: Workspace, state: State, base: State) -> None:
    work.facts[ordinal(work.code, state) * facts.N_COLUMNS + facts.BASE] = base


@inline
def count_steps(work: Workspace, arena: Words) -> None:
    """Move the effort of an arena's steps to the workspace's count."""
    work.effort += (arena[EFFORT] & 0xFFFFFFFF) // 8
    arena[EFFORT] = 0


@inline
def follows(work: Workspace, byte: int) -> bool:
    """Return whether the byte can come after the current state's module."""
    return get_bit(work.follow, work.follow_at, byte) != 0


@inline
def toggle(tokens: Words, n_words: int, token: Token) -> None:
    """Add a token to a set, or take it out."""
    tokens[token >> 5] ^= 1 << (token & 31)
    tokens[n_words + (token >> 10)] |= 1 << ((token >> 5) & 31)


@inline
def include(tokens: Words, n_words: int, token: Token) -> None:
    """Add a token to a set."""
    tokens[token >> 5] |= 1 << (token & 31)
    tokens[n_words + (token >> 10)] |= 1 << ((token >> 5) & 31)


@inline
def next_touched(tokens: Words, n_words: int, group: int) -> int:
    """Return the first word of a set's summary, from `group` on, that is not 0; or their number."""
    n_groups = len(tokens) - n_words
    while group < n_groups and not tokens[n_words + group]:
        group += 1
        while not group % GROUP_STRIDE and group < n_groups:
            any_bits = 0
            for i in range(GROUP_STRIDE):
                any_bits |= tokens[n_words + group + i]
            if any_bits:
                break
            group += GROUP_STRIDE
    return group


@subroutine
def drain(work: Workspace, tokens: Words) -> int:
    """Move a set's tokens to `drained`, and return their number."""
    out, n_words, n = work.drained, work.n_words, 0
    group = next_touched(tokens, n_words, 0)
    while group < len(tokens) - n_words:
        touched, tokens[n_words + group] = tokens[n_words + group] & 0xFFFFFFFF, 0
        while touched:
            word = 32 * group + lowest_bit(touched)
            touched &= touched - 1
            bits, tokens[word] = tokens[word] & 0xFFFFFFFF, 0
            while bits:
                out[n] = 32 * word + lowest_bit(bits)
                bits &= bits - 1
                n += 1
        group = next_touched(tokens, n_words, group + 1)
    return n
