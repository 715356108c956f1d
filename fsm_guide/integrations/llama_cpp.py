"""A logits processor for llama-cpp-python.

It runs inside a C callback, where an exception is dropped and sampling goes on unmasked. So it
never raises there: it ends the output, and keeps the error for its owner.
"""

import functools
import logging
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from fsm_guide import Index, Vocabulary, apply_bitmask
from fsm_guide.errors import TokenError, UsageError, VocabularyError
from fsm_guide.integrations.callers import calling_method
from fsm_guide.integrations.histories import Histories, Status

__all__ = ["LogitsProcessor", "vocabulary_of"]

_logger = logging.getLogger(__name__)


def vocabulary_of(llama: Any) -> Vocabulary:
    """Return a `Llama`'s vocabulary: it ends where llama.cpp stops, and keeps a leading space."""
    if not isinstance(llama, llama_cpp.Llama):
        raise UsageError(f"vocabulary_of takes a llama_cpp.Llama, not a {type(llama).__name__}")
    ends = [token_id for token_id in range(llama.n_vocab()) if _stops_at(llama, token_id)]
    return Vocabulary.from_pretrained(
        llama.model_path, eos_token_ids=ends, strips_leading_space=False
    )


class LogitsProcessor:
    """Forbids every token that would break a constraint. It serves one call at a time.

    `max_tokens` is a budget within which every output ends validly. A failure ends the output, is
    logged, and is kept as `error` until the next call; a `with` block raises it at its end.
    """

    def __init__(self, index: Index, *, max_tokens: int | None = None) -> None:
        if not isinstance(index, Index):
            raise UsageError(
                f"LogitsProcessor takes an Index, not a {type(index).__name__}. Call "
                "fsm_guide.compile(constraint, vocabulary_of(llama)) first."
            )
        index.guide(max_tokens=max_tokens)  # Refuses a budget that is too small.
        self._vocabulary, self._histories = index.vocabulary, Histories([index], max_tokens)
        self._index, self._max_tokens = index, max_tokens
        self._sampler: Any = None  # llama-cpp-python makes one for each call.
        self._has_run = False
        self._unreported: BaseException | None = None
        self.error: BaseException | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Let a processor travel to a worker process, where it starts as if it had not run."""
        return functools.partial(type(self), max_tokens=self._max_tokens), (self._index,)

    def __enter__(self) -> "LogitsProcessor":
        self._has_run, self._unreported = False, None
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind is None and self._unreported is not None:
            raise self._unreported
        if kind is None and not self._has_run:
            raise UsageError(
                "the processor was never called, so the output is not constrained. Pass it as "
                "logits_processor=[processor], read a stream inside the block, and leave out "
                "logit_bias, beside which llama-cpp-python drops every processor."
            )

    def __call__(self, input_ids: NDArray[np.intc], scores: NDArray[np.single]) -> Any:
        eos, self._has_run = self._vocabulary.eos_token_ids[0], True
        try:
            call = calling_method(llama_cpp.Llama) or {}
            if in_generate := call.get("idx") is not None:
                eos = call["self"].token_eos()
                input_ids = input_ids[: call["idx"] + 1]  # Unverified drafts may follow.
                self._notice_new_call(call["self"])
            outputs = self._histories.outputs_of(np.array([input_ids], np.int64))
            if not in_generate and not outputs.size:
                self.error = None
            if self.error is None:
                return self._masked(outputs, scores)
        except BaseException as error:  # Ctrl-C would be dropped too.
            self.error, self._unreported = error, self._unreported or error
            _logger.error("Ending the output before it is complete: %r", error)
        only_eos = np.full(len(scores), -np.inf, np.single)
        only_eos[min(eos, len(scores) - 1)] = 0
        return only_eos

    def _notice_new_call(self, llama: Any) -> None:
        if llama._sampler is not self._sampler:
            self._sampler, self.error = llama._sampler, None
            self._histories.reset()
            _check_vocabulary(self._vocabulary, llama)

    def _masked(self, outputs: NDArray[np.int64], scores: NDArray[np.single]) -> Any:
        bitmask, (status,) = self._histories.masks(outputs, len(scores))
        if status is Status.ENDED and not np.isin(outputs, self._vocabulary.eos_token_ids).any():
            raise TokenError(
                f"the forbidden token {outputs[0, -1]} was sampled. Put this processor last, and "
                "pass no grammar or response_format beside it."
            )
        masked = np.array(scores)
        apply_bitmask(masked, bitmask)
        if masked.max() == -np.inf:
            raise TokenError("another processor has banned every token that the constraint allows")
        return masked


def _stops_at(llama: Any, token_id: int) -> bool:
    return bool(llama_cpp.llama_vocab_is_eog(llama._model.vocab, token_id))


def _check_vocabulary(vocabulary: Vocabulary, llama: Any) -> None:
    """Compare the ends, and some short tokens: `detokenize` cannot spell long ones."""
    size = min(len(vocabulary), llama.n_vocab())
    sample = {i: vocabulary.tokens[i] for i in range(0, size, size // 16 + 1)}
    if not all(i < size and _stops_at(llama, i) for i in vocabulary.eos_token_ids) or any(
        token and len(token) < 16 and llama._model.detokenize([i]) != token
        for i, token in sample.items()
    ):
        raise VocabularyError(
            "the index is for another vocabulary than this model's. Compile it for "
            "vocabulary_of(llama)."
        )
