"""The part of vLLM's engine that owns each request's guide.

vLLM has no registry of backends, so the engine is given a subclass of its manager of structured
outputs. That still decides where a thought ends, and which rows of the bitmask are filled.
"""

import json
import logging
from concurrent import futures
from typing import Any

from vllm.v1.engine import core
from vllm.v1.structured_output import StructuredOutputManager, backend_types

from fsm_guide import BackgroundCompiler
from fsm_guide.integrations.patches import check_arguments, check_uses
from fsm_guide.integrations.served import ServedGuide
from fsm_guide.integrations.servers import constraint_of, served_vocabulary, start_compiler
from fsm_guide.integrations.vllm import drafts, requests

# These threads only wait for our processes. With vLLM's few, some slow compiles would hold up
# requests whose index is ready.
_MAX_WAITING = 256
_KINDS = {"JSON", "JSON_OBJECT", "REGEX", "GRAMMAR", "CHOICE", "STRUCTURAL_TAG"}
_logger = logging.getLogger("vllm.fsm_guide")  # vLLM shows only the loggers under its own.


def install() -> None:
    """Take over vLLM's structured outputs in this process. Raise `TypeError` if it has changed."""
    if core.StructuredOutputManager is Manager:
        return
    check_uses(core.EngineCore.__init__, "StructuredOutputManager")
    for name in ("__init__", "grammar_init", "accept_tokens", "trim_spec_tokens", "clear_backend"):
        check_arguments(getattr(StructuredOutputManager, name), getattr(Manager, name))
    unknown = {kind.name for kind in backend_types.StructuredOutputOptions} - _KINDS
    if unknown := unknown | Grammar.__abstractmethods__:
        raise TypeError(f"its backends now need {', '.join(sorted(unknown))}")
    requests.install()
    drafts.install()
    core.StructuredOutputManager = Manager


class Grammar(ServedGuide, backend_types.StructuredOutputGrammar):  # type: ignore[misc]
    """One request's guide, under vLLM's names."""

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        return self.take_all(tokens)

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        return tokens[: self.count_legal(tokens)]

    fill_bitmask = ServedGuide.fill_tensor

    def is_terminated(self) -> bool:
        return self.is_finished

    def reset(self) -> None:
        self.rollback(len(self.guide.tokens))


class Manager(StructuredOutputManager):  # type: ignore[misc]
    """Serves every constrained request, whichever backend the front end has named."""

    def __init__(self, vllm_config: Any) -> None:
        super().__init__(vllm_config)
        self._n_drafts = drafts.n_drafts(vllm_config)
        self.executor = futures.ThreadPoolExecutor(_MAX_WAITING, "fsm_guide")
        self._compiler: BackgroundCompiler | None = None
        if not vllm_config.model_config.skip_tokenizer_init:
            self._compiler = _start_compiler(vllm_config.model_config, self.tokenizer)
            _logger.info("Structured outputs are served by fsm_guide.")

    def grammar_init(self, request: Any) -> None:
        """Only this request waits for its compile. vLLM turns a failure into its 400."""
        if request.use_structured_output:
            grammar = self.executor.submit(self._grammar_for, request)
            if not self._use_async_grammar_compilation:  # Each rank has a scheduler of its own.
                futures.wait([grammar])
            request.structured_output_request.grammar = grammar

    def _grammar_for(self, request: Any) -> Grammar:
        params, model = request.sampling_params, self.vllm_config.model_config
        budget = requests.check(params, model)  # The front end in Rust has not.
        assert self._compiler is not None
        request_type, spec = request.structured_output_request.structured_output_key
        kind = request_type.name.lower()
        options = _options_of(params.structured_outputs, self.vllm_config.structured_outputs_config)
        constraint = constraint_of(kind, json.loads(spec) if kind == "choice" else spec, options)
        guide = self._compiler.submit(constraint).result().guide(budget)
        stops = [each for each in params.all_stop_token_ids if 0 <= each < model.get_vocab_size()]
        return Grammar(guide, _logger, stops, request.prompt_token_ids if self._n_drafts else None)

    def accept_tokens(self, request: Any, new_token_ids: list[int]) -> bool:
        is_taken: bool = super().accept_tokens(request, new_token_ids)
        asked = request.structured_output_request
        # vLLM sets `reasoning_ended` once the constraint has begun, also if there is no thought.
        if self._n_drafts and is_taken and asked is not None and asked.reasoning_ended:
            request.spec_token_ids = asked.grammar.propose(self._n_drafts)
        return is_taken

    def trim_spec_tokens(self, request: Any, spec_tokens: list[int]) -> Any:
        """Our speculator only says how many slots there are. A free request uses none."""
        if self._n_drafts:
            return request.spec_token_ids[: len(spec_tokens)]
        return super().trim_spec_tokens(request, spec_tokens)

    def clear_backend(self) -> None:
        if self._compiler is not None:
            self._compiler.close()  # This wakes the threads that vLLM is about to wait for.
        super().clear_backend()


def _start_compiler(model_config: Any, tokenizer: Any) -> BackgroundCompiler:
    more = model_config.try_get_generation_config().get("eos_token_id")
    eos = [tokenizer.eos_token_id, *(more if isinstance(more, list) else [more])]
    eos = [token_id for token_id in eos if token_id is not None]
    return start_compiler(served_vocabulary(tokenizer, model_config.get_vocab_size(), eos))


def _options_of(asked: Any, server: Any) -> dict[str, Any]:
    """Return what a request and its server ask of all JSON."""
    options: dict[str, Any] = {}
    is_compact = asked.disable_any_whitespace or asked.whitespace_pattern == ""
    if server.disable_any_whitespace or is_compact:
        options["whitespace"] = "compact"
    if server.disable_additional_properties or asked.disable_additional_properties:
        options["extra_keys"] = False
    return options
