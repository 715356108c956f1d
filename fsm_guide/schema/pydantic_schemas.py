"""Pydantic's schema generator, tightened where it allows JSON that Pydantic then refuses."""

from __future__ import annotations

import copy
import json
import math
import re
from collections.abc import Callable
from datetime import datetime, time, timedelta
from typing import Any

from pydantic import ByteSize, EmailStr
from pydantic.json_schema import GenerateJsonSchema

from fsm_guide.schema.dialects import IN_WORDS, PATTERN_SYNTAX
from fsm_guide.schema.pydantic_strings import (
    EMAIL,
    Schema,
    any_case,
    ascii_only,
    both,
    string,
    tightened,
)

_DATE = (
    r"(?!0000)\d{4}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)"
    r"|(?:0[13578]|1[02])-31)|(?:\d\d(?:0[48]|[2468][048]|[13579][26])"
    r"|(?:0[48]|[2468][048]|[13579][26])00)-02-29"
)
_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?"
_NAIVE = {
    "datetime": (f"^(?:{_DATE})T{_CLOCK}$", "in the form YYYY-MM-DDThh:mm:ss"),
    "time": (f"^{_CLOCK}$", "in the form hh:mm:ss"),
}
# Short runs of digits keep the sum within a `timedelta`.
_DURATION = (
    r"^-?P(?!$)(?:\d{1,4}Y)?(?:\d{1,4}M)?(?:\d{1,4}W)?(?:\d{1,6}D)?"
    r"(?:T(?!$)(?:\d{1,5}H)?(?:\d{1,6}M)?(?:\d{1,8}(?:\.\d{1,6})?S)?)?$"
)
_AUTHORITY = (
    r"://(?![^/?#]*[xX][nN]--)(?:[a-zA-Z0-9][a-zA-Z0-9-]*\.)*[a-zA-Z][a-zA-Z0-9-]*"
    r"(?::(?:\d{1,4}|[1-5]\d{4}))?(?:[/?#]|$)"
)
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_BASE64 = "^(?:B{4})*(?:B{2}==|B{3}=)?$"  # B stands for a letter of its alphabet.
_SUBNET = "such as 10.1.0.0/16"
_KEYS = {  # By the JSON type that a key is read as.
    "integer": r"(?:0|-?[1-9]\d{0,17})",
    "number": r"-?(?:0|[1-9]\d{0,15})(?:\.\d{1,16})?",
    "boolean": "(?:true|false)",
}
_BOUNDS = {
    "gt": "exclusiveMinimum",
    "ge": "minimum",
    "lt": "exclusiveMaximum",
    "le": "maximum",
    "multiple_of": "multipleOf",
}
_SIZES = {"minLength": ("minItems", "minProperties"), "maxLength": ("maxItems", "maxProperties")}
# Pydantic's own formats, which JSON Schema would take for annotations.
_FORMATS: dict[str, Schema] = {
    **{f"uuid{version}": {"format": "uuid"} for version in range(1, 9)},
    "ipvanyaddress": {"anyOf": [{"format": "ipv4"}, {"format": "ipv6"}]},
    "base64": {"pattern": _BASE64.replace("B", "[A-Za-z0-9+/]"), IN_WORDS: "in Base64"},
    "base64url": string(_BASE64.replace("B", "[A-Za-z0-9_-]"), "in URL-safe Base64"),
    "name-email": {"format": "email", **string(EMAIL, "(a dotted domain)")},
    "ipv4interface": string(rf"^(?:{_OCTET}\.){{3}}{_OCTET}(?:/(?:[12]?\d|3[0-2]))?$", _SUBNET),
    "fraction": string(r"^-?\d{1,20}(?:/[1-9]\d{0,19}|\.\d{1,20})?$", "such as 3/4"),
}
_MOST_DIGITS = 20
_MOST_FREE_PLACES = 6  # Where `max_digits` comes without `decimal_places`.


