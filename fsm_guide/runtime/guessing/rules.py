"""Rules that guess a text's next bytes.

Each adds some bytes and returns the chance that they are right, in percent; or it adds none and
returns 0. The chances are rough: they only decide where a guess stops.
"""

from fsm_guide.native.bits import get_bit
from fsm_guide.native.kernel import Words, inline, subroutine
from fsm_guide.runtime.guessing import history
from fsm_guide.runtime.guessing.gaps import (
    BRACE,
    BRACKET,
    COMMA,
    TAG,
    expects_value,
    frames_values,
    may_pause,
    take_gap,
)
from fsm_guide.runtime.guessing.history import NEWLINE, SPACE, Guessing, is_blank, is_word, take
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.records import NEXT, STATE, TOP, Thread
from fsm_guide.runtime.kernels.step import KEEP, has_exit, may_take, step
from fsm_guide.tables import layout
from fsm_guide.tables.layout import TEXT_BYTES, TEXT_LENGTH, TEXT_MEMBER, entry_of
from fsm_guide.vocabulary.kernels.tokens import SPECIAL, SPENT

CERTAIN = 100
_QUOTE, _PERIOD, _ANY_DIGIT, _NINE, _SLASH, _TRUE, _ANY_LETTER = b'".09/tz'
_FEW = 4  # Options, of which any one is worth a guess.
_LONG_MATCH = 8  # Bytes.
_SHORT_VALUE = 32  # Bytes. A longer one is likely to be prose, which seldom ends.
_MOST_TRIED = 64  # Keys, for one guess.


@subroutine
def _list_options(work: Guessing, arena: Words) -> None:
    """List the bytes other than blanks that may come next."""
    code, options, thread, top, n = work.code, work.options, work.threads, arena[TOP], 0
    while thread:
        state, low = arena[thread + STATE], 0
        thread = arena[thread + NEXT]
        for rank in range(layout.n_ranges(code, state)):
            end, entry = (
                layout.last_byte(code, state, rank) + 1,
                code[state + layout.ENTRIES + rank],
            )
            for byte in range(low, end if entry else low):
                if not is_blank(byte) and byte != SPENT and not may_take(code, arena, thread, byte):
                    if entry > 0 or step(code, arena, work.threads, byte, KEEP):
                        options[n], n, arena[TOP] = byte, n + 1, top
            low = end
    work.n_options = n


@subroutine
def _choose(work: Guessing, arena: Words, byte: int) -> bool:
    """Take a byte, after the blanks that usually come before it."""
    end, threads = work.end, work.threads
    take_gap(work, arena, byte)
    if take(work, arena, byte):
        return True
    work.end, work.threads = end, threads
    return take(work, arena, byte)


@inline
def _is_begun(work: Guessing, text: int, n: int) -> bool:
    """Return whether the text so far ends with the first `n` bytes of a listed text."""
    for i in range(n):
        if work.text[work.end - n + i] != work.code[text + TEXT_BYTES + i]:
            return False
    return True


@subroutine
def _finish(work: Guessing, arena: Words, text: int) -> bool:
    """Take a listed text, or the rest of it."""
    code, end, threads, length = work.code, work.end, work.threads, work.code[text + TEXT_LENGTH]
    for n_begun in range(min(length - 1, end), -1, -1):
        if _is_begun(work, text, n_begun):
            at, last = text + TEXT_BYTES + n_begun, text + TEXT_BYTES + length
            if n_begun or _choose(work, arena, code[at]):
                at += not n_begun
                while at < last and take(work, arena, code[at]):
                    at += 1
                if at == last:
                    return True
            work.end, work.threads = end, threads
    return False


@inline
def _after(code: Words, text: int) -> int:
    return text + TEXT_BYTES + code[text + TEXT_LENGTH]


@inline
def _is_written(code: Words, arena: Words, seen: int, key: int) -> bool:
    member = code[key + TEXT_MEMBER]
    is_held = seen != 0 and 0 <= member < 32 * arena[seen + records.N_SET_WORDS]
    return is_held and get_bit(arena, seen + records.SET_WORDS, member) != 0


