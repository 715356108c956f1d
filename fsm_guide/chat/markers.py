"""Markers such as `<tool_call>`, and the free text in which they are watched for.

Where a marker holds the name of a special token, that token stands for the name, and the name's
characters are taken as well: once decoded, the two look alike to whoever parses the output.
A marker that ends in the name of an EOS may end the text as that token, if nothing must follow it.
"""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from fsm_guide.automaton.caps import close_when_spent
from fsm_guide.automaton.encode import encode
from fsm_guide.automaton.kernels.encode import UTF8
from fsm_guide.constraints.base import Context
from fsm_guide.errors import ConstraintError
from fsm_guide.limits import Quota
from fsm_guide.regex.charset import EVERYTHING, partition
from fsm_guide.regex.dfa import DEAD, START, CharDfa
from fsm_guide.tables.layout import JUMP, UNBOUNDED
from fsm_guide.vocabulary.tables import special_token
from fsm_guide.vocabulary.vocabulary import Vocabulary, per_vocabulary


@per_vocabulary
def stop_names(vocabulary: Vocabulary) -> tuple[str, ...]:
    """Return the names of the EOS tokens."""
    names = vocabulary.special_tokens.items()
    return tuple(name for name, token_id in names if name and token_id in vocabulary.eos_token_ids)


@per_vocabulary
def _special_names(vocabulary: Vocabulary) -> re.Pattern[str]:
    """Return a pattern for `re.split`. EOS is left out, since it can only end a marker."""
    names = [
        name
        for name, token_id in vocabulary.special_tokens.items()
        if name and token_id not in vocabulary.eos_token_ids
    ]
    names.sort(key=len, reverse=True)
    return re.compile(f"({'|'.join(map(re.escape, names)) or '(?!)'})")


class Markers:
    """Adds markers and free text to one module."""

    def __init__(self, context: Context, module: int) -> None:
        self._builder = context.builder
        self._module = module
        self._ids = context.vocabulary.special_tokens
        self._split = _special_names(context.vocabulary).split
        self.stops = stop_names(context.vocabulary)

    def text(self, text: str, then: int) -> int:
        return self.one_of([(text, then)])

    def one_of(self, choices: Iterable[tuple[str, int]]) -> int:
        """Return a state that takes one of the texts, and goes on as the state beside it."""
        builder, module = self._builder, self._module
        choices = [self._before_stop(text, then) for text, then in choices]
        spelt = sorted((data, then) for text, then in choices for data in self.spellings(text))
        # A trie cannot hold a text beside its own beginning, so such texts go into further tries.
        tries: list[tuple[bytes, int]] = []  # The text that was added last, and the entry.
        for data, then in spelt:
            at = next((i for i, (last, _) in enumerate(tries) if not data.startswith(last)), None)
            if at is None:
                builder.check_limits()
                tries.append((data, builder.text(module, data, then)))
            else:
                tries[at] = (data, builder.text(module, data, then, tries[at][1]))
        return builder.either(module, [entry for _, entry in tries])

    def _before_stop(self, text: str, then: int) -> tuple[str, int]:
        """Cut off the name of an EOS. A guide takes the token only where that ends the text."""
        for name in self.stops:
            if text.endswith(name):
                spelt = self._builder.text(self._module, name.encode(), then)
                token = self._builder.text(
                    self._module, special_token(self._ids[name]), then, spelt
                )
                return text.removesuffix(name), token
        return text, then

    def text_up_to(
        self,
        ends: Sequence[str],
        then: int,
        triggers: Iterable[str],
        begins: Sequence[str] = (),
        bodies: Callable[[int], Sequence[int]] = lambda entry: (),
    ) -> int:
        """Like `free_text`, but the text ends with the first of the `ends` in it."""
        ways = [self.text(end, then) for end in ends if end.endswith(self.stops)]
        return self.free_text(
            self._builder.either(self._module, ways),
            [*triggers, *ends],
            [*begins, *ends],
            lambda entry: [*bodies(entry), *[then] * len(ends)],
        )

    def free_text(
        self,
        then: int,
        triggers: Iterable[str],
        begins: Sequence[str] = (),
        bodies: Callable[[int], Sequence[int]] = lambda entry: (),
        max_tokens: int = 0,
    ) -> int:
        """Return the entry of any text without the `triggers`; it may go on as `then`, unless 0.

        A trigger may occur as the start of one of the `begins`, which must then be completed.
        Given the entry, `bodies` returns the state that follows each begin. After `max_tokens`
        tokens, unless 0, only the rest of the one begin may come.
        """
        builder, module = self._builder, self._module
        watch = _Watch(set(triggers), begins, builder.quota)
        fragment = encode(watch.automaton(), UTF8, builder.quota)
        shift = builder.fragment(module, fragment, 0, min(max_tokens, UNBOUNDED))
        tags = list(zip(begins, bodies(START + shift), strict=True))
        if max_tokens:
            ((begin, body),) = tags
            closings = [self.rest_of(begin, _overlap(text, begin)) for text in watch.texts[START:]]
            close_when_spent(builder, module, fragment, shift, closings, body)
        rests: dict[str, int] = {}

        def complete(starts: list[str]) -> int:
            for start in sorted(set(starts) - rests.keys()):
                rests[start] = self.one_of(
                    (begin[len(start) :], body) for begin, body in tags if begin.startswith(start)
                )
            return builder.either(module, [rests[start] for start in starts])

        names = sorted({name for begin in begins for name in self._split(begin)[1::2]})
        token_tries: dict[tuple[int, ...], int] = {}
        for state, starts in enumerate(watch.fired[START:], START):
            builder.check_limits()
            if starts is not None:
                if starts:
                    builder.link(state + shift, JUMP, complete(starts))
                continue
            if then:
                builder.link(state + shift, JUMP, then)
            targets = []
            for name in names:
                reached, rest = watch.read(state, name)
                if (starts := watch.fired[reached]) is not None:
                    targets.append(complete([start + rest for start in starts]))
                else:
                    targets.append(reached + shift if len(watch.texts[reached]) >= len(name) else 0)
            if any(targets):
                key = tuple(targets)
                token_tries[key] = token_tries.get(key) or self._tokens(names, targets)
                builder.link(state + shift, JUMP, token_tries[key])
        return START + shift

    def rest_of(self, marker: str, n_written: int) -> bytes:
        """Return what finishes a marker, with special tokens where it names any."""
        lead, *names = self._split(marker)
        if names and not lead and n_written < len(names[0]):
            n_written = 0  # Servers look for the token, so it is used whatever came before.
        return self.spellings(marker[n_written:])[-1]

    def _tokens(self, names: list[str], targets: list[int]) -> int:
        entry = 0
        for name, then in zip(names, targets, strict=True):
            if then:
                entry = self._builder.text(
                    self._module, special_token(self._ids[name]), then, entry
                )
        return entry

    def spellings(self, text: str) -> list[bytes]:
        """Return the text's bytes, and then those with special tokens if it names any."""
        try:
            plain = text.encode()
        except UnicodeEncodeError:
            raise ConstraintError(f"{text!r:.60} holds a lone surrogate.") from None
        pieces = self._split(text)
        if len(pieces) == 1:
            return [plain]
        spelt = (special_token(self._ids[p]) if i % 2 else p.encode() for i, p in enumerate(pieces))
        return [plain, b"".join(spelt)]


