"""A model's output as the text in which markers can be found."""

from collections.abc import Iterable

from fsm_guide.errors import UsageError
from fsm_guide.vocabulary.vocabulary import Vocabulary

Output = str | Iterable[int]


def text_of(output: Output, vocabulary: Vocabulary | None) -> str:
    """Return a text as it is, and token ids with each special token but EOS written by name."""
    if isinstance(output, str):
        return output
    if not isinstance(vocabulary, Vocabulary) or not isinstance(output, Iterable):
        raise UsageError("expected a str, or token ids and then their Vocabulary")
    token_ids = [int(token_id) for token_id in output]
    vocabulary.decode(token_ids)  # Checks their range.
    names = {token_id: name.encode() for name, token_id in vocabulary.special_tokens.items()}
    data = b"".join(
        vocabulary.tokens[token_id] or names.get(token_id, b"")
        for token_id in token_ids
        if token_id not in vocabulary.eos_token_ids
    )
    data = data.removeprefix(b" ") if vocabulary.strips_leading_space else data
    return data.decode(errors="replace")