@subroutine
def _close(work: Guessing, arena: Words, keys: int, closer: int) -> bool:
    """Take an object's closer. If it has none, keep only the threads that have left it."""
    if work.code[closer + TEXT_LENGTH]:
        return _finish(work, arena, closer)
    thread, kept = work.threads, 0
    while thread and not records.is_full(arena, 0):
        if work.code[arena[thread + STATE] + layout.KEYS] != keys:
            copy = records.copy_thread(arena, thread)
            arena[copy + NEXT], kept = kept, copy
        thread = arena[thread + NEXT]
    work.threads = kept or work.threads
    return kept != 0


@subroutine
def _next_key(work: Guessing, arena: Words, thread: Thread) -> int:
    """Guess the key that is declared after the last one written, or else the object's end."""
    code, seen, state = work.code, arena[thread + records.SEEN], arena[thread + STATE]
    keys, is_in_key = code[state + layout.KEYS], history.is_wide(code, state)
    comma = keys + layout.BITSET_WORDS
    closer, end = _after(code, comma), comma + code[keys + layout.N_BITSET_WORDS]
    first = key = due = _after(code, closer)
    while key < end:
        due = _after(code, key) if _is_written(code, arena, seen, key) else due
        key = _after(code, key)
    if due == end and not is_in_key and _close(work, arena, keys, closer):
        return 90
    before, threads, key = work.end, work.threads, due
    has_comma = not is_in_key and _finish(work, arena, comma)
    for turn in range(_MOST_TRIED):
        key = first if key == end else key
        if key == end or (turn and key == due):
            break
        if not _is_written(code, arena, seen, key) and _finish(work, arena, key):
            return 75 if has_comma else 85
        key = _after(code, key)
    work.end, work.threads = before, threads
    return 80 if not is_in_key and _close(work, arena, keys, closer) else 0


@inline
def _with_keys(code: Words, arena: Words, thread: Thread) -> Thread:
    """Return the first of the threads that is in an object, or 0."""
    while thread and not code[arena[thread + STATE] + layout.KEYS]:
        thread = arena[thread + NEXT]
    return thread


@inline
def _in_object(work: Guessing, arena: Words) -> int:
    code, last = work.code, work.options[work.n_options - 1] if work.n_options else 0
    thread = _with_keys(code, arena, work.threads)
    if not thread and is_word(last):  # Keyword arguments have no opener but their first key.
        thread = _with_keys(code, arena, step(code, arena, work.threads, last, KEEP))
    if not thread:
        return 0
    is_in_number = may_take(code, arena, work.threads, _ANY_DIGIT) and arena[work.threads + NEXT]
    return _next_key(work, arena, thread) // (2 if is_in_number else 1)


@inline
def _as_last_time(work: Guessing, arena: Words) -> int:
    byte, fared = history.last_choice(work)
    if not byte or fared == history.CHANGED or not _choose(work, arena, byte):
        return 0
    return 95 if fared == history.CONFIRMED else 80


@subroutine
def _copy(work: Guessing, arena: Words) -> int:
    """Go on as the text did where its last bytes stood before, up to the end of a word."""
    (at, length), start, text = history.repeated_from(work), work.end, work.text
    is_whole = 0 < start - work.free_from <= length  # The whole value so far has been copied.
    if not at or (length < _LONG_MATCH and not is_whole):
        return 0
    is_in_word = is_word(text[at - 1]) and is_word(text[at])
    if at < work.output_at and not is_word(text[at]) and not is_word(text[at + 1]):
        return 0  # A value that is taken from a sentence leaves its punctuation behind.
    while at < start and take(work, arena, text[at]):
        at += 1
        if at == start or not is_word(text[at]):
            break
    return 0 if work.end == start else 80 if is_in_word or length > 2 * _LONG_MATCH else 50


