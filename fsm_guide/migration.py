"""Compiles the indexes of older files again, from the sources that they store.

Format versions 1 and 2 have other bytecode, and their sources leave out options whose defaults
have changed since. A stored constraint keeps the options that it was made with.
"""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

from fsm_guide.compiler import find_or_build
from fsm_guide.constraints.base import Constraint
from fsm_guide.errors import ConstraintError, IndexFileError, LimitError
from fsm_guide.limits import Limits
from fsm_guide.schema.dialects import EXACT_KEYWORDS, QUOTE_OF, QUOTE_UNIT
from fsm_guide.schema.documents import sub_schemas
from fsm_guide.storage import index_file
from fsm_guide.storage.kinds import from_data
from fsm_guide.storage.store import Store, silent
from fsm_guide.vocabulary.vocabulary import Vocabulary

_OLD_DEFAULTS = {"key_order": "declared", "extra_keys": True}
# A named format was stored as its texts, which may have changed since. Here are their digests.
_OLD_FORMATS = {
    "ddd3276a8368": "hermes",
    "9a0a22bc4f3b": "llama3",
    "14d7d109bbb9": "mistral",
    "ccbaaa9ceb22": "json",
    "654d928f85b1": "qwen3_coder",
    "790be230c5aa": "glm_4_5",
    "4c7de2d7b86a": "glm_4_7",
    "af440c5eeab0": "deepseek_v3",
    "71c77a096f50": "deepseek_v3_1",
    "6c33234fff84": "deepseek_v3_2",
    "70dc1de3b41b": "deepseek_v4",
    "1057e9db1727": "deepseek_v4_1",
    "869b9a944ed6": "kimi_k2",
    "ad3531ddb3f9": "harmony",
    "541557ac2bde": "gemma_4",
    "08cd09ad7293": "function_gemma",
    "62bf4e7c102d": "minimax_m2",
    "e49715b82c8b": "minimax_m3",
    "b3b03ae42ea4": "llama4",
    "cbc89f98292d": "mistral_v11",
}
_TOOL_FIELDS = {"function": ("name", "description", "parameters"), "custom": ("name", "format")}
# In a source, the start of a schema that a grammar holds.
_JSON_IN_GRAMMAR = re.compile(r'%json(?:\s|\\[nrt])*\{(?=(?:\s|\\[nrt])*\\")')
# A file does not say what limits it needed. The usual sizes come first, since parts of the
# compiler give up a shortcut when it passes them.
_USUAL = Limits(max_seconds=3600)
_RAISED = Limits(2**40, 10**4, 2**28, 2**36, 3600)


def recompiled(source: str, vocabulary: Vocabulary, store: Store | None) -> index_file.Contents:
    """Return the index of an older file's source, from the cache if it is there."""
    store, problem = store and silent(store), None
    for constraint in readings(source):
        try:
            with contextlib.suppress(LimitError):
                return find_or_build(constraint, vocabulary, store, _USUAL)[0]
            return find_or_build(constraint, vocabulary, store, _RAISED)[0]
        except ConstraintError as error:
            problem = error
    raise IndexFileError(
        f"an index from an earlier release has to be compiled again, and that failed: {problem}"
    )


def readings(source: str) -> list[Constraint]:
    """Return the constraints that an older file's source can stand for, the better one first.

    The first is what the same arguments mean today. That may be refused, since it enforces what
    earlier releases ignored, such as a misspelt keyword. The second goes on ignoring it.
    """
    found, problem = [], None
    lenient = _JSON_IN_GRAMMAR.sub(lambda start: f'{start[0]}\\"{EXACT_KEYWORDS}\\":true,', source)
    for text, is_lenient in ((source, False), (lenient, True)):
        try:
            found.append(from_data(_upgraded(json.loads(text), is_lenient)))
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            problem = error
    if not found:
        raise index_file.damaged("an index", f"its constraint is unreadable ({problem})")
    return list(dict.fromkeys(found))


def _upgraded(data: dict[str, Any], is_lenient: bool) -> dict[str, Any]:
    """Spell out the old defaults in a constraint's data, which is changed in place."""
    if data["kind"] in ("tool_calls", "structural_tag"):
        data = _OLD_DEFAULTS | data
    if data["kind"] == "tool_calls":
        digest = hashlib.sha256(json.dumps(data["format"], sort_keys=True).encode()).hexdigest()
        data["format"] = _OLD_FORMATS.get(digest[:12], data["format"])
    if data.get("answer"):
        data["answer"] = _upgraded(data["answer"], is_lenient)
    for tool in data.get("tools", ()) if is_lenient else ():
        kind = tool["type"]
        tool[kind] = {key: each for key, each in tool[kind].items() if key in _TOOL_FIELDS[kind]}
    for holder, key in _documents(data):
        is_text = isinstance(holder[key], str)  # A tag may hold its schema as JSON text.
        document = json.loads(holder[key]) if is_text else holder[key]
        if is_lenient and isinstance(document, dict):
            document[EXACT_KEYWORDS] = True
        if _upgrade_schema(document) or is_lenient:
            holder[key] = document
    return data


def _documents(data: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield the holder and the key of each whole schema in a constraint's data."""
    yield from ((data["registry"], uri) for uri in data.get("registry") or ())
    if "schema" in data:
        yield data, "schema"
    for tool in data.get("tools", ()):
        if "parameters" in tool.get("function", ()):
            yield tool["function"], "parameters"
    pending = [data.get("spec")]
    while pending:
        if isinstance(node := pending.pop(), list):
            pending += node
        elif isinstance(node, dict):
            for key, value in node.items():
                if key in ("schema", "json_schema"):
                    yield node, key
                else:
                    pending.append(value)


def _upgrade_schema(document: Any) -> bool:
    """Spell out the old unit of each quote, right after its document. Return whether it did."""
    found = [raw for raw, _, _ in sub_schemas(document, anywhere=True) if QUOTE_OF in raw]
    quotes = [raw for raw in found if QUOTE_UNIT not in raw]
    for raw in quotes:
        for key in list(raw):
            raw[key] = raw.pop(key)
            if key == QUOTE_OF:
                raw[QUOTE_UNIT] = "word"
    return bool(quotes)
