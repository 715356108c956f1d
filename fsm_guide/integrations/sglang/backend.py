"""The grammar backend that `--grammar-backend fsm_guide` selects in SGLang."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from sglang.srt import runtime_context
from sglang.srt.constrained import base_grammar_backend as base
from sglang.srt.constrained.grammar_manager import GrammarManager
from sglang.srt.constrained.reasoner_grammar_backend import (
    ReasonerGrammarBackend,
    ReasonerGrammarObject,
)
from sglang.srt.parser.reasoning_parser import ReasoningParser

from fsm_guide import BackgroundCompiler, Index, allocate_bitmask, apply_bitmask
from fsm_guide.bundle import NotBundled
from fsm_guide.errors import ConstraintError, FsmGuideError, TokenError, UsageError, VocabularyError
from fsm_guide.integrations.patches import check_uses, wrap
from fsm_guide.integrations.served import ServedGuide
from fsm_guide.integrations.servers import (
    Frame,
    budget_of,
    constraint_of,
    served_vocabulary,
    start_compiler,
    with_special,
)
from fsm_guide.runtime.guide import arena_of

_ANY_JSON = "$$ANY$$"
_logger = logging.getLogger(__name__)


def create(tokenizer: Any, width: int, eos: Iterable[int]) -> Any:
    # A backend is told nothing of a request, so the manager that calls it has to be changed.
    for method in (
        GrammarManager.process_req_with_grammar,
        GrammarManager.get_ready_grammar_requests,
    ):
        check_uses(method, "_apply_request_reasoning_config")
    wrap(GrammarManager, "process_req_with_grammar", _admit)
    wrap(GrammarManager, "_apply_request_reasoning_config", _start)
    serving = runtime_context.get_serving()
    options = _schema_options(serving)
    backend = _Backend(start_compiler(served_vocabulary(tokenizer, width, eos)), options)
    if not serving.reasoning_parser:
        return backend
    # SGLang holds the constraint back while a model thinks, but only for its own backends.
    parser = ReasoningParser(serving.reasoning_parser, stream_reasoning=False, tokenizer=tokenizer)
    if not parser.detector.get_think_end_token_ids(tokenizer):
        return backend
    return ReasonerGrammarBackend(backend, parser, tokenizer, serving.enable_strict_thinking)


def active_guide_of(request: Any) -> ServedGuide | None:
    """Return a request's guide, unless it is free or its constraint waits for a thought to end."""
    is_waiting = isinstance(request.grammar, ReasonerGrammarObject) and (
        not request.grammar._grammar_active()
    )
    grammar = _grammar_of(request)
    return grammar.served if grammar and not is_waiting else None


def _grammar_of(request: Any) -> "_Grammar | None":
    grammar = request.grammar
    grammar = grammar.grammar if isinstance(grammar, ReasonerGrammarObject) else grammar
    return grammar if isinstance(grammar, _Grammar) else None


def _budget_of(params: Any) -> int | None:
    asked = params.json_schema, params.regex, params.ebnf, params.structural_tag
    is_constrained = any(each is not None for each in asked)
    return budget_of(params.custom_params, is_constrained, params.max_new_tokens)


def _admit(theirs: Any, manager: Any, req: Any) -> Any:
    try:
        _budget_of(req.sampling_params)
    except UsageError as error:
        req.set_finish_with_abort(str(error))  # The client gets a 400.
        return False
    return theirs(manager, req)


def _start(theirs: Any, manager: Any, req: Any) -> None:
    """SGLang calls this once a request has a grammar of its own, compiled or from its cache."""
    theirs(manager, req)
    if grammar := _grammar_of(req):
        params, has_drafts = req.sampling_params, runtime_context.get_spec().speculative_algorithm
        prompt = req.origin_input_ids_unpadded if has_drafts else None
        try:
            grammar.start(_budget_of(params), params.stop_token_ids or (), prompt)
        except FsmGuideError as error:
            req.set_finish_with_abort(str(error))


def _schema_options(serving: Any) -> dict[str, Any]:
    if serving.constrained_json_whitespace_pattern is not None:
        raise UsageError(
            "fsm_guide takes no --constrained-json-whitespace-pattern. Its whitespace is bounded "
            "already; for one fixed style, pass --constrained-json-disable-any-whitespace."
        )
    if serving.constrained_json_disable_any_whitespace:
        return {"whitespace": "spaced"}
    if (most := serving.constrained_json_max_whitespace_cnt) is None:
        return {}
    # A gap is a newline and then its indent.
    return {"max_indent": min(most - 1, 64)} if most > 0 else {"whitespace": "compact"}


class _Masks:
    """What SGLang asks of both a grammar and, for thought without a grammar, its backend."""

    _n_tokens: int

    def allocate_vocab_mask(self, vocab_size: int, batch_size: int, device: Any) -> Any:
        mask = torch.from_numpy(allocate_bitmask(batch_size, max(vocab_size, self._n_tokens)))
        return mask.pin_memory() if torch.cuda.is_available() else mask

    @staticmethod
    def reset_vocab_mask(vocab_mask: Any) -> None:
        vocab_mask.fill_(-1)

    @staticmethod
    def move_vocab_mask(vocab_mask: Any, device: Any) -> Any:
        # Only CUDA keeps the source of a non-blocking copy alive until it has been read.
        return vocab_mask.to(device, non_blocking=torch.device(device).type == "cuda")

    @staticmethod
    def apply_vocab_mask(logits: Any, vocab_mask: Any) -> None:
        apply_bitmask(logits, vocab_mask)


