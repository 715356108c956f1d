"""Slow, obvious twins of the masks and of the step function."""

import json
import re

import numpy as np
from settling import Group

import fsm_guide as fg
from fsm_guide.tables import layout

BYTES = [bytes([byte]) for byte in range(256)]


def toy_vocabulary(*words, singles=BYTES, **options):
    """EOS is token 0, and token 1 is another special one."""
    tokens = [word.encode() if isinstance(word, str) else word for word in (*singles, *words)]
    return fg.Vocabulary([None, None, *tokens], [0], **options)


def walked_tokens(guide, candidates=None):
    """Return the tokens that the guide takes when they are tried one by one."""
    if candidates is None:
        candidates = range(len(guide.index.vocabulary))
    return [token for token in candidates if guide.validate_tokens([token])]


def assert_mask_is_walk(guide):
    allowed = guide.allowed_tokens().tolist()
    walked = walked_tokens(guide)
    tokens = guide.index.vocabulary.tokens
    assert allowed == walked, (
        guide.index.vocabulary.decode(guide.tokens),
        [(tokens[t], t in allowed) for t in set(allowed) ^ set(walked)][:10],
    )
    assert allowed, guide.index.vocabulary.decode(guide.tokens)
    return allowed


def accepts(index, text):
    """Return whether the text, as the vocabulary splits it, may be followed by EOS."""
    tokens = [*index.vocabulary.encode(text), index.vocabulary.eos_token_ids[0]]
    return index.guide().validate_tokens(tokens) == len(tokens)


def after(index, text):
    guide = index.guide()
    for token in index.vocabulary.encode(text):
        guide.advance(token)
    return guide


class Machine:
    """Runs an index's code with a whole stack in each thread, and no sharing. No left recursion.

    It lets items and keys repeat: see `repeats_a_key`, and `tests/schema/test_repeats.py`.

    A thread is (state, count, aux, seen, stack), where aux is an indent's width or a key's bytes.
    """

    def __init__(self, index):
        self.code = code = index._program.code.tolist()
        self.vocabulary = index.vocabulary
        self.start = frozenset({(code[layout.START], 0, 0, frozenset(), ())})
        self._steps = {}

    def entry(self, state, byte):
        code, rank = self.code, 0
        while code[code[state + layout.SHAPE] + layout.LAST_BYTES + rank] < byte:
            rank += 1
        return code[state + layout.ENTRIES + rank]

    def members(self, bitset):
        first, n = self.code[bitset : bitset + 2]
        words = np.array(self.code[bitset + 2 : bitset + 2 + n], "<i4")
        bits = np.unpackbits(words.view(np.uint8), bitorder="little")
        return {32 * first + int(bit) for bit in np.flatnonzero(bits)}

    def take(self, thread, entry, byte):
        state, count, aux, seen, stack = thread
        code = self.code
        if entry < 0:
            op, a, b, target, other = code[-entry : -entry + layout.ACTION_SIZE]
            yield from self.take(thread, other, byte)
            if op == layout.CALL:
                count, aux, seen, stack = 0, 0, frozenset(), (*stack, (a, count, seen))
            elif op == layout.TALLY:
                count += 1
            elif op == layout.MARK:
                seen |= {a}
            elif op == layout.SETTLE:
                bits = Group(code, a).settle(sum(1 << member for member in seen), b)
                seen = frozenset(i for i in range(bits.bit_length()) if bits >> i & 1)
            elif op == layout.FRESH_KEY and (aux or b"") not in seen:
                seen |= {aux or b""}
            elif not (
                op in (layout.JUMP, layout.WATCH_ITEMS, layout.NEW_ITEM, layout.NEW_KEY)
                or (op == layout.COUNT_IN and a <= count <= b)
                or (
                    op == layout.ANY_UNSEEN
                    and any(not 0 < m < b or m - 1 in seen for m in self.members(a) - seen)
                )
                or (op == layout.ALL_SEEN and self.members(a) <= seen)
            ):
                return
            yield from self.take((target, count, aux, seen, stack), self.entry(target, byte), byte)
        elif entry:
            source, flags, room = code[state + layout.FLAGS], *code[entry : entry + 2]
            count += bool(source & layout.BOUNDARY and flags & layout.COUNTED)
            if flags & layout.INDENT:
                aux = aux + 1 if entry == state else 0
            else:
                aux = (aux or b"") + bytes([byte]) if source & layout.HASHED else 0
            if (flags & layout.INDENT and aux > room) or (flags & layout.LIMITED and count > room):
                return
            yield entry, count, aux, seen, stack
            while code[entry + layout.FLAGS] & layout.EXIT and stack:
                (entry, count, seen), stack = stack[-1], stack[:-1]
                yield entry, count, 0, seen, stack

    def step(self, threads, byte):
        if (threads, byte) not in self._steps:
            self._steps[threads, byte] = frozenset(
                new for old in threads for new in self.take(old, self.entry(old[0], byte), byte)
            )
        return self._steps[threads, byte]

    def successors(self, threads):
        """Return the threads after each allowed token, EOS aside."""
        found = {}
        for token, text in enumerate(self.vocabulary.tokens):
            now = threads if text and max(text) < 0xFE else ()
            for byte in text or b"":
                now = now and self.step(now, byte)
            if any(not self.code[thread[0] + layout.FLAGS] & layout.NO_REST for thread in now):
                found[token] = now
        return found

    def is_accepting(self, threads):
        return any(self.code[t[0] + layout.FLAGS] & layout.EXIT and not t[4] for t in threads)


def repeats_a_key(text):
    """Return whether a prefix of JSON text holds, in one object, two whole keys that are equal."""
    containers, last = [], b""
    for piece in re.findall(rb'"(?:[^"\\]|\\.)*(?:"|\\?\Z)|[\[\]{},:]', text, re.DOTALL):
        if piece in (b"[", b"{"):
            containers.append(set() if piece == b"{" else None)
        elif piece in (b"]", b"}"):
            del containers[-1:]
        elif last in (b"{", b",") and containers and containers[-1] is not None:
            if re.fullmatch(rb'"(?:[^"\\]|\\.)*"', piece):
                if json.loads(piece) in containers[-1]:
                    return True
                containers[-1].add(json.loads(piece))
        last = piece
    return False


def check_every_configuration(index, depth, by_text=False):
    """Compare mask, walk and `Machine` wherever up to `depth` tokens lead. Return the count."""
    machine = Machine(index)
    watches_keys = layout.NEW_KEY in layout.actions_of(index._program.code)[:, layout.OP]
    level, seen = [(machine.start, index.guide())], {machine.start}
    for remaining in range(depth, -1, -1):
        deeper = []
        for threads, guide in level:
            successors = machine.successors(threads)
            if watches_keys:
                text, tokens = index.vocabulary.decode(guide.tokens), index.vocabulary.tokens
                successors = {
                    t: s for t, s in successors.items() if not repeats_a_key(text + tokens[t])
                }
            ends = list(index.vocabulary.eos_token_ids) * machine.is_accepting(threads)
            assert assert_mask_is_walk(guide) == sorted([*successors, *ends])
            for token, following in successors.items() if remaining else ():
                key = (following, *guide.tokens, token) if by_text else following
                if key not in seen:
                    seen.add(key)
                    deeper.append((following, guide.fork()))
                    deeper[-1][1].advance(token)
        level = deeper
    return len(seen)
