"""The guide for what bytes cannot say: how many tokens a text has had, and which EOS ends it.

A *capped* state has a room though it counts no characters. Its threads count tokens instead, and
this guide drops those that have had their room's worth. Their callers go on. A room from
`FIRST_BAN` on is a cap of one, and names a token that may not end in the state.
"""

from typing import Any, NamedTuple

import numpy as np

from fsm_guide._util.arguments import as_index
from fsm_guide.errors import VocabularyError
from fsm_guide.native import Int32s
from fsm_guide.runtime.bitmask import keep_only, writable_rows
from fsm_guide.runtime.guide import Guide
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.records import FORBIDDEN, OK
from fsm_guide.tables import layout
from fsm_guide.tables.program import Compiled
from fsm_guide.vocabulary.vocabulary import Vocabulary, per_vocabulary

FIRST_BAN = layout.UNBOUNDED + 1
_CONTINUATIONS = bytes(range(0x80, 0xC0))


class Rules(NamedTuple):
    """What a program leaves to its guides."""

    has_caps: bool = False
    banned: frozenset[int] = frozenset()  # The tokens that some state bans.
    names_stops: bool = (
        False  # Whether a marker may end in an EOS's name, so that no other will do.
    )


def _room(code: Any, state: int) -> int:
    is_metered = code[state + layout.FLAGS] & (layout.COUNTED | layout.INDENT)
    return 0 if is_metered else int(code[state + layout.ROOM])


def _cap(code: Any, state: int) -> int:
    return room if (room := _room(code, state)) < FIRST_BAN else 1


def rules_of(code: Int32s) -> Rules:
    rooms = {_room(code, state) for state in layout.states_of(code)}
    return Rules(max(rooms) > 0, frozenset(room - FIRST_BAN for room in rooms if room >= FIRST_BAN))


@per_vocabulary
def character_ends(vocabulary: Vocabulary) -> frozenset[int]:
    """Return the tokens that go on with an open character, and start no other."""
    tokens = enumerate(vocabulary.tokens)
    return frozenset(i for i, token in tokens if token and not token.strip(_CONTINUATIONS))


@per_vocabulary
def _spelt_stops(vocabulary: Vocabulary) -> dict[int, list[int]]:
    """Return, for each EOS that has a name, ordinary tokens that spell the name."""
    spelt = {}
    for name, token_id in vocabulary.special_tokens.items():
        if name and token_id in vocabulary.eos_token_ids:
            try:
                spelt[token_id] = vocabulary.encode(name)
            except VocabularyError:
                continue
    return spelt


class CountingGuide(Guide):
    __slots__ = ("_rules",)

    def __init__(self, index: Compiled, rules: Rules) -> None:
        super().__init__(index)
        self._rules = rules

    def _is_banned(self, token_id: int) -> bool:
        if token_id not in self._rules.banned or Guide._try(self, token_id):
            return False
        words, code, thread = self._heap.data, self._program.code.data, self._now(records.THREADS)
        while thread and _room(code, words[thread + records.STATE]) != FIRST_BAN + token_id:
            thread = words[thread + records.NEXT]
        Guide.rollback(self, 1)
        return thread != 0

    def _wrong_stops(self) -> list[int]:
        """Return the EOS ids whose names would not complete the text, if another's would."""
        if not self._rules.names_stops or not self.is_accepting or self.is_finished:
            return []
        spelt, wrong = _spelt_stops(self._program.vocabulary), []
        for stop, tokens in spelt.items():
            n = 0
            try:
                while n < len(tokens) and not Guide._try(self, tokens[n]):
                    n += 1
                if n < len(tokens) or not self.is_accepting:
                    wrong.append(stop)
            finally:
                Guide.rollback(self, n)
        return wrong if len(wrong) < len(spelt) else []

    def _closers(self) -> frozenset[int] | None:
        """Return the only tokens that may come now; None if the automaton alone decides."""
        words, code = self._heap.data, self._program.code.data
        thread = self._now(records.THREADS) if self._rules.has_caps else 0
        while thread:
            if 0 < _cap(code, words[thread + records.STATE]) <= words[thread + records.COUNT]:
                return character_ends(self._program.vocabulary) or None
            thread = words[thread + records.NEXT]
        return None

    def _count(self) -> None:
        """Count a token. A thread that stands inside a character stays, to finish that."""
        words, code = self._heap.data, self._program.code.data
        link = words[records.CURRENT] + records.THREADS
        while thread := words[link]:
            state = words[thread + records.STATE]
            if cap := _cap(code, state):
                words[thread + records.COUNT] += 1
                is_spent = words[thread + records.COUNT] >= cap
                if is_spent and code[state + layout.FLAGS] & layout.EXIT:
                    words[link] = words[thread + records.NEXT]
                    continue
            link = thread + records.NEXT

    def fill_bitmask(self, bitmask: Any, row: int = 0) -> None:
        super().fill_bitmask(bitmask, row)
        if (closers := self._closers()) is not None:
            kept = np.zeros(len(self._program.vocabulary), np.bool_)
            kept[list(closers)] = True
            keep_only(bitmask, row, kept)
        for token in (*self._wrong_stops(), *filter(self._is_banned, self._rules.banned)):
            words = writable_rows(bitmask, 0)[row].view(np.uint32)
            words[token >> 5] &= np.uint32(~(1 << (token & 31)) & 0xFFFFFFFF)

    def advance(self, token_id: int) -> None:
        if status := self._try(token_id):
            self._refuse(token_id, status)

    def _try(self, token_id: Any) -> int:
        number, vocabulary, closers = as_index(token_id), self._program.vocabulary, self._closers()
        if closers is not None and 0 <= number < len(vocabulary) and number not in closers:
            return FORBIDDEN
        if number in vocabulary.eos_token_ids and number in self._wrong_stops():
            return FORBIDDEN
        if self._is_banned(number):
            return FORBIDDEN
        if status := super()._try(token_id):
            return status
        if self._rules.has_caps:
            self._count()
        return OK

    def fork(self) -> Any:
        other = super().fork()
        other._rules = self._rules
        return other
