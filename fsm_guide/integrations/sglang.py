"""The grammar backend that `--grammar-backend fsm_guide` selects in SGLang.

SGLang finds `register` through an entry point, in every process of every server. So that does
nothing but offer a name.
"""

import dataclasses
import logging
from collections.abc import Iterable
from typing import Any

import torch
from sglang.srt import runtime_context
from sglang.srt.constrained import base_grammar_backend as base
from sglang.srt.server_args import add_grammar_backend_choices

from fsm_guide import BackgroundCompiler, Guide, allocate_bitmask, apply_bitmask
from fsm_guide.bundle import NotBundled
from fsm_guide.errors import ConstraintError, TokenError, UsageError, VocabularyError
from fsm_guide.integrations.served import ServedGuide
from fsm_guide.integrations.servers import constraint_of, served_vocabulary, start_compiler
from fsm_guide.runtime.guide import arena_of

_NAME = "fsm_guide"
_ANY_JSON = "$$ANY$$"
_logger = logging.getLogger(__name__)


def register() -> None:
    base.register_grammar_backend(_NAME, _create)
    add_grammar_backend_choices([_NAME])


def _create(_server_args: Any, tokenizer: Any, width: int, eos: Iterable[int] | None) -> Any:
    from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
    from sglang.srt.parser.reasoning_parser import ReasoningParser

    serving = runtime_context.get_serving()
    options = _schema_options(serving)
    backend = _Backend(start_compiler(served_vocabulary(tokenizer, width, eos or ())), options)
    if not serving.reasoning_parser:
        return backend
    # SGLang holds the constraint back while a model thinks, but only for its own backends.
    parser = ReasoningParser(serving.reasoning_parser, stream_reasoning=False, tokenizer=tokenizer)
    if not parser.detector.get_think_end_token_ids(tokenizer):
        return backend
    return ReasonerGrammarBackend(backend, parser, tokenizer, serving.enable_strict_thinking)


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

    def __init__(self, guide: Guide, stats: Any) -> None:
        super().__init__()
        self._guide, self._n_tokens = guide, len(guide.index.vocabulary)
        self._served, self.grammar_stats = ServedGuide(guide, _logger), stats

    def accept_token(self, token: int) -> None:
        if not self._served.is_finished:  # The overlap scheduler runs a step past the end.
            if not self._served.take(token):  # A ValueError aborts one request.
                raise TokenError(str(self._served.failure or f"token {token} is not allowed"))
            self.current_token = token

    def try_accept_tokens(self, tokens: list[int]) -> bool:
        if self._served.is_finished or self._served.count_legal(tokens) < len(tokens):
            return False
        for token in tokens:
            self.accept_token(token)
        return True

    def rollback(self, k: int) -> None:
        self._served.rollback(k)

    def is_terminated(self) -> bool:
        return self._served.is_finished

    def fill_vocab_mask(self, vocab_mask: Any, idx: int) -> None:
        self._served.fill(vocab_mask.numpy(), idx)

    @staticmethod
    def fill_vocab_mask_batched(entries: list[Any], vocab_mask: Any) -> None:
        rows = vocab_mask.numpy()
        for row, grammar in entries:
            if isinstance(grammar, _Grammar):
                grammar._served.fill(rows, row)
            else:
                grammar.fill_vocab_mask(vocab_mask, row)

    def copy(self) -> "_Grammar":
        """Return a grammar at the start of the text, which is what SGLang's cache expects."""
        stats = dataclasses.replace(self.grammar_stats, is_cache_hit=True, tree_traversal_time=[])
        return _Grammar(self._guide.index.guide(), stats)

    def memory_size_bytes(self) -> int:
        return int(self._guide.index.nbytes) + arena_of(self._guide).nbytes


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

    def _compile(self, kind: str, spec: Any) -> Any:
        try:
            constraint = constraint_of(kind, spec, self._schema_options)
            index = self._compiler.submit(constraint).result()
        except NotBundled:
            raise  # The next bundle may have it.
        except (ConstraintError, VocabularyError) as error:
            # SGLang remembers this. Other failures, such as a lost process, it tries again.
            return base.InvalidGrammarObject(str(error))
        return _Grammar(index.guide(), base.GrammarStats(dispatch_type=kind))

    @staticmethod
    def set_token_filter(*args: Any, **kwargs: Any) -> None:
        from sglang.srt.constrained.torch_ops.token_filter_torch_ops import set_token_filter_torch

        set_token_filter_torch(*args, **kwargs)
