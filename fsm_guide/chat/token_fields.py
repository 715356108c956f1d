"""The fields of a structural tag that name tokens, by id or by text."""

from fsm_guide.chat.documents import Fields
from fsm_guide.vocabulary.vocabulary import Vocabulary


class TokenFields:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary

    def id_of(self, node: Fields, name: str, token: object) -> int:
        vocabulary = self._vocabulary
        if isinstance(token, str):
            if token in vocabulary.special_tokens:
                token = vocabulary.special_tokens[token]
            elif (spelling := token.encode(errors="replace")) in vocabulary.tokens:
                token = vocabulary.tokens.index(spelling)
        if type(token) is not int or not 0 <= token < len(vocabulary):
            raise node.error(name, f"the vocabulary has no token {token!r:.60}")
        return token

    def text_of(self, node: Fields, name: str, token: object) -> str:
        vocabulary, token_id = self._vocabulary, self.id_of(node, name, token)
        names = (text for text, each in vocabulary.special_tokens.items() if each == token_id)
        text = (vocabulary.tokens[token_id] or b"").decode(errors="replace") or next(names, "")
        if not text or "\ufffd" in text:
            raise node.unsupported(name, f"the token {token_id} has neither a text nor a name")
        return text

    def ids(self, node: Fields, name: str) -> list[int]:
        return [self.id_of(node, name, token) for token in node.get(name, list, [])]

    def texts(self, node: Fields, name: str) -> list[str]:
        """Return the texts of a list of tokens, in which EOS says nothing."""
        stops = self._vocabulary.eos_token_ids
        return [
            self.text_of(node, name, each) for each in self.ids(node, name) if each not in stops
        ]

    def marker(self, node: Fields, name: str) -> str:
        """Return the text of a field that is a text or a `token` node."""
        if not isinstance(node.any(name), dict):
            return node.get(name, str)
        node.child(name).allow_only(("type", "token"))
        return self.text_of(node, name, node.child(name).any("token"))
