"""`fsm-guide check`: lint schemas and grammars."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

import fsm_guide as fg
from fsm_guide.chat.wrappers import unwrapped
from fsm_guide.cli import options
from fsm_guide.cli.files.inputs import Inputs
from fsm_guide.cli.reporting import FAILED, say, with_flags
from fsm_guide.vocabulary.vocabulary import byte_vocabulary

_UNCHECKED = 2


def check_command(
    paths: Annotated[list[str], typer.Argument(metavar="FILES", help=options.INPUTS)],
    ignore: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RULE[:POINTER]", help="Switch a rule off, or waive it for one field."
        ),
    ] = None,
    enable: Annotated[
        list[str] | None,
        typer.Option(metavar="RULE", help="Switch on a rule, such as open-object."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list of findings.")] = False,
    no_extra_keys: options.NoExtraKeys = False,
    defer: options.Defer = False,
    tool_format: options.ToolFormat = None,
) -> None:
    """Find what in a schema or a grammar will force a guess or let output run on.

    The exit status is 1 if there are findings, and 2 if a file could not be checked.
    """
    rules: dict[str, Any] = {"ignore": ignore or (), "enable": enable or ()}
    try:
        fg.check_schema(True, **rules)
    except fg.UsageError as error:
        raise typer.BadParameter(str(error)) from None
    style = options.ConstraintOptions(no_extra_keys=no_extra_keys, defer=defer).for_schemas
    inputs = Inputs(style, fg.Limits(), tool_format)
    rows: list[dict[str, Any]] = []
    unchecked: list[str] = []
    for path in paths:
        with _noting(path, unchecked):
            inputs.add(path)
    if tool_format is not None and not inputs.has_tools and not unchecked:
        raise typer.BadParameter("--tool-format was given, but no input holds tools.")
    for entry in inputs.entries:
        with _noting(entry.label, unchecked):
            for label, finding in _findings(entry.label, entry.make(), style, rules):
                rows.append({"file": label, **dataclasses.asdict(finding)})
                if not as_json:
                    print(with_flags(f"{label}{finding}"))
    if as_json:
        print(json.dumps(rows, indent=2))
    raise typer.Exit(_UNCHECKED if unchecked else FAILED * bool(rows))


def _findings(
    label: str, constraint: fg.Constraint, style: dict[str, Any], rules: dict[str, Any]
) -> list[tuple[str, fg.Finding]]:
    """Lint a grammar, a schema, or each tool's. Of any other constraint, check that it compiles."""
    if isinstance(constraint, fg.Grammar):
        return [(label, found) for found in fg.check_grammar(constraint, ignore=rules["ignore"])]
    schemas = {label: constraint} if isinstance(constraint, fg.JsonSchema) else {}
    if isinstance(constraint, fg.ToolCalls):
        for tool in filter(lambda tool: "function" in tool, constraint.definitions):
            schema = unwrapped(tool, "function")[0]
            schemas[f"{label}:{tool['function']['name']}"] = fg.JsonSchema(schema, **style)
    elif not schemas:
        fg.compile(constraint, byte_vocabulary(), cache=None)
    return [(at, found) for at, each in schemas.items() for found in fg.check_schema(each, **rules)]


@contextlib.contextmanager
def _noting(label: str, unchecked: list[str]) -> Iterator[None]:
    """Report what is wrong with one input, and go on to the next."""
    try:
        yield
    except (fg.FsmGuideError, OSError) as error:
        problem = with_flags(str(error.strerror if isinstance(error, OSError) else error))
        say("error", problem if label in problem else f"{label}: {problem}", "bold red")
        unchecked.append(label)
