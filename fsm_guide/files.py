"""Constraint files as people save them. Keys are never reordered, and nothing is guessed."""

import codecs
import json
import math
import os
import re
import sys
import warnings
from pathlib import Path
from typing import Any

from fsm_guide.errors import ConstraintError, FsmGuideWarning, LimitError
from fsm_guide.limits import Allowance, Limits
from fsm_guide.schema.dialects import DEFAULT

FilePath = str | os.PathLike[str]  # "-" is standard input.


class _Malformed(Exception):
    """A fault in a file's text, before the file's name is attached."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        self.problem = problem
        self.line = line

    def located(self, path: FilePath) -> ConstraintError:
        line = "" if self.line is None else f", line {self.line}"
        return ConstraintError(f"{_name(path)}{line}: {self.problem}")


def read_text(path: FilePath, limits: Limits | None = None) -> str:
    """Return a file's text, from UTF-8, UTF-16 or UTF-32, with no BOM and with "\\n" line ends."""
    allowance = Allowance(limits)
    size = int(min(allowance.limits.max_input_bytes, sys.maxsize - 1))
    try:
        if path == "-":
            data = _read_up_to(sys.stdin.buffer, size)
        else:
            with open(path, "rb") as file:
                data = _read_up_to(file, size)
    except OSError as error:
        raise ConstraintError(f"Cannot read {_name(path)}: {error.strerror}.") from error
    if len(data) > size:
        raise allowance.exceeded("max_input_bytes", _name(path))
    try:
        return _decode(data)
    except _Malformed as fault:
        raise fault.located(path) from None


def read_regex(path: FilePath, limits: Limits | None = None) -> str:
    """Return the pattern in a file. The blank lines that follow it are not part of it."""
    text = read_text(path, limits)
    if not text.strip():
        raise _Malformed("the file is empty.").located(path)
    pattern = text[: (text + "\n").index("\n", len(text.rstrip()))]
    if pattern[-1].isspace() and pattern[-2] != "\\":
        warnings.warn(
            f"The regex in {_name(path)} ends in a space, so every output will too. Remove the "
            "space, or write it as [ ].",
            FsmGuideWarning,
            stacklevel=2,
        )
    return pattern


def read_grammar(path: FilePath, limits: Limits | None = None) -> str:
    """Return the Lark or GBNF text in a file, with exactly one line end after it."""
    grammar = read_text(path, limits).rstrip()
    if not grammar:
        raise _Malformed("the file is empty.").located(path)
    return grammar + "\n"


def read_schema(path: FilePath, limits: Limits | None = None) -> dict[str, Any] | bool:
    """Return the schema in a JSON or YAML file, out of any OpenAI-style wrapper."""
    text = read_text(path, limits)
    allowance = Allowance(limits)
    suffix = Path(path).suffix.lower()
    try:
        if not text.strip():
            raise _Malformed("the file is empty.")
        if suffix in (".yaml", ".yml") or not (".json" in suffix or text.lstrip()[0] in "{[/"):
            schema = _unwrap(_Yaml(allowance).parse(text))
        else:
            schema = _unwrap(_parse_json(text))
    except _Malformed as fault:
        raise fault.located(path) from None
    except RecursionError:
        raise LimitError(
            f"{_name(path)} is nested too deeply to read. Move inner schemas into $defs."
        ) from None
    if isinstance(schema, dict) and schema and DEFAULT.keywords.isdisjoint(schema):
        warnings.warn(
            f'{_name(path)} has no keyword such as "type" or "properties" at its top level, so '
            "it allows any JSON. Is it a schema?",
            FsmGuideWarning,
            stacklevel=2,
        )
    return schema


def _name(path: FilePath) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def _read_up_to(file: Any, size: int) -> bytes:
    """Read to the end, or until more than `size` bytes have come."""
    data = bytearray()
    while len(data) <= size and (chunk := file.read(2**20)):
        data += chunk
    return bytes(data)


def _decode(data: bytes) -> str:
    encoding = json.detect_encoding(data)  # By the BOM, or else by where the zero bytes are.
    if encoding == "utf-8-sig":
        encoding, data = "utf-8", data.removeprefix(codecs.BOM_UTF8)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        before = _unix_lines(data[: error.start].decode(encoding, errors="replace"))
        raise _Malformed(
            f"the byte 0x{data[error.start]:02X} is not valid {encoding.upper()}. Save the file "
            "as UTF-8.",
            before.count("\n") + 1,
        ) from None
    text = _unix_lines(text.lstrip("\ufeff").removesuffix("\x1a"))  # DOS ends files with 0x1A.
    if "\0" in text:
        raise _Malformed("a zero byte is not text. Save the file as UTF-8.", _line(text, "\0"))
    return text


