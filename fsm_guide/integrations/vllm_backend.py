"""vLLM's structured-output backend, which `fsm_guide_vllm.py` installs if FSM_GUIDE_VLLM=1.

vLLM has no registry of backends, so two of its private parts are changed. The front end's check of
a request now names our backend, and the engine's manager is made with that backend in its table.
"""

import dataclasses
import functools
import inspect
import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from vllm.exceptions import VLLMValidationError
from vllm.sampling_params import SamplingParams, check_json_nesting
from vllm.v1.structured_output import StructuredOutputManager, backend_types

from fsm_guide import BackgroundCompiler
from fsm_guide.integrations.served import ServedGuide
from fsm_guide.integrations.servers import constraint_of
from fsm_guide.integrations.vllm_model import (
    LOGGER,
    NO_TOKENIZER,
    compiler_for,
    schema_options,
    stops_within,
)

# vLLM's threads only wait for our processes. With its own few, some slow compiles would hold up
# requests whose index is ready.
_MAX_WAITING = 256
_KINDS = {"JSON", "JSON_OBJECT", "REGEX", "GRAMMAR", "CHOICE", "STRUCTURAL_TAG"}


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


@dataclasses.dataclass
class Backend(backend_types.StructuredOutputBackend):  # type: ignore[misc]
    """vLLM calls `compile_grammar` on a thread, and only that request waits for it."""

    compiler: BackgroundCompiler
    schema_options: dict[str, Any]

    def compile_grammar(
        self, request_type: Any, grammar_spec: str, stop_token_ids: set[int] | None = None
    ) -> Grammar:
        kind = request_type.name.lower()
        spec = json.loads(grammar_spec) if kind == "choice" else grammar_spec
        index = self.compiler.submit(constraint_of(kind, spec, self.schema_options)).result()
        return Grammar(index.guide(), LOGGER, stops_within(stop_token_ids, self.vocab_size))

    def destroy(self) -> None:
        self.compiler.close()


def install() -> None:
    """Take over vLLM's structured outputs in this process. Raise `TypeError` if it has changed."""
    if SamplingParams._validate_structured_outputs is _admit:
        return
    _check_seams()
    make_manager = StructuredOutputManager.__init__

    @functools.wraps(make_manager)
    def with_our_backends(manager: Any, vllm_config: Any) -> None:
        make_manager(manager, vllm_config)
        if not vllm_config.model_config.skip_tokenizer_init:
            _add_backends(manager, vllm_config)

    StructuredOutputManager.__init__ = with_our_backends
    SamplingParams._validate_structured_outputs = _admit


def _check_seams() -> None:
    manager = StructuredOutputManager
    for function, arguments in (
        (SamplingParams._validate_structured_outputs, _arguments_of(_admit)),
        (manager.__init__, ["vllm_config"]),
        (Backend.__base__.compile_grammar, _arguments_of(Backend.compile_grammar)),
    ):
        if _arguments_of(function) != arguments:
            raise TypeError(f"{function.__qualname__} has other arguments")
    for function, name in (
        (SamplingParams.verify, "_validate_structured_outputs"),
        (manager.grammar_init, "_backend"),
        (manager.grammar_init, "executor"),
        (manager._get_backend, "backends"),
    ):
        if name not in function.__code__.co_names:
            raise TypeError(f"{function.__qualname__} does not use {name}")
    unknown = {kind.name for kind in backend_types.StructuredOutputOptions} - _KINDS
    if unknown := unknown | Grammar.__abstractmethods__ | Backend.__abstractmethods__:
        raise TypeError(f"its backends now need {', '.join(sorted(unknown))}")


def _arguments_of(method: Any) -> list[str]:
    return list(inspect.signature(method).parameters)[1:]


def _name_of(is_compact: bool, is_closed: bool) -> str:
    """A backend is told nothing of a request's options, so each choice of them has its own."""
    return "fsm_guide" + ":compact" * is_compact + ":closed" * is_closed


def _add_backends(manager: Any, vllm_config: Any) -> None:
    model = vllm_config.model_config
    shared = vllm_config, manager.tokenizer, model.get_vocab_size(), compiler_for(model)
    for switches in itertools.product((False, True), repeat=2):
        manager.backends[_name_of(*switches)] = Backend(*shared, schema_options(*switches))
    manager.executor = ThreadPoolExecutor(_MAX_WAITING, "fsm_guide")
    LOGGER.info("Structured outputs are served by fsm_guide.")


def _admit(params: Any, model_config: Any, structured_outputs_config: Any, tokenizer: Any) -> None:
    """Check a request in the front end. Its constraint is read later, where nothing else waits."""
    asked, server = params.structured_outputs, structured_outputs_config
    if asked is None or server is None:
        return
    if problem := _problem_with(asked, model_config, tokenizer):
        raise VLLMValidationError(problem)
    check_json_nesting(asked.json)  # It has yet to be sent to the engine.
    check_json_nesting(asked.structural_tag, structural_tag=True)
    asked.__post_init__()
    asked._backend_was_auto = True
    asked._backend = _name_of(
        server.disable_any_whitespace
        or asked.disable_any_whitespace
        or asked.whitespace_pattern == "",
        server.disable_additional_properties or asked.disable_additional_properties,
    )


def _problem_with(asked: Any, model_config: Any, tokenizer: Any) -> str | None:
    if tokenizer is None:
        return NO_TOKENIZER
    if model_config.is_diffusion:
        return "A diffusion model does not write from left to right, so it cannot be constrained."
    if asked.json_object is False:
        return "structured_outputs.json_object is false. For free text, leave it out."
    if asked.whitespace_pattern:
        return (
            'structured_outputs.whitespace_pattern can only be "". Whitespace is bounded already; '
            "for none at all, set disable_any_whitespace."
        )
    for name in ("json", "choice", "grammar", "structural_tag"):
        value = getattr(asked, name)
        if value == [] or (isinstance(value, str) and not value.strip()):
            return f"structured_outputs.{name} is empty. For free text, leave it out."
    return None
