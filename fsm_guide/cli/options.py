"""The options that commands share, and the library objects that they stand for."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal

import typer

import fsm_guide as fg
from fsm_guide.cli import files
from fsm_guide.cli.files.inputs import Inputs
from fsm_guide.storage.store import DEFAULT_CACHE, CacheLocation
from fsm_guide.workers.many import listed

INPUTS = (
    "Schemas in JSON or YAML (- is standard input), .lark, .gbnf and .regex files, folders, globs, "
    "JSON Lines, OpenAPI documents, or module:Model."
)
Schema = Annotated[str | None, typer.Argument(metavar="[SCHEMA]", help=INPUTS)]
Name = Annotated[
    str | None,
    typer.Option("--name", metavar="NAME", help="Which constraint, if the input holds several."),
]
Whitespace = Annotated[
    str | None,
    typer.Option(
        metavar="STYLE",
        help="JSON layout: flexible (default), loose, inline, compact, spaced, or an indent.",
    ),
]
KeyOrder = Annotated[
    Literal["required", "declared", "any"] | None,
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


@dataclasses.dataclass(frozen=True)
class ConstraintOptions:
    """The options that give a constraint, or say how to read one."""

    regex: Annotated[
        str | None, typer.Option("--regex", metavar="PATTERN", help="A regex, in Python's syntax.")
    ] = None
    regex_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="A file that holds a regex.")
    ] = None
    grammar: Annotated[
        str | None, typer.Option("--grammar", metavar="FILE", help="A Lark or GBNF grammar.")
    ] = None
    choices: Annotated[
        list[str] | None,
        typer.Option("--choice", metavar="TEXT", help="One allowed text. Repeat it for others."),
    ] = None
    whitespace: Whitespace = None
    key_order: KeyOrder = None
    no_extra_keys: NoExtraKeys = False
    defer: Defer = False
    tool_format: ToolFormat = None
    limit: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Change a limit, as in max_seconds=60."),
    ] = None

    @functools.cached_property
    def limits(self) -> fg.Limits:
        defaults = dataclasses.asdict(fg.Limits())
        values = {}
        for setting in self.limit or ():
            name, _, value = setting.partition("=")
            try:
                values[name] = type(defaults[name])(value)
            except (KeyError, ValueError):
                raise typer.BadParameter(
                    f"--limit takes NAME=NUMBER, not {setting!r}. The names are "
                    f"{', '.join(defaults)}."
                ) from None
        return fg.Limits(**values)

    @property
    def for_schemas(self) -> dict[str, Any]:
        """The keyword arguments for `JsonSchema`."""
        options: dict[str, Any] = {}
        if self.whitespace is not None:
            is_indent = self.whitespace.isdecimal() and len(self.whitespace) < 10
            options["whitespace"] = int(self.whitespace) if is_indent else self.whitespace
        if self.key_order is not None:
            options["key_order"] = self.key_order
        if self.no_extra_keys:
            options["extra_keys"] = False
        if self.defer:
            options["defer"] = True
        return options

    def require_one(self, schema: str | None, others: dict[str, Any] | None = None) -> None:
        """Check that the constraint is given in just one way. `others` are a command's own ways."""
        names = ("SCHEMA", "--regex", "--regex-file", "--grammar", "--choice")
        values = (schema, self.regex, self.regex_file, self.grammar, self.choices)
        ways = dict(zip(names, values, strict=True)) | (others or {})
        given = [name for name, value in ways.items() if value not in (None, [])]
        if not given:
            raise typer.BadParameter(f"give a constraint: one of {', '.join(ways)}.")
        if len(given) > 1:
            raise typer.BadParameter(f"give one constraint, not {' and '.join(given)}.")

    def gather(self, *paths: str | None) -> Inputs:
        """Read a command's arguments, and check that each option has one to apply to."""
        inputs = Inputs(self.for_schemas, self.limits, self.tool_format)
        for path in paths:
            if path is not None:
                inputs.add(path)
        inputs.paths.update(filter(None, (self.regex_file, self.grammar)))
        lacks_tools = self.tool_format is not None and not inputs.has_tools
        if lacks_tools or (self.for_schemas and not inputs.has_schema):
            for entry in inputs.entries:
                entry.make()  # The option may be meant for a file that is unreadable. Say so first.
            if lacks_tools:
                raise typer.BadParameter("--tool-format was given, but no input holds tools.")
            raise typer.BadParameter(
                "--whitespace, --key-order, --no-extra-keys and --defer apply only to a SCHEMA, "
                "and no input is one."
            )
        return inputs

    def read(self, schema: str | None, inputs: Inputs, name: str | None = None) -> fg.Constraint:
        """Return the one constraint that is meant. `inputs` is what `gather(schema)` returned."""
        if schema is not None:
            entries = inputs.by_name()
            if name is None and len(entries) == 1:
                (name,) = entries
            if name not in entries:
                lack = "" if name is None else f", but none named {name!r}"
                raise typer.BadParameter(
                    f"{schema} holds {listed(entries) or 'nothing'}{lack}. Say which is meant, "
                    "with --name."
                )
            return entries[name].make()
        if name is not None:
            raise typer.BadParameter("--name applies only to a bundle, a folder or a file.")
        if self.regex_file is not None:
            return fg.Regex(files.read_regex(self.regex_file, self.limits))
        if self.grammar is not None:
            return fg.Grammar(files.read_grammar(self.grammar, self.limits))
        return fg.Choice(self.choices or []) if self.regex is None else fg.Regex(self.regex)


def with_constraint_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the fields of `ConstraintOptions` to a command, which gets them as its first argument."""
    _, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(ConstraintOptions).parameters

    @functools.wraps(command)
    def run(**values: Any) -> None:
        given = ConstraintOptions(**{name: values.pop(name) for name in shared})
        command(given, **values)

    run.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    return run


def cache_location(cache: str | None, no_cache: bool) -> CacheLocation:
    if no_cache and cache is not None:
        raise typer.BadParameter("give --cache or --no-cache, not both.")
    return None if no_cache else DEFAULT_CACHE if cache is None else cache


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
