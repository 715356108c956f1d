"""One turn of the model: its tokens come in, and thought, answer and calls go out."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from transformers.cli.serving.utils import ReasoningText

import fsm_guide as fg
from fsm_guide.chat.output.parts import Parts
from fsm_guide.constraints.base import data_of
from fsm_guide.integrations.chats import tools_in
from fsm_guide.integrations.local import FREE_TEXT
from fsm_guide.results.result import spell

_FIELDS = {"thought": "reasoning_content", "answer": "content"}


def is_plain_chat(constraint: fg.Constraint) -> bool:
    return (constraint.answer if isinstance(constraint, fg.Reasoning) else constraint) == FREE_TEXT


class Turn:
    """Runs a request. To transformers, it is the parser of that request's response.

    Its own guide follows the tokens, so nothing goes out that the constraint forbids. `calls` and
    `is_cut_off` are known once `pieces` has ended.
    """

    initial_events = ()

    def __init__(
        self, engine: Any, index: fg.Index, inputs: dict[str, Any], arguments: dict[str, Any]
    ) -> None:
        self._engine, self._request = engine, (inputs, arguments)
        self._guide, self._parts = index.guide(), Parts(index.constraint)
        self._sent = dict.fromkeys(_FIELDS, "")
        # An answer that a constraint shapes keeps its stop string, since it may not fit without.
        tools = tools_in(index.constraint)
        is_free = not data_of(tools)["answer"] if tools else is_plain_chat(index.constraint)
        self._stops = (is_free and arguments.get("stop_strings")) or []
        self._last: list[int] = []
        self.n_read, self.n_written = int(inputs["input_ids"].shape[-1]), 0
        self.calls: list[dict[str, Any]] = []
        self.is_cut_off = False

    async def pieces(self, is_streamed: bool) -> AsyncIterator[tuple[str, str]]:
        """Yield "reasoning_content" or "content", and more of that text."""
        if is_streamed:
            queue, streamer = self._engine.generate_streaming(*self._request, response_parser=self)
            try:
                while isinstance(text := await queue.get(), str):
                    yield _FIELDS["thought" if isinstance(text, ReasoningText) else "answer"], text
            finally:
                streamer.cancel()
            if text is not None:
                raise RuntimeError(text.msg)
        else:
            self._take((await self._engine.generate_non_streaming(*self._request))[2])
        for piece in await asyncio.to_thread(self._finish):
            yield piece

    def feed(self, token_ids: list[int]) -> list[dict[str, str]]:
        self._take(token_ids)
        # Blanks wait for more text, since those around calls are no content.
        answer = _before_stop(self._text_of("answer"), self._stops, may_go_on=True).rstrip()
        news = self._news(self._text_of("thought").strip(), answer)
        return [{"type": "region_chunk", "field": field, "text": text} for field, text in news]

    def finalize(self) -> tuple[None, list[Any]]:
        return None, []

    def _take(self, token_ids: list[int]) -> None:
        for token_id in token_ids:
            self._guide.advance(token_id)
        pieces = spell(self._guide.index.vocabulary, self._last + token_ids)[len(self._last) :]
        self._parts.feed(b"".join(pieces), has_ended=self._guide.is_finished)
        self._last, self.n_written = token_ids[-1:], self.n_written + len(token_ids)

    def _finish(self) -> list[tuple[str, str]]:
        guide, index = self._guide, self._guide.index
        has_stopped = self.n_written < self._request[1]["max_new_tokens"]
        if has_stopped and guide.is_accepting and not guide.is_finished:  # At a stop string.
            guide.advance(index.vocabulary.eos_token_ids[0])
            self._parts.feed(b"", has_ended=True)
        self.is_cut_off, answer = not guide.is_finished, self._text_of("answer")
        if not self.is_cut_off and tools_in(index.constraint):
            message = fg.Result(guide).value
            answer, self.calls = message["content"] or "", message.get("tool_calls", [])
        answer = _before_stop(answer, self._stops, may_go_on=False)
        return self._news(self._text_of("thought").strip(), answer)

    def _text_of(self, kind: str) -> str:
        data = (self._parts.text[p.start : p.end] for p in self._parts.found if p.kind == kind)
        return b"".join(data).decode(errors="ignore")  # A character may be unfinished.

    def _news(self, *texts: str) -> list[tuple[str, str]]:
        news = []
        for (kind, sent), text in zip(self._sent.items(), texts, strict=True):
            if text != sent and text.startswith(sent):
                news.append((_FIELDS[kind], text[len(sent) :]))
                self._sent[kind] = text
        return news


def _before_stop(text: str, stops: list[str], *, may_go_on: bool) -> str:
    """Return `text` up to its first stop string, or to an ending that may yet become one."""
    ends = [text.index(stop) for stop in stops if stop in text]
    for stop in stops if may_go_on else ():
        ends += (len(text) - n for n in range(1, len(stop)) if text.endswith(stop[:n]))
    return text[: min(ends, default=None)]
