"""The constraints that are measured, each with texts that it should accept or reject."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Kind = Literal["schema", "regex", "lark", "grammar", "quote", "tools"]


class HarnessError(Exception):
    """An option or an input that the harness cannot work with."""


@dataclass
class Case:
    """Every engine starts from the same `source` text.

    For tools it is a request's JSON, for a quote the document, and for a "grammar" the arguments of
    `Grammar` as JSON.
    """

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


def read_grammars(folder: Path) -> list[Case]:
    """Return a case for each subfolder that has a `texts.json`, in the order of their names.

    That file has the `options` of `Grammar`, and texts to `accept` and to `reject`. Beside it
    lies `grammar.lark` or `grammar.gbnf`.
    """
    paths = sorted(folder.glob("*/texts.json"))
    if not paths:
        raise HarnessError(f"no subfolder of {folder} has a texts.json. Name a folder of grammars.")
    return [_read_grammar(path) for path in paths]


def _read_grammar(path: Path) -> Case:
    try:
        texts, (file,) = json.loads(path.read_bytes()), path.parent.glob("grammar.*")
        arguments = {"text": file.read_text(encoding="utf-8"), "syntax": file.suffix[1:]}
        source = json.dumps(arguments | texts.get("options", {}))
        return Case(path.parent.name, "grammar", source, texts["accept"], texts["reject"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise HarnessError(
            f"{path.parent} must hold one grammar.lark or grammar.gbnf, and a texts.json like "
            f'{{"options": {{}}, "accept": [...], "reject": [...]}}: {error!r}'
        ) from None
