"""The states of an array in a style. Its count is the number of items that have begun."""

from fsm_guide.constraints.chat.styles.site import Site
from fsm_guide.schema.form import ArrayRule, UniqueArrayRule
from fsm_guide.tables.layout import ANY_UNSEEN, CALL, COUNT_IN, JUMP, MARK, TALLY, UNBOUNDED


def build_array(site: Site, rule: ArrayRule) -> int:
    """Return the state after the opening."""
    builder, needs = site.context.builder, _items_needed(rule)
    afters = [builder.state(site.module) for _ in rule.states]
    firsts = []
    for after, state in zip(afters, rule.states, strict=True):
        builder.check_limits()
        ways = []
        for node, target in state.items:
            item = _counted(site, rule, site.act(CALL, site.value(node), afters[target]))
            ways.append(_if_room(site, rule, needs[target], item))
        firsts.append(items := site.either(*ways))
        if items:
            more = site.texts.template(site.layout.separator, items)
            fewest = min(needs[target] for _, target in state.items)
            builder.link(after, JUMP, _if_room(site, rule, fewest, more))
        if state.final:
            builder.link(after, JUMP, _ending(site, rule))
    may_be_empty = rule.states[0].final and not rule.min_items
    return site.either(firsts[0], site.empty if may_be_empty else 0)


def build_unique_array(site: Site, rule: UniqueArrayRule) -> int:
    builder = site.context.builder
    after, ways = builder.action(site.module, JUMP, _ending(site, rule)), []
    for i, member in enumerate(rule.members):
        item = site.act(MARK, site.act(CALL, site.value(member), after), i)
        ways.append(site.act(ANY_UNSEEN, item, builder.bitset(1 << i)))
    items = _if_room(site, rule, 0, _counted(site, rule, site.either(*ways)))
    if items:
        more = _if_room(site, rule, 0, site.texts.template(site.layout.separator, items))
        builder.link(after, JUMP, site.act(ANY_UNSEEN, more, builder.bitset(2 ** len(ways) - 1)))
    return site.either(items, 0 if rule.min_items else site.empty)


def _counted(site: Site, rule: ArrayRule | UniqueArrayRule, item: int) -> int:
    return site.act(TALLY, item) if rule.min_items > 1 or rule.max_items is not None else item


def _if_room(site: Site, rule: ArrayRule | UniqueArrayRule, further: int, then: int) -> int:
    """Return a state that goes on as `then` if one item and some `further` ones fit."""
    if rule.max_items is None:
        return then
    most = min(rule.max_items - further - 1, UNBOUNDED)
    return site.act(COUNT_IN, then, 0, most) if most >= 0 else 0


def _ending(site: Site, rule: ArrayRule | UniqueArrayRule) -> int:
    if rule.min_items < 2:
        return site.ending
    return site.act(COUNT_IN, site.ending, min(rule.min_items, UNBOUNDED), UNBOUNDED)


def _items_needed(rule: ArrayRule) -> list[int]:
    """Return the fewest further items that each state needs."""
    needs = [0 if state.final else UNBOUNDED for state in rule.states]
    before: list[int] = []
    while needs != before:
        before = needs.copy()
        for i, state in reversed(list(enumerate(rule.states))):
            needs[i] = min([needs[i], *(needs[target] + 1 for _, target in state.items)])
    return needs
