"""The options that commands share, and the library objects that they stand for."""

import dataclasses
import enum
import os
from collections.abc import Iterable
from typing import Annotated, Any

import typer

import fsm_guide as fg
from fsm_guide.cli import files
from fsm_guide.cli.files.inputs import Inputs
from fsm_guide.storage.store import DEFAULT_CACHE, CacheLocation
from fsm_guide.workers.many import listed


class Order(str, enum.Enum):
    REQUIRED = "required"
    DECLARED = "declared"
    ANY = "any"


INPUTS = (
    "Schemas in JSON or YAML (- is standard input), .lark, .gbnf and .regex files, folders, globs, "
    "JSON Lines, OpenAPI documents, or module:Model."
)
Schema = Annotated[str | None, typer.Argument(metavar="[SCHEMA]", help=INPUTS)]
Name = Annotated[
    str | None,
    typer.Option("--name", metavar="NAME", help="Which constraint, if the input holds several."),
]
Regex = Annotated[
    str | None, typer.Option("--regex", metavar="PATTERN", help="A regex, in Python's syntax.")
]
RegexFile = Annotated[
    str | None, typer.Option("--regex-file", metavar="FILE", help="A file that holds a regex.")
]
Grammar = Annotated[
    str | None, typer.Option("--grammar", metavar="FILE", help="A Lark or GBNF grammar.")
]
Choices = Annotated[
    list[str] | None,
    typer.Option("--choice", metavar="TEXT", help="One allowed text. Repeat it for the others."),
]
Whitespace = Annotated[
    str | None,
    typer.Option(
        metavar="STYLE",
        help="JSON layout: flexible (the default), inline, compact, spaced, or an indent like 2.",
    ),
]
KeyOrder = Annotated[
    Order | None,
    typer.Option(help="Which keys keep the schema's order. Default: required; any for tools."),
]
NoExtraKeys = Annotated[
    bool, typer.Option("--no-extra-keys", help="Forbid keys that the schema does not declare.")
]
Defer = Annotated[
    bool,
    typer.Option("--defer", help="Check what no mask can enforce after generation, not refuse it."),
]
ToolFormat = Annotated[
    str | None,
    typer.Option(
        metavar="FORMAT", help="Read a file of tools as calls in this format, such as hermes."
    ),
]
Cache = Annotated[
    str | None, typer.Option(metavar="FOLDER", help="The cache to use in place of the user's.")
]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Neither read nor write a cache.")]
LimitSettings = Annotated[
    list[str] | None,
    typer.Option("--limit", metavar="NAME=VALUE", help="Change a limit, as in max_seconds=60."),
]


@dataclasses.dataclass(frozen=True)
class Sources:
    """The ways to give a constraint, of which a command takes one."""

    schema: str | None
    regex: str | None
    regex_file: str | None
    grammar: str | None
    choices: list[str] | None

    @property
    def paths(self) -> tuple[str | None, ...]:
        return self.schema, self.regex_file, self.grammar

    def require_one(self, others: dict[str, Any] | None = None) -> None:
        """Check that just one was used, of these and of the command's `others`."""
        names = ("SCHEMA", "--regex", "--regex-file", "--grammar", "--choice")
        ways = dict(zip(names, dataclasses.astuple(self), strict=True)) | (others or {})
        given = [name for name, value in ways.items() if value not in (None, [])]
        if not given:
            raise typer.BadParameter(f"give a constraint: one of {', '.join(ways)}.")
        if len(given) > 1:
            raise typer.BadParameter(f"give one constraint, not {' and '.join(given)}.")

    def read(self, inputs: Inputs, limits: fg.Limits, name: str | None = None) -> fg.Constraint:
        """Return the one constraint that is meant. `inputs` has had the SCHEMA added."""
        if self.schema is not None:
            entries = inputs.by_name()
            if name is None and len(entries) == 1:
                (name,) = entries
            if name not in entries:
                lack = "" if name is None else f", but none named {name!r}"
                raise typer.BadParameter(
                    f"{self.schema} holds {listed(entries) or 'nothing'}{lack}. Say which is "
                    "meant, with --name."
                )
            return entries[name].make()
        if name is not None:
            raise typer.BadParameter("--name applies only to a bundle, a folder or a file.")
        if self.regex_file is not None:
            return fg.Regex(files.read_regex(self.regex_file, limits))
        if self.grammar is not None:
            return fg.Grammar(files.read_grammar(self.grammar, limits))
        return fg.Choice(self.choices or []) if self.regex is None else fg.Regex(self.regex)


def schema_options(
    whitespace: str | None, key_order: Order | None, no_extra_keys: bool, defer: bool
) -> dict[str, Any]:
    """Return the keyword arguments for `JsonSchema`."""
    options: dict[str, Any] = {}
    if whitespace is not None:
        is_indent = whitespace.isdecimal() and len(whitespace) < 10
        options["whitespace"] = int(whitespace) if is_indent else whitespace
    if key_order is not None:
        options["key_order"] = key_order.value
    if no_extra_keys:
        options["extra_keys"] = False
    if defer:
        options["defer"] = True
    return options


def gather(
    paths: Iterable[str | None], style: dict[str, Any], tool_format: str | None, limits: fg.Limits
) -> Inputs:
    """Read a command's arguments, and check that each option has one to apply to."""
    inputs = Inputs(style, limits, tool_format)
    for path in paths:
        if path is not None:
            inputs.add(path)
    if (style and not inputs.has_schema) or (tool_format is not None and not inputs.has_tools):
        for entry in inputs.entries:
            entry.make()  # It may be what the option was for, and unreadable.
        if tool_format is not None:
            raise typer.BadParameter("--tool-format was given, but no input holds tools.")
        raise typer.BadParameter(
            "--whitespace, --key-order, --no-extra-keys and --defer apply only to a SCHEMA, and "
            "no input is one."
        )
    return inputs


def cache_location(cache: str | None, no_cache: bool) -> CacheLocation:
    if no_cache and cache is not None:
        raise typer.BadParameter("give --cache or --no-cache, not both.")
    return None if no_cache else DEFAULT_CACHE if cache is None else cache


def parse_limits(settings: list[str] | None) -> fg.Limits:
    defaults = dataclasses.asdict(fg.Limits())
    values = {}
    for setting in settings or ():
        name, _, value = setting.partition("=")
        try:
            values[name] = type(defaults[name])(value)
        except (KeyError, ValueError):
            raise typer.BadParameter(
                f"--limit takes NAME=NUMBER, not {setting!r}. The names are {', '.join(defaults)}."
            ) from None
    return fg.Limits(**values)


def check_output(option: str, output: str, inputs: Iterable[str | None]) -> None:
    """Check, before any work is done, that a file can go to `output` and that no input is lost."""
    if not output or output == "-" or os.path.isdir(output):
        raise typer.BadParameter(f"{option} must name a file, not {output!r}.")
    if not os.path.isdir(folder := os.path.dirname(output) or "."):
        raise typer.BadParameter(f"{option} lies in {folder!r}, which is not a folder.")
    if os.path.exists(output):
        for path in filter(None, inputs):
            if os.path.exists(path) and os.path.samefile(path, output):
                raise typer.BadParameter(f"{option} would overwrite the input {path!r}.")
