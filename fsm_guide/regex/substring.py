"""The texts that can be quoted from a document.

A suffix automaton (Blumer and others, 1985) over n chunks accepts each run of them, and has fewer
than 2n states. All edges into one of its states read the same chunk, so that chunk is spelt out
once, as a chain of characters that ends in the state.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fsm_guide.limits import Quota
from fsm_guide.native import Int32s
from fsm_guide.regex.algebra import from_edges, sparse_from_edges
from fsm_guide.regex.charset import is_writable
from fsm_guide.regex.dfa import CharDfa
from fsm_guide.regex.lists import code_points

# The values of each option, its default first.
UNITS, WHITESPACES = ("auto", "word", "character"), ("exact", "any")

_WHAT = "The automaton of a document's quotes"
_BLANKS = re.compile(r"\s+")
_UNWRITABLE = "\ud800"  # No quote can run across it.
_JOINERS = "\u200c\u200d"  # They stand inside Persian and Indic words.
# Letters that act as combining marks: a vowel of Thai and Lao, and the voicing of narrow kana.
_LETTER_MARKS = "\u0e33\u0eb3\uff9e\uff9f"
# The blocks of the scripts that put no spaces between words.
_UNSPACED = re.compile(
    "["
    "\u0e00-\u109f\ua9e0-\ua9ff\uaa60-\uaadf"  # Thai, Lao, Tibetan, Myanmar, Tai Viet
    "\u1780-\u17ff\u1950-\u1aaf"  # Khmer, the other Tai scripts, Buginese
    "\u1b00-\u1b7f\ua980-\ua9df"  # Balinese, Javanese
    "\u3000-\u312f\u3190-\u31ff\uff66-\uff9f\U0001aff0-\U0001b2ff"  # Kana, Bopomofo, Nushu
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
    "\ua000-\ua4cf\U00017000-\U00018d7f"  # Yi, Tangut, Khitan
    "]"
)


class Quoting(NamedTuple):
    """A document, and how it may be quoted; see `Substring`."""

    document: str
    unit: str
    whitespace: str


def quotes(quoting: Quoting, quota: Quota) -> CharDfa:
    """Return the non-empty runs of a document's characters, or of its whole words.

    A run of words may begin or end with punctuation, but not with white space.
    """
    document, unit, whitespace = quoting
    chunks = _chunks(document, unit)
    if whitespace == "any" and (spaced := _BLANKS.sub(" ", document)) != document:
        chunks = [*chunks, _UNWRITABLE, *_chunks(spaced, unit)]
    may_be_outermost = bool if unit == "character" else lambda chunk: bool(chunk.strip())
    return sparse_from_edges(*_runs(chunks, may_be_outermost, quota), quota)


def spans(quoting: Quoting, text: str) -> Iterator[tuple[int, int]]:
    """Yield each place of `text` in the document. There is one just if `quotes` accepts it."""
    document, unit, whitespace = quoting
    if not text or not is_writable(text) or (unit != "character" and text != text.strip()):
        return
    places: Sequence[int] = range(len(document) + 1)  # Of the characters that are searched.
    if whitespace == "any" and text == _BLANKS.sub(" ", text):
        places = [*(each.start() for each in re.finditer(r"\s+|\S", document)), len(document)]
        document = _BLANKS.sub(" ", document)
    if (start := document.find(text)) < 0:
        return
    cuts = {0, *accumulate(map(len, _chunks(document, unit)))}
    while start >= 0:
        if {start, end := start + len(text)} <= cuts:
            yield places[start], places[end]
        start = document.find(text, start + 1)


def _chunks(document: str, unit: str) -> Sequence[str]:
    """Cut a document into words, runs of white space and single other characters.

    With "auto", each letter of a script without spaces is a word, and no cut precedes a mark.
    """
    if unit == "character":
        return document
    chars = sorted(set(document))
    # Python's `\w` lacks accents and vowel signs.
    marks = _JOINERS + "".join(char for char in chars if unicodedata.category(char)[0] == "M")
    if unit == "word":
        return re.findall(rf"[\w{marks}]+|\s+|.", document)
    marks += _LETTER_MARKS
    letters = [char for char in chars if char.isalnum() or char == "_"]
    spaced = "".join(char for char in letters if char.isdecimal() or not _UNSPACED.match(char))
    return re.findall(rf"[{spaced}{marks}]+|\s+|.[{marks}]*", document)


def substring_language(chunks: Sequence[str], quota: Quota, *, allow_empty: bool) -> CharDfa:
    """Return the texts that are the concatenation of a contiguous run of `chunks`."""
    return from_edges(*_runs([*filter(None, chunks)], bool, quota, allow_empty), quota)


def _runs(
    chunks: Sequence[str],
    may_be_outermost: Callable[[str], bool],
    quota: Quota,
    allow_empty: bool = False,
) -> tuple[Int32s, NDArray[np.uint8]]:
    """Return the arguments of `from_edges`."""
    if sum(map(len, chunks)) > quota.limits.max_states:
        raise quota.exceeded("max_states", _WHAT)
    moves, last_chunks = _suffix_automaton(chunks, quota)
    moves[0] = {chunk: state for chunk, state in moves[0].items() if may_be_outermost(chunk)}

    # Lay each state's chunk end to end. Character i of that text leads to state i + 1.
    codes = code_points("".join(last_chunks))
    lengths = np.fromiter(map(len, last_chunks), np.int32, len(moves))
    ends = lengths.cumsum(dtype=np.int32)
    accepting = np.zeros(len(codes) + 1, np.uint8)
    accepting[ends] = 1
    inside = np.flatnonzero(accepting == 0)
    accepting[ends] = list(map(may_be_outermost, last_chunks))
    accepting[0] = allow_empty

    sources = ends.repeat(np.fromiter(map(len, moves), np.int32, len(moves)))
    targets = np.fromiter(chain.from_iterable(map(dict.values, moves)), np.int32, len(sources))
    read = np.concatenate(((ends - lengths)[targets], inside))
    edges = np.column_stack((np.concatenate((sources, inside)), codes[read], read + 1))
    return edges.astype(np.int32), accepting


def _suffix_automaton(
    chunks: Sequence[str], quota: Quota
) -> tuple[list[dict[str, int]], list[str]]:
    """Return each state's edges, and the chunk that leads into it. State 0 is the start."""
    moves: list[dict[str, int]] = [{}]
    last_chunks = [""]
    depths = [0]  # [state] -> the chunks of its longest run
    links = [-1]  # [state] -> the state of the longest suffix that ends in more places
    whole = 0
    for i, chunk in enumerate(chunks):
        if not i % 4096:
            quota.check_time(_WHAT)
        state, whole = whole, len(moves)
        moves.append({})
        last_chunks.append(chunk)
        depths.append(i + 1)
        links.append(0)
        while state >= 0 and chunk not in moves[state]:
            moves[state][chunk] = whole
            state = links[state]
        if state < 0:
            continue
        old = links[whole] = moves[state][chunk]
        if depths[old] > depths[state] + 1:  # Only its shorter runs end here too: split them off.
            shorter = len(moves)
            moves.append(moves[old].copy())
            last_chunks.append(chunk)
            depths.append(depths[state] + 1)
            links.append(links[old])
            links[old] = links[whole] = shorter
            while state >= 0 and moves[state][chunk] == old:
                moves[state][chunk] = shorter
                state = links[state]
    return moves, last_chunks
