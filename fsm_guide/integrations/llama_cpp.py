"""Constrained decoding with llama-cpp-python.

A processor runs inside a C callback, where an exception is dropped and sampling goes on unmasked.
So ours never raises there: it ends the output, and keeps the error for its owner to raise.
"""

import functools
import logging
import weakref
from collections.abc import Mapping
from typing import Any

import llama_cpp
import numpy as np
from llama_cpp.llama_speculative import LlamaDraftModel
from numpy.typing import NDArray

from fsm_guide import ChatTemplate, Index, Result, Vocabulary, apply_bitmask, compile
from fsm_guide._util.arguments import whole_number
from fsm_guide.errors import TokenError, UsageError, VocabularyError
from fsm_guide.integrations.callers import variables_in
from fsm_guide.integrations.chats import Prompt, functions_of, tools_in, with_description
from fsm_guide.integrations.histories import Histories, Status
from fsm_guide.integrations.local import (
    SingleProcessor,
    complete_result,
    constraint_of,
    messages_of,
    token_limit,
)
from fsm_guide.runtime.guide import DEFAULT_DRAFT_TOKENS
from fsm_guide.vocabulary.source import Encoder, LazyEncoder

__all__ = ["DraftModel", "LogitsProcessor", "generate", "vocabulary_of"]

# These would end an output early, constrain it a second time, or change what a call returns.
_OWN_TEMPLATE = "chat_template.default"  # The chat format that renders the model's template.
_REFUSED = ("stop", "stopping_criteria", "grammar", "response_format", "tool_choice", "stream")
_VOCABULARIES: weakref.WeakKeyDictionary[Any, Vocabulary] = weakref.WeakKeyDictionary()
_logger = logging.getLogger(__name__)


def generate(
    llama: Any,
    prompt: Prompt,
    constraint: Any,
    *,
    max_new_tokens: int | None = None,
    max_tokens: int | None = None,
    chat: bool = True,
    show_tools: bool = True,
    **options: Any,
) -> Result:
    """Run a `Llama` under a constraint. Return a complete, valid output, or raise.

    The named arguments are as for transformers' `generate`, and the others go to
    `create_chat_completion`; or for a text that is no chat, to `create_completion`.
    """
    _check_llama(llama)
    if refused := [name for name in _REFUSED if options.get(name)]:
        raise UsageError(f"{refused[0]} cannot be used beside a constraint here. Leave it out.")
    limit, is_compiled = token_limit(max_new_tokens, max_tokens), isinstance(constraint, Index)
    wanted = constraint.constraint if is_compiled else constraint_of(constraint)
    messages, template = messages_of(prompt), llama.metadata.get("tokenizer.chat_template", "")
    if chat and template and not llama.chat_handler and llama.chat_format == _OWN_TEMPLATE:
        reading = ChatTemplate(template)
        wanted = wanted if is_compiled else reading.adapt(wanted)
        reading.check(wanted)
    index = constraint if is_compiled else compile(wanted, vocabulary_of(llama))
    if not chat and not isinstance(prompt, str):
        raise UsageError("chat messages need a chat template, but chat=False turns it off")
    if chat and show_tools and "tools" not in options and (tools := tools_in(index.constraint)):
        if "tools" in template and llama.chat_format.startswith("chat_template."):
            options["tools"] = functions_of(tools)
        else:
            messages = with_description(messages, tools)
    has_format = template or llama.chat_handler or llama.chat_format != "llama-2"  # The fallback.
    if isinstance(prompt, str) and not (chat and has_format):
        call = functools.partial(llama.create_completion, messages[0]["content"])
    else:
        call = functools.partial(llama.create_chat_completion, messages)
    others = [*(options.pop("logits_processor", None) or ())]
    if bias := options.pop("logit_bias", None):  # Given that, llama-cpp-python drops processors.
        others.append(_biased(bias, llama.n_vocab()))
    with LogitsProcessor(index, max_tokens=max_tokens) as processor:
        # A processor is never shown the last token, so ask for one more than is wanted.
        reply = call(logits_processor=[*others, processor], max_tokens=limit + 1, **options)
    written = processor.token_ids
    if reply["choices"][0]["finish_reason"] == "stop":
        written = [*written, index.vocabulary.eos_token_ids[0]]
    names = {token_id: name.encode() for name, token_id in index.vocabulary.special_tokens.items()}
    ids = processor._prompt[processor._prompt >= 0]
    read = (index.vocabulary.tokens[each] or names.get(each, b"") for each in ids)
    return complete_result(
        index, max_tokens, written[:limit], b"".join(read).decode(errors="replace")
    )


def vocabulary_of(llama: Any) -> Vocabulary:
    """Return a `Llama`'s vocabulary: it ends where llama.cpp stops, and keeps a leading space."""
    _check_llama(llama)
    if llama not in _VOCABULARIES:
        ends = [token_id for token_id in range(llama.n_vocab()) if _stops_at(llama, token_id)]
        found = Vocabulary.from_pretrained(llama.model_path, eos_token_ids=ends)
        encoder = LazyEncoder(_encoder, llama.model_path)
        _VOCABULARIES[llama] = Vocabulary(
            found.tokens, ends, special_tokens=found.special_tokens, encoder=encoder
        )
    return _VOCABULARIES[llama]


