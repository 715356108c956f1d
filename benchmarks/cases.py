"""The constraints that are measured, each with texts that it should accept or reject."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Kind = Literal["schema", "regex", "lark", "tools"]


class HarnessError(Exception):
    """An option or an input that the harness cannot work with."""


@dataclass
class Case:
    """Every engine starts from the same `source` text. For tools it is a request's JSON."""

    name: str
    kind: Kind
    source: str
    valid: list[str] = field(default_factory=list)
    invalid: list[str] = field(default_factory=list)


def spell(value: Any) -> str:
    """Return MaskBench's spelling of a value. UTF-8 has no lone surrogates: those are escaped."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def schema_case(name: str, schema: Any, tests: list[dict[str, Any]]) -> Case:
    """Return the case of a schema whose tests each have `data` and say if it is `valid`."""
    valid = [spell(test["data"]) for test in tests if test["valid"]]
    invalid = [spell(test["data"]) for test in tests if not test["valid"]]
    return Case(name, "schema", spell(schema), valid, invalid)


def read_folder(folder: Path, count: int | None = None) -> list[Case]:
    """Return the first `count` JSON files of a folder, in the order of a hash of their names.

    A file is a bare schema, or has MaskBench's form: `{"schema": ..., "tests": [...]}`.
    """
    paths = sorted(folder.glob("*.json"), key=lambda p: hashlib.sha256(p.name.encode()).digest())
    if not paths:
        raise HarnessError(f"{folder} holds no .json file. Name a folder of schemas.")
    return [_read_file(path) for path in paths[:count]]


def _read_file(path: Path) -> Case:
    try:
        data = json.loads(path.read_bytes())
        if isinstance(data, dict) and "schema" in data and not data.keys() & {"$schema", "type"}:
            return schema_case(path.stem, data["schema"], data.get("tests", []))
        return schema_case(path.stem, data, [])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise HarnessError(
            f'{path} is neither a schema nor {{"schema": ..., "tests": [{{"valid": ..., '
            f'"data": ...}}]}}: {error!r}'
        ) from None
