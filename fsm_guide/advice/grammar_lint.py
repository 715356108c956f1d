"""Finding what in a grammar is missing, is never used, or lets output run on."""

import re
from collections.abc import Iterable, Iterator

from fsm_guide.advice.endless_whitespace import EndlessWhitespace
from fsm_guide.advice.lint import Finding, waivers
from fsm_guide.api import compile
from fsm_guide.constraints.base import fields_of
from fsm_guide.constraints.grammar import Grammar
from fsm_guide.grammar.modules import READERS
from fsm_guide.grammar.names import Names
from fsm_guide.grammar.rules import Rules
from fsm_guide.limits import Quota
from fsm_guide.vocabulary.vocabulary import Vocabulary

_TOKEN = re.compile(r"<[^<>\s]+>")
_IDS = re.compile(r"<\[[-^,0-9]+\]>|Token\w*\(")
_N_IDS = 2**19  # More than any model has.


def check_grammar(grammar: Grammar | str, *, ignore: Iterable[str] = ()) -> list[Finding]:
    """Return the findings for a `Grammar` or its text. Their pointers read as in "L3C14".

    `ignore` holds rules to switch off. A grammar that does not compile, for any reason but its
    undefined names, raises the error that compiling does.
    """
    waived, quota = waivers(ignore), Quota()
    grammar = grammar if isinstance(grammar, Grammar) else Grammar(grammar)
    rules = READERS[grammar.syntax](grammar.text, fields_of(grammar)["start"], quota)
    names = Names(rules, quota)
    if not names.undefined:
        compile(grammar, _vocabulary_for(grammar.text), cache=None)
    findings = [
        Finding("L{}C{}".format(*rules.place(at)), *fault)
        for at, *fault in sorted(_faults(rules, names, quota))
    ]
    return [finding for finding in findings if (finding.rule, None) not in waived]


def _faults(rules: Rules, names: Names, quota: Quota) -> Iterator[tuple[int, str, str, str]]:
    for name, at in names.undefined.items():
        yield at, "undefined-name", f"{name!r:.80} is undefined", names.fix(name)
    used = names.reached_from(names.roots)
    for name, definition in rules.definitions.items():
        if name not in used and not rules.source.startswith("%import", definition.at):
            message = f"{name!r:.80} is not used, since {rules.start!r:.80} never leads to it"
            yield definition.at, "unused-rule", message, "Use it, or remove it"
    blanks, endless = EndlessWhitespace(rules, quota), "a model can write whitespace without end"
    fix = "Give the repeat a maximum, as in {0,8}"
    for at, ignored in rules.ignored.items():
        if not rules.ignores_once and blanks.is_blank(ignored):
            once = 'Add %llguidance {"ignore_once": true}, and ignore a bounded text: /\\s{1,8}/'
            yield at, "endless-whitespace", f"{endless}, since %ignore repeats", once
        elif blanks.repeats_in(ignored):
            yield at, "endless-whitespace", f"{endless} in this ignored text", fix
    for name in used if rules.ignores_once else names.reached_from([rules.start]):
        definition = rules.definitions[name]
        if blanks.repeats_in(definition.body) or blanks.recurs_in(name):
            yield definition.at, "endless-whitespace", f"{endless} in {name!r:.80}", fix


def _vocabulary_for(text: str) -> Vocabulary:
    """Return a vocabulary of single bytes, with every token that the text may name."""
    written = _TOKEN.findall(text)
    names = dict.fromkeys([*written, *(each[1:-1] for each in written)])
    n_special = len(names) + _N_IDS * bool(_IDS.search(text))
    tokens = [*[None] * n_special, *(bytes([byte]) for byte in range(256)), None]
    special_tokens = {name: n_special - 1 - number for number, name in enumerate(names)}
    return Vocabulary(tokens, [len(tokens) - 1], special_tokens=special_tokens)
