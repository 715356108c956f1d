"""What Pydantic asks of a string beyond what its own schema says."""

from __future__ import annotations

import re
from typing import Any

from fsm_guide.errors import ConstraintError
from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import subtract
from fsm_guide.regex.patterns import SEARCHES, ecma_search
from fsm_guide.schema.dialects import IN_WORDS, PATTERN_SYNTAX, QUOTE_OF, WAIVER

Schema = dict[str, Any]

_FLAGS = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
_ANY_CHAR = re.compile(r"\[\\(?:s\\S|S\\s|d\\D|D\\d|w\\W|W\\w)\]")
_ITEM = re.compile(r"\[\^?\]?(?:[^\\\]]|\\.)*\]|\\.|\(\?(?:<?!|[ims]*[aux])", re.DOTALL)
_FOREIGN_ESCAPE = re.compile(r"\\(?:[ABDNPSUWZabpswz]|x\{)")
_TRIMMED = r"^(?:[^\s\x85](?:[\s\S]*[^\s\x85])?)?$"


def any_case(word: str) -> str:
    """Return a pattern for a word of small ASCII letters, in any case."""
    return "".join(f"[{char}{char.upper()}]" for char in word)


# As the email-validator package has it: no quotes, a dotted domain, and no name that is reserved.
_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_LABEL = r"(?![^.]{2}--)[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_RESERVED = "|".join(map(any_case, ("arpa", "invalid", "local", "localhost", "onion", "test")))
EMAIL = (
    rf"^(?=[^@]{{1,64}}@){_ATOM}(?:\.{_ATOM})*@(?:{_LABEL}\.)+(?!(?:{_RESERVED})$){_LABEL}"
    r"(?<=[A-Za-z])$"
)


def string(pattern: str, in_words: str) -> Schema:
    # The pattern stands for a format, and the lint asks for no way out of those.
    return {"type": "string", "pattern": pattern, IN_WORDS: in_words, WAIVER: ["forced-pattern"]}


def both(schema: Schema, more: Schema) -> Schema:
    """Return a schema with the keywords of both."""
    clash = any(schema.get(name, value) != value for name, value in more.items())
    if clash or not {"pattern", QUOTE_OF}.isdisjoint(schema.keys() & more.keys()):
        return schema | {"allOf": [*schema.get("allOf", ()), more]}
    return schema | more


def tightened(found: Schema, core: Any, config: Any) -> Schema:
    """Add to Pydantic's schema of a `str` what its core schema and its model's config ask for."""
    if pattern := core.get("pattern"):
        is_python = core.get("regex_engine", config.regex_engine) == "python-re"
        if isinstance(pattern, re.Pattern):
            given = pattern.flags & ~re.compile(pattern.pattern).flags
            flags = "".join(letter for letter, flag in _FLAGS.items() if given & flag)
            found["pattern"], is_python = f"(?{flags})" * bool(flags) + pattern.pattern, True
        if _reads_otherwise(found["pattern"]):
            found[PATTERN_SYNTAX] = "python" if is_python else "rust"
    strips = core.get("strip_whitespace", config.str_strip_whitespace)
    if strips and (found.get("minLength") or pattern) and _may_be_padded(found):
        found = both(found, string(_TRIMMED, "without spaces around it"))
    return both(found, ascii_only()) if core.get("ascii_only") else found


def ascii_only() -> Schema:
    return string(r"^[\x00-\x7f]*$", "in ASCII")


def _may_be_padded(schema: Schema) -> bool:
    """Return whether a string that fits `schema` may begin or end with white space."""
    quota, syntax = Quota(), schema.get(PATTERN_SYNTAX, "ecma")
    try:
        language = SEARCHES[syntax](schema.get("pattern", ""), quota)[0]
    except ConstraintError:  # Compiling it will say why.
        return True
    return not subtract(language, ecma_search(_TRIMMED, quota), quota).is_empty


def _reads_otherwise(pattern: str) -> bool:
    r"""Return whether ECMA-262's reading of a pattern will not do for Pydantic's.

    It does for `\d` and ".", where it only leaves out other scripts' digits and rare line ends.
    Such patterns need no keyword of ours, so any other reader of the schema understands them.
    """
    items = _ITEM.findall(_ANY_CHAR.sub("", pattern))
    is_negating = any(item.endswith("!") and item[0] == "(" for item in items)
    for item in items:
        escapes = re.findall(r"\\x\{|\\.", item)
        if any(map(_FOREIGN_ESCAPE.match, escapes)) or item in (r"\<", r"\>"):
            return True
        if r"\d" in escapes and (is_negating or item.startswith("[^")):
            return True
        if item[0] == "(" and not item.endswith("!"):
            return True
        if item[0] == "[" and re.search(r"^\^?\]|\[|&&|--|~~", re.sub(r"\\.", "_", item[1:])):
            return True
    return False
