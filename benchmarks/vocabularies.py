"""The vocabularies that can be named, and the one tokenisation that all engines are given."""

import dataclasses
import functools
import importlib.util
import json
import random
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.cases import Case, HarnessError
from benchmarks.token_table import TokenTable
from fsm_guide.vocabulary.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """A vocabulary, and the file through which workers get it."""

    name: str
    table: TokenTable
    table_path: Path
    encode: Callable[[str], list[int]]

    def task(self, case: Case) -> dict[str, Any]:
        """Return a case as a worker takes it: with token ids in place of texts."""
        valid, invalid = (list(map(self.encode, texts)) for texts in (case.valid, case.invalid))
        return {"kind": case.kind, "source": case.source, "valid": valid, "invalid": invalid}


@functools.cache
def load_tokenizer(name: str) -> Tokenizer:
    """Load "tekken", "tekken:SIZE", or a Hugging Face name, folder or tokenizer.json."""
    if match := re.fullmatch(r"tekken(?::(\d+))?", name):
        table = _tekken(int(match[1]) if match[1] else None)
        encode: Callable[[str], list[int]] = table.encode
    else:
        vocabulary = Vocabulary.from_pretrained(name)
        table, encode = _table(vocabulary), vocabulary.encode
        table.tokenizer_json = _tokenizer_file(name).read_text(encoding="utf-8")
    with tempfile.NamedTemporaryFile(dir=_scratch().name, delete=False) as file:
        path = Path(file.name)
    table.save(path)
    return Tokenizer(name, table, path, encode)


def tokenizer_source(name: str) -> str | None:
    """Return what `Vocabulary.from_pretrained` takes for `name`; None for a resized Tekken."""
    if name == "tekken":
        spec = importlib.util.find_spec("mistral_common")
        if spec is None or spec.origin is None:
            raise HarnessError("Tekken comes with mistral-common: pip install 'fsm-guide[bench]'")
        return str(Path(spec.origin).parent / "data" / "tekken_240911.json")
    return None if name.startswith("tekken:") else name


@functools.cache
def _scratch() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="fsm-guide-bench-")


def _table(vocabulary: Vocabulary) -> TokenTable:
    return TokenTable(
        list(vocabulary.tokens),
        list(vocabulary.eos_token_ids),
        dict(vocabulary.special_tokens),
        vocabulary.strips_leading_space,
    )


def _tokenizer_file(name: str) -> Path:
    for path in (Path(name), Path(name, "tokenizer.json")):
        if path.is_file():
            return path
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(name, "tokenizer.json"))


def _tekken(size: int | None) -> TokenTable:
    """Return Tekken, cut to its first `size` ids or lengthened with made-up compound words."""
    whole = _whole_tekken()
    tokens = whole.tokens[:size]
    if len(tokens) < tokens.count(None) + 256:
        raise HarnessError(f"tekken:{size} has no token for some bytes. Ask for 2,000 or more.")
    words = [token for token in tokens if token and len(token) < 7 and token.strip().isalpha()]
    endings = [word for word in words if word.islower() and word.isalpha()]
    known, rng = set(tokens), random.Random(0)
    while len(tokens) < (size or 0):
        if (token := rng.choice(words) + rng.choice(endings)) not in known:
            known.add(token)
            tokens.append(token)
    return dataclasses.replace(whole, tokens=tokens)


@functools.cache
def _whole_tekken() -> TokenTable:
    path = Path(str(tokenizer_source("tekken")))
    table = _table(Vocabulary.from_pretrained(path))
    table.pattern = json.loads(path.read_bytes())["config"]["pattern"]
    return table
