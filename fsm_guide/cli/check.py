"""`fsm-guide check`: lint schema files."""

import dataclasses
import json
from typing import Annotated, Any

import typer

import fsm_guide as fg
from fsm_guide.cli import files, options
from fsm_guide.cli.reporting import FAILED, reporting, say
from fsm_guide.printing import printable

_UNCHECKED = 2


def check_command(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="FILES", help="JSON Schemas in JSON or YAML; - is standard input."),
    ],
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
) -> None:
    """Find what in a schema will force a guess or let output run on.

    The exit status is 1 if there are findings, and 2 if a file could not be checked.
    """
    rules: dict[str, Any] = {"ignore": ignore or (), "enable": enable or ()}
    try:
        fg.check_schema(True, **rules)
    except fg.UsageError as error:
        raise typer.BadParameter(str(error)) from None
    rows, status = [], 0
    with reporting():
        for path in paths:
            try:
                schema = fg.JsonSchema(files.read_schema(path), extra_keys=not no_extra_keys)
                findings = fg.check_schema(schema, **rules)
            except (fg.FsmGuideError, OSError) as error:
                problem = str(error.strerror if isinstance(error, OSError) else error)
                say("error", problem if path in problem else f"{path}: {problem}", "bold red")
                status = _UNCHECKED
                continue
            status = max(status, FAILED * bool(findings))
            rows += [{"file": path, **dataclasses.asdict(finding)} for finding in findings]
            if not as_json:
                for finding in findings:
                    print(printable(f"{path}{finding}"))
    if as_json:
        print(json.dumps(rows, indent=2))
    raise typer.Exit(status)
