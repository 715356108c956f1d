"""`fsm-guide serve`: an OpenAI-compatible server for one model."""

import importlib.util
from typing import Annotated, Any

import typer

import fsm_guide as fg
from fsm_guide.cli import options
from fsm_guide.cli.reporting import blamed_on, fail

_PACKAGES = ("torch", "transformers", "accelerate", "fastapi", "openai", "uvicorn")


def serve_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A Hugging Face name or a folder.")],
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="The port.")] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Whoever can reach it can use the model.")
    ] = "127.0.0.1",
    bundles: Annotated[
        list[str] | None,
        typer.Option("--bundle", metavar="FILE", help="A bundle to look in. Repeat it for others."),
    ] = None,
    tool_format: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT", help="How calls are written. Default: as the template does."
        ),
    ] = None,
    whitespace: options.Whitespace = None,
    key_order: options.KeyOrder = None,
    no_extra_keys: options.NoExtraKeys = False,
    device: Annotated[
        str, typer.Option("--device", metavar="NAME", help="A torch device, such as cuda.")
    ] = "auto",
    dtype: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Default: float32 on a CPU, and else the model's own."),
    ] = None,
    chat_template_kwargs: Annotated[
        str | None,
        typer.Option(metavar="JSON", help='For the template, as in {"enable_thinking": false}.'),
    ] = None,
) -> None:
    """Serve a model over OpenAI's API, and enforce each request's format and tools."""
    given = options.ConstraintOptions(
        whitespace=whitespace, key_order=key_order, no_extra_keys=no_extra_keys
    )
    chosen: dict[str, Any] = given.for_schemas | (
        {"tool_format": tool_format} if tool_format else {}
    )
    fg.from_request({}, **chosen)  # A wrong option is refused before the model loads.
    if not all(map(importlib.util.find_spec, _PACKAGES)):
        fail("serve needs more packages: pip install 'fsm-guide[serve]'")
    from fsm_guide.integrations.serve.launch import serve

    with blamed_on(f"Cannot serve the model {model!r}"):
        serve(
            model,
            bundles or (),
            chosen,
            host=host,
            port=port,
            device=device,
            dtype=dtype,
            chat_template_kwargs=chat_template_kwargs,
        )
