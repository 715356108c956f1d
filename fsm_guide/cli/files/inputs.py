"""Finds named constraints in files, folders, globs, JSON Lines, OpenAPI documents and modules."""

import dataclasses
import functools
import glob
import itertools
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fsm_guide.cli.files import openapi
from fsm_guide.cli.files.json_text import parse_json
from fsm_guide.cli.files.schemas import faults_of, is_openapi, read_document, schema_in
from fsm_guide.cli.files.text import Malformed, read_grammar, read_regex, read_text
from fsm_guide.constraints.base import Constraint
from fsm_guide.constraints.grammar import Grammar
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.constraints.text import Regex
from fsm_guide.errors import ConstraintError, FsmGuideError, UsageError
from fsm_guide.limits import Limits

_LINES = (".jsonl", ".ndjson")
_GRAMMARS = (".lark", ".gbnf")
_SUFFIXES = (".json", ".jsonc", ".yaml", ".yml", *_LINES, *_GRAMMARS, ".regex")
_OBJECT = re.compile(r"[\w.]+:[\w.]+")
_WILDCARD = re.compile(r"[*?[]")


class Inputs:
    """Gathers constraints by name. One that cannot be read has its error in its place.

    `options` are those of `JsonSchema`.
    """

    def __init__(self, options: dict[str, Any], limits: Limits) -> None:
        self._options, self._limits = options, limits
        self._origins: dict[str, str] = {}
        self.found: dict[str, Constraint | FsmGuideError] = {}
        self.paths: set[str] = set()  # The files that were read.
        self.has_collection = False  # Whether some input could hold any number of constraints.
        self.has_schema = False

    def add(self, argument: str) -> None:
        """Raise `FsmGuideError` if it names nothing, since that is a slip and not a bad schema."""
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
            make = (lambda: value) if isinstance(value, Constraint) else self._schema(value)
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
            try:
                (self._add_lines if suffix in _LINES else self._add_document)(path, name, prefix)
            except ConstraintError as error:
                self._claim(name, path)
                self.found[name] = error

    def _add_document(self, path: str, name: str, prefix: str) -> None:
        document = read_document(path, self._limits)
        if is_openapi(document):
            members = list(openapi.schemas_of(document))
            if not members:
                raise ConstraintError(f"{path}: this OpenAPI document has no schemas.")
            self.has_collection = True
            for inner, schema in members:
                self._put(prefix + inner, path, self._schema(schema))
        elif isinstance(document, list) and len(document) > 1 and all(map(_own_name, document)):
            for record in document:
                make = functools.partial(self._from_record, record, path)
                self._put(f"{prefix}{_own_name(record)}", path, make)
        else:
            self._put(name, path, self._schema(schema_in(document, path)))

    def _add_lines(self, path: str, name: str, prefix: str) -> None:
        self.has_collection = True
        most = max(self._limits.max_input_bytes, self._limits.max_memory)  # It is many inputs.
        text = read_text(path, dataclasses.replace(self._limits, max_input_bytes=most))
        if text.lstrip()[:1] in ("", "["):  # It is empty, or was saved as one JSON list.
            self._add_document(path, name, prefix)
            return
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip() and not line.lstrip().startswith(("#", "//")):
                where = f"{path}, line {number}"
                try:
                    with faults_of(where):
                        record = _parse_line(line)
                except ConstraintError as error:
                    self._claim(f"{name}/{number}", where)
                    self.found[f"{name}/{number}"] = error
                else:
                    make = functools.partial(self._from_record, record, where)
                    own = _own_name(record)
                    self._put(prefix + own if own else f"{name}/{number}", where, make)

    def _from_record(self, record: Any, where: str) -> Constraint:
        keys = record.keys() - {"name", "id", "description"} if isinstance(record, dict) else None
        if keys == {"regex"}:
            return Regex(record["regex"])
        if keys == {"grammar"}:
            return Grammar(record["grammar"])
        return self._schema(schema_in(record, where))()

    def _schema(self, schema: Any) -> Callable[[], Constraint]:
        self.has_schema = True
        return lambda: JsonSchema(schema, **self._options)

    def _put(self, name: str, where: str, make: Callable[[], Constraint]) -> None:
        self._claim(name, where)
        try:
            self.found[name] = make()
        except ConstraintError as error:
            self.found[name] = error

    def _claim(self, name: str, where: str) -> None:
        if name in self._origins:
            raise UsageError(
                f"{self._origins[name]} and {where} would both be named {name!r}. Rename one, or "
                "give the folder that holds both."
            )
        self._origins[name] = where


def _parse_line(line: str) -> Any:
    try:
        return parse_json(line)
    except Malformed as fault:
        raise Malformed(fault.problem) from None  # Its line would be 1.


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
