"""From a user's prompts and constraints to token ids and indexes."""

import weakref
from typing import Any

import fsm_guide as fg
from fsm_guide.errors import UsageError, VocabularyError
from fsm_guide.integrations.chats import Prompt, has_template
from fsm_guide.integrations.local import FREE_TEXT, constraint_of, messages_of
from fsm_guide.integrations.transformers.options import Options


def check_pair(model: Any, tokenizer: Any) -> None:
    if not hasattr(model, "generation_config") or not hasattr(tokenizer, "all_special_tokens"):
        raise UsageError(
            f"expected a transformers model that can generate and then its tokenizer, not a "
            f"{type(model).__name__} and a {type(tokenizer).__name__}"
        )


def follow_up(
    tokenizer: Any, prompt: Prompt, answer: str, request: str, options: Options
) -> Prompt:
    """Return `prompt`, then the model's answer to it, then a new request."""
    if not (options.chat and has_template(tokenizer)):
        return f"{prompt}\n{answer.strip()}\n\n{request}\n"
    turns = [{"role": "assistant", "content": answer}, {"role": "user", "content": request}]
    return messages_of(prompt) + turns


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
        bundle_only=options.bundle_only and constraint not in (None, FREE_TEXT),
    )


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
