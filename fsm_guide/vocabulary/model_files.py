"""A model's files, in a folder or on the Hugging Face Hub, and what its configs say of tokens."""

import functools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fsm_guide.errors import VocabularyError
from fsm_guide.vocabulary.source import Source

FindFile = Callable[[str], Path | None]  # From a file's name to its path, if the model has it.

_MODEL_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_ALWAYS_FETCHED = ("tokenizer_config.json", "tokenizer.json", "tekken.json")
_FILE_SUFFIX = re.compile(r"\.(json|gguf|model(\.v\w+)?)$")


def is_model_name(text: str) -> bool:
    """Tell a name on the Hub from the path of a file that is not there."""
    return bool(_MODEL_NAME.fullmatch(text)) and not _FILE_SUFFIX.search(text)


def in_folder(folder: Path) -> FindFile:
    return lambda name: folder / name if (folder / name).is_file() else None


def on_hub(model: str, revision: str | None, *, prefer_cached: bool = False) -> FindFile:
    def find(name: str) -> Path | None:
        import huggingface_hub
        from huggingface_hub import errors

        look = functools.partial(huggingface_hub.try_to_load_from_cache, model, revision=revision)
        try:
            cached = look(name)
            if prefer_cached and cached is not None:
                return Path(cached) if isinstance(cached, str) else None
            return Path(huggingface_hub.hf_hub_download(model, name, revision=revision))
        except errors.LocalEntryNotFoundError as error:
            # Offline. If part of the model is here, what is not is taken not to exist.
            if any(isinstance(look(known), str) for known in _ALWAYS_FETCHED):
                return None
            raise _unreachable(error) from error
        except errors.EntryNotFoundError:
            return None
        except Exception as error:  # The hub's errors derive from its HTTP library's.
            raise _unreachable(error) from error

    return find


def _unreachable(error: Exception) -> VocabularyError:
    reason = str(error).strip().partition("\n")[0][:200]
    return VocabularyError(
        f"it is no file or folder, and the Hugging Face Hub did not supply it ({reason}). Check "
        "the name and the network; for a gated model, log in"
    )


def apply_tokenizer_config(source: Source, find: FindFile) -> None:
    """Add the tokens that the tokenizer's configs add or make special, and its EOS token."""
    config = _read_config(find, "tokenizer_config.json")
    for key, added in (config.get("added_tokens_decoder") or {}).items():
        token_id, content = int(key), added["content"]
        source.ids_by_piece.setdefault(content, token_id)
        if added.get("special"):
            source.set_special(token_id, content)
        elif token_id >= len(source.tokens):
            source.set_token(token_id, content.encode())
    if "added_tokens_decoder" not in config:
        config = _read_config(find, "special_tokens_map.json") | config
    for role, name in _special_roles(config):
        found = source.special_tokens.get(name, source.ids_by_piece.get(name))
        if found is not None:
            source.set_special(found, name)
            if role == "eos_token":
                source.eos_token_ids.add(found)


def _special_roles(config: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for role, value in config.items():
        if role in ("additional_special_tokens", "extra_special_tokens"):
            entries = list(value.values() if isinstance(value, dict) else value or ())
        else:
            entries = [value] if role.endswith("_token") else []
        for entry in entries:
            name = entry.get("content") if isinstance(entry, dict) else entry
            if isinstance(name, str):
                yield role, name


def apply_generation_config(source: Source, find: FindFile) -> None:
    """Add the ids at which the model stops generating."""
    ids = _read_config(find, "generation_config.json").get("eos_token_id")
    if ids is None:
        config = _read_config(find, "config.json")
        ids = config.get("eos_token_id", (config.get("text_config") or {}).get("eos_token_id"))
    for token_id in ids if isinstance(ids, list) else [ids]:
        # Configs keep defaults that mean nothing to their tokenizer, such as -1.
        if token_id is not None and 0 <= token_id < len(source.tokens):
            source.eos_token_ids.add(token_id)


def _read_config(find: FindFile, name: str) -> dict[str, Any]:
    path = find(name)
    try:
        config = {} if path is None else json.loads(path.read_bytes())
    except ValueError as error:
        raise VocabularyError(f"its {name} is not valid JSON: {error}") from None
    if not isinstance(config, dict):
        raise VocabularyError(f"its {name} is not a JSON object")
    return config
