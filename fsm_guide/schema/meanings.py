"""What a misspelt keyword, or a value of the wrong form, stands for. See `sloppy.py`."""

import json
import re
from typing import Any

from fsm_guide.schema import dialects
from fsm_guide.schema.dialects import DEPENDENCIES, ORDERING, REFERENCES, Dialect
from fsm_guide.schema.type_names import JSON_TYPES, type_schema

# Each kind of value: its Python types, and the keywords that take it.
_TABLE: dict[str, tuple[Any, str]] = {
    "type": (str | list, "type"),
    "data": (object, "const"),
    "list": (list, "enum"),
    "names": (list, f"required {ORDERING}"),
    "flag": (bool, "nullable uniqueItems"),
    "bound": (int | float, "exclusiveMinimum exclusiveMaximum"),
    "number": (
        int | float,
        "minimum maximum multipleOf minLength maxLength minItems maxItems minContains maxContains "
        "minProperties maxProperties",
    ),
    "text": (
        str,
        f"$ref pattern format description {dialects.QUOTE_OF} {dialects.QUOTE_UNIT} "
        f"{dialects.QUOTE_WHITESPACE} {dialects.PATTERN_SYNTAX}",
    ),
    "schema": (
        dict | bool,
        "items additionalItems contains unevaluatedItems additionalProperties propertyNames "
        "unevaluatedProperties not if then else",
    ),
    "schemas": (list, "prefixItems allOf anyOf oneOf"),
    "map": (dict, f"properties patternProperties $defs definitions {' '.join(DEPENDENCIES)}"),
}
KINDS = {keyword: kind for kind, (_, keywords) in _TABLE.items() for keyword in keywords.split()}
_KEYWORDS = REFERENCES.union(KINDS, {"$schema"})

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,40})(?:\.[0-9]{1,40})?(?:[eE][+-]?[0-9]{1,2})?")
_BOOLEANS = {"true": True, "false": False}
_JSON_TYPE = f'"(?:{"|".join(JSON_TYPES)})"'
# In compact JSON, these find every value that may be a slip. Each opens with a literal, for speed.
_ODD_VALUES = (
    re.compile(rf'"type":(?!{_JSON_TYPE}|\{{|\[(?:{_JSON_TYPE},?)*\])'),
    re.compile(
        r'":"(?:[-0-9](?<=(?:mum|gth|ems|ies|ins|eOf)":".)|(?<!"default":")(?i:true|false)")'
    ),
    re.compile(r':null(?<!"default":null)(?<!"const":null)'),
    re.compile(r'"required":(?:[tf]|\{\})'),
    re.compile(r'\[\](?<!"required":\[\])(?<!"default":\[\])'),
)


def _letters(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "").replace(" ", "")


_SPELLINGS = {_letters(keyword): keyword for keyword in KINDS} | {"ref": "$ref", "defs": "$defs"}


def may_have_slips(text: str, keys: set[str]) -> bool:
    """Return False only if a compact JSON text, whose objects have these keys, has no slip."""
    others = _letters("\n".join([key for key in keys - _KEYWORDS if key[:1] != "_"])).split("\n")
    has_odd_keys = ORDERING in keys or not _SPELLINGS.keys().isdisjoint(others)
    return has_odd_keys or any(pattern.search(text) for pattern in _ODD_VALUES)


def keyword_meant(key: str) -> str | None:
    """Return the keyword that `key` is, or that it spells in another case or with underscores."""
    if key in _KEYWORDS:
        return key
    return None if key.startswith("_") else _SPELLINGS.get(_letters(key))


def value_meant(keyword: str, value: Any, schema: dict[str, Any], dialect: Dialect) -> Any:
    """Return what a keyword's value in `schema` stands for. Sub-schemas keep their identity."""
    kind = KINDS.get(keyword)
    if kind == "type":
        typed = type_schema(value)
        is_clean = isinstance(value, list) and all(name in JSON_TYPES for name in value)
        return value if typed is None or is_clean else typed.get("type", list(JSON_TYPES))
    if isinstance(value, str):
        if kind in ("number", "bound") and _NUMBER.fullmatch(value):
            return json.loads(value)
        takes_flag = kind in ("flag", "bound", "schema") or keyword == "required"
        return _BOOLEANS.get(value.lower(), value) if takes_flag else value
    # PHP writes an empty object as [], and Lua an empty list as {}.
    if keyword == "items" and value == []:
        is_tuple = "additionalItems" in dialect.keywords and "prefixItems" not in schema
        return value if is_tuple else {}
    if (kind in ("schema", "map") and value == []) or (kind == "names" and value == {}):
        return [] if kind == "names" else {}
    if kind in ("schema", "schemas") and isinstance(value, list):
        return [{} if each == [] else each for each in value]
    if kind == "map" and isinstance(value, dict) and keyword not in DEPENDENCIES[:2]:
        return {name: {} if each == [] else each for name, each in value.items()}
    return value


def fits(keyword: str, value: Any) -> bool:
    """Return whether a value has the form that a keyword takes."""
    kind = KINDS[keyword]
    if isinstance(value, bool):
        return kind in ("data", "flag", "bound", "schema") or keyword == "required"
    if kind == "type":
        return type_schema(value) is not None
    kind = "schemas" if keyword == "items" and isinstance(value, list) else kind
    if not isinstance(value, _TABLE[kind][0]):
        return False
    if kind == "names":
        return all(isinstance(each, str) for each in value)
    members = value.values() if kind == "map" else value if kind == "schemas" else ()
    inner = dict | bool | list if keyword in DEPENDENCIES else dict | bool
    return all(isinstance(each, inner) for each in members)
