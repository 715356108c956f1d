"""SentencePiece models, with or without byte fallback."""

from typing import Any

from fsm_guide.errors import VocabularyError
from fsm_guide.vocabulary.source import WORD_START, LazyEncoder, Source, byte_fallback_bytes


def read_sentencepiece(model: bytes) -> Source:
    """Read a serialised SentencePiece model."""
    processor = _processor(model)
    pieces = processor.id_to_piece(list(range(len(processor))))
    source = Source([None] * len(pieces), encoder=LazyEncoder(_encoder, model))
    source.ids_by_piece = {piece: token_id for token_id, piece in enumerate(pieces)}
    for token_id, piece in enumerate(pieces):
        if processor.is_control(token_id) or processor.is_unknown(token_id):
            source.set_special(token_id, piece)
        elif processor.is_byte(token_id):
            source.tokens[token_id] = byte_fallback_bytes(piece)
        elif not processor.is_unused(token_id):
            source.tokens[token_id] = piece.replace(WORD_START, " ").encode()
    if processor.eos_id() >= 0:
        source.eos_token_ids.add(processor.eos_id())

    space = source.ids_by_piece.get(WORD_START)
    source.strips_leading_space = space is not None and processor.decode([space]) == ""
    if source.strips_leading_space and "<0x20>" in source.ids_by_piece:
        # The one space that the decoder keeps at the start. Encoding never yields it.
        source.tokens[source.ids_by_piece["<0x20>"]] = None
    return source


def _processor(model: bytes) -> Any:
    try:
        import sentencepiece
    except ImportError:
        raise VocabularyError(
            "a SentencePiece model needs the sentencepiece package: pip install sentencepiece"
        ) from None
    try:
        return sentencepiece.SentencePieceProcessor(model_proto=model)
    except (RuntimeError, OSError, ValueError):
        raise VocabularyError("it is not a valid SentencePiece model") from None


def _encoder(model: bytes) -> Any:
    """Return the model's encoder, changed so that it neither adds nor removes spaces."""
    # Protocol buffers merge when concatenated. This is a normalizer_spec (field 3) with
    # add_dummy_prefix (3) and remove_extra_whitespaces (4) both false.
    return _processor(model + b"\x1a\x04\x18\x00\x20\x00").encode
