"""The SGLang plugin: the grammar backend and the speculative algorithm named "fsm_guide".

SGLang finds `register` through an entry point, in every process of every server. So that does
nothing but offer the name.
"""

from typing import Any

from sglang.srt.constrained.base_grammar_backend import register_grammar_backend
from sglang.srt.runtime_context import attn_dp_enabled_of
from sglang.srt.server_args import add_grammar_backend_choices
from sglang.srt.speculative.spec_info import SpeculativeAlgorithm
from sglang.srt.speculative.spec_registry import CustomSpecAlgo

from fsm_guide.errors import UsageError

_NAME = "fsm_guide"


def register() -> None:
    register_grammar_backend(_NAME, _backend)
    add_grammar_backend_choices([_NAME])
    SpeculativeAlgorithm.register(_NAME, supports_overlap=True, spec_class=_Algorithm)(_worker)


def _backend(_server_args: Any, tokenizer: Any, width: int, eos: set[int] | None) -> Any:
    from fsm_guide.integrations.sglang.backend import create

    return create(tokenizer, width, eos or ())


def _worker(_server_args: Any) -> type:
    from fsm_guide.integrations.sglang.drafts import Worker

    return Worker


class _Algorithm(CustomSpecAlgo):  # type: ignore[misc]
    """To the rest of SGLang it is the n-gram algorithm, with drafts that do not branch."""

    def is_ngram(self) -> bool:
        return True

    def has_draft_kv(self) -> bool:
        return False

    def build_disagg_draft_input(self, *arguments: Any, **options: Any) -> Any:
        return SpeculativeAlgorithm.NGRAM.build_disagg_draft_input(*arguments, **options)

    def handle_server_args(self, server_args: Any) -> None:
        from fsm_guide.runtime.guide import DEFAULT_DRAFT_TOKENS

        if server_args.grammar_backend != _NAME:
            raise UsageError(f"--speculative-algorithm {_NAME} needs --grammar-backend {_NAME}")
        if attn_dp_enabled_of(server_args):
            raise UsageError(f"--speculative-algorithm {_NAME} cannot use DP attention")
        # SGLang counts the token that a draft follows.
        width = server_args.speculative_num_draft_tokens or DEFAULT_DRAFT_TOKENS + 1
        server_args.speculative_num_draft_tokens = server_args.speculative_num_steps = width
        server_args.speculative_eagle_topk = server_args.speculative_ngram_max_bfs_breadth = 1
        server_args.max_running_requests = server_args.max_running_requests or 48  # As for n-grams.
        server_args.enable_mixed_chunk = False
        server_args.disable_overlap_schedule |= server_args.device == "cpu"
