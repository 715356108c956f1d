"""Finds named constraints in files, folders, globs, JSON Lines, OpenAPI documents and modules."""

import contextlib
import dataclasses
import glob
import itertools
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from fsm_guide.chat.requests import from_request
from fsm_guide.cli.files import openapi
from fsm_guide.cli.files.json_text import parse_json
from fsm_guide.cli.files.schemas import (
    faults_of,
    is_openapi,
    read_document,
    request_with_tools,
    schema_in,
)
from fsm_guide.cli.files.siblings import Siblings
from fsm_guide.cli.files.text import read_grammar, read_regex, read_text
from fsm_guide.constraints.base import Constraint
from fsm_guide.constraints.grammar import Grammar
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.constraints.text import Regex
from fsm_guide.errors import ConstraintError, UsageError
from fsm_guide.limits import Limits

_LINES = (".jsonl", ".ndjson")
_GRAMMARS = (".lark", ".gbnf")
_SUFFIXES = (".json", ".jsonc", ".yaml", ".yml", *_LINES, *_GRAMMARS, ".regex")
_OBJECT = re.compile(r"[\w.]+:[\w.]+")
_WILDCARD = re.compile(r"[*?[]")


class Entry(NamedTuple):
    """One constraint that an input holds."""

    name: str  # In a bundle.
    label: str  # In messages: its file, and its name or line if the file holds several.
    make: Callable[[], Constraint]  # Call it once all inputs are added, since it may need them.


class Inputs:
    """Gathers constraints. Every command reads its arguments through this.

    `options` are those of `JsonSchema`. With a `tool_format`, a file of tools is one `ToolCalls`.
    """

    def __init__(
        self, options: dict[str, Any], limits: Limits, tool_format: str | None = None
    ) -> None:
        self._options, self._limits, self._tool_format = options, limits, tool_format
        self._siblings = Siblings()
        self.entries: list[Entry] = []
        self.paths: set[str] = set()  # The files that were read.
        self.has_collection = False  # Whether some input could hold any number of constraints.
        self.has_schema = self.has_tools = False

    def by_name(self) -> dict[str, Entry]:
        named: dict[str, Entry] = {}
        for entry in self.entries:
            if (first := named.setdefault(entry.name, entry)) is not entry:
                raise UsageError(
                    f"{first.label} and {entry.label} would both be named {entry.name!r}. Rename "
                    "one, or give the folder that holds both."
                )
        return named

    def add(self, argument: str) -> None:
        """Add the constraints that an argument names. Raise `FsmGuideError` if it names none."""
        if os.path.isdir(argument):
            self._add_files(argument, Path(argument), _files_under(argument))
        elif argument == "-" or os.path.lexists(argument):
            self._add_file(argument, Path(argument).stem, "")
        elif _WILDCARD.search(argument):
            parts = Path(argument).parts
            root = Path(*itertools.takewhile(lambda part: not _WILDCARD.search(part), parts))
            paths = set()
            for match in glob.glob(argument, recursive=True):
                if os.path.isdir(match):
                    paths.update(_files_under(match))
                elif _is_known(match) or not argument.endswith("*"):
                    paths.add(os.path.normpath(match))
            self._add_files(argument, root, sorted(paths))
        elif _OBJECT.fullmatch(argument):
            value = _imported(argument)
            make = (
                (lambda: value) if isinstance(value, Constraint) else self._schema(value, argument)
            )
            self._put(argument.partition(":")[2], argument, make)
        else:
            raise ConstraintError(f"Cannot read {argument}: No such file or directory.")

    def _add_files(self, argument: str, root: Path, paths: list[str]) -> None:
        if not paths:
            raise UsageError(f"{argument} holds no file that ends in {', '.join(_SUFFIXES)}.")
        self.has_collection = True
        for path in paths:
            name = Path(os.path.relpath(path, root)).with_suffix("").as_posix()
            self._add_file(path, name, f"{name}/")

    def _add_file(self, path: str, name: str, prefix: str) -> None:
        """Add a file's constraint as `name`, or those that it names itself after `prefix`."""
        if (real := os.path.realpath(path)) in self.paths:
            return
        self.paths.add(real)
        suffix, limits = Path(path).suffix.lower(), self._limits
        if suffix in _GRAMMARS:
            self._put(name, path, lambda: Grammar(read_grammar(path, limits)))
        elif suffix == ".regex":
            self._put(name, path, lambda: Regex(read_regex(path, limits)))
        else:
            with self._refusing(name, path):
                (self._add_lines if suffix in _LINES else self._add_document)(path, name, prefix)

    def _add_document(self, path: str, name: str, prefix: str) -> None:
        document = read_document(path, self._limits)
        self._siblings.add(path, document)
        if is_openapi(document):
            members = list(openapi.schemas_of(document))
            if not members:
                raise ConstraintError(f"{path}: this OpenAPI document has no schemas.")
            self.has_collection = True
            for inner, schema in members:
                self._put(prefix + inner, f"{path}:{inner}", self._schema(schema, path))
        elif self._tool_format is not None and (request := request_with_tools(document)):
            self._add_tools(request, name, path)
        elif len(records := _records_in(document)) > 1:
            for record in records:
                own = _own_name(record)
                self._add_record(record, f"{prefix}{own}", f"{path}:{own}", path)
        else:
            self._put(name, path, self._schema(schema_in(document, path), path))

    def _add_lines(self, path: str, name: str, prefix: str) -> None:
        self.has_collection = True
        most = max(self._limits.max_input_bytes, self._limits.max_memory)  # Each line is an input.
        text = read_text(path, dataclasses.replace(self._limits, max_input_bytes=most))
        if text.lstrip()[:1] in ("", "["):  # It is empty, or was saved as one JSON list.
            self._add_document(path, name, prefix)
            return
        records: dict[int, Any] = {}
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip() and not line.lstrip().startswith(("#", "//")):
                label = f"{path}, line {number}"
                with self._refusing(f"{name}/{number}", label), faults_of(path, number):
                    records[number] = parse_json(line)
        if self._tool_format is not None and (request := request_with_tools([*records.values()])):
            self._add_tools(request, name, path)
            return
        for number, record in records.items():
            own, label = _own_name(record), f"{path}, line {number}"
            self._add_record(record, prefix + own if own else f"{name}/{number}", label, path)

    def _add_record(self, record: Any, name: str, label: str, path: str) -> None:
        keys = record.keys() - {"name", "id", "description"} if isinstance(record, dict) else None
        if keys == {"regex"}:
            self._put(name, label, lambda: Regex(record["regex"]))
        elif keys == {"grammar"}:
            self._put(name, label, lambda: Grammar(record["grammar"]))
        else:
            with self._refusing(name, label):
                self._put(name, label, self._schema(schema_in(record, label), path))

    def _add_tools(self, request: dict[str, Any], name: str, path: str) -> None:
        def make() -> Constraint:
            assert self._tool_format is not None
            if (found := from_request(request, self._tool_format, **self._options)) is None:
                raise ConstraintError(f"{path}: this request leaves the output free.")
            return found

        self.has_schema = self.has_tools = True
        self._put(name, path, make)

    def _schema(self, schema: Any, path: str) -> Callable[[], Constraint]:
        self.has_schema = True
        return lambda: JsonSchema(
            schema, registry=self._siblings.registry_for(schema, path), **self._options
        )

    def _put(self, name: str, label: str, make: Callable[[], Constraint]) -> None:
        self.entries.append(Entry(name, label, make))

    @contextlib.contextmanager
    def _refusing(self, name: str, label: str) -> Iterator[None]:
        """Turn an error into an entry that raises it, so that the other inputs are still read."""
        try:
            yield
        except ConstraintError as error:

            def make(error: ConstraintError = error) -> Constraint:
                raise error

            self._put(name, label, make)


