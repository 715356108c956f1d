"""The states of an object in a style, with groups of alternatives. Its set is as in JSON.

As in `build_unordered_object`, the set is tested before each value for what may come after it.
"""

from fsm_guide.chat.styles.objects import Parts, may_be_empty
from fsm_guide.chat.styles.site import Site
from fsm_guide.schema.form import Node, ObjectRule
from fsm_guide.schema.json.conditional import Cases
from fsm_guide.tables.layout import ALL_SEEN, ANY_UNSEEN, JUMP, SETTLE


def build_conditional_object(site: Site, rule: ObjectRule, is_ordered: bool) -> int:
    """Return the state after the opening."""
    shape, builder = Parts(site, rule), site.context.builder
    cases = Cases(builder, rule, is_ordered)
    # After these states come: a declared key; any key; an extra key.
    declared_next, any_next, extra_next = (builder.state(site.module) for _ in range(3))
    ways = [(ALL_SEEN, cases.walls, site.ending)]  # A test, and the state after the value.
    if not shape.extras:
        ways.append((ANY_UNSEEN, cases.every, declared_next))
    elif is_ordered:  # Extra keys come last, so only once nothing is owed.
        ways += [(ANY_UNSEEN, cases.walls, declared_next), (ALL_SEEN, cases.walls, any_next)]
    else:
        ways.append((JUMP, 0, any_next))

    def member(name: str, node: Node, ways: list[tuple[int, int, int]] = ways) -> int:
        return site.either(*(site.act(op, shape.member(name, node, to), a) for op, a, to in ways))

    keys = []
    for each, _ in shape.declared:
        builder.check_limits()
        values = []
        for case, node in enumerate(cases.nodes[each.name], cases.first[each.name]):
            value = site.act(SETTLE, member(each.name, node), cases.record_of[each.name], case)
            values.append(site.act(ANY_UNSEEN, value, builder.bitset(1 << case)))
        keys.append((each, cases.of(each.name), site.either(*values)))

    first = 0
    if is_ordered or not shape.extras:
        first = shape.offer(keys, (0, 0))
        builder.link(declared_next, JUMP, shape.before(first, False))
    if shape.extras:
        onward = [(JUMP, 0, site.ending), (JUMP, 0, extra_next)] if is_ordered else ways
        extras = shape.extra_keys(lambda node: member("", node, onward))
        builder.link(extra_next, JUMP, shape.before(site.either(*extras), False))
        builder.link(any_next, JUMP, shape.before(any_key := shape.offer(keys, extras), False))
        first = any_key if not is_ordered or may_be_empty(rule) else first
    first = shape.before(first, True)
    for record in cases.records:
        first = site.act(SETTLE, first, record, -1)
    return site.either(first, site.empty if may_be_empty(rule) else 0)
