"""Tells from the markers in a chat template how its model writes tool calls."""

import re
from collections.abc import Mapping
from typing import Any

from fsm_guide.errors import UsageError

# A format's name, and patterns that its templates all hold. The first that fits is taken.
_SIGNS = (
    ("harmony", r"<\|channel\|>", r"<\|call\|>"),
    ("gemma_4", r"<\|tool_call>"),
    ("function_gemma", "<start_function_call>"),
    ("minimax_m3", r"\]<\]minimax\[>\["),
    ("minimax_m2", "<minimax:tool_call>"),
    ("deepseek_v4_1", "｜DSML｜", r"[｜'\"}] invoke name="),
    ("deepseek_v3_2", "｜DSML｜", "function_calls"),
    ("deepseek_v4", "｜DSML｜", "tool_calls"),
    ("deepseek_v3", "<｜tool▁calls▁begin｜>", "```json"),
    ("deepseek_v3_1", "<｜tool▁calls▁begin｜>"),
    ("kimi_k2", r"<\|tool_calls_section_begin\|>"),
    ("glm_4_5", "<tool_call>", r"</arg_key>(\n|\\n)<arg_value>"),
    ("glm_4_7", "<tool_call>", "</arg_key><arg_value>"),
    ("qwen3_coder", "<tool_call>", "<function=", "<parameter="),
    ("mistral_v11", r"\[TOOL_CALLS\]", r"\[ARGS\]"),
    ("mistral", r"\[TOOL_CALLS\]"),
    ("hermes", r"<tool_call>(\n|\\n)", r'\\?"arguments\\?":'),
    ("llama4", r"\[func_name1\("),
    ("llama3", r"<\|(start_header_id|header_start)\|>", '"parameters":'),
    ("llama4", r"<\|python_start\|>"),
)


def format_shown_by(tokenizer: Any) -> str:
    template = getattr(tokenizer, "chat_template", tokenizer)
    if isinstance(template, Mapping):  # Some tokenizers have several, by name.
        template = template.get("tool_use") or template.get("default")
    if not isinstance(template, str):
        raise UsageError(
            f"the {type(tokenizer).__name__} has no chat template. Pass the template's text, or "
            'name the format, as in format="hermes".'
        )
    for name, *patterns in _SIGNS:
        if all(re.search(pattern, template) for pattern in patterns):
            return name
    raise UsageError(
        f"the chat template ({template!r:.40}) shows no known format of tool calls. Describe the "
        'model\'s with a ToolFormat, or ask for one in the prompt and use format="json".'
    )
