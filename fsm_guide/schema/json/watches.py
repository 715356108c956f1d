"""The operands of the actions that keep items and keys from repeating: a supply and a grade."""

from fsm_guide.limits import Allowance
from fsm_guide.schema.census import Census, count_names, is_endless
from fsm_guide.schema.form import ArrayRule, Node, ObjectRule
from fsm_guide.tables.layout import AFTER_COMMA, AFTER_QUOTE, DEMANDING, ENDLESS, UNBOUNDED

_MANY_STRINGS = 2**16


def item_operands(rule: ArrayRule, allowance: Allowance) -> tuple[int, int]:
    census = Census(allowance)
    nodes = {node for state in rule.states for node, _ in state.items}
    supply = min(map(census.values, nodes))
    strings = min(census.strings(node) or UNBOUNDED for node in nodes)
    grade = AFTER_COMMA
    if all(map(_has_only_endless_strings, nodes)):
        grade = ENDLESS
    elif strings >= _MANY_STRINGS:
        supply, grade = min(supply, strings), AFTER_QUOTE
    is_open = any(not rule.states[to].final for state in rule.states for _, to in state.items)
    return supply, grade | (DEMANDING if is_open or rule.min_items > 1 else 0)


def key_operands(rule: ObjectRule, n_needed: int, allowance: Allowance) -> tuple[int, int]:
    """`n_needed` is how many keys must come beside the required ones."""
    demand = DEMANDING if n_needed > 1 else 0
    if all(is_endless(extra.names, extra.max_length) for extra in rule.extras):
        return UNBOUNDED, ENDLESS | demand
    supply = max(count_names(extra, allowance) for extra in rule.extras)
    return max(supply - len(rule.properties), 0), AFTER_QUOTE | demand


def _has_only_endless_strings(node: Node) -> bool:
    if node.literals or node.numbers or node.arrays or node.objects:
        return False
    return all(is_endless(rule.text, rule.max_length) for rule in node.strings)
