"""Regular expressions as automata over code points."""

from collections.abc import Callable
from functools import partial

from fsm_guide.limits import Allowance
from fsm_guide.regex.analysis import shortest
from fsm_guide.regex.counting import Outline, OutlinedDfa, outline_of, outline_of_run
from fsm_guide.regex.dfa import CharDfa
from fsm_guide.regex.ecma_syntax import parse_ecma
from fsm_guide.regex.python_syntax import at_text_end, parse_as_re, parse_python
from fsm_guide.regex.runs import run_of_length
from fsm_guide.regex.rust_syntax import parse_rust
from fsm_guide.regex.translate import too_deep, tree_to_dfa
from fsm_guide.regex.tree import (
    Assertion,
    Chars,
    Concat,
    Either,
    Node,
    Position,
    Repeat,
    concat,
    lookahead,
)

_MAX_UNROLLED = 8
_FEWEST_LIFTED = 100  # Of a whole regex's characters, for a register to count them.


def python_regex(pattern: str, allowance: Allowance) -> CharDfa:
    r"""Return the texts that `re.fullmatch` matches; `\d \w \s \b` are ASCII unless `(?u)`."""
    try:
        return tree_to_dfa(at_text_end(parse_python(pattern, allowance)), allowance)
    except RecursionError:
        raise too_deep() from None


def python_outline(pattern: str, allowance: Allowance, *, may_end: bool) -> Outline:
    """Like `python_regex`, with long repeats as runs. The text ends in one only if it `may_end`."""
    try:
        tree = at_text_end(parse_python(pattern, allowance))
        outline = outline_of(tree, allowance, may_end=may_end, is_closed=False)
        if may_end and not outline:
            outline = _by_length(tree, allowance)
    except RecursionError:
        raise too_deep() from None
    return outline or Outline(tree_to_dfa(tree, allowance), [])


def _by_length(tree: Node, allowance: Allowance) -> Outline | None:
    """Count all the characters, where one repeat decides their number, as in `.{0,500}END`."""
    loose, least, most = _lift_bounds(concat((Position.START, tree, Position.END))) or (tree, 0, 0)
    if least or not _FEWEST_LIFTED < (most or 0) < 2**30:
        return None
    dfa = tree_to_dfa(loose, allowance)
    if dfa.is_empty or most is None or shortest(dfa) > most:
        return None
    return outline_of_run(run_of_length(dfa, most), allowance)


def ecma_search(pattern: str, allowance: Allowance) -> CharDfa:
    """Return the texts in which an ECMA-262 pattern matches anywhere."""
    return tree_to_dfa(parse_ecma(pattern, allowance), allowance, search=True)


def _bounded_search(
    parse: Callable[[str, Allowance], Node], pattern: str, allowance: Allowance
) -> tuple[CharDfa, int, int | None]:
    """Return the texts in which a pattern matches: an automaton, a least and a greatest length.

    Where one long counted repeat alone decides the length, its bounds are not unrolled. Other long
    repeats are, for logic to work on, but the automaton then brings its outline.
    """
    tree = parse(pattern, allowance)
    try:
        lifted, minimum, maximum = _lift_lookahead(tree) or _lift_bounds(tree) or (tree, 0, None)
        outline = outline_of(lifted, allowance, search=True, may_end=True, is_closed=True)
    except RecursionError:
        raise too_deep() from None
    dfa = tree_to_dfa(lifted, allowance, search=True)
    if outline:
        dfa = OutlinedDfa(dfa.starts, dfa.classes, dfa.targets, dfa.accepting, outline)
    return dfa, minimum, maximum


def parse_fullmatch(pattern: str, allowance: Allowance) -> Node:
    """Return a tree that a search finds in just the texts of `python_regex`."""
    try:
        tree = at_text_end(parse_python(pattern, allowance))
    except RecursionError:
        raise too_deep() from None
    return concat((Position.START, tree, Position.END))


ecma_bounded = partial(_bounded_search, parse_ecma)
SEARCHES = {  # By the name of a syntax.
    "ecma": ecma_bounded,
    "python": partial(_bounded_search, parse_as_re),
    "rust": partial(_bounded_search, parse_rust),
    "fullmatch": partial(_bounded_search, parse_fullmatch),
}


def _lift_lookahead(tree: Node) -> tuple[Node, int, int | None] | None:
    """Take the bounds out of a leading `^(?=.{1,255}$)`."""
    if not isinstance(tree, Concat) or tree.parts[:1] != (Position.START,):
        return None
    parts = list(tree.parts)
    for at, part in enumerate(parts[1:], 1):
        if not isinstance(part, Assertion):
            break
        match part:
            case Assertion(
                Concat((Position.HERE, Repeat(Chars() as chars, least, int(most)), Position.END)),
                False,
            ) if most > _MAX_UNROLLED:
                parts[at] = lookahead(Concat((Repeat(chars, 0, None), Position.END)))
                return _relaxed(Concat(tuple(parts)), most), least, most
    return None


def _relaxed(node: Node, most: int) -> Node:
    """Drop each maximum that no text of at most `most` characters can pass."""
    if isinstance(node, Repeat):
        is_moot = node.maximum is None or (node.maximum + 1) * _shortest(node.part) > most
        return Repeat(_relaxed(node.part, most), node.minimum, None if is_moot else node.maximum)
    if isinstance(node, Concat):
        return Concat(tuple(_relaxed(part, most) for part in node.parts))
    if isinstance(node, Either):
        return Either(tuple(_relaxed(option, most) for option in node.options))
    return node


def _shortest(node: Node) -> int:
    if isinstance(node, Repeat):
        return node.minimum * _shortest(node.part)
    if isinstance(node, Concat):
        return sum(map(_shortest, node.parts))
    if isinstance(node, Either):
        return min(map(_shortest, node.options), default=0)
    return int(isinstance(node, Chars))


def _lift_bounds(tree: Node) -> tuple[Node, int, int | None] | None:
    if not isinstance(tree, Concat) or len(tree.parts) < 3:
        return None
    first, *parts, last = tree.parts
    if first is not Position.START or last is not Position.END:
        return None
    widths = [_width(part) for part in parts]
    if widths.count(None) != 1:
        return None
    at = widths.index(None)
    repeat = parts[at]
    if not isinstance(repeat, Repeat) or _width(repeat.part) != 1:
        return None
    if repeat.maximum is not None and repeat.maximum <= _MAX_UNROLLED:
        return None
    others, lifts_minimum = sum(filter(None, widths)), repeat.minimum > 1
    parts[at] = Repeat(repeat.part, 0 if lifts_minimum else repeat.minimum, None)
    minimum = repeat.minimum + others if lifts_minimum else 0
    return Concat((first, *parts, last)), minimum, repeat.maximum and repeat.maximum + others


def _width(node: Node) -> int | None:
    """Return the length of every match of `node`, or None if they may differ."""
    if isinstance(node, Chars):
        return 1
    if isinstance(node, Repeat):
        width = _width(node.part) if node.minimum == node.maximum else None
        return None if width is None else width * node.minimum
    if isinstance(node, Concat):
        widths = [_width(part) for part in node.parts]
        return None if None in widths else sum(filter(None, widths))
    if isinstance(node, Either):
        distinct = set(map(_width, node.options))
        return distinct.pop() if len(distinct) == 1 else None
    return 0
