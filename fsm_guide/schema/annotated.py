"""Our constraints as annotations of a `str`: in Pydantic's validation, and in its schemas."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from pydantic_core import core_schema

from fsm_guide.errors import UnsupportedError
from fsm_guide.limits import Quota
from fsm_guide.regex.substring import Quoting, spans
from fsm_guide.schema.dialects import PATTERN_SYNTAX, QUOTE_OF, QUOTE_UNIT, QUOTE_WHITESPACE
from fsm_guide.schema.pydantic_strings import Schema, both
from fsm_guide.schema.validate import matcher


def core_schema_with(keywords: Schema, name: str, source: Any, handler: Any) -> Any:
    """Return the core schema of the type `source`, whose strings must also meet `keywords`."""
    inner = handler(source)
    kinds = _kinds(inner, handler.resolve_ref_schema)
    if kinds - {"none"} != {"str"}:
        raise UnsupportedError(
            f"{name} applies to a str, not to {' or '.join(sorted(kinds))}. Put it on the "
            f"string itself, as in list[Annotated[str, {name}(...)]]"
        )
    test, expected = _test(keywords)

    def check(value: object) -> object:
        if value is not None and not (isinstance(value, str) and test(value)):
            raise ValueError(f"the text must be {expected}")
        return value

    checked = functools.partial(core_schema.no_info_after_validator_function, check)
    if inner["type"] == "nullable":  # It stays outermost, where a later `Field` looks for it.
        return {**inner, "schema": checked(inner["schema"])}
    return checked(inner)


def json_schema_with(keywords: Schema, schema: Any, handler: Any) -> Schema:
    """Return the JSON Schema of the core schema `schema`, with `keywords` added."""
    found = handler(schema)
    if "enum" in keywords and {"type": "null"} in handler.resolve_ref_schema(found).get(
        "anyOf", ()
    ):
        keywords = {"enum": [*keywords["enum"], None]}
    if found.keys().isdisjoint(("type", "anyOf", "$ref")):  # A `PlainValidator` hides the type.
        keywords = {"type": "string", **keywords}
    return both(found, keywords)


def _test(keywords: Schema) -> tuple[Callable[[str], object], str]:
    """Return a test of a string, and what it asks for in words."""
    if "enum" in keywords:
        return set(keywords["enum"]).__contains__, f"one of {keywords['enum']!r:.200}"
    if keywords.get(QUOTE_OF) is True:  # Only `JsonSchema.parse` knows the document.
        return bool, "a quote from the document"
    if QUOTE_OF in keywords:
        options = keywords.get(QUOTE_UNIT, "auto"), keywords.get(QUOTE_WHITESPACE, "exact")
        quoting = Quoting(keywords[QUOTE_OF], *options)
        return lambda text: any(spans(quoting, text)), "a quote from the document"
    pattern, syntax = keywords["pattern"], keywords[PATTERN_SYNTAX]
    built = functools.cache(lambda: matcher(pattern, syntax, Quota()))  # On first use.
    return lambda text: built()(text), f"a match of {pattern:.200}"


def _kinds(schema: Any, resolve: Callable[[Any], Any]) -> set[str]:
    """Return the types that a core schema reads, below its wrappers, aliases and unions."""
    kind = schema["type"]
    if kind == "definition-ref":
        try:
            return _kinds(resolve(schema), resolve)
        except LookupError:  # A class that is still being defined.
            return {"model"}
    if kind == "union":
        choices = (each[0] if isinstance(each, tuple) else each for each in schema["choices"])
        return set().union(*(_kinds(choice, resolve) for choice in choices))
    if kind == "chain":
        return _kinds(schema["steps"][0], resolve)
    if "schema" in schema and kind not in ("model", "dataclass", "json"):
        return _kinds(schema["schema"], resolve) | ({"none"} if kind == "nullable" else set())
    return {kind}
