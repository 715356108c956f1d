"""From a prompt to token ids, with tools and calls put in as the chat template can show them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

import fsm_guide as fg
from fsm_guide.advice.tool_prompts import describe_tools
from fsm_guide.chat.framing import Framing
from fsm_guide.errors import UsageError
from fsm_guide.integrations.local import FREE_TEXT, messages_of

Message = Mapping[str, Any]
Prompt = str | Sequence[Message]

_PLAIN = fg.ToolFormat('{"name": "$name", "arguments": $arguments}', ("{",), separator="\n")
_PROBE = "a_probing_tool"


def tools_in(constraint: fg.Constraint) -> fg.ToolCalls | None:
    if isinstance(constraint, fg.Reasoning):
        return tools_in(constraint.answer)
    return constraint if isinstance(constraint, fg.ToolCalls) else None


def has_template(tokenizer: Any) -> bool:
    # Mistral's own tokenizers format a chat in code.
    return bool(getattr(tokenizer, "chat_template", None)) or "Mistral" in type(tokenizer).__name__


def encode_prompt(
    tokenizer: Any,
    prompt: Prompt,
    tools: fg.ToolCalls | None = None,
    *,
    chat: bool = True,
    chat_template_kwargs: Mapping[str, Any] | None = None,
    show_tools: bool = True,
) -> list[int]:
    """Return a prompt's ids. The options are those of `generate`."""
    messages, settings = messages_of(prompt), dict(chat_template_kwargs or {})
    shown = tools if show_tools and chat and "tools" not in settings else None
    if chat and has_template(tokenizer):
        token_ids = _encode_chat(tokenizer, messages, tools, shown, settings)
    elif isinstance(prompt, str) and not settings:
        description = describe_tools(shown) if shown else ""
        token_ids = tokenizer.encode(f"{description}\n\n{prompt}" if description else prompt)
    else:
        cause = "this tokenizer has none" if chat else "chat=False turns it off"
        raise UsageError(
            f"chat messages and chat_template_kwargs need a chat template, but {cause}"
        )
    if not token_ids and tokenizer.bos_token_id is None:
        raise UsageError("the prompt is empty, and this model needs at least one token")
    return list(token_ids) or [tokenizer.bos_token_id]


def follow_template(
    tokenizer: Any,
    prompt: Prompt,
    constraint: fg.Constraint,
    *,
    is_compiled: bool,
    chat: bool,
    chat_template_kwargs: Mapping[str, Any] | None,
    show_tools: bool,
) -> tuple[fg.Constraint, list[int], str]:
    """Return the constraint as the chat template needs it, and the prompt's ids and text.

    A constraint that `is_compiled` stays as it is. A warning says so if it does not fit.
    """
    template, given = None, chat_template_kwargs or {}
    if chat and constraint != FREE_TEXT and getattr(tokenizer, "chat_template", None):
        switches = {name: each for name, each in given.items() if isinstance(each, int | str)}
        template = fg.ChatTemplate(tokenizer, **switches)
    tools = tools_in(template.adapt(constraint) if template and not is_compiled else constraint)
    token_ids = encode_prompt(
        tokenizer, prompt, tools, chat=chat, chat_template_kwargs=given, show_tools=show_tools
    )
    text = tokenizer.decode(token_ids, clean_up_tokenization_spaces=False)
    if template:
        constraint = constraint if is_compiled else template.adapt(constraint, text)
        template.check(constraint, text)
        if start := template.answer_start(constraint, text):
            token_ids += tokenizer.encode(start, add_special_tokens=False)
            text += start
    return constraint, token_ids, text


def functions_of(tools: fg.ToolCalls) -> list[dict[str, Any]]:
    """Return the tools as a chat template takes them."""
    return [{"type": "function", "function": _as_function(each)} for each in tools.definitions]


