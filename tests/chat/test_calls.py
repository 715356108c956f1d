"""Calls with typed arguments, and running them. LangChain and MCP: `make test-engines`."""

import asyncio
import copy
import dataclasses
import datetime
import json
import pickle
import threading
from decimal import Decimal
from typing import Annotated

import pydantic
import pytest
from openai.types.chat import ChatCompletionMessage
from test_nothing_is_dropped import FLAT, call, verdicts
from typing_extensions import TypedDict

import fsm_guide as fg

DAY, ON_DAY = datetime.date(2027, 3, 1), '{"day": "2027-03-01"}'


class Guest(pydantic.BaseModel):
    name: str = pydantic.Field(alias="fullName")
    day: datetime.date = DAY

    @pydantic.field_validator("name")
    @classmethod
    def is_known(cls, name):
        assert name, "who is it?"
        return name


@dataclasses.dataclass
class Stay:
    day: datetime.date


class Visit(TypedDict):
    day: datetime.date


class Hotel:
    def book(self, day: datetime.date, guest: "Guest | None" = None, nights: int = 1):
        return {"until": day + datetime.timedelta(nights), "price": Decimal("9.50")}


async def later(day: datetime.date):
    await asyncio.sleep(0)
    return day.strftime("%A")


def only_call(tool, arguments):
    tools = fg.ToolCalls([tool])
    (definition,) = tools.definitions
    (found,) = tools.calls(tools.parse(call(arguments, definition["function"]["name"])))
    return found


def test_a_call_is_typed_run_and_answered():
    found = only_call(Hotel().book, '{"guest": {"fullName": "Ada"}, "day": "2027-03-01"}')
    assert found.arguments == {"day": DAY, "guest": Guest(fullName="Ada"), "nights": 1}
    found.arguments["nights"] = 2
    content = '{"until":"2027-03-03","price":"9.50"}'
    reply = {"role": "tool", "tool_call_id": found.id, "name": "book", "content": content}
    assert found.reply(found.run()) == reply and len(found.id) == 9
    results = "é", None, KeyError("a"), range(1)
    texts = ["é", "null", "KeyError: 'a'", '"range(0, 1)"']
    assert [found.reply(each)["content"] for each in results] == texts


def test_nothing_runs_before_it_is_asked_to():
    ran = []

    def note(*, day: Annotated[datetime.date, pydantic.Field(alias="on")], **more: int):
        ran.append((day, more))

    found = only_call(note, '{"on": "2027-03-01", "n": 1}')
    assert ran == [] and found.run() is None and ran == [(DAY, {"n": 1})]


@pytest.mark.parametrize(
    ("kind", "text", "made"),
    [
        (Guest, '{"fullName": "Ada"}', Guest(fullName="Ada")),
        (Stay, ON_DAY, Stay(DAY)),
        (Visit, ON_DAY, {"day": DAY}),
    ],
)
def test_a_class_makes_an_instance(kind, text, made):
    found = only_call(kind, text)
    assert found.arguments["day"] == DAY and found.run() == made


def test_async_tools_and_async_callers():
    def place():
        return threading.current_thread()

    async def both():
        with pytest.raises(fg.UsageError, match="arun"):
            waiting.run()
        return await asyncio.gather(waiting.arun(), only_call(place, "{}").arun())

    waiting = only_call(later, ON_DAY)
    name, thread = asyncio.run(both())
    assert waiting.run() == name == "Monday" and thread is not threading.current_thread()


def message_of(name, arguments):
    function = {"name": name, "arguments": arguments}
    return {
        "role": "assistant",
        "tool_calls": [{"id": "1", "type": "function", "function": function}],
    }


