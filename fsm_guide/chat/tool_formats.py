"""How a model writes tool calls."""

import dataclasses
import re
from typing import Any

from fsm_guide.chat.chat_templates import format_shown_by
from fsm_guide.chat.framing import CALL, GROUP, Framing
from fsm_guide.chat.styles.descriptions import STYLES
from fsm_guide.errors import UsageError


@dataclasses.dataclass(frozen=True)
class ToolFormat:
    """The text around a model's tool calls.

    `call` is one call, with `$name` and then `$arguments`, which are written in `style`; the
    `variants` are other ways to start one. Each of the `groups` is a way to write calls: `$call`
    stands for one, `$calls` for one or more with `separator` between them. In free text, any of
    the `triggers` commits the model to a group that starts with it.
    """

    call: str
    triggers: tuple[str, ...]
    groups: tuple[str, ...] = ("$calls",)
    separator: str = ""
    style: str = "json"
    variants: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("triggers", "groups", "variants"):
            texts = getattr(self, name)
            if not isinstance(texts, list | tuple) or not all(isinstance(t, str) for t in texts):
                raise UsageError(f"{name} is {texts!r}, but must be a list of strings")
            object.__setattr__(self, name, tuple(texts))
        if self.style not in ("json", *STYLES):
            raise UsageError(f"style is {self.style!r}, but must be one of {['json', *STYLES]}")
        for call in (self.call, *self.variants):
            parts = CALL.fullmatch(call) if isinstance(call, str) else None
            if not parts or not parts[2 if self.style == "json" else 3]:
                where = "between them" if self.style == "json" else "after them"
                raise UsageError(f"call is {call!r}, but needs $name, $arguments and text {where}")
            if parts[3] != CALL.split(self.call)[3]:
                raise UsageError(f"the variant {call!r} must end as call does")
        if not isinstance(self.separator, str):
            raise UsageError(f"separator is {self.separator!r}, but must be a string")
        if not self.groups or not all(map(GROUP.fullmatch, self.groups)):
            raise UsageError(f"groups is {self.groups!r}, but each needs $call or $calls")
        for group in (framing := Framing(self)).groups:
            for head, middles in framing.heads.items():
                start = f"{group.opening}{head}$name{middles[0]}"
                starts = (start, start.lstrip())
                if not all(self.triggers) or not any(s.startswith(self.triggers) for s in starts):
                    raise UsageError(
                        f"the text before the first name is {group.opening + head!r}, but it must "
                        "start with one of the triggers, and none of those may be empty"
                    )

    @classmethod
    def detect(cls, tokenizer: Any) -> "ToolFormat":
        """Return the format that a tokenizer's chat template shows. The template's text will do."""
        return FORMATS[format_shown_by(tokenizer)]


def _section(call: str, opening: str, closing: str, **options: Any) -> ToolFormat:
    """Return a format whose calls all stand between one pair of markers."""
    trigger = opening.strip()
    group = f"{opening.lstrip()}$calls{closing}"
    groups = tuple(dict.fromkeys((group, f"{opening}$calls{closing}")))
    return ToolFormat(call, (trigger,), groups, **options)


def _deepseek(call: str, separator: str) -> ToolFormat:
    call = f"<｜tool▁call▁begin｜>{call}<｜tool▁call▁end｜>"
    return _section(call, "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>", separator=separator)


def _dsml(calls: str, invoke: str, style: str) -> ToolFormat:
    call = f'<｜DSML｜{invoke} name="$name">\n$arguments</｜DSML｜{invoke}>\n'
    return _section(call, f"\n\n<｜DSML｜{calls}>\n", f"</｜DSML｜{calls}>", style=style)


