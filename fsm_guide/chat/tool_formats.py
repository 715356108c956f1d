"""How a model writes tool calls."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from fsm_guide.chat.framing import CALL, GROUP, MESSAGE, Framing, example
from fsm_guide.chat.styles.descriptions import ALL_WORDS, M3, STYLES, Style, read_style, with_maps
from fsm_guide.errors import UsageError


@dataclasses.dataclass(frozen=True)
class ToolFormat:
    """The text around a model's tool calls.

    `call` is one call, with `$name` and then `$arguments`, which are written in `style`; the
    `variants` are other ways to write one. Each of the `groups` is a way to write calls: `$call`
    stands for one, `$calls` for one or more with `separator` between them. In free text, any of
    the `triggers` commits the model to a group that starts with it.

    A format with `messages` has no free text. Before its calls come any number of the messages
    that hold `$thought` or `$content`, and one that holds `$answer` may come in place of the calls.
    No message holds a trigger.
    """

    call: str
    triggers: tuple[str, ...]
    groups: tuple[str, ...] = ("$calls",)
    separator: str = ""
    style: str | Style = "json"
    variants: tuple[str, ...] = ()
    messages: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("triggers", "groups", "variants", "messages"):
            texts = getattr(self, name)
            if not isinstance(texts, list | tuple) or not all(isinstance(t, str) for t in texts):
                raise UsageError(f"{name} is {texts!r}, but must be a list of strings")
            object.__setattr__(self, name, tuple(texts))
        style = read_style(self.style)
        if not isinstance(self.style, str):
            object.__setattr__(self, "style", style)
        for call in (self.call, *self.variants):
            parts = CALL.fullmatch(call) if isinstance(call, str) else None
            if not parts or not parts[3 if style else 2]:
                where = "after them" if style else "between them"
                raise UsageError(f"call is {call!r}, but needs $name, $arguments and text {where}")
        if not isinstance(self.separator, str):
            raise UsageError(f"separator is {self.separator!r}, but must be a string")
        if not self.groups or not all(map(GROUP.fullmatch, self.groups)):
            raise UsageError(f"groups is {self.groups!r}, but each needs $call or $calls")
        if not all(map(MESSAGE.fullmatch, self.messages)) or (
            self.messages and not any("$answer" in each for each in self.messages)
        ):
            raise UsageError(
                f"messages is {self.messages!r}, but each needs $thought, $content or $answer, "
                "and one of them $answer"
            )
        self._check_triggers()

    def _check_triggers(self) -> None:
        framing = Framing(self)
        if not all(self.triggers):
            raise UsageError(f"triggers is {self.triggers!r}, but none of them may be empty")
        trigger = re.compile(framing.trigger_pattern(["$name"]) or "(?!)")
        for group in () if self.messages else framing.groups:
            for head, rest in framing.heads.items():
                for middle in rest.middles:
                    start = example(f"{group.opening}{head}$name{middle}")
                    if not trigger.match(start) and not trigger.match(start.lstrip()):
                        raise UsageError(
                            f"a call starts with {start!r}, but must start with one of the triggers"
                        )

    @classmethod
    def detect(cls, tokenizer: Any) -> "ToolFormat":
        """Return the format in which a tokenizer's chat template writes calls. Its text will do."""
        # Proving a format takes the compiler, which lies above this layer.
        from fsm_guide.templates.template import ChatTemplate

        return ChatTemplate(tokenizer).tool_format


def _section(call: str, opening: str, closing: str, **options: Any) -> ToolFormat:
    """Return a format whose calls all stand between one pair of markers."""
    return ToolFormat(call, (opening.strip(),), (f"{opening}$calls{closing}",), **options)


def _with_python_words(style: str) -> Style:
    """Templates that print a value as Jinja does have taught their models None, True and False."""
    return dataclasses.replace(STYLES[style], words=ALL_WORDS)


def _bare_json(key: str, start: str = "") -> tuple[str, str]:
    """Return a call that no marker announces, and its trigger. A name alone makes no call yet."""
    lead = f'{{$space{start}"name":$space"$name",$space"{key}"'
    trigger = lead.replace(":", "$space:").replace(",", "$space,").replace("$name", "$string")
    return lead + ":$space$arguments$space}", trigger


def _deepseek(call: str, separator: str) -> ToolFormat:
    call = f"<｜tool▁call▁begin｜>{call}<｜tool▁call▁end｜>"
    return _section(call, "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>", separator=separator)


