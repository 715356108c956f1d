"""Short, readable texts that an index allows.

A step chooses among *kinds* of next token: those that lead to the same states are one kind, so a
closing bracket is as likely as all digits together. Where any letters may stand, it writes a whole
word, or a keyword from the constraint's source. After a few choices, the steps follow the plan with
which a budget would end the text. A space is written only where the masks allow one.
"""

import contextlib
import random
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from fsm_guide.chat.tool_formats import format_from
from fsm_guide.constraints.base import Constraint, data_of
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.errors import LimitError, ValidationError
from fsm_guide.inspection.walker import Walker
from fsm_guide.runtime.budget.planner import Scout, planner_for
from fsm_guide.runtime.guide import arena_of, now_of, take_legal
from fsm_guide.runtime.kernels.records import N_TAKEN, NEXT, STATE, THREADS
from fsm_guide.tables.program import Compiled, program_of

_WORDS = b"apple bird cat cloud dog field hill lake lemon moon paper river stone sun tree".split()
_NO_KEYWORD = (b"qzx", b"QZX")  # Where one of these may stand, any word may.
_WORD = b""  # Among the choices of a step, it stands for one of the words.
_READABLE = (b"[a-z0-9]", b"[A-Z]", b"[ -~]", b"\n")  # The best first.
# Where a person would put a space; "@" marks the place.
_SPACED = re.compile(rb"""(?:[,:;]| [-+*/=<>|&]+)@\S|[\w)\]'"]@\w|[a-zA-Z]@['"]|[A-Z]@\*""")
_QUOTED = re.compile(r'"((?:\\.|[^"\\\n])*)"')
_MOST_KEYWORDS, _LONGEST_KEYWORD = 1000, 40
_MOST_STEPS = 400  # After these, the rest of a text is just its plan.
_TRIES = 30  # For a text that is new, and valid. After two repeats, there seem to be no more.

_States = frozenset[int]


def sample(index: Compiled, constraint: Constraint, n: int, seed: int) -> list[str]:
    """Return `n` texts. One that has come before, or is not valid, is drawn again."""
    writer = _Writer(index, data_of(constraint), random.Random(seed))
    texts, seen, n_repeats = [], set(), 0
    for _ in range(n):
        for _ in range(_TRIES if n_repeats < 2 else 1):
            if (text := writer.write()) not in seen and _parses(constraint, text):
                break
        n_repeats += text in seen
        texts.append(text)
        seen.add(text)
    return texts


def _parses(constraint: Constraint, text: str) -> bool:
    """Return whether a text also passes what masks leave to `parse`."""
    try:
        if isinstance(constraint, JsonSchema):
            constraint.parse(text)
    except ValidationError:
        return False
    return True


def _short_strings(source: Any) -> list[bytes]:
    """Return the keys and the short strings of JSON data, and what its strings put in quotes."""
    found, parts, inner = {}, [source], source
    while inner:
        if inner["kind"] == "tool_calls":  # The source may have just the format's name.
            parts += format_from(inner["format"]).triggers
        inner = inner.get("answer")
    for part in parts:
        if isinstance(part, dict | list | tuple):
            parts += [*part, *part.values()] if isinstance(part, dict) else part
        elif isinstance(part, str):
            found.update(dict.fromkeys([part, *_QUOTED.findall(part)]))
    texts = (text.encode(errors="replace") for text in found if "\\" not in text)
    return [text for text in texts if 1 < len(text) <= _LONGEST_KEYWORD][:_MOST_KEYWORDS]


