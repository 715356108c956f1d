"""From a grammar's text to states of a byte automaton: one module for each rule that is called."""

import contextlib
import json
from collections.abc import Callable, Iterator

from fsm_guide.automaton.builder import Builder
from fsm_guide.automaton.caps import capped_module
from fsm_guide.automaton.encode import encode
from fsm_guide.automaton.kernels.encode import UTF8
from fsm_guide.automaton.loops import loop_module
from fsm_guide.automaton.tokens import token_except
from fsm_guide.errors import ConstraintError, LimitError, UnsatisfiableError, UnsupportedError
from fsm_guide.grammar.blanks import trim_blanks
from fsm_guide.grammar.folding import fold
from fsm_guide.grammar.gbnf_syntax import read_gbnf
from fsm_guide.grammar.indentation import spell_indents
from fsm_guide.grammar.lark_syntax import read_lark
from fsm_guide.grammar.lexemes import Lexicon, Restriction
from fsm_guide.grammar.machine import from_edges
from fsm_guide.grammar.network import ROOT, Counted, Network
from fsm_guide.grammar.parametric import PARAMETER
from fsm_guide.grammar.restrictions import RestrictionFlow
from fsm_guide.grammar.rules import Nested, OtherToken, Rules, SpecialToken, Token
from fsm_guide.grammar.sharing import share
from fsm_guide.grammar.spelling import Spelling, Spelt, Use
from fsm_guide.grammar.symbols import number
from fsm_guide.limits import Quota
from fsm_guide.regex.analysis import completions
from fsm_guide.regex.counting import alongside
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.tables.layout import CALL, EXIT, JUMP
from fsm_guide.vocabulary.tables import special_token
from fsm_guide.vocabulary.vocabulary import Vocabulary

READERS = {"lark": read_lark, "gbnf": read_gbnf}
_MOST_COUNTS = 4  # That one loop may have at once, each in a thread.

# Given a schema's text, a module and a state to go on as, returns the state that takes a value.
SchemaBuilder = Callable[[str, int, int], int]


