"""Modules for literals, numbers and strings. None depends on where its value stands."""

import dataclasses
import functools
import json
from collections.abc import Callable, Hashable
from json.encoder import encode_basestring

import numpy as np

from fsm_guide.automaton.builder import Builder, SharedModule
from fsm_guide.automaton.encode import Fragment, encode
from fsm_guide.automaton.kernels.encode import JSON_ANY, JSON_PLAIN_ASCII, UTF8
from fsm_guide.automaton.lists import list_fragment
from fsm_guide.automaton.loops import call_loops
from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import any_text
from fsm_guide.regex.analysis import distances
from fsm_guide.regex.counting import CountingDfa, UnrolledDfa
from fsm_guide.regex.dfa import CharDfa
from fsm_guide.regex.memo import remembered
from fsm_guide.schema.form import NumberRule, Scalar, StringRule
from fsm_guide.tables.layout import BOUNDARY, COUNT_IN, COUNTED, EXIT, LIMITED, UNBOUNDED

QUOTE = 34
WORDS = ("null", "true", "false")
_LONG_LIST = 4096  # Bytes of literals, from which it pays to merge their endings too.
_named_fragments: dict[tuple[str, int], Fragment] = {}


def spell(value: Scalar, words: tuple[str, str, str] = WORDS) -> bytes:
    if isinstance(value, str):
        return encode_basestring(value).encode()
    if value is None or isinstance(value, bool):
        return words[0 if value is None else 1 if value else 2].encode()
    return json.dumps(value).encode()


def literal_module(builder: Builder, texts: tuple[bytes, ...]) -> int:
    if sum(map(len, texts)) < _LONG_LIST:
        return builder.choice(builder.module(), texts)
    return builder.language(builder.module(), list_fragment(texts, builder.quota))


def number_module(builder: Builder, rule: NumberRule) -> int:
    fragment = fragment_of(rule.spellings, rule.shared, UTF8, builder.quota)
    key = rule.shared and ("number", rule.shared)
    return _share(builder, key, lambda target: target.language(target.module(), fragment))


def string_module(builder: Builder, rule: StringRule, spelling: int = JSON_ANY) -> int:
    if isinstance(rule.text, UnrolledDfa) and not rule.min_length and rule.max_length is None:
        return _counting_string(builder, rule.text.counting, spelling)
    name = "any" if rule.text is None else rule.shared
    least = min(rule.min_length, UNBOUNDED)  # No guide can hold a text as long as that.
    most = rule.max_length if (rule.max_length or 0) < UNBOUNDED else None
    fragment = fragment_of(rule.text, name, spelling, builder.quota, most is not None)
    key = name and ("string", name, spelling, least > 0, most is not None)
    make = functools.partial(_string, fragment=fragment)
    # The masks do not depend on the bounds, so any will do for computing them.
    example = functools.partial(make, least=min(least, 1), most=None if most is None else 2**20)
    return _share(builder, key, functools.partial(make, least=least, most=most), example)


def key_body_module(builder: Builder) -> int:
    """Return the inside of any string in which printable ASCII is never escaped."""
    fragment = fragment_of(None, "any", JSON_PLAIN_ASCII, builder.quota)

    def make(target: Builder) -> int:
        module = target.module()
        end = target.state(module, EXIT)
        body = target.fragment(module, fragment) + 1
        target.edge(body, QUOTE, QUOTE, end)
        return body

    return _share(builder, "key", make)


def quoted(builder: Builder, module: int, fragment: Fragment, shift: int, after: int) -> int:
    """Put quotes around a fragment that has been copied in; `after` is as for `Builder.edge`."""
    for state in fragment.accepting.tolist():
        builder.edges += (state + shift, QUOTE, QUOTE, after)
    return builder.text(module, b'"', shift + 1)


def _string(builder: Builder, fragment: Fragment, least: int, most: int | None) -> int:
    module = builder.module()
    after = builder.state(module, EXIT)
    if least:
        after = -builder.action(
            module, COUNT_IN, builder.text(module, b'"', after), least, UNBOUNDED
        )
    return quoted(builder, module, fragment, counted(builder, module, fragment, least, most), after)


def counted(builder: Builder, module: int, fragment: Fragment, least: int, most: int | None) -> int:
    """Like `builder.fragment`. Under bounds, its characters are counted, and at most `most` fit."""
    if not least and most is None:
        return builder.fragment(module, fragment)
    flags = np.full(fragment.n_states, COUNTED if most is None else COUNTED | LIMITED, np.int32)
    flags[: fragment.n_boundaries] |= BOUNDARY
    return builder.fragment(module, fragment, flags, 0 if most is None else most - fragment.needs)


def _counting_string(builder: Builder, counting: CountingDfa, spelling: int) -> int:
    module, fragment = builder.module(), encode(counting.dfa, spelling, builder.quota)
    after, shift = builder.state(module, EXIT), builder.fragment(module, fragment)
    call_loops(builder, counting, shift, spelling, b'"', after)
    return quoted(builder, module, fragment, shift, after)


def fragment_of(
    dfa: CharDfa | None, name: str | None, spelling: int, quota: Quota, needs: bool = False
) -> Fragment:
    if name is not None and (name, spelling) in _named_fragments:
        return _named_fragments[name, spelling]
    arguments = (dfa or any_text(), spelling, needs or name is not None)
    fragment = remembered(_encoded, arguments, quota)
    return fragment if name is None else _named_fragments.setdefault((name, spelling), fragment)


def _encoded(dfa: CharDfa, spelling: int, needs: bool, quota: Quota) -> Fragment:
    fragment = encode(dfa, spelling, quota, distances(dfa) if needs else None)
    # Copies, since the originals are views that keep much spare room alive.
    return dataclasses.replace(fragment, edges=fragment.edges.copy(), needs=fragment.needs.copy())


def _share(
    builder: Builder,
    key: Hashable,
    make: Callable[[Builder], int],
    example: Callable[[Builder], int] | None = None,
) -> int:
    """Make a module, whose masks are kept per vocabulary if it has a key."""
    if key:
        modules = slice(builder.n_modules, builder.n_modules + 1)
        builder.shared.append(SharedModule(key, modules, builder.n_states, example or make))
    return make(builder)