class LogitsProcessor(SingleProcessor):
    """Forbids every token that would break a constraint. It serves one call at a time.

    `max_tokens` is a budget within which every output ends validly. A failure ends the output, is
    logged, and is kept as `error` until the next call; a `with` block raises it at its end.

    `token_ids` is the latest output, with the special tokens that llama-cpp-python's text leaves
    out. It lacks the last token, which no processor is shown: in a complete output, that is EOS.
    """

    def __init__(self, index: Index, *, max_tokens: int | None = None) -> None:
        super().__init__(index, max_tokens)
        self._vocabulary, self._histories = index.vocabulary, Histories([index], max_tokens)
        self._sampler: Any = None  # llama-cpp-python makes one for each call.
        self._has_run = self._is_in_block = False
        self._prompt = np.empty(0, np.int32)  # An image is some negative ids.
        self.token_ids: list[int] = []
        self._unreported: BaseException | None = None
        self.error: BaseException | None = None

    def __enter__(self) -> "LogitsProcessor":
        self._has_run, self._is_in_block, self._unreported = False, True, None
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        self._is_in_block = False
        if kind is None and self._unreported is not None:
            raise self._unreported
        if kind is None and not self._has_run:
            raise UsageError(
                "the processor was never called, so the output is not constrained. Pass it as "
                "logits_processor=[processor], and read a stream inside the block. Beside "
                "logit_bias, llama-cpp-python drops every processor: use fsm_guide's generate."
            )

    def __call__(self, input_ids: NDArray[np.intc], scores: NDArray[np.single]) -> Any:
        eos, self._has_run = self._vocabulary.eos_token_ids[0], True
        try:
            callers = variables_in("llama_cpp.llama")
            call = next((each for each in callers if "idx" in each), {})
            if in_generate := call.get("idx") is not None:
                eos = call["self"].token_eos()
                input_ids = input_ids[: call["idx"] + 1]  # Unverified drafts may follow.
                self._notice_new_call(call["self"])
            outputs = self._histories.outputs_of(np.array([input_ids], np.int64))
            self.token_ids = outputs[0].tolist()
            if not self.token_ids:
                self._prompt = np.array(input_ids, np.int32)
                self.error = self.error if in_generate else None
            if self.error is None:
                return self._masked(outputs, scores)
        except BaseException as error:  # Ctrl-C would be dropped too.
            self.error, self._unreported = error, self._unreported or error
            _logger.error("Ending the output before it is complete: %r", error)
        only_eos = np.full(len(scores), -np.inf, np.single)
        only_eos[min(eos, len(scores) - 1)] = 0
        return only_eos

    def _draft(self, input_ids: NDArray[np.intc], max_tokens: int) -> list[int]:
        output = input_ids[len(self._prompt) :].astype(np.int64)
        guide = None if self.error else self._histories.guide_after(output)
        return guide.propose(max_tokens, prompt=self._prompt) if guide else []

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
            if self._is_in_block:
                raise TokenError("another processor has banned every token that is allowed here")
            masked = np.zeros_like(masked)  # Nobody would hear of an error, so the constraint wins.
            apply_bitmask(masked, bitmask)
        return masked


class DraftModel(LlamaDraftModel):  # type: ignore[misc]
    """The `draft_model` of a `Llama`: it guesses from the constraint of whichever call is running.

    A call without one of our processors gets no drafts.
    """

    def __init__(self, max_tokens: int = DEFAULT_DRAFT_TOKENS) -> None:
        self._max_tokens = whole_number(max_tokens, "max_tokens", 1)

    def __call__(self, input_ids: NDArray[np.intc], /, **_: Any) -> NDArray[np.intc]:
        call = next(variables_in("llama_cpp.llama"), {})
        for processor in call.get("logits_processor") or ():
            if isinstance(processor, LogitsProcessor):
                return np.array(processor._draft(input_ids, self._max_tokens), np.intc)
        return np.empty(0, np.intc)


def _check_llama(llama: Any) -> None:
    if not isinstance(llama, llama_cpp.Llama):
        raise UsageError(f"expected a llama_cpp.Llama, not a {type(llama).__name__}")


def _biased(bias: Mapping[Any, float], n_tokens: int) -> Any:
    """Return a processor that adds a `logit_bias`."""
    added = np.zeros(n_tokens, np.single)
    for token_id, amount in bias.items():
        if not 0 <= int(token_id) < n_tokens:
            raise UsageError(f"logit_bias names the token {token_id}, but there are {n_tokens}")
        added[int(token_id)] = amount
    return lambda _, scores: scores + added


def _encoder(model_path: str) -> Encoder:
    """Return llama.cpp's own way to split a text, which drafts follow. It holds no weights."""
    tokenizer = llama_cpp.Llama(model_path, vocab_only=True, verbose=False)
    return lambda text: tokenizer.tokenize(text.encode(), add_bos=False)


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