def _records_in(document: Any) -> list[Any]:
    """Return the members of a list of named records, or the tools of a request."""
    if isinstance(document, dict) and document.keys().isdisjoint(("response_format", "text")):
        document = (request_with_tools(document) or {}).get("tools")
    return document if isinstance(document, list) and all(map(_own_name, document)) else []


def _own_name(record: Any) -> str | None:
    """Return the name of a record, a tool or a `response_format`."""
    if not isinstance(record, dict):
        return None
    for holder in (record, record.get("function"), record.get("json_schema")):
        if isinstance(holder, dict) and type(holder.get("name")) in (str, int):
            return str(holder["name"])
    is_wrapper = not record.keys().isdisjoint(("schema", "regex", "grammar"))  # Else a schema's id.
    return str(record["id"]) if is_wrapper and type(record.get("id")) in (str, int) else None


def _is_known(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def _files_under(folder: str) -> list[str]:
    return sorted(_walk(folder, frozenset()))


def _walk(folder: str, above: frozenset[str]) -> Iterator[str]:
    if (real := os.path.realpath(folder)) in above:  # A link back up.
        return
    for name in os.listdir(folder):
        path = os.path.normpath(os.path.join(folder, name))
        if name.startswith(".") or name == "__MACOSX":
            continue
        if os.path.isdir(path):
            yield from _walk(path, above | {real})
        elif _is_known(name):
            yield path


def _imported(reference: str) -> Any:
    """Return what `module:Name` names. As under `python -m`, the working folder is searched."""
    sys.path.insert(0, folder := os.getcwd())
    try:
        return pkgutil.resolve_name(reference)
    except Exception as error:  # The user's module may raise anything.
        raise UsageError(f"cannot import {reference}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
