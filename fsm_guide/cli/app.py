"""The entry point."""

from importlib import metadata
from typing import Annotated

import typer

from fsm_guide.cli.cache import cache_app
from fsm_guide.cli.check import check_command
from fsm_guide.cli.compile import compile_command
from fsm_guide.cli.generate import generate_command
from fsm_guide.cli.inspect import inspect_command, sample_command
from fsm_guide.cli.report import report_command
from fsm_guide.cli.reporting import Commands
from fsm_guide.cli.serve import serve_command
from fsm_guide.cli.warm_up import warm_up_command

app = typer.Typer(
    name="fsm-guide",
    cls=Commands,
    help="Compile constraints into token masks, and steer a language model with them.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Help and errors quote users' brackets.
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("compile")(compile_command)
app.command("generate")(generate_command)
app.command("serve")(serve_command)
app.command("check")(check_command)
app.command("inspect")(inspect_command)
app.command("sample")(sample_command)
app.command("report")(report_command)
app.command("warm-up")(warm_up_command)
app.add_typer(cache_app, name="cache")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fsm-guide {metadata.version('fsm-guide')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    pass


def main() -> None:
    app(prog_name="fsm-guide")
