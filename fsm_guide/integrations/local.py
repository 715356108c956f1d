"""What the calls for local engines share: reading a constraint, and judging the tokens written."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import fsm_guide as fg
from fsm_guide._util.arguments import whole_number
from fsm_guide.errors import TokenError, UsageError

FREE_TEXT = fg.Regex("(?s).*")
_DEFAULT_MAX_NEW_TOKENS = 512


class SingleProcessor:
    """The base of the logits processors that follow one index, perhaps within a budget."""

    def __init__(self, index: fg.Index, max_tokens: int | None) -> None:
        if not isinstance(index, fg.Index):
            raise UsageError(
                f"LogitsProcessor takes an Index, not a {type(index).__name__}. Call "
                "fsm_guide.compile first, with the vocabulary that vocabulary_of returns."
            )
        index.guide(max_tokens)  # Refuses a budget that is too small.
        self._index, self._max_tokens = index, max_tokens

    def __reduce__(self) -> tuple[Any, ...]:
        """Let a processor travel to a worker process, where it starts as if it had not run."""
        return functools.partial(type(self), max_tokens=self._max_tokens), (self._index,)


def constraint_of(constraint: Any) -> fg.Constraint:
    if isinstance(constraint, str):
        raise UsageError("a str could mean either fg.Regex(text) or fg.JsonSchema(text): say which")
    if constraint is None:  # As `from_request` gives for plain chat.
        return FREE_TEXT
    return constraint if isinstance(constraint, fg.Constraint) else fg.JsonSchema(constraint)


def is_prompt(value: Any) -> bool:
    """Tell one text or one conversation from a batch of them."""
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(message, Mapping) for message in value)
    return isinstance(value, str)


def messages_of(prompt: Any) -> list[Mapping[str, Any]]:
    """Return a prompt as a chat, in which a text is the user's message."""
    if isinstance(prompt, str):
        return [{"role": "user", "content": prompt}]
    if not is_prompt(prompt) or not all("role" in message for message in prompt):
        raise UsageError(
            f"a prompt is {prompt!r:.60}, but must be a str or a list of chat messages such as "
            '{"role": "user", "content": "..."}'
        )
    return list(prompt)


def token_limit(max_new_tokens: int | None, budget: int | None) -> int:
    """Return after how many tokens an output is cut off."""
    for name, value in (("max_new_tokens", max_new_tokens), ("max_tokens", budget)):
        if value is not None:
            whole_number(value, name, 1)
    if max_new_tokens and budget and max_new_tokens < budget:
        raise UsageError(
            f"max_new_tokens={max_new_tokens} would cut off an output that the budget "
            f"max_tokens={budget} allows. Leave max_new_tokens out."
        )
    return max_new_tokens or budget or _DEFAULT_MAX_NEW_TOKENS


def replay(
    index: fg.Index, budget: int | None, token_ids: Iterable[int]
) -> tuple[fg.Guide, str | None]:
    """Return a guide that has taken an output up to its end; and why it refused a token, if so."""
    guide, vocabulary = index.guide(budget), index.vocabulary
    scratch = fg.allocate_bitmask(1, len(vocabulary))
    for position, token_id in enumerate(token_ids):
        if budget:
            guide.fill_bitmask(scratch)  # This is when a guide notes that its budget bites.
        try:
            guide.advance(token_id)
        except TokenError as error:
            # A special token is the padding after some other rule stopped the row.
            if 0 <= token_id < len(vocabulary) and vocabulary.tokens[token_id]:
                return guide, f"The output breaks the constraint at token {position}: {error}"
            break
        if guide.is_finished:
            break
    return guide, None


def complete_result(
    index: fg.Index, budget: int | None, token_ids: Iterable[int], prompt: str
) -> fg.Result:
    """Return the result of an output, or raise its error."""
    guide, fault = replay(index, budget, token_ids)
    result = fg.Result(guide, fault=fault, prompt=prompt)
    result.raise_for_status()
    return result