class _Writer(Walker):
    def __init__(self, index: Compiled, source: Any, rng: random.Random) -> None:
        super().__init__(index)
        self._rng, self._planner = rng, planner_for(program_of(index))
        self._strings, self._keywords = _short_strings(source), dict[_States, list[bytes]]()
        # For each byte, its own token; or, in a vocabulary that has none, some that start with it.
        ids = self.spellings.ids
        others = sorted((text for text in ids if text and text[:1] not in ids), key=len)[:256]
        alphabet = [ids[text][0] for text in (*(text for text in ids if len(text) == 1), *others)]
        specials = self.vocabulary.special_tokens.values()
        alphabet += [token_id for token_id in specials if self.spellings.texts[token_id]]
        self._alphabet = np.unique(alphabet)
        self._row = np.empty((1, program_of(index).tables.n_words), np.int32)
        self._word_end = self._comma = -1  # In tokens: after the last word, before the last comma.

    def write(self) -> str:
        self.guide.reset()
        self._word_end = self._comma = -1
        n_free, n_choices = self._rng.choice((4, 8, 12, 16, 24)), 0
        for _ in range(_MOST_STEPS):
            if self.guide.is_accepting and self._rng.random() < 0.05 + n_choices / n_free:
                break
            if (forced := self.guide.forced_bytes()) and self._write(forced):
                continue
            ways = self._ways()
            if not self.guide.is_accepting and self.spelt([*ways]).isdigit():  # As in a date.
                self.guide.advance(self._rng.choice([*ways]))
                continue
            n_choices += 1
            if not (n_choices <= n_free and self._choose(ways)) and not self._follow_plan():
                break
        take_legal(self.guide, self._plan())
        if not self.guide.is_accepting:
            raise LimitError("no short text was found that the constraint allows. Require less.")
        return self.spelt(self.guide.tokens).decode(errors="replace")

    def _choose(self, ways: dict[int, _States]) -> bool:
        """Write one of the things that may come next. Return whether there was any."""
        anywhere, last = self._after_any_word(), self.spelt(self.guide.tokens[-1:])[-1:]
        is_prose = self._is_prose()
        choices: dict[bytes, float] = {}
        for text in () if is_prose else map(self._pick, _grouped(ways)):
            if text.isspace():
                choices[text] = (
                    0 if last.isspace() or self._is_ignored(text, ways) else 1 + (text == b" ")
                )
            elif text[0] >= 32 and not (anywhere and (text.isalpha() or text[0] > 127)):
                is_exponent = last.isdigit() and text in b"eE"
                choices[text] = (
                    0.1 if is_exponent or (text.isdigit() and self._is_after_word) else 1
                )
        if anywhere is not None:
            for text in (keywords := self._keywords_here()):  # Declared keys say most.
                choices[text] = (30 if text.endswith(b'"') else 1 if is_prose else 2) / len(
                    keywords
                )
            choices[_WORD] = 1 if is_prose else 0 if self._is_after_word else 2
            if is_prose and self._is_after_word and (closer := self._closer()):
                choices[closer] = 3
        while any(choices.values()):
            (text,) = self._rng.choices([*choices], [*choices.values()])
            if text == _WORD:
                return self._write_word() and not self._drops_extra_key()
            if is_prose or not self._opens_comment(text):
                self._comma = self._n_taken if text == b"," else self._comma
                return self._write(text)
            del choices[text]
        return False

    def _follow_plan(self) -> bool:
        """Take a step towards the end. Return whether the text needed one."""
        if not (plan := self._plan()):
            return False
        before, text = self._n_taken, self.spelt(plan)
        word_end, most = self._word_end, len(text) - self._is_after_word
        if self._after_any_word() and self._write_word():
            if len(self.spelt(self._plan())) <= most:
                return True
            self._back_to(before)
            self._word_end = word_end
        first = text[:1] if self.vocabulary.tokens[plan[0]] else self.spelt(plan[:1])
        for ids in _grouped(self._ways()):
            if first in map(self.spellings.texts.__getitem__, ids):
                return self._write(self._pick(ids))
        return self._write(first) or take_legal(self.guide, plan[:1]) > 0

    def _write(self, text: bytes) -> bool:
        """Take `text`, after a space where a person would put one and it changes nothing."""
        place = self.spelt(self.guide.tokens[-4:]).replace(b"@", b"") + b"@" + text[:1]
        if _SPACED.search(place) and (spaced := self._after(b" " + text)):
            is_next_word = text.isalpha() and self._is_after_word
            if is_next_word or (spaced == self._after(text) and not self._is_prose()):
                return self._take(b" " + text)
        return self._take(text)

    def _write_word(self) -> bool:
        for word in self._rng.sample(_WORDS, len(_WORDS)):
            if any(map(self._write, (word, word.title(), word.upper()))):
                self._word_end = self._n_taken
                return True
        return False

    def _closer(self) -> bytes | None:
        """Return what ends the free text here: the start of the plan, up to where no word fits."""
        text = self.spelt(self._plan())
        if self._after(text[:1]) == self._after_any_word():  # The text is still too short.
            return None
        starts = (text[: n + 1] for n in range(min(len(text), _LONGEST_KEYWORD)))
        return next((start for start in starts if not self._after_any_word(start)), None)

    def _opens_comment(self, text: bytes) -> bool:
        """Return whether `text`, with a word and an ending, comes to the same as a blank."""
        blanks = {self._after(b" "), self._after(b"\n")} - {None}
        is_operator = self._after_any_word(text) is not None
        rests = [b"qzx\n"] + [text + b"qzx\n", b"*qzx*" + text] * (not is_operator)
        is_sign = not (text[:1].isalnum() or text.isspace())
        return is_sign and any(self._after(text + rest) in blanks for rest in rests)

    def _is_prose(self) -> bool:
        """Return whether any words may stand here, with spaces between them."""
        anywhere = self._after_any_word()
        return anywhere is not None and self._after(b"qzx qzx") == anywhere

    def _drops_extra_key(self) -> bool:
        """If the last word is a JSON object's further key, mostly go back to before its comma."""
        since = self.spelt(self.guide.tokens[self._comma :]) if self._comma >= 0 else b""
        if re.fullmatch(rb', ?"\w+', since) and self._after(b'":') and self._rng.random() < 0.9:
            self._back_to(self._comma)
            return True
        return False

    def _pick(self, ids: list[int]) -> bytes:
        """Return the text of a readable one of tokens that are alike."""
        texts = [self.spellings.texts[each] for each in ids]
        found = ([*filter(re.compile(wanted).match, texts)] for wanted in _READABLE)
        return self._rng.choice(next(filter(None, found), texts))

    def _keywords_here(self) -> list[bytes]:
        """Return the source's strings that lead elsewhere than any word, each with what ends it."""
        if (states := self._states()) not in self._keywords:
            self._keywords[states] = found = []
            for text in filter(self._after, self._strings):
                if b" " in text and not self._is_prose():  # As from a comment.
                    continue
                if self._after_any_word(text) is None:
                    found.append(text)
                    continue
                for end in (b'"', b" ", b"("):
                    usual = [self._after((word * 14)[: len(text)] + end) for word in _NO_KEYWORD]
                    if self._after(text + end) not in (None, *usual):
                        found.append(text + end)
                        break
        return [*filter(self._after, self._keywords[states])]

    def _after_any_word(self, start: bytes = b"") -> _States | None:
        return next(filter(None, (self._after(start + word) for word in _NO_KEYWORD)), None)

    def _is_ignored(self, text: bytes, ways: dict[int, _States]) -> bool:
        """Return whether `text` is legal, and all that can follow it means the same without it."""
        with self._trying(text) as is_legal:
            if not is_legal:
                return False
            later, may_end = self._ways(), self.guide.is_accepting
        texts = self.spellings.texts
        is_same = (texts[each].isspace() or ways.get(each) == to for each, to in later.items())
        return all(is_same) and may_end <= self.guide.is_accepting

    def _ways(self) -> dict[int, _States]:
        """Return the states that each allowed token of the alphabet leads to."""
        self.guide.fill_bitmask(self._row)
        alphabet, ways = self._alphabet, {}
        for token_id in alphabet[self._row[0, alphabet >> 5] >> (alphabet & 31) & 1 != 0].tolist():
            self.guide.advance(token_id)
            ways[token_id] = self._states()
            self.guide.rollback()
        return ways

    def _states(self) -> _States:
        words, thread, states = arena_of(self.guide).data, now_of(self.guide, THREADS), []
        while thread:
            states.append(words[thread + STATE])
            thread = words[thread + NEXT]
        return frozenset(states)

    def _after(self, text: bytes) -> _States | None:
        with self._trying(text) as is_legal:
            return self._states() if is_legal else None

    @contextlib.contextmanager
    def _trying(self, text: bytes) -> Iterator[bool]:
        before = self._n_taken
        yield self._take(text)
        self._back_to(before)

    def _take(self, text: bytes) -> bool:
        """Take all of `text`, or nothing."""
        before = self._n_taken
        if not (is_legal := self.follow(text) == len(text)):
            self._back_to(before)
        return is_legal

    def _back_to(self, n_taken: int) -> None:
        self.guide.rollback(self._n_taken - n_taken)
        self._word_end = self._word_end if self._word_end <= n_taken else -1

    def _plan(self) -> list[int]:
        """Return tokens that end the text. If none are found, return one that goes on with it."""
        plan = self._planner.plan(Scout(self.guide))
        return [int(self._rng.choice(self.guide.allowed_tokens().data))] if plan is None else plan

    @property
    def _n_taken(self) -> int:
        return now_of(self.guide, N_TAKEN)

    @property
    def _is_after_word(self) -> bool:
        return self._word_end == self._n_taken


def _grouped(ways: dict[int, _States]) -> list[list[int]]:
    groups: dict[_States, list[int]] = {}
    for token_id, states in ways.items():
        groups.setdefault(states, []).append(token_id)
    return [*groups.values()]
