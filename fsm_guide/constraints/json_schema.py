"""JSON that fits a schema, or a Python type."""

import functools
import json
import os
from collections.abc import Mapping
from typing import Any, NoReturn

from fsm_guide.constraints.base import Constraint, Context
from fsm_guide.constraints.sharing import check_sharing
from fsm_guide.errors import ConstraintError, LimitError, UsageError, ValidationError
from fsm_guide.limits import Quota
from fsm_guide.schema import python_types, sloppy
from fsm_guide.schema.dialects import GUIDANCE, QUOTE_OF
from fsm_guide.schema.documents import PointerPath, pointer_to, sub_schemas
from fsm_guide.schema.form import Node
from fsm_guide.schema.json.any_value import share_any_value
from fsm_guide.schema.json.layouts import Layout, guided_layout
from fsm_guide.schema.json.syntax import JsonSyntax
from fsm_guide.schema.json.whitespace import make_whitespace
from fsm_guide.schema.normalize import NormalForm, normalize

_STYLES = ("flexible", "loose", "inline", "compact", "spaced")
_MAX_INDENT = 1024
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


class JsonSchema(Constraint):
    """JSON that fits `schema`: a dict or a bool, JSON text, or a Python type.

    `key_order` says which keys come in the schema's order: the "required" ones, all "declared"
    ones, or with "any" none. `whitespace` is "flexible", "loose", "inline", "compact",
    "spaced" or the width of a fixed indent; no line is indented by more than `max_indent`. An
    `x-guidance` at the schema's root narrows that. Without `extra_keys`,
    objects have only the keys that the schema names; with "nested", that holds for the outermost
    object alone. With `defer`, keywords that no automaton can hold are left to `parse`. `registry`
    maps URIs to the other documents that `$ref` may name. `document` is what each `Substring(...)`
    in a Python type quotes.
    """

    _kind = "json_schema"

    def __init__(
        self,
        schema: Any,
        *,
        key_order: str = "required",
        whitespace: str | int = "flexible",
        max_indent: int = 64,
        extra_keys: bool | str = True,
        defer: bool = False,
        registry: Mapping[str, Any] | None = None,
        document: str | None = None,
    ) -> None:
        if key_order not in ("required", "declared", "any"):
            _bad_option("key_order", key_order, '"required", "declared" or "any"')
        if type(max_indent) is not int or not 0 <= max_indent <= _MAX_INDENT:
            _bad_option("max_indent", max_indent, f"an integer from 0 to {_MAX_INDENT}")
        is_indent = type(whitespace) is int and 0 <= whitespace <= max_indent
        if not is_indent and whitespace not in _STYLES:
            styles = ", ".join(f'"{style}"' for style in _STYLES)
            _bad_option("whitespace", whitespace, f"{styles} or an indent up to max_indent")
        if type(extra_keys) is not bool and extra_keys != "nested":
            _bad_option("extra_keys", extra_keys, 'True, False or "nested"')
        if type(defer) is not bool:
            _bad_option("defer", defer, "True or False")
        if registry is not None and not isinstance(registry, Mapping):
            _bad_option("registry", registry, "a mapping from URIs to schemas")
        self._type = None
        if isinstance(schema, str | bytes):
            schema = _read(schema)
        elif isinstance(schema, Mapping):
            schema = schema if isinstance(schema, dict) else dict(schema)
        elif isinstance(schema, list | int | float | os.PathLike | None):
            if not isinstance(schema, bool):
                raise ConstraintError(
                    f"the schema is a {type(schema).__name__}, but must be a dict, a bool, JSON "
                    "text or a Python type",
                    "",
                )
        else:
            self._type, schema = schema, python_types.schema_of(schema)
        self._key_order, self._whitespace, self._max_indent = key_order, whitespace, max_indent
        self._extra_keys, self._defer = extra_keys, defer
        # Kept as text, so that nothing the caller does later can change them.
        self._schema = _write(schema)
        self._registry = _write(dict(registry)) if registry else "null"
        if document is not None:
            self._schema, self._registry = _with_document(self._schema, self._registry, document)

    @property
    def schema(self) -> Any:
        """A copy of the schema, as JSON data, with its slips put right."""
        return documents_of(self).schema

    def parse(self, text: str | bytes) -> Any:
        """Return the value of `text`, typed if the schema was a type, or raise `ValidationError`.

        The whole schema is checked, deferred keywords included.
        """
        from fsm_guide.schema.validate import first_error

        try:
            text = text.decode() if isinstance(text, bytes) else text
            value = json.loads(text, parse_constant=_no_constant)
        except (ValueError, TypeError, RecursionError) as error:
            raise ValidationError(f"the text is not JSON: {error}") from None
        schema, registry, _ = documents_of(self)
        if problem := first_error(schema, value, registry=registry):
            raise ValidationError(problem)
        return value if self._type is None else python_types.parse(self._type, text)

    def _options(self) -> dict[str, Any]:
        return {
            "key_order": self._key_order,
            "whitespace": self._whitespace,
            "max_indent": self._max_indent,
            "extra_keys": self._extra_keys,
            "defer": self._defer,
        }

    def _fields(self) -> dict[str, Any]:
        schema, registry = json.loads(self._schema), json.loads(self._registry)
        return {"schema": schema, "registry": registry, **self._options()}

    @functools.cached_property
    def _source(self) -> str:
        head = f'{{"kind":"{self._kind}","schema":{self._schema},"registry":{self._registry},'
        return head + _encode(self._options())[1:]

    def _build(self, context: Context, module: int, then: int) -> int:
        return build_json(self, context, module, root_of(self, context), then)