def _dsml(calls: str, invoke: str, style: str) -> ToolFormat:
    call = f'<｜DSML｜{invoke} name="$name">\n$arguments</｜DSML｜{invoke}>\n'
    return _section(call, f"<｜DSML｜{calls}>\n", f"</｜DSML｜{calls}>", style=style)


_JSON_CALL = '{"name": "$name", "arguments": $arguments}'
_LLAMA_CALLS, _LLAMA_TRIGGERS = zip(
    *(
        _bare_json(key, start)
        for start in ("", '"type":$space"function",$space')
        for key in ("parameters", "arguments")
    ),
    strict=True,
)
_BARE_CALL, _BARE_TRIGGER = _bare_json("arguments")
_FUNCTION = "<function=$name>\n$arguments</function>"
_TO, _AGAIN = " to=functions.$name", "<|end|><|start|>assistant"
_CONTENT_TYPES = (" <|constrain|>json", "<|constrain|>json", " <|constrain|> json", " json", "")
_HARMONY_CALLS = [
    f"{header}{content_type}<|message|>$arguments<|call|>"
    for channel in ("<|channel|>commentary", "<|channel|>analysis")
    for header in (channel + _TO, _TO + channel)
    for content_type in _CONTENT_TYPES
]
FORMATS = {
    "hermes": ToolFormat(
        f"<tool_call>\n{_JSON_CALL}\n</tool_call>", ("<tool_call>",), separator="\n"
    ),
    "llama3": ToolFormat(
        _LLAMA_CALLS[0],
        (*_LLAMA_TRIGGERS, "<|python_tag|>"),
        ("$calls", "<|python_tag|>$calls"),
        "; ",
        variants=_LLAMA_CALLS[1:],
    ),
    "mistral": ToolFormat(
        _JSON_CALL,
        ("[TOOL_CALLS]",),
        ("[TOOL_CALLS][$calls]", "[TOOL_CALLS] [$calls]"),
        ", ",
        variants=(_JSON_CALL.removesuffix("}") + ', "id": "$id"}',),
    ),
    "json": ToolFormat(
        _BARE_CALL,
        (_BARE_TRIGGER, f"[$space{_BARE_TRIGGER}"),
        ("$call", "[$space$calls$space]"),
        ",$space",
    ),
    "qwen3_coder": ToolFormat(
        f"<tool_call>\n{_FUNCTION}\n</tool_call>",
        ("<tool_call>", "<function="),
        separator="\n",
        style=_with_python_words("qwen_xml"),
        variants=(f"{_FUNCTION}\n</tool_call>", _FUNCTION),
    ),
    "glm_4_5": ToolFormat(
        "<tool_call>$name\n$arguments</tool_call>",
        ("<tool_call>",),
        separator="\n",
        style="glm_xml",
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
    "harmony": ToolFormat(
        _HARMONY_CALLS[0],
        ("<|start|>", "<|channel|>", "<|message|>", "<|call|>", "<|end|>", "<|return|>"),
        ("$call",),
        variants=tuple(_HARMONY_CALLS[1:]),
        messages=(
            f"<|channel|>analysis<|message|>$thought{_AGAIN}",
            f"<|channel|>commentary<|message|>$content{_AGAIN}",
            *(
                f"<|channel|>final{each}<|message|>$answer<|return|>"
                for each in _CONTENT_TYPES[::-1]
            ),
        ),
    ),
    "gemma_4": ToolFormat(
        "<|tool_call>call:$name$arguments<tool_call|>",
        ("<|tool_call>",),
        style=_with_python_words("gemma"),
    ),
    "function_gemma": ToolFormat(
        "<start_function_call>call:$name$arguments<end_function_call>",
        ("<start_function_call>",),
        style="function_gemma",
    ),
    "minimax_m2": _section(
        '<invoke name="$name">\n$arguments</invoke>\n',
        "<minimax:tool_call>\n",
        "</minimax:tool_call>",
        style="minimax_xml",
    ),
    "minimax_m3": _section(
        f'{M3}<invoke name="$name">$arguments{M3}</invoke>\n',
        f"{M3}<tool_call>\n",
        f"{M3}</tool_call>",
        style=with_maps(STYLES["minimax_m3_xml"]),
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
_NAMES = {form: name for name, form in FORMATS.items()}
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


def format_data(form: ToolFormat) -> str | dict[str, Any]:
    """Return a format as a source holds it: by name if it has one, so that it can be mended."""
    return _NAMES.get(form) or dataclasses.asdict(form)


def format_from(data: str | Mapping[str, Any]) -> ToolFormat:
    """Undo `format_data`."""
    return FORMATS[data] if isinstance(data, str) else ToolFormat(**data)
