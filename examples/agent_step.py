"""One step of an agent: the model must call a tool, and the call is parsed and run.

Run it with `python examples/agent_step.py "a task"`. The first run downloads the model (270 MB).
"""

import json
import sys
from collections.abc import Callable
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


def step(model: Any, tokenizer: Any, task: str) -> list[dict[str, Any]]:
    """Return the messages that the step adds to the chat: the call, and the tool's answer."""
    # This model's chat template has no place for tools, so the system message lists them.
    listed = "\n".join(json.dumps(tool["function"]) for tool in TOOLS.definitions)
    chat = [
        {"role": "system", "content": f"Answer by calling one of these tools.\n{listed}"},
        {"role": "user", "content": task},
    ]
    message = generate(model, tokenizer, chat, TOOLS, max_tokens=80, do_sample=False).value
    (call,) = message["tool_calls"]
    answer = FUNCTIONS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
    return [message, {"role": "tool", "tool_call_id": call["id"], "content": str(answer)}]


def main() -> None:
    import transformers

    task = " ".join(sys.argv[1:]) or "Multiply 123 by 45."
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).float()
    messages = step(model, transformers.AutoTokenizer.from_pretrained(MODEL), task)
    print(f"> {task}\n{json.dumps(messages, indent=2)}")


if __name__ == "__main__":
    main()
