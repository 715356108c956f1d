"""The undeclared keys of an object, which must never spell a declared one."""

import re
from collections.abc import Sequence

from fsm_guide.automaton.encode import Fragment
from fsm_guide.automaton.kernels.encode import JSON_PLAIN_ASCII
from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import any_text, from_strings, subtract
from fsm_guide.regex.dfa import CharDfa
from fsm_guide.schema.form import ObjectRule, StringRule
from fsm_guide.schema.json.open_keys import open_keys
from fsm_guide.schema.json.scalars import fragment_of, quoted, string_module
from fsm_guide.schema.syntax.base import Syntax
from fsm_guide.tables.layout import CALL, EXIT

_PLAIN = re.compile(r"[ !#-\[\]-~]*")  # What a key can spell in one way only.
_SURROGATE = re.compile("[\ud800-\udfff]")


def extra_keys(
    syntax: Syntax, module: int, rule: ObjectRule, colons: Sequence[int]
) -> tuple[int, int]:
    """Return two states that take a quoted extra key and go on as its state in `colons`.

    One of them is 0. The first takes declared keys too, so these have to be laid over it; the
    second takes none.
    """
    builder, memo = syntax.builder, syntax.modules
    if (first := rule.extras[0]).max_length is not None:
        bounded = first.names, 0, first.max_length
        if bounded not in memo:
            memo[bounded] = string_module(builder, StringRule(*bounded))
        return 0, builder.action(module, CALL, memo[bounded], colons[0])
    names = [declared.name for declared in rule.properties]
    if _PLAIN.fullmatch("".join(names)):
        if base := open_keys(syntax, module, [extra.names for extra in rule.extras], colons):
            return base, 0
    keys = []
    for extra, colon in zip(rule.extras, colons, strict=True):
        taken = [n for n in names if not _SURROGATE.search(n)]
        if extra.names is not None:
            taken = list(filter(extra.names.accepts, taken))
        key = (extra.names, *taken)
        if key not in memo:
            fragment = _keys(extra.names, taken, builder.quota)
            callee = builder.module()
            end = builder.state(callee, EXIT)
            memo[key] = quoted(builder, callee, fragment, builder.fragment(callee, fragment), end)
        keys.append(builder.action(module, CALL, memo[key], colon))
    return 0, builder.either(module, keys)


def _keys(names: CharDfa | None, taken: list[str], quota: Quota) -> Fragment:
    names = names or any_text()
    if taken:
        names = subtract(names, from_strings(taken, quota), quota)
    return fragment_of(names, None, JSON_PLAIN_ASCII, quota)
