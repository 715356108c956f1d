"""A model's tokens, as bytes."""

import functools
import hashlib
import json
import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fsm_guide._util.arguments import as_index
from fsm_guide.errors import TokenError, UsageError, VocabularyError
from fsm_guide.vocabulary.tables import TokenTables, make_tables
from fsm_guide.vocabulary.trie import Trie

_Derived = TypeVar("_Derived")


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Vocabulary:
    """What each token id of a model adds to the text. Immutable, and compared by identity.

    `tokens[id]` is a token's bytes, or None for a special token, which adds nothing. Empty
    tokens, EOS ids and the ids in `special_tokens` are special whatever bytes were passed.
    `special_tokens` names special tokens, so that a constraint can ask for them.
    `strips_leading_space` says that the tokenizer's decoder drops a space that opens the first
    token, as SentencePiece does; that space is then not part of the constrained text.
    `encoder` is the tokenizer's own way from text to ids, for `encode`.
    """

    tokens: tuple[bytes | None, ...]
    eos_token_ids: tuple[int, ...]  # Sorted, and never empty.
    special_tokens: Mapping[str, int]
    strips_leading_space: bool
    _encoder: Callable[[str], list[int]] | None

    def __init__(
        self,
        tokens: Iterable[bytes | None],
        eos_token_ids: Iterable[int] | int,
        *,
        special_tokens: Mapping[str, int] | None = None,
        strips_leading_space: bool = False,
        encoder: Callable[[str], list[int]] | None = None,
    ) -> None:
        checked = _checked_tokens(tokens)
        eos = _checked_eos(eos_token_ids, len(checked))
        named = _checked_names({} if special_tokens is None else special_tokens, len(checked))
        if not isinstance(strips_leading_space, bool):
            raise VocabularyError(
                f"strips_leading_space is {strips_leading_space!r}, but must be True or False"
            )
        for token_id in (*eos, *named.values()):
            checked[token_id] = None
        vars(self).update(
            tokens=tuple(checked),
            eos_token_ids=eos,
            special_tokens=MappingProxyType(named),
            strips_leading_space=strips_leading_space,
            _encoder=encoder,
        )

    @classmethod
    def from_pretrained(
        cls,
        source: str | os.PathLike[str] | Any,
        *,
        eos_token_ids: Iterable[int] | int | None = None,
        strips_leading_space: bool | None = None,
        revision: str | None = None,
    ) -> "Vocabulary":
        """Read a tokenizer's vocabulary, without importing torch.

        `source` is a Hugging Face model name (at `revision`), a model's folder, a file
        (tokenizer.json, GGUF, Tekken, tiktoken, SentencePiece), or a tokenizer object of
        transformers, tokenizers, tiktoken, sentencepiece or mistral-common. The EOS ids are those
        of the tokenizer and of the generation config together. The other arguments replace what
        the source says.
        """
        from fsm_guide.vocabulary.loading import load

        found = load(source, revision, find_eos=eos_token_ids is None)
        if strips_leading_space is None:
            strips_leading_space = found.strips_leading_space
        return cls(
            found.tokens,
            found.eos_token_ids if eos_token_ids is None else eos_token_ids,
            special_tokens=found.special_tokens,
            strips_leading_space=strips_leading_space,
            encoder=found.encoder,
        )

    def __len__(self) -> int:
        return len(self.tokens)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self):,} tokens, EOS {list(self.eos_token_ids)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle a vocabulary without the tables that are derived from it."""
        build = functools.partial(
            Vocabulary,
            special_tokens=dict(self.special_tokens),
            strips_leading_space=self.strips_leading_space,
            encoder=self._encoder,
        )
        return build, (self.tokens, self.eos_token_ids)

    @functools.cached_property
    def packed(self) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
        """Read-only `(data, offsets)`: token t is `data[offsets[t]:offsets[t + 1]]`."""
        tokens = [token or b"" for token in self.tokens]
        data = np.frombuffer(b"".join(tokens), dtype=np.uint8)
        if len(data) >= 2**31:
            raise VocabularyError(f"the tokens hold {len(data):,} bytes, but 2 GiB is the most")
        offsets = np.zeros(len(tokens) + 1, dtype=np.int32)
        np.cumsum(np.fromiter(map(len, tokens), np.int32, len(tokens)), out=offsets[1:])
        offsets.setflags(write=False)
        return data, offsets

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hex SHA-256 of everything here that can change a mask."""
        data, offsets = self.packed
        names = sorted(self.special_tokens.items())
        header = json.dumps([len(self), self.eos_token_ids, names, self.strips_leading_space])
        digest = hashlib.sha256(header.encode())
        digest.update(offsets.astype("<i4").tobytes())
        digest.update(data.data)
        return digest.hexdigest()

    def decode(self, token_ids: Iterable[int]) -> bytes:
        """Return the text of a whole output, exactly as a guide saw it."""
        parts = []
        for token_id in token_ids:
            if not 0 <= token_id < len(self.tokens):
                raise TokenError(f"token id {token_id} is not in range({len(self.tokens)})")
            parts.append(self.tokens[token_id] or b"")
        text = b"".join(parts)
        return text.removeprefix(b" ") if self.strips_leading_space else text

    def encode(self, text: str) -> list[int]:
        """Return ordinary tokens whose bytes are exactly `text`: no BOS, and no added space.

        They are split as the tokenizer splits them. Where there is no tokenizer, or it would
        alter the text, they are the fewest tokens that spell it.
        """
        if not isinstance(text, str):
            raise UsageError(f"text is of type {type(text).__name__}, but must be a str")
        try:
            data = text.encode()
        except UnicodeEncodeError as error:
            raise UsageError(f"text has a lone surrogate at index {error.start}") from None
        if self._encoder is not None:
            token_ids = list(self._encoder(text))
            parts = [self.tokens[i] if 0 <= i < len(self) else None for i in token_ids]
            if all(parts) and b"".join(filter(None, parts)) == data:
                return token_ids
        token_ids, end = token_trie(self).fewest_tokens(data)
        if end < len(data):
            at = len(data[:end].decode(errors="ignore"))
            raise VocabularyError(f"no token spells {text[at]!r} at index {at}")
        return token_ids


@functools.cache
def byte_vocabulary() -> Vocabulary:
    """Return a token for each byte, and then EOS."""
    return Vocabulary([*(bytes([byte]) for byte in range(256)), None], eos_token_ids=[256])


def encoder_of(vocabulary: Vocabulary) -> Callable[[str], list[int]] | None:
    """Return the `encoder` that a vocabulary was given, for another of the same tokenizer."""
    return vocabulary._encoder


def per_vocabulary(make: Callable[[Vocabulary], _Derived]) -> Callable[[Vocabulary], _Derived]:
    """Cache `make(vocabulary)` while the vocabulary lives. The result must not refer to it."""
    made: weakref.WeakKeyDictionary[Vocabulary, _Derived] = weakref.WeakKeyDictionary()

    @functools.wraps(make)
    def get(vocabulary: Vocabulary) -> _Derived:
        found = made.get(vocabulary)
        return made.setdefault(vocabulary, make(vocabulary)) if found is None else found

    return get


@per_vocabulary
def token_tables(vocabulary: Vocabulary) -> TokenTables:
    """Return the tables that guides read."""
    return make_tables(*vocabulary.packed, vocabulary.eos_token_ids)


@per_vocabulary
def token_trie(vocabulary: Vocabulary) -> Trie:
    """Return the trie that masks are computed on."""
    return Trie(token_tables(vocabulary))


def check_vocabulary(vocabulary: object) -> None:
    """Raise `UsageError` unless a `vocabulary` argument is one."""
    if not isinstance(vocabulary, Vocabulary):
        raise UsageError(
            f"vocabulary is a {type(vocabulary).__name__}, but must be a Vocabulary. Make one with "
            "Vocabulary.from_pretrained(name_or_tokenizer)."
        )


def _checked_tokens(tokens: Any) -> list[bytes | None]:
    if isinstance(tokens, str | bytes | Mapping | set) or not isinstance(tokens, Iterable):
        raise VocabularyError(
            f"tokens is of type {type(tokens).__name__}, but must be a sequence in id order of "
            "bytes, with None for special tokens. For a tokenizer, use Vocabulary.from_pretrained."
        )
    listed = list(tokens)
    if not set(map(type, listed)) <= {bytes, type(None)}:
        for token_id, token in enumerate(listed):
            if not isinstance(token, bytes | bytearray | None):
                raise VocabularyError(
                    f"token {token_id} is of type {type(token).__name__}, but must be bytes, or "
                    "None if it is special. For a tokenizer, use Vocabulary.from_pretrained."
                )
        listed = [bytes(token or b"") for token in listed]
    if not listed:
        raise VocabularyError("tokens is empty, but a vocabulary needs at least an EOS token")
    return [token or None for token in listed]


def _checked_eos(token_ids: Any, size: int) -> tuple[int, ...]:
    try:
        listed = list(token_ids)
    except TypeError:
        listed = [token_ids]
    if not listed:
        raise VocabularyError("eos_token_ids is empty, so no output could end. Give at least one.")
    return tuple(sorted({_checked_id(token_id, size, "an EOS id") for token_id in listed}))


def _checked_names(names: Any, size: int) -> dict[str, int]:
    if not isinstance(names, Mapping) or not all(isinstance(name, str) for name in names):
        raise VocabularyError('special_tokens must map names to ids, as in {"</think>": 7}')
    return {name: _checked_id(i, size, f"the id of {name!r}") for name, i in names.items()}


def _checked_id(value: Any, size: int, what: str) -> int:
    if not 0 <= (token_id := as_index(value)) < size:
        raise VocabularyError(f"{what} is {value!r}, but must be an integer in range({size})")
    return token_id
