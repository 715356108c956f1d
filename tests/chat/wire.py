"""Tool calls as each model's chat template writes them, and vocabularies and walks to test with."""

# ruff: noqa: E501

import json
import re

from naive import assert_mask_is_walk, toy_vocabulary

M3 = "]<]minimax[>["
MARKERS = [
    *[
        "<tool_call>",
        "</tool_call>",
        "<arg_key>",
        "</arg_key>",
        "<arg_value>",
        "</arg_value>",
        "｜DSML｜",
    ],
    *(f"<｜tool▁{n}｜>" for n in ["calls▁begin", "calls▁end", "call▁begin", "call▁end", "sep"]),
    *(f"<|tool_call{n}|>" for n in ["s_section_begin", "s_section_end", "_begin", "_end"]),
    *(
        f"<|{n}|>"
        for n in ["channel", "message", "constrain", "start", "end", "open", "close", "sep"]
    ),
    *["<|tool_call_argument_begin|>", "<|tool_call>", "<tool_call|>", '<|"|>', "<escape>"],
    *[
        "<start_function_call>",
        "<end_function_call>",
        "<minimax:tool_call>",
        "</minimax:tool_call>",
    ],
    *[
        "<|python_start|>",
        "<|python_end|>",
        "[TOOL_CALLS]",
        "[ARGS]",
        "[CALL_ID]",
        "<|python_tag|>",
    ],
    *("<think>", "</think>", "<|channel>", "<channel|>", M3),
]
STOPS = ["<|call|>", "<|return|>"]
PIECES = [
    *["</", ">\n", ">\n<", "\n</", '">', '="', "parameter", "<parameter=", "a</", "ab", "a>", "1<"],
    *["}<", "],", '",', '")', "=[", ":{", "é<", "invoke", "true", "</parameter>\n", "function"],
]
TEXT = toy_vocabulary(*PIECES)
_FIRST = len(TEXT)
SPECIAL = type(TEXT)(
    [*TEXT.tokens, *(None for _ in (*STOPS, *MARKERS))],
    [0, _FIRST, _FIRST + 1],
    special_tokens={"<|eos|>": 0} | {n: i for i, n in enumerate((*STOPS, *MARKERS), _FIRST)},
)


def tokens_of(text, vocabulary):
    """Split as a tokenizer does, with each special token's name as that token. EOS comes last."""
    names = vocabulary.special_tokens
    pieces = re.split(f"({'|'.join(map(re.escape, names)) or '(?!)'})", text)
    ids = [t for i, p in enumerate(pieces) for t in ([names[p]] if i % 2 else vocabulary.encode(p))]
    return ids if ids and ids[-1] in vocabulary.eos_token_ids else [*ids, 0]


def takes(index, text):
    tokens = tokens_of(text, index.vocabulary)
    return index.guide().validate_tokens(tokens) == len(tokens)


def walk(index, rng, check=False):
    """Return the guide after a random output, in which free text soon comes to an end."""
    guide, vocabulary = index.guide(), index.vocabulary
    ends = [tokens_of(end, vocabulary)[:-1] for end in _ENDS]
    for _ in range(2000):
        if guide.is_finished:
            return guide
        allowed = assert_mask_is_walk(guide) if check else guide.allowed_tokens().tolist()
        if len(allowed) < 40 or rng.random() < 0.6 or not _leaves(guide, ends):
            longer = [t for t in allowed if len(vocabulary.tokens[t] or b"") != 1]
            guide.advance(rng.choice(longer if longer and rng.random() < 0.5 else allowed))
    raise AssertionError(vocabulary.decode(guide.tokens))


def _leaves(guide, ends):
    """Take the first of the ends after which few tokens are allowed, if there is one."""
    for end in ends:
        if guide.validate_tokens(end) == len(end):
            for token in end:
                guide.advance(token)
            if len(guide.allowed_tokens()) < 40:
                return True
            guide.rollback(len(end))
    return False


_ENDS = [
    *("</parameter>", "\n</parameter>", "</arg_value>", "</cofl:value>", '<|"|>', "<escape>"),
    *("</｜DSML｜parameter>", "</｜DSML｜ parameter>", "<|close|>argument<|sep|>", f"{M3}</"),
    *("<|end|>", "<|close|>response", '"', ":", "=", ">", "</arg_key>"),
]


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


def raw(value):
    return value if isinstance(value, str) else dumps(value)


def _each(template, arguments, separator=""):
    return separator.join(
        template.format(k=k, v=raw(v), s=dumps(isinstance(v, str))) for k, v in arguments.items()
    )


