"""What the SGLang and vLLM integrations share: the vocabulary, the constraints and the settings."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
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
from fsm_guide._util.arguments import whole_number
from fsm_guide.chat.wrappers import ANY_OBJECT
from fsm_guide.errors import IndexFileError, UsageError
from fsm_guide.vocabulary.vocabulary import encoder_of

Frame = Callable[[dict[str, Any]], Any]  # Makes the tag of a whole turn around an answer's node.

_BUDGET = "fsm_guide_max_tokens"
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


def constraint_of(
    kind: str, spec: Any, schema_options: dict[str, Any], frame: Frame | None = None
) -> Constraint:
    """Return the constraint that a server hands to its backend. Its options hold for all JSON."""
    if kind == "json_object":
        return JsonSchema(ANY_OBJECT, **schema_options | _OPEN)
    if kind == "json":
        schema = JsonSchema(spec, **schema_options)
        if (calls := _calls_as_node(schema.schema, schema_options)) is None:
            node = {"type": "json_schema", "json_schema": schema.schema}
            return StructuralTag(frame(node), **schema_options) if frame else schema
        spec = frame(calls) if frame else {"format": calls}
    elif frame:
        name, field = ("regex", "pattern") if kind == "regex" else ("grammar", "grammar")
        return StructuralTag(frame({"type": name, field: spec}))
    elif kind != "structural_tag":
        return _MAKERS[kind](spec)
    # Tool calls come as tags, and a tool takes no argument that it does not declare.
    return StructuralTag(spec, **_CLOSED_ON_TOP | schema_options)


def _calls_as_node(schema: Any, schema_options: dict[str, Any]) -> dict[str, Any] | None:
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
    return {"type": "tag", "begin": "[", "content": calls, "end": "]"}


def budget_of(
    arguments: Mapping[str, Any] | None, is_constrained: bool, limit: int | None
) -> int | None:
    """Return the token budget among a request's extra arguments. `limit` is its `max_tokens`."""
    for name in arguments or ():
        if name.startswith("fsm_guide") and name != _BUDGET:
            raise UsageError(
                f"{name!r:.60} is no argument of fsm_guide, which takes only {_BUDGET}. Send the "
                "constraint in the server's own fields, such as response_format or tools."
            )
    if not arguments or arguments.get(_BUDGET) is None:
        return None
    budget = whole_number(arguments[_BUDGET], _BUDGET, 1)
    if not is_constrained:
        raise UsageError(
            f"{_BUDGET} needs a constraint, and this request has none. Send a response_format or "
            "strict tools with it, or use max_tokens."
        )
    if limit is not None and limit < budget:
        raise UsageError(
            f"{_BUDGET} is {budget}, but the output would be cut off after {limit} tokens. Lower "
            "it, or raise max_tokens."
        )
    return budget


def served_vocabulary(tokenizer: Any, width: int, eos_token_ids: Iterable[int]) -> Vocabulary:
    """Return the vocabulary of a server whose model has `width` logits, and stops at these ids.

    Servers decode an output as the continuation of its prompt, so a leading space is never dropped.
    """
    found = Vocabulary.from_pretrained(tokenizer, strips_leading_space=False)
    tokens = [*found.tokens[:width], *[None] * (len(found) - width)]
    eos = {*found.eos_token_ids, *eos_token_ids}
    tokens += [None] * (max(eos) + 1 - len(tokens))
    return Vocabulary(tokens, eos, special_tokens=found.special_tokens, encoder=encoder_of(found))


def with_special(vocabulary: Vocabulary, token_ids: Iterable[int]) -> Vocabulary:
    """Return a vocabulary in which these tokens are no text, but special tokens of that name."""
    tokens, special = list(vocabulary.tokens), dict(vocabulary.special_tokens)
    for token_id in token_ids:
        special[(tokens[token_id] or b"").decode(errors="replace")] = token_id
        tokens[token_id] = None
    return Vocabulary(
        tokens, vocabulary.eos_token_ids, special_tokens=special, encoder=encoder_of(vocabulary)
    )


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
    vocabulary.encode("")  # Loads the tokenizer that splits drafts, so that no batch waits for it.
    if not bundle_only:  # After an install this takes longer than a server lets a request wait.
        compiler.submit(_WARM_UP).exception()
    return compiler
