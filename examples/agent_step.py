"""An agent's loop: in each turn the model calls a tool, and the call is parsed and run.

Run it with `python examples/agent_step.py "a task" "the next"`. The first run downloads the
model (270 MB).
"""

import json
import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal

import fsm_guide as fg
from fsm_guide.integrations.transformers import generate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def multiply(a: int, b: int) -> int:
    """Multiply two integers."""
    return a * b


def count_moons(planet: Literal["Mercury", "Venus", "Earth", "Mars"]) -> int:
    """Return how many moons a planet has."""
    return {"Mercury": 0, "Venus": 0, "Earth": 1, "Mars": 2}[planet]


FUNCTIONS: dict[str, Callable[..., int]] = {"multiply": multiply, "count_moons": count_moons}
TOOLS = fg.ToolCalls(FUNCTIONS.values(), tool_choice="required", parallel=False, format="hermes")


def step(model: Any, tokenizer: Any, task: str, chat: Sequence[Any] = ()) -> list[dict[str, Any]]:
    """Return the messages that a call adds to the chat: the call, and what the tool returned."""
    asked = [*chat, {"role": "user", "content": task}]
    message = generate(model, tokenizer, asked, TOOLS, max_tokens=80, do_sample=False).value
    (call,) = message["tool_calls"]
    answer = FUNCTIONS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
    return [message, {"role": "tool", "tool_call_id": call["id"], "content": str(answer)}]


def converse(model: Any, tokenizer: Any, tasks: Sequence[str]) -> list[dict[str, Any]]:
    """Return the whole chat. Each message goes back into it as it came."""
    chat: list[dict[str, Any]] = [{"role": "system", "content": "Answer by calling a tool."}]
    for task in tasks:
        chat += [{"role": "user", "content": task}, *step(model, tokenizer, task, chat)]
    return chat


def main() -> None:
    import transformers

    tasks = sys.argv[1:] or ["Multiply 123 by 45.", "Multiply 5535 by 2."]
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).float()
    chat = converse(model, transformers.AutoTokenizer.from_pretrained(MODEL), tasks)
    print(json.dumps(chat, indent=2))


if __name__ == "__main__":
    main()
