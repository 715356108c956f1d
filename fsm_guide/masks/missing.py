"""Keeps a vocabulary that lacks some bytes out of the states that it could not finish from.

No token may end in such an *unsafe* state, no call may wait in one, and a key that cannot be
written is not offered. Where that is not enough, the error names a character that is missing.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from fsm_guide.automaton.kernels import facts
from fsm_guide.automaton.link import Automaton
from fsm_guide.errors import VocabularyError
from fsm_guide.masks.kernels.safety import flag_unsafe
from fsm_guide.masks.kernels.workspace import Workspace
from fsm_guide.native import Int32s
from fsm_guide.runtime.kernels.records import ANY_TOKEN, TOKEN
from fsm_guide.tables import layout
from fsm_guide.tables.layout import CALL, NEVER, NO_REST, OP, TARGET, State
from fsm_guide.vocabulary.kernels.tokens import SPECIAL, SPENT
from fsm_guide.vocabulary.vocabulary import Vocabulary, token_trie

_MARKING = (layout.MARK, layout.SETTLE)
_COUNTING = (layout.COUNT_IN, layout.SETTLE)
_PROMISING = (layout.COUNT_IN, layout.TALLY, layout.ANY_UNSEEN)  # The way behind them must be open.


def mark_unsafe(automaton: Automaton, work: Workspace, vocabulary: Vocabulary) -> None:
    """Flag the unsafe states, or raise `VocabularyError` if the model could still be trapped."""
    code, ops = automaton.code, layout.actions_of(automaton.code)[:, OP]
    # A key that cannot be spelt may lie among the extra keys, whose states are all safe.
    singles = bytes(token_trie(vocabulary).single_bytes | {SPECIAL})
    may_hide = np.isin(ops, _MARKING).any() and b"".join(automaton.texts).translate(None, singles)
    if not _flag_unsafe(work) and not may_hide:
        return
    first_ops, in_keys = ops.copy(), list[str]()
    while True:
        before = code.copy()
        stuck = _close_dead_ends(automaton, vocabulary, in_keys)
        if stuck or layout.has_flag(code, code[layout.START], NO_REST):
            ops[:], state = first_ops, stuck or int(code[layout.START])
            needed = [char for char in in_keys if char not in " \n"]  # Whitespace is optional.
            raise _cannot_spell(
                needed[0] if needed else _needed_character(code.tolist(), state, vocabulary)
            )
        if np.array_equal(before, code):
            break
        _flag_unsafe(work)
    automaton.facts[automaton.facts[:, facts.HINTS] & facts.CLONE != 0, facts.BASE] = 0


def _flag_unsafe(work: Workspace) -> int:
    work.arena[TOKEN] = ANY_TOKEN
    n_unsafe, work.arena[TOKEN] = flag_unsafe(work), 0
    return n_unsafe


def _close_dead_ends(automaton: Automaton, vocabulary: Vocabulary, in_keys: list[str]) -> State:
    """Refuse each call that cannot go on, and drop from each set the members that cannot be marked.

    A count, a condition or an extra key may need the very way that is closed. If so, return the
    state behind it. The characters that such members lack are added to `in_keys`.
    """
    code, actions = automaton.code, layout.actions_of(automaton.code)
    calls = np.flatnonzero(actions[:, OP] == CALL)
    actions[calls[code[actions[calls, layout.A] + layout.FLAGS] & NO_REST != 0], OP] = NEVER
    reached, lacking = _reachable(code.tolist(), vocabulary)
    module_of = dict(automaton.facts[:, [facts.OFFSET, facts.MODULE]].tolist())
    by_module: dict[int, list[Int32s]] = {}
    for action in actions:
        by_module.setdefault(module_of[action[TARGET]], []).append(action)
    for module in sorted(by_module.keys() & {module_of[state] for state in reached}):
        rows = [action[: layout.OTHER].tolist() for action in by_module[module]]
        closed = {t for *_, t in rows if t not in reached or layout.has_flag(code, t, NO_REST)}
        unmarked = [target for op, *_, target in rows if op in _MARKING and target in closed]
        if unmarked:
            in_keys += [char for state, char in lacking.items() if module_of[state] == module]
        marks = {(member, target) for op, member, _, target in rows if op == layout.MARK}
        members = {member for member, _ in marks}
        # A set offers a comma, and the start of a used key, for the sake of the extra keys.
        extras = {target for op, *_, target in rows if op in (layout.NEW_KEY, layout.FRESH_KEY)}
        if extras and extras <= closed and any(row[OP] in _MARKING for row in rows):
            in_keys += [char for state, char in lacking.items() if module_of[state] == module]
            return int(min(extras))
        # A member that is marked in several states is counted by those states.
        if len(marks) > len(members) or any(row[OP] in _COUNTING for row in rows):
            promised = {target for op, *_, target in rows if op in _PROMISING}
            if stuck := unmarked or sorted(promised & closed & reached):
                return int(stuck[0])
        if lost := members - {member for member, target in marks if target not in closed}:
            for action in by_module[module]:
                _drop_members(code, action, lost)
    return 0


def _drop_members(code: Int32s, action: Int32s, lost: set[int]) -> None:
    """If the action tests a set, make it allow for members that will never be marked."""
    op, bitset = action[OP], action[layout.A]
    if op in (layout.ANY_UNSEEN, layout.ALL_SEEN):
        words = code[bitset + layout.BITSET_WORDS :][: code[bitset + layout.N_BITSET_WORDS]]
        bits = np.unpackbits(words.view(np.uint8), bitorder="little")
        members = 32 * code[bitset + layout.FIRST_WORD] + np.arange(len(bits))
        kept = bits & ~np.isin(members, list(lost))
        if (kept != bits).any() if op == layout.ALL_SEEN else not kept.any():
            action[OP] = NEVER
        else:
            words[:] = np.packbits(kept, bitorder="little").view(np.int32)


def _reachable(code: list[int], vocabulary: Vocabulary) -> tuple[set[State], dict[State, str]]:
    """Return the states that a text can come to, and those where a literal lacks a character."""
    pending, lacking = [(code[layout.START], b"")], {}
    seen = set(pending)
    for state, partial in pending:
        ways = []
        for first, last, entry in layout.ranges_of(code, state):
            while entry < 0:
                op, resume, _, target, entry = code[-entry : layout.ACTION_SIZE - entry]
                ways += [(target, b"")] * (op != NEVER)
                ways += [(resume, b"")] * (op == CALL and not code[target + layout.FLAGS] & NO_REST)
            text = partial + bytes([first]) if entry and first == last < SPENT else b""
            if character := _unspellable(text, vocabulary):
                lacking[state] = character
            elif entry:
                is_open = len(text) < 4 and not text.decode(errors="ignore")
                ways.append((entry, text if is_open else b""))
        pending += sorted(set(ways) - seen)
        seen.update(ways)
    return {state for state, _ in seen}, lacking


def _cannot_spell(character: str) -> VocabularyError:
    what = f"{character!r} (U+{ord(character):04X})" if character else "some of the text"
    return VocabularyError(
        f"the vocabulary has no tokens that spell {what} where the constraint needs it. Use a "
        "model whose tokenizer has them, or a constraint that does without."
    )


def _unspellable(text: bytes, vocabulary: Vocabulary) -> str:
    """Return a character of `text` that no tokens spell by itself, or ""."""
    for character in dict.fromkeys(text.decode(errors="ignore")):
        try:
            vocabulary.encode(character)
        except VocabularyError:
            return character
    return ""


def _needed_character(code: list[int], start: int, vocabulary: Vocabulary) -> str:
    """Return the first unspellable character on the way to a safe state that has the fewest."""
    ranked, seen = [(0, "", start, b"")], set()
    while ranked:
        _, missing, state, partial = heapq.heappop(ranked)
        if not code[state + layout.FLAGS] & NO_REST:
            if missing:
                return missing[0]
        elif state not in seen:
            seen.add(state)
            for more, after, rest in _ways_on(code, state, partial, vocabulary):
                heapq.heappush(ranked, (len(missing + more), missing + more, after, rest))
    return ""


def _ways_on(
    code: list[int], state: int, partial: bytes, vocabulary: Vocabulary
) -> Iterator[tuple[str, int, bytes]]:
    """Yield what each way cannot spell, where it leads, and the bytes of an open character."""
    for first, last, entry in layout.ranges_of(code, state):
        while entry < 0:
            op, resume, _, target, entry = code[-entry : layout.ACTION_SIZE - entry]
            can_return = op == CALL and not code[target + layout.FLAGS] & NO_REST
            yield ("", resume, b"") if can_return else ("", target, partial)
        if entry and first < SPENT:
            texts = [partial + bytes([byte]) for byte in range(first, last + 1)]
            missing = min((_unspellable(text, vocabulary) for text in texts), key=len)
            yield missing, entry, b"" if texts[0].decode(errors="ignore") else texts[0]