def _overlap(text: str, marker: str) -> int:
    """Return the length of the longest start of `marker` that `text` ends with."""
    return next(n for n in range(len(text), -1, -1) if text.endswith(marker[:n]))


class _Watch:
    """Aho and Corasick's automaton: a state is the longest start of a trigger just read."""

    def __init__(self, triggers: set[str], begins: Sequence[str], quota: Quota) -> None:
        letters = sorted({char for trigger in triggers for char in trigger})
        self._starts, self._classes, members = partition(
            [*((ord(char), ord(char) + 1) for char in letters), EVERYTHING], quota
        )
        self._class_of = dict(zip(letters, members.argmax(axis=1).tolist(), strict=False))
        n_cells = (2 + sum(map(len, triggers))) * members.shape[1]
        if (
            max(4 * n_cells, *(len(each) ** 2 for each in ("", *triggers)))
            > quota.limits.max_memory
        ):
            raise quota.exceeded("max_memory", "The automaton of the triggers")
        following: dict[str, dict[str, None]] = {}
        for trigger in sorted(triggers):
            for at, char in enumerate(trigger):
                following.setdefault(trigger[:at], {})[char] = None

        self.texts = ["", ""]
        # Where a trigger is complete: the ends of the text that hold it and start some begin.
        self.fired: list[list[str] | None] = [[], None]
        shorter = [DEAD, DEAD]  # The state of the longest proper end of each text.
        rows = [np.zeros(members.shape[1], np.int32)]
        for state, text in enumerate(self.texts):
            if state == DEAD:
                continue
            quota.check_time("The automaton of the triggers")
            if self.fired[state] is not None:
                rows.append(rows[DEAD])
                continue
            base = rows[shorter[state]] if state != START else members[-1] * np.int32(START)
            rows.append(base.copy())
            for char in following.get(text, ()):
                rows[state][self._class_of[char]] = len(self.texts)
                self.texts.append(text + char)
                shorter.append(end := int(base[self._class_of[char]]))
                starts = self.fired[end]
                if starts is not None or text + char in triggers:
                    own = any(begin.startswith(text + char) for begin in begins)
                    starts = [text + char] * own + (starts or [])
                self.fired.append(starts)
        self._targets = np.stack(rows)

    def read(self, state: int, text: str) -> tuple[int, str]:
        """Read `text` until a trigger is complete; return the state, and what is left."""
        for at, char in enumerate(text):
            if self.fired[state] is not None:
                return state, text[at:]
            state = (
                int(self._targets[state, self._class_of[char]]) if char in self._class_of else START
            )
        return state, ""

    def automaton(self) -> CharDfa:
        """Return the states, less those in which a trigger is complete that starts no begin."""
        is_live = np.array([starts != [] for starts in self.fired])
        targets = self._targets * is_live[self._targets]
        return CharDfa(self._starts, self._classes, targets, np.zeros_like(is_live))
