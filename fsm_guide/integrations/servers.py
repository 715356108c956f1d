"""What the SGLang and vLLM integrations share: the vocabulary, the constraints and the settings."""

import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from fsm_guide import (
    BackgroundCompiler,
    Choice,
    Constraint,
    Grammar,
    JsonSchema,
    Regex,
    StructuralTag,
    Vocabulary,
)
from fsm_guide.chat.wrappers import ANY_OBJECT
from fsm_guide.errors import IndexFileError, UsageError

_WARM_UP = JsonSchema({"properties": {"a": {"pattern": "^a+$", "maxLength": 9, "minimum": 1}}})
_SWITCH = {"": False, "0": False, "false": False, "1": True, "true": True}
_OTHER_REFERENCE = re.compile(r'"\$(?:ref|\w+Ref)": "(?!#/(?:\$defs|definitions)/)')
_OPEN: dict[str, Any] = {"extra_keys": True}
_CLOSED_ON_TOP: dict[str, Any] = {"extra_keys": "nested"}
_MAKERS: dict[str, Callable[[Any], Constraint]] = {
    "regex": Regex,
    "choice": Choice,
    "grammar": Grammar,
    "ebnf": Grammar,
}


def constraint_of(kind: str, spec: Any, schema_options: dict[str, Any]) -> Constraint:
    """Return the constraint that a server hands to its backend. Its options hold for all JSON."""
    if kind == "json_object":
        return JsonSchema(ANY_OBJECT, **schema_options | _OPEN)
    if kind == "json":
        schema = JsonSchema(spec, **schema_options)
        if (spec := _calls_as_tag(schema.schema, schema_options)) is None:
            return schema
    elif kind != "structural_tag":
        return _MAKERS[kind](spec)
    # Tool calls come as tags, and a tool takes no argument that it does not declare.
    return StructuralTag(spec, **_CLOSED_ON_TOP | schema_options)


def _calls_as_tag(schema: Any, schema_options: dict[str, Any]) -> dict[str, Any] | None:
    """Return a tag for the schema in which a server asks for calls, if its parser has no tag.

    Both servers write a list of `{"name": ..., "parameters": ...}`, with all definitions on top.
    """
    match schema:
        case {"type": "array", "minItems": 1, "items": dict(items), **rest}:
            is_single = rest.get("maxItems") == 1
        case _:
            return None
    definitions = {key: rest.pop(key) for key in ("$defs", "definitions") if key in rest}
    branches = items.get("anyOf")
    if items != {"type": "object", "anyOf": branches} or not isinstance(branches, list):
        branches = [items]
    if rest != ({"maxItems": 1} if is_single else {}) or not branches:
        return None
    if _OTHER_REFERENCE.search(json.dumps(schema)):  # It would lead elsewhere from inside a tag.
        return None
    gap, tags = "" if schema_options.get("whitespace") == "compact" else " ", []
    for branch in branches:
        match branch:
            case {"properties": {"name": {"enum": [str(name)]}, "parameters": dict(arguments)}}:
                both = {"name": {"type": "string", "enum": [name]}, "parameters": arguments}
            case _:
                return None
        if branch != {"properties": both, "required": [*both]}:
            return None
        begin = f'{{"name":{gap}{json.dumps(name, ensure_ascii=False)},{gap}"parameters":{gap}'
        content = {"type": "json_schema", "json_schema": arguments | definitions}
        tags.append({"begin": begin, "content": content, "end": "}"})
    calls: dict[str, Any] = {"type": "tags_with_separator", "tags": tags, "separator": f",{gap}"}
    calls |= {"at_least_one": True, "stop_after_first": is_single}
    return {"format": {"type": "tag", "begin": "[", "content": calls, "end": "]"}}


def served_vocabulary(tokenizer: Any, width: int, eos_token_ids: Iterable[int]) -> Vocabulary:
    """Return the vocabulary of a server whose model has `width` logits, and stops at these ids.

    Servers decode an output as the continuation of its prompt, so a leading space is never dropped.
    """
    found = Vocabulary.from_pretrained(tokenizer, strips_leading_space=False)
    tokens = [*found.tokens[:width], *[None] * (len(found) - width)]
    eos = {*found.eos_token_ids, *eos_token_ids}
    tokens += [None] * (max(eos) + 1 - len(tokens))
    return Vocabulary(tokens, eos, special_tokens=found.special_tokens)


def start_compiler(vocabulary: Vocabulary, bundles: Sequence[str] = ()) -> BackgroundCompiler:
    """Return a compiler that the environment has configured, once its kernels are loaded.

    `bundles` are paths that the command line gave, which take the place of FSM_GUIDE_BUNDLE.
    """
    named = os.environ.get("FSM_GUIDE_BUNDLE", "")
    paths = [named] if os.path.isfile(named) else named.split(os.pathsep)
    bundle = list(bundles or filter(None, paths))
    only = os.environ.get("FSM_GUIDE_BUNDLE_ONLY", "")
    if (bundle_only := _SWITCH.get(only.lower())) is None:
        raise UsageError(f"FSM_GUIDE_BUNDLE_ONLY is {only!r}, but must be 1 or 0")
    if bundle_only and not bundle:
        raise UsageError("FSM_GUIDE_BUNDLE_ONLY is set, so FSM_GUIDE_BUNDLE must name a bundle")
    try:
        compiler = BackgroundCompiler(vocabulary, bundle=bundle, bundle_only=bundle_only)
    except IndexFileError as error:
        setting = "--bundle" if bundles else "FSM_GUIDE_BUNDLE"
        raise IndexFileError(
            f"{setting}: {error} This server's vocabulary is Vocabulary.from_pretrained("
            f"MODEL, eos_token_ids={list(vocabulary.eos_token_ids)}, "
            f"strips_leading_space={vocabulary.strips_leading_space})."
        ) from None
    if not bundle_only:  # After an install this takes longer than a server lets a request wait.
        compiler.submit(_WARM_UP).exception()
    return compiler