def _unix_lines(text: str) -> str:
    return re.sub(r"\r+\n|\r", "\n", text) if "\r" in text else text


def _line(text: str, at: int | str) -> int:
    return text.count("\n", 0, text.index(at) if isinstance(at, str) else at) + 1


# JSON

_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|/\*[\s\S]*?(\*/|\Z))")
_TRAILING_COMMA = re.compile(rf"{_STRING}|[\[{{]\s*,|(,)(?=\s*[\]}}])")  # Not the one in [,].
_TOKEN = re.compile(rf"({_STRING})(\s*:)?|[{{}}]|(NaN|-?Infinity|-?\d[\d.eE+-]*)")
_JSON_HINTS = {
    "'": "JSON strings take double quotes",
    "\u201c\u201d\u2018\u2019": 'replace the curly quote with a straight one (")',
    "\u00a0": "replace the no-break space with a plain one",
    "#": "a comment starts with //; a YAML file's name ends in .yaml",
    "TFN": "JSON writes true, false and null in lower case",
    "`": "remove the Markdown fence",
}


def _parse_json(text: str) -> Any:
    """Parse JSON, which may have comments and trailing commas."""
    text = _TRAILING_COMMA.sub(_blank, _COMMENT.sub(_blank, text))
    try:
        return json.loads(
            text, object_pairs_hook=_unique_keys, parse_float=_finite, parse_constant=_finite
        )
    except json.JSONDecodeError as error:
        found = text[error.pos : error.pos + 1] or "\0"
        hint = next((hint for starts, hint in _JSON_HINTS.items() if found in starts), None)
        if "escape" in error.msg:
            hint = "a backslash in a JSON string is written twice"
        problem = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise _Malformed(f"{problem}: {hint}." if hint else f"{problem}.", error.lineno) from None
    except ValueError as error:
        raise _first_fault(text) or _Malformed(f"{error}.") from None


def _blank(match: re.Match[str]) -> str:
    """Replace group 1 with spaces, so that lines and columns stay where they are."""
    if match.lastindex is None or (match[1].startswith("/*") and not match[2]):
        return match[0]  # A string, or a comment that never ends.
    return re.sub(r"[^\n]", " ", match[0])


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return members


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number) or (number == 0 and re.match(r"[^eE]*[1-9]", text)):
        raise ValueError(f"{text[:40]} is not a number that a double can hold")
    return number


def _first_fault(text: str) -> _Malformed | None:
    """Find the line of what the parser's hooks refused, since they are told no position."""
    objects: list[set[str]] = []
    for token in _TOKEN.finditer(text):
        try:
            if token[0] == "{":
                objects.append(set())
            elif token[0] == "}":
                objects.pop()
            elif token[2]:
                if (key := json.loads(token[1])) in objects[-1]:
                    return _repeated(key, _line(text, token.start()))
                objects[-1].add(key)
            elif token[3]:
                (int if token[3].lstrip("-").isdigit() else _finite)(token[3])
        except ValueError as error:
            return _Malformed(f"{error}.", _line(text, token.start()))
    return None


def _repeated(key: str, line: int) -> _Malformed:
    return _Malformed(f"the key {key[:80]!r} is repeated. Keep one, or merge the two.", line)


# YAML

_PLAIN, _QUOTED = "plain", "tag:yaml.org,2002:str"
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_YAML_HINTS = {
    "\t": "indent with spaces, not tabs",
    "\u00a0": _JSON_HINTS["\u00a0"],
    "```": _JSON_HINTS["`"],
}
_OLD_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}
_NUMBER = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_AMBIGUOUS = re.compile(r"[-+]?(0[0-9]+|\.(inf|Inf|INF|nan|NaN|NAN))|0x[0-9a-fA-F]+|0o[0-7]+")
_DATA_KEYWORDS = frozenset({"const", "enum", "default", "example", "examples"})
_NAME_MAPS = frozenset({"properties", "patternProperties", "$defs", "definitions"})
_TEXT_KEYWORDS = frozenset({"type", "required", "pattern", "format", "title", "description"})
_FLAG_KEYWORDS = frozenset(
    {"additionalProperties", "additionalItems", "unevaluatedProperties", "unevaluatedItems"}
    | {"items", "uniqueItems", "exclusiveMinimum", "exclusiveMaximum", "nullable", "strict"}
)


