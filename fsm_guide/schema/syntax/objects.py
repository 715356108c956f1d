"""The states of an object.

Required keys always come, so the count is of the other keys alone, and the bounds on it are
the rule's less the number of required keys. The count decides, at each comma, which keys are
on offer.
"""

from collections.abc import Container
from typing import NamedTuple

from fsm_guide.schema.form import Node, ObjectRule
from fsm_guide.schema.syntax.site import Site, Test, count_in
from fsm_guide.schema.syntax.unseen import unseen_trie
from fsm_guide.tables.layout import ALL_SEEN, ANY_UNSEEN, JUMP, MARK, TALLY, UNBOUNDED


class Key(NamedTuple):
    """A declared key, which is on offer while one of its members is unmarked."""

    text: bytes
    members: int
    colon: int


class Members:
    """What all ways to build an object have in common. `spare` is a member that no key has."""

    def __init__(self, site: Site, rule: ObjectRule, spare: int, n_in_turn: int = 0) -> None:
        self.site, self.rule, self._spare, self._n_in_turn = site, rule, spare, n_in_turn
        self.declared = [(p.name, p.value, p.required) for p in rule.properties if p.value]
        n_required = sum([required for _, _, required in self.declared])
        self.least = max(rule.min_properties - n_required, 0)
        self.most = UNBOUNDED
        most = rule.max_properties
        if most is not None and (rule.extras or most < len(self.declared)):
            self.most = min(most - n_required, UNBOUNDED)
        self.counts = self.least > 0 or self.most < UNBOUNDED
        self.extras_worth = 0 if not rule.extras else UNBOUNDED if rule.enough_extras else 1
        self.has_names = self.test(ANY_UNSEEN, site.may_run_out << spare)

    def test(self, op: int, members: int) -> list[Test]:
        """Return the test of some members, unless there are none."""
        return [(op, self.site.builder.bitset(members), 0)] if members else []

    def value(self, name: str, node: Node, required: bool, then: int) -> int:
        state = self.site.value(node, then, name)
        return self.site.act(TALLY, state) if self.counts and not required else state

    def lay(self, key: bytes, colon: int, base: int) -> int:
        """Return a state like `base`, in which a key goes on as `colon`; with 0, it is refused."""
        for stop in self.site.stops:
            base = self.site.builder.text(self.site.module, key + stop, -colon, base)
        return base

    def extras(self, then: int, laid: Container[bytes] = ()) -> tuple[int, int]:
        """Return a base for the declared keys, and a state that goes beside them.

        The base refuses each declared key, but for those that are sure to be `laid` over it.
        """
        site, rule = self.site, self.rule
        if not rule.extras:
            return 0, 0
        values = [self.value("", extra.value, False, then) for extra in rule.extras]
        base, beside = site.extra_keys(rule, values, self.least, self._spare)
        for declared in rule.properties if base else ():
            if (key := site.key(declared.name)) not in laid:
                base = self.lay(key, 0, base)
        return base, beside

    def offer(self, keys: list[Key], after_extra: int = 0) -> int:
        """Return a state that takes one of `keys`; with `after_extra`, an extra key too."""
        site, builder = self.site, self.site.builder
        base, beside = self.extras(after_extra, {k.text for k in keys}) if after_extra else (0, 0)
        if not base:
            return site.either(unseen_trie(builder, site.module, keys, self._n_in_turn), beside)
        for text, members, colon in keys:
            base = self.lay(text, site.act(ANY_UNSEEN, colon, builder.bitset(members)), base)
        return base

    def link_keys(
        self, after: int, tests: list[Test], keys: list[Key], after_extra: int, owed: int
    ) -> tuple[int, int]:
        """Let `after` go on to a further key, if the `tests` pass.

        Extra keys wait until the members `owed` are marked. Return the states that take a key
        while no extra one may come, and while one may. Either may be 0.
        """
        site, every = self.site, sum([key.members for key in keys])
        is_left, ways = self.test(ANY_UNSEEN, every), []
        if not after_extra:
            ways.append(is_left)
        elif owed:
            ways.append(self.test(ANY_UNSEEN, owed))
        if after_extra and self.has_names:
            ways.append(self.test(ALL_SEEN, 1 << self._spare) + is_left)
        declared_key = any_key = 0
        if ways and (declared_key := self.offer(keys)):
            comma = site.comma(declared_key)
            for way in ways:
                site.builder.link(after, JUMP, site.tested(tests + way, comma))
        if after_extra:
            any_key = self.offer([key for key in keys if not key.members & owed], after_extra)
            way = self.test(ALL_SEEN, owed) + self.has_names
            site.builder.link(after, JUMP, site.tested(tests + way, site.comma(any_key)))
        return declared_key, any_key


