"""The states of an array. Its count is the number of commas so far."""

import dataclasses

from fsm_guide.schema.form import ArrayRule, Node, UniqueArrayRule
from fsm_guide.schema.json.scalars import spell
from fsm_guide.schema.json.site import Site
from fsm_guide.schema.json.unseen import unseen_trie
from fsm_guide.schema.json.watches import item_operands
from fsm_guide.tables.layout import ANY_UNSEEN, JUMP, MARK, TALLY, UNBOUNDED, WATCH_ITEMS

_OPEN, _CLOSE = b"[]"
_NO_MAXIMUM = 2**62


def build_array(site: Site, rule: ArrayRule) -> None:
    builder, module = site.builder, site.module
    most = _NO_MAXIMUM if rule.max_items is None else rule.max_items
    distances = _distances(rule) if most < UNBOUNDED else [0] * len(rule.states)
    closer = site.closer(_CLOSE)
    if rule.unique is not None:
        opener = builder.state(module)
        builder.link(site.entry, WATCH_ITEMS, opener, *item_operands(rule, builder.allowance))
        site = dataclasses.replace(site, entry=opener, has_unique_items=True)
    ending = site.if_count(rule.min_items - 1, UNBOUNDED, site.before_closer(closer))
    afters = [builder.state(module, 0, 0, ending if state.final else 0) for state in rule.states]
    first = []
    for i, state in enumerate(rule.states):
        by_distance: dict[int, list[int]] = {}
        for node, target in state.items:
            by_distance.setdefault(distances[target], []).append(site.item(node, afters[target]))
        for distance, items in by_distance.items():
            item = builder.either(module, items)
            if comma := _counted_comma(site, item, rule.min_items, most - distance):
                builder.link(afters[i], JUMP, comma)
            if not i and distance < most:
                first.append(item)
        if not i % 256:
            builder.check_limits()
    may_be_empty = rule.states[0].final and not rule.min_items
    site.open(_OPEN, builder.either(module, first), closer if may_be_empty else 0)


def build_unique_array(site: Site, rule: UniqueArrayRule) -> None:
    builder, module = site.builder, site.module
    most = _NO_MAXIMUM if rule.max_items is None else rule.max_items
    closer = site.closer(_CLOSE)
    ending = site.if_count(rule.min_items - 1, UNBOUNDED, site.before_closer(closer))
    after = builder.state(module, 0, 0, ending)
    texts, others = [], []
    for i, member in enumerate(rule.members):
        if member.literals:
            marked = site.act(MARK, after, i)
            texts += [(text, 1 << i, marked) for text in set(map(spell, member.literals))]
        if member.numbers or member.strings or member.arrays or member.objects:
            rest = Node((), member.numbers, member.strings, member.arrays, member.objects)
            marked = site.act(MARK, site.item(rest, after), i)
            others.append(site.act(ANY_UNSEEN, marked, builder.bitset(1 << i)))
    item = builder.either(module, [unseen_trie(builder, module, texts) if texts else 0, *others])
    # Counting commas, rather than looking for an unseen member, works before the last is marked.
    most = min(most, len(rule.members))
    if comma := _counted_comma(site, item, rule.min_items, most):
        builder.link(after, JUMP, comma)
    site.open(_OPEN, item if most else 0, 0 if rule.min_items else closer)


def _counted_comma(site: Site, item: int, least: int, most: int) -> int:
    """Return a state that takes a comma and `item`, if that makes at most `most` items."""
    if most < 2:
        return 0
    comma = site.comma(item)
    if least < 2 and most >= UNBOUNDED:
        return comma
    return site.if_count(0, most - 2, site.act(TALLY, comma))


def _distances(rule: ArrayRule) -> list[int]:
    """Return the fewest further items that each state needs."""
    sources: list[list[int]] = [[] for _ in rule.states]
    for i, state in enumerate(rule.states):
        for _, target in state.items:
            sources[target].append(i)
    distances = [0 if state.final else UNBOUNDED for state in rule.states]
    queue = [i for i, state in enumerate(rule.states) if state.final]
    for target in queue:
        for source in sources[target]:
            if distances[source] == UNBOUNDED:
                distances[source] = distances[target] + 1
                queue.append(source)
    return distances