class _Yaml:
    """Reads YAML 1.2, in which `no`, `12:30` and `2024-01-01` are strings.

    Keys are always strings. Where a keyword takes only text or only a flag, a bare word is read
    as that: `type: null`, `required: [200]`, `additionalProperties: no`.
    """

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._size = 0

    def parse(self, text: str) -> Any:
        import yaml

        allowance = self._allowance

        class Composer(yaml.BaseLoader):
            def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
                allowance.check_time("reading the YAML")
                return _PLAIN if kind is not yaml.ScalarNode or implicit[0] else _QUOTED

        try:
            return self._value(yaml.compose(text, Composer), None)
        except yaml.MarkedYAMLError as error:
            problem = ", ".join(filter(None, (error.context, error.problem)))
            line = error.problem_mark.line + 1 if error.problem_mark else None
            nearby = "\n".join(text.split("\n")[max((line or 0) - 2, 0) : line])
            hints = (hint for found, hint in _YAML_HINTS.items() if found in nearby)
            problem = ": ".join((problem, *hints))
            raise _Malformed(f"this is not valid YAML: {problem}.", line) from None
        except yaml.reader.ReaderError as error:
            problem = f"YAML takes the character U+{error.character:04X} only as an escape."
            raise _Malformed(problem, _line(text, error.position)) from None

    def _value(self, node: Any, keyword: str | None, is_data: bool = False) -> Any:
        """Convert a node that stands under `keyword`. With `is_data`, its keys are no keywords."""
        if node is None:
            raise _Malformed("the file holds only comments.")
        self._size += 1 + len(node.value)  # Aliases can make a small file stand for a huge one.
        if self._size > self._allowance.limits.max_input_bytes:
            raise self._allowance.exceeded("max_input_bytes", "the YAML with its aliases expanded")
        self._allowance.check_time("expanding the YAML's aliases")
        if node.tag not in (_PLAIN, _QUOTED):
            raise _Malformed(f"the tag {node.tag} has no meaning in JSON.", _line_of(node))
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
                raise _Malformed("a key must be a string.", _line_of(key_node))
            key = key_node.value if key_node.tag == _PLAIN else self._value(key_node, None)
            if key in written:
                raise _repeated(key, _line_of(key_node))
            written.add(key)
            if key == "<<" and key_node.tag == _PLAIN:
                merged = self._value(value_node, keyword, is_data)
                for other in merged if isinstance(merged, list) else [merged]:
                    if not isinstance(other, dict):
                        raise _Malformed("<< merges only mappings.", _line_of(key_node))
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
        raise _Malformed(f"{word[:40]} is ambiguous. Quote it, or write it in decimal.", line)
    if not _NUMBER.fullmatch(word):
        return word
    try:
        return int(word) if word.lstrip("+-").isdigit() else _finite(word)
    except ValueError as error:
        raise _Malformed(f"{error}.", line) from None


def _check_strings(node: Any, schema: dict[str, Any]) -> None:
    """Refuse `enum: [1.0, latest]` beside `type: string`, which would silently lose a member."""
    for key_node, value_node in node.value:
        if key_node.value == "enum" and value_node.id == "sequence":
            for item, member in zip(value_node.value, schema["enum"], strict=True):
                if isinstance(member, int | float):
                    raise _Malformed(
                        f"the type is string, but YAML does not read {item.value[:40]} as a "
                        "string. Quote it.",
                        _line_of(item),
                    )


# Wrappers

_WRAPPER_TYPES = ("json_schema", "function")
_WRAPPER_KEYS = (
    *("response_format", "text", "format", "json_schema", "tools", "function"),
    *("schema", "parameters", "input_schema", "inputSchema"),
)


def _unwrap(document: Any) -> dict[str, Any] | bool:
    """Take the schema out of a request, a `response_format` or a tool."""
    if isinstance(document, list) and document and all(map(_is_tool, document)):
        if len(document) > 1:
            raise _Malformed(f"it holds {len(document)} tools. Keep one in each file.")
        document = document[0]
    if isinstance(document, bool):
        return document
    if not isinstance(document, dict):
        shown = json.dumps(document)[:40]
        raise _Malformed(f"a schema is an object, true or false, but this is {shown}.")
    if document.get("type") == "json_object":
        return _unwrap(document.get("schema", {"type": "object"}))
    # A schema may have keys of these names too, so a wrapper must have no keyword of its own.
    keywords = DEFAULT.keywords.intersection(document)
    if document.get("type") in _WRAPPER_TYPES:
        keywords -= {"type"}
    if isinstance(document.get("format"), dict):
        keywords -= {"format"}
    if keywords or "$schema" in document:
        return document
    for key in _WRAPPER_KEYS:
        inner = document.get(key)
        if isinstance(inner, dict | bool) or (key == "tools" and isinstance(inner, list)):
            if key == "function" and isinstance(inner, dict):
                inner = inner | {"type": "function"}
            if key != "text" or (isinstance(inner, dict) and "format" in inner):
                return _unwrap(inner)
    if document.get("type") == "function":  # A tool with no parameters takes no arguments.
        return {"type": "object", "additionalProperties": False}
    return document


def _is_tool(entry: Any) -> bool:
    return isinstance(entry, dict) and ("function" in entry or "name" in entry)
