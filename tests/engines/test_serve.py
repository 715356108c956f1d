"""`fsm-guide serve` with the real model, and the four clients as the manual shows them."""

import os
import re
from pathlib import Path

import pydantic
import pytest
from serving import MODEL, server

os.environ |= {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
}
PAGE = (Path(__file__).parents[2] / "docs" / "serve.md").read_text()
SHARED, *EXAMPLES = re.findall(r"^```py\n(.*?)^```", PAGE, re.M | re.S)
CLIENTS = dict(zip(re.findall(r"^### (.*)", PAGE, re.M), EXAMPLES, strict=True))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with server(["-m", "fsm_guide", "serve", MODEL], tmp_path_factory.mktemp("serve")) as client:
        yield client


@pytest.fixture
def page(client):
    """The page's shared names, with this server's address, and a tool that notes its calls."""
    names = {"__name__": "__main__", "looked_up": []}
    exec(SHARED.replace('return "cloudy"', 'return looked_up.append(city) or "cloudy"'), names)
    return names | {"URL": str(client.base_url), "MODEL": MODEL}


@pytest.mark.parametrize("name", ["openai", "pydantic-ai", "LangChain", "instructor"])
def test_a_typed_answer_and_two_turns_of_an_agent(page, name):
    exec(CLIENTS[name], page)
    assert isinstance(page["typed"], page["Forecast"]) and page["typed"].sky == "sunny"
    assert page["looked_up"] in (["Oslo"], ["Rome"])
    assert isinstance(page["final"], page["Forecast"])


@pytest.mark.parametrize("api", ["OpenAIChatModel", "OpenAIResponsesModel"])
def test_pydantic_ai_streams(page, api):
    from pydantic_ai import Agent, NativeOutput
    from pydantic_ai.models import openai
    from pydantic_ai.providers.openai import OpenAIProvider

    model = getattr(openai, api)(MODEL, provider=OpenAIProvider(base_url=page["URL"], api_key="-"))
    for output in (page["Forecast"], NativeOutput(page["Forecast"])):
        run = Agent(model, output_type=output).run_stream_sync(page["FACT"])
        assert isinstance(run.get_output(), pydantic.BaseModel)


@pytest.mark.parametrize("use_responses_api", [False, True])
def test_langchain_streams(page, use_responses_api):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(
        model=MODEL, base_url=page["URL"], api_key="-", use_responses_api=use_responses_api
    )
    first, *rest = model.bind_tools([page["lookup"]], tool_choice="lookup").stream(page["TASK"])
    (call,) = sum(rest, first).tool_calls
    assert (call["name"], call["args"]) == ("lookup", {"city": "Oslo"})
    assert "Paris" in "".join(each.text for each in model.stream("What is the capital of France?"))
