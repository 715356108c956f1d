"""Starts the server, if transformers is a version that the hooks fit."""

import importlib
import operator
from collections.abc import Sequence
from typing import Any

from fsm_guide.errors import UsageError

_VERSIONS = ("5.25", "5.26", "5.27")  # As in the extra "serve".
# What the hooks use of each module in `transformers.cli.serving`. None of it is public.
_SEAM = {
    "server": "build_server",
    "model_manager": "EngineClient.generate_streaming EngineClient.generate_non_streaming",
    "utils": "EventStream ReasoningText BaseHandler.render_messages BaseHandler._validate_request "
    "BaseHandler._build_generation_kwargs BaseHandler._check_prompt_length",
    "chat_completion": "ChatCompletionHandler._build_completion "
    "ChatCompletionHandler._build_chunk_sse",
    "response": "ResponseHandler._normalize_input _ResponseStreamBuilder.tool_call compute_usage",
}


def serve(model: str, bundles: Sequence[str], options: dict[str, Any], **settings: Any) -> None:
    """Run until stopped. `options` are for `from_request`, and `settings` for transformers."""
    _check_seam()
    import torch
    from transformers.cli.serve import Serve
    from transformers.cli.serving import server

    from fsm_guide.integrations.serve.handlers import ChatHandler, ResponsesHandler
    from fsm_guide.integrations.serve.model import ServedModel

    build_server = server.build_server

    def build_with_hooks(manager: Any, chat: Any, *, response_handler: Any, **others: Any) -> Any:
        served = ServedModel(manager.get_engine(None), bundles, options)
        responses = ResponsesHandler(response_handler, served)
        return build_server(
            manager, ChatHandler(chat, served), response_handler=responses, **others
        )

    server.build_server = build_with_hooks
    if settings["dtype"] is None:  # Most processors only emulate half precision.
        is_on_cpu = settings["device"] == "cpu" or not torch.accelerator.is_available()
        settings["dtype"] = "float32" if is_on_cpu else "auto"
    Serve(model, **settings)


def _check_seam() -> None:
    """A server that started without its hooks would ignore every constraint."""
    from transformers import __version__

    try:
        for module, names in _SEAM.items():
            found = importlib.import_module(f"transformers.cli.serving.{module}")
            operator.attrgetter(*names.split())(found)
        fits = ".".join(__version__.split(".")[:2]) in _VERSIONS
    except (ImportError, AttributeError):
        fits = False
    if not fits:
        raise UsageError(
            f"The server of transformers {__version__} cannot take our constraints. Versions "
            f"{_VERSIONS[0]} to {_VERSIONS[-1]} work: pip install 'transformers=={_VERSIONS[-1]}.*'"
        )
