"""The states of an object in a style.

The states come in layers, one for each number of optional keys that the bounds tell apart. Nearly
always there is just one.
"""

from collections.abc import Callable
from functools import partial

from fsm_guide.automaton.kernels.encode import JSON_CANONICAL, UTF8
from fsm_guide.automaton.kernels.facts import LEXICAL
from fsm_guide.chat.styles.descriptions import GAP, JSON_KEYS
from fsm_guide.chat.styles.site import Site
from fsm_guide.errors import UnsupportedError
from fsm_guide.regex.algebra import any_text, from_strings, intersect, subtract, with_length
from fsm_guide.regex.analysis import is_endless
from fsm_guide.regex.dfa import CharDfa
from fsm_guide.regex.patterns import python_regex
from fsm_guide.schema.form import ExtraKeys, Node, ObjectRule, Property
from fsm_guide.schema.json.unseen import unseen_trie
from fsm_guide.tables.layout import ALL_SEEN, ANY_UNSEEN, CALL, JUMP, MARK, TALLY

# A key without quotes has no escapes. An extra one is an identifier if it can be, else a word.
_BARE_KEYS = (r"[A-Za-z_][A-Za-z0-9_]*", r"(?u)[\w.$@#+-][\w.$@#+/-]*")


class Parts:
    """What all ways to build an object have in common."""

    def __init__(self, site: Site, rule: ObjectRule) -> None:
        self.site, self.rule, self.builder = site, rule, site.context.builder
        self.declared = [(each, each.value) for each in rule.properties if each.value]
        self._stop = site.layout.middle.partition("$")[0]
        self._stop_bytes = sorted({each[:1] for each in site.texts.spellings(self._stop)})
        languages = [(self._names(extra), extra.value) for extra in rule.extras]
        self.extras = [each for each in languages if not each[0].is_empty]
        if len(self.extras) < len(languages) and not self.declared:
            site.context.narrowed.append("#: this style cannot write keys that are not declared")
        n_required = sum(each.required for each, _ in self.declared)
        self.least, self.most = max(rule.min_properties - n_required, 0), None
        if rule.max_properties is not None:
            if self.extras or rule.max_properties < len(self.declared):
                self.most = rule.max_properties - n_required
        # Equal extra keys parse as one, so only the last key that the minimum needs may be extra.
        if self.least > len(self.declared) - n_required + bool(self.extras):
            raise UnsupportedError(
                'in this style, "minProperties" can be met only by declared keys and one more. '
                'Name the keys in "properties"',
                "",
            )
        self.layers = range(self.least if self.most is None else self.most, -1, -1)

    def _names(self, extra: ExtraKeys) -> CharDfa:
        context, allowance, layout = self.site.context, self.builder.allowance, self.site.layout
        key = Parts, extra.names, extra.max_length, layout
        if key not in context.memo:
            names = extra.names or any_text()
            if layout.trailer:  # No automaton can make the two copies of a free key agree.
                names = from_strings([], allowance)
            elif layout.keys is not JSON_KEYS:
                bare = (intersect(names, python_regex(p, allowance), allowance) for p in _BARE_KEYS)
                names = next(
                    (each for each in bare if not each.is_empty), from_strings([], allowance)
                )
            context.memo[key] = with_length(names, 0, extra.max_length, allowance)
        found: CharDfa = context.memo[key]
        return found if is_endless(found) else self._undeclared(found)

    def _undeclared(self, names: CharDfa) -> CharDfa:
        declared = from_strings(
            [each.name for each in self.rule.properties], self.builder.allowance
        )
        return subtract(names, declared, self.builder.allowance)

    def has_room(self, layer: int) -> bool:
        return self.most is None or layer < self.most

    def takes_extras(self, layer: int) -> bool:
        return bool(self.extras) and self.has_room(layer) and layer >= self.least - 1

    def above(self, layer: int) -> int:
        return min(layer + 1, self.layers[0])

    def written(self, name: str) -> bytes:
        key = self.site.layout.keys.write(name)
        is_closer = key.startswith("/") and bool(self.site.layout.trailer)  # As in </key>.
        is_misread = is_closer or not key or self._stop[0] in key
        if is_misread and self.site.layout.keys is not JSON_KEYS:
            raise UnsupportedError(f"this style cannot write the key {name!r:.60}. Rename it", "")
        return key.encode(errors="surrogatepass")

    def member(self, name: str, node: Node, then: int) -> int:
        """Return the state after a key."""
        site = self.site
        trailer = site.layout.trailer.replace("$key", site.layout.keys.write(name))
        return then and site.act(CALL, site.value(node), site.texts.text(trailer, then))

    def lay(self, name: str, member: int, base: int) -> int:
        """Return a state like `base`, in which a key goes on as `member`, or is refused."""
        for stop in self._stop_bytes:
            base = self.builder.text(self.site.module, self.written(name) + stop, -member, base)
        return base

    def offer(self, keys: list[tuple[Property, int, int]], extras: tuple[int, int]) -> int:
        """Return a state that takes an extra key, or a declared one with an unmarked member.

        Each of `keys` has its members as bits, and the state that follows it.
        """
        site, builder, (base, beside), others = self.site, self.builder, extras, []
        for each, members, then in keys:
            if base and self.looks_extra(each):
                unseen = site.act(ANY_UNSEEN, then, builder.bitset(members))
                base = self.lay(each.name, unseen, base)
            else:
                others.append((self.written(each.name), members, then))
        return site.either(base, beside, unseen_trie(builder, site.module, others) if others else 0)

    def extra_keys(self, member: Callable[[Node], int]) -> tuple[int, int]:
        """Return a base to lay declared keys over, and a state that goes beside them."""
        entries = []
        is_base = len(self.extras) == 1 and is_endless(self.extras[0][0])
        spelling = JSON_CANONICAL if self.site.layout.keys is JSON_KEYS else UTF8
        for names, node in self.extras:
            names = names if is_base else self._undeclared(names)
            entries.append(self.site.fresh_text(names, spelling, member(node)))
        if not is_base:
            return 0, self.site.either(*entries)
        base = entries[0]
        for each in filter(self.looks_extra, self.rule.properties):
            base = self.lay(each.name, 0, base)
        return base, 0

    def looks_extra(self, declared: Property) -> bool:
        return self.extras[0][0].accepts(declared.name)

    def before(self, keys: int, is_first: bool) -> int:
        site = self.site
        template = ("" if is_first else site.layout.separator) + site.layout.lead
        if not keys or not template:
            return keys
        if not template.endswith(GAP):
            return site.act(CALL, site.lead(template), keys)
        # A module would end inside every token like " key". A jump would put the gap in its hash.
        return site.texts.text(template.removesuffix(GAP), site.texts.gap(keys, TALLY, LEXICAL))


