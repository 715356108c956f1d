"""The states of an array in a style. Its count is the number of items that have begun."""

import dataclasses

from fsm_guide.automaton.kernels.encode import UTF8
from fsm_guide.chat.styles.descriptions import Style
from fsm_guide.chat.styles.site import Site
from fsm_guide.errors import UnsupportedError
from fsm_guide.regex.algebra import any_text, with_length
from fsm_guide.regex.analysis import is_endless
from fsm_guide.schema.form import ArrayRule, Node, UniqueArrayRule, nodes_within
from fsm_guide.schema.json.watches import item_operands
from fsm_guide.tables.layout import (
    ANY_UNSEEN,
    CALL,
    COUNT_IN,
    JUMP,
    MARK,
    NEW_ITEM,
    TALLY,
    UNBOUNDED,
    WATCH_ITEMS,
)


def build_array(site: Site, rule: ArrayRule, style: Style) -> int:
    """Return the state before the opening.

    Where unique items look like JSON, a guide's reader follows them. Other strings are hashed.
    """
    builder, needs = site.context.builder, _items_needed(rule)
    is_read = rule.unique is not None and _looks_like_json(rule, style)
    if is_read:
        site = dataclasses.replace(site, ending=site.act(NEW_ITEM, site.ending))
    afters = [builder.state(site.module) for _ in rule.states]
    firsts = []
    for after, state in zip(afters, rule.states, strict=True):
        builder.check_limits()
        ways = []
        for node, target in state.items:
            if rule.unique is None or is_read:
                item = site.act(CALL, site.value(node), afters[target])
            else:
                item = _fresh_string(site, node, style, afters[target], rule.may_need_more)
            ways.append(_if_room(site, rule, needs[target], _counted(site, rule, item)))
        firsts.append(items := site.either(*ways))
        if items:
            more = site.texts.template(site.layout.separator, items)
            more = site.act(NEW_ITEM, more) if is_read else more
            fewest = min(needs[target] for _, target in state.items)
            builder.link(after, JUMP, _if_room(site, rule, fewest, more))
        if state.final:
            builder.link(after, JUMP, _ending(site, rule))
    may_be_empty = rule.states[0].final and not rule.min_items
    inside = site.either(firsts[0], site.empty if may_be_empty else 0)
    opening = site.texts.text(site.layout.opening, inside)
    if is_read:
        return site.act(WATCH_ITEMS, opening, *item_operands(rule, builder.allowance))
    return opening


def _looks_like_json(rule: ArrayRule, style: Style) -> bool:
    if not style.arrays or style.arrays.opening != "[":
        return False
    return style.escapes or not any(
        node.strings or node.objects or any(isinstance(value, str) for value in node.literals)
        for node in nodes_within(rule.item_nodes)
    )


def _fresh_string(site: Site, node: Node, style: Style, then: int, is_demanded: bool) -> int:
    """Return a state that takes an item whose string no earlier one has."""
    allowance = site.context.builder.allowance
    texts = [
        with_length(rule.text or any_text(), rule.min_length, None, allowance)
        for rule in node.strings
        if rule.max_length is None
    ]
    if (
        not node.has_only_strings
        or len(texts) < len(node.strings)
        or not all(map(is_endless, texts))
    ):
        raise UnsupportedError(
            'in this style, "uniqueItems" needs items from an "enum", or strings that can always '
            "be made longer. Change the items, or pass defer=True to check it after generation",
            "",
        )
    closing = site.texts.text(style.quote, site.texts.text(site.layout.closer, then))
    strings = site.either(*(site.fresh_text(text, UTF8, closing, is_demanded) for text in texts))
    middle = site.layout.middle.replace("$type", style.types.get("string", ""))
    return site.texts.template(middle, site.texts.text(style.quote, strings))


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