class StrictSchemas(GenerateJsonSchema):
    """Each method makes the schema of one of Pydantic's core types."""

    def generate_inner(self, schema: Any) -> Schema:
        found = super().generate_inner(schema)
        for name, keyword in _BOUNDS.items():  # After a validator, Pydantic leaves its own names.
            if type(found.get(name)) in (int, float):
                found[keyword] = found.pop(name)
        for keyword, others in _SIZES.items():  # On a union, Pydantic bounds only strings.
            for kind, other in zip(("array", "object"), others, strict=True):
                if keyword in found and any(b.get("type") == kind for b in found.get("anyOf", ())):
                    found[other] = found[keyword]
        for form in (found, *found.get("anyOf", ())):
            if form.get("format") in _FORMATS:
                form.update(copy.deepcopy(_FORMATS[form.pop("format")]))
            elif form.get("format") == "ipv4network":
                form.update(string(_networks(), _SUBNET))
        return found

    def default_schema(self, schema: Any) -> Schema:
        found = super().default_schema(schema)
        try:
            json.dumps(found.get("default"), allow_nan=False)
        except ValueError:  # An infinite default is no JSON, and constrains nothing.
            del found["default"]
        return found

    def model_schema(self, schema: Any) -> Schema:
        return _closed(super().model_schema(schema))

    def dataclass_schema(self, schema: Any) -> Schema:
        return _closed(super().dataclass_schema(schema))

    def typed_dict_schema(self, schema: Any) -> Schema:
        return _closed(super().typed_dict_schema(schema))

    def tagged_union_schema(self, schema: Any) -> Schema:
        found = super().tagged_union_schema(schema)
        if "discriminator" in found:  # Needed to choose a class, even if that has a default for it.
            found["required"] = [found["discriminator"]["propertyName"]]
        return found

    def date_schema(self, schema: Any) -> Schema:
        found = super().date_schema(schema)
        bounds = [(name, schema[name]) for name in _BOUNDS if schema.get(name) is not None]
        return found | _between([(name, str(day)) for name, day in bounds]) if bounds else found

    def uuid_schema(self, schema: Any) -> Schema:
        found = {"type": "string", "format": "uuid"}
        if version := schema.get("version"):
            pattern = f"^H{{8}}-H{{4}}-{version}H{{3}}-[89abAB]H{{3}}-H{{12}}$"
            found |= string(pattern.replace("H", "[0-9a-fA-F]"), f"(version {version})")
        return found

    def url_schema(self, schema: Any) -> Schema:
        schemes = "|".join(map(re.escape, schema.get("allowed_schemes") or ()))
        if schemes == "file":
            return {**super().url_schema(schema), "pattern": "^file:///"}
        names = " or ".join(schema.get("allowed_schemes") or ["any"])
        pattern = f"^(?:{schemes or '[a-z]+'}){_AUTHORITY}"
        return super().url_schema(schema) | string(pattern, f"({names} scheme, and a host)")

    def decimal_schema(self, schema: Any) -> Schema:
        bounds = {name: float(schema[name]) for name in _BOUNDS if schema.get(name) is not None}
        number = self.float_schema({"type": "float", **bounds})  # type: ignore[typeddict-item]
        digits, places = schema.get("max_digits"), schema.get("decimal_places")
        splits = [(_MOST_DIGITS, _MOST_DIGITS if places is None else places)]
        if digits is not None:
            choices = range(min(digits, _MOST_FREE_PLACES) + 1) if places is None else [places]
            splits = [(digits - after, after) for after in choices]
        if digits is not None or places is not None:
            number["anyOf"] = [_decimal_number(*split) for split in splits]
        # In a string, only a bound of zero can be enforced.
        signs = {(): "-?", (("ge", 0),): "", (("gt", 0),): "(?=.*[1-9])"}
        sign = signs.get(tuple(bounds.items()))  # type: ignore[arg-type]
        if sign is None:
            return number
        pattern = f"^{sign}(?:{'|'.join(_decimal_text(*split) for split in splits)})$"
        return {"anyOf": [number, string(pattern, "with such a number")]}

    def str_schema(self, schema: Any) -> Schema:
        return tightened(super().str_schema(schema), schema, self._config)

    def bytes_schema(self, schema: Any) -> Schema:
        found = super().bytes_schema(schema)
        counts_bytes = "maxLength" in found and found["format"] == "binary"
        return both(found, ascii_only()) if counts_bytes else found

    def dict_schema(self, schema: Any) -> Schema:
        found = super().dict_schema(schema)
        keys = self.generate_inner(schema.get("keys_schema", {"type": "any"}))
        if "patternProperties" in found and PATTERN_SYNTAX in keys:
            (found["additionalProperties"],) = found.pop("patternProperties").values()
            found["propertyNames"] = keys
        elif "patternProperties" in found:
            found.setdefault("additionalProperties", False)
        elif names := self._as_key(keys):
            found["propertyNames"] = names
        return found

    def _as_key(self, schema: Schema) -> Schema:
        """Return the schema of the keys that Pydantic reads as the values of `schema`."""
        if "$ref" in schema:
            return self._as_key(self.resolve_ref_schema(schema) | _without(schema, "$ref"))
        if members := [schema["const"]] if "const" in schema else schema.get("enum"):
            return {"enum": [str(member) for member in members if member is not None]}
        if "anyOf" in schema:
            kinds = [self._as_key(kind) for kind in schema["anyOf"] if kind != {"type": "null"}]
            return _without(schema, "anyOf") | ({"anyOf": kinds} if all(kinds) else {})
        if (kind := schema.get("type")) in _KEYS:
            bounds = _integer_bounds(schema) if kind == "integer" else ""
            return {"pattern": f"^{bounds}{_KEYS[kind]}$"}
        return _without(schema, "type", "title")

    def datetime_schema(self, schema: Any) -> Schema:
        return _datetime_or_time(super().datetime_schema(schema), schema)

    def time_schema(self, schema: Any) -> Schema:
        return _datetime_or_time(super().time_schema(schema), schema)

    def timedelta_schema(self, schema: Any) -> Schema:
        found = string(_DURATION, "with an ISO 8601 duration, such as P2DT3H")
        for name in ("gt", "ge"):
            if isinstance(least := schema.get(name), timedelta) and least >= timedelta():
                sign = "^P.*[1-9]" if least or name == "gt" else "^P"
                found = both(found, string(sign, "that is not negative"))
        return found

    def complex_schema(self, schema: Any) -> Schema:
        number = r"\d{1,16}(?:\.\d{1,16})?"
        return string(f"^-?{number}(?:j|[+-]{number}j)?$", "such as 1+2j")

    def chain_schema(self, schema: Any) -> Schema:
        found = super().chain_schema(schema)
        for step in schema["steps"][1:]:  # A constraint that follows a validator stands here.
            if step["type"] == "function-wrap" and step["schema"]["type"] == "str":
                found = both(found, self.generate_inner(step["schema"]))
        return found

    def function_after_schema(self, schema: Any) -> Schema:
        found = super().function_after_schema(schema)
        owner = getattr(schema["function"]["function"], "__self__", None)
        if owner is ByteSize:
            units = "|".join(map(any_case, ByteSize.byte_sizes))
            size = string(rf"^\d{{1,18}}(?:\.\d{{1,18}})? ?(?:{units})?$", "such as 1.5 MiB")
            return {"anyOf": [size, {"type": "integer", "minimum": 0}]}
        is_email = isinstance(owner, type) and issubclass(owner, EmailStr)
        return both(found, string(EMAIL, "(a dotted domain)")) if is_email else found

    def multi_host_url_schema(self, schema: Any) -> Schema:
        return self.url_schema(schema)


