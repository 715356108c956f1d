"""The undeclared keys of an object, which must never spell a declared one."""

import re
from collections.abc import Sequence

from fsm_guide.automaton.builder import TWIN
from fsm_guide.automaton.encode import JSON_CANONICAL, JSON_PLAIN_ASCII, encode
from fsm_guide.automaton.json.scalars import QUOTE, key_body_module, quoted
from fsm_guide.automaton.json.site import Site
from fsm_guide.automaton.layout import CALL, EXIT, FRESH_KEY, HASHED
from fsm_guide.schema.form import ObjectRule
from fsm_guide.text.algebra import any_text, from_strings, subtract
from fsm_guide.text.dfa import CharDfa

_PLAIN = re.compile(r"[ !#-\[\]-~]*")  # What a key can spell in one way only.
_SURROGATE = re.compile("[\ud800-\udfff]")


def extra_keys(
    site: Site, rule: ObjectRule, colons: Sequence[int], distinct: bool
) -> tuple[int, int]:
    """Return two states that take a quoted extra key and go on as its state in `colons`.

    One of them is 0. The first takes declared keys too, so these have to be laid over it; the
    second takes none. With `distinct`, no key is taken twice.
    """
    builder, module = site.builder, site.module
    names = [declared.name for declared in rule.properties]
    if rule.extras[0].names is None and not distinct and _PLAIN.fullmatch("".join(names)):
        return _any_key(site, colons[0]), 0
    keys = []
    for extra, colon in zip(rule.extras, colons, strict=True):
        taken = [n for n in names if not _SURROGATE.search(n)]
        if extra.names is not None:
            taken = list(filter(extra.names.accepts, taken))
        if distinct:
            fragment = encode(_without(site, extra.names, taken), JSON_CANONICAL, builder.allowance)
            shift = builder.fragment(module, fragment, HASHED)
            fresh = site.act(FRESH_KEY, site.byte(QUOTE, colon))
            keys.append(quoted(builder, module, fragment, shift, -fresh))
            continue
        key = (extra.names, *taken)
        if key not in site.memo:
            fragment = encode(
                _without(site, extra.names, taken), JSON_PLAIN_ASCII, builder.allowance
            )
            callee = builder.module()
            end = builder.state(callee, EXIT)
            site.memo[key] = quoted(
                builder, callee, fragment, builder.fragment(callee, fragment), end
            )
        keys.append(site.act(CALL, site.memo[key], colon))
    return 0, builder.either(module, keys)


def _any_key(site: Site, colon: int) -> int:
    """Keep plain ASCII in the object's own module, and call the shared one for the rest."""
    builder = site.builder
    body = site.memo.get(key_body_module) or site.memo.setdefault(
        key_body_module, key_body_module(builder)
    )
    call = site.act(CALL, body, colon)
    plain = builder.state(site.module, TWIN, body)
    builder.edges += (plain, 0x20, 0x7F, plain, plain, 0x80, 0xFF, -call)
    builder.edges += (plain, 92, 92, -call, plain, QUOTE, QUOTE, colon)
    return site.byte(QUOTE, plain)


def _without(site: Site, names: CharDfa | None, taken: list[str]) -> CharDfa:
    names, allowance = names or any_text(), site.builder.allowance
    return subtract(names, from_strings(taken, allowance), allowance) if taken else names
