"""Regular expressions as automata over code points."""

from collections.abc import Callable
from functools import partial

from fsm_guide.limits import Quota
from fsm_guide.regex.analysis import is_extendable
from fsm_guide.regex.counting import (
    MOST_UNLIFTED,
    CountingDfa,
    Surroundings,
    UnrolledDfa,
    counting_dfa,
    lift_bounds,
)
from fsm_guide.regex.dfa import CharDfa
from fsm_guide.regex.ecma_syntax import parse_ecma
from fsm_guide.regex.python_syntax import at_text_end, parse_as_re, parse_python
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
    widths,
)

_HIGH_MINIMUM, _MOST_UNROLLED = 100, 10_000


def python_regex(pattern: str, quota: Quota) -> CharDfa:
    r"""Return the texts that `re.fullmatch` matches; `\d \w \s \b` are ASCII unless `(?u)`."""
    try:
        return tree_to_dfa(at_text_end(parse_python(pattern, quota)), quota)
    except RecursionError:
        raise too_deep() from None


def python_counting(pattern: str, quota: Quota, *, may_end: bool) -> CountingDfa:
    """Like `python_regex`, with long repeats counted. The text ends in one only if it `may_end`."""
    try:
        tree = at_text_end(parse_python(pattern, quota))
        counting = counting_dfa(tree, Surroundings(may_end), quota)
    except RecursionError:
        raise too_deep() from None
    return counting or CountingDfa(tree_to_dfa(tree, quota), [])


def ecma_search(pattern: str, quota: Quota) -> CharDfa:
    """Return the texts in which an ECMA-262 pattern matches anywhere."""
    return tree_to_dfa(parse_ecma(pattern, quota), quota, search=True)


def _bounded_search(
    parse: Callable[[str, Quota], Node], pattern: str, quota: Quota
) -> tuple[CharDfa, int, int | None]:
    """Return the texts in which a pattern matches: an automaton, a least and a greatest length.

    Where one long counted repeat alone decides the length, its bounds are not unrolled. Other long
    repeats are, for logic to work on, but the automaton then brings a counting one along.
    """
    tree = parse(pattern, quota)
    try:
        ends = tree.parts[:1] + tree.parts[-1:] if isinstance(tree, Concat) else ()
        bounds = lift_bounds(tree) if ends == (Position.START, Position.END) else None
        lifted, minimum, maximum = _lift_lookahead(tree) or bounds or (tree, 0, None)
        dfa, around = tree_to_dfa(lifted, quota, search=True), Surroundings(True, True)
        # A string's own count can keep a minimum only if the text can always grow at its end.
        is_high = _HIGH_MINIMUM < minimum <= (maximum or minimum) < _MOST_UNROLLED
        if is_high and not is_extendable(dfa):
            if counting := counting_dfa(tree, around, quota, search=True):
                dfa, minimum, maximum = tree_to_dfa(tree, quota, search=True), 0, None
        else:
            counting = counting_dfa(lifted, around, quota, search=True)
    except RecursionError:
        raise too_deep() from None
    if counting:
        dfa = UnrolledDfa(dfa.starts, dfa.classes, dfa.targets, dfa.accepting, counting)
    return dfa, minimum, maximum


def parse_fullmatch(pattern: str, quota: Quota) -> Node:
    """Return a tree that a search finds in just the texts of `python_regex`."""
    try:
        tree = at_text_end(parse_python(pattern, quota))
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
            ) if most > MOST_UNLIFTED:
                parts[at] = lookahead(Concat((Repeat(chars, 0, None), Position.END)))
                return _relaxed(Concat(tuple(parts)), most), least, most
    return None


def _relaxed(node: Node, most: int) -> Node:
    """Drop each maximum that no text of at most `most` characters can pass."""
    if isinstance(node, Repeat):
        is_moot = node.maximum is None or (node.maximum + 1) * widths(node.part, {})[1] > most
        return Repeat(_relaxed(node.part, most), node.minimum, None if is_moot else node.maximum)
    if isinstance(node, Concat):
        return Concat(tuple(_relaxed(part, most) for part in node.parts))
    if isinstance(node, Either):
        return Either(tuple(_relaxed(option, most) for option in node.options))
    return node