def _closed(schema: Schema) -> Schema:
    if "properties" in schema:
        schema.setdefault("additionalProperties", False)
    return schema


def _without(schema: Schema, *keywords: str) -> Schema:
    return {keyword: value for keyword, value in schema.items() if keyword not in keywords}


def _datetime_or_time(aware: Schema, schema: Any) -> Schema:
    """Return the schema of a datetime or a time. Bounds with a time zone are left to `parse`."""
    naive, zone = string(*_NAIVE[schema["type"]]), schema.get("tz_constraint")
    found = {"anyOf": [aware, naive]} if zone is None else naive if zone == "naive" else aware
    bounds = []
    for name in _BOUNDS:
        if isinstance(bound := schema.get(name), datetime | time) and bound.tzinfo is None:
            name = {"ge": "gt", "lt": "le"}.get(name, name) if bound.microsecond else name
            bounds.append((name, bound.isoformat(timespec="seconds")))
    return both(found, _between(bounds)) if bounds else found


def _between(bounds: list[tuple[str, str]]) -> Schema:
    """Return the strings within some bounds, each a name such as "ge" and a text in ISO 8601."""
    pattern = "^" + "".join(_compared(name, text) for name, text in bounds)
    words = {"gt": "after", "ge": "from", "lt": "before", "le": "up to"}
    return string(pattern, " and ".join(f"{words[name]} {text}" for name, text in bounds))


