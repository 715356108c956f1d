"""Pydantic's schema generator, tightened where it allows JSON that Pydantic then refuses."""

from __future__ import annotations

import copy
import json
import re
from typing import Any

from pydantic import EmailStr
from pydantic.json_schema import GenerateJsonSchema

from fsm_guide.schema.dialects import IN_WORDS, PATTERN_SYNTAX
from fsm_guide.schema.pydantic_strings import EMAIL, Schema, ascii_only, both, string, tightened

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
_KEYS = {
    "int": r"^(?:0|-?[1-9]\d{0,17})$",
    "float": r"^-?(?:0|[1-9]\d{0,15})(?:\.\d{1,16})?$",
    "bool": "^(?:true|false)$",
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
    "base64": {
        "pattern": "^(?:B{4})*(?:B{2}==|B{3}=)?$".replace("B", "[A-Za-z0-9+/]"),
        IN_WORDS: "in Base64",
    },
}
_MORE_FORMATS = _FORMATS | {
    "base64url": string(
        "^(?:B{4})*(?:B{2}==|B{3}=)?$".replace("B", "[A-Za-z0-9_-]"), "in URL-safe Base64"
    ),
    "name-email": {"format": "email", **string(EMAIL, "(a dotted domain)")},
    "fraction": string(r"^-?\d{1,20}(?:/[1-9]\d{0,19}|\.\d{1,20})?$", "such as 3/4"),
}
_MOST_DIGITS = 20
_MOST_FREE_PLACES = 6  # Where `max_digits` comes without `decimal_places`.


class FirstSchemas(GenerateJsonSchema):
    """The schemas that types had in the first release. Its bundles are filed under them."""

    def generate_inner(self, schema: Any) -> Schema:
        found = super().generate_inner(schema)
        for name, keyword in _BOUNDS.items():  # So named where they follow a validator.
            if type(found.get(name)) in (int, float):
                found[keyword] = found.pop(name)
        for keyword, others in _SIZES.items():  # On a union, only that for strings is given.
            for kind, other in zip(("array", "object"), others, strict=True):
                if keyword in found and any(b.get("type") == kind for b in found.get("anyOf", ())):
                    found[other] = found[keyword]
        if found.get("format") in _FORMATS:
            found.update(copy.deepcopy(_FORMATS[found.pop("format")]))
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

    def dict_schema(self, schema: Any) -> Schema:
        found = super().dict_schema(schema)
        keys = schema.get("keys_schema", {"type": "any"})
        if "patternProperties" in found and PATTERN_SYNTAX in (names := self.generate_inner(keys)):
            (found["additionalProperties"],) = found.pop("patternProperties").values()
            found["propertyNames"] = names
        elif "patternProperties" in found:
            found.setdefault("additionalProperties", False)
        if members := keys.get("expected") or [m.value for m in keys.get("members", ())]:
            found["propertyNames"] = {"enum": [str(member) for member in members]}
        elif keys["type"] in _KEYS:
            found["propertyNames"] = {"pattern": _KEYS[keys["type"]]}
        return found

    def tagged_union_schema(self, schema: Any) -> Schema:
        found = super().tagged_union_schema(schema)
        if "discriminator" in found:  # Needed to choose a class, even if that has a default for it.
            found["required"] = [found["discriminator"]["propertyName"]]
        return found

    def date_schema(self, schema: Any) -> Schema:
        found = super().date_schema(schema)
        bounds = [(name, schema[name]) for name in _BOUNDS if schema.get(name) is not None]
        if bounds:
            pattern = "^" + "".join(_day_bound(name, str(day)) for name, day in bounds)
            words = {"gt": "after", "ge": "from", "lt": "before", "le": "up to"}
            found |= string(pattern, " and ".join(f"{words[name]} {day}" for name, day in bounds))
        return found

    def datetime_schema(self, schema: Any) -> Schema:
        return _with_zone_or_without(super().datetime_schema(schema), schema)

    def time_schema(self, schema: Any) -> Schema:
        return _with_zone_or_without(super().time_schema(schema), schema)

    def timedelta_schema(self, schema: Any) -> Schema:
        return string(_DURATION, "with an ISO 8601 duration, such as P2DT3H")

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


class StrictSchemas(FirstSchemas):
    """Today's schemas. A change belongs here, so that `FirstSchemas` stays as it is."""

    def generate_inner(self, schema: Any) -> Schema:
        found = super().generate_inner(schema)
        for form in (found, *found.get("anyOf", ())):
            if form.get("format") in _MORE_FORMATS:
                form.update(copy.deepcopy(_MORE_FORMATS[form.pop("format")]))
        return found

    def str_schema(self, schema: Any) -> Schema:
        return tightened(super().str_schema(schema), schema, self._config)

    def bytes_schema(self, schema: Any) -> Schema:
        found = super().bytes_schema(schema)
        counts_bytes = "maxLength" in found and found["format"] == "binary"
        return both(found, ascii_only()) if counts_bytes else found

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
        is_email = isinstance(owner, type) and issubclass(owner, EmailStr)
        return both(found, string(EMAIL, "(a dotted domain)")) if is_email else found

    def multi_host_url_schema(self, schema: Any) -> Schema:
        return self.url_schema(schema)


def _closed(schema: Schema) -> Schema:
    if "properties" in schema:
        schema.setdefault("additionalProperties", False)
    return schema


def _with_zone_or_without(aware: Schema, schema: Any) -> Schema:
    naive = string(*_NAIVE[schema["type"]])
    zone = schema.get("tz_constraint")
    return {"anyOf": [aware, naive]} if zone is None else naive if zone == "naive" else aware


def _day_bound(name: str, day: str) -> str:
    """Return a lookahead that compares an ISO date with `day`, digit by digit."""
    options = [day] * name.endswith("e")
    for i, char in enumerate(day):
        digits = "".join(d for d in "0123456789" if (d > char if name[0] == "g" else d < char))
        if char != "-" and digits:
            options.append(f"{day[:i]}[{digits}]")
    return f"(?={'|'.join(options)})"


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
