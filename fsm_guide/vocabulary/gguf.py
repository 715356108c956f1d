"""The vocabulary in a GGUF model's metadata. The weights after it are never read."""

import mmap
import struct
from pathlib import Path
from typing import Any

from fsm_guide.errors import VocabularyError
from fsm_guide.vocabulary.source import (
    GEMMA_4_EOS_NAMES,
    WORD_START,
    Source,
    byte_fallback_bytes,
    byte_level_bytes,
)

MAGIC = b"GGUF"
_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED, _BYTE = range(1, 7)
_PREFIX = "tokenizer.ggml."


def read_gguf(path: Path) -> Source:
    """Read a GGUF file's tokens, as llama.cpp turns them into text."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        fields = _Reader(data).tokenizer_fields()
    if "tokens" not in fields or "model" not in fields:
        raise VocabularyError("it holds no tokenizer. Of a split model, give the first file")
    family = fields["model"].decode()
    if family not in ("gemma4", "gpt2", "llama", "t5"):
        raise VocabularyError(
            f"its tokenizer is of the kind {family!r}, and only gemma4, gpt2, llama and t5 are "
            "read. Use the model's tokenizer.json"
        )
    pieces = fields["tokens"]
    source = Source([None] * len(pieces))
    source.strips_leading_space = bool(fields.get("add_space_prefix", family == "llama"))
    kinds = fields.get("token_type") or [_NORMAL] * len(pieces)
    for token_id, (piece, kind) in enumerate(zip(pieces, kinds, strict=True)):
        if kind in (_UNKNOWN, _CONTROL):
            source.set_special(token_id, piece.decode(errors="replace"))
        elif kind == _USER_DEFINED:
            source.tokens[token_id] = piece
        elif kind == _BYTE:
            source.tokens[token_id] = byte_fallback_bytes(piece.decode())
        elif kind == _NORMAL and family == "gpt2":
            source.tokens[token_id] = byte_level_bytes(piece.decode())
        elif kind == _NORMAL:
            source.tokens[token_id] = piece.replace(WORD_START.encode(), b" ")
    # llama.cpp stops at each of the declared tokens, and at the usual names too.
    declared = (fields.get(f"{name}_token_id", -1) for name in ("eos", "eot", "eom"))
    source.eos_token_ids = {i for i in declared if 0 <= i < len(pieces)}
    if family == "gemma4":  # Whatever their type. Its "</s>" is a tag of HTML.
        names = {name.encode() for name in GEMMA_4_EOS_NAMES}
        for token_id, piece in enumerate(pieces):
            if piece in names:
                source.set_special(token_id, piece.decode())
                source.eos_token_ids.add(token_id)
        return source
    source.eos_token_ids |= source.usual_eos_ids()
    if "<|end|>" in source.special_tokens and "<|return|>" not in source.special_tokens:
        source.eos_token_ids.add(source.special_tokens["<|end|>"])  # Phi's, but not gpt-oss's.
    return source


class _Reader:
    """A cursor over the metadata. Every count is checked against the bytes that are left."""

    def __init__(self, data: mmap.mmap) -> None:
        self._data = data
        self._at = len(MAGIC)
        self._order = ">" if data[4:6] == b"\0\0" else "<"

    def tokenizer_fields(self) -> dict[str, Any]:
        version = self._scalar("I")
        if version not in (2, 3):
            raise VocabularyError(f"it is GGUF version {version}, and only 2 and 3 are read")
        self._scalar("Q")  # The number of tensors.
        fields = {}
        for _ in range(self._count()):
            key = self._string().decode()
            value = self._value(self._scalar("I"))
            if key.startswith(_PREFIX):
                fields[key.removeprefix(_PREFIX)] = value
        return fields

    def _value(self, kind: int) -> Any:
        if kind == _STRING:
            return self._string()
        if kind in _SCALARS:
            return self._scalar(_SCALARS[kind])
        if kind != _ARRAY:
            raise VocabularyError(f"it is damaged: a value before byte {self._at} has no type")
        kind, count = self._scalar("I"), self._count()
        if kind not in _SCALARS:
            return [self._value(kind) for _ in range(count)]
        layout = f"{self._order}{count}{_SCALARS[kind]}"
        return struct.unpack(layout, self._take(struct.calcsize(layout)))

    def _string(self) -> bytes:
        return self._take(self._scalar("Q"))

    def _count(self) -> int:
        count: int = self._scalar("Q")
        self._need(count)
        return count

    def _scalar(self, code: str) -> Any:
        return struct.unpack(self._order + code, self._take(struct.calcsize(code)))[0]

    def _take(self, size: int) -> bytes:
        self._need(size)
        self._at += size
        return self._data[self._at - size : self._at]

    def _need(self, size: int) -> None:
        if size > min(len(self._data) - self._at, 2**28):
            raise VocabularyError(f"it is cut off or damaged at byte {self._at}")
