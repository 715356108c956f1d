"""The keywords that speak of one type, read into shapes and checked for their form."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from fsm_guide.errors import ConstraintError, LimitError, UnsupportedError
from fsm_guide.regex import analysis, formats, substring
from fsm_guide.regex.dfa import CharDfa
from fsm_guide.regex.numbers import Bound
from fsm_guide.regex.patterns import SEARCHES, ecma_search
from fsm_guide.schema import dialects
from fsm_guide.schema.documents import PointerPath, malformed, pointer_to
from fsm_guide.schema.form import Scalar
from fsm_guide.schema.scalars import Scalars, tightest
from fsm_guide.schema.shapes import (
    ALL,
    ANY_ARRAY,
    ANY_NUMBER,
    ANY_STRING,
    ANYTHING,
    EVERY,
    NOTHING,
    OPEN,
    ArrayShape,
    Count,
    Flaw,
    NumberShape,
    ObjectShape,
    Region,
    StringShape,
    Term,
    Text,
    Values,
    literals_of,
    lowest,
)
from fsm_guide.schema.terms import Subschema, Terms

_T = TypeVar("_T")
NO_DOCUMENT = "this quote has no document yet. Give it one with JsonSchema(schema, document=text)"

TYPES = {
    "null": Values(literals_of((None,))),
    "boolean": Values(literals_of((True, False))),
    "integer": Values(numbers=(NumberShape("integer"),)),
    "number": Values(numbers=(ANY_NUMBER,)),
    "string": Values(strings=(ANY_STRING,)),
    "array": Values(arrays=(ANY_ARRAY,)),
    # Not ANY_OBJECT itself, which stays free-form when undeclared keys are forbidden.
    "object": Values(objects=(ObjectShape(),)),
}


class Keywords:
    """Without `with_quotes`, shapes leave out the document that a string must quote."""

    def __init__(self, terms: Terms, scalars: Scalars, *, with_quotes: bool = True) -> None:
        self._with_quotes = with_quotes
        self._terms = terms
        self._scalars = scalars

    def read(self, sub: Subschema) -> Values:
        """Return what `type` and the per-type keywords allow: one shape of each type at most."""
        if sub.local is not None:
            return sub.local
        keywords = sub.keywords
        values = ALL
        if "type" in keywords:
            values = _types(sub)
            if len(keywords) == 1:
                return values
        literals, numbers, strings, arrays, objects = values
        # Keywords for a type that `type` rules out are read too, since they may be malformed.
        if not keywords.isdisjoint(dialects.NUMBER_KEYWORDS):
            numbers = (_number(sub, numbers[0].kind if numbers else "number"),) * len(numbers)
        if not keywords.isdisjoint(dialects.STRING_KEYWORDS):
            strings = (self._string(sub),) * len(strings)
        if not keywords.isdisjoint(dialects.ARRAY_KEYWORDS):
            arrays = (self._array(sub),) * len(arrays)
        if not keywords.isdisjoint(dialects.OBJECT_KEYWORDS):
            objects = (self._object(sub),) * len(objects)
        sub.local = Values(literals, numbers, strings, arrays, objects)
        return sub.local

    def schema(self, sub: Subschema, keyword: str) -> Term:
        """Return the schema under `keyword`; one that is absent allows anything."""
        if keyword not in sub.raw:
            return ANYTHING
        return self._terms.child(sub, sub.raw[keyword], keyword)

    def schemas(self, sub: Subschema, keyword: str) -> list[Term]:
        listed = sub.raw[keyword]
        if not isinstance(listed, list | tuple):
            raise malformed((sub.path, keyword), listed, "a list of schemas")
        return [self._terms.child(sub, raw, keyword, i) for i, raw in enumerate(listed)]

    def members(self, sub: Subschema, keyword: str) -> tuple[dict[object, Scalar], list[Term]]:
        """Return the members of `enum` or `const`: scalars in each spelling, and containers."""
        members = sub.raw[keyword] if keyword == "enum" else (sub.raw[keyword],)
        if not isinstance(members, list | tuple):
            raise malformed((sub.path, keyword), members, "a list")
        literals: dict[object, Scalar] = {}
        containers = []
        for i, member in enumerate(members):
            if isinstance(member, str):
                literals[member] = member
                continue
            steps = (keyword, i) if keyword == "enum" else (keyword,)
            path = sub.path if self._terms.is_constant(sub) else (sub.path, *steps)
            if isinstance(member, dict | list | tuple):
                containers.append(self._terms.constant(member, path, sub.depth))
            else:
                literals.update(literals_of(_spellings(member, path)))
        return literals, containers

    def dependencies(self, sub: Subschema) -> list[tuple[str, Sequence[str], Term]]:
        """Return each key that, if present, calls for other keys or for a schema."""
        found: list[tuple[str, Sequence[str], Term]] = []
        for keyword in dialects.DEPENDENCIES:
            for name, needs in _mapping(sub, keyword).items():
                is_list = isinstance(needs, list | tuple)
                if keyword == "dependentRequired" or (keyword == "dependencies" and is_list):
                    found.append((name, _names(needs, (sub.path, keyword, name)), ANYTHING))
                else:
                    found.append((name, (), self._terms.child(sub, needs, keyword, name)))
        return found

    def properties(self, sub: Subschema) -> dict[str, Term]:
        child = self._terms.child
        listed = _mapping(sub, "properties")
        return {name: child(sub, raw, "properties", name) for name, raw in listed.items()}

    def pattern_properties(
        self, sub: Subschema
    ) -> tuple[list[tuple[CharDfa, Term]], tuple[Flaw, ...]]:
        found, flaws = [], []
        for pattern, raw in _mapping(sub, "patternProperties").items():
            names = self._pattern(ecma_search, pattern, (sub.path, "patternProperties", pattern))
            if isinstance(names, Flaw):
                flaws.append(names)
            else:
                found.append((names, self._terms.child(sub, raw, "patternProperties", pattern)))
        return found, tuple(flaws)

    def _pattern(self, build: Callable[..., _T], pattern: object, path: PointerPath) -> _T | Flaw:
        if not isinstance(pattern, str):
            raise malformed(path, pattern, "a regular expression in a string")
        try:
            return self._scalars.once(build, pattern)
        except UnsupportedError as error:
            return Flaw(path, error.message)
        except ConstraintError as error:
            kind = LimitError if isinstance(error, LimitError) else ConstraintError
            raise kind(error.message, pointer_to(path)) from None

    def _string(self, sub: Subschema) -> StringShape:
        least, most = _count(sub, "minLength") or 0, _count(sub, "maxLength")
        texts: tuple[Text, ...] = ()
        flaws: tuple[Flaw, ...] = ()
        if "pattern" in sub.keywords:
            search = SEARCHES[syntax_of(sub)]
            found = self._pattern(search, sub.raw["pattern"], (sub.path, "pattern"))
            if isinstance(found, Flaw):
                flaws = (found,)
            else:
                texts = (Text(found[0]),)
                least, most = max(least, found[1]), lowest(most, found[2])
        if "format" in sub.keywords:
            name = sub.raw["format"]
            if not isinstance(name, str):
                raise malformed((sub.path, "format"), name, "a string")
            if name in formats.FORMATS:
                texts += (Text(formats.format_language(name)[0], name),)
        if sub.raw.get(dialects.QUOTE_OF) is True:  # It can be described, but not compiled.
            flaws += (Flaw((sub.path, dialects.QUOTE_OF), NO_DOCUMENT),)
        elif (quote := quote_of(sub)) and self._with_quotes:
            try:
                texts += (Text(self._scalars.once(substring.quotes, quote)),)
            except LimitError as error:
                path = (sub.path, dialects.QUOTE_OF)
                raise LimitError(error.message, pointer_to(path)) from None
        return StringShape(texts, least, most, flaws)

    def _array(self, sub: Subschema) -> ArrayShape:
        raw, keywords = sub.raw, sub.keywords
        prefix = self.schemas(sub, "prefixItems") if "prefixItems" in keywords else []
        rest = "items"
        if isinstance(raw.get("items"), list | tuple):
            if "prefixItems" in keywords or "additionalItems" not in sub.scope.dialect.keywords:
                expected = 'one schema here; a tuple goes in "prefixItems"'
                raise malformed((sub.path, "items"), raw["items"], expected)
            prefix, rest = self.schemas(sub, "items"), "additionalItems"
        counts: tuple[Count, ...] = ()
        matched: tuple[Term, ...] = ()
        if "contains" in keywords:
            term, least = self.schema(sub, "contains"), _count(sub, "minContains")
            counts = (Count(term, 1 if least is None else least, _count(sub, "maxContains")),)
            matched = (term,) if sub.scope.dialect.contains_evaluates else ()
        return ArrayShape(
            tuple(prefix),
            self.schema(sub, rest),
            _count(sub, "minItems") or 0,
            _count(sub, "maxItems"),
            counts,
            (sub.path, "uniqueItems") if _flag(sub, "uniqueItems") else None,
            EVERY if rest in raw else len(prefix),
            matched,
        )

    def _object(self, sub: Subschema) -> ObjectShape:
        keywords = sub.keywords
        declared = named = self.properties(sub)
        regions: tuple[Region, ...] = OPEN
        flaws: tuple[Flaw, ...] = ()
        if "additionalProperties" in keywords:
            regions = (Region(None, self.schema(sub, "additionalProperties"), True),)
        if "patternProperties" in keywords:
            patterns, flaws = self.pattern_properties(sub)
            if flaws:  # Which keys are additional is then unknown.
                regions = (Region(None, ANYTHING, True),)
            regions = self._regions(patterns, regions[0])
            for names, term in patterns:
                for name in filter(names.accepts, named):
                    named[name] = self._terms.both(named[name], term)
        if regions is not OPEN:
            regions = tuple([region for region in regions if region.term is not NOTHING])
        required = _names(sub.raw.get("required", ()), (sub.path, "required"))
        unevaluated = []
        if others := [name for name in required if name not in named]:
            named, unnamed = dict(named), ObjectShape(regions=regions)
            for name in others:
                named[name], evaluated = unnamed.lookup(name)
                if not evaluated:
                    unevaluated.append(name)
        return ObjectShape(
            named,
            needed := frozenset(required),
            regions,
            declared,
            frozenset(unevaluated),
            needed,
            _count(sub, "minProperties") or 0,
            _count(sub, "maxProperties"),
            self.schema(sub, "propertyNames") if "propertyNames" in keywords else ANYTHING,
            (),
            flaws,
        )

    def _regions(self, patterns: list[tuple[CharDfa, Term]], other: Region) -> tuple[Region, ...]:
        """Split all names by the set of patterns that they match."""
        scalars = self._scalars
        matched: list[Region] = []
        unmatched = None
        for language, term in patterns:
            names = None if analysis.is_universal(language) else language
            split = [Region(scalars.meet(unmatched, names), term, True)]
            for old in matched:
                common = scalars.meet(old.names, names)
                if common is not None and common.is_empty:
                    split.append(old)
                else:
                    split.append(Region(common, self._terms.both(old.term, term), True))
                    split.append(old._replace(names=scalars.without(old.names, names)))
            matched = [region for region in split if has_names(region.names)]
            unmatched = scalars.without(unmatched, names)
        if has_names(unmatched):
            matched.append(other._replace(names=unmatched))
        return tuple(matched)


def syntax_of(sub: Subschema) -> str:
    """Return the syntax of the sub-schema's `pattern`."""
    syntax = sub.raw.get(dialects.PATTERN_SYNTAX, "ecma")
    if not isinstance(syntax, str) or syntax not in SEARCHES:
        raise malformed(
            (sub.path, dialects.PATTERN_SYNTAX), syntax, "one of " + ", ".join(SEARCHES)
        )
    return syntax