class Modules:
    """One grammar, read and simplified for a vocabulary."""

    def __init__(
        self,
        text: str,
        syntax: str,
        start: str | None,
        indent: int | None,
        ends_text: bool,
        vocabulary: Vocabulary,
        quota: Quota,
    ) -> None:
        if len(text) > quota.limits.max_input_bytes:
            raise quota.exceeded("max_input_bytes", "The grammar")
        self._vocabulary, self._quota = vocabulary, quota
        self._nested: dict[Nested, Modules] = {}
        try:
            self.rules = READERS[syntax](text, start, quota)
            if self.rules.declared and indent is None:
                raise self.rules.error(
                    min(self.rules.declared.values()),
                    "%declare needs to know how wide an indent is: Grammar(..., indent=4)",
                    UnsupportedError,
                )
            with _blaming_parameters(self.rules):
                self._prepare(indent, ends_text, True)
                if self._counts_pile_up(quota):
                    self._prepare(indent, ends_text, False)
        except RecursionError:
            raise LimitError(
                "The grammar is nested too deeply for Python's recursion limit. Move inner parts "
                "into rules of their own."
            ) from None

    def tokens(self, token: Token | SpecialToken | OtherToken) -> tuple[list[int], list[str]]:
        vocabulary, named = self._vocabulary, self._vocabulary.special_tokens
        if isinstance(token, Token):
            return _look_up(self.rules, vocabulary, self._quota, token)
        if isinstance(token, OtherToken):
            return sorted({*named.values()} - self._excluded(token)), []
        return [*{named.get(token.name, -1)} - {-1, *vocabulary.eos_token_ids}], []

    def _excluded(self, other: OtherToken) -> frozenset[int]:
        ids = _ids(self.rules, self._vocabulary, self._quota, other.token) if other.token else []
        return frozenset((*ids, *self._vocabulary.eos_token_ids))

    def may_be_empty(self, nested: Nested) -> bool:
        if nested not in self._nested:
            inner = Modules(nested.source, "lark", None, None, False, self._vocabulary, self._quota)
            self._nested[nested] = inner
            self.rules.narrowed |= {~at: note for at, note in inner.rules.narrowed.items()}
            self.rules.dropped = self.rules.dropped or inner.rules.dropped
        return 0 in self._nested[nested].network.rules[ROOT].finals

    def _prepare(self, indent: int | None, ends_text: bool, may_count: bool) -> None:
        vocabulary, quota = self._vocabulary, self._quota
        self.network = network = number(self.rules, self, ends_text, may_count, quota)
        if indent is not None:
            spell_indents(self.rules, network, indent, quota)
        trim_blanks(network, quota)
        fold(network, quota)
        _end_at_eos(self.rules, network, vocabulary, quota)
        share(network)
        lexicon = Lexicon(network, quota)
        flow = RestrictionFlow(network, lexicon, quota)
        if flow.rivals.reach_counts:
            return self._prepare(indent, ends_text, False)
        if not flow.exits[ROOT, 0]:
            raise self.rules.error(
                self.rules.definitions[self.rules.start].at,
                "the grammar derives nothing: the lookaheads of its terminals rule out every text",
                UnsatisfiableError,
            )
        self.spelt = list(_spell(network, lexicon, flow, quota))

    def _counts_pile_up(self, quota: Quota) -> bool:
        """Return whether a loop can begin again and again while it goes on."""
        for _, _, spelt in self.spelt if self.network.counts else ():
            starts: dict[CharDfa, set[int]] = {}
            for source, use, _ in spelt.links:
                if use and (counted := self.network.counts.get(use.symbol)):
                    starts.setdefault(counted.loop.dfa, set()).add(source)
            for dfa, states in starts.items():
                for state in states:
                    quota.check_time("Checking the grammar")
                    again = states & {other for _, other in alongside(dfa, spelt.dfa, state)}
                    if state in again or len(again) >= _MOST_COUNTS:
                        return True
        return False

    def build(
        self,
        builder: Builder,
        module: int,
        then: int,
        build_schema: SchemaBuilder,
        spelling: int = UTF8,
    ) -> int:
        """Return a state of `module` that takes a text of the grammar, and goes on as `then`."""
        network, quota = self.network, builder.quota
        if spelling != UTF8 and (network.tokens or network.embedded):
            raise UnsupportedError(
                "A grammar inside a JSON string can hold no token, %json or %lark."
            )
        entries: dict[Use, int] = {}
        links: list[tuple[int, int, Use | None, int]] = []
        for rule, after, spelt in self.spelt:
            fragment = encode(spelt.dfa, spelling, quota)
            home = module if rule == ROOT else builder.module()
            if rule == ROOT:
                shift = builder.fragment(home, fragment)
                for state in fragment.accepting.tolist():
                    builder.link(state + shift, JUMP, then)
            else:
                shift = builder.language(home, fragment) - 1
            entries |= {
                Use(rule, barred, after): at + shift for barred, at in spelt.entries.items()
            }
            links += [(home, a + shift, use, b + shift) for a, use, b in spelt.links]
        for home, source, use, target in links:
            if use is None:
                builder.link(source, JUMP, target)
            elif use.symbol in network.tokens:
                entry = 0
                for token_id in network.tokens[use.symbol][0]:
                    entry = builder.text(home, special_token(token_id), target, entry)
                builder.link(source, JUMP, entry)
                builder.check_limits()
            else:
                if use.symbol in network.embedded and (use := Use(use.symbol)) not in entries:
                    entries[use] = self._embedded(builder, use.symbol, build_schema)
                if use.symbol in network.counts and (use := Use(use.symbol)) not in entries:
                    entries[use] = _count_module(builder, network.counts[use.symbol], spelling)
                builder.link(source, CALL, entries[use], target)
        return entries[Use(ROOT)]

    def _embedded(self, builder: Builder, symbol: int, build_schema: SchemaBuilder) -> int:
        if isinstance(value := self.network.embedded[symbol], OtherToken):
            if entry := token_except(builder, self._vocabulary, self._excluded(value)):
                return entry
            raise self.rules.error(value.at, "this leaves no ordinary token", UnsupportedError)
        end = builder.state(module := builder.module(), EXIT)
        if isinstance(value, Nested):
            return self._nested[value].build(builder, module, end, build_schema)
        try:
            return build_schema(value.schema, module, end)
        except ConstraintError as error:
            raise self.rules.error(value.at, f"in this schema, {error}", type(error)) from None


