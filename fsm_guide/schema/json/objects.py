"""The states of an object.

Required keys always come, so the count is of the other keys alone, and the bounds on it are
the rule's less the number of required keys. The count decides, at each comma, which keys are
on offer.
"""

from json.encoder import encode_basestring

from fsm_guide.schema.form import Node, ObjectRule
from fsm_guide.schema.json.extra_keys import extra_keys
from fsm_guide.schema.json.site import Site
from fsm_guide.schema.json.unseen import unseen_trie
from fsm_guide.schema.json.watches import key_operands
from fsm_guide.tables.layout import ALL_SEEN, ANY_UNSEEN, JUMP, MARK, NEW_KEY, TALLY, UNBOUNDED

_OPEN, _CLOSE, _COLON, _COMMA, _QUOTE = b'{}:,"'


def quote(name: str) -> bytes:
    return encode_basestring(name).encode(errors="surrogatepass")


class Parts:
    """What all ways to build an object have in common."""

    def __init__(self, site: Site, rule: ObjectRule) -> None:
        self.site, self.rule = site, rule
        self.declared = [(p.name, p.value, p.required) for p in rule.properties if p.value]
        self.n_required = n_required = sum([required for _, _, required in self.declared])
        self.least = max(rule.min_properties - n_required, 0)
        self.most = UNBOUNDED
        most = rule.max_properties
        if most is not None and (rule.extras or most < len(self.declared)):
            self.most = min(most - n_required, UNBOUNDED)
        self.counts = self.least > 0 or self.most < UNBOUNDED
        self.extras_worth = 0 if not rule.extras else UNBOUNDED if rule.enough_extras else 1
        self.closer = site.closer(_CLOSE)

    def value(self, node: Node, required: bool, then: int) -> int:
        site = self.site
        state = site.value(site.module, node, then, site.depth + 1)
        return site.act(TALLY, state) if self.counts and not required else state

    def extras(self, then: int) -> tuple[int, int]:
        """Return a base for the declared keys, and a state that goes beside them."""
        site, rule = self.site, self.rule
        if not rule.extras:
            return 0, 0
        gaps = [
            site.whitespace.after_colon(site.module, self.value(extra.value, False, then))
            for extra in rule.extras
        ]
        operands = key_operands(rule, self.least, site.builder.allowance)
        colons = [site.act(NEW_KEY, site.byte(_COLON, gap), *operands) for gap in gaps]
        base, beside = extra_keys(site, rule, colons)
        for declared in rule.properties if base else ():
            base = site.builder.text(site.module, quote(declared.name), 0, base)
        return base, beside

    def offer(self, keys: list[tuple[bytes, int, int]], after_extra: int) -> int:
        """Return a state that takes one of `keys`, which are as for `unseen_trie`.

        It takes extra keys too, unless the state `after_extra` is 0.
        """
        site, builder = self.site, self.site.builder
        base, beside = self.extras(after_extra) if after_extra else (0, 0)
        if not base:
            declared = unseen_trie(builder, site.module, keys) if keys else 0
            return builder.either(site.module, (declared, beside))
        for text, members, colon in keys:
            unseen = site.act(ANY_UNSEEN, site.byte(_QUOTE, colon), builder.bitset(members))
            base = builder.text(site.module, text, -unseen, base)
        return base


def build_ordered_object(site: Site, rule: ObjectRule) -> None:
    """Position i is before the declared key i; the last position is among the extra keys."""
    shape, builder, module = Parts(site, rule), site.builder, site.module
    declared, n = shape.declared, len(shape.declared)
    ending = site.if_count(shape.least, UNBOUNDED, site.before_closer(shape.closer))
    last_required = max([i for i in range(n) if declared[i][2]], default=-1)
    afters = [builder.state(module, 0, 0, ending if i > last_required else 0) for i in range(n + 1)]
    after_colon = site.whitespace.after_colon
    keys = [
        (quote(name) + b":", after_colon(module, shape.value(node, required, afters[i + 1])))
        for i, (name, node, required) in enumerate(declared)
    ]
    extras = shape.extras(afters[n])
    first = 0
    for least, most, last in _ordered_regimes(shape):
        trie, beside = extras if last == n else (0, 0)
        for i in range(min(last, n), -1, -1):
            if i < n and declared[i][2]:
                trie, beside = builder.text(module, *keys[i]), 0
            elif i < n and least < shape.most:
                trie = builder.text(module, *keys[i], trie)
            offer = builder.either(module, (trie, beside)) if beside else trie
            if not i:
                first = offer if not least else first
            if not offer or not (i or not n):
                continue
            if shape.counts:
                builder.link(afters[i], JUMP, site.if_count(least, most, site.comma(offer)))
            else:
                gap = site.whitespace.after_comma(module, site.depth, offer)
                builder.edges += (afters[i], _COMMA, _COMMA, gap)
        builder.check_limits()
    site.open(_OPEN, first, shape.closer if last_required < 0 and not shape.least else 0)


def _ordered_regimes(shape: Parts) -> list[tuple[int, int, int]]:
    """Return ranges of the count, each with the last position that leaves the minimum in reach.

    A count at the maximum has a range of its own, in which only required keys are on offer.
    """
    n = len(shape.declared)
    if not shape.counts:
        return [(0, UNBOUNDED, n)]
    regimes = [(shape.most, shape.most, n - 1)] if shape.most < UNBOUNDED else []
    needed, most = shape.least - shape.extras_worth, shape.most - (shape.most < UNBOUNDED)
    for i in range(n, -1, -1):
        needed -= i < n and not shape.declared[i][2]
        if max(needed, 0) <= most:
            regimes.append((max(needed, 0), most, i))
            most = max(needed, 0) - 1
    return regimes


def build_unordered_object(site: Site, rule: ObjectRule) -> None:
    """Each declared key is a member of the thread's set, and is marked when its value starts."""
    shape, builder, module = Parts(site, rule), site.builder, site.module
    declared = sorted(shape.declared, key=lambda item: quote(item[0]))  # For short bitsets.
    required = sum([1 << i for i, item in enumerate(declared) if item[2]])
    ending = site.if_count(shape.least, UNBOUNDED, site.before_closer(shape.closer))
    if required:
        ending = site.act(ALL_SEEN, ending, builder.bitset(required))
    after = builder.state(module, 0, 0, ending)
    keys = []
    for i, (name, node, is_required) in enumerate(declared):
        value = site.act(MARK, shape.value(node, is_required, after), i)
        keys.append(
            (quote(name), 1 << i, site.byte(_COLON, site.whitespace.after_colon(module, value)))
        )

    everything, first = (1 << len(declared)) - 1, 0
    extras_from = max(shape.least - shape.extras_worth, 0) if rule.extras else 0
    regimes = [
        (0, extras_from - 1, everything, False),
        (extras_from, shape.most - (shape.most < UNBOUNDED), everything, bool(rule.extras)),
        (shape.most, shape.most if shape.most < UNBOUNDED else 0, required, False),
    ]
    for least, most, members, with_extras in regimes:
        if least > most or not (members or with_extras):
            continue
        key = shape.offer([key for key in keys if members & key[1]], after if with_extras else 0)
        comma = site.comma(key)
        if not with_extras:
            comma = site.act(ANY_UNSEEN, comma, builder.bitset(members))
        builder.link(after, JUMP, site.if_count(least, most, comma))
        first = first if least else key
    site.open(_OPEN, first, 0 if required or shape.least else shape.closer)
