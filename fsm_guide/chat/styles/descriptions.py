"""What each style looks like. The builder and the reader both work from these descriptions."""

import html
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

GAP = "$gap"  # Nothing, a space or a newline.


class Keys(NamedTuple):
    write: Callable[[str], str]
    read: Callable[[str], str]


def _entities(characters: str) -> Keys:
    table = {ord(each): html.escape(each) for each in characters}
    return Keys(lambda key: key.translate(table), html.unescape)


PLAIN_KEYS = Keys(str, str)


@dataclass(frozen=True)
class Layout:
    """An object or an array. A `member` holds `$value`, and perhaps `$key` and `$type`."""

    member: str
    opening: str = ""
    separator: str = ""
    closing: str = ""
    keys: Keys = PLAIN_KEYS
    names: str = ""  # A pattern for keys that are not declared, if it is not `extra_key`'s own.

    @property
    def extra_key(self) -> str:
        """The pattern of a key that is not declared; "" if there can be none."""
        if self.trailer:  # No automaton can make the two copies of a free key agree.
            return ""
        marks = '"<>{}' + self.separator[:1] + self.middle[:1] + "&" * (self.keys is not PLAIN_KEYS)
        return self.names or r"[^\x00-\x20{0}][^\x00-\x1f{0}]*".format(re.escape(marks))

    @property
    def lead(self) -> str:
        """What comes before the key."""
        return self.member.partition("$key")[0] if "$key" in self.member else ""

    @property
    def middle(self) -> str:
        """What comes between the key and the value."""
        return self.member.partition("$value")[0].rpartition("$key")[2]

    @property
    def closer(self) -> str:
        """What comes after the value, up to where the key is repeated."""
        return self.member.partition("$value")[2].partition("$key")[0]

    @property
    def trailer(self) -> str:
        """The rest, from that `$key` on."""
        return self.member.partition("$value")[2].removeprefix(self.closer)


@dataclass(frozen=True, eq=False)
class Style:
    arguments: Layout
    objects: Layout | None = None  # Without these two, what is nested is JSON.
    arrays: Layout | None = None
    types: Mapping[str, str] = field(default_factory=dict)  # The `$type` of each JSON type.
    quote: str = ""  # Around a string. Without one, a string runs up to its member's closer.
    escapes: bool = False  # Whether every value is JSON, but for its `words`.
    frame: str = ""  # May stand on each side of a string, and is then no part of it.
    padding: str = GAP  # On each side of any other value.
    words: tuple[str, str, str] = ("null", "true", "false")
    reserved: str = ""  # No string holds this. By default it is what would end the string.

    @property
    def banned(self) -> tuple[str, ...]:
        return () if self.escapes else (self.reserved or self.quote or self.arguments.closer,)


def _markup(member: str, keys: Keys = PLAIN_KEYS) -> Layout:
    return Layout(GAP + member, closing=GAP, keys=keys)


def _marks(string: str, scalar: str, array: str, mapping: str) -> dict[str, str]:
    scalars = dict.fromkeys(("null", "boolean", "number"), scalar)
    return {"string": string, "array": array, "object": mapping, **scalars}


def _dsml(name: str) -> Style:
    member = _markup(f'<｜DSML｜{name} name="$key" string="$type">$value</｜DSML｜{name}>')
    return Style(member, types=_marks("true", "false", "false", "false"))


_KIMI = '<|open|>argument key="$key" type="$type"<|sep|>$value<|close|>argument<|sep|>'
_COHERE = _markup('<cofl:value name="$key" type="$type">$value</cofl:value>', _entities('&"<>'))
_M3 = "]<]minimax[>["
_M3_OBJECT = _markup(f"{_M3}<$key>$value{_M3}</$key>")
_BRACES = Layout("$key:$value", "{", ",", "}")
_GEMMA = Style(_BRACES, _BRACES, Layout("$value", "[", ",", "]"), quote='<|"|>', padding="")

STYLES = {
    "qwen_xml": Style(_markup("<parameter=$key>$value</parameter>"), frame="\n"),
    "minimax_xml": Style(_markup('<parameter name="$key">$value</parameter>')),
    "deepseek_xml": _dsml("parameter"),
    "deepseek_v4_1_xml": _dsml(" parameter"),
    "glm_xml": Style(_markup("<arg_key>$key</arg_key>$gap<arg_value>$value</arg_value>")),
    "kimi_k3_xml": Style(
        _markup(_KIMI, _entities('&"')), types={kind: kind for kind in _marks("", "", "", "")}
    ),
    "cohere_xml": Style(
        _COHERE,
        _COHERE,
        Layout('<cofl:value type="$type">$value</cofl:value>'),
        _marks("raw", "json", "list", "dict"),
    ),
    "minimax_m3_xml": Style(
        _M3_OBJECT, _M3_OBJECT, _markup(f"{_M3}<item>$value{_M3}</item>"), padding="", reserved=_M3
    ),
    "gemma": _GEMMA,
    "function_gemma": replace(_GEMMA, quote="<escape>"),
    "python": Style(
        Layout("$key=$value", separator=",$gap", names="[A-Za-z_][A-Za-z0-9_]*"),
        quote='"',
        escapes=True,
        padding="",
        words=("None", "True", "False"),
    ),
}