def may_be_empty(rule: ObjectRule) -> bool:
    if rule.min_properties or any(each.required for each in rule.properties):
        return False
    return all(any(not each.required for each in group) for group in rule.groups)


def build_ordered_object(site: Site, rule: ObjectRule) -> int:
    """Return the state after the opening. Position i is before the declared key i."""
    shape, builder = Parts(site, rule), site.context.builder
    n, afters, keys, may_end = len(shape.declared), {}, 0, False
    for layer in shape.layers:
        builder.check_limits()
        above, may_end, trie, beside = shape.above(layer), layer >= shape.least, 0, 0
        afters[layer, n] = builder.state(site.module)
        if shape.takes_extras(layer):
            trie, beside = shape.extra_keys(partial(shape.member, "", then=afters[above, n]))
        for i in range(n, -1, -1):
            if i < n:
                declared, node = shape.declared[i]
                if declared.required:
                    trie, beside, may_end = 0, 0, False
                then = afters[layer if declared.required else above, i + 1]
                if then and (declared.required or shape.has_room(layer)):
                    trie = shape.lay(declared.name, shape.member(declared.name, node, then), trie)
            keys = site.either(trie, beside)
            after = site.either(shape.before(keys, False), site.ending if may_end else 0)
            if i == n and after:
                builder.link(afters[layer, n], JUMP, after)
            else:
                afters[layer, i] = after
    return site.either(shape.before(keys, True), site.empty if may_end else 0)


def build_unordered_object(site: Site, rule: ObjectRule) -> int:
    """Each declared key is a member of the thread's set.

    The set is tested right after a key, for whether the object may end or go on after the value.
    So the object can end without a byte of its own.
    """
    shape, builder = Parts(site, rule), site.context.builder
    required = sum(1 << i for i, (each, _) in enumerate(shape.declared) if each.required)
    afters = {layer: builder.state(site.module) for layer in shape.layers}

    def offered(layer: int) -> int:
        return 2 ** len(shape.declared) - 1 if shape.has_room(layer) else required

    def member(name: str, node: Node, layer: int) -> int:
        last = shape.member(name, node, site.ending if layer >= shape.least else 0)
        last = site.act(ALL_SEEN, last, builder.bitset(required)) if required else last
        if shape.takes_extras(layer):
            return site.either(last, shape.member(name, node, afters[layer]))
        if not offered(layer):
            return last
        more = shape.member(name, node, afters[layer])
        return site.either(last, site.act(ANY_UNSEEN, more, builder.bitset(offered(layer))))

    keys = 0
    for layer in shape.layers:
        builder.check_limits()
        above, extras, declared = shape.above(layer), (0, 0), []
        if shape.takes_extras(layer):
            extras = shape.extra_keys(partial(member, "", layer=above))
        for i, (each, node) in enumerate(shape.declared):
            if offered(layer) >> i & 1:
                then = site.act(MARK, member(each.name, node, layer if each.required else above), i)
                declared.append((each, 1 << i, then))
        keys = shape.offer(declared, extras)
        if keys:
            builder.link(afters[layer], JUMP, shape.before(keys, False))
    return site.either(shape.before(keys, True), 0 if required or shape.least else site.empty)
