"""Tokenizers of the `tokenizers` library: byte-level BPE, and converted SentencePiece."""

import functools
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fsm_guide.errors import VocabularyError
from fsm_guide.vocabulary.source import LazyEncoder, Source, byte_fallback_bytes, byte_level_bytes

_NO_SPACE = {"add_prefix_space": False, "prepend_scheme": "never"}


def read_tokenizer_json(text: str) -> Source:
    """Read the text of a tokenizer.json file."""
    import tokenizers

    try:
        tokenizer = tokenizers.Tokenizer.from_str(text)
    except Exception as error:  # The library raises nothing narrower.
        raise VocabularyError(f"it is not a valid tokenizer.json: {error}") from None
    return read_tokenizer(tokenizer)


def read_bpe_files(vocab: Path, merges: Path) -> Source:
    """Read GPT-2's older pair of files, vocab.json and merges.txt."""
    ids, lines = json.loads(vocab.read_bytes()), merges.read_text("utf-8").split("\n")
    if any(piece.endswith("</w>") for piece in ids):
        raise _unsupported("end-of-word suffix")
    pairs = [line for line in lines if line and not line.startswith("#version")]
    step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    model = {"type": "BPE", "vocab": ids, "merges": pairs}
    spec = {"version": "1.0", "model": model, "pre_tokenizer": step, "decoder": step}
    return read_tokenizer_json(json.dumps(spec))


def read_tokenizer(tokenizer: Any) -> Source:
    """Read a `tokenizers.Tokenizer`, or a `tokenizers.CompiledTokenizer`."""
    try:
        has_text = hasattr(tokenizer, "to_str")
        text = tokenizer.to_str() if has_text else tokenizer.__reduce__()[1][0].decode()
        if hasattr(tokenizer, "compile"):  # From 1.0 on, only a compiled one lists its tokens.
            tokenizer = tokenizer.compile()
    except Exception as error:  # The library raises nothing narrower.
        raise VocabularyError(f"its parts cannot be inspected: {error}") from None
    spec = json.loads(text)
    decoding = _decoding(spec["decoder"])
    source = Source([], strips_leading_space=decoding.strips, encoder=LazyEncoder(_encoder, text))
    source.ids_by_piece = tokenizer.get_vocab(with_added_tokens=False)
    for piece, token_id in source.ids_by_piece.items():
        source.set_token(token_id, decoding.to_bytes(piece))
    is_new = hasattr(tokenizer, "added_tokens")  # From tokenizers 1.0 on.
    added_tokens = tokenizer.added_tokens if is_new else tokenizer.get_added_tokens_decoder()
    for token_id, added in added_tokens.items():
        source.ids_by_piece[added.content] = token_id
        if added.special:
            source.set_special(token_id, added.content)
        else:  # The decoder may be handed a normalised form of the content.
            source.set_token(token_id, decoding.to_bytes(tokenizer.id_to_token(token_id)))
    model = spec["model"]
    unknown = model.get("unk_id", source.ids_by_piece.get(model.get("unk_token")))
    if unknown is not None:
        source.set_special(unknown, tokenizer.id_to_token(unknown))
    return source


@dataclass
class _Decoding:
    """What a decoder does to each token, and whether it drops a space that opens the text."""

    replacements: list[tuple[str, str]] = field(default_factory=list)
    encode: Callable[[str], bytes] = str.encode
    prefix: str = ""
    strips: bool = False
    vanishing_marker: str | None = None  # Dropped from all of the first token, not just its start.

    def to_bytes(self, piece: str) -> bytes | None:
        marker = self.vanishing_marker
        if marker is not None and (marker in piece[1:] or piece.startswith(" ")):
            return None  # Its text depends on where it stands. Other tokens can spell it.
        for old, new in self.replacements:
            piece = piece.replace(old, new)
        return self.encode(self.prefix + piece)


def _decoding(decoder: dict[str, Any] | None) -> _Decoding:
    if decoder is None:  # Tokens are joined with spaces.
        return _Decoding(prefix=" ", strips=True)
    decoding = _Decoding()
    fused = False  # Whether the next step sees the whole text, and not single tokens.
    for step in _steps(decoder, "decoders"):
        kind = step["type"]
        on_pieces = not fused and decoding.encode is str.encode
        if kind == "Fuse":
            fused = True
        elif kind == "ByteLevel" and on_pieces:
            decoding.encode, fused = byte_level_bytes, True
        elif kind == "ByteFallback" and on_pieces:
            decoding.encode = byte_fallback_bytes
        elif kind == "Replace" and on_pieces and "String" in step["pattern"]:
            decoding.replacements.append((step["pattern"]["String"], step["content"]))
        elif kind == "Metaspace" and on_pieces:
            decoding.replacements.append((step["replacement"], " "))
            if step["prepend_scheme"] != "never":
                decoding.strips, decoding.vanishing_marker = True, step["replacement"]
        elif kind == "Strip" and fused and not decoding.strips and _strips_one_space(step):
            decoding.strips = True
        elif not (kind == "Strip" and step["start"] == step["stop"] == 0):
            raise _unsupported(f"decoder step {kind}")
    return decoding


def _strips_one_space(step: dict[str, Any]) -> bool:
    return (step["content"], step["start"], step["stop"]) == (" ", 1, 0)


def _unsupported(what: str) -> VocabularyError:
    return VocabularyError(
        f"its {what} makes a token's text depend on its neighbours, so no mask would be exact. "
        "Byte-level BPE and SentencePiece work; for another kind, pass each token's bytes to "
        "Vocabulary(tokens, eos_token_ids)"
    )


def _steps(step: dict[str, Any] | None, children: str) -> Iterator[dict[str, Any]]:
    if step is not None and step["type"] == "Sequence":
        for child in step[children]:
            yield from _steps(child, children)
    elif step is not None:
        yield step


def _encoder(saved: str) -> Callable[[str], list[int]]:
    """Return a saved tokenizer's encoder, less the steps that add to a text or take from it."""
    import tokenizers

    spec = json.loads(saved)
    normalizers = [
        step
        for step in _steps(spec["normalizer"], "normalizers")
        if step["type"] == "Replace" and step["pattern"] == {"String": " "}
    ]
    splitters = [
        step | {key: value for key, value in _NO_SPACE.items() if key in step}
        for step in _steps(spec["pre_tokenizer"], "pretokenizers")
        if step["type"] not in ("Whitespace", "WhitespaceSplit")
    ]
    spec["normalizer"] = {"type": "Sequence", "normalizers": normalizers}
    spec["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": splitters}
    spec["truncation"] = spec["padding"] = spec["post_processor"] = None
    if spec.get("piece_normalizer"):  # Where tokenizers 1.0 adds the opening space.
        spec["piece_normalizer"] |= {"prepend": "never", "whitespace_match": "only_space"}
    if spec["model"].get("dropout"):
        spec["model"]["dropout"] = None
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(spec))
    if hasattr(tokenizer, "compile"):  # Either way, "<s>" in a text is three characters.
        encode = functools.partial(tokenizer.compile().encode, encode_special_tokens=True)
    else:
        tokenizer.encode_special_tokens, encode = True, tokenizer.encode
    return lambda text: encode(text, add_special_tokens=False).ids
