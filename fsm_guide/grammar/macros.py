"""XGrammar's macros in GBNF, such as `TagDispatch(...)`, as the expressions that they stand for."""

from collections.abc import Callable
from typing import Any

from fsm_guide.grammar.reader import Reader
from fsm_guide.grammar.rules import (
    ANY_CHAR,
    ANY_TEXT,
    NOTHING,
    CharClass,
    Complement,
    Expression,
    Intersection,
    Name,
    Options,
    OtherToken,
    Pattern,
    Repetition,
    Sequence,
    SpecialToken,
    Text,
    TextWithout,
    Token,
)
from fsm_guide.regex.charset import from_chars, invert, unite
from fsm_guide.regex.substring import substring_language
from fsm_guide.regex.tree import Automaton

_UNESCAPED = Repetition(CharClass(invert(unite((0, 32), from_chars('"\\')))), 0, None)


class Call:
    """A macro's arguments: strings, integers, booleans, names of rules and lists of those."""

    def __init__(
        self, reader: Reader, name: str, at: int, listed: list[Any], named: dict[str, Any]
    ) -> None:
        self.reader, self.name, self.at = reader, name, at
        self._listed, self._named = listed, named

    def expression(self) -> Expression:
        expression = MACROS[self.name](self)
        for name in self._named:
            raise self.reader.unsupported(
                f"{self.name} has no option {name!r:.40} that can be enforced. Remove it", self.at
            )
        return expression

    def listed(self, *kinds: type) -> list[Any]:
        """Return the arguments without a name, each of one kind, or a list of several."""
        for each in self._listed:
            if tuple(map(type, each if len(kinds) > 1 and type(each) is list else [each])) != kinds:
                wanted = " and ".join(_KINDS[kind] for kind in kinds)
                raise self.reader.error(f"each argument of {self.name} must be {wanted}", self.at)
        return self._listed

    def option(self, name: str, kind: type, default: Any) -> Any:
        """Return a named argument. With a list for a `default`, it is a list of that kind."""
        value = self._named.pop(name, default)
        values = value if type(default) is list and type(value) is list else [value]
        if value is not default and any(type(each) is not kind for each in values):
            raise self.reader.error(f"{name} takes {_KINDS[kind]}", self.at)
        return values if type(default) is list else value

    def token(self, ids: list[int]) -> Token:
        if not ids:
            raise self.reader.error(f"{self.name} needs a token id", self.at)
        return Token(f"<{ids}>", tuple((each, each) for each in ids), self.at)


def _regex(call: Call) -> Expression:
    if len(patterns := call.listed(str)) != 1:
        raise call.reader.error("Regex takes one pattern", call.at)
    # Unless flags are given, its dot takes a line end. It knows the cases of ASCII only.
    if not set(flags := call.option("flags", str, "s")) <= set("isu"):
        raise call.reader.unsupported("the flags of Regex are i, s and u", call.at)
    pattern = call.reader.pattern(patterns[0], "a" + flags.replace("u", ""), call.at)
    return (
        Intersection((pattern, _UNESCAPED)) if call.option("json_string", bool, False) else pattern
    )


def _substring(call: Call) -> Expression:
    quotes = substring_language(chunks := call.listed(str), call.reader.quota, allow_empty=True)
    return Pattern(repr(chunks), Automaton(quotes))


def _tag_dispatch(call: Call) -> Expression:
    """Free text ends with the first trigger in it, unless an excluded text ends there too."""
    tags, excludes = call.listed(str, Name), call.option("excludes", str, [])
    # XGrammar 0.1 prints these two for every tag.
    if call.option("stop_str", str, []) or not call.option("stop_eos", bool, True):
        problem = "'stop_str' and stop_eos=false cannot be enforced. Exclude the stop, and write it"
        raise call.reader.unsupported(f"{problem} after the TagDispatch", call.at)
    triggers = [trigger for trigger, _ in tags]
    if not all(watched := [*triggers, *excludes]):
        raise call.reader.error("a trigger or an excluded text is empty", call.at)
    free = Complement(Sequence((ANY_TEXT, Options(tuple(map(Text, watched))), ANY_TEXT)))
    calls: list[Expression] = []
    for trigger, rule in tags:
        if not any(text in trigger for text in excludes):
            # A trigger may begin with another, so the text only has to be free until that one.
            size = min(len(each) for each in triggers if trigger.startswith(each))
            ends = (Sequence((free, ANY_CHAR)), Sequence((ANY_TEXT, Text(trigger[:size]))))
            spelt = Sequence((Intersection(ends), Text(trigger[size:])))
            calls.append(
                Sequence((Options((spelt, Sequence((free, SpecialToken(trigger))))), rule))
            )
    return _dispatched(call, free, calls)


def _token_tag_dispatch(call: Call) -> Expression:
    tags, excludes = call.listed(int, Name), call.option("excludes", int, [])
    watched = [*(token_id for token_id, _ in tags), *excludes]
    free = TextWithout(call.token(watched)) if watched else ANY_TEXT
    return _dispatched(call, free, [Sequence((free, call.token([t]), rule)) for t, rule in tags])


def _dispatched(call: Call, free: Expression, calls: list[Expression]) -> Expression:
    loops, one = call.option("loop_after_dispatch", bool, True), Options(tuple(calls))
    if one == NOTHING:
        return free
    return Sequence((Repetition(one, 0, None), free)) if loops else Options((one, free))


_KINDS = {str: "a string", int: "a token id", bool: "true or false", Name: "a rule's name"}
MACROS: dict[str, Callable[[Call], Expression]] = {
    "Regex": _regex,
    "Substring": _substring,
    "TagDispatch": _tag_dispatch,
    "TokenTagDispatch": _token_tag_dispatch,
    "Token": lambda call: call.token(call.listed(int)),
    "ExcludeToken": lambda call: OtherToken(call.token(call.listed(int)), call.at),
}