def test_messages_of_other_servers_are_checked():
    tools = fg.ToolCalls([later, Guest, FLAT, {"type": "custom", "name": "sh"}])
    theirs = ChatCompletionMessage.model_validate(message_of("later", ON_DAY))
    for message in (theirs, message_of("later", json.loads(ON_DAY))):
        assert repr(tools.calls(message)) == "[later(day=datetime.date(2027, 3, 1))]"
    assert tools.calls(tools.parse("Hello")) == []
    assert tools.calls(tools.parse(call('{"input": "ls"}', "sh")))[0].arguments == {"input": "ls"}
    for name, text, words in (
        ("eval", "{}", "none of the tools"),
        ("f", '{"x": "1"}', "in the arguments of 'f'"),
        ("later", "{", "not JSON"),
        ("Guest", '{"fullName": ""}', "who is it"),
    ):
        with pytest.raises(fg.ValidationError, match=words):
            tools.calls(message_of(name, text))
    with pytest.raises(fg.ValidationError, match="none of the tools"):
        fg.ToolCalls([later], tool_choice="none").calls(theirs)
    for wrong in (call("{}"), {"choices": []}):
        with pytest.raises(fg.UsageError, match="an assistant's message"):
            tools.calls(wrong)


def test_a_pickle_keeps_only_definitions():
    tools, message = fg.ToolCalls([lambda: 1]), message_of("<lambda>", "")
    assert copy.deepcopy(tools).calls(message)[0].run() == 1
    unpickled = pickle.loads(pickle.dumps(tools))
    assert unpickled == tools
    with pytest.raises(fg.UsageError, match="only the definition"):
        unpickled.calls(message)[0].run()


def test_langchains_tools():
    lang = pytest.importorskip("langchain_core.tools")

    @lang.tool
    def weekday(day: datetime.date, user: Annotated[str, lang.InjectedToolArg] = "me") -> str:
        """Name the day."""
        return f"{day:%A} for {user}"

    class Own(lang.BaseTool):
        def _run(self, day: datetime.date):
            return day.year

    function = fg.ToolCalls([weekday]).definitions[0]["function"]
    assert function["description"] == "Name the day."
    texts = (
        call(each, "weekday") for each in (ON_DAY, '{"day": "May"}', ON_DAY[:-1] + ',"user":""}')
    )
    assert verdicts(fg.ToolCalls([weekday]), *texts) == "100"
    for tool, result in (
        (weekday, "Monday for me"),
        (lang.tool(later, description="Wait."), "Monday"),
        (Own(name="own", description="Year."), 2027),
    ):
        found = only_call(tool, ON_DAY)
        assert found.arguments == {"day": DAY}
        assert found.run() == asyncio.run(found.arun()) == result
    untyped = lang.StructuredTool(name="u", args_schema=FLAT["parameters"], func=lambda x: x + 1)
    assert only_call(untyped, '{"x": 1}').run() == 2
    assert only_call(lang.Tool("shout", str.upper, "Shout."), '{"__arg1": "a"}').run() == "A"


def test_the_types_of_mcp():
    mcp = pytest.importorskip("mcp_types")
    tools = fg.ToolCalls(
        mcp.ListToolsResult(tools=[mcp.Tool(name="f", input_schema=FLAT["parameters"])])
    )
    (found,) = tools.calls(tools.parse(call('{"x": 1}')))
    blocks = [mcp.TextContent(text="a"), mcp.ImageContent(data="AA==", mime_type="image/png")]
    assert found.reply(mcp.CallToolResult(content=blocks))["content"] == "a\n[image]"
    assert found.reply(mcp.CallToolResult(content=[], structured_content=[1]))["content"] == "[1]"


def test_a_server_of_mcp():
    mcp = pytest.importorskip("mcp")
    server = pytest.importorskip("mcp.server.mcpserver").MCPServer("days")
    server.add_tool(later)

    async def turn():
        async with mcp.Client(server) as client:  # It connects within this process.
            tools = fg.ToolCalls(await client.list_tools())
            assert verdicts(tools, call(ON_DAY, "later"), call("{}", "later")) == "10"
            (found,) = tools.calls(tools.parse(call(ON_DAY, "later")))
            return found.reply(await client.call_tool(found.name, found.arguments))

    assert asyncio.run(turn())["content"] == "Monday"
