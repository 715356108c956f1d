"""The layout of a text: which blanks stand after a bracket, a comma, a colon or a tag."""

from fsm_guide.native.kernel import Words, inline, subroutine
from fsm_guide.runtime.guessing.history import (
    NEWLINE,
    SPACE,
    Guessing,
    is_blank,
    is_wide,
    is_word,
    take,
)
from fsm_guide.runtime.kernels.records import STATE
from fsm_guide.runtime.kernels.step import may_take
from fsm_guide.vocabulary.kernels.tokens import SPECIAL, SPECIAL_SIZE

# `gaps` has one of these for each kind of place.
_UNKNOWN, _NOTHING, _ONE_SPACE, _NEW_LINE = range(4)
_ELSEWHERE, _AFTER_BRACE, _AFTER_BRACKET, _AFTER_COMMA, _AFTER_COLON = range(5)
_BEFORE_CLOSER, _BETWEEN_TAGS, _AFTER_TAG, _BETWEEN_WORDS, N_PLACES = range(5, 10)
BRACE, END_BRACE, BRACKET, END_BRACKET, COMMA, _COLON, TAG, _END_TAG, _EQUALS = b"{}[],:<>="
_USUAL_INDENT = 2
_MOST_BLANKS, _LONGEST_LINE = 256, 1024  # That are looked back over.


@inline
def _is_closer(byte: int) -> bool:
    return byte == END_BRACE or byte == END_BRACKET


@inline
def may_pause(work: Guessing, arena: Words) -> bool:
    """Return whether a blank may come next."""
    code, threads = work.code, work.threads
    return may_take(code, arena, threads, SPACE) or may_take(code, arena, threads, NEWLINE)


@inline
def _gap_start(work: Guessing) -> int:
    """Return where the blanks start with which the text ends."""
    at, first = work.end, max(work.output_at, work.end - _MOST_BLANKS)
    while at > first and is_blank(work.text[at - 1]):
        at -= 1
    return at


@inline
def _place_of(work: Guessing, start: int, following: int) -> int:
    last = work.text[start - 1] if start > work.output_at else 0
    if last == BRACE or last == BRACKET:
        if _is_closer(following):
            return _ELSEWHERE
        return _AFTER_BRACE if last == BRACE else _AFTER_BRACKET
    if last == COMMA or last == _COLON:
        return _AFTER_COMMA if last == COMMA else _AFTER_COLON
    if last == _END_TAG or (start >= SPECIAL_SIZE and work.text[start - SPECIAL_SIZE] == SPECIAL):
        return _BETWEEN_TAGS if following == TAG or following == SPECIAL else _AFTER_TAG
    if is_word(last) and is_word(following):
        return _BETWEEN_WORDS
    return _BEFORE_CLOSER if _is_closer(following) else _ELSEWHERE


@subroutine
def expects_value(work: Guessing) -> bool:
    """Return whether the text ends with a bracket, one of `,:=` or a tag, but for blanks."""
    start = _gap_start(work)
    return _place_of(work, start, 0) != _ELSEWHERE or (
        start > 0 and work.text[start - 1] == _EQUALS
    )


@inline
def frames_values(work: Guessing) -> bool:
    """Return whether a value between two tags stands on a line of its own."""
    return work.gaps[_AFTER_TAG] == _NEW_LINE


@subroutine
def learn_gap(work: Guessing, arena: Words, following: int) -> None:
    """Note the blanks with which the text ends, now that `following` comes after them."""
    start = _gap_start(work)
    place, width = _place_of(work, start, following), work.end - start - 1
    gap = _NOTHING if width < 0 else _NEW_LINE if work.text[start] == NEWLINE else _ONE_SPACE
    if gap == _NEW_LINE and width and place and (not work.indent or width < work.indent):
        work.indent, work.indent_byte = width, work.text[work.end - 1]
    if gap == _NOTHING and not may_pause(work, arena):
        return
    if gap != _NEW_LINE or place != _AFTER_COMMA:  # A comma's line says whether it ends there.
        work.gaps[place] = gap


@inline
def _read_line(work: Guessing, end: int) -> tuple[int, bool]:
    """Return the indent of the line that ends here, and whether it leaves a bracket open."""
    at, first, depth, is_open = end, max(work.output_at, end - _LONGEST_LINE), 0, False
    while at > first and work.text[at - 1] != NEWLINE:
        at -= 1
        depth += _is_closer(work.text[at]) - (work.text[at] == BRACE or work.text[at] == BRACKET)
        is_open |= depth < 0
    width = 0
    while at + width < end and is_blank(work.text[at + width]):
        width += 1
    return width, is_open


@inline
def _usual_gap(work: Guessing, place: int, start: int) -> int:
    gaps = work.gaps
    if place == _AFTER_BRACE or place == _AFTER_BRACKET:
        return gaps[place] or gaps[_AFTER_BRACE] or gaps[_AFTER_BRACKET]
    if place == _AFTER_COMMA or place == _BEFORE_CLOSER:
        has_lines = gaps[_AFTER_BRACE] == _NEW_LINE or gaps[_AFTER_BRACKET] == _NEW_LINE
        if has_lines and not _read_line(work, start)[1]:
            return _NEW_LINE
        if place == _BEFORE_CLOSER:
            return _ONE_SPACE if gaps[place] == _ONE_SPACE else _NOTHING
    if place == _AFTER_COMMA or place == _AFTER_COLON:
        return gaps[place] or (_NOTHING if gaps[_AFTER_COLON] == _NOTHING else _ONE_SPACE)
    if place == _BETWEEN_TAGS:
        return gaps[place] or _NEW_LINE
    return gaps[place] if place == _AFTER_TAG else _ONE_SPACE if place else _NOTHING


@subroutine
def take_gap(work: Guessing, arena: Words, following: int) -> None:
    """Finish the blanks that usually stand before `following`, as far as they are allowed."""
    start = _gap_start(work)
    place = _place_of(work, start, following)
    if place == _BETWEEN_WORDS and is_wide(work.code, arena[work.threads + STATE]):
        return
    if start == work.end:
        gap = _usual_gap(work, place, start)
        if gap < _ONE_SPACE or not take(work, arena, SPACE if gap == _ONE_SPACE else NEWLINE):
            return
    is_nested = _AFTER_BRACE <= place <= _AFTER_COMMA or place == _BEFORE_CLOSER
    if is_nested and work.text[start] == NEWLINE:
        levels = -1 if place == _BEFORE_CLOSER else int(place != _AFTER_COMMA)
        width = _read_line(work, start)[0] + levels * (work.indent or _USUAL_INDENT)
        while work.end - start <= width and take(work, arena, work.indent_byte or SPACE):
            pass
