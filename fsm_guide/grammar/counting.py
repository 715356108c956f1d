"""Counts a long repeat in a register, as a JSON string's length is, in place of spelling it out.

That takes a module like a string's: short items, none the beginning of another, and then a closer
that cannot be mistaken for one more. At the end of the whole text, no closer is needed.
"""

from fsm_guide.automaton.builder import Builder
from fsm_guide.automaton.caps import capped_module
from fsm_guide.automaton.encode import encode
from fsm_guide.automaton.runs import run_module
from fsm_guide.errors import LimitError
from fsm_guide.grammar.machine import capped
from fsm_guide.grammar.network import Counted
from fsm_guide.limits import Allowance
from fsm_guide.regex.algebra import any_text, concatenate, intersect
from fsm_guide.regex.analysis import longest
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.regex.runs import run_of_units
from fsm_guide.regex.translate import tree_to_dfa
from fsm_guide.regex.tree import Concat, Node, Repeat
from fsm_guide.tables.layout import UNBOUNDED

MOST_UNROLLED = 32

_LONGEST_ITEM = 12  # Two escapes of a surrogate. Longer items would cut a mask into many parts.
_CLOSER_PARTS = 3
_MOST_STATES = 2000  # Of an item or a closer, while it is being built.


def split_at_counts(tree: Node, ends_text: bool, allowance: Allowance) -> list[Node | Counted]:
    """Cut a terminal into the repeats that can be counted, and what lies between them."""
    parts, pieces = _parts(tree, allowance), list[Node | Counted]()
    done = at = 0
    while at < len(parts):
        repeat, at = parts[at], at + 1
        if not isinstance(repeat, Repeat):
            continue
        if not MOST_UNROLLED < (repeat.maximum or repeat.minimum) < UNBOUNDED:
            continue
        if ends_text and at == len(parts) and repeat.maximum and repeat.maximum > repeat.minimum:
            # No closer can test a minimum, so the items up to that are spelt out.
            n_before = max(repeat.minimum - 1, 0)
            rest = Repeat(repeat.part, repeat.minimum - n_before, repeat.maximum - n_before)
            if counted := _counted(rest, None, allowance):
                return [
                    *pieces,
                    Concat((*parts[done:-1], Repeat(repeat.part, n_before, n_before))),
                    counted,
                ]
        for end in range(at + 1, min(at + _CLOSER_PARTS, len(parts)) + 1):
            if counted := _counted(repeat, Concat(tuple(parts[at:end])), allowance):
                pieces += [Concat(tuple(parts[done : at - 1]))] * (done < at - 1) + [counted]
                done = at = end
                break
    return pieces + [Concat(tuple(parts[done:]))] * (done < len(parts))


def build_counted(builder: Builder, counted: Counted, spelling: int) -> int:
    """Return the entry of a module that takes the run and the closer."""
    run = counted.run
    if not counted.in_tokens:
        return run_module(builder, run, counted.closer, spelling)
    return capped_module(builder, encode(run.loop, spelling, builder.allowance), run.most or 0)


def is_prefix_free(dfa: CharDfa) -> bool:
    """Return whether it has texts, and none is empty or the beginning of another."""
    return not (dfa.is_empty or dfa.accepting[START] or dfa.targets[dfa.accepting].any())


def _parts(tree: Node, allowance: Allowance) -> list[Node]:
    parts, pending = list[Node](), [tree]
    while pending:
        if isinstance(node := pending.pop(), Concat):
            pending += reversed(node.parts)
        else:
            parts.append(node)
        if len(parts) > allowance.limits.max_states:
            raise allowance.exceeded("max_states", "The automaton of a terminal")
        if not len(parts) % 1024:
            allowance.check_time("The automaton of a terminal")
    return parts


def _counted(repeat: Repeat, after: Node | None, allowance: Allowance) -> Counted | None:
    small = capped(allowance, _MOST_STATES)
    try:
        item, closer = tree_to_dfa(repeat.part, small), tree_to_dfa(after, small) if after else None
    except LimitError:
        allowance.check_time("The automaton of a terminal")
        return None
    if not (is_prefix_free(item) and (not closer or is_prefix_free(closer))):
        return None
    if (length := longest(item)) is None or length > _LONGEST_ITEM:
        return None
    if closer:
        one, other = (concatenate(each, any_text(), allowance) for each in (item, closer))
        if not intersect(one, other, allowance).is_empty:
            return None
    return Counted(run_of_units(item, repeat.minimum, repeat.maximum), closer)
