"""The states of an object with groups of alternatives. `tables/layout.py` describes its set."""

import itertools

import numpy as np

from fsm_guide.automaton.builder import Builder
from fsm_guide.schema.form import Alternative, ObjectRule
from fsm_guide.schema.json.objects import Parts, quote
from fsm_guide.schema.json.site import Site
from fsm_guide.tables.layout import ALL_SEEN, ANY_UNSEEN, CLEAR, JUMP, SETTLE

_OPEN, _COLON = b"{:"


class Cases:
    """Numbers the cases of all keys in declared order, and stores the groups.

    A key without conditions has one case. Such keys together make one more group.
    """

    def __init__(self, builder: Builder, rule: ObjectRule, is_ordered: bool) -> None:
        self.nodes = {p.name: p.cases or (p.value,) for p in rule.properties if p.value}
        ends = list(itertools.accumulate(map(len, self.nodes.values()), initial=0))
        self.first = dict(zip(self.nodes, ends, strict=False))
        self._n_words = ends[-1] // 32 + 1
        self._lasts = sum(1 << end - 1 for end in ends[1:])
        plain = [p for p in rule.properties if p.value and not p.cases]
        rest = Alternative(
            frozenset(p.name for p in plain if p.required), frozenset((p.name, 0) for p in plain)
        )
        # Operands: of SETTLE, and of the tests whether any case may come, and any key is owed.
        self.records: list[int] = []
        self.record_of: dict[str, int] = {}
        for group in (*rule.groups, (rest,)):
            self.records.append(record := self._store(builder, group, is_ordered))
            self.record_of.update({name: record for each in group for name, _ in each.allowed})
        self.every = builder.bitset(every := (1 << ends[-1]) - 1)
        self.walls = builder.bitset(every << 32 * self._n_words * CLEAR)

    def of(self, name: str) -> int:
        return (1 << len(self.nodes[name])) - 1 << self.first[name]

    def _store(self, builder: Builder, group: tuple[Alternative, ...], is_ordered: bool) -> int:
        """Write a group's record, and return it as an operand."""
        rows = [self._lasts, 0]
        for alternative in group:
            allowed = sum(1 << self.first[name] + case for name, case in alternative.allowed)
            rows += (allowed, sum(map(self.of, alternative.required)) & self._lasts)
            rows[1] |= allowed
        words = [self._n_words, int(is_ordered)]
        for row in rows:
            words += np.frombuffer(row.to_bytes(4 * self._n_words, "little"), "<i4").tolist()
        start = len(builder.bitsets)
        builder.bitsets += (0, len(words), *words)
        return start


def build_conditional_object(site: Site, rule: ObjectRule, is_ordered: bool) -> None:
    parts, builder, module = Parts(site, rule), site.builder, site.module
    cases = Cases(builder, rule, is_ordered)
    walls = cases.walls
    ending = site.before_closer(parts.closer)
    after = builder.state(module, 0, 0, site.act(ALL_SEEN, ending, walls))
    keys = []
    for name, nodes in cases.nodes.items():
        values = []
        for case, node in enumerate(nodes, cases.first[name]):
            value = site.act(SETTLE, site.item(node, after), cases.record_of[name], case)
            values.append(
                site.act(ANY_UNSEEN, value, builder.bitset(1 << case)) if nodes[1:] else value
            )
        gap = site.whitespace.after_colon(module, builder.either(module, values))
        keys.append((quote(name), cases.of(name), site.byte(_COLON, gap)))
        builder.check_limits()

    # Each offer is a state that takes a key, and the test under which it does.
    offers = [(parts.offer(keys, 0), [(ANY_UNSEEN, cases.every)])]
    if rule.extras and is_ordered:  # Extra keys come last, so only once nothing is owed.
        after_extra = builder.state(module, 0, 0, ending)
        builder.link(after_extra, JUMP, site.comma(parts.offer([], after_extra)))
        offers = [(offers[0][0], [(ANY_UNSEEN, walls)])]
        offers.append((parts.offer(keys, after_extra), [(ALL_SEEN, walls)]))
    elif rule.extras:
        offers = [(parts.offer(keys, after), [])]

    def tested(state: int, tests: list[tuple[int, int]]) -> int:
        return site.act(tests[0][0], state, tests[0][1]) if tests else state

    for key, tests in offers:
        builder.link(after, JUMP, tested(site.comma(key), tests))
    first = builder.either(module, [tested(*offer) for offer in offers])
    closer = site.act(ALL_SEEN, parts.closer, walls)
    opener = site.byte(_OPEN, site.whitespace.after_opener(module, site.depth, first, closer))
    for record in cases.records:
        opener = site.act(SETTLE, opener, record, -1)
    builder.link(site.entry, JUMP, opener)
