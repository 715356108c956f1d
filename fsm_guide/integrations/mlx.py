"""Constrained decoding with mlx-lm."""

import collections
import functools
import weakref
from collections.abc import Mapping
from typing import Any

import mlx.core as mx
import mlx_lm
import numpy as np

from fsm_guide import Index, Result, Vocabulary, compile
from fsm_guide.errors import BitmaskError, UsageError
from fsm_guide.integrations.callers import variables_in
from fsm_guide.integrations.chats import Prompt, follow_template
from fsm_guide.integrations.histories import Histories
from fsm_guide.integrations.local import (
    SingleProcessor,
    complete_result,
    constraint_of,
    token_limit,
)

__all__ = ["LogitsProcessor", "generate", "vocabulary_of"]

_REMEMBERED = 4096  # Histories: more than a batch and its drafts have between two steps.

_Sequence = tuple[int, Histories]  # A prompt's length, and what follows that prompt.


def generate(
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    constraint: Any,
    *,
    max_new_tokens: int | None = None,
    max_tokens: int | None = None,
    chat: bool = True,
    chat_template_kwargs: Mapping[str, Any] | None = None,
    show_tools: bool = True,
    **options: Any,
) -> Result:
    """Run a model under a constraint. Return a complete, valid output, or raise.

    The named arguments are as for transformers' `generate`, and the others go to
    `mlx_lm.stream_generate`. With `input_embeddings`, the prompt is "".
    """
    limit, is_compiled = token_limit(max_new_tokens, max_tokens), isinstance(constraint, Index)
    wanted, text = constraint.constraint if is_compiled else constraint_of(constraint), ""
    if (embeddings := options.get("input_embeddings")) is None:
        settings: Any = {"chat_template_kwargs": chat_template_kwargs, "show_tools": show_tools}
        wanted, ids, text = follow_template(
            tokenizer, prompt, wanted, is_compiled=is_compiled, chat=chat, **settings
        )
    elif prompt:
        raise UsageError('input_embeddings take the place of the prompt, so give "" for it')
    else:  # The model does not read these, but without them no processor sees the first token.
        ids = [tokenizer.bos_token_id or 0] * len(embeddings)
    index = constraint if is_compiled else compile(wanted, vocabulary_of(tokenizer))
    others = options.get("logits_processors") or ()
    options["logits_processors"] = [*others, LogitsProcessor(index, max_tokens=max_tokens)]
    steps = mlx_lm.stream_generate(model, tokenizer, ids, max_tokens=limit, **options)
    return complete_result(index, max_tokens, [step.token for step in steps], text)


def vocabulary_of(tokenizer: Any) -> Vocabulary:
    """Return the vocabulary of a tokenizer from `mlx_lm.load`. It ends where mlx-lm stops."""
    return _vocabulary(tokenizer, tuple(sorted(tokenizer.eos_token_ids)))


@functools.lru_cache(maxsize=2)
def _vocabulary(tokenizer: Any, eos_token_ids: tuple[int, ...]) -> Vocabulary:
    return Vocabulary.from_pretrained(tokenizer, eos_token_ids=eos_token_ids)


class LogitsProcessor(SingleProcessor):
    """Forbids every token that would break a constraint. For one thread at a time.

    One processor may serve any number of calls, all the sequences of a batch, and a draft model
    too. `max_tokens` is a budget within which every output ends validly.
    """

    def __init__(self, index: Index, *, max_tokens: int | None = None) -> None:
        super().__init__(index, max_tokens)
        self._running: weakref.WeakKeyDictionary[Any, _Sequence] = weakref.WeakKeyDictionary()
        self._seen: collections.OrderedDict[int, _Sequence] = collections.OrderedDict()  # By hash.

    def __call__(self, tokens: Any, logits: Any) -> Any:
        history, width = np.array(tokens).astype(np.int64), logits.shape[-1]
        if history.ndim != 1 or logits.size != width:
            raise BitmaskError(
                f"tokens has shape {history.shape} and logits {logits.shape}, but they must be "
                "those of one sequence"
            )
        start, histories = self._sequence_of(history)
        bitmask, _ = histories.masks(history[None, start:], width)
        bits = np.unpackbits(bitmask.astype("<i4").view(np.uint8), count=width, bitorder="little")
        allowed = mx.array(bits.view(np.bool_))
        # Where another processor has banned every legal token, the constraint wins. Raising would
        # mean waiting for the forward pass.
        is_stuck = mx.where(allowed, logits, -mx.inf).max() == -mx.inf
        return mx.where(allowed, mx.where(is_stuck, 0, logits), -mx.inf)

    def _sequence_of(self, history: Any) -> _Sequence:
        """Tokens cannot tell a new prompt from a sequence that goes on, but the caller can."""
        for variables in variables_in("mlx_lm.generate"):
            if (owner := _owner_in(variables)) is None:
                continue
            if owner not in self._running:
                if variables.get("input_embeddings") is not None and "y" in variables:
                    raise UsageError(
                        "mlx-lm calls no processor for the first token after input_embeddings with "
                        "an empty prompt. Use fsm_guide.integrations.mlx.generate."
                    )
                self._running[owner] = self._begun_with(history)
            return self._running[owner]
        # In any other loop, a history is a prompt unless it is at most one token past a known one.
        key = hash(history.tobytes())
        sequence = self._seen.pop(key, None) or self._seen.get(hash(history[:-1].tobytes()))
        self._seen[key] = sequence or self._begun_with(history)
        if len(self._seen) > _REMEMBERED:
            self._seen.popitem(last=False)
        return self._seen[key]

    def _begun_with(self, prompt: Any) -> _Sequence:
        return len(prompt), Histories([self._index], self._max_tokens)


def _owner_in(variables: Mapping[str, Any]) -> Any:
    """Return an object that mlx-lm makes once for each sequence, if a frame of its own has one."""
    if "e" in variables and (buffers := getattr(variables.get("self"), "_token_context", None)):
        return buffers[variables["e"]]  # In a batch.
    return variables.get("_step") if "prompt_cache" in variables else None
