"""What the readers of tokenizer formats produce, and the spellings that they share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from fsm_guide.errors import VocabularyError

WORD_START = "\u2581"  # SentencePiece's stand-in for a space.
_MAX_IDS = 2**24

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


@dataclass
class Source:
    """The arguments of a `Vocabulary`, while they are being gathered."""

    tokens: list[bytes | None]
    special_tokens: dict[str, int] = field(default_factory=dict)
    eos_token_ids: set[int] = field(default_factory=set)
    strips_leading_space: bool = False
    encoder: Callable[[str], list[int]] | None = None
    ids_by_piece: dict[str, int] = field(default_factory=dict)  # To look up a config's tokens.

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
        return {self.special_tokens[name] for name in _EOS_NAMES if name in self.special_tokens}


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
