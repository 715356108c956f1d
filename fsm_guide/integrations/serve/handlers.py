"""Chat Completions and Responses: transformers' handlers, with a `Turn` at their centre."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any, ClassVar

import torch
from fastapi import HTTPException
from fastapi.responses import JSONResponse
from openai.types.responses import ResponseCompletedEvent, ResponseIncompleteEvent
from transformers.cli.serving import chat_completion, response, utils

import fsm_guide as fg
from fsm_guide.chat.answers import FIELDS
from fsm_guide.chat.documents import Fields
from fsm_guide.integrations import chats
from fsm_guide.integrations.local import messages_of
from fsm_guide.integrations.serve.model import ServedModel
from fsm_guide.integrations.serve.turn import Turn

# Fields that transformers would ignore, with the values that ask for nothing.
_NOT_SERVED: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("logprobs", "top_logprobs", "presence_penalty", "background"), (0,)),
    **dict.fromkeys(("previous_response_id", "conversation", "prompt", "audio"), ()),
    **dict.fromkeys(("functions", "function_call", "web_search_options"), ()),
    "n": (1,),
    "modalities": (["text"],),
}
# What a request's `generation_config` may set. Other settings can leave a logits processor out.
_SAMPLING = (
    *("max_new_tokens", "do_sample", "temperature", "top_k", "top_p", "min_p", "typical_p"),
    "repetition_penalty",
)


class _Handler(utils.BaseHandler):  # type: ignore[misc]
    _unused_fields: ClassVar[set[str]] = {"reasoning_effort"}  # transformers warns of these.

    def __init__(self, replaced: Any, model: ServedModel) -> None:
        super().__init__(
            replaced.model_manager, replaced.generation_state, replaced.chat_template_kwargs
        )
        self._served = model

    async def handle_request(self, body: dict[str, Any], request_id: str) -> Any:
        try:
            turn = await self._prepare(body)
            if not body.get("stream"):
                return JSONResponse(await self._whole(turn, body, request_id))
        except (ValueError, HTTPException) as error:  # In the shape that OpenAI's clients show.
            fault = {
                "message": getattr(error, "detail", str(error)),
                "type": "invalid_request_error",
            }
            return JSONResponse({"error": fault}, status_code=400)
        events = self._events(turn, body, request_id)
        return utils.EventStream(events, media_type="text/event-stream")

    async def _prepare(self, body: dict[str, Any]) -> Turn:
        ours = (*FIELDS, "chat_template_kwargs")
        self._validate_request({key: each for key, each in body.items() if key not in ours})
        engine, request = self.model_manager.get_engine(body.get("model")), Fields(body, "")
        for name, harmless in _NOT_SERVED.items():
            if name in request.data and body[name] not in harmless:
                raise request.unsupported(name, "this server has no such feature. Leave it out")
        with _malformed():
            settings = json.loads(request.get("generation_config", str, "{}"))
            Fields(settings, "/generation_config").allow_only(_SAMPLING)
            arguments = self._build_generation_kwargs(body, engine.generation_config)
            biases = arguments.pop("sequence_bias", {})  # `generate` refuses whole numbers.
            arguments["sequence_bias"] = {ids: float(bias) for ids, bias in biases.items()} or None
            stops = arguments.get("stop_strings") or []
            stops = [stops] if isinstance(stops, str) else stops
            if not all(stop and isinstance(stop, str) for stop in stops):
                raise fg.UsageError("#/stop: expected texts that are not empty")
            arguments["stop_strings"] = stops or None
            messages = self._with_one_system(messages_of(self._messages(body)))
        constraint, inputs = await asyncio.to_thread(self._read, messages, body)
        self._check_prompt_length(engine, inputs)
        index = await self._served.index_for(constraint)
        if context := self.generation_state.context_length(engine.model_config):
            room = context - utils.prompt_length(inputs)
            arguments["max_new_tokens"] = min(arguments["max_new_tokens"], room)
        arguments["do_sample"] = arguments["do_sample"] or bool(body.get("temperature"))
        arguments["eos_token_id"] = list(index.vocabulary.eos_token_ids)
        arguments["logits_processor"] = self._served.processors_for(index)
        return Turn(engine, index, inputs, arguments)

    def _with_one_system(self, messages: list[chats.Message]) -> list[chats.Message]:
        """Most templates know no "developer", and take one system message at the start."""
        joined: list[chats.Message] = []
        for message in messages:
            if message["role"] == "developer":
                message = {**message, "role": "system"}
            if len(joined) == 1 and joined[0]["role"] == message["role"] == "system":
                message = chats.joined(joined.pop(), message.get("content"))
            joined.append(message)
        return joined

    def _read(self, messages: list[chats.Message], body: Any) -> tuple[fg.Constraint, Any]:
        """Return a request's constraint, and the model's inputs."""
        engine, constraint = self._served.engine, self._served.constraint_of(body)
        with _malformed():
            settings = self._chat_template_kwargs(body)
            if engine.modality is utils.Modality.LLM:
                constraint, ids = self._served.prompt_for(messages, constraint, settings)
                row = torch.tensor([ids])
                return constraint, {"input_ids": row, "attention_mask": torch.ones_like(row)}
            tools = chats.tools_in(constraint)
            chat, settings = chats.fitted(engine.processor, messages, tools, tools, settings)
            shown = {"tools": settings.pop("tools", None), "chat_template_kwargs": settings}
            return constraint, dict(self.render_messages(engine, chat, shown))


@contextlib.contextmanager
def _malformed() -> Iterator[None]:
    """transformers reads a request without checking its types."""
    try:
        yield
    except (AttributeError, KeyError, TypeError) as error:
        raise fg.UsageError(f"The request is malformed: {error!r}") from error


class ChatHandler(_Handler, chat_completion.ChatCompletionHandler):  # type: ignore[misc]
    def _messages(self, body: dict[str, Any]) -> Any:
        return body["messages"]

    async def _whole(self, turn: Turn, body: dict[str, Any], request_id: str) -> Any:
        texts = {"content": ""} | {field: text async for field, text in turn.pieces(False)}
        return self._build_completion(
            request_id,
            texts["content"] or (None if turn.calls else ""),
            self._served.engine.model_id,
            _finish_reason(turn),
            _usage(turn),
            turn.calls or None,
            texts.get("reasoning_content"),
        )

    async def _events(self, turn: Turn, body: Any, request_id: str) -> AsyncIterator[str]:
        same = {"model": self._served.engine.model_id, "created": int(time.time())}
        yield self._build_chunk_sse(request_id, role="assistant", **same)
        try:
            async for field, text in turn.pieces(True):
                yield self._build_chunk_sse(request_id, **{field: text}, **same)
        except (RuntimeError, fg.FsmGuideError) as error:
            yield self.chunk_to_sse(json.dumps({"error": {"message": str(error)}}))
            return
        for number, call in enumerate(turn.calls):
            yield self._build_chunk_sse(request_id, tool_calls=[{"index": number, **call}], **same)
        yield self._build_chunk_sse(request_id, finish_reason=_finish_reason(turn), **same)
        if (body.get("stream_options") or {}).get("include_usage"):
            yield self._build_chunk_sse(request_id, usage=_usage(turn), **same)
        yield self.chunk_to_sse("[DONE]")


def _finish_reason(turn: Turn) -> str:
    return "length" if turn.is_cut_off else "tool_calls" if turn.calls else "stop"


def _usage(turn: Turn) -> dict[str, int]:
    counts = {"prompt_tokens": turn.n_read, "completion_tokens": turn.n_written}
    return {**counts, "total_tokens": turn.n_read + turn.n_written}


class ResponsesHandler(_Handler, response.ResponseHandler):  # type: ignore[misc]
    def _messages(self, body: dict[str, Any]) -> Any:
        first = [{"role": "system", "content": text} for text in [body.get("instructions")] if text]
        return first + self._normalize_input({"input": body["input"]})

    async def _whole(self, turn: Turn, body: dict[str, Any], request_id: str) -> Any:
        builder = _Builder(self._served.engine.model_id, body, request_id)
        async for piece in turn.pieces(False):
            builder.add(*piece)
        builder.end(turn)
        return builder.whole.model_dump(exclude_none=True)

    async def _events(self, turn: Turn, body: Any, request_id: str) -> AsyncIterator[str]:
        builder = _Builder(self._served.engine.model_id, body, request_id)
        yield "".join(builder.start_response())
        try:
            async for piece in turn.pieces(True):
                yield "".join(builder.add(*piece))
        except (RuntimeError, fg.FsmGuideError) as error:
            yield "".join(builder.error(str(error)))
        else:
            yield "".join(builder.end(turn))


class _Builder(response._ResponseStreamBuilder):  # type: ignore[misc]
    """Unlike transformers' own, it puts no empty message beside calls, and can end incomplete."""

    def __init__(self, model: str, body: dict[str, Any], request_id: str) -> None:
        fields = {"id": f"resp_{request_id}", "created_at": time.time(), "object": "response"}
        fields |= {"model": model, "tools": [], "tool_choice": "auto"}
        fields["parallel_tool_calls"] = body.get("parallel_tool_calls") is not False
        super().__init__(request_id=request_id, response_defaults=fields)

    def add(self, field: str, text: str) -> list[str]:
        if field == "content":
            return [*self._begin_message(), *self.text_delta(text)]
        if self.message_open:  # Items cannot overlap, and the answer matters more.
            return []
        return [
            *(() if self.reasoning_open else self.start_reasoning()),
            *self.reasoning_delta(text),
        ]

    def end(self, turn: Turn) -> list[str]:
        events = self._end_thought()
        if self.message_open or not turn.calls:
            events += self._begin_message() + self.finish_message()
        else:
            self.output_index -= 1  # `tool_call` counts on a message before it.
        for call in turn.calls:
            events += self.tool_call(call["id"], **call["function"])
        status = "incomplete" if turn.is_cut_off else "completed"
        if turn.is_cut_off:
            self.message_item.status = status
        self.whole = self._response(
            status,
            output=[*filter(None, (self.reasoning_item, self.message_item)), *self.tool_calls],
            usage=response.compute_usage(turn.n_read, turn.n_written),
            incomplete_details={"reason": "max_output_tokens"} if turn.is_cut_off else None,
        )
        event: Any = ResponseIncompleteEvent if turn.is_cut_off else ResponseCompletedEvent
        last = event(type=f"response.{status}", sequence_number=self.seq, response=self.whole)
        return [*events, self._emit(last)]

    def _end_thought(self) -> list[str]:
        return [*self.finish_reasoning()] if self.reasoning_open else []

    def _begin_message(self) -> list[str]:
        return self._end_thought() + ([] if self.message_open else self.start_message())