def quote_of(sub: Subschema) -> substring.Quoting | None:
    """Return the document from which a string must be quoted, with the options."""
    options = []
    for keyword, values in (
        (dialects.QUOTE_UNIT, substring.UNITS),
        (dialects.QUOTE_WHITESPACE, substring.WHITESPACES),
    ):
        options.append(value := sub.raw.get(keyword, values[0]))
        if value not in values:
            raise malformed((sub.path, keyword), value, "one of " + ", ".join(values))
    if dialects.QUOTE_OF not in sub.keywords:
        return None
    if (document := sub.raw[dialects.QUOTE_OF]) is True:
        raise ConstraintError(NO_DOCUMENT, pointer_to((sub.path, dialects.QUOTE_OF)))
    if not isinstance(document, str):
        raise malformed((sub.path, dialects.QUOTE_OF), document, "the document, as a string")
    return substring.Quoting(document, *options)


def has_names(names: CharDfa | None) -> bool:
    return names is None or not names.is_empty


def _types(sub: Subschema) -> Values:
    names = sub.raw["type"]
    if isinstance(names, str) and names in TYPES and "nullable" not in sub.keywords:
        return TYPES[names]
    names = list(names) if isinstance(names, list | tuple) else [names]
    for name in names:
        if not isinstance(name, str) or name not in TYPES:
            raise malformed((sub.path, "type"), name, "one of " + ", ".join(TYPES))
    if _flag(sub, "nullable"):
        names.append("null")
    parts = [TYPES[name] for name in names]
    return Values(
        {key: value for part in parts for key, value in part.literals.items()},
        (ANY_NUMBER,) if "number" in names else TYPES["integer"].numbers * ("integer" in names),
        (ANY_STRING,) * ("string" in names),
        (ANY_ARRAY,) * ("array" in names),
        TYPES["object"].objects * ("object" in names),
    )


