"""The states of an array. Its count is the number of commas so far."""

from fsm_guide.schema.form import ArrayRule, Node, UniqueArrayRule
from fsm_guide.schema.syntax.site import Site, count_in
from fsm_guide.schema.syntax.unseen import unseen_trie
from fsm_guide.schema.syntax.watches import item_operands
from fsm_guide.tables.layout import ANY_UNSEEN, JUMP, MARK, NEW_ITEM, TALLY, UNBOUNDED, WATCH_ITEMS

_NO_MAXIMUM = 2**62


def build_array(site: Site, rule: ArrayRule) -> int:
    builder = site.builder
    most = _NO_MAXIMUM if rule.max_items is None else rule.max_items
    distances = _distances(rule) if most < UNBOUNDED else [0] * len(rule.states)
    is_tracked = rule.unique is not None and site.can_track(rule)
    site.close_if(count_in(rule.min_items - 1, UNBOUNDED), is_tracked)
    afters = [site.after_member(state.final) for state in rule.states]
    first = []
    for i, state in enumerate(rule.states):
        by_distance: dict[int, list[int]] = {}
        for node, target in state.items:
            if rule.unique is None or is_tracked:
                item = site.value(node, afters[target])
            else:
                item = site.distinct_value(rule, node, afters[target])
            by_distance.setdefault(distances[target], []).append(item)
        for distance, items in by_distance.items():
            item = site.either(*items)
            comma = site.act(NEW_ITEM, site.comma(item)) if is_tracked else site.comma(item)
            _link_comma(site, afters[i], comma, rule.min_items, most - distance)
            if not i and distance < most:
                first.append(item)
        if not i % 256:
            builder.check_limits()
    opener = site.opener(site.either(*first), rule.states[0].final and not rule.min_items)
    if is_tracked:
        return site.act(WATCH_ITEMS, opener, *item_operands(rule, builder.quota))
    return opener


def build_unique_array(site: Site, rule: UniqueArrayRule) -> int:
    builder = site.builder
    site.close_if(count_in(rule.min_items - 1, UNBOUNDED))
    after, texts, others = site.after_member(), [], []
    for i, member in enumerate(rule.members):
        if member.literals and all(spelt := {*map(site.literal, member.literals)}):
            marked = site.act(MARK, after, i)
            texts += [(text, 1 << i, marked) for text in spelt]
            member = Node((), member.numbers, member.strings, member.arrays, member.objects)
        if member.literals or member.numbers or member.strings or member.arrays or member.objects:
            marked = site.act(MARK, site.value(member, after), i)
            others.append(site.act(ANY_UNSEEN, marked, builder.bitset(1 << i)))
    item = site.either(unseen_trie(builder, site.module, texts), *others)
    # Counting commas, rather than looking for an unseen member, works before the last is marked.
    most = min(_NO_MAXIMUM if rule.max_items is None else rule.max_items, len(rule.members))
    _link_comma(site, after, site.comma(item), rule.min_items, most)
    return site.opener(item if most else 0, not rule.min_items)


def _link_comma(site: Site, after: int, comma: int, least: int, most: int) -> None:
    """Let `after` go on as `comma`, if one more item makes at most `most`."""
    if least > 1 or most < UNBOUNDED:
        comma = site.tested(count_in(0, most - 2), site.act(TALLY, comma))
    if most > 1:
        site.builder.link(after, JUMP, comma)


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
