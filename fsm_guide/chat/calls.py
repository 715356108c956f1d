"""A message's tool calls, ready to be run and answered."""

import inspect
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any

from fsm_guide.chat.documents import Fields, as_mapping
from fsm_guide.chat.python_tools import PythonTool
from fsm_guide.chat.tool_definitions import Definition, Tool
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.errors import ConstraintError, UsageError, ValidationError


class ToolCall:
    """One call. Its `arguments` have the types that a Python tool declares, and else are JSON's."""

    def __init__(self, call_id: str, name: str, text: str, tool: PythonTool | None) -> None:
        self.id, self.name, self._text, self._tool = call_id, name, text, tool
        self.arguments: dict[str, Any] = tool.typed(text) if tool else json.loads(text)

    def run(self) -> Any:
        """Call the tool, and return what it returns. An async tool is run to its end."""
        import asyncio

        if not inspect.isawaitable(result := self._start()):
            return result
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            getattr(result, "close", lambda: None)()
            raise UsageError(f"{self.name} is async, and an event loop runs. Use await call.arun()")
        return asyncio.run(_awaited(result))

    async def arun(self) -> Any:
        """Like `run`, in async code. A tool that is not async runs in a thread."""
        import asyncio

        result = await asyncio.to_thread(self._start)
        return await result if inspect.isawaitable(result) else result

    def reply(self, result: Any) -> dict[str, Any]:
        """Return the chat message that tells the model a result, or an exception."""
        content = _as_text(result)
        return {"role": "tool", "tool_call_id": self.id, "name": self.name, "content": content}

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{k}={v!r}' for k, v in self.arguments.items())})"

    def _start(self) -> Any:
        if self._tool is None:
            raise UsageError(
                f"only the definition of {self.name!r} is known here, so run it yourself. For an "
                "MCP server's tool, that is: await client.call_tool(call.name, call.arguments)"
            )
        return self._tool.start(self._text, self.arguments)


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result


def read_calls(
    message: object, tools: Mapping[str, Tool], schema_of: Callable[[Definition], JsonSchema]
) -> list[ToolCall]:
    """Return the calls of a message. It may come from any server, so each is checked."""
    try:
        written = list(_written_in(message))
    except ConstraintError as error:
        raise UsageError(
            f"calls takes an assistant's message, such as result.value or parse(text), but {error}"
        ) from None
    calls = []
    for call_id, name, text in written:
        if name not in tools:
            raise ValidationError(f"{name!r:.60} is none of the tools {[*tools]!r:.200}")
        try:
            schema_of(tools[name].definition).parse(text)
            calls.append(ToolCall(call_id, name, text, tools[name].python))
        except ValidationError as error:
            raise ValidationError(f"in the arguments of {name!r}, {error}") from None
    return calls


def _written_in(message: object) -> Iterator[tuple[str, str, str]]:
    """Yield each call's id, its name, and its arguments as JSON text."""
    fields = Fields(message, "")
    fields.any("role")
    for call in fields.children("tool_calls") if "tool_calls" in fields.data else ():
        body = call.child("custom" if "custom" in call.data else "function")
        given = {"input": body.any("input")} if "custom" in call.data else body.any("arguments")
        text = given if isinstance(given, str) else json.dumps(given)
        yield call.get("id", str, ""), body.get("name", str), text or "{}"


def _as_text(result: Any) -> str:
    from pydantic_core import to_json

    if isinstance(result, BaseException):
        return f"{type(result).__name__}: {result}"
    if type(result).__name__ == "CallToolResult":  # MCP's.
        data = as_mapping(result) or {}
        blocks = [block.get("resource", block) for block in data["content"]]
        texts = (
            block.get("text", f"[{block.get('uri') or block.get('type')}]") for block in blocks
        )
        result = "\n".join(texts) or data.get("structuredContent") or ""
    return result if isinstance(result, str) else to_json(result, fallback=str).decode()
