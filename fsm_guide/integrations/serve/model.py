"""From a request to its index, and from an index to a processor in the model's own process."""

import asyncio
import contextlib
import functools
import json
import os
from collections.abc import Sequence
from typing import Any

import transformers

import fsm_guide as fg
from fsm_guide.chat.documents import Fields
from fsm_guide.chat.tool_changes import items_of
from fsm_guide.index import contents_of
from fsm_guide.integrations.chats import Prompt, follow_template, tools_in
from fsm_guide.integrations.local import FREE_TEXT
from fsm_guide.integrations.serve.turn import is_plain_chat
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
        self._options: dict[str, Any] = {"tool_format": "hermes"} | options
        self._plain_chat: fg.Constraint = FREE_TEXT
        with contextlib.suppress(fg.UsageError):  # There is no template, or it shows no calls.
            template = fg.ChatTemplate(engine.processor)
            self._plain_chat = fg.Reasoning(FREE_TEXT) if template.thought_markers else FREE_TEXT
            self._options = {"tool_format": template.tool_format} | options
        self._has_bundle = bool(bundles or os.environ.get("FSM_GUIDE_BUNDLE"))
        self._compiler = start_compiler(words, bundles)
        self._packed = _packed(words)

    def constraint_of(self, body: dict[str, Any]) -> fg.Constraint:
        constraint = fg.from_request(body, **self._options) or FREE_TEXT
        tools = tools_in(constraint)
        listed = [tool.data for tool in items_of(Fields(body, ""), "tools")]
        for tool in (*listed, *(tools.definitions if tools else ())):
            if (kind := tool.get("type", "function")) != "function":
                raise fg.UnsupportedError(f"only functions are served, not {kind!r:.40}", "/tools")
        return constraint

    def prompt_for(
        self, messages: Prompt, constraint: fg.Constraint, variables: dict[str, Any]
    ) -> tuple[fg.Constraint, list[int]]:
        """Return the constraint as the chat template needs it, and the prompt's ids."""
        is_plain = constraint == FREE_TEXT
        return follow_template(
            self.engine.processor,
            messages,
            self._plain_chat if is_plain else constraint,
            is_compiled=self._has_bundle and not is_plain,
            chat=True,
            chat_template_kwargs=variables,
            show_tools=True,
        )[:2]

    async def index_for(self, constraint: fg.Constraint) -> fg.Index:
        """Other requests go on meanwhile."""
        if is_plain_chat(constraint):  # No bundle needs to hold this.
            return await asyncio.to_thread(fg.compile, constraint, self.vocabulary)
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
