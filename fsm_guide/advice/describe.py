"""A schema in plain words, a line for each field."""

from __future__ import annotations

import json
from collections.abc import Iterator

from fsm_guide.advice.outline import Field
from fsm_guide.schema.dialects import IN_WORDS, QUOTE_OF
from fsm_guide.schema.shapes import ArrayShape, NumberShape, ObjectShape, StringShape

_MAX_LISTED = 100
_MAX_FORMS = 32  # A union of more objects is shown as one list of all their fields.
# What the masks take for each format. Models copy examples, so there are only forms.
_TIME = "hh:mm:ssZ, or with an offset +hh:mm or -hh:mm for the Z"
_FORMS = {
    "date": "YYYY-MM-DD",
    "time": _TIME,
    "date-time": f"YYYY-MM-DDT{_TIME}",
    "duration": "ISO 8601: PnYnMnDTnHnMnS, with only the units that are needed",
    **dict.fromkeys(("email", "idn-email"), "name@domain"),
    **dict.fromkeys(("hostname", "idn-hostname"), "names with dots between them, and no scheme"),
    "ipv4": "four numbers from 0 to 255, with dots between them",
    "ipv6": "groups of hexadecimal digits, with colons between them",
    "uuid": "8-4-4-4-12 hexadecimal digits",
    **dict.fromkeys(("uri", "iri"), "scheme://host/path"),
    **dict.fromkeys(("uri-reference", "iri-reference"), "a whole or a relative URL"),
    "uri-template": "a URL with {variables}",
    "json-pointer": "/key/key",
    "relative-json-pointer": "a number of levels up, and then /key/key",
    "regex": "a regular expression, without slashes around it",
}


def describe(root: Field) -> list[str]:
    lines = [f"Answer with JSON and nothing else: {_kinds(root)}.", *filter(None, [_notes(root)])]
    return lines + list(_Lister().inside(root, "", ""))


def shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


class _Lister:
    def __init__(self) -> None:
        self._listed: dict[object, str] = {}  # Each definition is spelt out once.

    def inside(self, field: Field, path: str, indent: str) -> Iterator[str]:
        """Yield the lines for all that `field` holds."""
        forms = field.values.objects
        if not (items := field.items()) and not field.properties() and not field.extras():
            return
        key = (tuple(map(id, forms)), field.values.arrays)
        if key in self._listed:
            yield f"{indent}(the same fields as {self._listed[key]})"
            return
        self._listed[key] = path or "the whole answer"
        if 1 < len(forms) <= _MAX_FORMS and _is_tagged(field, forms):
            for number, form in enumerate(forms, 1):
                yield f"{indent}Form {number} of {len(forms)}:"
                yield from self._lines(field.properties([form]), path, indent)
        else:
            yield from self._lines(field.properties(), path, indent)
        for extra in field.extras():
            yield from self._line(extra, "any other key", f"{path}.*".lstrip("."), indent)
        for item in items:
            label = "each item" if items[0].name == "*" else "any further item"
            label = label if item.name == "*" else f"item {int(item.name) + 1}"
            yield from self._line(item, label, f"{path}[]", indent)

    def _lines(self, fields: list[Field], path: str, indent: str) -> Iterator[str]:
        for field in fields:
            default = next(field.annotations("default"), None)
            note = "optional" if default is None else f"optional, {shown(default)} by default"
            label = shown(field.name) + ("" if field.required else f" ({note})")
            yield from self._line(field, label, f"{path}.{field.name}".lstrip("."), indent)

    def _line(self, field: Field, label: str, path: str, indent: str) -> Iterator[str]:
        yield f"{indent}- {label}: {_kinds(field)}. {_notes(field)}".rstrip()
        yield from self.inside(field, path, indent + "  ")


def _is_tagged(field: Field, forms: tuple[ObjectShape, ...]) -> bool:
    """Whether the forms differ in their fields, and not only in which are required."""
    return len({tuple(f.terms for f in field.properties([form])) for form in forms}) > 1


def _notes(field: Field) -> str:
    said = [text for text in field.annotations("description") if isinstance(text, str)]
    notes = [" ".join(text.split()) for text in dict.fromkeys(said)]
    if field.ways_out and field.path:
        notes.append(f"Use {' or '.join(map(shown, field.ways_out))} if there is no right value.")
    return " ".join(note if note[-1] in ".!?" else f"{note}." for note in notes if note)


def _kinds(field: Field) -> str:
    values = field.values
    if field.is_untyped and not any(shape.declared for shape in values.objects):
        return "any JSON value"
    if field.is_untyped:
        return "an object"
    kinds = [*map(_number, values.numbers), *(_string(shape, field) for shape in values.strings)]
    kinds += map(_array, values.arrays)
    if values.objects:
        kinds.append("an object")
    listed = [shown(value) for value in field.literals[:_MAX_LISTED]]
    if len(field.literals) > _MAX_LISTED:
        listed.append(f"{len(field.literals) - _MAX_LISTED} more")
    kinds += [f"one of {', '.join(listed)}"] if len(listed) > 2 else listed
    return " or ".join(dict.fromkeys(kinds))


def _span(least: int, most: int | None, unit: str) -> str:
    if least == most:
        amount = f"exactly {least}"
    elif most is None:
        amount = f"at least {least}"
    else:
        amount = f"{least} to {most}" if least else f"at most {most}"
    return f" of {amount} {unit}{'s' * ((most or least) != 1)}" if least or most is not None else ""


def _number(shape: NumberShape) -> str:
    parts = []
    for bound, names in ((shape.lower, ("at least", "above")), (shape.upper, ("at most", "below"))):
        if bound is not None:
            parts.append(f"{names[bound.exclusive]} {bound.value}")
    parts += [f"a multiple of {step}" for step in shape.multiple_of]
    kind = "an integer" if shape.kind == "integer" else "a number"
    return f"{kind} ({', '.join(parts)})" if parts else kind


def _string(shape: StringShape, field: Field) -> str:
    text = "a string" + _span(shape.min_length, shape.max_length, "character")
    text += "".join(map(_format, [t.format for t in shape.texts if t.format and not t.negated]))
    if shape.flaws or any(t.format is None for t in shape.texts):
        raws = [sub.raw for sub in field.schemas if "pattern" in sub.keywords]
        forms = [str(raw.get(IN_WORDS) or f"that matches {raw['pattern']}") for raw in raws]
        text += f" {' or '.join(dict.fromkeys(forms))}" if forms else ""
        if any(QUOTE_OF in sub.keywords for sub in field.schemas):
            text += ", copied exactly from the document"
    return text


def _format(name: str) -> str:
    return f" in {name} format" + (f" ({_FORMS[name]})" if name in _FORMS else "")


def _array(shape: ArrayShape) -> str:
    unit = "item" if shape.unique is None else "distinct item"
    span = _span(shape.min_items, shape.max_items, unit)
    return "a list" + (span or " of distinct items" * (shape.unique is not None))