def _encode_chat(
    tokenizer: Any,
    messages: Sequence[Message],
    tools: fg.ToolCalls | None,
    shown: fg.ToolCalls | None,
    settings: dict[str, Any],
) -> Sequence[int]:
    messages, settings = fitted(
        tokenizer, _as_texts(tokenizer, messages, settings), tools, shown, settings
    )
    try:
        token_ids: Sequence[int] = tokenizer.apply_chat_template(
            list(messages), add_generation_prompt=True, return_dict=False, **settings
        )
    except jinja2.TemplateError as error:
        raise UsageError(
            f"the tokenizer's chat template refuses these messages: {error}"
        ) from error
    return token_ids


def _as_texts(
    tokenizer: Any, messages: Sequence[Message], settings: Mapping[str, Any]
) -> Sequence[Message]:
    """Join each content that is a list of parts, unless the template takes nothing but lists."""
    if all(isinstance(message.get("content"), str) for message in messages):
        return messages
    texts = [{**message, "content": _text_of(message)} for message in messages]
    if _PROBE in _rendered(tokenizer, messages_of(_PROBE), settings):
        return texts
    return [{**each, "content": [{"type": "text", "text": each["content"]}]} for each in texts]


def _text_of(message: Message) -> Any:
    content = message.get("content")
    is_data = message["role"] == "tool" and isinstance(content, list) and not _has_parts(content)
    if is_data or not isinstance(content, list):  # A template may show a tool's result as JSON.
        return "" if content is None else content
    texts: list[Any] = [part.get("text") if isinstance(part, Mapping) else part for part in content]
    for part, text in zip(content, texts, strict=True):
        if not isinstance(text, str):
            raise UsageError(
                f"a message holds {part!r:.60}, but only text can be read here, as in "
                '{"type": "text", "text": "..."}'
            )
    return "\n".join(texts)


def _has_parts(content: list[Any]) -> bool:
    return any(isinstance(each, Mapping) and "text" in str(each.get("type")) for each in content)


def fitted(
    tokenizer: Any,
    messages: Sequence[Message],
    tools: fg.ToolCalls | None,
    shown: fg.ToolCalls | None,
    settings: dict[str, Any],
) -> tuple[Sequence[Message], dict[str, Any]]:
    """Return the messages and settings with which the template shows the tools and past calls."""
    is_jinja = bool(getattr(tokenizer, "chat_template", None))  # Or else it takes OpenAI's shapes.
    if shown and (functions := functions_of(shown)):
        with_tools, trial = settings | {"tools": functions}, messages_of("?")
        if is_jinja and len({_rendered(tokenizer, trial, s) for s in (settings, with_tools)}) == 1:
            messages = with_description(messages, shown)
        else:
            settings = with_tools
    if is_jinja and any(message.get("tool_calls") for message in messages):
        messages = _with_calls_shown(tokenizer, messages, tools, settings)
    return messages, settings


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
            text = _framing_of(tools).written((f["name"], f["arguments"]) for f in functions)
            message = joined({"role": message["role"], "content": message["content"]}, text)
        elif message["role"] == "tool":
            message = joined({"role": "user", "content": "The tool returned:"}, message["content"])
        if plain and plain[-1]["role"] == message["role"] == "user":  # Turns may have to alternate.
            message = joined(plain.pop(), message["content"])
        plain.append(message)
    return plain


def with_description(messages: Sequence[Message], tools: fg.ToolCalls) -> list[Message]:
    """Add to the first message, since not every template takes a system message."""
    if not (description := describe_tools(tools)):
        return list(messages)
    first, *rest = messages
    if first["role"] == "system":
        return [joined(first, description), *rest]
    return [joined({**first, "content": description + "\n"}, first.get("content")), *rest]


def joined(message: Message, more: Any) -> Message:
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


def _framing_of(tools: fg.ToolCalls | None) -> Framing:
    """Arguments are at hand as JSON, so a format with another style gives way to a plain one."""
    form = tools.format if tools else _PLAIN
    return Framing(form if form.style == "json" else _PLAIN)
