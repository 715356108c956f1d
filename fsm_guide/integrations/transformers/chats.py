"""Puts tools and tool calls into a chat in the way that its template can show them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

import fsm_guide as fg
from fsm_guide.advice.tool_prompts import describe_tools
from fsm_guide.constraints.base import fields_of
from fsm_guide.errors import UsageError
from fsm_guide.results.call_syntax import CallSyntax

Message = Mapping[str, Any]

_PLAIN = {
    "call": '{"name": "$name", "arguments": $arguments}',
    "triggers": ["{"],
    "separator": "\n",
}
_PROBE = "a_probing_tool"


def tools_in(constraint: fg.Constraint) -> fg.ToolCalls | None:
    if isinstance(constraint, fg.Reasoning):
        return tools_in(constraint.answer)
    return constraint if isinstance(constraint, fg.ToolCalls) else None


def encode_chat(
    tokenizer: Any,
    messages: Sequence[Message],
    tools: fg.ToolCalls | None,
    show_tools: bool,
    settings: Mapping[str, Any],
) -> list[int]:
    """Return the ids of a chat. `settings` are the user's arguments for the template."""
    settings = dict(settings)
    is_jinja = bool(getattr(tokenizer, "chat_template", None))  # Or else it takes OpenAI's shapes.
    description = ""
    if tools and tools.definitions and show_tools and "tools" not in settings:
        listed = [{"type": "function", "function": _as_function(d)} for d in tools.definitions]
        question = [{"role": "user", "content": "?"}]
        with_tools = (
            _rendered(tokenizer, question, settings | {"tools": listed}) if is_jinja else ""
        )
        if is_jinja and with_tools == _rendered(tokenizer, question, settings):
            description = describe_tools(tools)
        else:
            settings["tools"] = listed
    if is_jinja and any(message.get("tool_calls") for message in messages):
        messages = _with_calls_shown(tokenizer, messages, tools, settings)
    if description:
        messages = _with_description(messages, description)
    try:
        encoded = tokenizer.apply_chat_template(
            list(messages), add_generation_prompt=True, return_dict=True, **settings
        )
    except jinja2.TemplateError as error:
        raise UsageError(
            f"the tokenizer's chat template refuses these messages: {error}"
        ) from error
    return list(encoded["input_ids"])


def _rendered(tokenizer: Any, messages: list[Any], settings: Mapping[str, Any]) -> str:
    """Return the template's text for a trial chat, or nothing if it cannot take that."""
    try:
        return str(tokenizer.apply_chat_template(messages, **{**settings, "tokenize": False}))
    except (jinja2.TemplateError, TypeError):
        return ""


def _with_calls_shown(
    tokenizer: Any,
    messages: Sequence[Message],
    tools: fg.ToolCalls | None,
    settings: Mapping[str, Any],
) -> list[Message]:
    """Most templates take arguments as a dict, a few as JSON text, and some know no calls."""
    function = {"name": _PROBE, "arguments": '{"a": 1}'}
    call = {"id": "123456789", "type": "function", "function": function}
    trial: list[Message] = [
        {"role": "user", "content": "?"},
        {"role": "assistant", "tool_calls": [call]},
    ]
    for as_text in (False, True):
        if _PROBE in _rendered(tokenizer, [_adapted(each, as_text) for each in trial], settings):
            return [_adapted(message, as_text) for message in messages]
    return _as_plain_text([_adapted(message, as_text=True) for message in messages], tools)


def _adapted(message: Message, as_text: bool) -> Message:
    if not message.get("tool_calls"):
        return message
    calls = []
    for call in message["tool_calls"]:
        try:
            body = call.get("custom") or call.get("function", call)
            arguments = {"input": body["input"]} if "input" in body else body["arguments"]
            if isinstance(arguments, str) and not as_text:
                arguments = json.loads(arguments or "{}")
            elif not isinstance(arguments, str) and as_text:
                arguments = json.dumps(arguments, ensure_ascii=False)
            function = {"name": body["name"], "arguments": arguments}
        except (AttributeError, KeyError, TypeError, ValueError):
            raise UsageError(
                f"a tool call in the chat is {call!r:.200}, but must be like "
                '{"type": "function", "function": {"name": "...", "arguments": "{}"}}'
            ) from None
        calls.append({**call, "type": "function", "function": function})
    return {**message, "content": message.get("content") or "", "tool_calls": calls}


def _as_plain_text(messages: Sequence[Message], tools: fg.ToolCalls | None) -> list[Message]:
    """Spell calls as the model wrote them, and let the user report what the tools returned."""
    plain: list[Message] = []
    for message in messages:
        if message.get("tool_calls"):
            functions = (call["function"] for call in message["tool_calls"])
            text = _syntax_of(tools).spell((each["name"], each["arguments"]) for each in functions)
            message = _joined({"role": message["role"], "content": message["content"]}, text)
        elif message["role"] == "tool":
            message = _joined({"role": "user", "content": "The tool returned:"}, message["content"])
        if plain and plain[-1]["role"] == message["role"] == "user":  # Turns may have to alternate.
            message = _joined(plain.pop(), message["content"])
        plain.append(message)
    return plain


def _with_description(messages: Sequence[Message], description: str) -> list[Message]:
    """Add to the first message, since not every template takes a system message."""
    first, *rest = messages
    if first["role"] == "system":
        return [_joined(first, description), *rest]
    return [_joined({**first, "content": description + "\n"}, first.get("content")), *rest]


def _joined(message: Message, more: Any) -> Message:
    """Return a message with more content. Either may be a text or a list of typed parts."""
    contents = [each for each in (message.get("content"), more) if each not in (None, "")]
    if not any(isinstance(each, list) for each in contents):
        return {**message, "content": "\n".join(map(str, contents))}
    lists = (c if isinstance(c, list) else [{"type": "text", "text": f"{c}\n"}] for c in contents)
    return {**message, "content": [part for parts in lists for part in parts]}


def _as_function(definition: Mapping[str, Any]) -> dict[str, Any]:
    """Templates know only functions, and a custom tool is called as one with a single text."""
    body = {key: each for key, each in definition[definition["type"]].items() if each is not None}
    schema: dict[str, Any] = {"type": "object", "properties": {}}
    if definition["type"] == "custom":
        schema |= {"properties": {"input": {"type": "string"}}, "required": ["input"]}
    return body | {
        "description": body.get("description", ""),
        "parameters": body.get("parameters", schema),
    }


def _syntax_of(tools: fg.ToolCalls | None) -> CallSyntax:
    """Arguments are at hand as JSON, so a format with another style gives way to a plain one."""
    syntax = CallSyntax(fields_of(tools)["format"] if tools else _PLAIN)
    return syntax if syntax.style == "json" else CallSyntax(_PLAIN)
