"""Results as JSON Lines, for `fsm-guide report`."""

import functools
import hashlib
import json
import os
import re
from collections.abc import Iterable
from typing import Any

from fsm_guide._util.paths import private
from fsm_guide._util.pointers import escaped
from fsm_guide.advice.outline import is_way_out
from fsm_guide.constraints.base import Constraint, data_of, source_of
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.errors import TruncatedError, UsageError
from fsm_guide.results.result import Field, Result, refusal_of, tools_called

FORMAT = 1
_NAME_PATH = "/tool_calls/*/name"
_CALL = re.compile(r"/tool_calls/(\d+)/(?:function|custom)(/arguments|/name$)?(.*)", re.DOTALL)


class ResultLog:
    """A file that gets one line for each result. Threads and processes may share it.

    A new file can be read only by its owner; one that exists keeps its permissions.
    With `values=False`, nothing that a model wrote is stored: no text, no token, and no key that
    the schema does not declare. `name` labels the constraint in reports.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, values: bool = True, name: str | None = None
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"the log is {path!r:.60}, but must be a file's path")
        if not isinstance(values, bool) or not isinstance(name, str | None):
            raise UsageError("values must be True or False, and name a str")
        self._path = os.path.abspath(path)
        self._values = values
        self._name = name
        try:
            self._append(b"")  # Fail now, and not after a model has run.
        except OSError as error:
            raise UsageError(
                f"Cannot write the log {os.fspath(path)}: {error.strerror}."
            ) from error

    def write(self, results: Result | Iterable[Result | None]) -> None:
        """Add one result or several. None, a row without a constraint, is passed over."""
        listed = [results] if isinstance(results, Result) else filter(None, results)
        self._append("".join(json.dumps(self._record(each)) + "\n" for each in listed).encode())

    def _append(self, lines: bytes) -> None:
        with open(self._path, "a+b", opener=private) as file:
            if lines and file.seekable() and file.tell():
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # A writer was killed. Only its own line is lost.
                    lines = b"\n" + lines
            file.write(lines)

    def _record(self, result: Result) -> dict[str, Any]:
        label, names = _describe(result.constraint)
        path_of = functools.partial(_path, names=names, tools=tools_called(result))
        stopped_in = result.error.pointer if isinstance(result.error, TruncatedError) else None
        record: dict[str, Any] = {
            "format": FORMAT,
            "schema": self._name or label,
            "status": result.status,
            "n_tokens": len(result.token_ids),
            "stopped_in": None if stopped_in is None else path_of(stopped_in),
            "budget_shaped": bool(result.budget_shaped),
            "fields": [self._entry(each, path_of(each.pointer)) for each in result.fields.values()],
        }
        if self._values:
            record["tokens"] = [[t.text, t.kept, t.wanted, t.counts] for t in result.tokens]
            if refusal := refusal_of(result):
                record["error"] = refusal.reason
        return record

    def _entry(self, field: Field, path: str) -> dict[str, Any]:
        entry = {
            "path": path,
            "kept": field.kept,
            "flagged": field.flagged,
            "budget_shaped": field.budget_shaped,
            "unknown": None if path == _NAME_PATH else _is_unknown(field.text),
        }
        if self._values:
            entry |= {"pointer": field.pointer, "text": field.text, "wanted": field.wanted}
        return entry


def _is_unknown(spelling: str) -> bool | None:
    if spelling.startswith("["):
        return None
    return spelling == "null" or is_way_out(spelling.strip('"'))


def _path(pointer: str, names: frozenset[str], tools: list[str]) -> str:
    """Put * for positions in arrays and for undeclared keys, so that outputs can be compared.

    A call's arguments are filed under its tool.
    """
    if tools and (call := _CALL.fullmatch(pointer)):
        if call[2] == "/name":
            return _NAME_PATH
        return f"/tool_calls/*/{escaped(tools[int(call[1])])}{_path(call[3], names, [])}"
    return "".join(f"/{step if step in names else '*'}" for step in pointer.split("/")[1:])


@functools.lru_cache(maxsize=64)
def _describe(constraint: Constraint) -> tuple[str, frozenset[str]]:
    """Return a constraint's label, and the keys that it declares, as steps of a pointer."""
    schema = constraint.schema if isinstance(constraint, JsonSchema) else None
    title = schema.get("title") if isinstance(schema, dict) else None
    digest = hashlib.sha256(source_of(constraint).encode()).hexdigest()[:8]
    names: set[str] = set()
    pending: list[Any] = [data_of(constraint)]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            if node.get("kind") == "tool_calls":
                names.update(("content", "input"))
            for declared in (node.get("properties"), node.get("required")):
                if isinstance(declared, dict | list):
                    names.update(name for name in declared if isinstance(name, str))
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)
    steps = frozenset(map(escaped, names))
    return f"{title or type(constraint).__name__} {digest}", steps
