"""From a name, a path or a tokenizer object to the reader of its format."""

import json
import os
import warnings
from pathlib import Path
from typing import Any

from fsm_guide.errors import FsmGuideWarning, UsageError, VocabularyError
from fsm_guide.vocabulary import gguf, model_files
from fsm_guide.vocabulary.model_files import FindFile
from fsm_guide.vocabulary.ranks import (
    RANK_LINE,
    read_rank_file,
    read_tekken,
    read_tiktoken,
    read_wrapped_tiktoken,
)
from fsm_guide.vocabulary.sentencepiece_model import read_sentencepiece
from fsm_guide.vocabulary.source import Source
from fsm_guide.vocabulary.tokenizer_json import read_bpe_files, read_tokenizer, read_tokenizer_json

# In order of preference.
_TOKENIZER_FILES = ("tokenizer.json", "tekken.json", "tokenizer.model", "spiece.model")
_RANK_FILE = "tiktoken.model"  # The last resort: it does not say how a text is split.
_BLANKS_AND_BOMS = b" \t\r\n\0\xef\xbb\xbf\xfe\xff"
_MAX_FILE_BYTES = 2**28  # Far above any tokenizer: stops us from reading a model's weights.


def load(origin: Any, revision: str | None, *, find_eos: bool) -> Source:
    """Read whatever `Vocabulary.from_pretrained` takes. With `find_eos`, an EOS id is found."""
    is_path = isinstance(origin, str | os.PathLike)
    label = repr(os.fspath(origin)) if is_path else f"this {type(origin).__name__}"
    on_hub = isinstance(origin, str) and not os.path.exists(origin)
    if revision is not None and not on_hub:
        raise UsageError(f"revision applies to a name on the Hugging Face Hub, not to {label}")
    try:
        if on_hub and model_files.is_model_name(origin):
            source = _read_model(model_files.on_hub(origin, revision))
        elif is_path:
            source = _read_path(Path(origin).expanduser())
        else:
            source = _read_object(origin, find_eos)
    except VocabularyError as error:
        raise VocabularyError(f"Cannot read a vocabulary from {label}: {error}.") from error
    except OSError as error:
        raise VocabularyError(f"Cannot read {label}: {error.strerror or error}.") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise VocabularyError(
            f"Cannot read a vocabulary from {label}: it is malformed "
            f"({type(error).__name__}: {str(error)[:200]})."
        ) from error
    source.complete()
    if find_eos and not source.eos_token_ids:
        raise VocabularyError(f"Found no EOS token in {label}. Pass eos_token_ids=[...].")
    return source


def _read_path(path: Path) -> Source:
    if path.is_dir():
        models = sorted(path.glob("*.gguf"))
        if len(models) == 1 and not any((path / name).exists() for name in _TOKENIZER_FILES):
            return _read_file(models[0])
        return _read_model(model_files.in_folder(path))
    source = _read_file(path)
    if path.name in (*_TOKENIZER_FILES, _RANK_FILE):  # Then the configs beside it are about it.
        _apply_configs(source, model_files.in_folder(path.parent))
    return source


def _read_model(find: FindFile) -> Source:
    if path := next(filter(None, map(find, _TOKENIZER_FILES)), None):
        source = _read_file(path)
    elif (vocab := find("vocab.json")) and (merges := find("merges.txt")):
        source = read_bpe_files(vocab, merges)
    elif path := find(_RANK_FILE):
        source = _read_file(path)
    else:
        raise VocabularyError(
            f"it has none of {', '.join(_TOKENIZER_FILES)}, {_RANK_FILE}, or vocab.json with "
            "merges.txt. Pass the tokenizer's file, or a tokenizer object"
        )
    _apply_configs(source, find)
    return source


def _apply_configs(source: Source, find: FindFile) -> None:
    model_files.apply_tokenizer_config(source, find)
    model_files.apply_generation_config(source, find)