def _gemma(value, quote):
    if isinstance(value, dict):
        return "{" + ",".join(f"{k}:{_gemma(v, quote)}" for k, v in sorted(value.items())) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_gemma(each, quote) for each in value) + "]"
    return quote + value + quote if isinstance(value, str) else dumps(value)


def _python(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{dumps(k)}: {_python(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_python, value)) + "]"
    return dumps(value) if isinstance(value, str) else repr(value)


def _m3(value):
    if not isinstance(value, dict | list):
        return raw(value)
    members = value.items() if isinstance(value, dict) else (("item", each) for each in value)
    return "".join(f"{M3}<{k}>{_m3(v)}{M3}</{k}>" for k, v in members)


def _dsml(calls, invoke, parameter):
    member = f'<｜DSML｜{parameter} name="{{k}}" string="{{s}}">{{v}}</｜DSML｜{parameter}>'
    return (
        f"\n\n<｜DSML｜{calls}>\n",
        lambda n, a: (
            f'<｜DSML｜{invoke} name="{n}">\n' + _each(member, a, "\n") + f"\n</｜DSML｜{invoke}>"
        ),
        "\n",
        f"\n</｜DSML｜{calls}>",
    )


_QWEN, _GLM = (
    "<parameter={k}>\n{v}\n</parameter>\n",
    "<arg_key>{k}</arg_key>\n<arg_value>{v}</arg_value>\n",
)
_BEGIN, _SEP, _END = "<｜tool▁call▁begin｜>", "<｜tool▁sep｜>", "<｜tool▁call▁end｜>"
_ALL, _NO_MORE = "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"
# By format: what opens the calls, one call, what joins two, and what closes them.
WIRES = {
    "qwen3_coder": ("", lambda n, a: f"<tool_call>\n<function={n}>\n{_each(_QWEN, a)}</function>\n</tool_call>", "\n", ""),
    "glm_4_5": ("", lambda n, a: f"\n<tool_call>{n}\n{_each(_GLM, a)}</tool_call>", "", ""),
    "glm_4_7": ("", lambda n, a: f"<tool_call>{n}{_each(_GLM.replace(chr(10), ''), a)}</tool_call>", "", ""),
    "deepseek_v3": (_ALL, lambda n, a: f"{_BEGIN}function{_SEP}{n}\n```json\n{dumps(a)}\n```{_END}", "\n", _NO_MORE),
    "deepseek_v3_1": (_ALL, lambda n, a: f"{_BEGIN}{n}{_SEP}{dumps(a)}{_END}", "", _NO_MORE),
    "deepseek_v3_2": _dsml("function_calls", "invoke", "parameter"),
    "deepseek_v4": _dsml("tool_calls", "invoke", "parameter"),
    "deepseek_v4_1": _dsml(" calls", " invoke", " parameter"),
    "kimi_k2": ("<|tool_calls_section_begin|>", lambda n, a: f"<|tool_call_begin|>functions.{n}:12<|tool_call_argument_begin|>{dumps(a)}<|tool_call_end|>", "", "<|tool_calls_section_end|>"),
    "gemma_4": ("", lambda n, a: f"<|tool_call>call:{n}" + _gemma(a, '<|"|>') + "<tool_call|>", "", ""),
    "function_gemma": ("", lambda n, a: f"<start_function_call>call:{n}{_gemma(a, '<escape>')}<end_function_call>", "", ""),
    "minimax_m2": ("<minimax:tool_call>\n", lambda n, a: f'<invoke name="{n}">\n' + _each('<parameter name="{k}">{v}</parameter>\n', a) + "</invoke>\n", "", "</minimax:tool_call>"),
    "minimax_m3": (f"{M3}<tool_call>\n", lambda n, a: f'{M3}<invoke name="{n}">{_m3(a)}{M3}</invoke>\n', "", f"{M3}</tool_call>"),
    "llama4": ("[", lambda n, a: f"{n}({', '.join(f'{k}={_python(v)}' for k, v in a.items())})", ", ", "]"),
    "mistral_v11": ("", lambda n, a: f"[TOOL_CALLS]{n}[ARGS]{dumps(a)}", "", ""),
    "llama3": ("", lambda n, a: dumps({"type": "function", "name": n, "parameters": a}), "; ", ""),
}  # fmt: skip


def written(form, *calls):
    opening, call, separator, closing = WIRES[form]
    return opening + separator.join(call(*each) for each in calls) + closing