def _number(sub: Subschema, kind: str) -> NumberShape:
    steps: tuple[int | float, ...] = ()
    if "multipleOf" in sub.keywords:
        steps = (_finite(sub.raw["multipleOf"], (sub.path, "multipleOf")),)
        if steps[0] <= 0:
            raise malformed((sub.path, "multipleOf"), steps[0], "above 0")
    lower = tightest(*_bounds(sub, "minimum", "exclusiveMinimum"), 1)
    upper = tightest(*_bounds(sub, "maximum", "exclusiveMaximum"), -1)
    return NumberShape(kind, lower, upper, steps)


def _bounds(sub: Subschema, inclusive: str, exclusive: str) -> tuple[Bound | None, Bound | None]:
    strict = sub.raw.get(exclusive, False)  # Draft 4 has a flag where later drafts have a number.
    first = second = None
    if inclusive in sub.raw:
        first = Bound(_finite(sub.raw[inclusive], (sub.path, inclusive)), strict is True)
    if not isinstance(strict, bool):
        second = Bound(_finite(strict, (sub.path, exclusive)), True)
    return first, second


def _finite(value: object, path: PointerPath, expected: str = "a finite number") -> int | float:
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return int(value)
    raise malformed(path, value, expected)


def _spellings(member: object, path: PointerPath) -> tuple[Scalar, ...]:
    if member is None or isinstance(member, bool):
        return (member,)
    number = _finite(member, path, "a JSON value")
    if isinstance(number, float):
        return (number, int(number)) if number.is_integer() else (number,)
    exact = number.bit_length() < 1024 and float(number) == number
    return (number, float(number)) if exact else (number,)


def _count(sub: Subschema, keyword: str) -> int | None:
    if keyword not in sub.keywords:
        return None
    value = _finite(sub.raw[keyword], (sub.path, keyword), "a whole number, 0 or more")
    if value < 0 or value != int(value):
        raise malformed((sub.path, keyword), value, "a whole number, 0 or more")
    return int(value)


def _flag(sub: Subschema, keyword: str) -> bool:
    value = keyword in sub.keywords and sub.raw[keyword]
    if not isinstance(value, bool):
        raise malformed((sub.path, keyword), value, "true or false")
    return value


def _mapping(sub: Subschema, keyword: str) -> dict[str, Any]:
    if keyword not in sub.keywords:
        return {}
    mapping = sub.raw[keyword]
    if not isinstance(mapping, dict):
        raise malformed((sub.path, keyword), mapping, "an object")
    for name in mapping:
        if not isinstance(name, str):
            raise malformed((sub.path, keyword, name), name, "a key that is a string")
    return mapping


def _names(names: object, path: PointerPath) -> Sequence[str]:
    if not isinstance(names, list | tuple):
        raise malformed(path, names, "a list of key names")
    for i, name in enumerate(names):
        if not isinstance(name, str):
            raise malformed((path, i), name, "a key name in a string")
    return names
