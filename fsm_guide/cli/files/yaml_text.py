"""Reads YAML into the data that the same schema would give in JSON."""

import re
from typing import Any

from fsm_guide.cli.files.json_text import JSON_HINTS, finite, repeated
from fsm_guide.cli.files.text import Malformed, line_at
from fsm_guide.limits import Quota

_PLAIN, _QUOTED = "plain", "tag:yaml.org,2002:str"
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_YAML_HINTS = {
    "\t": "indent with spaces, not tabs",
    "\u00a0": JSON_HINTS["\u00a0"],
    "```": JSON_HINTS["`"],
}
_OLD_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}
_NUMBER = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_AMBIGUOUS = re.compile(r"[-+]?(0[0-9]+|\.(inf|Inf|INF|nan|NaN|NAN))|0x[0-9a-fA-F]+|0o[0-7]+")
_DATA_KEYWORDS = frozenset({"const", "enum", "default", "example", "examples"})
_NAME_MAPS = frozenset(
    {"properties", "patternProperties", "$defs", "definitions"} | {"schemas", "responses"}
)
_TEXT_KEYWORDS = frozenset({"type", "required", "pattern", "format", "title", "description"})
_FLAG_KEYWORDS = frozenset(
    {"additionalProperties", "additionalItems", "unevaluatedProperties", "unevaluatedItems"}
    | {"items", "uniqueItems", "exclusiveMinimum", "exclusiveMaximum", "nullable", "strict"}
)


class YamlReader:
    """Reads YAML 1.2, in which `no`, `12:30` and `2024-01-01` are strings.

    Keys are always strings. Where a keyword takes only text or only a flag, a bare word is read
    as that: `type: null`, `required: [200]`, `additionalProperties: no`.
    """

    def __init__(self, quota: Quota) -> None:
        self._quota = quota
        self._size = 0

    def parse(self, text: str) -> Any:
        import yaml

        quota = self._quota

        class Composer(yaml.BaseLoader):
            def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
                quota.check_time("reading the YAML")
                return _PLAIN if kind is not yaml.ScalarNode or implicit[0] else _QUOTED

        try:
            return self._value(yaml.compose(text, Composer), None)
        except yaml.MarkedYAMLError as error:
            problem = ", ".join(filter(None, (error.context, error.problem)))
            line = error.problem_mark.line + 1 if error.problem_mark else None
            nearby = "\n".join(text.split("\n")[max((line or 0) - 2, 0) : line])
            hints = (hint for found, hint in _YAML_HINTS.items() if found in nearby)
            problem = ": ".join((problem, *hints))
            raise Malformed(f"this is not valid YAML: {problem}.", line) from None
        except yaml.reader.ReaderError as error:
            problem = f"YAML takes the character U+{error.character:04X} only as an escape."
            raise Malformed(problem, line_at(text, error.position)) from None

    def _value(self, node: Any, keyword: str | None, is_data: bool = False) -> Any:
        """Convert a node that stands under `keyword`. With `is_data`, it is not a schema."""
        if node is None:
            raise Malformed("the file holds only comments.")
        self._size += 1 + len(node.value)  # Aliases can make a small file stand for a huge one.
        if self._size > self._quota.limits.max_input_bytes:
            raise self._quota.exceeded("max_input_bytes", "the YAML with its aliases expanded")
        self._quota.check_time("expanding the YAML's aliases")
        if node.tag not in (_PLAIN, _QUOTED):
            raise Malformed(f"the tag {node.tag} has no meaning in JSON.", _line_of(node))
        if node.id == "sequence":
            names = "type" if keyword == "required" else keyword  # In a list, these are text too.
            return [self._value(item, names, is_data) for item in node.value]
        if node.id == "mapping":
            return self._mapping(node, keyword, is_data)
        if node.tag == _QUOTED:  # JSON's way to escape a character as two surrogates is YAML's too.
            return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        return _bare_word(node.value, None if is_data else keyword, _line_of(node))

    def _mapping(self, node: Any, keyword: str | None, is_data: bool) -> dict[str, Any]:
        members: dict[str, Any] = {}
        written = set()
        for key_node, value_node in node.value:
            if key_node.id != "scalar":
                raise Malformed("a key must be a string.", _line_of(key_node))
            key = key_node.value if key_node.tag == _PLAIN else self._value(key_node, None)
            if key in written:
                raise repeated(key, _line_of(key_node))
            written.add(key)
            if key == "<<" and key_node.tag == _PLAIN:
                merged = self._value(value_node, keyword, is_data)
                for other in merged if isinstance(merged, list) else [merged]:
                    if not isinstance(other, dict):
                        raise Malformed("<< merges only mappings.", _line_of(key_node))
                    members |= {name: other[name] for name in other if name not in members}
            elif keyword in _NAME_MAPS:
                members[key] = self._value(value_node, None, is_data)
            else:
                members[key] = self._value(value_node, key, is_data or key in _DATA_KEYWORDS)
        if not is_data and members.get("type") == "string":
            _check_strings(node, members)
        return members


def _line_of(node: Any) -> int:
    return int(node.start_mark.line) + 1


def _bare_word(word: str, keyword: str | None, line: int) -> Any:
    if keyword in _TEXT_KEYWORDS and word and not (keyword == "required" and word in _WORDS):
        return word
    if keyword in _FLAG_KEYWORDS and word.lower() in _OLD_BOOLEANS:
        return _OLD_BOOLEANS[word.lower()]
    if word in _WORDS:
        return _WORDS[word]
    if _AMBIGUOUS.fullmatch(word):
        raise Malformed(f"{word[:40]} is ambiguous. Quote it, or write it in decimal.", line)
    if not _NUMBER.fullmatch(word):
        return word
    try:
        return int(word) if word.lstrip("+-").isdigit() else finite(word)
    except ValueError as error:
        raise Malformed(f"{error}.", line) from None


def _check_strings(node: Any, schema: dict[str, Any]) -> None:
    """Refuse `enum: [1.0, latest]` beside `type: string`, which would silently lose a member."""
    for key_node, value_node in node.value:
        if key_node.value == "enum" and value_node.id == "sequence":
            for item, member in zip(value_node.value, schema["enum"], strict=True):
                if isinstance(member, int | float):
                    raise Malformed(
                        f"the type is string, but YAML does not read {item.value[:40]} as a "
                        "string. Quote it.",
                        _line_of(item),
                    )