_JSON_CALL = '{"name": "$name", "arguments": $arguments}'
_LLAMA_CALL = '"name": "$name", "parameters": $arguments}'
_M3 = "]<]minimax[>["
_TO, _ON = " to=functions.", "<|channel|>commentary"
# Its calls come after messages on channels, and not in free text: see `harmony.py`.
HARMONY = ToolFormat(
    f"{_ON}{_TO}$name <|constrain|>json<|message|>$arguments<|call|>",
    (_ON + _TO, _TO),
    ("$call",),
    variants=tuple(
        f"{header}<|message|>$arguments<|call|>"
        for header in (
            f"{_ON}{_TO}$name<|constrain|>json",
            f"{_ON}{_TO}$name json",
            f"{_TO}$name{_ON} json",
            f"{_TO}$name{_ON} <|constrain|>json",
        )
    ),
)
FORMATS = {
    "hermes": ToolFormat(
        f"<tool_call>\n{_JSON_CALL}\n</tool_call>", ("<tool_call>",), separator="\n"
    ),
    "llama3": ToolFormat(
        "{" + _LLAMA_CALL,
        ('{"name":', "<|python_tag|>", '{"type": "function"', '{"type":"function"'),
        ("$calls", "<|python_tag|>$calls"),
        "; ",
        variants=('{"type": "function", ' + _LLAMA_CALL,),
    ),
    "mistral": ToolFormat(
        _JSON_CALL, ("[TOOL_CALLS]",), ("[TOOL_CALLS][$calls]", "[TOOL_CALLS] [$calls]"), ", "
    ),
    "json": ToolFormat(_JSON_CALL, ('{"name":', '[{"name":'), ("$call", "[$calls]"), ", "),
    "qwen3_coder": ToolFormat(
        "<tool_call>\n<function=$name>\n$arguments</function>\n</tool_call>",
        ("<tool_call>",),
        separator="\n",
        style="qwen_xml",
    ),
    "glm_4_5": ToolFormat(
        "<tool_call>$name\n$arguments</tool_call>",
        ("<tool_call>",),
        ("$calls", "\n$calls"),
        "\n",
        "glm_xml",
    ),
    "glm_4_7": ToolFormat(
        "<tool_call>$name$arguments</tool_call>", ("<tool_call>",), style="glm_xml"
    ),
    "deepseek_v3": _deepseek("function<｜tool▁sep｜>$name\n```json\n$arguments\n```", "\n"),
    "deepseek_v3_1": _deepseek("$name<｜tool▁sep｜>$arguments", ""),
    "deepseek_v3_2": _dsml("function_calls", "invoke", "deepseek_xml"),
    "deepseek_v4": _dsml("tool_calls", "invoke", "deepseek_xml"),
    "deepseek_v4_1": _dsml(" calls", " invoke", "deepseek_v4_1_xml"),
    "kimi_k2": _section(
        "<|tool_call_begin|>functions.$name:$index<|tool_call_argument_begin|>$arguments"
        "<|tool_call_end|>",
        "<|tool_calls_section_begin|>",
        "<|tool_calls_section_end|>",
    ),
    "harmony": HARMONY,
    "gemma_4": ToolFormat(
        "<|tool_call>call:$name$arguments<tool_call|>", ("<|tool_call>",), style="gemma"
    ),
    "function_gemma": ToolFormat(
        "<start_function_call>call:$name$arguments<end_function_call>",
        ("<start_function_call>",),
        style="function_gemma",
    ),
    "minimax_m2": _section(
        '<invoke name="$name">\n$arguments</invoke>\n',
        "\n<minimax:tool_call>\n",
        "</minimax:tool_call>",
        style="minimax_xml",
    ),
    "minimax_m3": _section(
        f'{_M3}<invoke name="$name">$arguments{_M3}</invoke>\n',
        f"{_M3}<tool_call>\n",
        f"{_M3}</tool_call>",
        style="minimax_m3_xml",
    ),
    "llama4": ToolFormat(
        "$name($arguments)",
        ("[$name(", "<|python_start|>"),
        ("[$calls]", "<|python_start|>[$calls]<|python_end|>"),
        ", ",
        "python",
    ),
    "mistral_v11": ToolFormat(
        "[TOOL_CALLS]$name[ARGS]$arguments",
        ("[TOOL_CALLS]",),
        variants=("[TOOL_CALLS]$name[CALL_ID]$id[ARGS]$arguments",),
    ),
}
# The names that servers have for them, without punctuation.
_ALIASES = {
    **{name.replace("_", ""): name for name in FORMATS},
    **dict.fromkeys(("qwen25", "qwen3"), "hermes"),
    **dict.fromkeys(("qwen35", "qwen3xml"), "qwen3_coder"),
    **dict.fromkeys(("llama4pythonic", "pythonic"), "llama4"),
    "glm": "glm_4_7",
    "glm46": "glm_4_5",
    "deepseekr1": "deepseek_v3",
    "kimi": "kimi_k2",
    "gptoss": "harmony",
    "minimax": "minimax_m2",
    "mistralv13": "mistral_v11",
}


def read_format(form: object) -> ToolFormat:
    """Return the format that a `format` argument gives or names."""
    if isinstance(form, ToolFormat):
        return form
    if not isinstance(form, str) or not (name := _ALIASES.get(re.sub("[-_.]", "", form.lower()))):
        raise UsageError(f"format is {form!r}, but must be a ToolFormat or one of {[*FORMATS]}")
    return FORMATS[name]


def format_data(form: ToolFormat) -> dict[str, Any]:
    """Return a format as a source holds it."""
    data = dataclasses.asdict(form)
    return {k: v for k, v in data.items() if (k, v) not in (("style", "json"), ("variants", ()))}
