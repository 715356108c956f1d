"""The string formats of JSON Schema, as regular languages.

Validators disagree at the edges of most formats. A format's language here holds only strings
that both its RFC and the `jsonschema` package accept; its superset holds all that either does.
"""

import functools
from typing import NamedTuple

from fsm_guide.errors import UsageError
from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import subtract
from fsm_guide.regex.dfa import CharDfa
from fsm_guide.regex.patterns import python_regex


class _Format(NamedTuple):
    pattern: str
    superset: str  # Read with (?s). The checkers that end on "$" let a final newline through.
    max_length: int | None = None
    but_not: str | None = None


def _any_of(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


# RFC 3339. Year 0 and leap seconds are left out, since Python's dates have neither.
_YEAR = _any_of(r"[1-9]\d{3}", r"0[1-9]\d\d", r"00[1-9]\d", "000[1-9]")
_FOURTH = _any_of("0[48]", "[2468][048]", "[13579][26]")
_MONTH_AND_DAY = _any_of(
    r"(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])",
    "(?:0[13-9]|1[0-2])-(?:29|30)",
    "(?:0[13578]|1[02])-31",
)
_DATE = _any_of(f"{_YEAR}-{_MONTH_AND_DAY}", rf"(?:\d\d{_FOURTH}|{_FOURTH}00)-02-29")
_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d"
_TIME = rf"{_CLOCK}:[0-5]\d(?:\.\d{{1,15}})?(?:[Zz]|[+-]{_CLOCK})"
_ANY_DATE = r"\d{4}-\d\d-\d\d"
_ANY_TIME = r"\d\d:\d\d:\d\d(?:\.\d+)?(?:[Zz]|[+-]\d\d:\d\d)\n?"
_DAYS = _any_of(r"\d+D", r"\d+M(?:\d+D)?", r"\d+Y(?:\d+M(?:\d+D)?)?")
_SECONDS = "T" + _any_of(r"\d+S", r"\d+M(?:\d+S)?", r"\d+H(?:\d+M(?:\d+S)?)?")
_DURATION = "P" + _any_of(f"{_DAYS}(?:{_SECONDS})?", _SECONDS, r"\d+W")

_HEX = "[0-9A-Fa-f]"
_OCTET = _any_of(r"25[0-5]", r"2[0-4]\d", r"1\d\d", r"[1-9]?\d")
_IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"


def _ipv6(groups: int, end: str = "") -> str:
    """Return `groups` groups and then `end`, where "::" may stand for one group or more."""
    group = f"{_HEX}{{1,4}}"

    def tail(most: int) -> str:
        if end:
            return f"(?:{group}:){{0,{most}}}{end}"
        return f"(?:{group}(?::{group}){{0,{most - 1}}})?" if most else ""

    def head(count: int) -> str:
        return ":".join([group] * count)

    short = [f"{head(count)}::{tail(groups - 1 - count)}" for count in range(groups)]
    return _any_of(head(groups) + (end and f":{end}"), *short)


# Whether an "xn--" label is valid Punycode is beyond an automaton, so there are none.
_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_HOSTNAME = rf"{_LABEL}(?:\.{_LABEL})*"
_PUNYCODE = r"(?:.*\.)?[Xx][Nn]--.*"
_RESERVED_LABEL = r"(?:.*\.)?[^.][^.]--.*"
_ANY_HOSTNAME = r"[^\x00-\t\x0b-,/:-@\[-`{-\x7f]+"

# RFC 5321, section 4.1.2, without IPv6 literals: they would be nine states in ten.
_WORD = r"[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_LOCAL_PART = _any_of(rf"{_ATOM}(?:\.{_ATOM})*", r'"(?:[ !#-\[\]-~]|\\[ -~])+"')
_EMAIL = _LOCAL_PART + "@" + _any_of(rf"{_WORD}(?:\.{_WORD})*", rf"\[{_IPV4}\]")

# RFC 3986 and RFC 3987.
_PERCENT = f"%{_HEX}{_HEX}"
_SCHEME = "[A-Za-z][A-Za-z0-9+.-]*:"
_UCS = r"\u00a0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef\U000e1000-\U000efffd" + "".join(
    rf"\U{plane:04x}0000-\U{plane:04x}fffd" for plane in range(1, 14)
)
_PRIVATE = r"\ue000-\uf8ff\U000f0000-\U000ffffd\U00100000-\U0010fffd"
_ANY_REFERENCE = r'[^\x00-\t\x0b- "<>\\^`{|}]*'


def _uri(*, international: bool, reference: bool) -> str:
    def char(more: str = "") -> str:
        return rf"(?:[A-Za-z0-9._~!$&'()*+,;=\-{more}{_UCS * international}]|{_PERCENT})"

    authority = rf"//(?:{char(':')}*@)?(?:\[{_ipv6(8)}\]|{char()}*)(?::\d*)?"
    segments = f"(?:/{char(':@')}*)*"
    rooted = _any_of(authority + segments, f"/(?:{char(':@')}+{segments})?", "")
    forms = [_SCHEME + _any_of(rooted, f"{char(':@')}+{segments}")]
    if reference:
        forms += [rooted, f"{char('@')}+{segments}"]
    query = char(":@/?" + _PRIVATE * international)
    return rf"{_any_of(*forms)}(?:\?{query}*)?(?:#{char(':@/?')}*)?"


# RFC 6570. Checkers refuse prefixes of four digits.
_VARIABLE = rf"\w(?:\.?(?:\w|{_PERCENT}))*(?::[1-9]\d{{0,2}}|\*)?"
_TEMPLATE_PART = _any_of(
    rf"[!#$&(-;=?-\[\]_a-z~{_UCS}{_PRIVATE}]",
    _PERCENT,
    rf"\{{[+#./;?&]?{_VARIABLE}(?:,{_VARIABLE})*\}}",
)

# RFC 6901. Checkers refuse a count of levels with a digit after a zero.
_POINTER = "(?:/(?:[^~]|~[01])*)?"
_RELATIVE_POINTER = f"(?:0|[1-9]{{1,6}}0?)(?:#|{_POINTER})"


def _regex(depth: int) -> str:
    """Return regexes that Python and ECMA-262 both take, with groups nested `depth` deep."""
    escape = r"\\[dDsSwWfnrtv^$\\.*+?()\[\]{}|/]"
    span = _any_of("a-[a-z]", "A-[A-Z]", "0-[0-9]", "1-[1-9]")
    first = _any_of(r"[^\x00-\x1f\\\[\]\-^]", escape, r"\\-", span)
    members = rf"\[\^?-?{first}(?:{first}|\^)*-?\]"
    atoms = [r"[^\x00-\x1f^$\\*+?()\[\]{}|]", escape, members]
    if depth:
        atoms.append(rf"\((?:\?:)?{_regex(depth - 1)}\)")
    ordered = [rf"{low},(?:[{low}-9]|[1-9]\d\d?)" for low in range(10)]
    counts = _any_of(r"(?:0|[1-9]\d{0,2}),?", *ordered)
    repeat = rf"(?:[*+?]|\{{{counts}\}})\??"
    return rf"(?:{_any_of(*atoms)}(?:{repeat})?|[$^|]|\\[bB])*"


_FORMATS = {
    "date": _Format(_DATE, _ANY_DATE),
    "time": _Format(_TIME, _ANY_TIME),
    "date-time": _Format(f"{_DATE}[Tt]{_TIME}", f"{_ANY_DATE}[Tt ]{_ANY_TIME}"),
    "duration": _Format(_DURATION, "[+-]?[Pp].*", 64),
    "email": _Format(_EMAIL, ".*@.*", 254),
    "idn-email": _Format(_EMAIL, ".*@.*", 254),
    "hostname": _Format(_HOSTNAME, _ANY_HOSTNAME, 253, _PUNYCODE),
    "idn-hostname": _Format(_HOSTNAME, _ANY_HOSTNAME, 253, _RESERVED_LABEL),
    "ipv4": _Format(_IPV4, r"\d{1,3}(?:\.\d{1,3}){3}"),
    "ipv6": _Format(_any_of(_ipv6(8), _ipv6(6, _IPV4)), rf"{_HEX}*:(?:{_HEX}|[:.])+"),
    "uuid": _Format(f"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}", ".{8}(?:-.{4}){3}-.*"),
    "uri": _Format(_uri(international=False, reference=False), _SCHEME + _ANY_REFERENCE),
    "uri-reference": _Format(_uri(international=False, reference=True), _ANY_REFERENCE),
    "iri": _Format(_uri(international=True, reference=False), _SCHEME + _ANY_REFERENCE),
    "iri-reference": _Format(_uri(international=True, reference=True), _ANY_REFERENCE),
    "uri-template": _Format(f"{_TEMPLATE_PART}*", r"(?:[^{}]|\{[^}]*\})*"),
    "json-pointer": _Format(_POINTER, _POINTER),
    "relative-json-pointer": _Format(_RELATIVE_POINTER, r"[^\x00-/:-\x7f].*"),
    "regex": _Format(_regex(2), "(?:[^)*+?].*)?"),
}

FORMATS: frozenset[str] = frozenset(_FORMATS)
"""Every format that drafts 4 to 2020-12 define. Any other name is an annotation."""


@functools.cache
def format_language(name: str) -> tuple[CharDfa, int | None]:
    """Return an automaton, and a limit on the length, that together take only valid strings."""
    known, quota = _known(name), Quota()
    language = python_regex(known.pattern, quota)
    if known.but_not:
        language = subtract(language, python_regex(known.but_not, quota), quota)
    return language, known.max_length


@functools.cache
def format_superset(name: str) -> CharDfa:
    """Return an automaton that takes every valid string: what it rejects is surely invalid."""
    return python_regex(f"(?s){_known(name).superset}", Quota())


def _known(name: str) -> _Format:
    if name not in _FORMATS:
        raise UsageError(f"{name!r} is no known format. Use one of {', '.join(sorted(FORMATS))}.")
    return _FORMATS[name]
