"""A validator that shares no code with fsm_guide.

It is `jsonschema` with its format checks on, `regress` for patterns, and decimal `multipleOf`.
Where a schema names no draft, it reads OpenAPI's `nullable` too.
"""

import contextlib
import functools
import json
import math
import re
import types
import urllib.parse
import warnings
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any
from unittest import mock

import jsonschema
import referencing
import regress

_DIALECTS = (
    jsonschema.Draft202012Validator,
    jsonschema.Draft201909Validator,
    jsonschema.Draft7Validator,
    jsonschema.Draft6Validator,
    jsonschema.Draft4Validator,
)
_ASCII = "".join(map(chr, range(128)))

FORMAT_CHECKER = jsonschema.FormatChecker(())
FORMAT_CHECKER.checkers = dict(jsonschema.Draft202012Validator.FORMAT_CHECKER.checkers)


def _maps_to(uri_format: str, value: object) -> bool:
    """RFC 3987, section 3.1: an IRI is a URI once its other characters are percent-encoded."""
    if not isinstance(value, str):
        return True
    return FORMAT_CHECKER.conforms(urllib.parse.quote(value, safe=_ASCII), uri_format)


FORMAT_CHECKER.checks("iri")(functools.partial(_maps_to, "uri"))
FORMAT_CHECKER.checks("iri-reference")(functools.partial(_maps_to, "uri-reference"))


class UndecidedError(Exception):
    """`jsonschema` cannot read the schema."""


def fault(schema: Any, text: str | bytes) -> str | None:
    """Return why `text` is not a valid instance of `schema`, or None if it is."""
    try:
        text = text.decode() if isinstance(text, bytes) else text
        value = json.loads(text, parse_float=_finite, parse_constant=_finite)
        json.dumps(value, ensure_ascii=False).encode()  # Finds lone surrogates.
    except ValueError as error:
        return f"not JSON: {error}"
    reason = "no dialect was tried"
    dialects = _candidates(schema)
    with _exact_keywords(nullable=len(dialects) > 1):
        for dialect in dialects:
            try:
                registry: Any = referencing.Registry()  # An empty one, which fetches nothing.
                validator = dialect(schema, format_checker=FORMAT_CHECKER, registry=registry)
                found = jsonschema.exceptions.best_match(validator.iter_errors(value))
            except Exception as error:  # Such as an array of `items` under 2020-12.
                reason = f"{type(error).__name__}: {error}"[:200]
                continue
            if found is None:
                return None
            # Draft 4's boolean form is compared as a number by the later dialects.
            if isinstance(found.validator_value, bool) and "exclusive" in str(found.validator):
                continue
            where = "/".join(map(str, found.absolute_schema_path))
            return f"#/{where}: {found.json_path}: {found.message[-200:]}"
    raise UndecidedError(reason)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


def _candidates(schema: Any) -> tuple[Any, ...]:
    """Return the dialect that the schema names, in however loose a spelling, or else all."""
    named = str(schema.get("$schema")) if isinstance(schema, dict) else ""
    for dialect in _DIALECTS:
        if dialect.META_SCHEMA["$schema"].split("/")[-2] in named:
            return (dialect,)
    return _DIALECTS


@contextlib.contextmanager
def _exact_keywords(nullable: bool) -> Iterator[None]:
    """Patch `jsonschema`: a subclass is dropped wherever a `$ref` reaches a `$schema`."""
    ecma = types.SimpleNamespace(search=lambda pattern, text: _searcher(pattern)(text))
    with contextlib.ExitStack() as stack, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for module in ("_keywords", "_legacy_keywords", "_utils"):
            stack.enter_context(mock.patch(f"jsonschema.{module}.re", ecma))
        for dialect in _DIALECTS:
            keywords: dict[str, Any] = {"multipleOf": _multiple_of}
            if nullable:
                keywords["type"] = functools.partial(_type_or_null, dialect.VALIDATORS["type"])
            stack.enter_context(mock.patch.dict(dialect.VALIDATORS, keywords))
        yield


@functools.lru_cache(maxsize=1024)
def _searcher(pattern: str) -> Callable[[str], object]:
    for flags in ("u", ""):
        with contextlib.suppress(regress.RegressError):
            return regress.Regex(pattern, flags).find
    return re.compile(pattern, re.ASCII).search


def _type_or_null(
    check: Any, validator: Any, types: Any, value: Any, schema: Any
) -> Iterator[Exception]:
    if value is not None or schema.get("nullable") is not True:
        yield from check(validator, types, value, schema)


def _multiple_of(validator: Any, step: Any, value: Any, schema: Any) -> Iterator[Exception]:
    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield jsonschema.ValidationError(f"{value!r} is not a multiple of {step}")