def build_json(constraint: JsonSchema, context: Context, module: int, root: Node, then: int) -> int:
    """Return a state that takes a value of `root` in its syntax, and goes on as `then`."""
    syntax = syntax_of(constraint, context)
    share_any_value(syntax, layout_of(constraint), root)
    return syntax.document(module, root, then)


def syntax_of(constraint: JsonSchema, context: Context) -> JsonSyntax:
    """Return the syntax that all schemas with its order of keys and its whitespace share."""
    order, layout = constraint._key_order, layout_of(constraint)
    if (key := (JsonSyntax, order, layout)) not in context.memo:
        whitespace = make_whitespace(context.builder, *layout)
        context.memo[key] = JsonSyntax(context.builder, order, whitespace)
    syntax: JsonSyntax = context.memo[key]
    return syntax


def layout_of(constraint: JsonSchema) -> Layout:
    """Return the layout of its options, as far as the schema's own `x-guidance` allows it."""
    layout = Layout(constraint._whitespace, constraint._max_indent)
    if f'"{GUIDANCE}":' not in constraint._schema:
        return layout
    return guided_layout(documents_of(constraint).schema, layout)


def defers(constraint: JsonSchema) -> bool:
    """Return whether it leaves to `parse` what cannot be enforced."""
    return constraint._defer


def form_of(constraint: JsonSchema, documents: sloppy.Tidied, quota: Quota) -> NormalForm:
    """Return the normal form of its values, given its `documents_of`."""
    return normalize(
        documents.schema,
        quota,
        registry=documents.registry,
        extra_keys=constraint._extra_keys,
        defer=constraint._defer,
        any_order=constraint._key_order == "any",
    )


def root_of(constraint: JsonSchema, context: Context) -> Node:
    """Return the root of its normal form, and tell the context what that leaves out."""
    documents = documents_of(constraint)
    for slip in documents.slips:
        if slip.outcome == "refused":
            raise ConstraintError(f"{slip.message}. {slip.fix}", pointer_to(slip.path))
        if slip.outcome == "ignored":
            context.ignored.append(f"#{pointer_to(slip.path)}: {slip.message}. {slip.fix}")
    form = form_of(constraint, documents, context.builder.quota)
    context.deferred += form.deferred
    context.narrowed += form.narrowed
    return form.root


def documents_of(constraint: JsonSchema) -> sloppy.Tidied:
    """Return copies of its schema and its registry, as they were meant, and their slips."""
    return sloppy.tidied(constraint._schema, constraint._registry)


def _with_document(schema_text: str, registry_text: str, document: object) -> tuple[str, str]:
    """Put the document into each quote that waits for one."""
    if not isinstance(document, str):
        raise UsageError(f"the document is a {type(document).__name__}, but must be a str")
    schema, registry = json.loads(schema_text), json.loads(registry_text)
    waiting = [
        raw
        for each in (schema, *(registry or {}).values())
        for raw, _, _ in sub_schemas(each, anywhere=True)
        if raw.get(QUOTE_OF) is True
    ]
    if not waiting:
        raise UsageError(
            "there is a document, but no field quotes it. Write Annotated[str, Substring(...)] "
            f'in a Python type, or "{QUOTE_OF}": true in a schema.'
        )
    for raw in waiting:
        raw[QUOTE_OF] = document
    return _write(schema), _write(registry)


def _bad_option(name: str, value: object, expected: str) -> NoReturn:
    raise UsageError(f"{name} is {value!r}, but must be {expected}")


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is no JSON value")


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        repeated = next(key for key, _ in pairs if members.pop(key, pairs) is pairs)
        raise ValueError(f"one object has the key {repeated!r} twice")
    return members


def _read(text: str | bytes) -> Any:
    text = text.removeprefix("\ufeff") if isinstance(text, str) else text
    try:
        return json.loads(text, object_pairs_hook=_no_repeats, parse_constant=_no_constant)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise ConstraintError(
            f"the schema is not JSON text: {error}. Pass a file's contents, not its name.", ""
        ) from None


def _write(schema: Any) -> str:
    check_sharing(schema, "the schema", "")
    try:
        return _encode(schema)
    except RecursionError:
        raise _too_deep() from None
    except (TypeError, ValueError) as error:
        raise ConstraintError(
            f"the schema must be JSON data: {error}", pointer_to(_first_misfit(schema))
        ) from None


def _too_deep() -> LimitError:
    return LimitError(
        "the schema holds itself, or nests too deeply to be read (max_depth). Use $ref.", ""
    )


def _first_misfit(value: Any) -> PointerPath:
    path: PointerPath = ()
    while isinstance(value, dict | list | tuple):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            try:
                _encode(member)
            except (TypeError, ValueError):
                path, value = (path, key), member
                break
        else:
            break
    return path
