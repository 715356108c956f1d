"""What vLLM's backend and its logits processor both need to know of the model that is served."""

import logging
from typing import Any

from fsm_guide import BackgroundCompiler
from fsm_guide.errors import UsageError
from fsm_guide.integrations.servers import served_vocabulary, start_compiler

LOGGER = logging.getLogger("vllm.fsm_guide")  # vLLM shows only the loggers under its own.
NO_TOKENIZER = "fsm_guide needs the model's tokenizer. Drop --skip-tokenizer-init."


def compiler_for(model_config: Any) -> BackgroundCompiler:
    from vllm.tokenizers import cached_tokenizer_from_config

    if (tokenizer := cached_tokenizer_from_config(model_config)) is None:
        raise UsageError(NO_TOKENIZER)
    more = model_config.try_get_generation_config().get("eos_token_id")
    eos = [tokenizer.eos_token_id, *(more if isinstance(more, list) else [more])]
    eos = [token_id for token_id in eos if token_id is not None]
    return start_compiler(served_vocabulary(tokenizer, model_config.get_vocab_size(), eos))


def schema_options(is_compact: bool, is_closed: bool) -> dict[str, Any]:
    """Return what `disable_any_whitespace` and `disable_additional_properties` ask of all JSON."""
    options: dict[str, Any] = {"whitespace": "compact"} if is_compact else {}
    return options | ({"extra_keys": False} if is_closed else {})


def stops_within(stop_token_ids: Any, width: int) -> list[int]:
    """Return those of a request's stop ids that have a logit."""
    return [token_id for token_id in stop_token_ids or () if 0 <= token_id < width]
