"""What is known of one sequence's text: its bytes, its repeats, and the choices made in it."""

from fsm_guide.native.bits import mix
from fsm_guide.native.kernel import Bytes, KernelArgs, Words, inline, subroutine
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.records import CALLERS, NEXT, SEEN, STATE, Thread
from fsm_guide.runtime.kernels.step import KEEP, step
from fsm_guide.tables import layout
from fsm_guide.vocabulary.kernels.tokens import SPENT

N_GRAM = 3  # The fewest bytes that count as a repeat.
N_CHOICES = 1024
_MOST_MATCHES, _LONGEST_MATCH = 16, 32
_LEAST_FREE = 24  # In a state that takes so many bytes, the text is free.
# A remembered choice: its context, and then its byte, with how it has fared above that.
_CONTEXT, _CHOICE, CHOICE_SIZE = range(3)
CHANGED, NEW, CONFIRMED = range(3)
TAB, NEWLINE, SPACE = b"\t\n "


class Guessing(KernelArgs):
    """`text` holds the prompt, the output that has been learnt, and then the guess."""

    code: Words
    text: Bytes
    heads: Words  # [hash of N_GRAM bytes] -> the position after their latest occurrence, or 0
    earlier: Words  # [such a position] -> the one before it with that hash
    choices: Words  # A hash table.
    gaps: Words  # See `gaps.py`.
    indent: int  # The width of one level; 0 until one has been seen.
    indent_byte: int
    n_tokens: int  # Of the output, that have been learnt.
    output_at: int

    # Where the text stands.
    end: int
    threads: int
    context: int  # Of the threads after the last byte that was no blank.
    free_from: int  # Where the free text began that it is in; `end` outside such text.

    options: Bytes  # Room for each byte.
    n_options: int
    guess: Bytes
    n_guessed: int


@inline
def is_blank(byte: int) -> bool:
    return byte == SPACE or byte == NEWLINE or byte == TAB


@inline
def is_word(byte: int) -> bool:
    """Return whether the byte belongs to a letter or a digit."""
    return 97 <= byte | 32 <= 122 or 48 <= byte <= 57 or 127 < byte < SPENT


@subroutine
def is_wide(code: Words, state: int) -> bool:
    """Return whether the state takes too many bytes for any of them to be a good guess."""
    n, low = 0, 0
    for rank in range(layout.n_ranges(code, state)):
        end = layout.last_byte(code, state, rank) + 1
        n += end - low if code[state + layout.ENTRIES + rank] else 0
        low = end
    return n >= _LEAST_FREE


@subroutine
def free_state(code: Words, arena: Words, threads: Thread) -> int:
    """Return the state of a thread that is in free text, or 0. An object's keys are not such."""
    while threads:
        state, threads = arena[threads + STATE], arena[threads + NEXT]
        if not code[state + layout.KEYS] and is_wide(code, state):
            return state
    return 0


@inline
def _hash_of(arena: Words, record: int) -> int:
    """Return the hash of a thread's or a frame's state, and of the keys that it has seen."""
    digest, seen = mix(0, arena[record + STATE]), arena[record + SEEN]
    for word in range(arena[seen + records.N_SET_WORDS] if seen else 0):
        digest = mix(digest, arena[seen + records.SET_WORDS + word])
    return digest


@inline
def _context_of(code: Words, arena: Words, threads: Thread) -> int:
    """An object is alike wherever it stands. Any other value depends on the key that it has."""
    context = 0
    while threads:
        digest, caller = _hash_of(arena, threads), arena[threads + CALLERS]
        if caller and not code[arena[threads + STATE] + layout.KEYS]:
            digest = mix(digest, _hash_of(arena, caller))
        context, threads = context + digest, arena[threads + NEXT]
    return context & 0x7FFFFFFF


@subroutine
def stand_at(work: Guessing, arena: Words, threads: Thread) -> None:
    """Make `threads` those that follow the text."""
    work.threads = threads
    if work.end == work.output_at or not is_blank(work.text[work.end - 1]):
        work.context = _context_of(work.code, arena, threads)


@subroutine
def take(work: Guessing, arena: Words, byte: int) -> bool:
    """Add a byte to the text, if the threads allow it. Repeats are not looked for."""
    if work.end == len(work.text):
        return False
    threads = step(work.code, arena, work.threads, byte, KEEP)
    if threads:
        work.text[work.end], work.end, work.threads = byte, work.end + 1, threads
    return threads != 0


@inline
def _head(work: Guessing, end: int) -> int:
    text = work.text
    return mix(0, text[end - 3] << 16 | text[end - 2] << 8 | text[end - 1]) & len(work.heads) - 1


@inline
def index_text(work: Guessing, start: int) -> None:
    """Let `repeated_from` find the bytes from `start` on."""
    for at in range(max(start, N_GRAM), work.end):
        head = _head(work, at)
        work.earlier[at], work.heads[head] = work.heads[head], at


@subroutine
def repeated_from(work: Guessing) -> tuple[int, int]:
    """Return where the text's last bytes ended before, and how many match; or two zeros."""
    text, end, best, longest = work.text, work.end, 0, N_GRAM - 1
    at = work.heads[_head(work, end)] if end >= N_GRAM else 0
    for _ in range(_MOST_MATCHES):
        if not at:
            break
        n = 0
        while n < min(at, _LONGEST_MATCH) and text[at - 1 - n] == text[end - 1 - n]:
            n += 1
        if n > longest:
            best, longest = at, n
        at = work.earlier[at]
    return best, longest if best else 0


@inline
def remember_choice(work: Guessing, byte: int) -> None:
    """Note that `byte` came in the present context."""
    choices, at, fared = work.choices, CHOICE_SIZE * (work.context % N_CHOICES), NEW
    if choices[at + _CONTEXT] == work.context:
        fared = CONFIRMED if choices[at + _CHOICE] & 255 == byte else CHANGED
    choices[at + _CONTEXT], choices[at + _CHOICE] = work.context, byte | fared << 8


@inline
def last_choice(work: Guessing) -> tuple[int, int]:
    """Return the byte that last came in the present context, or 0; and how it has fared."""
    at = CHOICE_SIZE * (work.context % N_CHOICES)
    choice = work.choices[at + _CHOICE] if work.choices[at + _CONTEXT] == work.context else 0
    return choice & 255, choice >> 8
