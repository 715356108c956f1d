"""The fields of a request that constrain its answer, as opposed to its tool calls."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from fsm_guide.chat import gemini
from fsm_guide.chat.documents import Fields, as_mapping, conflict, moved
from fsm_guide.chat.tags import StructuralTag
from fsm_guide.chat.tool_changes import items_of
from fsm_guide.chat.whitespace_patterns import whitespace_within
from fsm_guide.chat.wrappers import ANY_OBJECT
from fsm_guide.constraints.base import Constraint
from fsm_guide.constraints.grammar import Grammar
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.constraints.text import Choice, Regex
from fsm_guide.errors import ConstraintError, UnsupportedError

Options = dict[str, Any]

_KINDS = ("json", "regex", "choice", "grammar", "json_object", "structural_tag")
# The fields that hold a whole constraint, and the kind of each.
_WHOLE = {
    "json_schema": "json",
    "regex": "regex",
    "ebnf": "grammar",
    **{prefix + kind: kind for prefix in ("", "guided_") for kind in _KINDS},
}
_PATTERNS = ("whitespace_pattern", "guided_whitespace_pattern")
_SWITCHES = ("disable_any_whitespace", "disable_additional_properties")
_BACKEND = ("disable_fallback", "backend", "backend_was_auto", "_backend", "_backend_was_auto")
_VLLMS = ("structured_outputs", "guided_decoding")  # Each holds nothing but a constraint.
_FORMATS = ("response_format", "text_format", "output_format")
_FORMAT_HOLDERS = ("text", "output_config")
FIELDS = (*_WHOLE, *_VLLMS, *_FORMATS, *_FORMAT_HOLDERS, "format", "sampling_params")
# Other APIs' constraints, which must not pass for a free request.
_FOREIGN = ("outputConfig", "response_model")
_SETTINGS = ("sampling_params", "nvext", "parameters", *gemini.FIELDS)


class Answer(NamedTuple):
    constraint: Constraint
    pointer: str
    kind: str
    is_content: bool = False  # About a message's content, and so not about its tool calls.


def find_answer(request: Fields, options: Options) -> Answer | None:
    holders = [request, *(request.child(n) for n in _SETTINGS if as_mapping(request.data.get(n)))]
    if isinstance(request.data.get("sampling_params"), list):
        raise request.unsupported("sampling_params", "this is a batch. Pass one request at a time")
    for holder in holders[:]:
        for inner in (holder.child(name) for name in _VLLMS if name in holder.data):
            inner.allow_only((*_KINDS, *_SWITCHES, *_BACKEND, _PATTERNS[0]))
            holders.append(inner)
    for holder in holders:
        _refuse_unread(holder)
        options = options | _own_options(holder)
    found = [each for holder in holders for each in _whole(holder, options)]
    found += _formats(holders, options)
    if any(each.kind == "json" for each in found):
        found = [each for each in found if each.kind != "json_object"]
    if len({each.constraint for each in found}) > 1:
        raise conflict(*(each.pointer for each in found))
    return next(iter(found), None)


def _refuse_unread(holder: Fields) -> None:
    if holder.get("grammar_lazy", bool, False):
        raise holder.unsupported(
            "grammar_lazy",
            'a grammar that waits for a trigger is written as a "structural_tag": use '
            '"triggered_tags", with the rest of the grammar as the content of a tag',
        )
    for name in _FOREIGN:
        if name in holder.data:
            raise holder.unsupported(name, 'this is not read. Use "response_format" or "tools"')


def _own_options(holder: Fields) -> Options:
    options: Options = {}
    if holder.get("disable_any_whitespace", bool, False):
        options["whitespace"] = "compact"
    if holder.get("disable_additional_properties", bool, False):
        options["extra_keys"] = False
    for name in _PATTERNS:
        if name in holder.data:
            pattern = holder.get(name, str)
            try:
                options = whitespace_within(pattern) | options
            except ConstraintError as error:
                raise moved(error, f"{holder.pointer}/{name}") from None
    return options


def _whole(holder: Fields, options: Options) -> Iterator[Answer]:
    for name, kind in _WHOLE.items():
        if holder.get(name, bool, False) if kind == "json_object" else _has(holder, name):
            yield _made(holder, name, kind, options)


def _has(holder: Fields, name: str) -> bool:
    value = holder.data.get(name, "")
    return not isinstance(value, str) or value != ""


def _formats(holders: list[Fields], options: Options) -> Iterator[Answer]:
    request = holders[0]
    places = [(holder, name) for holder in holders for name in _FORMATS]
    updates = [
        i for i in items_of(request, "input") if i.data.get("type") == "configuration_update"
    ]
    for name in _FORMAT_HOLDERS:  # SGLang's native API has the prompt under "text".
        setters = [each for each in (request, *updates) if as_mapping(each.data.get(name))]
        places += [(latest.child(name), "format") for latest in setters[-1:]]
    for holder, name in places:
        is_geminis = name == "response_format" and gemini.is_format(holder.data.get(name))
        if name in holder.data and not is_geminis:
            if made := _response_format(holder, name, options):
                yield made._replace(pointer=f"{holder.pointer}/{name}", is_content=True)
    for kind, schema, pointer in (each for holder in holders for each in gemini.formats_in(holder)):
        yield _answer(schema, pointer, kind, options)._replace(is_content=True)
    if _has(request, "format") and request.data["format"] != "text":  # Ollama's.
        value = request.data["format"]
        kind = "json_object" if isinstance(value, str) and value == "json" else "json"
        yield _made(request, "format", kind, options)._replace(is_content=True)


def _response_format(holder: Fields, name: str, options: Options) -> Answer | None:
    value = holder.data[name]
    if isinstance(value, type) or _is_outlines(value):  # Clients' `parse` takes a class.
        return _made(holder, name, "json", options)
    form = holder.child(name)
    kind = form.get("type", str)
    if kind == "structural_tag":
        return _made(holder, name, kind, options)
    if kind not in ("text", "json_object", "json_schema"):
        raise form.unsupported(
            "type", 'expected "text", "json_object", "json_schema" or "structural_tag"'
        )
    body = form.child("json_schema") if "json_schema" in form.data else form
    if body is not form:
        body.allow_only(("name", "description", "schema", "strict"))
        if "schema" in form.data and form.data["schema"] != body.data.get("schema"):
            raise form.error("schema", "this belongs inside 'json_schema'")
    elif kind == "json_schema":
        form.any("schema")
    if "schema" in body.data:
        if kind == "text":
            raise form.error("type", 'a "text" format has no schema. Write "json_schema"')
        return _made(body, "schema", "json", options)
    form.allow_only(("type", "name", "description", "strict", "json_schema"))
    return None if kind == "text" else _made(holder, name, "json_object", options)


def _made(holder: Fields, name: str, kind: str, options: Options) -> Answer:
    return _answer(holder.any(name), f"{holder.pointer}/{name}", kind, options)


def _answer(value: Any, pointer: str, kind: str, options: Options) -> Answer:
    with_any_keys: Options = {**options, "extra_keys": True}
    makers: dict[str, Callable[[Any], Constraint]] = {
        "json": lambda schema: JsonSchema(schema, **options),
        "json_object": lambda _: JsonSchema(ANY_OBJECT, **with_any_keys),
        "regex": Regex,
        "choice": Choice,
        "enum": lambda schema: Choice(Fields(JsonSchema(schema).schema, "").strings("enum")),
        "grammar": Grammar,
        "structural_tag": lambda spec: StructuralTag(spec, **options),
    }
    try:
        return Answer(from_outlines(value, options) or makers[kind](value), pointer, kind)
    except ConstraintError as error:
        raise moved(error, pointer) from None


def _is_outlines(value: object) -> bool:
    return type(value).__module__.partition(".")[0] == "outlines"


def from_outlines(value: Any, options: Options) -> Constraint | None:
    """Return what one of Outlines' output types means; None for any other value."""
    if not _is_outlines(value):
        return None
    if (kind := type(value).__name__) == "Regex":
        return Regex(value.pattern)
    if kind == "CFG":
        return Grammar(value.definition)
    if kind == "Choice":
        return Choice(value.items)
    if kind == "JsonSchema":
        pattern = getattr(value, "whitespace_pattern", None)
        layout = {} if pattern is None else whitespace_within(pattern)
        return JsonSchema(value.schema, **options | layout)
    raise UnsupportedError(
        f"Outlines' {kind} is not read. Pass its pattern, from outlines.types.dsl.to_regex, as "
        '{"regex": pattern}.'
    )