def _compared(name: str, bound: str) -> str:
    """Return a lookahead that compares a text of the same layout with `bound`, digit by digit."""
    options = [bound + r"(?!\.0*[1-9])" * (name == "le" and ":" in bound)] * name.endswith("e")
    for i, char in enumerate(bound):
        digits = "".join(d for d in "0123456789" if (d > char if name[0] == "g" else d < char))
        if char.isdigit() and digits:
            options.append(f"{bound[:i]}[{digits}]")
    return f"(?={'|'.join(options)})" if options else "(?!)"


def _integer_bounds(schema: Schema) -> str:
    """Return lookaheads that hold an integer's text to the bounds of `schema`."""

    def at_least(n: int) -> str:
        size = n if n > 0 else 1 - n
        digits = len(str(size))
        large = rf"(?:\d{{{digits + 1}}}|{_compared('ge', str(size))}\d{{{digits}}}$)"
        return f"(?={large})" if n > 0 else f"(?!-{large})"

    tests: dict[str, Callable[[float], str]] = {
        "minimum": lambda n: at_least(math.ceil(n)),
        "exclusiveMinimum": lambda n: at_least(math.floor(n) + 1),
        "maximum": lambda n: f"(?!{at_least(math.floor(n) + 1)})",
        "exclusiveMaximum": lambda n: f"(?!{at_least(math.ceil(n))})",
    }
    return "".join(test(schema[keyword]) for keyword, test in tests.items() if keyword in schema)


def _networks() -> str:
    """Return a pattern for the IPv4 networks: addresses whose bits after the prefix are zero."""
    forms = [r"0\.0\.0\.0/0", rf"(?:{_OCTET}\.){{3}}{_OCTET}"]
    for length in range(1, 33):
        whole, bits = divmod(length - 1, 8)
        last = "|".join(map(str, range(0, 256, 128 >> bits))) if bits < 7 else _OCTET
        forms.append(rf"(?:{_OCTET}\.){{{whole}}}(?:{last})(?:\.0){{{3 - whole}}}/{length}")
    return f"^(?:{'|'.join(forms)})$"


def _decimal_number(before: int, after: int) -> Schema:
    limit = 10**before
    return {
        "multipleOf": float(f"1e-{after}"),
        "exclusiveMinimum": -limit,
        "exclusiveMaximum": limit,
    }


def _decimal_text(before: int, after: int) -> str:
    whole = rf"\d{{1,{before}}}" if before > 0 else "0"
    return whole + (rf"(?:\.\d{{1,{after}}}){'?' * (before > 0)}" if after else "")
