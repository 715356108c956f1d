"""What the SGLang and vLLM integrations share: the vocabulary, the constraints and the settings."""

import os
from collections.abc import Callable, Iterable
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
_MAKERS: dict[str, Callable[[Any], Constraint]] = {
    "regex": Regex,
    "choice": Choice,
    "grammar": Grammar,
    "ebnf": Grammar,
    "structural_tag": StructuralTag,
}


def constraint_of(kind: str, spec: Any, schema_options: dict[str, Any]) -> Constraint:
    """Return the constraint that a server hands to its backend."""
    if kind == "json_object":
        kind, spec, schema_options = "json", ANY_OBJECT, schema_options | {"extra_keys": True}
    return JsonSchema(spec, **schema_options) if kind == "json" else _MAKERS[kind](spec)


def served_vocabulary(tokenizer: Any, width: int, eos_token_ids: Iterable[int]) -> Vocabulary:
    """Return the vocabulary of a server whose model has `width` logits, and stops at these ids.

    Servers decode an output as the continuation of its prompt, so a leading space is never dropped.
    """
    found = Vocabulary.from_pretrained(tokenizer, strips_leading_space=False)
    tokens = [*found.tokens[:width], *[None] * (len(found) - width)]
    eos = {*found.eos_token_ids, *eos_token_ids}
    tokens += [None] * (max(eos) + 1 - len(tokens))
    return Vocabulary(tokens, eos, special_tokens=found.special_tokens)


def start_compiler(vocabulary: Vocabulary) -> BackgroundCompiler:
    """Return a compiler that the environment has configured, once its kernels are loaded."""
    bundle = os.environ.get("FSM_GUIDE_BUNDLE") or None
    only = os.environ.get("FSM_GUIDE_BUNDLE_ONLY", "")
    if (bundle_only := _SWITCH.get(only.lower())) is None:
        raise UsageError(f"FSM_GUIDE_BUNDLE_ONLY is {only!r}, but must be 1 or 0")
    if bundle_only and not bundle:
        raise UsageError("FSM_GUIDE_BUNDLE_ONLY is set, so FSM_GUIDE_BUNDLE must name a bundle")
    try:
        compiler = BackgroundCompiler(vocabulary, bundle=bundle, bundle_only=bundle_only)
    except IndexFileError as error:
        raise IndexFileError(
            f"FSM_GUIDE_BUNDLE: {error} This server's vocabulary is Vocabulary.from_pretrained("
            f"MODEL, eos_token_ids={list(vocabulary.eos_token_ids)}, strips_leading_space=False)."
        ) from None
    if not bundle_only:  # After an install this takes longer than a server lets a request wait.
        compiler.submit(_WARM_UP).exception()
    return compiler
