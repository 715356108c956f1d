"""The front end's checks. A request whose constraint would not hold gets a 400."""

from typing import Any

from vllm.entrypoints.generate.beam_search.offline import BeamSearchOfflineMixin
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.completion.protocol import CompletionRequest
from vllm.exceptions import VLLMValidationError
from vllm.sampling_params import SamplingParams, check_json_nesting

from fsm_guide.errors import UsageError
from fsm_guide.integrations.patches import check_uses, wrap
from fsm_guide.integrations.servers import budget_of

_NO_BEAMS = "vLLM's beam search cannot keep to a constraint. For several outputs, sample with n."


def install() -> None:
    check_uses(SamplingParams.verify, "_validate_structured_outputs")
    wrap(SamplingParams, "_validate_structured_outputs", _admit)
    wrap(BeamSearchOfflineMixin, "_init_beam_search_structured_output", _refuse_offline_beams)
    for kind in (ChatCompletionRequest, CompletionRequest):
        wrap(kind, "to_sampling_params", _convert)
        wrap(kind, "to_beam_search_params", _convert_for_beams)


def check(params: Any, model_config: Any) -> int | None:
    """Return a request's token budget, or raise `UsageError`. Its constraint is not read here."""
    asked = params.structured_outputs
    budget = budget_of(params.extra_args, asked is not None, params.max_tokens)
    if asked is not None and (problem := _problem_with(asked, params, model_config)):
        raise UsageError(problem)
    return budget


def _admit(
    _theirs: Any, params: Any, model_config: Any, structured_outputs_config: Any, tokenizer: Any
) -> None:
    """vLLM's own check would refuse what its own backends cannot compile."""
    try:
        check(params, model_config)
    except UsageError as error:
        raise VLLMValidationError(str(error)) from None
    if (asked := params.structured_outputs) is not None:
        check_json_nesting(asked.json)  # It has yet to be sent to the engine.
        check_json_nesting(asked.structural_tag, structural_tag=True)
        asked.__post_init__()


def _problem_with(asked: Any, params: Any, model_config: Any) -> str | None:
    if model_config.skip_tokenizer_init:
        return "fsm_guide needs the model's tokenizer. Drop --skip-tokenizer-init."
    if model_config.is_diffusion:
        return "A diffusion model does not write from left to right, so it cannot be constrained."
    if params.ignore_eos:
        return "With ignore_eos, free text would follow the end of the constraint. Leave it out."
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


def _convert(theirs: Any, request: Any, max_tokens: int, default_sampling_params: Any) -> Any:
    _refuse_unread_fields(request)
    return theirs(request, max_tokens, default_sampling_params)


def _convert_for_beams(
    theirs: Any, request: Any, max_tokens: int, default_sampling_params: Any
) -> Any:
    """vLLM drops the constraint and `vllm_xargs` here. Tools have become a constraint by now."""
    _refuse_unread_fields(request)
    arguments = request.vllm_xargs or ()
    if request.extract_structured_outputs() or any(n.startswith("fsm_guide") for n in arguments):
        raise VLLMValidationError(_NO_BEAMS, parameter="use_beam_search")
    return theirs(request, max_tokens, default_sampling_params)


def _refuse_offline_beams(_theirs: Any, _llm: Any, structured_outputs: Any, tokenizer: Any) -> None:
    """There, vLLM would make one of its own backends, and return beams that are cut off."""
    raise VLLMValidationError(_NO_BEAMS, parameter="structured_outputs")


def _refuse_unread_fields(request: Any) -> None:
    for name, value in request.model_extra.items():
        kind = name.removeprefix("guided_")
        if name.startswith("fsm_guide"):
            raise VLLMValidationError(f"vLLM ignores {name} here. Put it in vllm_xargs.")
        if kind != name and kind in ("json", "regex", "choice", "grammar") and value is not None:
            raise VLLMValidationError(
                f'vLLM no longer reads {name}. Send "structured_outputs": {{"{kind}": ...}}.'
            )
