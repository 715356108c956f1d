"""The names that programming languages and databases have for JSON's types."""

import re
from typing import Any

Schema = dict[str, Any]

JSON_TYPES = ("null", "boolean", "integer", "number", "string", "array", "object")

# In small letters, without spaces or underscores. A name with several JSON forms, such as
# "datetime" or "bytes", is not here.
_NAMES: tuple[tuple[Schema, str], ...] = (
    ({}, "any unknown mixed json jsonb typeunspecified"),
    ({"type": "null"}, "null none nonetype nil"),
    ({"type": "boolean"}, "boolean bool"),
    (
        {"type": "integer"},
        "integer int byte short long longlong biginteger bigint mediumint smallint tinyint serial "
        "bigserial int2 int4 int8 int16 int32 int64 i8 i16 i32 i64 isize",
    ),
    (
        {"type": "integer", "minimum": 0},
        "uint ulong ushort unsigned unsignedint uint8 uint16 uint32 uint64 u8 u16 u32 u64 usize",
    ),
    (
        {"type": "number"},
        "number num numeric float double doubleprecision real decimal bigdecimal float4 float8 "
        "float16 float32 float64 f32 f64",
    ),
    (
        {"type": "string"},
        "string str text char character nchar varchar varchar2 nvarchar charactervarying tinytext "
        "mediumtext longtext charsequence",
    ),
    ({"type": "string", "format": "uuid"}, "uuid guid"),
    (
        {"type": "array"},
        "array arr list tuple set frozenset sequence iterable collection arraylist linkedlist "
        "hashset treeset queue deque stack vector vec",
    ),
    (
        {"type": "object"},
        "object obj dict dictionary map mapping hashmap hashtable linkedhashmap treemap "
        "ordereddict defaultdict record struct",
    ),
)
_MEANINGS = {name: meaning for meaning, names in _NAMES for name in names.split()}
_MEANINGS[""] = {}
_LONGEST = 200  # Of a name with its arguments. That also bounds the recursion.
# A name, with or without its package, its arguments in any brackets, and a docstring's remark.
_GENERIC = re.compile(
    r"(?:(?:java\.\w+|typing|system|type)\.)?([\w ]*)(?:[\[<(](.*)[\]>)])?(?:, ?optional)?"
)


def type_schema(name: object) -> Schema | None:
    """Return the keywords that a value of "type" stands for, or None if its meaning is unknown.

    For example, "List[int]" is an array whose items are integers, and "any" has no keyword.
    """
    if name in JSON_TYPES:
        return {"type": name}
    if isinstance(name, list):
        return None if list in map(type, name) else _union(name)
    if not isinstance(name, str) or len(name) > _LONGEST:
        return None
    name = name.strip().lower()
    if len(options := _split(name, "|")) > 1:
        return _union(options) if all(options) else None
    name = f"list[{name[:-2]}]" if name.endswith("[]") else name
    if not (match := _GENERIC.fullmatch(name)):
        return None
    head, arguments = re.sub("[ _]", "", match[1]), _split(match[2], ",") if match[2] else []
    if head in ("optional", "union") and arguments:
        return _union(arguments + ["null"] * (head == "optional"))
    if head not in _MEANINGS or (arguments and not head):
        return None
    return _MEANINGS[head] | _applied(_MEANINGS[head].get("type"), arguments)


def _applied(kind: str | None, arguments: list[str]) -> Schema:
    """Return what the arguments of a generic type add. A class of the user's own adds nothing."""
    if kind == "string" and len(arguments) == 1 and arguments[0].isdecimal():
        return {"maxLength": int(arguments[0])}
    if kind == "array" and len(set(arguments) - {"..."}) == 1:
        keyword, inner = "items", type_schema(arguments[0])
    elif kind == "object" and len(arguments) == 2:
        keyword, inner = "additionalProperties", type_schema(arguments[1])
    else:
        return {}
    return {keyword: inner} if inner else {}


def _union(names: list[Any]) -> Schema | None:
    found = (type_schema("null" if name is None else name) for name in names)
    parts = [part for part in found if part is not None]
    if len(parts) < len(names):
        return None
    if {} in parts:
        return {}
    kinds = [k for p in parts for k in ([p["type"]] if p["type"] in JSON_TYPES else p["type"])]
    # A keyword of one part would bind any other part of its type too.
    are_apart = len({kind.replace("integer", "number") for kind in kinds}) == len(kinds)
    more = {key: each for part in parts for key, each in part.items()} if are_apart else {}
    return more | {"type": list(dict.fromkeys(kinds))}


def _split(text: str, separator: str) -> list[str]:
    """Split a text where `separator` stands outside all brackets."""
    parts, depth = [""], 0
    for char in text:
        depth += (char in "[<(") - (char in "]>)")
        if char == separator and not depth:
            parts.append("")
        else:
            parts[-1] += char
    return [part.strip() for part in parts]