@inline
def _rest_of_marker(work: Guessing, arena: Words, state: int) -> int:
    """Free text may have begun a marker. One byte, elsewhere plain text, then goes on with it."""
    code, low = work.code, 0
    plain = entry_of(code, state, _ANY_LETTER)
    if plain <= 0 or plain == state or entry_of(code, plain, _ANY_LETTER) != plain:
        return 0
    for rank in range(layout.n_ranges(code, state)):
        byte, entry = layout.last_byte(code, state, rank), code[state + layout.ENTRIES + rank]
        if byte == low and entry != plain and entry_of(code, plain, byte) == plain:
            if byte > SPACE and take(work, arena, byte):
                return 95
        low = byte + 1
    return 0


@inline
def _edge_of_value(work: Guessing, arena: Words, state: int) -> int:
    """Guess the newline after a tag, or that a short value ends here."""
    code, length = work.code, work.end - work.free_from
    plain = entry_of(code, state, _ANY_LETTER)
    if plain <= 0 or not history.is_wide(code, plain) or has_exit(code, arena, work.threads, 0):
        return 0
    if not length:
        return 90 if frames_values(work) and take(work, arena, NEWLINE) else 0
    if length == 1 and work.text[work.end - 1] == NEWLINE:
        return 0
    last = work.text[work.end - 1]
    for byte in (_QUOTE, NEWLINE, TAG):
        if entry_of(code, state, byte) != plain and may_take(code, arena, work.threads, byte):
            if last == NEWLINE:
                return 80 * int(take(work, arena, byte))
            if byte == TAG and frames_values(work):
                take(work, arena, NEWLINE)
            take(work, arena, byte)
            if last == _PERIOD or (is_word(last) and last > _NINE and length < _SHORT_VALUE):
                return 35
            return 15 if is_word(last) else 5
    return 0


@inline
def _any_option(work: Guessing, arena: Words) -> int:
    """Guess that a value is not empty or null, and that a list or a quote goes on."""
    options, n = work.options, work.n_options
    if n == 2 and options[0] == _QUOTE and not expects_value(work):
        return 95 * int(_choose(work, arena, options[1]))
    for byte in (SPECIAL, COMMA, _QUOTE, BRACE, BRACKET):
        for i in range(n):
            if options[i] == byte and _choose(work, arena, byte):
                return 90 if byte == SPECIAL else 60 if n <= _FEW else 35
    if not 0 < n <= _FEW:
        return 0
    is_last_better = options[n - 1] == _TRUE or options[0] == _SLASH  # That would close a tag.
    return CERTAIN // n * _choose(work, arena, options[n - 1 if is_last_better else 0])


@inline
def _only_option(work: Guessing, arena: Words) -> int:
    if not work.n_options:
        return CERTAIN * int(take(work, arena, SPACE) or take(work, arena, NEWLINE))
    if not may_pause(work, arena):
        return CERTAIN * int(take(work, arena, work.options[0]))
    if work.options[0] == _QUOTE and not expects_value(work) and take(work, arena, SPACE):
        return 85
    return 95 * int(_choose(work, arena, work.options[0]))


@subroutine
def guess_on(work: Guessing, arena: Words) -> int:
    """Apply the first rule that has a guess."""
    code, threads = work.code, work.threads
    state = history.free_state(code, arena, threads)
    if state:
        chance = _rest_of_marker(work, arena, state) or _copy(work, arena)
        return chance or _edge_of_value(work, arena, state)
    share = CERTAIN  # The chance that the text goes on.
    if has_exit(code, arena, threads, 0):
        share = 97 if work.end and is_word(work.text[work.end - 1]) else 30
    is_narrow, work.n_options = not history.is_wide(code, arena[threads + STATE]), 0
    if is_narrow:
        _list_options(work, arena)
    if is_narrow and work.n_options < 2:
        chance = _only_option(work, arena)
    else:
        chance = _as_last_time(work, arena) or _in_object(work, arena) or _any_option(work, arena)
    if not chance:
        end = work.end
        take_gap(work, arena, 0)
        chance = 95 if work.end > end else 0
    work.free_from = work.end
    return chance * share // CERTAIN
