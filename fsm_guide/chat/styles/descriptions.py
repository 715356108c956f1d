"""What each style looks like. The builder and the reader both work from these descriptions."""

import html
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from fsm_guide.errors import UsageError
from fsm_guide.schema.json.scalars import WORDS

GAP = "$gap"  # Nothing, a space or a newline.
PYTHON_WORDS = ("None", "True", "False")
ALL_WORDS = (*WORDS, *PYTHON_WORDS)
MEANINGS = dict(zip(ALL_WORDS, WORDS * 2, strict=True))
KINDS = ("string", "number", "boolean", "null", "array", "object")
_IN_JSON = re.compile(r"[\w\s\[\]{}:,.+-]*")  # What JSON holds outside its strings.


@dataclass(frozen=True)
class Layout:
    """An object or an array. A `member` holds `$value`, and perhaps `$key` and `$type`."""

    member: str
    opening: str = ""
    separator: str = ""
    closing: str = ""
    entities: str = ""  # The characters of a key that are written as in HTML.
    names: str = ""  # A pattern for keys that are not declared, if it is not `extra_key`'s own.

    def written(self, key: str) -> str:
        return key.translate({ord(each): html.escape(each) for each in self.entities})

    def read(self, key: str) -> str:
        return html.unescape(key) if self.entities else key

    @property
    def extra_key(self) -> str:
        """The pattern of a key that is not declared; "" if there can be none."""
        if self.names or self.trailer:  # No automaton can make the two copies of a free key agree.
            return self.names
        marks = '"<>{}' + self.separator[:1] + self.middle[:1] + "&" * bool(self.entities)
        return r"[^\x00-\x20{0}][^\x00-\x1f{0}]*".format(re.escape(marks))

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


@dataclass(frozen=True)
class Style:
    arguments: Layout
    objects: Layout | None = None  # Without these two, what is nested is JSON.
    arrays: Layout | None = None
    types: tuple[str, ...] = ()  # The `$type` of each of the `KINDS`.
    quote: str = ""  # Around a string. Without one, a string runs up to its member's closer.
    escapes: bool = False  # Whether a string has JSON's escapes between its quotes,
    newlines: bool = False  # and may hold a newline as it is, all the same.
    frame: tuple[str, ...] = ("", "")  # May stand around a string, and is then no part of it.
    padding: str = GAP  # On each side of any other value.
    words: tuple[str, ...] = WORDS  # Its null, true and false; those of Python may follow JSON's.
    reprs: bool = False  # Whether what is JSON may also be written as Python's `repr` does.
    reserved: str = ""  # No string holds this. By default it is what would end the string.

    @property
    def banned(self) -> tuple[str, ...]:
        return () if self.escapes else (self.reserved or self.quote or self.arguments.closer,)

    def mark(self, kind: str) -> str:
        """Return the `$type` of a JSON type."""
        return self.types[KINDS.index(kind)] if self.types else ""


def markup(member: str, entities: str = "") -> Layout:
    return Layout(GAP + member, closing=GAP, entities=entities)


def _dsml(name: str) -> Style:
    member = markup(f'<｜DSML｜{name} name="$key" string="$type">$value</｜DSML｜{name}>')
    return Style(member, types=("true", *["false"] * 5))


_KIMI = '<|open|>argument key="$key" type="$type"<|sep|>$value<|close|>argument<|sep|>'
_COHERE = markup('<cofl:value name="$key" type="$type">$value</cofl:value>', '&"<>')
M3 = "]<]minimax[>["
_M3_OBJECT = markup(f"{M3}<$key>$value{M3}</$key>")
_BRACES = Layout("$key:$value", "{", ",", "}")
_GEMMA = Style(_BRACES, _BRACES, Layout("$value", "[", ",", "]"), quote='<|"|>', padding="")
_KEYWORDS = Layout("$key=$value", separator=",$gap", names="[A-Za-z_][A-Za-z0-9_]*")
_DICT = Layout("'$key': $value", "{", ", ", "}", names=r"[^\x00-\x1f'\\]+")
_LIST = Layout("$value", "[", ", ", "]")
REPR = Style(_DICT, _DICT, _LIST, quote="'", escapes=True, padding="", words=PYTHON_WORDS)

STYLES = {
    "qwen_xml": Style(markup("<parameter=$key>$value</parameter>"), frame=("\n", "\n")),
    "minimax_xml": Style(markup('<parameter name="$key">$value</parameter>')),
    "deepseek_xml": _dsml("parameter"),
    "deepseek_v4_1_xml": _dsml(" parameter"),
    "glm_xml": Style(markup("<arg_key>$key</arg_key>$gap<arg_value>$value</arg_value>")),
    "kimi_k3_xml": Style(markup(_KIMI, '&"'), types=KINDS),
    "cohere_xml": Style(
        _COHERE,
        _COHERE,
        Layout('<cofl:value type="$type">$value</cofl:value>'),
        ("raw", "json", "json", "json", "list", "dict"),
    ),
    "minimax_m3_xml": Style(
        _M3_OBJECT, _M3_OBJECT, markup(f"{M3}<item>$value{M3}</item>"), padding="", reserved=M3
    ),
    "gemma": _GEMMA,
    "function_gemma": replace(_GEMMA, quote="<escape>"),
    "python": Style(_KEYWORDS, quote='"', escapes=True, padding="", words=PYTHON_WORDS, reprs=True),
}


def with_maps(style: Style) -> Style:
    """Let a style that writes each key twice have undeclared keys. Their first copy counts."""
    if not style.arguments.trailer:
        return style
    layout = replace(style.arguments, names=r'[^\x00-\x20"<>{}/][^\x00-\x1f"<>{}]*')
    return replace(style, arguments=layout, objects=style.objects and layout)


def read_style(style: Any) -> Style | None:
    """Return the style that a name, the text of one argument or a source gives. None is JSON."""
    if isinstance(style, str) and "$value" in style:
        style = Style(markup(style), words=ALL_WORDS)
    elif isinstance(style, Mapping):
        style = _made(Style, style)
    elif isinstance(style, str) and style in ("json", *STYLES):
        return STYLES.get(style)
    if not isinstance(style, Style):
        raise UsageError(
            f"style is {style!r:.80}, but must be one of {['json', *STYLES]}, or the text of one "
            'argument, such as "<arg name=$key>$value</arg>"'
        )
    layout = style.arguments
    ends_value = len(layout.closer) > 2 and not _IN_JSON.fullmatch(layout.closer.partition('"')[0])
    if (
        not re.fullmatch(r"(?s).*\$key[^$].*\$value.*", layout.member)
        or not (style.quote or (ends_value and (layout.lead.removeprefix(GAP) or layout.separator)))
        or len(style.types) != len(KINDS) * ("$type" in layout.member)
    ):
        raise UsageError(
            f"an argument is {layout.member.removeprefix(GAP)!r:.80}, but needs a marker, $key, "
            "some text, $value, and a marker that cannot be a part of JSON"
        )
    return style


def _made(kind: type, data: Mapping[str, Any]) -> Any:
    """Undo `dataclasses.asdict` and JSON."""
    if unknown := data.keys() - {field.name for field in fields(kind)}:
        raise UsageError(f"a style has no {sorted(unknown)}")
    values = {k: tuple(each) if isinstance(each, list) else each for k, each in data.items()}
    return kind(**{k: _made(Layout, v) if isinstance(v, Mapping) else v for k, v in values.items()})