@contextlib.contextmanager
def _blaming_parameters(rules: Rules) -> Iterator[None]:
    try:
        yield
    except LimitError as error:
        for name, definition in rules.definitions.items():
            if PARAMETER in definition.parameters:
                cause = f"the parametric rule {name!r} is compiled once for each of its numbers"
                raise rules.error(definition.at, f"{cause}. {error}", LimitError) from None
        raise


def _count_module(builder: Builder, counted: Counted, spelling: int) -> int:
    if not counted.in_tokens:
        return loop_module(builder, counted.loop, counted.closer, spelling)
    fragment = encode(counted.loop.dfa, spelling, builder.quota)
    rests = completions(counted.loop.dfa)[START:]
    if spelling != UTF8:
        rests = [json.dumps(rest, ensure_ascii=False)[1:-1] for rest in rests]
    return capped_module(builder, fragment, counted.loop.most or 0, [r.encode() for r in rests])


def _spell(
    network: Network, lexicon: Lexicon, flow: RestrictionFlow, quota: Quota
) -> Iterator[tuple[int, Restriction, Spelt]]:
    """Yield each rule that is called, once for each restriction that it may end with."""
    restrictions: dict[int, list[Restriction]] = {}
    for rule, barred in flow.exits:
        restrictions.setdefault(rule, []).append(barred)
    spellings: dict[int, Spelling] = {}
    wanted, seen, is_wary = [(ROOT, 0)], {(ROOT, 0)}, False
    for rule, after in wanted:
        if rule not in spellings:
            spellings[rule] = Spelling(rule, restrictions[rule], lexicon, flow, quota)
        spelt = spellings[rule].ending_with(after, is_wary)
        is_wary = is_wary or spelt.is_cut  # The cause is likely to lie in the other rules too.
        uses = {(use.symbol, use.after) for _, use, _ in spelt.links if use}
        wanted += sorted(use for use in uses - seen if use[0] in network.rules)
        seen |= uses
        yield rule, after, spelt


def _ids(rules: Rules, vocabulary: Vocabulary, quota: Quota, token: Token) -> list[int]:
    quota.check_time("Looking up the grammar's tokens")
    if not token.id_ranges:
        if token.name in vocabulary.special_tokens:
            return [vocabulary.special_tokens[token.name]]
        if (spelling := token.name.encode(errors="replace")) in vocabulary.tokens:
            return [vocabulary.tokens.index(spelling)]
        raise rules.error(
            token.at, f"the vocabulary has no token {token.name}. For plain text, use quotes"
        )
    if max(last for _, last in token.id_ranges) >= len(vocabulary):
        raise rules.error(token.at, f"token ids must lie in range({len(vocabulary)})")
    ids: set[int] = set()
    for first, last in token.id_ranges:
        quota.check_time("Looking up the grammar's tokens")
        ids.update(range(first, last + 1))
    return sorted(ids)


def _look_up(
    rules: Rules, vocabulary: Vocabulary, quota: Quota, token: Token
) -> tuple[list[int], list[str]]:
    """Return the special ids that `token` names, and the texts of the ordinary tokens."""
    spellings = {each: vocabulary.tokens[each] for each in _ids(rules, vocabulary, quota, token)}
    try:
        texts = [spelling.decode() for spelling in spellings.values() if spelling]
    except UnicodeDecodeError:
        raise rules.error(
            token.at, "one of these tokens is only part of a character", UnsupportedError
        ) from None
    return [token_id for token_id, spelling in spellings.items() if not spelling], texts


def _end_at_eos(rules: Rules, network: Network, vocabulary: Vocabulary, quota: Quota) -> None:
    """Where the grammar names an EOS token, the text may end: the guide then allows EOS itself."""
    for symbol, (ids, at) in network.tokens.items():
        others = [token_id for token_id in ids if token_id not in vocabulary.eos_token_ids]
        if others == ids:
            continue
        ids[:] = others
        root = network.rules[ROOT]
        uses = [(a, b) for a, each, b in root.edges if each == symbol]
        nested = any(symbol in each.symbols for rule, each in network.rules.items() if rule != ROOT)
        if nested or any(target not in root.finals for _, target in uses):
            problem = "this token ends the output, so nothing may follow it"
            raise rules.error(at, problem, UnsupportedError)
        edges = [edge for edge in root.edges if others or edge[1] != symbol]
        network.rules[ROOT] = from_edges(edges, root.finals | {a for a, _ in uses}, quota)
