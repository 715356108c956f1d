"""The operands of the actions that keep items and keys from repeating; see `tables/layout.py`."""

from fsm_guide.limits import Quota
from fsm_guide.schema.counting import ValueCounter, count_names
from fsm_guide.schema.form import ArrayRule, ObjectRule
from fsm_guide.schema.horizons import PLENTY, item_horizon, string_horizon
from fsm_guide.tables import layout
from fsm_guide.tables.layout import AFTER_COMMA, AFTER_QUOTE, AMPLE, NO_HORIZON, UNBOUNDED


def item_operands(rule: ArrayRule, quota: Quota) -> tuple[int, int]:
    counter, nodes = ValueCounter(quota), rule.item_nodes
    supply, horizon = min(map(counter.values, nodes)), item_horizon(nodes, quota)
    strings = min(counter.strings(node) or UNBOUNDED for node in nodes)
    grade = AFTER_COMMA
    if all(node.has_only_strings for node in nodes) and horizon >= layout.LEAST_HORIZON:
        grade = AMPLE
    elif strings >= PLENTY:
        supply, grade = min(supply, strings), AFTER_QUOTE
    if 0 < horizon < NO_HORIZON:
        supply = min(supply, PLENTY)
    return supply, _packed(grade, rule.may_need_more, horizon)


def key_operands(rule: ObjectRule, n_needed: int, quota: Quota) -> tuple[int, int]:
    """`n_needed` is how many keys must come beside the required ones."""
    horizon = min(string_horizon(each.names, 0, each.max_length, quota) for each in rule.extras)
    supply = UNBOUNDED
    if horizon < NO_HORIZON:
        names = PLENTY if horizon else max(count_names(extra, quota) for extra in rule.extras)
        supply = max(names - len(rule.properties), 0)
    grade = AMPLE if horizon >= layout.LEAST_HORIZON else AFTER_QUOTE
    return supply, _packed(grade, n_needed > 1, horizon)


def _packed(grade: int, is_demanding: bool, horizon: int) -> int:
    return grade | (layout.DEMANDING if is_demanding else 0) | horizon << layout.HORIZON_SHIFT