def _read_file(path: Path) -> Source:
    """Read a tokenizer file of any format, told by its contents."""
    with path.open("rb") as file:
        if (data := file.read(len(gguf.MAGIC))) == gguf.MAGIC:
            return gguf.read_gguf(path)
        data += file.read(_MAX_FILE_BYTES)
    if data.startswith(b"version https://git-lfs"):
        raise VocabularyError("it is a Git LFS pointer, not the file. Run git lfs pull")
    if len(data) < _MAX_FILE_BYTES and data[:256].lstrip(_BLANKS_AND_BOMS).startswith(b"{"):
        spec = json.loads(data)
        if "config" in spec and "vocab" in spec:
            return read_tekken(spec)
        if "model" in spec:
            return read_tokenizer_json(json.dumps(spec))
    elif len(data) < _MAX_FILE_BYTES and data.startswith(b"\n"):  # A protocol buffer's field 1.
        return read_sentencepiece(data)
    elif len(data) < _MAX_FILE_BYTES and RANK_LINE.match(data):
        return read_rank_file(data)
    raise VocabularyError(
        "it is not a tokenizer.json, GGUF, Tekken, tiktoken or SentencePiece file"
    )


def _read_object(tokenizer: Any, find_eos: bool) -> Source:
    """Read a tokenizer by its attributes, so that none of its libraries need be imported."""
    if hasattr(tokenizer, "backend_tokenizer") or hasattr(tokenizer, "sp_model"):
        return _read_transformers(tokenizer, find_eos)
    if hasattr(tokenizer, "get_added_tokens_decoder") or hasattr(tokenizer, "to_str"):
        return read_tokenizer(tokenizer)
    if hasattr(tokenizer, "token_byte_values"):
        return read_tiktoken(tokenizer)
    if hasattr(tokenizer, "serialized_model_proto"):
        return read_sentencepiece(tokenizer.serialized_model_proto())
    for attribute in ("file_path", "model_path"):  # mistral-common, and llama-cpp-python.
        if hasattr(tokenizer, attribute):
            return _read_file(Path(getattr(tokenizer, attribute)))
    for attribute in ("instruct_tokenizer", "tokenizer", "_tokenizer"):  # Wrappers.
        if getattr(tokenizer, attribute, None) is not None:
            return _read_object(getattr(tokenizer, attribute), find_eos)
    if hasattr(getattr(tokenizer, "model", None), "token_byte_values"):  # Kimi's.
        return _read_transformers(tokenizer, find_eos)
    raise VocabularyError(
        "it is no known kind of tokenizer. Pass a model's name, its folder, a fast tokenizer, "
        "or each token's bytes to Vocabulary(tokens, eos_token_ids)"
    )


def _read_transformers(tokenizer: Any, find_eos: bool) -> Source:
    if hasattr(tokenizer, "backend_tokenizer"):
        source = read_tokenizer(tokenizer.backend_tokenizer)
    elif hasattr(tokenizer, "sp_model"):
        source = _read_slow_tokenizer(tokenizer)
    else:
        source = read_wrapped_tiktoken(tokenizer)
    for name in tokenizer.all_special_tokens:
        if name in source.ids_by_piece:
            source.set_special(source.ids_by_piece[name], name)
    if tokenizer.eos_token_id is not None:
        source.eos_token_ids.add(tokenizer.eos_token_id)
    name = str(tokenizer.name_or_path)
    if find_eos and os.path.isdir(name):
        model_files.apply_generation_config(source, model_files.in_folder(Path(name)))
    elif find_eos and model_files.is_model_name(name):
        try:
            find = model_files.on_hub(name, None, prefer_cached=True)
            model_files.apply_generation_config(source, find)
        except VocabularyError:
            warnings.warn(
                f"The generation config of {name!r} could not be read, so only the tokenizer's "
                "EOS token is known. Pass eos_token_ids=model.generation_config.eos_token_id.",
                FsmGuideWarning,
                stacklevel=5,
            )
    return source


def _read_slow_tokenizer(tokenizer: Any) -> Source:
    """Read a SentencePiece model that transformers wraps, and may have renumbered."""
    inner = read_sentencepiece(tokenizer.sp_model.serialized_model_proto())
    source = Source([], strips_leading_space=inner.strips_leading_space)
    source.ids_by_piece = tokenizer.get_vocab()
    for piece, token_id in source.ids_by_piece.items():
        if piece in inner.special_tokens:
            source.set_special(token_id, piece)
        elif piece in inner.ids_by_piece:
            source.set_token(token_id, inner.tokens[inner.ids_by_piece[piece]])
        else:  # These decoders put spaces around an added token, depending on its neighbours.
            source.set_token(token_id, None)
    source.encoder = inner.encoder
    return source
