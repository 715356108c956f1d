"""Masks inside a string with a maximum length.

A token fits if the characters that it starts, and those that must still follow it, stay within
the limit. With escapes or a pattern, that sum differs from the token's own number of characters.
The tokens are grouped into parts by that difference, which is the part's size offset.
"""

from fsm_guide.automaton.kernels.facts import HINTS, MODULE, ONE_MORE, UNSIZED
from fsm_guide.masks.kernels import alike
from fsm_guide.masks.kernels.blobs import store_part
from fsm_guide.masks.kernels.differ import OURS, THEIRS
from fsm_guide.masks.kernels.explore import ALL_DYNAMIC, explore
from fsm_guide.masks.kernels.lazy_dfa import first_subset, move
from fsm_guide.masks.kernels.preorder import POS_SIZE
from fsm_guide.masks.kernels.prototypes import store_marks
from fsm_guide.masks.kernels.self_loops import find_loops, mark_subtree
from fsm_guide.masks.kernels.workspace import Workspace, fact, include, toggle
from fsm_guide.native.bits import get_bit
from fsm_guide.native.kernel import Words, inline, subroutine
from fsm_guide.tables import layout, pools
from fsm_guide.tables.layout import BOUNDARY, LIMIT, LIMITED, Entry, State, has_flag
from fsm_guide.tables.pools import PART_DELTA, PART_ROW, PART_SIZE, SIZE_OFFSET
from fsm_guide.vocabulary.kernels import cursor as nodes
from fsm_guide.vocabulary.kernels.cursor import NO_TOKEN
from fsm_guide.vocabulary.kernels.tokens import Token

_MOST_CHANGES = 128  # Each lengthens the probe.
# In a level of `find_parts`: the state reached, and the first state's limit plus the characters
# started since, less the size of the bytes so far. Less a last state's limit, that is an offset.
_STATE, _EXCESS = nodes.WALKERS_OWN, nodes.WALKERS_OWN + 1


@inline
def _part_for(parts: Words, n_parts: int, offset: int) -> int:
    """Return the part that has `offset`, or else `n_parts`."""
    part = 0
    while part < n_parts and parts[PART_SIZE * part + SIZE_OFFSET] != offset:
        part += 1
    return part


@inline
def _file_under(work: Workspace, n_parts: int, offset: int, token: Token) -> int:
    """Chain the token to the part for `offset`, and return the number of parts."""
    parts, first_tokens, part = (
        work.parts,
        work.first_tokens,
        _part_for(work.parts, n_parts, offset),
    )
    if part == len(first_tokens):
        include(work.dynamic, work.n_words, token)
        return n_parts
    if part == n_parts:
        parts[PART_SIZE * part + SIZE_OFFSET], first_tokens[part] = offset, NO_TOKEN
    work.chain[token], first_tokens[part] = first_tokens[part], token
    return max(n_parts, part + 1)


@inline
def _loops_of(work: Workspace, state: State, byte: int) -> int:
    """Return the byte classes that lead back to a state, as `byte` does."""
    subset = first_subset(work, state, fact(work, state, MODULE))
    subset = move(work, work.moves, subset, byte) if subset > 0 else 0
    return find_loops(work, subset) if subset > 0 else 0


@inline
def _store_parts(work: Workspace, n_parts: int, marked: int) -> None:
    """The tokens in `marks` belong to the part `marked`."""
    for part in range(n_parts):
        token, at, row = work.first_tokens[part], PART_SIZE * part, 0
        if part == marked:
            row, delta = store_marks(work)
            for i in range(delta + 1, pools.delta_end(work.pool, delta)):
                toggle(work.static, work.n_words, work.pool[i])
        while token != NO_TOKEN:
            toggle(work.static, work.n_words, token)
            token = work.chain[token]
        work.parts[at + PART_ROW], work.parts[at + PART_DELTA] = store_part(work, row)


