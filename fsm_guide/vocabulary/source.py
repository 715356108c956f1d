"""What the readers of tokenizer formats produce, and the spellings that they share."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from fsm_guide.errors import VocabularyError

WORD_START = "\u2581"  # SentencePiece's stand-in for a space.
_MAX_IDS = 2**24

Encoder = Callable[[str], list[int]]

# The tokens that end a text or a turn in the common model families.
_EOS_NAMES = (
    "</s>",
    "<eos>",
    "<end_of_turn>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|im_end|>",
    "<|return|>",
    "<|call|>",
    "<\uff5cend\u2581of\u2581sentence\uff5c>",
)
# These count only where no other EOS is found. A further EOS would change a vocabulary's
# fingerprint, and so part it from the bundles that were made for it.
GEMMA_4_EOS_NAMES = ("<eos>", "<turn|>", "<|tool_response>")
_MORE_EOS_NAMES = (
    *GEMMA_4_EOS_NAMES,
    *("[EOS]", "[EOT]", "[e~[", "<EOT>", "<|flush|>", "<|calls|>", "<end_of_utterance>"),
)


@dataclass
class Source:
    """The arguments of a `Vocabulary`, while they are being gathered."""

    tokens: list[bytes | None]
    special_tokens: dict[str, int] = field(default_factory=dict)
    eos_token_ids: set[int] = field(default_factory=set)
    strips_leading_space: bool = False
    encoder: Encoder | None = None
    ids_by_piece: dict[str, int] = field(default_factory=dict)  # To look up a config's tokens.
    least_size: int = 0  # Ids below this exist, whether or not a config names them.

    def set_token(self, token_id: int, token: bytes | None) -> None:
        """Set a token's bytes. Any ids that this skips are unused, and so special."""
        if not 0 <= token_id < _MAX_IDS:
            raise VocabularyError(f"a token id is {token_id}, but must be in range({_MAX_IDS})")
        if token_id >= len(self.tokens):
            self.tokens.extend([None] * (token_id + 1 - len(self.tokens)))
        self.tokens[token_id] = token

    def set_special(self, token_id: int, name: str) -> None:
        self.set_token(token_id, None)
        self.special_tokens[name] = token_id

    def usual_eos_ids(self) -> set[int]:
        """Return the special tokens that bear a well-known EOS name."""
        return self._ids_named(_EOS_NAMES)

    def complete(self) -> None:
        """Add what no file has said: the reserved ids, and an EOS by its name."""
        self.tokens.extend([None] * (self.least_size - len(self.tokens)))
        self.eos_token_ids = (
            self.eos_token_ids or self.usual_eos_ids() or self._ids_named(_MORE_EOS_NAMES)
        )

    def _ids_named(self, names: tuple[str, ...]) -> set[int]:
        return {self.special_tokens[name] for name in names if name in self.special_tokens}


class LazyEncoder:
    """The encoder that `build(*arguments)` returns. It is built on first use, and never pickled."""

    def __init__(self, build: Callable[..., Encoder], *arguments: Any) -> None:
        self._build, self._arguments = build, arguments

    def __call__(self, text: str) -> list[int]:
        return self._encoder(text)

    def __reduce__(self) -> tuple[Any, ...]:
        return LazyEncoder, (self._build, *self._arguments)

    @functools.cached_property
    def _encoder(self) -> Encoder:
        return self._build(*self._arguments)


def _byte_level_table() -> dict[int, int]:
    """Map byte-level BPE's printable stand-ins to bytes, and the other Latin-1 codes out."""
    printable = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    hidden = [byte for byte in range(256) if byte not in printable]
    return dict.fromkeys(hidden, 0xFFFD) | {256 + i: byte for i, byte in enumerate(hidden)}


_BYTE_LEVEL = _byte_level_table()
_BYTE_PIECES = {
    f"<0x{byte:{style}}>": bytes([byte]) for byte in range(256) for style in ("02X", "02x")
}


def byte_level_bytes(piece: str) -> bytes:
    """Decode a byte-level BPE piece. One outside that alphabet stands for itself."""
    try:
        return piece.translate(_BYTE_LEVEL).encode("latin-1")
    except UnicodeEncodeError:
        return piece.encode()


def byte_fallback_bytes(piece: str) -> bytes:
    """Decode a piece such as `<0x0A>`. Any other stands for itself."""
    return _BYTE_PIECES.get(piece) or piece.encode()
