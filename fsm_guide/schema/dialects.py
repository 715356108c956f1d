"""The drafts of JSON Schema, and the keywords that each one gives a meaning."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, eq=False)
class Dialect:
    uri: str  # Of its metaschema.
    keywords: frozenset[str]  # Those that constrain a value; any other is an annotation.
    id_keyword: str = "$id"
    ref_hides_siblings: bool = False
    strict_integers: bool = False  # Whether 1.0 fails `"type": "integer"`.
    contains_evaluates: bool = False  # Whether `unevaluatedItems` skips what `contains` matched.


NUMBER_KEYWORDS = frozenset(
    {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
)
QUOTE_OF = "x-substring-of"  # The string is a quote from this document; true if that comes later.
QUOTE_UNIT = "x-substring-unit"  # These two are the options of `Substring`.
QUOTE_WHITESPACE = "x-substring-whitespace"
PATTERN_SYNTAX = "x-pattern-syntax"  # How to read the `pattern` beside it.
STRING_KEYWORDS = frozenset(
    {"minLength", "maxLength", "pattern", "format", PATTERN_SYNTAX}
    | {QUOTE_OF, QUOTE_UNIT, QUOTE_WHITESPACE}
)
ARRAY_KEYWORDS = frozenset(
    {"items", "prefixItems", "additionalItems", "minItems", "maxItems", "uniqueItems"}
    | {"contains", "minContains", "maxContains"}
)
OBJECT_KEYWORDS = frozenset(
    {"properties", "patternProperties", "additionalProperties", "propertyNames"}
    | {"required", "minProperties", "maxProperties"}
)
REFERENCES = frozenset({"$ref", "$dynamicRef", "$recursiveRef"})
ORDER_KEYS = REFERENCES | {"properties", "allOf"}  # An object's keys come in the order of these.
IN_WORDS = "x-pattern-in-words"  # An annotation: what a prompt says in place of the `pattern`.
WAIVER = "x-lint-ignore"  # An annotation: the rules of the lint that do not apply here.
EXACT_KEYWORDS = "x-exact-keywords"  # At the root: a misspelt keyword is only an annotation.
GUIDANCE = "x-guidance"  # At the root: llguidance's options for the layout.
ORDERING = "propertyOrdering"  # Gemini's list of the keys of `properties`, in their order.
DEFINITIONS = ("$defs", "definitions")
DEPENDENCIES = ("dependencies", "dependentRequired", "dependentSchemas")
UNEVALUATED = frozenset({"unevaluatedItems", "unevaluatedProperties"})
LOGIC_KEYWORDS = REFERENCES.union({"allOf", "anyOf", "oneOf", "not", "if"}, DEPENDENCIES)
# A keyword, and the one that must stand beside it if it is to have any effect.
NEEDS = {
    "then": "if",
    "else": "if",
    "minContains": "contains",
    "maxContains": "contains",
    "nullable": "type",
    PATTERN_SYNTAX: "pattern",
    QUOTE_UNIT: QUOTE_OF,
    QUOTE_WHITESPACE: QUOTE_OF,
}

_ALL = frozenset({"type", "nullable", "enum", "const"}).union(
    NUMBER_KEYWORDS, STRING_KEYWORDS, ARRAY_KEYWORDS, OBJECT_KEYWORDS, LOGIC_KEYWORDS, UNEVALUATED
)
# Their metaschemas still describe `dependencies`.
_2020 = _ALL - {"nullable", "additionalItems", "$recursiveRef"}
_2019 = _ALL - {"nullable", "prefixItems", "$dynamicRef"}
_7 = _2019.difference(
    {"$recursiveRef", "minContains", "maxContains", "dependentRequired", "dependentSchemas"},
    UNEVALUATED,
)
_6 = _7 - {"if"}
_4 = _6 - {"const", "contains", "propertyNames"}

DRAFT_4 = Dialect(
    "http://json-schema.org/draft-04/schema",
    _4,
    id_keyword="id",
    ref_hides_siblings=True,
    strict_integers=True,
)
DRAFT_6 = Dialect("http://json-schema.org/draft-06/schema", _6, ref_hides_siblings=True)
DRAFT_7 = Dialect("http://json-schema.org/draft-07/schema", _7, ref_hides_siblings=True)
DRAFT_2019 = Dialect("https://json-schema.org/draft/2019-09/schema", _2019)
DRAFT_2020 = Dialect("https://json-schema.org/draft/2020-12/schema", _2020, contains_evaluates=True)
# Where a schema names no draft: 2020-12, the older drafts' keywords and OpenAPI's `nullable`.
DEFAULT = Dialect(DRAFT_2020.uri, _ALL, contains_evaluates=True)

_BY_ADDRESS: dict[str, Dialect | None] = {
    dialect.uri.partition("://")[2]: dialect
    for dialect in (DRAFT_4, DRAFT_6, DRAFT_7, DRAFT_2019, DRAFT_2020)
} | {f"json-schema.org/draft-0{number}/schema": None for number in range(4)}


def dialect_named(uri: str) -> Dialect | None:
    """Return the dialect that a `$schema` selects, or None for a draft older than 4."""
    address = uri.partition("://")[2].rstrip("#/").replace("hyper-schema", "schema")
    return _BY_ADDRESS.get(address, DEFAULT)
