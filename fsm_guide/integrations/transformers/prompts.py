"""From a user's prompts and constraints to token ids and indexes."""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import fsm_guide as fg
from fsm_guide.advice.tool_prompts import describe_tools
from fsm_guide.errors import UsageError, VocabularyError
from fsm_guide.integrations.transformers.chats import encode_chat
from fsm_guide.integrations.transformers.options import Options

Prompt = str | Sequence[Mapping[str, Any]]


def is_prompt(value: Any) -> bool:
    """Tell one text or one conversation from a batch of them."""
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(message, Mapping) for message in value)
    return isinstance(value, str)


def check_pair(model: Any, tokenizer: Any) -> None:
    if not hasattr(model, "generation_config") or not hasattr(tokenizer, "all_special_tokens"):
        raise UsageError(
            f"expected a transformers model that can generate and then its tokenizer, not a "
            f"{type(model).__name__} and a {type(tokenizer).__name__}"
        )


def encode_prompt(
    tokenizer: Any, prompt: Prompt, options: Options, tools: fg.ToolCalls | None
) -> list[int]:
    if not is_prompt(prompt) or not all("role" in message for message in _messages(prompt)):
        raise UsageError(
            f"a prompt is {prompt!r:.60}, but must be a str or a list of chat messages such as "
            '{"role": "user", "content": "..."}'
        )
    if _is_chat(tokenizer, options):
        settings = options.chat_template_kwargs or {}
        token_ids = encode_chat(tokenizer, _messages(prompt), tools, options.show_tools, settings)
    elif isinstance(prompt, str) and not options.chat_template_kwargs:
        if tools and options.show_tools and options.chat and (text := describe_tools(tools)):
            prompt = f"{text}\n\n{prompt}"
        token_ids = tokenizer(prompt)["input_ids"]
    else:
        cause = "this tokenizer has none" if options.chat else "chat=False turns it off"
        raise UsageError(
            f"chat messages and chat_template_kwargs need a chat template, but {cause}"
        )
    if not token_ids and tokenizer.bos_token_id is None:
        raise UsageError("the prompt is empty, and this model needs at least one token")
    return list(token_ids) or [tokenizer.bos_token_id]


def follow_up(
    tokenizer: Any, prompt: Prompt, answer: str, request: str, options: Options
) -> Prompt:
    """Return `prompt`, then the model's answer to it, then a new request."""
    if not _is_chat(tokenizer, options):
        return f"{prompt}\n{answer.strip()}\n\n{request}\n"
    turns = [{"role": "assistant", "content": answer}, {"role": "user", "content": request}]
    return _messages(prompt) + turns


def _is_chat(tokenizer: Any, options: Options) -> bool:
    # Mistral's own tokenizers format a chat in code, and have no template.
    has_format = getattr(tokenizer, "chat_template", None) or "Mistral" in type(tokenizer).__name__
    return options.chat and bool(has_format)


def _messages(prompt: Prompt) -> list[Mapping[str, Any]]:
    return [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)


def index_for(model: Any, tokenizer: Any, constraint: Any, options: Options) -> fg.Index:
    if isinstance(constraint, fg.Index):
        _check_vocabulary(constraint.vocabulary, model, tokenizer)
        return constraint
    return fg.compile(
        constraint_of(constraint),
        vocabulary_of(model, tokenizer),
        cache=options.cache,
        limits=options.limits,
        bundle=options.bundle,
        bundle_only=options.bundle_only,
    )


def constraint_of(constraint: Any) -> fg.Constraint:
    if isinstance(constraint, str):
        raise UsageError("a str could mean either fg.Regex(text) or fg.JsonSchema(text): say which")
    if constraint is None:
        raise UsageError("the constraint is None. For free text, call model.generate.")
    return constraint if isinstance(constraint, fg.Constraint) else fg.JsonSchema(constraint)


_VOCABULARIES: "weakref.WeakKeyDictionary[Any, tuple[object, fg.Vocabulary]]" = (
    weakref.WeakKeyDictionary()
)


def vocabulary_of(model: Any, tokenizer: Any) -> fg.Vocabulary:
    """Return the tokenizer's vocabulary. It is read again only if tokens or EOS ids changed."""
    stops = model.generation_config.eos_token_id
    listed = [tokenizer.eos_token_id, *(stops if isinstance(stops, list | tuple) else [stops])]
    size = len(tokenizer)
    eos = sorted({token_id for token_id in listed if token_id is not None and 0 <= token_id < size})
    state = (size, eos, tuple(tokenizer.all_special_tokens))
    known = _VOCABULARIES.get(tokenizer)
    if known is None or known[0] != state:
        vocabulary = fg.Vocabulary.from_pretrained(tokenizer, eos_token_ids=eos or None)
        known = _VOCABULARIES[tokenizer] = (state, vocabulary)
    return known[1]


def _check_vocabulary(vocabulary: fg.Vocabulary, model: Any, tokenizer: Any) -> None:
    try:
        own = vocabulary_of(model, tokenizer)
    except VocabularyError:
        return  # A tokenizer that cannot be read is why one would list the tokens by hand.
    if own.fingerprint != vocabulary.fingerprint:
        for token_id, (first, second) in enumerate(
            zip(vocabulary.tokens, own.tokens, strict=False)
        ):
            if first and second and first != second:
                raise VocabularyError(
                    f"The index is for another vocabulary: its token {token_id} is {first!r}, and "
                    f"the tokenizer's is {second!r}. Compile the constraint for this tokenizer."
                )
