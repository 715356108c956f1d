"""The states of an object with groups of alternatives. `tables/layout.py` describes its set."""

import itertools

import numpy as np

from fsm_guide.automaton.builder import Builder
from fsm_guide.schema.form import Alternative, ObjectRule
from fsm_guide.schema.syntax.objects import Key, Members
from fsm_guide.schema.syntax.site import Site
from fsm_guide.tables.layout import (
    ALL_IN_TURN,
    ALL_SEEN,
    ANY_UNSEEN,
    CHOSEN,
    CLEAR,
    JUMP,
    SETTLE,
    USED,
)


class _Cases:
    """Numbers the cases of all keys, and stores the groups.

    The keys `in_turn` come first, and the others as declared. A key without conditions has one
    case. Such keys together make one more group.
    """

    def __init__(
        self, builder: Builder, rule: ObjectRule, key_order: str, in_turn: tuple[str, ...]
    ) -> None:
        nodes = {p.name: p.cases or (p.value,) for p in rule.properties if p.value}
        self.nodes = {name: nodes[name] for name in in_turn} | nodes
        ends = list(itertools.accumulate(map(len, self.nodes.values()), initial=0))
        self.first = dict(zip(self.nodes, ends, strict=False))
        self._n_words = ends[-1] // 32 + 1
        self._n_in_turn = ALL_IN_TURN if key_order == "declared" else ends[len(in_turn)]
        self._lasts = sum(1 << end - 1 for end in ends[1:])
        plain = [p for p in rule.properties if p.value and not p.cases]
        rest = Alternative(
            frozenset(p.name for p in plain if p.required), frozenset((p.name, 0) for p in plain)
        )
        self.records: list[int] = []  # The operands of SETTLE.
        self.record_of: dict[str, int] = {}
        for group in (*rule.groups, (rest,)):
            self.records.append(record := self._store(builder, group))
            self.record_of.update({name: record for each in group for name, _ in each.allowed})
        self.owed = (1 << ends[-1]) - 1 << 32 * self._n_words * CLEAR  # Unmarked while one is.
        self.spare = 32 * self._n_words * CHOSEN + ends[-1]
        self.used = 32 * self._n_words * USED

    def of(self, name: str) -> int:
        return (1 << len(self.nodes[name])) - 1 << self.first[name]

    def _store(self, builder: Builder, group: tuple[Alternative, ...]) -> int:
        """Write a group's record, and return it as an operand."""
        rows = [self._lasts, 0]
        for alternative in group:
            allowed = sum(1 << self.first[name] + case for name, case in alternative.allowed)
            rows += (allowed, sum(map(self.of, alternative.required)) & self._lasts)
            rows[1] |= allowed
        words = [self._n_words, self._n_in_turn]
        for row in rows:
            words += np.frombuffer(row.to_bytes(4 * self._n_words, "little"), "<i4").tolist()
        start = len(builder.bitsets)
        builder.bitsets += (0, len(words), *words)
        return start


def build_conditional_object(
    site: Site, rule: ObjectRule, key_order: str, in_turn: tuple[str, ...]
) -> int:
    builder = site.builder
    cases = _Cases(builder, rule, key_order, in_turn)
    members = Members(site, rule, cases.spare)
    site.close_if(members.test(ALL_SEEN, cases.owed))
    after, keys = site.after_member(), []
    for name, nodes in cases.nodes.items():
        values = []
        for case, node in enumerate(nodes, cases.first[name]):
            value = site.act(SETTLE, site.value(node, after, name), cases.record_of[name], case)
            values.append(site.tested(members.test(ANY_UNSEEN, bool(nodes[1:]) << case), value))
        keys.append(Key(site.key(name), cases.of(name), site.colon(site.either(*values))))
        builder.check_limits()
    site.list_keys([(cases.used + cases.first[n], site.key(n)) for n, _, _ in members.declared])

    after_extra = after if rule.extras else 0
    if rule.extras and key_order == "declared":  # No declared key follows an extra one.
        after_extra = site.after_member()
        comma = site.comma(members.offer([], after_extra))
        builder.link(after_extra, JUMP, site.tested(members.has_names, comma))
    owed = 0 if key_order == "any" else cases.owed
    declared_key, any_key = members.link_keys(after, [], keys, after_extra, owed)
    first = declared_key if owed and not rule.may_be_empty else any_key or declared_key
    opener = site.opener(first, rule.may_be_empty)
    for record in cases.records:
        opener = site.act(SETTLE, opener, record, -1)
    return opener