@subroutine
def find_parts(work: Workspace, state: State) -> int:
    """Fill `parts` and return their number. Tokens that close the string are dynamic."""
    code, trie, stack, cursor = work.code, work.trie, work.outer_stack, nodes.at_root(work.trie)
    is_sized, n_parts = not fact(work, state, HINTS) & UNSIZED, 0
    # An action that takes the last unit allows the same tokens as a limit that is higher by one.
    one_more = fact(work, state, HINTS) & ONE_MORE != 0
    stack[_STATE] = state
    stack[_EXCESS] = code[state + LIMIT] - one_more + (0 if is_sized else pools.SIZELESS)
    looping, loops, marked = 0, 0, -1
    while nodes.has_next(cursor):
        cursor = nodes.move_on(stack, cursor)
        work.effort += 1
        state, token = stack[cursor.level + _STATE], trie[cursor.node + nodes.TOKEN]
        byte = nodes.byte_of(trie, cursor.node)
        rank = layout.rank_of(code, state, byte)
        entry = code[state + layout.ENTRIES + rank]
        while one_more and entry < 0:
            entry = code[layout.OTHER - entry]
        if not entry:
            cursor = nodes.skip_through(trie, cursor, layout.last_byte(code, state, rank))
            continue
        if not _inside(code, entry):
            explore(work, state, nodes.subtree(cursor), False, ALL_DYNAMIC)
            continue
        is_boundary = has_flag(code, state, BOUNDARY)
        excess = stack[cursor.level + _EXCESS] + is_boundary - (is_sized and byte & 0xC0 != 0x80)
        offset = excess - code[entry + LIMIT]
        is_steady = entry == state and is_boundary == is_sized  # The offset stays the same.
        if is_steady and state != looping and nodes.height_of(trie, cursor.node) > 3:
            looping, loops = state, _loops_of(work, state, byte)
        pos = work.positions[cursor.node // nodes.NODE_SIZE] if state == looping else -1
        if pos >= 0 and not work.byte_sets[pos // POS_SIZE] & ~loops:
            part = _part_for(work.parts, n_parts, offset)
            if part < n_parts and (marked < 0 or marked == part):
                mark_subtree(work, pos)
                marked = part
                continue
        cursor = nodes.descend(trie, stack, cursor)
        stack[cursor.level + _STATE], stack[cursor.level + _EXCESS] = entry, excess
        while token != NO_TOKEN and not has_flag(code, entry, layout.NO_REST):
            n_parts, token = _file_under(work, n_parts, offset, token), work.same_bytes[token]
    _store_parts(work, n_parts, marked)
    return n_parts


@inline
def _inside(code: Words, entry: Entry) -> State:
    """Return the state that an entry leads to if that is still in the string; else 0."""
    return entry if entry > 0 and has_flag(code, entry, LIMITED) else 0


@inline
def _list_changes(work: Workspace, state: State, base: State) -> int:
    """List in `changes` the tokens that stay in the string, and do not fit two states alike.

    Return their number, or -1 if they are too many. Those that close it for `state` are dynamic.
    """
    code, trie, stack, cursor = work.code, work.trie, work.outer_stack, nodes.at_root(work.trie)
    stack[OURS], stack[THEIRS], n = state, base, 0
    while nodes.has_next(cursor):
        cursor = nodes.move_on(stack, cursor)
        ours, theirs = stack[cursor.level + OURS], stack[cursor.level + THEIRS]  # One may be 0.
        if ours and theirs and has_flag(code, ours, BOUNDARY) != has_flag(code, theirs, BOUNDARY):
            return -1  # From here on, they would count differently.
        work.effort += 1
        byte, height = nodes.byte_of(trie, cursor.node), nodes.height_of(trie, cursor.node)
        our_next, their_next, last = alike.both_entries(code, ours or theirs, theirs or ours, byte)
        our_next, their_next = our_next if ours else 0, their_next if theirs else 0
        if alike.same_entry(code, our_next, their_next):
            cursor = nodes.skip_through(trie, cursor, last)
            continue
        if height <= alike.TALLEST and _inside(code, our_next):
            if alike.alike(work, our_next, their_next, height):
                continue
        if our_next != _inside(code, our_next):
            explore(work, ours, nodes.subtree(cursor), False, ALL_DYNAMIC)
        ours, theirs = _inside(code, our_next), _inside(code, their_next)
        if ours or theirs:
            token, cursor = trie[cursor.node + nodes.TOKEN], nodes.descend(trie, stack, cursor)
            stack[cursor.level + OURS], stack[cursor.level + THEIRS] = ours, theirs
            while token != NO_TOKEN and not (
                ours and theirs and alike.same_limit(code, ours, theirs)
            ):
                work.changes[n], token, n = token, work.same_bytes[token], n + 1
            if n > _MOST_CHANGES:
                return -1
    return n


@subroutine
def derive_parts(work: Workspace, state: State, base: State) -> int:
    """Like `find_parts`, from the parts of the base; -1 if the two differ on too many tokens.

    The tokens on which they differ leave the parts, and become dynamic. The base's own dynamic
    tokens are left for the caller to add.
    """
    alike.forget_if_full(work)
    n_changes = -1 if fact(work, state, HINTS) & ONE_MORE else _list_changes(work, state, base)
    if n_changes < 0:
        return -1
    code, pool, parts, static, changes = work.code, work.pool, work.parts, work.static, work.changes
    for i in range(n_changes):
        include(work.dynamic, work.n_words, changes[i])
    mask, at = code[base + layout.RECORD], 0
    for part in range(mask + pools.MASK_PARTS, pools.blob_end(pool, mask), PART_SIZE):
        row, delta = pool[part + PART_ROW], pool[part + PART_DELTA]
        for i in range(delta + 1, pools.delta_end(pool, delta)):
            toggle(static, work.n_words, pool[i])
        for i in range(n_changes):
            if get_bit(static, 0, changes[i]) != (get_bit(pool, row + 1, changes[i]) if row else 0):
                toggle(static, work.n_words, changes[i])
        row, delta = store_part(work, row)
        if row or delta:
            parts[at + SIZE_OFFSET] = (
                pool[part + SIZE_OFFSET] + code[state + LIMIT] - code[base + LIMIT]
            )
            parts[at + PART_ROW], parts[at + PART_DELTA], at = row, delta, at + PART_SIZE
    return at // PART_SIZE