class _Grammar(_Masks, base.BaseGrammarObject):  # type: ignore[misc]
    """One request's guide."""

    def __init__(self, index: Index, asked: tuple[str, Any], stats: Any) -> None:
        super().__init__()
        self._index, self._n_tokens = index, len(index.vocabulary)
        self.asked, self.grammar_stats = asked, stats  # The constraint's kind and its text.
        self.served = ServedGuide(index.guide(), _logger)

    def start(
        self, budget: int | None, stop_ids: Iterable[int], prompt: Sequence[int] | None
    ) -> None:
        """A special stop id is left alone: it comes only where the constraint names it."""
        vocabulary = self._index.vocabulary
        stops = [i for i in stop_ids if 0 <= i < len(vocabulary) and vocabulary.tokens[i]]
        stops += vocabulary.eos_token_ids
        self.served = ServedGuide(self._index.guide(budget), _logger, stops, prompt)

    def accept_token(self, token: int) -> None:
        if not self.served.is_finished:  # The overlap scheduler runs a step past the end.
            if not self.served.take(token):  # A ValueError aborts one request.
                raise TokenError(str(self.served.failure or f"token {token} is not allowed"))
            self.current_token = token

    def try_accept_tokens(self, tokens: list[int]) -> bool:
        if self.served.is_finished or self.served.count_legal(tokens) < len(tokens):
            return False
        for token in tokens:
            self.accept_token(token)
        return True

    def rollback(self, k: int) -> None:
        self.served.rollback(k)

    def is_terminated(self) -> bool:
        return self.served.is_finished

    def fill_vocab_mask(self, vocab_mask: Any, idx: int) -> None:
        self.served.fill(vocab_mask.numpy(), idx)

    @staticmethod
    def fill_vocab_mask_batched(entries: list[Any], vocab_mask: Any) -> None:
        rows = vocab_mask.numpy()
        for row, grammar in entries:
            if isinstance(grammar, _Grammar):
                grammar.served.fill(rows, row)
            else:
                grammar.fill_vocab_mask(vocab_mask, row)

    def copy(self) -> "_Grammar":
        """Return a grammar at the start of the text, which is what SGLang's cache expects."""
        stats = dataclasses.replace(self.grammar_stats, is_cache_hit=True, tree_traversal_time=[])
        return _Grammar(self._index, self.asked, stats)

    def memory_size_bytes(self) -> int:
        return int(self._index.nbytes) + arena_of(self.served.guide).nbytes


class _Backend(_Masks, base.BaseGrammarBackend):  # type: ignore[misc]
    """SGLang calls each `dispatch_` method on a thread, which waits while a process compiles."""

    is_support_token_filter = True

    def __init__(self, compiler: BackgroundCompiler, schema_options: dict[str, Any]) -> None:
        super().__init__()
        self._compiler, self._schema_options = compiler, schema_options
        self._n_tokens = len(compiler.vocabulary)

    def dispatch_json(self, key_string: str) -> Any:
        return self._compile("json", {} if key_string == _ANY_JSON else key_string)

    def dispatch_regex(self, key_string: str) -> Any:
        return self._compile("regex", key_string)

    def dispatch_ebnf(self, key_string: str) -> Any:
        return self._compile("ebnf", key_string)

    def dispatch_structural_tag(self, key_string: str) -> Any:
        return self._compile("structural_tag", key_string)

    def reserve_framing_tokens(self, token_ids: Sequence[int]) -> None:
        """Keep these out of all text. SGLang says so once, at its start."""
        vocabulary = self._compiler.vocabulary
        if spelt := [i for i in token_ids if i < len(vocabulary) and vocabulary.tokens[i]]:
            self._compiler.close()
            self._compiler = start_compiler(with_special(vocabulary, spelt))

    def compile_framed_grammar(self, grammar: _Grammar, frame: Frame) -> Any:
        """Compile a constraint again, inside the messages of a whole turn."""
        return self._compile(*grammar.asked, frame)

    def _compile(self, kind: str, spec: Any, frame: Frame | None = None) -> Any:
        try:
            constraint = constraint_of(kind, spec, self._schema_options, frame)
            index = self._compiler.submit(constraint).result()
        except NotBundled:
            raise  # The next bundle may have it.
        except (ConstraintError, VocabularyError) as error:
            # SGLang remembers this. Other failures, such as a lost process, it tries again.
            return base.InvalidGrammarObject(str(error))
        return _Grammar(index, (kind, spec), base.GrammarStats(dispatch_type=kind))

    @staticmethod
    def set_token_filter(*args: Any, **kwargs: Any) -> None:
        from sglang.srt.constrained.torch_ops.token_filter_torch_ops import set_token_filter_torch

        set_token_filter_torch(*args, **kwargs)
