"""Two turns of an agent. Run it with `python examples/agent_step.py`; the model takes 270 MB."""

from datetime import date
from typing import Any

from transformers import AutoModelForCausalLM, AutoTokenizer

import fsm_guide as fg
from fsm_guide.integrations.transformers import generate


def weekday(day: date) -> str:
    """Return the weekday of a date."""
    return day.strftime("%A")


name = "HuggingFaceTB/SmolLM2-135M-Instruct"
model = AutoModelForCausalLM.from_pretrained(name).float()
tokenizer = AutoTokenizer.from_pretrained(name)
tools = fg.ToolCalls([weekday], tool_choice="required", parallel=False)

chat: list[dict[str, Any]] = [{"role": "system", "content": "Answer by calling a tool."}]
for task in ("Which weekday is 2027-03-01?", "Which weekday is 2027-12-24?"):
    chat.append({"role": "user", "content": task})
    message = generate(model, tokenizer, chat, tools, max_tokens=80, do_sample=False).value
    chat.append(message)
    for call in tools.calls(message):
        chat.append(call.reply(call.run()))
        print(call, "->", chat[-1]["content"])