def build_ordered_object(site: Site, rule: ObjectRule) -> int:
    """Position i is before the declared key i; the last position is among the extra keys."""
    members, builder = Members(site, rule, 0), site.builder
    declared, n = members.declared, len(members.declared)
    site.close_if(count_in(members.least, UNBOUNDED))
    last_required = max([i for i in range(n) if declared[i][2]], default=-1)
    afters = [site.after_member(i > last_required) for i in range(n + 1)]
    keys = [
        (site.key(name), site.colon(members.value(name, node, required, afters[i + 1])))
        for i, (name, node, required) in enumerate(declared)
    ]
    has_optional = not all(required for _, _, required in declared)
    site.list_keys([(-1, text) for text, _ in keys] if has_optional else ())
    extras = members.extras(afters[n])
    first = 0
    for least, most, last in _ordered_regimes(members):
        trie, beside = extras if last == n else (0, 0)
        tests = count_in(least, most)
        for i in range(min(last, n), -1, -1):
            if i < n and declared[i][2]:
                trie, beside = members.lay(*keys[i], 0), 0
            elif i < n and least < members.most:
                trie = members.lay(*keys[i], trie)
            offer = site.either(trie, beside) if beside else trie
            if not i:
                first = offer if not least else first
            if offer and (i or not n):
                way = tests + members.has_names if i == n else tests
                builder.link(afters[i], JUMP, site.tested(way, site.comma(offer)))
        builder.check_limits()
    return site.opener(first, last_required < 0 and not members.least)


def _ordered_regimes(members: Members) -> list[tuple[int, int, int]]:
    """Return ranges of the count, each with the last position that leaves the minimum in reach.

    A count at the maximum has a range of its own, in which only required keys are on offer.
    """
    n, top = len(members.declared), members.most
    if not members.counts:
        return [(0, UNBOUNDED, n)]
    regimes = [(top, top, n - 1)] if top < UNBOUNDED else []
    needed, most = members.least - members.extras_worth, top - (top < UNBOUNDED)
    for i in range(n, -1, -1):
        needed -= i < n and not members.declared[i][2]
        if max(needed, 0) <= most:
            regimes.append((max(needed, 0), most, i))
            most = max(needed, 0) - 1
    return regimes


def build_unordered_object(
    site: Site, rule: ObjectRule, key_order: str, in_turn: tuple[str, ...]
) -> int:
    """Each declared key is a member of the thread's set, and is marked when its value starts.

    The keys `in_turn` are the first members. The others are sorted, which keeps bitsets short.
    """
    members = Members(site, rule, len(rule.properties), len(in_turn))
    turns = {name: turn for turn, name in enumerate(in_turn)}
    declared = sorted(members.declared, key=lambda each: (turns.get(each[0], len(turns)), each[0]))
    required = sum([1 << i for i, each in enumerate(declared) if each[2]])
    site.close_if(members.test(ALL_SEEN, required) + count_in(members.least, UNBOUNDED))
    after, keys = site.after_member(), []
    for i, (name, node, is_required) in enumerate(declared):
        value = site.act(MARK, members.value(name, node, is_required, after), i)
        keys.append(Key(site.key(name), 1 << i, site.colon(value)))
    listed = {name: (i, keys[i].text) for i, (name, _, _) in enumerate(declared)}
    site.list_keys([listed[name] for name, _, _ in members.declared])

    top, owed, first = members.most, required if key_order == "required" else 0, 0
    extras_from = max(members.least - members.extras_worth, 0) if rule.extras else 0
    regimes = [
        (0, extras_from - 1, keys, 0),
        (extras_from, top - (top < UNBOUNDED), keys, after if rule.extras else 0),
        (top, top if top < UNBOUNDED else 0, [key for key in keys if key.members & required], 0),
    ]
    for least, most, offered, after_extra in regimes:
        if least <= most:
            tests = count_in(least, most)
            declared_key, any_key = members.link_keys(after, tests, offered, after_extra, owed)
            first = first if least else declared_key if owed else any_key or declared_key
    return site.opener(first, rule.may_be_empty)
