"""From a request to its index, and from an index to a processor in the model's own process."""

import asyncio
import functools
import json
from collections.abc import Sequence
from typing import Any

import transformers

import fsm_guide as fg
from fsm_guide.chat.documents import Fields
from fsm_guide.chat.tool_changes import items_of
from fsm_guide.index import contents_of
from fsm_guide.integrations.chats import tools_in
from fsm_guide.integrations.local import FREE_TEXT
from fsm_guide.integrations.servers import start_compiler
from fsm_guide.integrations.transformers import LogitsProcessor
from fsm_guide.integrations.transformers.prompts import vocabulary_of
from fsm_guide.storage import index_file


class ServedModel:
    """`engine` is transformers' handle on the model, whose weights are in another process."""

    def __init__(self, engine: Any, bundles: Sequence[str], options: dict[str, Any]) -> None:
        self.engine = engine
        self.tokenizer = getattr(engine.processor, "tokenizer", engine.processor)
        self.vocabulary = words = vocabulary_of(engine, self.tokenizer)
        self._options = {"tool_format": _format_of(self.tokenizer), **options}
        self._compiler = start_compiler(words, bundles)
        self._packed = _packed(words)

    async def index_for(self, body: dict[str, Any]) -> fg.Index:
        """Return the index that a request asks for. Other requests go on meanwhile."""
        constraint = await asyncio.to_thread(fg.from_request, body, **self._options)
        tools = tools_in(constraint) if constraint else None
        listed = [tool.data for tool in items_of(Fields(body, ""), "tools")]
        for tool in (*listed, *(tools.definitions if tools else ())):
            if (kind := tool.get("type", "function")) != "function":
                raise fg.UnsupportedError(f"only functions are served, not {kind!r:.40}", "/tools")
        if constraint is None:  # No bundle needs to hold this.
            return await asyncio.to_thread(fg.compile, FREE_TEXT, self.vocabulary)
        return await self._compiler.submit(constraint)

    def processors_for(self, index: fg.Index) -> object:
        """Return what arrives in the model's process as `generate`'s `logits_processor`."""
        return _InTransit(index_file.encode(contents_of(index)), self._packed)


class _InTransit:
    """An `Index` would travel too, but its vocabulary would be built anew for each request."""

    def __init__(self, index: bytes, vocabulary: str) -> None:
        self._data = index, vocabulary

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, self._data


def _packed(vocabulary: fg.Vocabulary) -> str:
    tokens = [None if token is None else token.hex() for token in vocabulary.tokens]
    names, strips = dict(vocabulary.special_tokens), vocabulary.strips_leading_space
    return json.dumps([tokens, vocabulary.eos_token_ids, names, strips])


@functools.lru_cache(maxsize=1)
def _unpacked(packed: str) -> fg.Vocabulary:
    digits, eos, names, strips = json.loads(packed)
    tokens = [None if token is None else bytes.fromhex(token) for token in digits]
    return fg.Vocabulary(tokens, eos, special_tokens=names, strips_leading_space=strips)


def _arrive(data: bytes, packed: str) -> Any:
    vocabulary = _unpacked(packed)
    index = fg.Index(index_file.decode(data, vocabulary, "the index"), vocabulary)
    return transformers.LogitsProcessorList([LogitsProcessor(index)])


def _format_of(tokenizer: Any) -> fg.ToolFormat | str:
    try:
        return fg.ToolFormat.detect(tokenizer)
    except fg.UsageError:
        return "hermes"
